"""The law of a formula's maximum likelihood estimates, on the data of a regression.

It is I⁻¹ averaged over the covariates, or the sandwich round the closest member of a wrong model.
"""

from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.estimators.mle import MLE
from simstudy.formulas.aliasing import Aliasing
from simstudy.formulas.parsing import term_key
from simstudy.formulas.prepared import array_name
from simstudy.generators.pilot import long_pilot, remembered
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.starts import starts
from simstudy.models.composed.fitting import Fitting
from simstudy.models.composed.predicted import Predicted
from simstudy.models.composed.wrappers import Weighted
from simstudy.models.regression import Regression
from simstudy.numerics.newton import climbing_inverse
from simstudy.records import Assumption, Estimand
from simstudy.theory.fitted import scenario_of
from simstudy.theory.law import Law
from simstudy.theory.population import Population, population_of
from simstudy.theory.regularity import broken_assumptions, likelihood_of
from simstudy.theory.sandwich import (
    NO_VARIANCE,
    SINGULAR,
    Sandwich,
    mcse_of,
    sandwich_over,
    settled,
)
from simstudy.theory.terms import departures, holds_the_truth, moved_by_pooling

MOST_STEPS = 40
POOLED = (
    "The formula centres, scales or places knots by each data set's own values, so what some "
    "coefficients stand for changes with the data."
)
NEAR_EDGE = 20.0  # in logs or logits


@dataclass(frozen=True)
class FitLaw:
    """`law` is for all parameters. The others are for one observation, and NaN where unknown."""

    law: Law
    names: list[str]
    variance: Array
    model_variance: Array
    theta_mcse: Array

    def estimands(self, n: int) -> list[Estimand]:
        wrong = Assumption.RIGHT_MODEL in self.law.broken
        rows = np.column_stack(
            [self.law.theta, self.variance, self.model_variance, self.theta_mcse]
        )
        return [
            self.law.describing(Estimand(name, target, pseudo_true=wrong), n, *rest)
            for name, (target, *rest) in zip(self.names, rows.tolist(), strict=True)
        ]


@remembered
@np.errstate(all="ignore")
def law_of_fit(generating: Scenario, fitting: Fitting) -> FitLaw:
    population = population_of(generating, fitting.reader.pools_rows)
    data = population.prepared(fitting.reader)
    aliasing = fitting.reader.aliasings(take(data, slice(1))).get(0, Aliasing())
    fitted, names = scenario_of(fitting, aliasing), fitting.names()
    assert fitted is not None
    likelihood, space = likelihood_of(fitted), fitted.space
    true = {term_key(name): value for name, value in generating.truth.items()}
    truth = {name: true.get(term_key(name), 0.0) for name in fitting.model().parameters}
    whole = scenario_of(fitting).space  # type: ignore[union-attr]
    is_right = holds_the_truth(generating, fitting)

    centring = centred(likelihood, take(data, slice(1)))
    back = np.eye(space.size) + (0 if centring.back is None else centring.back[0])
    shape, first = population.chances.shape, vars(centring.data)
    terms = {k: np.broadcast_to(a, shape) for k, a in first.items() if k.startswith(array_name(""))}
    data = data if centring.back is None else Named(**vars(data) | terms)
    expected = _Expected(likelihood, population, data)
    if is_right and not aliasing.dropped:
        theta, is_peak = centring.inward(space.flatten(truth, 1))[0], True
    else:
        start = centring.inward(_start(generating, fitting, likelihood))
        theta, is_peak = expected.peak(space.unconstrain(start)[0])
        is_right = is_right or expected.is_the_law(generating, theta)

    broken = dict(broken_assumptions(fitted.at(theta)))
    if not is_right:
        broken[Assumption.RIGHT_MODEL] = departures(generating, fitting)
    if aliasing.lost:
        broken[Assumption.IDENTIFIABILITY] = f"The design can't tell {', '.join(aliasing.lost)}."
    if not likelihood.fixed_support:
        found = Sandwich(no_law="The support moves with a parameter, so there is no I.")
    elif not is_peak and not (is_right and np.isfinite(theta).all()):
        found = Sandwich(no_law="The closest member lies on an edge, or its density has kinks.")
    else:
        found = expected.sandwich(theta, is_right)

    def placed(values: Array | None, otherwise: Array | float = np.nan) -> Array:
        full = np.full(len(names), otherwise, float)
        for j, name in enumerate(space.names):
            if values is not None and name not in aliasing.lost:
                full[names.index(name)] = values[j]
        return full

    if found.no_law == NO_VARIANCE and not is_right:  # a spread then grows without bound
        theta = np.where(space.half_line, np.inf, theta)
    limit = np.where(np.isfinite(theta), back @ np.nan_to_num(theta, posinf=0), np.nan)
    claimed = whole.flatten(truth, 1)[0]
    law, mcse = Law(placed(limit, claimed), broken, no_law=found.no_law), placed(None, 0)
    if found.covariance is None or found.believed is None or found.errors is None:
        law = replace(law, theta=np.where(np.abs(law.theta - claimed) < 1e-4, claimed, law.theta))
        return FitLaw(law, names, placed(None), placed(None), mcse)
    covariance, believed = (back @ each @ back.T for each in (found.covariance, found.believed))
    variance, mcse = placed(np.diag(covariance)), placed(mcse_of(found.errors @ back.T), 0)
    limit, mcse = settled(law.theta, mcse, variance, claimed, is_right)
    law = replace(law, theta=limit, relative_mcse=found.relative_mcse)
    if aliasing.lost:
        law = replace(law, no_law=SINGULAR)
    elif unsteady := moved_by_pooling(generating, fitting):
        variance[np.isin(names, unsteady)] = np.nan
        law = replace(law, no_law=POOLED)
    else:
        law = replace(law, covariance=covariance, model_covariance=believed)
    return FitLaw(law, names, variance, placed(np.diag(believed)), mcse)


def _start(generating: Scenario, fitting: Fitting, likelihood: Likelihood) -> Array:
    """(1, p): the estimate from one long data set, or else the start of its climb."""
    data = fitting.reader.prepared(vars(long_pilot(generating, 1 << 15)))
    fits, space = MLE().fit(likelihood, data), likelihood.space
    if fits.status is not None and not fits.status[0]:
        return fits.estimate
    centring = centred(likelihood, data)
    return space.constrain(centring.outward(starts(likelihood, centring.data, 1)[0]))


class _Expected:
    """A likelihood's expectations over the nodes, whose prepared data are K data sets."""

    def __init__(self, likelihood: Likelihood, population: Population, data: Named) -> None:
        model = likelihood.model
        assert isinstance(model, Predicted)
        self.own, self.population, self.data = likelihood, population, data
        inner = model.inner if isinstance(model.inner, Weighted) else Weighted(model.inner)
        self.weighted = replace(likelihood, model=replace(model, inner=inner))
        weights = population.weights * vars(data).get("weights", 1)
        self.nodes = Named(**vars(data) | {"weights": weights})

    def _derivatives(self, u: Array) -> list[Array]:
        points = np.tile(u, (len(self.nodes.y), 1))
        return [each.sum(axis=0) for each in self.weighted.derivatives_by_u(self.nodes, points)[:3]]

    def peak(self, u: Array) -> tuple[Array, bool]:
        """By Newton's steps. A parameter that heads for an edge is put there, or at infinity."""
        space, move, leaving = self.own.space, 0 * u, np.zeros(len(u))
        value, gradient, hessian = self._derivatives(u)
        for _ in range(MOST_STEPS if self.own.regular else 0):
            free, last, move = np.flatnonzero(leaving == 0), move, 0 * u
            covariance = climbing_inverse(-hessian[np.ix_(free, free)][None], gradient[None, free])
            move[free] = covariance[0][0] @ gradient[free]
            move /= max(1, np.abs(move[space.bounded]).max(initial=0) / 2)
            # On the way to an edge the steps keep their length while the gain vanishes.
            if (runs := space.bounded & (move * last > 0.1) & (gradient @ move < 1e-6)).any():
                leaving[runs] = np.sign(move[runs])
                u = np.where(runs, leaving * NEAR_EDGE, u)
                value, gradient, hessian = self._derivatives(u)
                continue
            if not gradient @ move > 1e-10:
                u = u + np.nan_to_num(move)
                break
            for share in 4.0 ** -np.arange(12):
                if (new := self._derivatives(u + share * move))[0] >= value - 1e-14 * abs(value):
                    u, (value, gradient, hessian) = u + share * move, new
                    break
            else:
                break
        theta = space.constrain(np.where(leaving, np.copysign(np.inf, leaving), u)[None])[0]
        return theta, self.own.regular and not leaving.any() and gradient @ move < 1e-9

    def is_the_law(self, generating: Scenario, theta: Array) -> bool:
        """Whether the closest member gives each response the true density, given its point."""
        model = generating.model
        assert isinstance(model, Regression)
        if "weights" in vars(self.data):
            return False
        rows = slice(None, None, max(1, len(self.population.points.weights) // 512))

        def some(data: Named) -> Named:
            return Named(**{name: array[:, rows] for name, array in vars(data).items()})

        true = some(self.population.prepared(model.fitting.reader))
        ratio = model.predicted.logpdf(true, generating.space.single(generating.theta))
        ratio = ratio - self.own.model.logpdf(some(self.data), self.own.space.single(theta))
        return bool((ratio**2 * self.population.chances[:, rows]).sum(axis=0).mean() < 1e-7)

    def sandwich(self, theta: Array, is_right: bool) -> Sandwich:
        space = self.own.space
        on_edge = space.on_closed_edge(u := space.unconstrain(theta[None]))
        # Differences, and some formulas, need room on both sides of a value on an edge.
        inside = space.constrain(np.where(on_edge, np.sign(u) * NEAR_EDGE, u))
        scores = (
            np.concatenate(self.own.scores(take(self.data, slice(k, k + 1)), inside))
            for k in range(len(self.population.chances))
        )

        def slope() -> Array:
            return np.asarray(-self.weighted.derivatives(self.nodes, inside)[2].sum(axis=0))

        return sandwich_over(self.population, scores, None if is_right else slope)
