"""Why a check differs, from what the replicates show. Each finder stands for one kind of cause.

One rule holds for all: a sentence is printed only where the cell's own numbers show it. So a finder
works out what the checks would be without its cause, and only a cause that takes away at least
half of a discrepancy is given as the reason for it. Where many fits failed, no numbers show that.
"""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, nan, pi, sqrt

import numpy as np
from scipy import special

from simstudy.analysis.checks import FEWEST_ESTIMATES, MOST_FAILURES, Check, Verdict, severity
from simstudy.analysis.montecarlo import (
    SAME_ESTIMATE,
    Measured,
    distance_of,
    quartile_range,
    share_of,
    variance_of,
)
from simstudy.analysis.sample import Sample
from simstudy.analysis.wording import listed, percent, rounded, sentence, share_of_fits, short
from simstudy.arrays import Array
from simstudy.numerics.wald import critical_value
from simstudy.records import SEPARATION, CellRecord, Replicates, Status

IDEAL = {"bias": 0, "variance": 1, "coverage": 1, "normality": 0}
NORMAL_QUARTILE_RANGE = 1.349
FEWEST_DF = 2  # of a t interval that still counts as made from its standard error
FEWEST_EVENTS = 10  # for each coefficient: the usual rule of thumb
HEAVY_CENSORING = 0.6
GRID = np.linspace(-6, 6, 241)
FAILURES = {
    Status.ITERATION_LIMIT: "reached the iteration limit",
    Status.SINGULAR: "ended at a singular information matrix",
    Status.NO_MAXIMUM: "found no maximum",
    Status.ERROR: "gave an error or no number",
    Status.TIMEOUT: "ran out of time",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    kind: str
    clause: str  # completes "because …"
    replicate: int | None = None  # one that shows it
    evidence: str = ""  # a further sentence
    accounts_for: Set[Check] = frozenset()  # the differing checks of which it is half or more


@dataclass(frozen=True)
class Suspect:
    """A sample, its measures, and by name those of its checks that differ."""

    sample: Sample
    measures: dict[str, Measured]
    differing: dict[str, Check]

    def worst(self, among: Array) -> int:
        """The replicate with the largest error, of those marked."""
        sample = self.sample
        return int(sample.replicate[among][np.abs(sample.error[among]).argmax()])

    def marked(self, flags: Array | None) -> Array:
        own = self.sample.take(flags)
        return np.zeros(len(self.sample.error), bool) if own is None else own

    @cached_property
    def ordinary(self) -> Array:
        """Marks the fits that lie on the target's mode, and below no other that is known."""
        fits = self.sample.fits
        strays = (fits.on_other_mode, fits.peak_rejected, _missed(fits))
        return np.asarray(~np.logical_or.reduce([self.marked(flags) for flags in strays]))

    @cached_property
    def scale(self) -> float:
        return self.sample.scale.value if self.sample.scale.value > 0 else nan

    def standardised(self, error: Array) -> Array:
        """As the normal law is compared with it."""
        return (error - self.sample.offset) / self.scale

    @property
    def distance(self) -> float:
        """The Kolmogorov distance from the normal law, if that check differs."""
        check = self.differing.get("normality")
        return check.measured.value if check else nan

    def mended_by(self, **without_cause: float) -> set[Check]:
        """The checks that would be at least twice as near their ideal at these values."""
        return {
            check
            for name, value in without_cause.items()
            if (check := self.differing.get(name))
            and abs(value - IDEAL[name]) <= abs(check.measured.value - IDEAL[name]) / 2
        }

    def mended_among(self, kept: Array) -> set[Check]:
        """The checks that are at least twice as near their ideal among these fits alone."""
        rest, covered = self.sample.error[kept], self.sample.covered
        if len(rest) < FEWEST_ESTIMATES:
            return set()
        return self.mended_by(
            bias=rest.mean() / self.scale,
            variance=rest.var(ddof=1) / self.sample.law_variance,
            coverage=self.miss_ratio(None if covered is None else covered[kept]),
            normality=_distance(self.standardised(rest)),
        )

    def miss_ratio(self, covered: Array | None) -> float:
        """Where no interval is left to miss, nothing is wrong with coverage."""
        if covered is None or not len(covered):
            return IDEAL["coverage"]
        return float(1 - covered.mean()) / (1 - self.sample.cell.level)

    @cached_property
    def multiple_of_se(self) -> float:
        """The k of intervals that are estimate ± k·SE, by z or t; NaN if SEs didn't make them."""
        sample = self.sample
        if sample.se is None or sample.interval is None:
            return nan
        given = ~_without_interval(sample) & (sample.se > 0)
        if not given.any():
            return nan
        multiples = np.abs(np.array(sample.interval) - sample.estimate)[:, given] / sample.se[given]
        typical = float(np.median(multiples))
        is_steady = (
            np.abs(multiples - typical) < 0.05 * typical
        ).mean() > 0.95  # files are rounded
        is_usual = 0.99 * sample.z < typical < 1.01 * critical_value(sample.cell.level, FEWEST_DF)
        return typical if is_steady and is_usual else nan


Finder = Callable[[Suspect], Explanation | None]


def explain(
    samples: Sequence[Sample], measures: dict[str, dict[str, Measured]], checks: Sequence[Check]
) -> list[Explanation]:
    """One explanation of each kind that the evidence supports, the most telling kind first."""
    suspects = []
    for sample in samples:
        name = sample.estimand.name
        differing = {
            check.quantity: check
            for check in checks
            if check.parameter == name and check.verdict is Verdict.DIFFERS
        }
        if differing:
            suspects.append(Suspect(sample, measures[name], differing))
    by_kind = ([found for s in suspects if (found := _shown(finder, s))] for finder in FINDERS)
    return [
        replace(
            max(found, key=lambda one: severity(one.accounts_for)),
            accounts_for={check for one in found for check in one.accounts_for},
        )
        for found in by_kind
        if found
    ]


def _shown(finder: Finder, suspect: Suspect) -> Explanation | None:
    """The failed fits could be behind any discrepancy, so beside many only a count is a fact."""
    if (~suspect.sample.kept).mean() <= MOST_FAILURES:
        return finder(suspect)
    found = finder(suspect) if finder in COUNTS else None
    return found and replace(found, evidence="", accounts_for=frozenset())


def explain_failures(fits: Replicates, failed: Array, cell: CellRecord) -> Explanation | None:
    if not failed.sum() > MOST_FAILURES * len(failed):
        return None
    status = Status(int(np.bincount(fits.status[failed]).argmax()))
    such = failed & (fits.status == status)
    clause = f"{share_of_fits(int(failed.sum()), len(failed))} have no estimate"
    if failed.all():
        clause = "no fit has an estimate"
    how_many = "Most" if 2 * such.sum() > failed.sum() else f"{such.sum():,}"
    if (such == failed).all():
        how_many = "All"
    evidence = f"{how_many} of the failed fits {FAILURES.get(status, 'gave none')}."
    said = [] if fits.message is None else list(filter(None, fits.message[such]))
    if separated := [text for text in said if text.startswith(SEPARATION)]:
        terms = Counter(separated).most_common(1)[0][0].removeprefix(SEPARATION).strip()
        evidence += (
            f" In {len(separated):,} the responses are separated, most often by {terms}, so that "
            "the likelihood rises for ever. estimator=firth gives finite estimates."
        )
    if status is Status.NO_MAXIMUM and (scarce := _scarcity(cell)):
        evidence += f" {sentence(scarce[1])}"
    if not failed.all():
        evidence += " The measures describe only the others, which are no random sample."
    return Explanation("failures", clause, int(fits.replicate[such][0]), evidence)


def explain_missed_maxima(fits: Replicates) -> Explanation | None:
    """No fit that found the highest maximum can be less likely than the target."""
    if (missed := _missed(fits)) is None or not missed.any():
        return None
    share = f"{missed.sum():,} of {len(missed):,} fits"
    clause = f"the search missed the highest maximum in at least {share}"
    evidence = "In these the likelihood is higher at the target than at the estimate."
    return Explanation("missed maxima", clause, int(fits.replicate[missed][0]), evidence)


def other_mode(suspect: Suspect) -> Explanation | None:
    sample = suspect.sample
    return _strays(suspect, "other mode", sample.fits.on_other_mode, sample.cell.other_mode)


def rejected_peak(suspect: Suspect) -> Explanation | None:
    what = "lie below a higher peak that the model rejects as spurious"
    return _strays(suspect, "rejected peak", suspect.sample.fits.peak_rejected, what)


def lower_peak(suspect: Suspect) -> Explanation | None:
    what = "are less likely than the target"
    return _strays(suspect, "lower peak", _missed(suspect.sample.fits), what)


def _strays(suspect: Suspect, kind: str, flags: Array | None, what: str) -> Explanation | None:
    """Fits of a kind of their own. Named only if they carry a fair part of the error."""
    sample, stray = suspect.sample, suspect.marked(flags)
    squares = np.square(sample.error)
    if not stray.any() or squares[stray].sum() < 0.05 * squares.sum():
        return None
    clause = f"{share_of_fits(int(stray.sum()), len(stray))} {what}"
    ratio = variance_of(sample.error[~stray]).scaled(1 / sample.law_variance)
    evidence = ""
    if "variance" in suspect.differing and ratio.value > 0 and ratio.used >= FEWEST_ESTIMATES:
        text = rounded(ratio.value, ratio.mcse)
        evidence = f"Without those fits the variance ratio of {sample.estimand.name} is {text}."
    first = int(sample.replicate[stray][0])
    return Explanation(kind, clause, first, evidence, suspect.mended_among(~stray))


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


def few_events(suspect: Suspect) -> Explanation | None:
    """A circumstance, which no numbers of one cell can show to be the cause."""
    scarce = _scarcity(suspect.sample.cell)
    return Explanation(*scarce) if scarce else None


def _scarcity(cell: CellRecord) -> tuple[str, str] | None:
    """Its kind and a clause, where heavy censoring or a rare outcome leave little to learn from."""
    if not cell.events:
        return None
    events, terms, censored = (cell.events[key] for key in ("expected", "terms", "censored"))
    is_few = events < FEWEST_EVENTS * max(terms, 1)
    count = f"about {short(events, 2) if events < 100 else f'{events:,.0f}'} events"
    if is_few and terms > 1:
        count += f", only {short(events / terms, 2)} for each coefficient"
    if censored >= HEAVY_CENSORING and events < 5 * FEWEST_EVENTS * max(terms, 1):
        share = f"{short(100 * censored, 2 if censored < 0.99 else 3)}%"
        return (
            "heavy censoring",
            f"censoring is heavy: it hides {share} of responses, leaving {count}",
        )
    return ("few events", f"there are few events: a data set has {count}") if is_few else None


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
        normality=_distance((sample.error - median.value) / suspect.scale),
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
    on_edge = _on_edge(sample)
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
    if "coverage" in suspect.differing and _without_interval(sample)[on_edge].all():
        evidence = "Fits on the boundary have no interval, which counts as a miss."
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


def missing_intervals(suspect: Suspect) -> Explanation | None:
    sample = suspect.sample
    if "coverage" not in suspect.differing or sample.covered is None:
        return None
    missing = _without_interval(sample)
    if (missing & ~_on_edge(sample)).mean() < 0.2 * (1 - sample.cell.level):
        return None
    share = share_of_fits(int(missing.sum()), len(missing))
    clause = f"{share} have no interval, which counts as a miss"
    mended = suspect.mended_by(coverage=suspect.miss_ratio(sample.covered[~missing]))
    return Explanation("missing intervals", clause, int(sample.replicate[missing][0]), "", mended)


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
    inside = steps[~_on_edge(sample)]
    if counts.max() < max(0.04 * len(steps), 5) or len(np.unique(inside)) > len(inside) / 5:
        return None
    commonest = sample.estimate[(steps == values[counts.argmax()]).argmax()]
    share = share_of_fits(int(counts.max()), len(steps))
    clause = (
        f"the estimates of {sample.estimand.name} are discrete: {share} give {short(commonest)}"
    )
    rest = suspect.distance - counts.max() / len(steps) / 2
    return Explanation("discrete", clause, accounts_for=suspect.mended_by(normality=rest))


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
    given = ~_without_interval(sample)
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


def _missed(fits: Replicates) -> Array | None:
    """The fits that are less likely than the target, through no rule but the search's fault."""
    if fits.lr_statistic is None:
        return None
    rejected = fits.peak_rejected
    return (fits.lr_statistic < 0) & (True if rejected is None else ~rejected)


def _on_edge(sample: Sample) -> Array:
    return np.asarray(sample.fits.status[sample.kept] == Status.BOUNDARY)


def _without_interval(sample: Sample) -> Array:
    assert sample.interval is not None
    missing: Array = np.isnan(sample.interval[0]) | np.isnan(sample.interval[1])
    return missing


def _distance(standardised: Array) -> float:
    return distance_of(special.ndtr(np.sort(standardised))).value


FINDERS: list[Finder] = [
    other_mode,
    rejected_peak,
    lower_peak,
    omitted_terms,
    off_centre,
    boundary,
    missing_intervals,
    discrete,
    wrong_widths,
    unsteady_standard_errors,
    shape,
    few_events,
]
COUNTS = {other_mode, rejected_peak, boundary, missing_intervals}
