"""What a statistic tells: samples that share one, and its law under several parameter values."""

from typing import Annotated, Any

import numpy as np

from simstudy.analysis.montecarlo import DKW99, Measured, mean_of, share_of
from simstudy.arrays import Array, Named, take
from simstudy.estimators.mle import MLE
from simstudy.generators.scenario import Scenario
from simstudy.numerics.domains import Interval
from simstudy.probes.base import Rows, probe, row
from simstudy.probes.needs import (
    fisher_information,
    interior,
    one_number_each,
    one_parameter,
    smooth,
)
from simstudy.probes.statistics import known_statistics, label_of, statistic_of
from simstudy.probes.windows import line, moved, standard_step
from simstudy.records import Status
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.curves import loglik_at
from simstudy.tools.fisher import cells_of, information
from simstudy.tools.inputs import batches

MOST_PAIRS = 2000
ROUNDING = 1e-8
GROUPS = 8
OF_ONE_NUMBER = (interior, one_number_each, known_statistics)


@probe(
    ["proportional_if_equal", "proportional_if_unequal", "likelihood"],
    ["statistic", "parameter", "at", "sample"],
    OF_ONE_NUMBER,
)
def shared_statistic(
    scenario: Scenario,
    rng: np.random.Generator,
    n: int,
    replicates: int,
    statistic: str | list[str],
) -> Rows:
    """How often two samples have proportional likelihoods, by whether they share a statistic.

    For one pair that does, it gives each likelihood over its peak, along the first parameter.
    """
    ((array, y),) = vars(scenario.sample(rng, (2 * min(replicates, MOST_PAIRS), n))).items()
    label = label_of(statistic)

    def values(y: Array) -> Array:
        return statistic_of(statistic)(Named(y=y))

    def equal(one: Array, other: Array) -> Array:
        return np.asarray(np.isclose(values(one), values(other), ROUNDING, 0).all(axis=1))

    one, other = _matched(y, values)
    support = scenario.model.support
    kept = equal(one, other) & (np.sort(one) != np.sort(other)).any(axis=1)
    kept &= support.holds(other).all(axis=1) if support else True
    unequal = ~equal(y[::2], y[1::2])
    pairs = {"equal": (one[kept], other[kept]), "unequal": (y[::2][unequal], y[1::2][unequal])}
    for kind, pair in pairs.items():
        sets = [Named(**{array: half}) for half in pair]
        same = _proportional(scenario, n, *sets) if len(pair[0]) else np.empty(0, bool)
        yield row(f"proportional_if_{kind}", share_of(same), statistic=label)
    if kept.any():
        both = np.array(pairs["equal"])
        unlike = np.argsort(np.ptp(np.median(both, axis=2), axis=0))[3 * kept.sum() // 4]
        yield from _curves(scenario, n, Named(**{array: both[:, unlike]}), label)


def _matched(y: Array, values: Any) -> tuple[Array, Array]:
    """Pairs that may share the statistic: counts by chance, others by a linear map."""
    if (y % 1 == 0).all():
        y = y[np.lexsort(values(y).T)]
        return y[::2], y[1::2]
    one, other = y[::2], y[1::2]
    if values(y).shape[1] == 1:
        return one, other * values(one) / values(other)
    standardised = (other - other.mean(axis=1)[:, None]) / other.std(axis=1)[:, None]
    return one, one.mean(axis=1)[:, None] + one.std(axis=1)[:, None] * standardised


def _proportional(scenario: Scenario, n: int, one: Named, other: Named) -> Array:
    """Compared around the truth, and beside each estimate, where a moving support would end."""
    likelihood, step = likelihood_of(scenario), standard_step(scenario, n)
    estimates = [MLE().fit(likelihood, data).estimate for data in (one, other)]
    truth = np.tile(scenario.theta, (len(estimates[0]), 1))
    moves = [size * axis for size in (-2, 1, 3) for axis in np.diag(step)]
    points = [truth, *(moved(scenario, truth, move) for move in moves)]
    if not likelihood.fixed_support:
        points += [moved(scenario, at, side * step) for at in estimates for side in (-1e-6, 1e-6)]
    heights = np.array([[likelihood.loglik(data, at) for at in points] for data in (one, other)])
    possible = np.isfinite(heights)
    gaps = np.ma.array(heights[0] - heights[1], mask=~possible.all(axis=0))
    level = np.ma.filled(gaps.max(axis=0) - gaps.min(axis=0), 0) < ROUNDING * n
    return np.asarray(level & (possible[0] == possible[1]).all(axis=0))


def _curves(scenario: Scenario, n: int, pair: Named, label: str) -> Rows:
    best = MLE().fit(likelihood_of(scenario), pair).estimate
    anchors = np.vstack([best[np.isfinite(best).all(axis=1)], scenario.theta])
    ends = [moved(scenario, anchors, side * standard_step(scenario, n))[:, 0] for side in (-4, 4)]
    theta = line(scenario, anchors[0], 0, np.linspace(np.min(ends), np.max(ends), 601))
    for sample in range(2):
        heights = loglik_at(scenario, take(pair, slice(sample, sample + 1)), theta)
        relative = np.exp(heights - heights.max())
        # Leave out the far tails, but not the drop to 0 at the end of a support.
        shown = np.convolve(relative > 2e-3, np.ones(41), "same") > 0
        keys = {"statistic": label, "parameter": scenario.space.names[0], "at": theta[shown, 0]}
        yield row("likelihood", relative[shown], **keys, sample=sample + 1)


@probe(["cdf", "distance"], ["statistic", "shift", "x"], OF_ONE_NUMBER)
def law_of_statistic(
    scenario: Scenario,
    rng: np.random.Generator,
    n: int,
    replicates: int,
    statistic: str,
    given: str | list[str] | None = None,
    shift: Annotated[float, Interval(0, 100, closed=False)] = 1.0,
) -> Rows:
    """A statistic's law at the truth and `shift` standard errors to each side, and their distance.

    With `given`, it is the law of its rank among the samples with like values of that statistic.
    """
    shifts, drawn = (-shift, 0, shift), []
    for size in shifts:
        there = scenario.at(moved(scenario, scenario.theta, size * standard_step(scenario, n))[0])
        for data in batches(there, rng, n, replicates):
            drawn.append(np.hstack([statistic_of(s)(data) for s in (statistic, given) if s]))
    pooled = np.concatenate(drawn)
    values, label = pooled[:, 0], label_of(statistic)
    if not np.isfinite(pooled).all():
        yield row("distance", np.nan, statistic=label)
        return
    if given:
        label += f" given {label_of(given)}"
        for cell in cells_of(pooled[:, 1:], round(len(pooled) ** 0.5)):
            order = np.lexsort([rng.random(len(cell)), values[cell]])
            values[cell[order]] = (np.arange(len(cell)) + rng.random(len(cell))) / len(cell)
    laws = np.sort(values.reshape(len(shifts), replicates))

    def cdfs(x: Array) -> Array:
        return np.array([np.searchsorted(law, x, "right") for law in laws]) / replicates

    everywhere = cdfs(np.sort(values))
    distance, reach = np.abs(everywhere - everywhere[1]).max(), 2 * DKW99 / replicates**0.5
    interval = max(distance - reach, 0), min(distance + reach, 1)
    found = Measured(distance, (2 * replicates) ** -0.5, replicates, *interval)
    yield row("distance", found, statistic=label)
    x = np.unique(np.quantile(values, np.linspace(0.001, 0.999, 120), method="nearest"))
    x = np.sort(np.r_[x, x - 1e-6 * np.ptp(x)])  # with the foot of each jump
    for size, cdf in zip(shifts, cdfs(x), strict=True):
        mcse = np.sqrt(cdf * (1 - cdf) / replicates)
        yield row("cdf", cdf, mcse=mcse, statistic=label, shift=size, x=x)


@probe(
    ["conditional_mse", "inverse_expected"],
    ["inverse_observed"],
    [fisher_information, smooth, one_parameter],
)
def conditional_variance(
    scenario: Scenario, rng: np.random.Generator, n: int, replicates: int
) -> Rows:
    """The MLE's mean squared error in eight groups of samples with like observed information."""
    likelihood, parts = likelihood_of(scenario), []
    for data in batches(scenario, rng, n, replicates):
        fits = MLE().fit(likelihood, data)
        observed = -likelihood.derivatives(data, fits.estimate)[2][:, 0, 0]
        error = np.where(
            fits.status == Status.CONVERGED, fits.estimate[:, 0] - scenario.theta, np.nan
        )
        parts.append([1 / observed, error**2])
    inverse, squares = np.concatenate(parts, axis=1)
    for group in np.array_split(np.argsort(inverse), min(GROUPS, replicates)):
        keys = {"inverse_observed": inverse[group].mean()}
        yield row("conditional_mse", mean_of(squares[group]), **keys)
        yield row("inverse_expected", 1 / (n * information(scenario)[0, 0]), **keys)
