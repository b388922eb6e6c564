"""What the MLE of a wrong model tends to, and its sandwich law."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError
from simstudy.estimators.mle import MLE
from simstudy.generators.pilot import long_pilot, observation_width, remembered
from simstudy.generators.scenario import Scenario
from simstudy.models.base import Model
from simstudy.numerics.domains import Interval
from simstudy.numerics.linalg import inverse
from simstudy.records import Status
from simstudy.theory.expectation import SIMULATED_VALUES, nodes_of
from simstudy.theory.information import observation_steps
from simstudy.theory.regularity import likelihood_of

# The expected log density is scaled to a sample of this size, which the climb's tolerances suit.
NOMINAL_N = 1e4


@dataclass(frozen=True)
class PseudoTruth:
    """The member of the fitted family that is closest in Kullback-Leibler divergence."""

    theta: Array  # (p,)
    sandwich: Array | None = None  # (p, p), the covariance of √n·(estimate − theta)
    model_covariance: Array | None = None  # (p, p), what the fitted model takes that to be
    draws: float = np.inf  # behind these values, if they were simulated
    relative_mcse: float = 0.0  # of the sandwich's diagonal
    is_the_law: bool = False  # the family holds the law of the data, so nothing is misspecified


@dataclass(frozen=True)
class _Weighted(Model):
    """A model whose log-likelihood on quadrature nodes is its expected log density."""

    inner: Model
    weights: Array

    @property
    def parameters(self) -> Mapping[str, Interval]:
        return self.inner.parameters

    def logpdf(self, data: Named, theta: Named) -> Array:
        return np.where(self.weights > 1e-10, self.inner.logpdf(data, theta) * self.weights, 0)


@remembered
def pseudo_truth(generating: Scenario, assumed: Scenario) -> PseudoTruth:
    likelihood, space = likelihood_of(assumed), assumed.space
    with np.errstate(all="ignore"):
        sample = long_pilot(generating, 1 << 15)
        first = MLE().fit(likelihood, sample)
        _check_support(assumed, sample, first.estimate)

        nodes = nodes_of(generating, values=2 * SIMULATED_VALUES * observation_width(generating))
        expected = replace(likelihood, model=_Weighted(assumed.model, nodes.weights * NOMINAL_N))
        start = space.unconstrain(first.estimate)
        start = np.where(np.abs(start) < space.edge, start, np.clip(start, -5, 5))
        end = MLE().climb(expected, nodes.data, np.zeros(1, int), start)
        if end.status[0] > Status.BOUNDARY:
            raise InputError(
                "No single member of the assumed family is closest to the model, so its "
                "estimates have no target. The search ended with "
                f"'{Status(end.status[0]).name.lower()}'."
            )
        theta = likelihood.relabelled(space.snapped(end.u))[0]
        if end.status[0] == Status.BOUNDARY or not likelihood.smooth:
            return PseudoTruth(theta)

        bread = inverse(-expected.derivatives(nodes.data, theta[None])[2] / NOMINAL_N)[0][0]
        steps = observation_steps(likelihood, sample, theta)
        influence = bread @ np.concatenate(likelihood.scores(nodes.data, theta[None], steps))
        if nodes.too_heavy(influence**2) or not np.isfinite(influence).all():
            raise InputError(
                "The model's tails are too heavy for a sandwich law: the assumed model's score has "
                "no finite variance, or has it from values too rare for any study to meet."
            )
        sandwich = (influence * nodes.weights) @ influence.T
    relative_mcse = float((nodes.mcse(influence**2) / np.diag(sandwich)).max())
    if not nodes.exact:
        return PseudoTruth(theta, sandwich, bread, len(nodes.weights), relative_mcse)
    theta = np.array(list(map(_simplest, theta, 1e-6 * np.sqrt(np.diag(sandwich)))))
    with np.errstate(all="ignore"):
        own = likelihood_of(generating).logpdf(nodes.data, generating.theta[None])
        log_ratio = (own - likelihood.logpdf(nodes.data, theta[None]))[0, nodes.weights > 1e-10]
    return PseudoTruth(theta, sandwich, bread, is_the_law=bool(np.ptp(log_ratio) < 1e-4))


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
        raise InputError("The supports don't fit: the assumed model can't give the model's data.")
