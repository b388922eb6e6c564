"""What to use where the theorem fails, in words."""

from collections.abc import Iterator, Sequence

from simstudy.analysis.checks import MOST_FAILURES, Verdict
from simstudy.analysis.grid import grouped
from simstudy.analysis.measures import sharpest_bias
from simstudy.analysis.remedies import USUAL, Attempt, Remedied
from simstudy.analysis.wording import percent, sentence, with_mcse
from simstudy.phrases import key_text, listed
from simstudy.records import Status
from simstudy.report.answers import Statement

MOST_STATEMENTS = 12
NEED_AN_INNER_MAXIMUM = ("bartlett", "rstar")
NAMES = {"wald": "Wald", "bartlett": "Bartlett-corrected", "rstar": "r*", "bca": "BCa"}
NAMES |= {"kenward_roger": "Kenward-Roger", "hartung_knapp": "Hartung-Knapp"}


def remedy_statements(cells: Sequence[Remedied]) -> list[Statement]:
    statements = [statement for cell in cells for statement in _statements(cell)]
    if len(statements) > MOST_STATEMENTS:
        rest = f"remedies.csv has what was tried in {len(statements) - MOST_STATEMENTS} more cases."
        statements[MOST_STATEMENTS:] = [Statement(Verdict.NOT_APPLICABLE, rest)]
    return statements


def _statements(found: Remedied) -> Iterator[Statement]:
    for check in USUAL:
        own = [attempt for attempt in found.attempts if attempt.check == check]
        for attempts in grouped(own, lambda attempt: attempt.parameter):
            yield _statement(found, attempts)


def _statement(found: Remedied, attempts: Sequence[Attempt]) -> Statement:
    cell, parameter, is_bias = found.cell, attempts[0].parameter, attempts[0].check == "bias"
    measures = cell.measures[parameter]
    place = [found.label and f"for {found.label}", f"at n = {key_text(cell.n)}" if cell.n else ""]
    of = f" of {parameter}" if cell.main[1:] else ""
    tried = [attempt for attempt in attempts if attempt.verdict != Verdict.NOT_APPLICABLE]
    if is_bias:
        parts = [f"the bias{of} is {with_mcse(sharpest_bias(measures))}"]
        parts += [f"by {attempt.remedy} it is {with_mcse(attempt.measured)}" for attempt in tried]
    else:
        kind = next(iter(cell.record.kinds), "the estimator's")
        kind = "wald" if any(e.name == parameter and "low" in e.lacks for e in cell.main) else kind
        parts = [f"{NAMES.get(kind, kind)} intervals{of} cover {percent(measures['coverage'])}"]
        parts += [f"{NAMES.get(a.remedy, a.remedy)} intervals {percent(a.measured)}" for a in tried]
    text = ", ".join([*filter(None, place), "; ".join(parts)])
    refused = [
        f"{attempt.remedy} doesn't apply: {attempt.reason.rstrip('.')}."
        for attempt in attempts
        if attempt not in tried
    ]
    inside = [NAMES[attempt.remedy] for attempt in tried if attempt.remedy in NEED_AN_INNER_MAXIMUM]
    if inside and (on_edge := cell.statuses[Status.BOUNDARY]) > MOST_FAILURES * cell.stored:
        refused.append(
            f"{on_edge / cell.stored:.0%} of fits lie on a boundary. There {listed(inside)} "
            "intervals don't exist, which counts as a miss."
        )
    if (last := attempts[-1]).is_confirmed:
        detail = f"That is confirmed on {last.used:,} fresh replicates."
        text += ", so use that" if is_bias else ", so use those"
        return Statement(Verdict.AGREES, sentence(text), " ".join([detail, *refused]))
    if unsure := [attempt for attempt in tried if attempt.verdict == Verdict.UNDECIDED]:
        names = listed(NAMES.get(attempt.remedy, attempt.remedy) for attempt in unsure)
        text = f"{sentence(text)} No remedy is confirmed; {names} could not be decided."
        return Statement(Verdict.UNDECIDED, text, " ".join([unsure[-1].reason, *refused]))
    return Statement(Verdict.DIFFERS, f"{sentence(text)} No remedy agrees.", " ".join(refused))
