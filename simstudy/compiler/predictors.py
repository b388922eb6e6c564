"""The linear predictors in a graph, so that its derivatives do not grow with their length."""

from collections import Counter

from simstudy.compiler.graph import ONE, ZERO, Node, make, ordered, substituted

Design = dict[int, Node]  # by a parameter's number, its factor: a function of the data alone


def in_predictors(root: Node) -> tuple[Node, dict[Node, Design]]:
    """The graph with its predictors marked, so that no later formula is taken for one of them."""
    designs = _predictors_of(root)
    marked = {node: make("predictor", node) for node in designs}
    (new,) = substituted([root], marked)
    return new, {marked[node]: design for node, design in designs.items()}


def _predictors_of(root: Node) -> dict[Node, Design]:
    """Nodes through which alone the parameters act. Each is a parameter, or linear in several."""
    nodes = ordered([root])
    uses = Counter(arg for node in nodes for arg in node.args)
    linear: dict[Node, Design] = {}
    held: set[Node] = set()  # data that may be no factor in a design

    def part(node: Node) -> Design | None:
        """A predictor that is used twice stays one of its own."""
        design = linear.get(node) if node.parameters else {}
        return None if design and len(design) > 1 and uses[node] > 1 else design

    for node in (node for node in nodes if not node.span):
        if not node.parameters and (node.op == "held" or held.intersection(node.args)):
            held.add(node)
        elif node.op == "parameter":
            linear[node] = {node.detail: ONE}
        elif node.op in ("multiply", "divide") and held.intersection(node.args):
            continue
        elif node.parameters and (design := _combined(node, [part(arg) for arg in node.args])):
            linear[node] = design
    stops = {node for node, design in linear.items() if len(design) > 1 or node.op == "parameter"}
    reached = [root, *(arg for node in ordered([root], stops) for arg in node.args)]
    found = sorted(dict.fromkeys(filter(stops.__contains__, reached)), key=lambda n: min(linear[n]))
    own = sorted((node for node in nodes if node.op == "parameter"), key=lambda node: node.detail)
    # A recursion or a quadrature has a predictor at each step, and pairs of them would swamp it.
    return {node: linear[node] for node in (found if len(found) <= len(own) else own)}


def _combined(node: Node, parts: list[Design | None]) -> Design | None:
    first, last = parts[0], parts[-1]
    if first is None or last is None:
        return None
    match node.op:
        case "negative":
            return {j: -factor for j, factor in first.items()}
        case "add":
            return first | {j: first.get(j, ZERO) + factor for j, factor in last.items()}
        case "subtract":
            return first | {j: first.get(j, ZERO) - factor for j, factor in last.items()}
        case "multiply" if not (first and last):
            other = node.args[1] if first else node.args[0]
            return {j: factor * other for j, factor in (first or last).items()}
        case "divide" if not last:
            return {j: factor / node.args[1] for j, factor in first.items()}
    return None
