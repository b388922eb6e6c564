"""The same model fitted over powers of its parameter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from simstudy.analysis.montecarlo import mean_of, share_of
from simstudy.arrays import Array, Named, shape_of
from simstudy.estimators.mle import MLE
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.inference import infer
from simstudy.models.base import Model
from simstudy.numerics.domains import Interval
from simstudy.numerics.space import Space
from simstudy.probes.base import Rows, probe, row
from simstudy.probes.needs import fisher_information, one_parameter, smooth
from simstudy.records import Status
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.inputs import batches

SAME = 1e-4  # relative


@dataclass(frozen=True)
class _Powered(Model):
    """The likelihood of a power of the parameter. Of two roots it takes the likelier."""

    inner: Likelihood
    power: float

    @property
    def parameters(self) -> Mapping[str, Interval]:
        space = self.inner.space
        low, high = np.sort(np.maximum([space.low[0], space.high[0]], 0) ** self.power)
        return {"phi": Interval(low, high, closed=False)}

    def logpdf(self, data: Named, theta: Named) -> Array:
        root = theta.phi ** (1 / self.power)
        terms = self.inner.logpdf(data, root)
        if self.inner.space.low[0] >= 0:
            return terms
        other = self.inner.logpdf(data, -root)
        return np.where((other.sum(axis=1) > terms.sum(axis=1))[:, None], other, terms)


def _suitable_powers(scenario: Scenario, powers: Any) -> str | None:
    numbers = isinstance(powers, list | tuple) and all(type(p) in (int, float) for p in powers)
    if not (numbers and powers and all(0 < abs(power) <= 10 for power in powers)):
        return "powers must list numbers from −10 to 10, other than 0."
    space = scenario.space
    if space.low[0] < 0 and (space.bounded[0] or any(power % 2 for power in powers)):
        return "The parameter must be positive, or real with even powers."
    return None if scenario.theta[0] else "The true value must not be 0."


@probe(
    ["same_fit", "same_ratio_test", "relative_bias", "wald_coverage", "ratio_coverage"],
    ["power"],
    [fisher_information, smooth, one_parameter, _suitable_powers],
)
def parameter_powers(
    scenario: Scenario,
    rng: np.random.Generator,
    n: int,
    replicates: int,
    level: float,
    powers: Sequence[float] = (1, 2, -2),
) -> Rows:
    """The likelihood maximised afresh over powers of its parameter: fits, bias and coverage."""
    own, z = likelihood_of(scenario), ndtri((1 + level) / 2)
    found: dict[float, list[list[Array]]] = {power: [] for power in powers}

    def fitted(likelihood: Likelihood, data: Named, truth: Array) -> tuple[Array, Array, Array]:
        """The estimate, and whether Wald's and the ratio's interval hold the truth."""
        fits = (MLE() if likelihood is own else MLE(starts=3)).fit(likelihood, data)
        assert fits.status is not None
        inference = infer(likelihood, data, fits.estimate, fits.status)
        assert inference.se is not None
        estimate = np.where(fits.status <= Status.BOUNDARY, fits.estimate[:, 0], np.nan)
        drop = inference.loglik - likelihood.loglik(data, np.tile(truth, (shape_of(data)[0], 1)))
        return estimate, np.abs(estimate - truth) <= z * inference.se[:, 0], 2 * drop <= z**2

    for data in batches(scenario, rng, n, replicates):
        first, _, first_holds = fitted(own, data, scenario.theta)
        for power, parts in found.items():
            model, truth = _Powered(own, power), scenario.theta**power
            estimate, wald, ratio = fitted(
                Likelihood(model, Space(model.parameters, {})), data, truth
            )
            same = np.isclose(estimate, first**power, SAME, 0)
            parts.append([same, ratio == first_holds, estimate / truth - 1, wald, ratio])
    for power, parts in found.items():
        same, same_test, error, wald, ratio = np.concatenate(parts, axis=1)
        yield row("same_fit", share_of(same), power=power)
        yield row("same_ratio_test", share_of(same_test), power=power)
        yield row("relative_bias", mean_of(error).expecting(0), power=power)
        yield row("wald_coverage", share_of(wald).expecting(level), power=power)
        yield row("ratio_coverage", share_of(ratio).expecting(level), power=power)
