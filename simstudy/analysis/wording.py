"""Numbers as text, with no more digits than the evidence supports."""

from math import floor, isfinite, log10

from simstudy.analysis.montecarlo import Measured
from simstudy.records import Estimand

NO_VALUE = "–"
ROUNDING = 1e-13  # an MCSE this small beside its value is that of an exact result
STEADY = 1e-9  # and this small, that of a constant which each fit found to its own tolerance


def rounded(value: float, mcse: float) -> str:
    """`value` down to the first digit of its MCSE, or to the second if the first is 1 or 2."""
    if not isfinite(value):
        return NO_VALUE
    if not (isfinite(mcse) and mcse > ROUNDING * abs(value)):
        return short(value)
    place = floor(log10(mcse / 2.95))
    value = round(value, -place) + 0.0  # adding 0 drops the sign of −0
    if -7 <= place <= 3:
        return _minus(f"{value:.{max(-place, 0)}f}")
    if not value:
        return "0"
    return _minus(f"{value:.{min(max(floor(log10(abs(value))) - place, 0), 15)}e}")


def with_mcse(measured: Measured) -> str:
    """As in 0.943 (0.007)."""
    mcse = 0 if measured.mcse <= STEADY * abs(measured.value) else measured.mcse
    value = rounded(measured.value, mcse)
    return value if value == NO_VALUE or not isfinite(mcse) else f"{value} ({rounded(mcse, mcse)})"


def short(value: float, digits: int = 4) -> str:
    if not isfinite(value):
        return NO_VALUE
    return _minus(f"{float(f'{value:.{digits}g}') + 0.0:.{max(digits, 6)}g}")


def percent(share: Measured) -> str:
    if share.value in (0, 1):
        return f"{share.value:.0%}"
    return f"{rounded(100 * share.value, 100 * max(share.mcse, 3e-4))}%"


def share_of_fits(count: int, total: int) -> str:
    """As in "about 1% of fits (112 of 10,000)"."""
    if count == total:
        return f"all {total:,} fits"
    share = 100 * count / total
    rough = "over 99" if share > 99 else f"about {round(share) if share > 0.7 else short(share, 1)}"
    return f"{rough}% of fits ({count:,} of {total:,})"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") else ".")


def power_of_n(power: float) -> str:
    return "n" if round(power, 1) == 1 else f"n^{short(power, 2)}"


def scaled_error(estimand: Estimand) -> str:
    """What has the estimand's own limit law, as in "n·(theta − estimate)"."""
    limit = estimand.limit
    assert limit is not None
    error = " − ".join(["estimate", estimand.name][:: 1 if limit.scale > 0 else -1])
    divisor = "" if abs(limit.scale) == 1 else f"/{short(abs(limit.scale))}"
    return f"{power_of_n(limit.rate)}·({error}){divisor}"


def _minus(number: str) -> str:
    return number.replace("-", "−", 1) if number.startswith("-") else number
