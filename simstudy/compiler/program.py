"""A traced term's value and derivatives, each compiled when it is first wanted."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import product as all_of

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.compiler.graph import ONE, ZERO, Node, datum, make, ordered, parameter, total, where
from simstudy.compiler.kernel import Kernel, paired
from simstudy.compiler.logarithms import with_logarithms_apart
from simstudy.compiler.plan import Layout, Plan
from simstudy.compiler.predictors import in_predictors
from simstudy.compiler.rules import Differentiator, product
from simstudy.compiler.scales import Bounds, by_u, indices
from simstudy.compiler.series import rolled
from simstudy.compiler.sums import of_terms, over_observations

MOST_UNROLLED = 40  # parameters whose Hessian a kernel sums itself; BLAS contracts longer designs
SHORT_TERM = 300  # nodes; a longer one is not worth compiling in further forms
MOST_FUSED = 6
MOST_EXPANDED = 2  # with three parameters, third derivatives cost what they save
SELDOM = ("gradient", "not finite", "products", "scores", "order 1", "order 2", "order 3")
CACHED_VALUES = 1 << 16
NUDGE, NUDGE_FROM_ZERO = 1e-13, 1e-15


class Program:
    """Derivatives are by the parameters numbered in `by`. Those in `positive` are never below 0.

    A plain product of 0 and ∞ is NaN. Where that spoils the derivatives of a finite value, they
    are computed again with the product as 0, as for `(y / scale) ** shape` at y = 0. Those at
    a `tie` between branches are taken just beside it.
    """

    def __init__(
        self,
        term: Node,
        layout: Layout,
        by: tuple[int, ...],
        seam: Node,
        tie: Node,
        positive: tuple[int, ...],
    ) -> None:
        self._positive = positive
        self.term, self._layout, self.by, self._seam = term, layout, by, seam
        self._rolled = rolled(term)
        self.has_seams, self._tie, self._total = seam is not ZERO, tie, of_terms(self._rolled)
        self._marked, designs = in_predictors(self._rolled)
        predictors = {node: design for node, design in designs.items() if design.keys() & set(by)}
        # A row for each predictor: its slope by each parameter.
        self._design = [[design.get(j, ZERO) for j in by] for design in predictors.values()]
        self._differentiators = [Differentiator(node, list(designs)) for node in predictors]
        self._kernels: dict[tuple[str, bool], Kernel] = {}
        self._slopes = [self._derivative(a) for a in range(len(predictors))]
        self._is_short = len(ordered([self._rolled])) <= SHORT_TERM
        self._is_wide = len(by) > max(MOST_UNROLLED, 2 * len(predictors))

    def of_part(self, term: Node) -> "Program":
        """That of a part of this term."""
        return Program(term, self._layout, self.by, self._seam, self._tie, self._positive)

    def value(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        """(R,): the sum of the terms."""
        return self._kernel("value", lambda: [self._total], True)(data, theta, rows)[:, 0]

    def count_not_finite(self, data: Named, theta: Array, rows: Array | None) -> Array:
        """(R,): how many terms are infinite or NaN."""

        def outputs() -> list[Node]:
            return [over_observations(where(abs(self._rolled) < np.inf, 0, 1))]

        return self._kernel("not finite", outputs, True)(data, theta, rows)[:, 0]

    def near_seam(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        """(R,): the points whose derivatives are not to be trusted."""
        kernel = self._kernel("seam", lambda: [over_observations(self._seam)], True)
        return kernel(data, theta, rows)[:, 0] > 0

    def gradient(self, data: Named, theta: Array, rows: Array | None) -> list[Array]:
        """The sum (R,) and its gradient (R, p)."""
        sums = self._run("gradient", lambda: self._scores, True, data, theta, rows)
        return [sums[:, 0], sums[:, 1:]]

    def hessian(self, data: Named, theta: Array, rows: Array | None) -> list[Array]:
        """As `gradient`, and the Hessian (R, p, p)."""
        if self._is_wide:
            found = self._by_blas("hessian", self._derivative, data, theta, rows)
            return [self.value(data, theta, rows), *found]

        def outputs() -> list[Node]:
            return [*self._scores, *self._matrix(self._derivative)]

        sums, p = self._run("hessian", outputs, True, data, theta, rows), len(self.by)
        return [sums[:, 0], sums[:, 1 : 1 + p], sums[:, 1 + p :].reshape(-1, p, p)]

    @cached_property
    def has_cheap_thirds(self) -> bool:
        """Whether `expansion` is worth its cost, and describes the sum for some way around."""
        is_cheap = len(self.by) <= MOST_EXPANDED and self._is_short
        return is_cheap and self._tie is ZERO and not self.has_seams

    def expansion(self, data: Named, u: Array, rows: Array, bounds: Bounds) -> list[Array]:
        """The sum and three orders of derivatives, on the scale on which `bounds` are no limit."""
        p = len(self.by)

        def entry(index: tuple[int, ...], *predictors: int) -> Node:
            if not index:
                return self._derivative(*predictors)
            inner = [entry(index[1:], *predictors, a) for a in range(len(self._design))]
            return self._contracted(inner, index[0])

        def outputs() -> list[Node]:
            return [*map(cache(entry), indices(p))]

        scaled = partial(by_u, by=self.by, bounds=bounds)
        sums = self._run(f"expansion {bounds}", outputs, True, data, u, rows, then=scaled)
        parts = np.split(sums, [1, 1 + p, 1 + p + p * p], axis=1)
        return [part.reshape(len(sums), *[p] * k) for k, part in enumerate(parts)]

    def hessian_and_products(self, data: Named, theta: Array) -> list[Array]:
        """As `hessian`, and the `score_products`: in one pass, if its totals fit in registers."""
        if (p := len(self.by)) > MOST_FUSED or not self._is_short:
            return [*self.hessian(data, theta, None), self.score_products(data, theta, None)]

        def outputs() -> list[Node]:
            return [*self._scores, *self._matrix(self._derivative), *self._matrix(self._product)]

        sums = self._run("hessian and products", outputs, True, data, theta, None)
        matrices = sums[:, 1 + p :].reshape(-1, 2, p, p)
        return [sums[:, 0], sums[:, 1 : 1 + p], matrices[:, 0], matrices[:, 1]]

    def along_last(self, data: Named, theta: Array, rows: Array | None) -> Array:
        """(R, 4): the sum, and its first three derivatives by the last parameter."""

        def outputs() -> list[Node]:
            nodes = [self._marked]
            for _ in range(3):
                nodes.append(self._contracted([by(nodes[-1]) for by in self._differentiators], -1))
            return nodes[1:]

        return self._run("along last", outputs, True, data, theta, rows)

    def score_products(self, data: Named, theta: Array, rows: Array | None) -> Array:
        """(R, p, p): the sum of the outer products of the terms' gradients."""
        if self._is_wide:
            return self._by_blas("products", self._product, data, theta, rows)[1]
        outputs = partial(self._matrix, self._product)
        sums = self._run("products", outputs, True, data, theta, rows, False)
        return sums[:, 1:].reshape(-1, len(self.by), len(self.by))

    def score_moments(self, data: Named, theta: Array, log_weights: Array) -> Array:
        """(R, p + 1, p + 1): the outer products of (1, gradient), each times weight·exp(term)."""
        name, size = "log weights", len(self.by) + 1
        if (key := ("moments", False)) not in self._kernels:
            weight, factors = make("exp", self._marked + datum(name, 0)), [ONE, *self._scores]
            pairs = map(sorted, all_of(range(size), repeat=2))
            terms = (where(weight > 0, weight * factors[i] * factors[j], 0) for i, j in pairs)
            layout = (*self._layout, (name, "d", ()))
            self._kernels[key] = self._kernel_of([*map(over_observations, terms)], layout, True)
        weighted = Named(**vars(data), **{name: log_weights})
        return self._kernels[key](weighted, theta).reshape(-1, size, size)

    def hessian_traces(
        self, data: Named, theta: Array, matrix: Array, rows: Array
    ) -> tuple[Array, Array]:
        """For a symmetric `matrix` (R, p, p), and each term's trace of that times its Hessian.

        Gives the gradient of their sum (R, p), and the sum of their fourth powers (R,).
        """
        m, p, first = len(self._design), len(self.by), theta.shape[1]

        def outputs() -> list[Node]:
            def entry(i: int, j: int) -> Node:
                return parameter(first + min(i, j) * p + max(i, j))

            carried = [
                [total(product(entry(i, j), row[j]) for j in range(p)) for i in range(p)]
                for row in self._design
            ]

            def trace(*last: int) -> Node:
                return total(
                    product(
                        self._derivative(a, b, *last),
                        total(map(product, carried[a], self._design[b])),
                    )
                    for a, b in all_of(range(m), repeat=2)
                )

            changes, square = [trace(c) for c in range(m)], trace() * trace()
            return [square * square, *(self._contracted(changes, j) for j in range(p))]

        both = np.hstack([theta, matrix.reshape(len(theta), p * p)])
        sums = self._run("traces", outputs, True, data, both, rows, False)
        return sums[:, 2:], sums[:, 1]

    def scores(self, data: Named, theta: Array) -> Array:
        """(R, p, n): the terms' gradients."""
        return self._run("scores", lambda: self._scores, False, data, theta, None)[:, 1:]

    def by_predictors(self, data: Named, theta: Array, order: int) -> list[Array]:
        """The design (R, m, p, n), the terms (R, n), and their derivatives (R, m, …, m, n)."""
        m = len(self._design)
        shapes = [(m,) * k for k in range(1, order + 1)] + [(m, len(self.by))]

        def outputs() -> list[Node]:
            indices = (index for shape in shapes[:-1] for index in np.ndindex(shape))
            design = [factor for row in self._design for factor in row]
            return [*(self._derivative(*index) for index in indices), *design]

        found = self._run(f"order {order}", outputs, False, data, theta, None)
        ends = np.cumsum([1, *(np.prod(shape) for shape in shapes)])
        *derivatives, design = (
            found[:, start:end].reshape(len(found), *shape, found.shape[2])
            for start, end, shape in zip(ends, ends[1:], shapes, strict=False)
        )
        return [design, found[:, 0], *derivatives]

    def _derivative(self, *predictors: int) -> Node:
        node = self._marked
        for a in sorted(predictors):
            node = self._differentiators[a](node)
        return node

    def _product(self, a: int, b: int) -> Node:
        return product(self._slopes[a], self._slopes[b])

    @cached_property
    def _scores(self) -> list[Node]:
        return [self._contracted(self._slopes, j) for j in range(len(self.by))]

    def _contracted(self, by_predictor: Sequence[Node], j: int) -> Node:
        pairs = zip(by_predictor, self._design, strict=True)
        return total(product(node, row[j]) for node, row in pairs)

    def _matrix(self, weight: Callable[[int, int], Node]) -> list[Node]:
        """designᵀ·weight·design, row by row."""
        m, p = len(self._design), len(self.by)
        weights = [[weight(a, b) for a in range(m)] for b in range(m)]
        half = [[self._contracted(row, i) for row in weights] for i in range(p)]
        return [self._contracted(half[i], j) for i, j in map(sorted, all_of(range(p), repeat=2))]

    def _by_blas(
        self,
        name: str,
        weight: Callable[[int, int], Node],
        data: Named,
        theta: Array,
        rows: Array | None,
    ) -> list[Array]:
        """The gradient, and the sum of designᵀ·weight·design."""
        m, p = len(self._design), len(self.by)
        columns = [[j for j in range(p) if row[j] is not ZERO] for row in self._design]
        pairs = [(a, b) for a in range(m) for b in range(a, m)]
        ends = np.cumsum([1, m, len(pairs), *map(len, columns)])

        def outputs() -> list[Node]:
            design = [factor for row in self._design for factor in row if factor is not ZERO]
            return [*self._slopes, *(weight(a, b) for a, b in pairs), *design]

        theta, rows = paired(data, theta, rows)
        gradient, matrix = np.zeros((len(rows), p)), np.zeros((len(rows), p, p))
        step = max(1, CACHED_VALUES // (ends[-1] * shape_of(data)[1]))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            found = self._run(name, outputs, False, data, theta[part], rows[part])
            _, slopes, weights, *design = np.split(found, ends[:-1], axis=1)
            for a in range(m):
                gradient[part, columns[a]] += np.vecdot(design[a], slopes[:, a, None])
            for k, (a, b) in enumerate(pairs):
                block = (design[a] * weights[:, k, None]) @ design[b].mT
                matrix[(part, *_block(columns[a], columns[b]))] += block / 2 if a == b else block
        return [gradient, matrix + matrix.mT]

    def _run(
        self,
        name: str,
        derivatives: Callable[[], list[Node]],
        summed: bool,
        data: Named,
        theta: Array,
        rows: Array | None,
        with_value: bool = True,
        then: Callable[[list[Node]], list[Node]] = list,
    ) -> Array:
        """The term (or 0), then the derivatives: (R, outputs) if `summed`, or (R, outputs, n)."""
        has_ties = self._tie is not ZERO

        def outputs() -> list[Node]:
            rest = [*derivatives(), self._tie] if has_ties else derivatives()
            if not summed:
                return [self._rolled, *rest]
            return then([self._total if with_value else ZERO, *map(over_observations, rest)])

        def mend(wrong: Array, careful: bool, nudged: bool) -> None:
            if len(again := np.flatnonzero(wrong.reshape(len(found), -1).any(axis=1))):
                point, sets = (each[again] for each in paired(data, theta, rows))
                kernel = self._kernel(name, outputs, summed, careful)
                new = kernel(data, _beside(point) if nudged else point, sets)
                better = wrong[again] & np.isfinite(new[:, 0])
                found[again, 1:] = np.where(better[:, None], new[:, 1:], found[again, 1:])

        found = self._kernel(name, outputs, summed)(data, theta, rows)
        if has_ties and found[:, -1].any():
            mend(found[:, -1] > 0, careful=False, nudged=True)
        if found.size and np.isnan(found.max()):
            spoilt = np.isnan(found).any(axis=1) & np.isfinite(found[:, 0])
            mend(spoilt, careful=True, nudged=has_ties)
        return found[:, :-1] if has_ties else found

    def _kernel(
        self, name: str, outputs: Callable[[], list[Node]], summed: bool, careful: bool = False
    ) -> Kernel:
        if (name, careful) not in self._kernels:
            self._kernels[name, careful] = self._kernel_of(
                outputs(), self._layout, summed, careful, name in SELDOM
            )
        return self._kernels[name, careful]

    def _kernel_of(
        self,
        outputs: list[Node],
        layout: Layout,
        summed: bool,
        careful: bool = False,
        seldom: bool = False,
    ) -> Kernel:
        outputs = with_logarithms_apart(outputs, self._positive)
        return Kernel(Plan(outputs, layout, summed, careful, seldom))


def _beside(theta: Array) -> Array:
    """In a direction along which no likely combination of the parameters stays the same."""
    direction = np.sqrt(np.arange(theta.shape[1]) + np.pi)
    return np.asarray(theta + direction * np.where(theta == 0, NUDGE_FROM_ZERO, -NUDGE * theta))


def _block(first: list[int], second: list[int]) -> tuple[Array | slice, ...]:
    if all(places[-1] - places[0] == len(places) - 1 for places in (first, second)):
        return slice(first[0], first[-1] + 1), slice(second[0], second[-1] + 1)
    return np.ix_(first, second)
