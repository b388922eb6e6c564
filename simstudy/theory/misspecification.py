"""What the MLE of a wrong model tends to, and its sandwich law."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.errors import InputError
from simstudy.estimators.held import climb_held
from simstudy.estimators.mle import MLE
from simstudy.generators.pilot import long_pilot, observation_width, pilot, remembered
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import carried
from simstudy.likelihood.kinks import information_at_kinks
from simstudy.likelihood.maxima import Ends
from simstudy.models.base import Model
from simstudy.numerics.differences import differentiate
from simstudy.numerics.domains import Interval
from simstudy.numerics.linalg import inverse
from simstudy.records import Status
from simstudy.theory.expectation import SIMULATED_VALUES, Nodes, exact_nodes, nodes_of
from simstudy.theory.information import observation_steps
from simstudy.theory.regularity import likelihood_of

# The expected log density is scaled to a sample of this size, which the climb's tolerances suit.
NOMINAL_N = 1e4
# At kinks it is scaled down instead, so that differences span many nodes: by `Nodes.exact`.
SMOOTHING_N = {True: 0.2, False: 2e-3}
FINE_PIECES = 32
SMALL_SAMPLES = 16  # each lands on one of two tied peaks, so both show but once in 30,000
NEGLIGIBLE = 1e-14  # a node's weight
NO_SUPPORT = "The supports don't fit: the assumed model can't give the model's data."
NO_TARGET = (
    "No single member of the assumed family is closest to the model, so its estimates have no "
    "target."
)


@dataclass(frozen=True)
class PseudoTruth:
    """The member of the fitted family that is closest in Kullback-Leibler divergence."""

    theta: Array  # (p,)
    sandwich: Array | None = None  # (p, p), the covariance of √n·(estimate − theta)
    model_covariance: Array | None = None  # (p, p), what the fitted model takes that to be
    draws: float = np.inf  # behind these values, if they were simulated
    relative_mcse: float = 0.0  # of the sandwich's diagonal
    is_the_law: bool = False  # the family holds the law of the data, so nothing is misspecified
    no_law: str = ""  # why there is no sandwich


@dataclass(frozen=True)
class _Weighted(Model):
    """A model whose log-likelihood on quadrature nodes is its expected log density."""

    inner: Model
    weights: Array
    size: float

    @property
    def parameters(self) -> Mapping[str, Interval]:
        return self.inner.parameters

    def logpdf(self, data: Named, theta: Named) -> Array:
        terms = self.inner.logpdf(data, theta) * (self.size * self.weights)
        return np.where(self.weights > NEGLIGIBLE, terms, 0)


@remembered
@np.errstate(all="ignore")
def pseudo_truth(generating: Scenario, assumed: Scenario) -> PseudoTruth:
    likelihood, space = likelihood_of(assumed), assumed.space
    sample = long_pilot(generating, 1 << 15)
    first = MLE().fit(likelihood, sample)
    _check_support(assumed, sample, first.estimate)

    nodes = nodes_of(generating, values=2 * SIMULATED_VALUES * observation_width(generating))
    small = pilot(generating, (SMALL_SAMPLES, max(100, 10 * space.size)), "ties")
    starts = np.vstack([first.estimate, MLE().fit(likelihood, small).estimate])
    peak = _highest_peak(likelihood, nodes, sample, starts)
    theta = likelihood.relabelled(space.snapped(peak.u))[0]
    _check_edges(likelihood, nodes, theta)
    if peak.status[0] == Status.BOUNDARY:
        reason = "The closest member lies on an edge, where there is no sandwich law."
        return PseudoTruth(theta, no_law=reason)

    if likelihood.smooth:
        hessian = _expected(likelihood, nodes).derivatives(nodes.data, theta[None])[2] / NOMINAL_N
        steps = observation_steps(likelihood, sample, theta)
    else:
        nodes = (nodes.exact and exact_nodes(generating, FINE_PIECES)) or nodes
        if (found := _smoothed_peak(likelihood, nodes, theta)) is None:
            reason = "The data have an atom at the closest member's kink, so the law is not normal."
            return PseudoTruth(np.array([_simplest(x, 1e-7) for x in theta]), no_law=reason)
        theta, hessian, steps = found
    bread = inverse(-hessian)[0][0]
    believed = bread
    if not likelihood.smooth:  # the standard errors then don't come from the Hessian
        many, u = sample if nodes.exact else nodes.data, space.unconstrain(theta[None])
        by_u = inverse(information_at_kinks(likelihood, many, u)[0] / shape_of(many)[1])[0]
        believed = carried(space.jacobian(u), by_u)[0]
    influence = bread @ np.concatenate(likelihood.scores(nodes.data, theta[None], steps))
    if nodes.too_heavy(influence**2) or not np.isfinite(influence).all():
        raise InputError(
            "The model's tails are too heavy for a sandwich law: the assumed model's score has "
            "no finite variance, or has it from values too rare for any study to meet."
        )
    sandwich = (influence * nodes.weights) @ influence.T
    relative_mcse = float((nodes.mcse(influence**2) / np.diag(sandwich)).max())
    if not nodes.exact:
        return PseudoTruth(theta, sandwich, believed, len(nodes.weights), relative_mcse)
    precision = 1e-6 if likelihood.smooth else 2e-5
    theta = np.array(list(map(_simplest, theta, precision * np.sqrt(np.diag(sandwich)))))
    own = likelihood_of(generating).logpdf(nodes.data, generating.theta[None])
    log_ratio = (own - likelihood.logpdf(nodes.data, theta[None]))[0, nodes.weights > 1e-10]
    is_the_law = bool(np.ptp(log_ratio) < 100 * precision)
    return PseudoTruth(theta, sandwich, believed, is_the_law=is_the_law)


def _expected(likelihood: Likelihood, nodes: Nodes, size: float = NOMINAL_N) -> Likelihood:
    weighted = _Weighted(likelihood.model, nodes.weights, size)
    return replace(likelihood, model=weighted, use_formulas=False)


def _highest_peak(likelihood: Likelihood, nodes: Nodes, sample: Named, starts: Array) -> Ends:
    """Of the expected log density, as a climb's end. Refuses ties, unless they are one law."""
    space = likelihood.space

    def climb(on: Nodes, u: Array) -> Ends:
        u = np.where(np.abs(u) < space.edge, u, np.clip(np.nan_to_num(u), -5, 5))
        return climb_held(_expected(likelihood, on), on.data, np.zeros(len(u), int), u)

    def terms(on: Nodes, u: Array) -> Array:
        logpdf = likelihood.logpdf(on.data, space.snapped(u[None]))[0]
        return np.where(on.weights > NEGLIGIBLE, logpdf, 0)

    count = shape_of(sample)[1]
    few = nodes if nodes.exact else Nodes(sample, np.full(count, 1 / count), exact=False)
    ends = climb(few, space.unconstrain(starts))
    distinct: dict[int, Array] = {}
    same_law = 1e-3 if likelihood.smooth else 0.05
    for row in [0, *np.flatnonzero(ends.is_peak)]:
        own = terms(few, ends.u[row])
        if not any(few.mean((own - other) ** 2) < same_law**2 for other in distinct.values()):
            distinct[row] = own
    ends = ends.take(np.array(list(distinct)))
    if few is not nodes and likelihood.smooth:
        ends = climb(nodes, ends.u)

    best, *rivals = np.argsort(-ends.loglik, kind="stable")
    if not ends.is_peak[best]:
        ending = Status(ends.status[best]).name.lower()
        raise InputError(f"{NO_TARGET} The search ended with '{ending}'.")
    for rival in rivals:
        lead = terms(nodes, ends.u[best]) - terms(nodes, ends.u[rival])
        doubt = 4 * nodes.mcse(lead) + (1e-8 if likelihood.smooth else 1e-4)
        if abs(nodes.mean(lead)) < doubt and nodes.mean(lead**2) > same_law**2:
            one, other = (
                ", ".join(f"{name} = {x:.4g}" for name, x in zip(space.names, point, strict=True))
                for point in space.snapped(ends.u[[best, rival]])
            )
            raise InputError(f"{NO_TARGET} Two are equally close: {one} and {other}.")
    return ends.take(np.array([best]))


def _smoothed_peak(
    likelihood: Likelihood, nodes: Nodes, theta: Array
) -> tuple[Array, Array, Array] | None:
    """The peak, its Hessian and steps for the scores; None if the expectation has a corner there.

    Kinks average out over a continuous law, but a sum over nodes shows that only to wide steps.
    """
    space, size = likelihood.space, SMOOTHING_N[nodes.exact]
    objective = _expected(likelihood, nodes, size).objective(nodes.data)
    u, row = space.unconstrain(theta[None]), np.zeros(1, int)
    steps, longest = np.full(u.shape, 1e-3), np.where(space.bounded, 0.05, np.inf)
    for _ in range(3):
        value, gradient, hessian, steps = differentiate(objective, row, u, steps, longest)
        rows, moves = row.repeat(space.size), np.diag(steps[0])
        wide, narrow = (
            objective(rows, u + share * moves) + objective(rows, u - share * moves) - 2 * value
            for share in (1, 1 / 4)
        )
        if not (np.abs(16 * narrow / wide - 1) < 0.5).all():
            return None
        u = u + inverse(-hessian)[0][0] @ gradient[0]
    by_theta = space.derivatives_by_theta(u, 0 * gradient, hessian / size)[1]
    return space.constrain(u)[0], by_theta, steps / 100


def _check_edges(likelihood: Likelihood, nodes: Nodes, theta: Array) -> None:
    """Refuse a peak whose support ends among the data, and merely beyond the likely ones."""
    terms = likelihood.logpdf(nodes.data, theta[None])[0]
    possible = np.isfinite(terms)
    if not possible.all() and terms[possible].min(initial=0) > -500:  # else it only underflows
        raise InputError(NO_SUPPORT)


def _simplest(value: float, error: float) -> float:
    """A round number, if the search can't tell the value from it."""
    return next(x for x in (0.0, float(f"{value:.3g}"), value) if not abs(x - value) > error)


def _check_support(assumed: Scenario, data: Named, fitted: Array) -> None:
    """Refuse data that the fitted law never draws, even if its formula gives them a density."""
    likelihood = likelihood_of(assumed)
    terms = likelihood.logpdf(data, fitted)
    if assumed.model.support is None and "y" in vars(data) and np.isfinite(terms).all():
        own = long_pilot(assumed.at(fitted[0]), 1 << 17)
        if own.y.ndim == 2:
            beyond = (data.y < own.y.min()) | (data.y > own.y.max())
            likely = terms > np.median(likelihood.logpdf(own, fitted))
            terms = np.where((beyond & likely).mean() > 1e-3, -np.inf, terms)
    if np.isfinite(fitted).all() and not np.isfinite(terms).all():
        raise InputError(NO_SUPPORT)
