"""Causes in the intervals and their standard errors."""

from math import sqrt

import numpy as np

from simstudy.analysis.checks import FEWEST_ESTIMATES
from simstudy.analysis.explanations.suspect import (
    Explanation,
    Suspect,
    fits_on_edge,
    without_interval,
)
from simstudy.analysis.montecarlo import Measured, share_of, variance_of
from simstudy.analysis.wording import percent, rounded, share_of_fits, short


def missing_intervals(suspect: Suspect) -> Explanation | None:
    sample = suspect.sample
    if "coverage" not in suspect.differing or sample.covered is None:
        return None
    missing = without_interval(sample)
    if (missing & ~fits_on_edge(sample)).mean() < 0.2 * (1 - sample.cell.level):
        return None
    share = share_of_fits(int(missing.sum()), len(missing))
    clause = f"{share} have no interval, which counts as a miss"
    mended = suspect.mended_by(coverage=suspect.miss_ratio(sample.covered[~missing]))
    return Explanation("missing intervals", clause, int(sample.replicate[missing][0]), "", mended)


def wrong_widths(suspect: Suspect) -> Explanation | None:
    """Named only if intervals of the right width would cover much better.

    Standard errors get the blame only where they made the intervals.
    """
    sample, error = suspect.sample, suspect.measures.get("relative_se_error")
    if "coverage" not in suspect.differing or sample.interval is None:
        return None
    low, high = np.array(sample.interval) - sample.estimate
    finite, name = np.isfinite(high - low), sample.estimand.name
    if finite.sum() < FEWEST_ESTIMATES or not suspect.ordinary.all():
        return None
    if error and suspect.multiple_of_se > 0:
        kind, words = "standard errors", ("small", "large")
    else:
        width = sqrt(np.square(high - low)[finite].mean()) / (2 * sample.z)
        spread = variance_of(sample.error[finite]).root()
        if not (spread.value > 0 and width > 0):
            return None
        ratio = width / spread.value
        error = Measured.around(ratio, ratio * spread.mcse / spread.value, spread.used)
        error, kind, words = error.scaled(100, -100), "intervals", ("narrow", "wide")
    shrunk = -sample.error * (1 + error.value / 100)
    mended = suspect.mended_by(coverage=suspect.miss_ratio((low <= shrunk) & (shrunk <= high)))
    if not (mended and (error.high < -5 or error.low > 5)):
        return None
    size = rounded(abs(error.value), error.mcse)
    clause = f"the {kind} of {name} are {size}% too {words[error.value > 0]}"
    evidence, limit = "", suspect.measures["coverage"].theory
    if sample.cell.misspecified and limit > 0 and kind == "standard errors":
        evidence = f"Under the wrong model Wald coverage tends to {short(100 * limit, 3)}%."
    return Explanation(kind, clause, None, evidence, mended)


def unsteady_standard_errors(suspect: Suspect) -> Explanation | None:
    """Named only if intervals that all had the same width would cover much better."""
    sample, typical = suspect.sample, suspect.measures.get("model_se")
    if not ("coverage" in suspect.differing and typical and suspect.multiple_of_se > 0):
        return None
    assert sample.interval is not None
    given = ~without_interval(sample)
    steady = given & (np.abs(sample.error) <= suspect.multiple_of_se * typical.value)
    if not (mended := suspect.mended_by(coverage=suspect.miss_ratio(steady))):
        return None
    low, high = sample.interval
    below, above = share_of(high < sample.target), share_of(low > sample.target)
    lopsided = max(below.low, above.low) > 2 * min(below.high, above.high)
    # Misses are lopsided under a bias too, so the standard errors must show it themselves.
    follows = abs(np.corrcoef(sample.error[given], (high - low)[given])[0, 1]) > 0.3
    how = "move with the estimate" if lopsided and follows else "vary from fit to fit"
    evidence = f"With one SE for all fits, coverage would be {percent(share_of(steady))}."
    if lopsided:
        evidence += (
            f" As it is, {percent(below)} of intervals lie below the target and "
            f"{percent(above)} above."
        )
    clause = f"the standard errors of {sample.estimand.name} {how}"
    return Explanation("unsteady standard errors", clause, None, evidence, mended)
