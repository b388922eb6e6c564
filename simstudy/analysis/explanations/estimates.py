"""Causes in the centre and the shape of the estimates' law."""

from math import exp, nan, pi, sqrt

import numpy as np
from scipy import special

from simstudy.analysis.checks import FEWEST_ESTIMATES, Check
from simstudy.analysis.explanations.suspect import (
    Explanation,
    Suspect,
    fits_on_edge,
    normal_distance,
    without_interval,
)
from simstudy.analysis.montecarlo import SAME_ESTIMATE, quartile_range
from simstudy.analysis.wording import rounded, share_of_fits, short
from simstudy.arrays import Array
from simstudy.phrases import listed

NORMAL_QUARTILE_RANGE = 1.349
GRID = np.linspace(-6, 6, 241)


def omitted_terms(suspect: Suspect) -> Explanation | None:
    """Theory gives the shift, so the checks can be made again without it."""
    sample, estimand = suspect.sample, suspect.sample.estimand
    if not sample.cell.omitted or estimand.tends_to is None:
        return None
    mended = suspect.mended_by(
        bias=(suspect.measures["bias"].value - sample.offset) / suspect.scale,
        coverage=suspect.miss_ratio(sample.holds(estimand.tends_to)),
    )
    clause = (
        f"the fit leaves out {listed(sample.cell.omitted)}, so that its estimates of "
        f"{estimand.name} tend to {short(estimand.tends_to)}, not to {short(estimand.target)}"
    )
    return Explanation("omitted terms", clause, None, "", mended) if mended else None


def off_centre(suspect: Suspect) -> Explanation | None:
    """Only where the mean agrees with the median: that of discrete estimates sits on a step."""
    sample = suspect.sample
    median, bias = suspect.measures["median_bias"], suspect.measures["bias"]
    is_far = abs(median.value) > quartile_range(sample.ordered)
    is_shared = bias.value * median.value > median.value**2 / 2 > 0
    if not is_shared or sample.estimand.limit or np.ndim(sample.target) or omitted_terms(suspect):
        return None
    if suspect.scale > 0 and not is_far:
        return None  # the bias has a check of its own
    mended = suspect.mended_by(
        bias=(bias.value - median.value) / suspect.scale,
        coverage=suspect.miss_ratio(sample.holds(sample.target + median.value)),
        normality=normal_distance((sample.error - median.value) / suspect.scale),
    )
    if not (mended or is_far):
        return None
    target = sample.estimand.target
    clause = (
        f"the estimates of {sample.estimand.name} centre on "
        f"{rounded(target + median.value, median.mcse)}, not on {short(target)}"
    )
    typical = sample.replicate[np.abs(sample.error - median.value).argmin()]
    return Explanation("off centre", clause, int(typical), "", mended)


def boundary(suspect: Suspect) -> Explanation | None:
    """Fits on an edge have no interval, and stand in for the part of the law beyond it."""
    sample = suspect.sample
    on_edge = fits_on_edge(sample)
    if on_edge.mean() < 0.01:
        return None
    clause = (
        f"{share_of_fits(int(on_edge.sum()), len(on_edge))} lie on the boundary of the parameter "
        "space"
    )
    mended = _mended_by_cutting(suspect, on_edge) | suspect.mended_by(
        coverage=suspect.miss_ratio(None if sample.covered is None else sample.covered[~on_edge])
    )
    evidence = ""
    if "coverage" in suspect.differing and without_interval(sample)[on_edge].all():
        evidence = (
            f"Fits on the boundary have no interval for {sample.estimand.name}, which counts as a "
            "miss."
        )
    return Explanation("boundary", clause, int(sample.replicate[on_edge][0]), evidence, mended)


def _mended_by_cutting(suspect: Suspect, on_edge: Array) -> set[Check]:
    """The checks that are mended by comparing with the normal law piled up at the edge."""
    z = suspect.standardised(suspect.sample.error)
    inwards = 1 if np.median(z[on_edge]) <= z.mean() else -1
    z = inwards * z
    edge = float(z.min())
    if not np.median(z[on_edge]) < edge + SAME_ESTIMATE:  # the edge is another parameter's
        return set()
    below, height = float(special.ndtr(edge)), exp(-edge * edge / 2) / sqrt(2 * pi)
    mean = edge * below + height
    variance = edge * edge * below + 1 - below + edge * height - mean * mean
    inside = np.sort(z)[(piled := int((z < edge + SAME_ESTIMATE).sum())) :]
    gaps = special.ndtr(inside) - np.arange(piled, len(z)) / len(z)
    return suspect.mended_by(
        bias=z.mean() - mean,
        variance=1 + z.var() - variance,
        normality=np.abs(gaps).max(initial=abs(piled / len(z) - below)),
    )


def discrete(suspect: Suspect) -> Explanation | None:
    """An atom keeps any continuous law at a Kolmogorov distance of half its mass."""
    if "normality" not in suspect.differing:
        return None
    sample = suspect.sample
    # Equal estimates may differ in their last bits, when an iteration found them.
    grain = SAME_ESTIMATE * (suspect.scale if suspect.scale > 0 else np.ptp(sample.error) or 1)
    steps = np.round(sample.estimate / grain)
    values, counts = np.unique(steps, return_counts=True)
    # A pile on an edge is no sign of it: the other fits must repeat their values too.
    inside = steps[~fits_on_edge(sample)]
    if counts.max() < max(0.04 * len(steps), 5) or len(np.unique(inside)) > len(inside) / 5:
        return None
    commonest = sample.estimate[(steps == values[counts.argmax()]).argmax()]
    share = share_of_fits(int(counts.max()), len(steps))
    clause = (
        f"the estimates of {sample.estimand.name} are discrete: {share} give {short(commonest)}"
    )
    rest = suspect.distance - counts.max() / len(steps) / 2
    return Explanation("discrete", clause, accounts_for=suspect.mended_by(normality=rest))


def shape(suspect: Suspect) -> Explanation | None:
    """Heavy tails or skewness, beyond what fits on other peaks account for."""
    sample, ordinary, scale = suspect.sample, suspect.ordinary, suspect.scale
    error = sample.error[ordinary]
    if len(error) < FEWEST_ESTIMATES or not (np.ptp(error) and scale > 0):
        return None
    standard = (error - error.mean()) / error.std()
    squares = np.square(standard)
    skewness, kurtosis = (squares * standard).mean(), np.square(squares).mean()
    noise = 4 * sqrt(6 / len(error))  # four SEs of a normal sample's skewness; twice for kurtosis
    skewed, heavy = abs(skewness) > max(0.5, noise), kurtosis > max(5, 3 + 2 * noise)
    if not (skewed or heavy):
        return None
    # The median and the quartiles are what the mean and the variance would be but for the tails.
    median = suspect.measures["median_bias"].value
    spread = quartile_range(sample.ordered) / NORMAL_QUARTILE_RANGE or nan
    normal_laws = [(sample.error.mean(), sample.error.std()), (median, spread)]
    mended = suspect.mended_by(
        bias=median / scale,
        variance=(spread / scale) ** 2,
        normality=min(
            np.abs(
                special.ndtr(suspect.standardised(centre + sd * GRID)) - special.ndtr(GRID)
            ).max()
            for centre, sd in normal_laws
        ),
    ) - suspect.mended_among(ordinary)
    subject, worst = f"the estimates of {sample.estimand.name}", suspect.worst(ordinary)
    if not heavy:
        clause = f"{subject} are skewed (skewness {short(skewness, 2)})"
        return Explanation("skewness", clause, worst, "", mended)
    left, right = int((standard < -3).sum()), int((standard > 3).sum())
    tails = "heavy tails"
    if max(left, right) >= 5 * min(left, right) + 5:
        tails = f"a heavy {'right' if right > left else 'left'} tail"
    clause = f"{subject} have {tails} (kurtosis {short(kurtosis, 2)}, against 3)"
    evidence = "A few fits carry the variance, so its MCSE is rough." if kurtosis > 100 else ""
    return Explanation("heavy tails", clause, worst, evidence, mended)
