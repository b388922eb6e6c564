"""Why a check differs, from what the replicates show. Each finder stands for one kind of cause.

One rule holds for all: a sentence is printed only where the cell's own numbers show it. So a finder
works out what the checks would be without its cause, and only a cause that takes away at least
half of a discrepancy is given as the reason for it. Where many fits failed, no numbers show that.
"""

from collections.abc import Sequence
from dataclasses import replace

from simstudy.analysis.checks import MOST_FAILURES, Check, Verdict, severity
from simstudy.analysis.explanations.estimates import (
    boundary,
    discrete,
    off_centre,
    omitted_terms,
    shape,
)
from simstudy.analysis.explanations.failures import (
    explain_failures,
    explain_missed_maxima,
    few_events,
)
from simstudy.analysis.explanations.intervals import (
    missing_intervals,
    unsteady_standard_errors,
    wrong_widths,
)
from simstudy.analysis.explanations.modes import lower_peak, other_mode, rejected_peak
from simstudy.analysis.explanations.suspect import Explanation, Finder, Suspect
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.sample import Sample

__all__ = ["Explanation", "explain", "explain_failures", "explain_missed_maxima"]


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
