"""The score's moments, and what happens to the information when data or parameters change."""

from itertools import product

import numpy as np
from scipy.special import ndtr

from simstudy.analysis.montecarlo import Measured, distance_of, mean_of
from simstudy.arrays import Array, Named
from simstudy.generators.pilot import long_pilot, pilot
from simstudy.generators.scenario import Scenario
from simstudy.probes.base import Rows, probe, row
from simstudy.probes.needs import (
    fisher_information,
    independent_observations,
    interior,
    one_number_each,
)
from simstudy.probes.statistics import known_statistics, label_of, names_of, statistic_of
from simstudy.probes.windows import standard_step
from simstudy.theory.expectation import nodes_of
from simstudy.theory.information import information as expected_information
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.fisher import (
    information,
    score_and_hessian,
    simulated_information,
    why_no_information,
)
from simstudy.tools.inputs import batches

ENTRY = ("row", "column")
NAIVE_DRAWS = 1 << 16


def _has_score(scenario: Scenario) -> str | None:
    return why_no_information(scenario) if likelihood_of(scenario).fixed_support else None


def _mean_squared_score(scenario: Scenario) -> tuple[Array, float]:
    """I and its relative MCSE. Where the support moves, E[score·scoreᵀ] still can be computed."""
    if likelihood_of(scenario).fixed_support:
        return information(scenario), expected_information(scenario).relative_mcse
    score = score_and_hessian(scenario, pilot(scenario, (NAIVE_DRAWS, 1)))[0]
    squares = score**2
    relative_mcse = (squares.std(axis=0) / squares.mean(axis=0)).max() / NAIVE_DRAWS**0.5
    return score.T @ score / NAIVE_DRAWS, float(relative_mcse)


@probe(
    [
        *("mean_score", "normal_distance", "score_variance", "minus_hessian", "information"),
        *("variance_gap", "hessian_gap"),
    ],
    ["parameter", *ENTRY],
    [interior, independent_observations, _has_score],
)
def score_moments(scenario: Scenario, rng: np.random.Generator, n: int, replicates: int) -> Rows:
    """The score's mean and variance and the mean Hessian, per observation, beside I.

    The mean is in units of √I, and a gap from I in units of √(Iᵢᵢ·Iⱼⱼ).
    """
    parts = [score_and_hessian(scenario, data) for data in batches(scenario, rng, n, replicates)]
    score, hessian = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    (matrix, relative_mcse), names = _mean_squared_score(scenario), scenario.space.names
    unit, centred = np.sqrt(np.diag(matrix)), score - score.mean(axis=0)
    for name, standardised in zip(names, (score / unit / n**0.5).T, strict=True):
        yield row("mean_score", mean_of(standardised / n**0.5).expecting(0), parameter=name)
        yield row("normal_distance", distance_of(ndtr(np.sort(standardised))), parameter=name)
    for i, j in product(range(len(names)), repeat=2):
        entry, scale = {"row": names[i], "column": names[j]}, unit[i] * unit[j]
        variance = mean_of(centred[:, i] * centred[:, j] / n * replicates / max(replicates - 1, 1))
        curvature = mean_of(-hessian[:, i, j] / n)
        yield row("score_variance", variance.expecting(matrix[i, j]), **entry)
        yield row("minus_hessian", curvature.expecting(matrix[i, j]), **entry)
        yield row("information", matrix[i, j], mcse=relative_mcse * scale, **entry)
        for quantity, found in (("variance_gap", variance), ("hessian_gap", curvature)):
            gap = found.scaled(1 / scale, -matrix[i, j] / scale).widened(relative_mcse)
            yield row(quantity, gap.expecting(0), **entry)


@probe(["information_bound"], ["parameter"], [interior, independent_observations, _has_score])
def information_bound(scenario: Scenario, n: int) -> Rows:
    """The Cramér-Rao bound, taking E[score·scoreᵀ] for I whether or not the theorem allows it."""
    matrix, relative_mcse = _mean_squared_score(scenario)
    regular = np.linalg.matrix_rank(matrix) == len(matrix)
    bound = np.diag(np.linalg.inv(matrix)) / n if regular else np.full(len(matrix), np.inf)
    yield row(
        "information_bound", bound, mcse=relative_mcse * bound, parameter=scenario.space.names
    )


@probe(
    ["information_in", "information_in_parts"],
    ["parameter", "statistic"],
    [fisher_information, one_number_each, known_statistics],
)
def statistic_information(
    scenario: Scenario,
    rng: np.random.Generator,
    n: int,
    replicates: int,
    statistic: str | list[str],
) -> Rows:
    """The information in a statistic, and the sum of that in its parts. `theory` is nI."""
    whole, *parts = (
        simulated_information(scenario, statistic_of(names), rng, n, replicates)
        for names in (statistic, *(names_of(statistic) if names_of(statistic)[1:] else ()))
    )
    for name, found in whole.items():
        keys = {"parameter": name, "statistic": label_of(statistic)}
        yield row("information_in", found, **keys)
        own = [part[name] for part in parts] or [found]
        total, mcse = sum(m.value for m in own), float(np.linalg.norm([m.mcse for m in own]))
        yield row("information_in_parts", Measured.around(total, mcse, replicates), **keys)


@probe(["censored_information"], ["parameter", "limit"], [fisher_information, one_number_each])
def censoring(scenario: Scenario, rng: np.random.Generator, replicates: int) -> Rows:
    """The information in min(y, limit), with the limit at nine quantiles. `theory` is I."""
    (draws,) = vars(long_pilot(scenario, 1 << 14)).values()
    shares = [0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96]
    limits = np.unique(np.quantile(draws, shares, method="nearest"))
    for limit in limits[limits < draws.max()].tolist():

        def censored(data: Named, limit: float = limit) -> Array:
            return np.minimum(statistic_of("first")(data), limit)

        for name, found in simulated_information(scenario, censored, rng, 1, replicates).items():
            yield row("censored_information", found, parameter=name, limit=limit)


@probe(["direct", "transformed", "transformation_gap"], ENTRY, [fisher_information])
def reparameterised(scenario: Scenario) -> Rows:
    """The information for log and logit parameters: from their own score, and as JᵀIJ."""
    space, likelihood, nodes = scenario.space, likelihood_of(scenario), nodes_of(scenario)
    u = space.unconstrain(scenario.theta[None])
    steps = 1e-5 * np.minimum(standard_step(scenario, 1), np.where(space.bounded, 1, np.inf))
    scores = np.concatenate(likelihood.differences(nodes.data, u, steps[None]))

    def unconstrained(theta: Named) -> dict[str, Array]:
        return {"u": space.unconstrain(space.flatten(vars(theta), 1))[0]}

    transformed = information(scenario, unconstrained)
    relative_mcse = expected_information(scenario).relative_mcse
    ends = np.isfinite([space.low, space.high]).sum(axis=0)
    names = [("", "log ", "logit ")[k] + name for k, name in zip(ends, space.names, strict=True)]
    for i, j in product(range(space.size), repeat=2):
        entry, terms = {"row": names[i], "column": names[j]}, scores[i] * scores[j]
        direct, mcse = nodes.mean(terms), nodes.mcse(terms)
        scale = np.sqrt(transformed[i, i] * transformed[j, j])
        yield row("direct", direct, mcse=mcse, **entry)
        yield row("transformed", transformed[i, j], mcse=relative_mcse * scale, **entry)
        gap = (direct - transformed[i, j]) / scale
        yield row("transformation_gap", gap, mcse=np.hypot(mcse / scale, relative_mcse), **entry)
