"""What the MLE of a wrong model tends to, and its sandwich law."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError
from simstudy.estimators.mle import MLE
from simstudy.models.base import Model
from simstudy.numerics.domains import Interval
from simstudy.numerics.linalg import inverse
from simstudy.records import Status
from simstudy.simulation.expectation import SIMULATED_VALUES, nodes_of
from simstudy.simulation.information import observation_steps
from simstudy.simulation.pilot import long_pilot, observation_width, remembered
from simstudy.simulation.regularity import likelihood_of
from simstudy.simulation.scenario import Scenario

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
        near_edge = np.where(np.isfinite(space.high - space.low), 5, np.inf)
        start = np.clip(space.unconstrain(first.estimate), -near_edge, near_edge)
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
        terms = influence**2 * nodes.weights
        # If the far tails carry the variance, it is infinite and the quadrature only cut it off.
        tails = np.nansum(terms[:, nodes.weights < 1e-12], axis=1) / np.nansum(terms, axis=1)
        if (tails > 0.05).any() or not np.isfinite(terms).all():
            raise InputError(
                "The assumed model's score has no finite variance under the model's heavy tails, "
                "so there is no sandwich law to compare with."
            )
        sandwich = (influence * nodes.weights) @ influence.T
    relative_mcse = float((nodes.mcse(influence**2) / np.diag(sandwich)).max())
    draws = np.inf if nodes.exact else len(nodes.weights)
    return PseudoTruth(theta, sandwich, bread, draws, relative_mcse)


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
