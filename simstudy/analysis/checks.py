"""Verdicts: a 99% Monte Carlo interval against a tolerance band."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import ceil, floor, fsum, inf, isfinite, log10

import numpy as np

from simstudy.analysis.inference import PLAIN, of_kind
from simstudy.analysis.measures import distance_from_normal, sharpest_bias, tail_ratio
from simstudy.analysis.montecarlo import Z99, Measured
from simstudy.analysis.sample import Sample, is_simulated
from simstudy.numerics.wald import alpha_of

Bands = Mapping[str, Sequence[float]]
SHARED_BANDS = {"size": "coverage", "limit": "normality"}
KIND_CHECKS = ("coverage", "size")  # which claim a level, and exist for each kind of inference
TAILS_BAND = (0.0, 4.0)  # Student's t on 10 degrees of freedom lies at its edge
MOST_FAILURES = 0.01
TOO_MANY_FAILURES = f"Over {MOST_FAILURES:.0%} of fits failed."
MOST_REPLICATES = 10**7
NEAREST_MCSES = 0.75
FEWEST_ESTIMATES = 30  # below it an MCSE is itself too rough to decide anything


class Verdict(StrEnum):
    """In order of precedence, when several are summed up in one."""

    DIFFERS = "differs"
    UNDECIDED = "undecided"
    AGREES = "agrees"
    NOT_APPLICABLE = "not_applicable"


class Level(StrEnum):
    """Whether intervals or tests err no more often than they claim. The worst comes first."""

    EXCEEDED = "not kept"
    DOUBTFUL = "probably not kept"  # surely above the nominal one, and on its face above the band
    UNDECIDED = "undecided"
    CONSERVATIVE = "conservative"
    KEPT = "kept"

    @property
    def is_liberal(self) -> bool:
        return self in (Level.EXCEEDED, Level.DOUBTFUL)

    @classmethod
    def worst(cls, levels: Iterable["Level"]) -> "Level":
        return min(levels, key=list(cls).index)


@dataclass(frozen=True, slots=True, eq=False)
class Check:
    parameter: str
    name: str
    measured: Measured
    band: Sequence[float]
    verdict: Verdict
    reason: str = ""
    replicates_needed: int | None = None
    of_tails: bool = False  # a normality check that its tail ratio decides, not its distance

    @property
    def quantity(self) -> str:
        return "tails" if self.of_tails else self.name

    @property
    def level(self) -> Level:
        """For a check of coverage or size, which has only one bad side."""
        if self.verdict is Verdict.DIFFERS:
            return Level.EXCEEDED if self.measured.value > self.band[1] else Level.CONSERVATIVE
        if self.measured.used < FEWEST_ESTIMATES:
            return Level.UNDECIDED
        if self.measured.low > 1 and self.measured.value > self.band[1]:
            return Level.DOUBTFUL
        is_kept = self.measured.high <= self.band[1] and self.reason != TOO_MANY_FAILURES
        return Level.KEPT if is_kept else Level.UNDECIDED

    @property
    def severity(self) -> float:
        """How far a value that differs lies outside its band, in widths of the band."""
        low, high = self.band
        beyond = max(low - self.measured.value, self.measured.value - high)
        return beyond / (high - low) if self.verdict is Verdict.DIFFERS else 0.0


def overall(checks: Iterable[Check]) -> Verdict:
    verdicts = {check.verdict for check in checks}
    return next((verdict for verdict in Verdict if verdict in verdicts), Verdict.NOT_APPLICABLE)


def severity(checks: Iterable[Check]) -> float:
    return fsum(check.severity for check in checks)


def check_sample(
    sample: Sample, measures: dict[str, Measured], bands: Bands, failure_share: float, null: bool
) -> list[Check]:
    """`null` says that the hypothesis which p-values test is true."""
    checks = (
        judge(sample.estimand.name, name, quantity, bands, failure_share)
        for name, quantity in _quantities(sample, measures, null)
    )
    return [
        _with_tails(check, sample, failure_share) if check.name == "normality" else check
        for check in checks
    ]


def miss_ratio(coverage: Measured, level: float) -> Measured:
    """What a check of coverage judges: the share of misses over the nominal one."""
    return coverage.scaled(-1, 1).scaled(1 / (1 - level))


def _with_tails(check: Check, sample: Sample, failure_share: float) -> Check:
    """The Kolmogorov distance is blind to the tails, so heavy ones overrule it."""
    if check.verdict not in (Verdict.AGREES, Verdict.UNDECIDED):
        return check
    tails = judge(
        check.parameter, check.name, tail_ratio(sample), {check.name: TAILS_BAND}, failure_share
    )
    in_doubt = check.verdict is Verdict.AGREES and tails.measured.value > TAILS_BAND[1]
    if not (tails.verdict is Verdict.DIFFERS or in_doubt):
        return check
    reason = "The value is the share beyond 3.29 SDs, over that of the normal law."
    return replace(tails, reason=f"{reason} {tails.reason}".strip(), of_tails=True)


def judge(
    parameter: str, name: str, quantity: Measured | str, bands: Bands, failure_share: float
) -> Check:
    """Give the verdict on a quantity. Text in its place says why the check doesn't apply."""
    stem = name.rpartition("_")[2]  # without its kind
    band = bands[SHARED_BANDS.get(stem, stem)]
    if isinstance(quantity, str):
        return Check(parameter, name, Measured(), band, Verdict.NOT_APPLICABLE, quantity)
    verdict, reason, needed = Verdict.UNDECIDED, "", None
    if quantity.used >= FEWEST_ESTIMATES and (quantity.high < band[0] or quantity.low > band[1]):
        verdict = Verdict.DIFFERS
        if stem == "size" and quantity.high < band[0]:
            reason = "The test keeps its level, and is conservative."
    elif failure_share > MOST_FAILURES:
        reason = TOO_MANY_FAILURES
    elif quantity.used < FEWEST_ESTIMATES:
        reason, needed = f"There are fewer than {FEWEST_ESTIMATES} estimates.", 10_000
    elif band[0] <= quantity.low and quantity.high <= band[1]:
        verdict = Verdict.AGREES
    else:
        needed = _replicates_needed(quantity, band)
        reason = (
            f"About {needed:,} replicates should decide it."
            if needed
            else "It lies too near the edge of its band for more replicates to decide it."
        )
    return Check(parameter, name, quantity, band, verdict, reason, needed)


def _quantities(
    sample: Sample, measures: dict[str, Measured], null: bool
) -> Iterator[tuple[str, Measured | str]]:
    cell, scale, estimated = sample.cell, sample.scale, sample.estimand.estimated
    no_estimates = "" if len(sample.error) else "No fit has an estimate."
    no_scale = no_estimates
    if not (no_scale or scale.value > 0):
        no_law = cell.no_law or "There is no normal law to compare with."
        no_scale = no_law if cell.maximises_likelihood else "The estimates have no spread."

    def standardised_bias() -> Measured:
        bias = sharpest_bias(measures).scaled(1 / scale.value)
        return bias.widened(abs(bias.value) * scale.mcse / scale.value)

    if estimated:
        yield "bias", no_scale or standardised_bias()
    if sample.has_theory:
        yardstick = "The estimator maximises no likelihood, so I⁻¹/n is only a yardstick."
        ratio = no_scale or measures["variance_ratio"]
        yield "variance", ratio if cell.maximises_likelihood else yardstick
    alpha = alpha_of(cell.level)
    # The sandwich over rows is no fair stand-in for errors that were asked to be over clusters.
    unasked = cell.misspecified and not any(re.fullmatch(r"cr\d", kind) for kind in cell.kinds)
    for kind in dict.fromkeys([PLAIN, *sample.kinds, *(["sandwich"] if unasked else [])]):
        if covered := measures.get(name := of_kind(kind, "coverage")):
            yield name, no_estimates or miss_ratio(covered, cell.level)
        if null and (rejected := measures.get(of_kind(kind, "rejection_rate"))):
            yield of_kind(kind, "size"), no_estimates or rejected.scaled(1 / alpha)
    # Of results from elsewhere it isn't known whether they should be normal.
    if sample.has_theory or (estimated and not is_simulated(cell)):
        distance = measures.get("ks_distance", Measured())
        yield "normality", no_scale or (distance if distance.used else distance_from_normal(sample))
    if "limit_distance" in measures:
        yield "limit", no_estimates or measures["limit_distance"]


def _replicates_needed(quantity: Measured, band: Sequence[float]) -> int | None:
    """How many would shrink the interval clear of the band's edges, if the value stayed put."""
    fixed, growth = np.square(Z99 * quantity.floor), 1.0
    shrinking = np.sqrt(max(quantity.mcse**2 - quantity.floor**2, 0))
    for edge in band:
        if quantity.low < edge < quantity.high:
            end = quantity.high if edge > quantity.value else quantity.low
            # A value this near an edge is probably so by chance, and won't stay there.
            distance = max(abs(edge - quantity.value), NEAREST_MCSES * shrinking)
            reach, room = np.square([end - quantity.value, distance]) - fixed
            growth = max(growth, reach / room if room > 0 else inf)
    needed = 2 * growth * quantity.used  # twice, because the value won't stay put
    if not (isfinite(quantity.mcse) and needed <= MOST_REPLICATES):
        return None
    unit: int = 10 ** floor(log10(needed))
    return ceil(needed / unit) * unit
