"""Expectations over each observation's law, given its covariates, for many data sets at once.

A lone response is summed or integrated on a grid that moves to where its law lies. The grid is
refined until two identities hold: the score has mean 0, and its variance is minus the Hessian's
mean. Where no grid passes, and for other responses, the model's own sampler gives the nodes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from simstudy.arrays import Array, Named, shape_of, take, widest_like
from simstudy.errors import NotApplicable
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.outcomes import WEIGHTS, Support, draws, outcomes_of
from simstudy.likelihood.terms import Terms
from simstudy.native.loops import compiled
from simstudy.numerics.linalg import diagonal

DRAWS = 1 << 15  # for a data set's n observations together
FEWEST_DRAWS = 16  # for one
SIMULATED = (
    f"Expectations are simulated from {DRAWS:,} observations. So a standard error that rests on "
    "them is off by about 0.5%, and a corrected estimate or limit by about 1% of a standard error."
)
CHANCE = 6  # Monte Carlo SEs by which simulated nodes may miss an identity
TOLERANCE = {True: 1e-6, False: 1e-4}  # for a grid, by whether the derivatives are exact
ROUGH = 1e-3  # where no grid is that good, as at a kink in y; simulation is worse still
# Grids in the order of trial: nodes, and in spreads their bend, their ends and their finest place.
# The first suits a law like the normal on the line, or like the gamma on a half-line.
Shapes = list[tuple[int, float, float, float, float]]
FIRST_GRIDS: list[Shapes] = [[(26, 5, -9.5, 9.5, 0)], [(48, 1.5, -27, 9, 2)], []]  # by finite ends
LATER_GRIDS: Shapes = [
    (64, 1.5, -300, 300, 0),
    (128, 3, -60, 60, 0),
    (208, 0.7, -1e8, 1e8, 0),
    (1024, 2, -500, 500, 0),
]
WIDEST = (4096, 0.01, -1e140, 1e140, 0)  # enough for Student's law with 0.07 degrees of freedom
LATTICES = (24, 64, 256, 2048)  # numbers of whole values
# For counts whose tail falls like a power: so many values one by one, then steps that grow by 1%.
# They end at 10¹², where most formulas still have digits, or else at 10¹⁸ or, as floats, at 10¹⁰⁰.
HEAD, TAIL_BEND, LONG_TAILS, FLOAT_TAIL = 1024, 100, (3400, 4900), 23_700
MOST_MOVES = 12  # of one grid
NEGLIGIBLE = -70.0  # a node's log weight, beside the greatest
CACHED_NODES = 1 << 16
KEPT_NODES = 1 << 20  # about 100 MB
MOST_ENTRIES = 1 << 27  # of one data set's nodes with their derivatives: a gigabyte


@dataclass(frozen=True)
class Nodes:
    """K outcomes for each of N observations, in R data sets, with derivatives by m predictors.

    Observations that are all alike count as one, with n times the weight.
    """

    likelihood: Likelihood
    data: Named  # (R, K·N)
    weights: Array  # (R, K, N)
    terms: Terms  # with K·N split likewise, and a `design` (R, m, p, N)
    responses: Sequence[str] = ()  # the arrays that differ between an observation's outcomes

    def elsewhere(self, theta: Array) -> Terms:
        """The same outcomes' terms and scores under other values."""
        shape = self.weights.shape[1:]
        return split_terms(self.likelihood, self.data, theta, 1, shape, self.responses)

    def mean(self, first: Array, second: Array) -> Array:
        """(R, a, b, N): each observation's mean product of (R, a, K, N) and (R, b, K, N)."""
        if self.weights.shape[2] == 1:
            return np.asarray(
                ((first * self.weights[:, None])[..., 0] @ second[..., 0].mT)[..., None]
            )
        means = np.zeros((*first.shape[:2], second.shape[1], first.shape[3]))
        _add_products(self.weights, first, second, means)
        return means

    def take(self, rows: Array) -> "Nodes":
        terms = Terms(self.terms.value[rows], [by[rows] for by in self.terms.by], self.design[rows])
        return replace(self, data=take(self.data, rows), weights=self.weights[rows], terms=terms)

    @property
    def design(self) -> Array:
        assert self.terms.design is not None
        return self.terms.design

    @cached_property
    def variances(self) -> Array:
        """(R, m, m, N): each observation's information on the predictors."""
        return self.mean(self.terms.by[0], self.terms.by[0])

    @cached_property
    def information(self) -> Array:
        """(R, p, p)"""
        return summed_by_theta(self.variances, self.design, self.design)

    def hold_identities(self, tolerance: float, simulated: bool) -> Array:
        """(R, p)"""
        slopes, bends = self.terms.by
        means = np.einsum("rkn,rakn->ran", self.weights, slopes)
        gaps = self.variances + np.einsum("rkn,rabkn->rabn", self.weights, bends)
        score = np.vecdot(self.design, means[:, :, None]).sum(axis=1)
        gap = diagonal(summed_by_theta(gaps, self.design, self.design))
        variance, count = diagonal(self.information), self.weights.sum(axis=(1, 2))[:, None]
        allowed = tolerance * np.array([np.sqrt(count * variance), variance])
        if simulated:
            pairs = (
                slopes[:, :, None] * slopes[:, None] + bends,
                self.design[:, :, None] * self.design[:, None],
            )
            for k, (own, design) in enumerate([(slopes, self.design), pairs]):
                own, design = (a.reshape(len(a), -1, *a.shape[-2:]) for a in (own, design))
                squares = self.mean(own * self.weights[:, None], own)
                allowed[k] += CHANCE * np.sqrt(diagonal(summed_by_theta(squares, design, design)))
        return np.asarray((np.abs([score, gap]) < allowed).all(axis=0))


@compiled
def _add_products(weights: Array, first: Array, second: Array, sums: Array) -> None:
    for r in range(len(sums)):
        for a in range(sums.shape[1]):
            for b in range(sums.shape[2]):
                total = sums[r, a, b]
                for k in range(weights.shape[1]):
                    total[:] += weights[r, k] * first[r, a, k] * second[r, b, k]


def summed_by_theta(matrices: Array, left: Array, right: Array) -> Array:
    """(R, p, p) from each observation's (R, m, m, N), by two designs (R, m, p, N)."""
    half = np.einsum("rabn,rbjn->rajn", matrices, right)
    return np.asarray((np.ascontiguousarray(left) @ half.mT).sum(axis=1))


def split_terms(
    likelihood: Likelihood,
    data: Named,
    theta: Array,
    order: int,
    shape: tuple[int, ...],
    responses: Sequence[str] = (),
) -> Terms:
    """The last axis is split into `shape`. Derivatives past all use, as in a far tail, are 0."""
    terms, size = likelihood.terms(data, theta, order, responses), likelihood.space.size
    by, design = list(terms.by), terms.design
    if design is None:
        design = np.broadcast_to(np.eye(size)[..., None], (len(theta), size, size, shape[1]))
    design = design[..., : shape[1]]
    if likelihood.space.known:  # a derivative by a known parameter may not exist
        live = np.flatnonzero(design.any(axis=(0, 2, 3)))
        by = [each[np.ix_(np.arange(len(each)), *[live] * k)] for k, each in enumerate(by, 1)]
        design = design[:, live]
    for each in by:
        if not np.abs(each).max(initial=0) < 1e70:
            each[~(np.abs(each) < 1e70)] = 0
    value, *by = (each.reshape(*each.shape[:-1], *shape) for each in (terms.value, *by))
    return Terms(value, by, design)


@dataclass(frozen=True)
class _Grid:
    """Values of one response, round a centre on the support's unconstrained scale."""

    support: Support
    size: int
    bend: float = 1.0  # from here on the steps grow geometrically
    first: float = -1.0
    last: float = 1.0
    finest: float = 0.0

    @property
    def is_fixed(self) -> bool:
        return self.support.whole and self.support.high - self.support.low < self.size

    @cached_property
    def x(self) -> Array:
        """(K, 1): even steps, which `_stretched` maps to spreads from the centre."""
        ends = self.bend * np.arcsinh((np.array([self.first, self.last]) - self.finest) / self.bend)
        return np.linspace(ends[0], ends[1], self.size)[:, None]

    @property
    def step(self) -> float:
        return float(self.x[1, 0] - self.x[0, 0])

    def inward(self, y: Array) -> Array:
        low, high = self.support.low, self.support.high
        if self.support.whole or np.isinf([low, high]).all():
            return y
        if np.isinf(high - low):
            return np.asarray(np.log(y - low if low > -np.inf else high - y))
        return np.asarray(logit((y - low) / (high - low)))

    def points(self, centre: Array, spread: Array) -> tuple[Array, Array]:
        """(R, K, N): the values, and the log of the width that each stands for."""
        low, high = self.support.low, self.support.high
        if self.support.whole:
            # A smooth law that is far from its ends needs only every so many values.
            is_clear = (centre - 9 * spread > low) & (centre + 9 * spread < high)
            stride = np.where(is_clear, np.floor(np.maximum(16 * spread / self.size, 1)), 1)
            first = np.maximum(np.round(centre - stride * self.size / 2), low)
            first = np.full(first.shape, low) if self.is_fixed else first
            y = first[:, None] + stride[:, None] * np.arange(self.size)[:, None]
            return np.minimum(y, high), np.where(y > high, -np.inf, 0)
        t = centre[:, None] + spread[:, None] * self._stretched(self.x)
        widths = np.log(spread)[:, None] + np.log(self.step * np.cosh(self.x / self.bend))
        if np.isinf([low, high]).all():
            return t, widths
        if np.isinf(high - low):
            return (low + np.exp(t) if low > -np.inf else high - np.exp(t)), widths + t
        share = expit(t)
        return low + (high - low) * share, widths + np.log((high - low) * share * expit(-t))

    def moved(self, centre: Array, spread: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        """The centre and spread that these weights show. Heavy tails don't sway them."""
        x, total = (y if self.support.whole else self.x), weights.sum(axis=1)
        mean = (weights * x).sum(axis=1) / total
        sd = np.sqrt((weights * (x - mean[:, None]) ** 2).sum(axis=1) / total)
        if self.support.whole:
            found = mean, np.maximum(sd, (y[:, 1] - y[:, 0]) / 3)
        else:
            sd = np.maximum(sd, self.step / 3)
            width = self._stretched(mean + sd) - self._stretched(mean - sd)
            found = centre + spread * self._stretched(mean), spread * width / 2
        is_seen = total > 0  # else the grid has missed the law, and is widened
        return np.where(is_seen, found[0], centre), np.where(is_seen, found[1], 10 * spread)

    def _stretched(self, x: Array) -> Array:
        return np.asarray(self.finest + self.bend * np.sinh(x / self.bend))


@dataclass(frozen=True)
class _Widest(_Grid):
    """For tails so heavy that only the density's peak tells where the law lies."""

    def moved(self, centre: Array, spread: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        density = weights / (self.step * np.cosh(self.x / self.bend))
        peak = self._stretched(self.x[density.argmax(axis=1), 0])
        # The peak of such a law is far narrower than its height suggests.
        return centre + spread * peak, spread / density.max(axis=1) / 10


@dataclass(frozen=True)
class _LongTail(_Grid):
    """Whole values from the least, or 0, on. Where they thin out, each stands for its gaps."""

    @property
    def is_fixed(self) -> bool:
        return True

    def points(self, centre: Array, spread: Array) -> tuple[Array, Array]:
        tail = np.round(TAIL_BEND * np.sinh(np.arange(self.size - HEAD) / TAIL_BEND))
        y = np.nan_to_num(self.support.low, neginf=0) + np.append(np.arange(HEAD), HEAD + tail)
        shape = len(centre), self.size, centre.shape[1]
        values, widths = (np.broadcast_to(x[:, None], shape) for x in (y, np.log(np.gradient(y))))
        return values, widths


def _grids(support: Support) -> list[_Grid]:
    if not support.whole:
        first = FIRST_GRIDS[int(np.isfinite([support.low, support.high]).sum())]
        *coarse, finest = (_Grid(support, *grid) for grid in first + LATER_GRIDS)
        return [*coarse, _Widest(support, *WIDEST), finest]
    sizes = (int(min(size, support.high - support.low + 1)) for size in LATTICES)
    return [_Grid(support, size) for size in dict.fromkeys(sizes)]


def most_together(likelihood: Likelihood, data: Named) -> int:
    """About how many such data sets' nodes can be kept."""
    outcomes = outcomes_of(likelihood, data)
    width = shape_of(data)[1] if outcomes.covariates else 1
    each = 2 * _grids(outcomes.supports[0])[0].size * width if outcomes.supports else DRAWS
    return max(1, KEPT_NODES // each)


class Expectations:
    """Remembers which rule served each data set, and where, as the next values will be near."""

    def __init__(self, likelihood: Likelihood, data: Named) -> None:
        self.likelihood, self.data = likelihood, data
        self.outcomes = outcomes = outcomes_of(likelihood, data)
        count, self._n = shape_of(data)
        self._width = self._n if outcomes.covariates else 1
        fine = TOLERANCE[bool(likelihood.compilation(data).program)]
        self._most = MOST_ENTRIES // (self._width * (2 * likelihood.space.size + 8))
        each = [_grids(support) for support in outcomes.supports]
        each = [own for grids in each if (own := [g for g in grids if g.size <= self._most])]
        self._grids = [(grid, fine) for grids in each for grid in grids]
        self._grids += [(grids[-1], ROUGH) for grids in each]
        self._grids += [
            (_LongTail(own, size), ROUGH)
            for own in outcomes.supports
            for size in ((*LONG_TAILS, FLOAT_TAIL) if outcomes.takes_floats else LONG_TAILS)
            if own.whole and own.high == np.inf and size <= self._most
        ]
        self._rule = np.full(count, -1)  # the first that served; past the grids comes simulation
        self._places: dict[tuple[Support, bool], Array] = {}
        self._anchor = np.full((count, likelihood.space.size), np.nan)  # where it was simulated
        self._kept: list[tuple[Array, Nodes]] = []
        self._home = self._anchor.copy()

    @property
    def simulated(self) -> Array:
        """(R,)"""
        return np.asarray(self._rule == len(self._grids))

    def settle(self, rows: Array, theta: Array) -> None:
        """Finds the rules at these values, which `at_home` then uses."""
        room, self._home[rows] = 1.5 * KEPT_NODES, theta

        def keep(nodes: Nodes, some: Array) -> Array:
            nonlocal room
            if (room := room - nodes.weights.size) > 0:
                self._kept.append((rows[some], nodes.take(np.arange(len(some)))))
            return np.zeros((len(some), 0))

        self.of(keep, rows, theta, 0)

    def at_home(self, function: Callable[[Nodes, Array], Array], rows: Array, width: int) -> Array:
        """As `of`, at the values of `settle`."""
        found, is_left = np.full((len(rows), width), np.nan), np.ones(len(rows), bool)
        for own, nodes in self._kept:
            if len(some := np.flatnonzero(np.isin(rows, own))):
                places = np.searchsorted(own, rows[some])
                chosen = nodes if np.array_equal(rows[some], own) else nodes.take(places)
                found[some], is_left[some] = function(chosen, some).reshape(-1, width), False
        if len(left := np.flatnonzero(is_left & (self._rule[rows] >= 0))):
            theta = self._home[rows[left]]
            found[left] = self.of(lambda n, some: function(n, left[some]), rows[left], theta, width)
        return found

    def of(
        self,
        function: Callable[[Nodes, Array], Array],
        rows: Array,
        theta: Array,
        width: int,
        unused: Array | bool = False,
    ) -> Array:
        """(R, width): what `function` makes of the nodes of some `rows`, given by their places.

        NaN where no rule passes. None need serve the parameters that are `unused` (R, p).
        """
        if not self._grids and (self.outcomes.supports or self._most < FEWEST_DRAWS):
            raise NotApplicable(
                f"The expected cumulants of {self._n:,} observations would not fit in memory. At "
                "that size the plain estimates and intervals need no correction."
            )
        found = np.full((len(rows), width), np.nan)
        is_open, first = np.asarray(np.isfinite(theta).all(axis=1)), self._rule[rows]

        def offer(some: Array, nodes: Nodes, rule: int, tolerance: float) -> Array:
            hold = nodes.hold_identities(tolerance, rule == len(self._grids))
            passed = np.asarray((hold | np.broadcast_to(unused, theta.shape)[some]).all(axis=1))
            if passed.any():
                own = some[passed]
                nodes = nodes if passed.all() else nodes.take(np.flatnonzero(passed))
                found[own], is_open[own] = function(nodes, own).reshape(len(own), width), False
                self._rule[rows[own[first[own] < 0]]] = rule
            return passed

        for rule, (grid, tolerance) in enumerate(self._grids):
            trying = np.flatnonzero(is_open & (first <= rule))
            if not len(trying):
                continue
            places = self._place(grid)
            centre, spread = places[:, rows]
            # Without a design, tensors of fourth order in the parameters may outweigh the nodes.
            step = max(1, CACHED_NODES // max(grid.size * self._width, theta.shape[1] ** 4 // 16))
            for _ in range(MOST_MOVES):
                is_moving = np.zeros(len(rows), bool)
                for start in range(0, len(trying), step):
                    some = trying[start : start + step]
                    old = centre[some], spread[some]
                    nodes, y, weights = self._on_grid(grid, rows[some], theta[some], *old)
                    failed = ~offer(some, nodes, rule, tolerance)
                    if grid.is_fixed or not failed.any():
                        continue
                    some, old = some[failed], (old[0][failed], old[1][failed])
                    centre[some], spread[some] = grid.moved(*old, y[failed], weights[failed])
                    shift = np.abs(centre[some] - old[0]) + 2 * np.abs(spread[some] - old[1])
                    is_moving[some] = (shift > 0.3 * old[1]).any(axis=1)
                if not len(trying := np.flatnonzero(is_moving)):
                    break
            is_new = (first < 0) & np.isfinite(centre + spread).all(axis=1)
            places[:, rows[is_new]] = centre[is_new], spread[is_new]
        if self.outcomes.can_draw:
            is_open &= (first < 0) | (first == len(self._grids))  # its error would show as a jump
            for one in np.flatnonzero(is_open)[:, None]:
                if simulated := self._simulated(int(rows[one[0]]), theta[one]):
                    offer(one, simulated, len(self._grids), ROUGH)
        return found

    def _place(self, grid: _Grid) -> Array:
        """(2, R, N): the centres and spreads, at first as the data suggest."""
        # The other grids grow without end on a law that needs the widest.
        if (key := (grid.support, isinstance(grid, _Widest))) not in self._places:
            t = grid.inward(vars(self.data)[self.outcomes.responses[0]].astype(float))
            seen = np.isfinite(t)
            count = np.maximum(seen.sum(axis=1, keepdims=True), 1)
            mean = np.where(seen, t, 0).sum(axis=1, keepdims=True) / count
            t = np.where(seen, t, mean)
            spread = np.sqrt(((t - mean) ** 2).sum(axis=1, keepdims=True) / count)
            centre = t if self.outcomes.covariates else mean
            spread = np.broadcast_to(np.where(spread > 0, spread, 1), centre.shape)
            self._places[key] = np.array([centre, spread])
        return self._places[key]

    def _on_grid(
        self, grid: _Grid, rows: Array, theta: Array, centre: Array, spread: Array
    ) -> tuple[Nodes, Array, Array]:
        """And the grid's own values and weights, without the atoms."""
        y, widths = grid.points(centre, spread)
        values, (name,) = y, self.outcomes.responses
        if atoms := grid.support.atoms:
            shape = len(y), len(atoms), self._width
            widths = np.where(np.isin(y, atoms), -np.inf, widths)
            widths = np.concatenate([widths, np.zeros(shape)], axis=1)
            values = np.concatenate([y, np.broadcast_to(np.array(atoms)[:, None], shape)], axis=1)
        if grid.support.whole and grid.size != FLOAT_TAIL:
            values = widest_like(values, vars(self.data)[name])
        data, terms = self._evaluated(rows, theta, {name: values})
        logs = terms.value.reshape(values.shape) + widths
        logs[~(logs < np.inf)] = -np.inf
        logs -= logs.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(logs, NEGLIGIBLE)) * (logs > NEGLIGIBLE)
        weights /= weights.sum(axis=1, keepdims=True)
        return self._nodes(rows, data, terms, weights), y, weights[:, : grid.size]

    def _simulated(self, row: int, theta: Array) -> Nodes | None:
        """Draws made nearby are reweighted, so that expectations are smooth in theta."""
        rows, count = np.array([row]), max(FEWEST_DRAWS, DRAWS // self._width)
        covariates = {name: vars(self.data)[name][row] for name in self.outcomes.covariates}
        for anchor in (self._anchor[row], theta[0]):
            if np.isfinite(anchor).all():
                try:
                    drawn = draws(self.likelihood, anchor, covariates, count)
                except (ArithmeticError, ValueError):  # values too extreme for the sampler
                    continue
                responses = {name: drawn[name][None] for name in self.outcomes.responses}
                data, terms = self._evaluated(rows, theta, responses)
                logs = terms.value.reshape(1, -1) - self.likelihood.logpdf(data, anchor[None])
                if np.mean(logs**2) < 0.01:
                    self._anchor[row] = anchor
                    weights = np.exp(logs).reshape(1, count, -1) / count
                    return self._nodes(rows, data, terms, weights)
        return None

    def _evaluated(
        self, rows: Array, theta: Array, responses: dict[str, Array]
    ) -> tuple[Named, Terms]:
        """`responses` are (R, K, N, …)."""
        outcomes, size = self.outcomes, next(iter(responses.values())).shape[1]
        arrays = {}
        for name, array in vars(self.data).items():
            if name in responses:
                array = responses[name]
            elif name == WEIGHTS and outcomes.weighted:
                array = np.ones((len(rows), size, self._n), array.dtype)
            else:
                array = np.repeat(array[rows, None], size, axis=1)
            arrays[name] = array.reshape(len(rows), size * self._width, *array.shape[3:])
        data, shape = Named(**arrays), (size, self._width)
        return data, split_terms(self.likelihood, data, theta, 2, shape, outcomes.responses)

    def _nodes(self, rows: Array, data: Named, terms: Terms, weights: Array) -> Nodes:
        if not self.outcomes.covariates:
            weights = weights * self._n
        elif self.outcomes.weighted:
            weights = weights * self.data.weights[rows, None]
        return Nodes(self.likelihood, data, weights, terms, self.outcomes.responses)
