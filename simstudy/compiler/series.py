"""Long sums, as over a quadrature's nodes, rolled up again into one term and its tables.

A trace writes out each term. Those that differ only in constants become a single `series`, so that
neither derivatives nor machine code grow with their number.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial, reduce
from math import inf

from simstudy.compiler.graph import Node, entries, make, ordered, rebuilt, total, where
from simstudy.compiler.plan import effort_of

LONGEST_CHAIN = 3  # of `logaddexp`, that is left as it is
FEWEST_TERMS = 4
WORTH_ROLLING = 400  # instructions; fewer are compiled in no time
SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,)}

Column = tuple[Node, ...]  # the same part of each term


def with_chains_merged(root: Node) -> Node:
    """A long chain of `logaddexp` as one logarithm, whose derivatives are far shorter."""
    nodes, new = ordered([root]), dict[Node, Node]()
    uses = _uses(nodes)
    links = {a for n in nodes if n.op == "logaddexp" for a in n.args if uses[a] == 1}
    for node in nodes:
        new[node] = rebuilt(node, [new[arg] for arg in node.args]) if node.args else node
        if node.op == "logaddexp" and node not in links:
            terms = [new[term] for term, _ in _chain(node, {"logaddexp": (1, 1)}, uses)[0]]
            if len(terms) > LONGEST_CHAIN:
                top = reduce(partial(make, "maximum"), terms)
                top = make("held", where(abs(top) < inf, top, 0))
                new[node] = make("log", total(make("exp", term - top) for term in terms)) + top
    return new[root]


@lru_cache(maxsize=8)
def rolled(root: Node) -> Node:
    """The same up to rounding."""
    nodes = ordered([root])
    if (effort := effort_of(nodes)) < WORTH_ROLLING:
        return root
    instead, new = cache(_Roller(nodes).instead_of), dict[Node, Node]()
    for node in ordered([root], args_of=lambda n: n.args if instead(n) is n else [instead(n)]):
        if instead(node) is not node:
            new[node] = new[instead(node)]
        else:
            new[node] = rebuilt(node, [new[arg] for arg in node.args]) if node.args else node
    # Terms that are also used elsewhere are now there twice.
    return new[root] if effort_of(ordered([new[root]])) < 0.7 * effort else root


class _Roller:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._uses, self._orders = _uses(nodes), dict[frozenset[Node], Column]()
        self._open = {n for n in nodes if n.op in SIGNS or n.op == "maximum"}

    def instead_of(self, node: Node) -> Node:
        """Ask from the top down, so that the outermost sums are the ones to be rolled."""
        if node not in self._open:
            return node
        op = "add" if node.op in SIGNS else "maximum"
        terms, links = _chain(node, SIGNS if op == "add" else {op: (1, 1)}, self._uses)
        self._open -= links
        alike = defaultdict(list)
        for term, sign in terms:
            alike[term.rank, sign].append(term)
        parts = []
        for (_, sign), own in alike.items():
            if len(set(own)) >= FEWEST_TERMS and (body := self._body(tuple(own))) is not None:
                own = [make("series", body, detail=op)]
            parts += [sign * part for part in own]
        return reduce(partial(make, op), parts) if len(parts) < len(terms) else node

    def _body(self, terms: Column) -> Node | None:
        """One term for all. Its tables are in the order of any series that shares a part of it."""
        if (columns := _columns(terms)) is None:
            return None
        distinct = [column for column in columns if len(set(column)) == len(column)]
        places = list(range(len(terms)))
        for column in distinct[::-1]:
            if order := self._orders.get(frozenset(column)):
                places = [column.index(node) for node in order]
                break
        self._orders |= {frozenset(c): tuple(c[k] for k in places) for c in distinct}
        new: dict[Column, Node] = {}
        for column in columns:
            if len(set(column)) == 1:
                new[column] = column[0]
            elif column[0].op == "constant":
                new[column] = entries([column[k].detail for k in places])
            else:
                new[column] = rebuilt(column[0], [new[part] for part in _parts(column)])
        return new[terms]


def _columns(terms: Column) -> list[Column] | None:
    """Each after its parts. None unless the terms differ in constants alone."""
    columns = ordered([terms], args_of=_parts)
    kinds = ({(n.op, None if n.op == "constant" else n.detail) for n in own} for own in columns)
    return columns if all(len(kind) == 1 for kind in kinds) else None


def _parts(column: Column) -> list[Column]:
    is_shared = len(set(column)) == 1
    return [] if is_shared else list(zip(*(node.args for node in column), strict=False))


def _uses(nodes: Sequence[Node]) -> Counter[Node]:
    return Counter(arg for node in nodes for arg in node.args)


def _chain(
    top: Node, signs: Mapping[str, Sequence[int]], uses: Mapping[Node, int]
) -> tuple[list[tuple[Node, int]], set[Node]]:
    """Its terms with their signs, and its links: the operations in `signs` that only it uses."""
    terms, links, waiting = [], set(), [(top, 1)]
    while waiting:
        node, sign = waiting.pop()
        if node.op in signs and (node is top or uses[node] == 1):
            links.add(node)
            waiting += zip(node.args, (sign * own for own in signs[node.op]), strict=True)
        else:
            terms.append((node, sign))
    return terms[::-1], links
