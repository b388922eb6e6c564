"""Fits that failed or missed their maximum, and the scarce events behind some."""

from collections import Counter

import numpy as np

from simstudy.analysis.checks import MOST_FAILURES
from simstudy.analysis.explanations.suspect import Explanation, Suspect, below_target
from simstudy.analysis.wording import sentence, share_of_fits, short
from simstudy.arrays import Array
from simstudy.records import SEPARATION, CellRecord, Replicates, Status

FEWEST_EVENTS = 10  # for each coefficient: the usual rule of thumb
HEAVY_CENSORING = 0.6
FAILURES = {
    Status.ITERATION_LIMIT: "reached the iteration limit",
    Status.SINGULAR: "ended at a singular information matrix",
    Status.NO_MAXIMUM: "found no maximum",
    Status.ERROR: "gave an error or no number",
    Status.TIMEOUT: "ran out of time",
}


def explain_failures(fits: Replicates, failed: Array, cell: CellRecord) -> Explanation | None:
    if not failed.sum() > MOST_FAILURES * len(failed):
        return None
    status = Status(int(np.bincount(fits.status[failed]).argmax()))
    such = failed & (fits.status == status)
    clause = f"{share_of_fits(int(failed.sum()), len(failed))} have no estimate"
    if keep_some := fits.has_estimate[failed].any():  # as with an aliased term
        clause += " of some parameter"
    elif failed.all():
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
        measures = "That parameter's measures" if keep_some else "The measures"
        evidence += f" {measures} describe only the others, which are no random sample."
    return Explanation("failures", clause, int(fits.replicate[such][0]), evidence)


def explain_missed_maxima(fits: Replicates) -> Explanation | None:
    """No fit that found the highest maximum can be less likely than the target."""
    if (missed := below_target(fits)) is None or not missed.any():
        return None
    share = f"{missed.sum():,} of {len(missed):,} fits"
    clause = f"the search missed the highest maximum in at least {share}"
    evidence = "In these the likelihood is higher at the target than at the estimate."
    return Explanation("missed maxima", clause, int(fits.replicate[missed][0]), evidence)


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
    count = count.replace("about 1 events", "about 1 event")
    if is_few and terms > 1:
        count += f", only {short(events / terms, 2)} for each coefficient"
    if censored >= HEAVY_CENSORING and events < 5 * FEWEST_EVENTS * max(terms, 1):
        share = f"{short(100 * censored, 2 if censored < 0.99 else 3)}%"
        return (
            "heavy censoring",
            f"censoring is heavy: it hides {share} of responses, leaving {count}",
        )
    return ("few events", f"there are few events: a data set has {count}") if is_few else None
