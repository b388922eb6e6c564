"""The remedies that a follow-up study confirms, worked out for the user's own data."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import pandas as pd

from simstudy.analysis.checks import Verdict
from simstudy.analysis.remedies import Remedied
from simstudy.analysis.wording import NO_VALUE, percent, short
from simstudy.design.remedies import Wanted, remedies_for, with_remedy
from simstudy.engine.refusals import refusal_of
from simstudy.errors import InputError
from simstudy.realdata.examination import Examination, examine
from simstudy.realdata.result import estimates_of
from simstudy.realdata.words import BLANK, interval_text, kind_title, number_text, table
from simstudy.records import INFERENCE
from simstudy.report.remedies import remedy_statements
from simstudy.report.terminal import COLOURS, Line, wrapped

Estimates = Mapping[str, pd.DataFrame]  # by remedy, each as fit.csv but indexed by parameter


def candidates(
    checks: Sequence[str], wanted: Wanted, own_kind: str, _: object, found: Examination
) -> Estimates:
    """The data's fit by each remedy for these checks. One that they can't have isn't tried."""
    fits = {}
    for check in checks:
        for remedy in remedies_for(found.cell, check, wanted, own_kind):
            with suppress(InputError):
                cell = with_remedy(found.cell, remedy)
                if (
                    not refusal_of(cell)
                    and (own := examine(cell, found.data)).fit.has_estimate.any()
                ):
                    fits[remedy] = estimates_of(own).set_index("parameter")
    return fits


def with_remedies(table: pd.DataFrame, remedied: Remedied, fits: Estimates) -> pd.DataFrame:
    """fit.csv with KIND_low and so on, or a corrected NAME_estimate."""
    columns = {
        f"{remedy}_{column}": table["parameter"].map(fits[remedy][column])
        for check, own in (("coverage", INFERENCE), ("bias", ("estimate",)))
        for remedy in dict.fromkeys(remedied.chosen(check).values())
        for column in own
    }
    return table.assign(**columns)


def remedy_lines(fitted: pd.DataFrame, remedied: Remedied, fits: Estimates) -> Iterator[Line]:
    """What was tried, and then what to report."""
    for statement in remedy_statements([remedied]):
        yield from wrapped(statement.text, "", COLOURS[statement.verdict])
    kinds, corrections = remedied.chosen("coverage"), remedied.chosen("bias")
    if not (kinds or corrections):
        return
    cell, first = remedied.cell, next(iter(remedied.cell.record.kinds), "wald")
    confirmed = {a.parameter: a for a in remedied.attempts if a.is_confirmed and a.check != "bias"}
    level, own = f"{short(100 * cell.record.level)}%", fitted.set_index("parameter")
    rows = [["Parameter", "Estimate", "By", f"{level} interval", "By", "Covers"]]
    for name in (estimand.name for estimand in cell.main if estimand.estimated):
        se, check = own["se"][name], cell.check(name, "coverage")
        estimate = (fits[corrections[name]] if name in corrections else own)["estimate"][name]
        low, high = (fits[kinds[name]] if name in kinds else own).loc[name, ["low", "high"]]
        share = confirmed[name].measured if name in kinds else cell.measures[name].get("coverage")
        is_short = name not in kinds and check is not None and check.verdict is Verdict.DIFFERS
        rows.append(
            [
                name,
                number_text(estimate, se),
                corrections.get(name, str(cell.record.keys["estimator"])),
                interval_text(low, high, se),
                kind_title(kinds.get(name, first)) + (" (no remedy)" if is_short else ""),
                percent(share) if share else NO_VALUE,
            ]
        )
    yield BLANK
    yield "For your data, with the remedies that were confirmed:", ""
    yield from table(rows)
