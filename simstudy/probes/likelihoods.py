"""The likelihood beside the density, and as the sample grows and varies."""

from typing import Annotated

import numpy as np

from simstudy.arrays import Named, take
from simstudy.generators.pilot import long_pilot
from simstudy.generators.scenario import Scenario
from simstudy.numerics.domains import Interval
from simstudy.probes.base import Rows, probe, row
from simstudy.probes.needs import fisher_information, one_number_each, one_parameter
from simstudy.probes.windows import axes_through_truth
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.curves import loglik_at

FAINTEST = 1e-3  # of a curve's peak


@probe(["likelihood", "truth"], ["parameter", "at", "sample"], [fisher_information])
def likelihood_curves(
    scenario: Scenario,
    rng: np.random.Generator,
    n: int,
    samples: Annotated[int, Interval(1, 100)] = 1,
) -> Rows:
    """The likelihood of a few samples over its peak, with other parameters at their true values."""
    data = scenario.sample(rng, (samples, n))
    for name, at, theta, truth in axes_through_truth(scenario, n, reach=8):
        yield row("truth", truth, parameter=name, at=truth)
        for sample in range(samples):
            heights = loglik_at(scenario, take(data, slice(sample, sample + 1)), theta)
            relative = np.exp(heights - np.nanmax(heights))
            shown = relative > FAINTEST
            yield row("likelihood", relative[shown], parameter=name, at=at[shown], sample=sample)


@probe(
    ["density", "probability", "likelihood"],
    ["parameter", "at", "y"],
    [fisher_information, one_parameter, one_number_each],
)
def density_and_likelihood(scenario: Scenario) -> Rows:
    """f(y; θ) along y for three values of θ, and along θ for three observations."""
    ((array, draws),) = vars(long_pilot(scenario, 1 << 14)).items()
    counts, likelihood = (draws % 1 == 0).all(), likelihood_of(scenario)
    low, high = np.quantile(draws, [0.0005, 0.9995])
    y = np.arange(draws.min(), draws.max() + 1) if counts else np.linspace(low, high, 201)
    seen = np.quantile(draws, [0.2, 0.7, 0.95], method="nearest")
    for name, at, theta, truth in axes_through_truth(scenario, 1, reach=3):
        order = np.argsort(at)
        for member in np.unique(
            _two_digits([(at.min() + truth) / 2, truth, (truth + at.max()) / 2])
        ):
            point = np.interp(member, at[order], theta[order, 0]).reshape(1, 1)
            heights = np.exp(likelihood.logpdf(Named(**{array: y[None]}), point)[0])
            yield row(
                "probability" if counts else "density", heights, parameter=name, at=member, y=y
            )
        for one in np.unique(seen if counts else _two_digits(seen.tolist())):
            heights = np.exp(loglik_at(scenario, Named(**{array: np.full((1, 1), one)}), theta))
            yield row("likelihood", heights, parameter=name, at=at, y=one)


def _two_digits(values: list[float]) -> list[float]:
    """Rounded to about a tenth of their range, since they become labels."""
    digits = -int(np.floor(np.log10(max(values) - min(values)))) + 1
    return [round(float(value), digits) for value in values]
