"""Long sums, as over a quadrature's nodes, rolled up again into one term and its tables.

A trace writes out each term. Those that differ only in constants become a single `series`, so that
neither derivatives nor machine code grow with their number.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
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
    links = _links(nodes, {"logaddexp"})
    for node in nodes:
        new[node] = rebuilt(node, [new[arg] for arg in node.args]) if node.args else node
        if node.op == "logaddexp" and node not in links:
            terms = [new[term] for term, _ in _chain(node, links)]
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
        self._orders: dict[frozenset[Node], Column] = {}
        self._links = _links(nodes, {"maximum"}) | _spines(nodes)
        self._tops = {n for n in nodes if n.op in SIGNS or n.op == "maximum"} - self._links

    def instead_of(self, node: Node) -> Node:
        """Ask from the top down, so that the outermost sums are the ones to be rolled."""
        if node not in self._tops:
            return node
        op, terms = "add" if node.op in SIGNS else "maximum", _chain(node, self._links)
        alike = defaultdict(list)
        for term, sign in terms:
            alike[term.rank, sign].append(term)
        bodies = {
            kind: body
            for kind, own in alike.items()
            if len(set(own)) >= FEWEST_TERMS and (body := self._body(tuple(own))) is not None
        }
        # Terms of opposite signs may cancel in turn, and apart they would swamp what is left.
        if len({sign for _, sign in bodies}) != 1:
            return node
        parts = [sign * term for term, sign in terms if (term.rank, sign) not in bodies]
        parts += [sign * make("series", body, detail=op) for (_, sign), body in bodies.items()]
        return reduce(partial(make, op), parts)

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


def _links(nodes: Sequence[Node], ops: Container[str]) -> set[Node]:
    """Those of these operations that only another of them uses."""
    uses = Counter(arg for node in nodes for arg in node.args)
    return {a for n in nodes if n.op in ops for a in n.args if a.op in ops and uses[a] == 1}


def _spines(nodes: Sequence[Node]) -> set[Node]:
    """The running totals of sums. Any other link is a term in brackets, which stays whole."""
    links, lengths, found = _links(nodes, SIGNS), dict[Node, int](), set[Node]()
    for node in (node for node in nodes if node.op in SIGNS):
        longest = sorted((a for a in node.args if a in links), key=lengths.__getitem__)[-1:]
        lengths[node] = 1 + sum(lengths[link] for link in longest)
        found.update(longest)
    return found


def _chain(top: Node, links: Container[Node]) -> list[tuple[Node, int]]:
    """Its terms with their signs, the innermost first."""
    terms, waiting = list[tuple[Node, int]](), [(top, 1)]
    while waiting:
        node, sign = waiting.pop()
        signs = SIGNS.get(node.op, (1, 1))
        for arg, own in zip(node.args[::-1], signs[::-1], strict=True):
            (waiting if arg in links else terms).append((arg, sign * own))
    return terms[::-1]
