"""Laws to set beside theory: of the data, of test statistics, and of a binomial interval."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from simstudy.analysis.checks import MOST_FAILURES
from simstudy.analysis.montecarlo import DKW99, Measured, share_of
from simstudy.arrays import Array
from simstudy.generators.pilot import pilot
from simstudy.generators.scenario import Scenario
from simstudy.models.binomial import Binomial
from simstudy.probes.base import Rows, probe, row
from simstudy.tools.inputs import batches
from simstudy.tools.testing import wald_score_ratio, why_no_tests

DRAWS = 100_000
MOST_SIZES = 3000
TESTS = ("wald", "score", "ratio")


def _has_response(scenario: Scenario) -> str | None:
    y = vars(pilot(scenario, (1, 2))).get("y")
    return None if y is not None and y.ndim == 2 else "The response y must be a single number."


@probe(["atom", "bin"], ["y"], [_has_response])
def data_law(scenario: Scenario, rng: np.random.Generator) -> Rows:
    """The probability of each atom of y, and of 30 bins between them, from 100,000 draws."""
    y = scenario.sample(rng, (1, DRAWS)).y[0]
    values, counts = np.unique(y, return_counts=True)
    rest = np.repeat(values[counts <= 5], counts[counts <= 5])
    found = {"atom": (values[counts > 5], counts[counts > 5])}
    if len(rest) > DRAWS / 100:
        heights, edges = np.histogram(rest, 30, tuple(np.quantile(rest, [0.001, 0.999])))
        found["bin"] = (edges[1:] + edges[:-1]) / 2, heights
    for quantity, (at, count) in found.items():
        share = count / DRAWS
        yield row(quantity, share, mcse=np.sqrt(share * (1 - share) / DRAWS), y=at)


def _edges(scenario: Scenario) -> int:
    return int(
        scenario.space.on_closed_edge(scenario.space.unconstrain(scenario.theta[None])).sum()
    )


def _at_most_one_edge(scenario: Scenario) -> str | None:
    if _edges(scenario) > 1:
        return "With several true values on an edge the limit is not known."
    return None


@probe(
    ["quantile", "limit_distance", "rejection_rate", "share_at_zero", "failure_rate"],
    ["limit_quantile"],
    [why_no_tests, _at_most_one_edge],
    statistic=TESTS,
)
def classical_tests(
    scenario: Scenario, rng: np.random.Generator, n: int, replicates: int, level: float
) -> Rows:
    """Wald, score and ratio statistics at the truth, against their limit.

    That is χ² with p degrees of freedom. With a true value on an edge, Wald's and the ratio tend
    to an even mixture of it and χ² with p − 1, which for p = 1 is a point mass at 0.
    """
    parts = [vars(wald_score_ratio(scenario, d)) for d in batches(scenario, rng, n, replicates)]
    for name in TESTS:
        values = np.concatenate([part[name] for part in parts])
        failed, values = share_of(np.isnan(values)), np.sort(values[~np.isnan(values)])
        yield row("failure_rate", failed, statistic=name)
        degrees = scenario.space.size - np.array([0, _edges(scenario) * (name != "score")])
        values[values < 1e-9] = 0
        grid = np.linspace(0, np.sqrt(special.chdtri(degrees[0], 1e-9)), 20_000) ** 2
        shares = 1 - np.geomspace(0.99, min(0.5, 20 / replicates), 50)
        *quantiles, critical = np.interp([*shares, level], _chi_square_cdf(degrees, grid), grid)
        at_zero = float(_chi_square_cdf(degrees, np.zeros(1))[0])
        found = {
            "limit_distance": _distance(values, _chi_square_cdf(degrees, values)),
            "rejection_rate": share_of(values > critical).expecting(1 - level),
            "share_at_zero": share_of(values == 0).expecting(at_zero),
        }
        for quantity, measured in found.items():
            # With many failures the rest are no fair sample, and decide nothing.
            open_ = replace(measured, low=np.nan, high=np.nan)
            yield row(quantity, open_ if failed.value > MOST_FAILURES else measured, statistic=name)
        if len(values):
            spread = np.sqrt(shares * (1 - shares) / len(values))
            below, middle, above = (
                np.quantile(values, np.clip(shares + side * spread, 0, 1)) for side in (-1, 0, 1)
            )
            keys = {"statistic": name, "limit_quantile": quantiles}
            yield row("quantile", middle, mcse=(above - below) / 2, **keys)


def _chi_square_cdf(degrees: Array, x: Array) -> Array:
    """Of an even mixture."""
    return np.asarray(np.mean([special.chdtr(k, x) if k else np.ones(len(x)) for k in degrees], 0))


def _distance(ordered: Array, cdf: Array) -> Measured:
    """The Kolmogorov distance from a law whose only atom, if any, is at 0."""
    if not (count := len(ordered)):
        return Measured()
    ranks = np.arange(count + 1) / count
    distance = max((ranks[1:] - cdf).max(), (np.where(ordered > 0, cdf, 0) - ranks[:-1]).max())
    reach = DKW99 / count**0.5
    return Measured(distance, 0.5 / count**0.5, count, max(distance - reach, 0), distance + reach)


def _binomial(scenario: Scenario) -> str | None:
    return None if isinstance(scenario.model, Binomial) else "It takes bernoulli or binomial."


@probe(["exact_coverage"], ["parameter", "n"], [_binomial])
def exact_coverage(scenario: Scenario, sizes: Sequence[int], level: float) -> Rows:
    """The coverage of a binomial Wald interval by enumeration, at each n in the study's range."""
    from scipy.stats import binom  # slow to import

    assert isinstance(scenario.model, Binomial)
    between = np.linspace(min(sizes), max(sizes), MOST_SIZES).round().astype(int)
    n, p, z = np.union1d(sizes, between), scenario.theta[0], special.ndtri((1 + level) / 2)
    tries = 1.0 * n * scenario.model.trials
    # The interval holds p for the counts between the roots of (k/m − p)² = z²·(k/m)(1 − k/m)/m.
    centre, reach = tries * p + z**2 / 2, z * np.sqrt(tries * p * (1 - p) + z**2 / 4)
    first, last = ((centre + side * reach) / (1 + z**2 / tries) for side in (-1, 1))
    first, last = np.maximum(np.ceil(first), 1), np.minimum(np.floor(last), tries - 1)
    coverage = np.maximum(binom.cdf(last, tries, p) - binom.cdf(first - 1, tries, p), 0)
    yield row("exact_coverage", coverage, theory=level, parameter="p", n=n)
