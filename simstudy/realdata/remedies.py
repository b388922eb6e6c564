"""The remedies that a follow-up study confirms, worked out for the user's own data."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import Verdict
from simstudy.analysis.remedies import USUAL, Remedied, differing
from simstudy.analysis.wording import NO_VALUE, percent, short
from simstudy.arrays import Array
from simstudy.design.remedies import Wanted, remedies_for, with_remedy
from simstudy.engine.cell import Cell
from simstudy.engine.refusals import refusal_of
from simstudy.errors import InputError
from simstudy.realdata.examination import Examination
from simstudy.realdata.words import BLANK, interval_text, kind_title, number_text, table
from simstudy.records import INFERENCE
from simstudy.report.remedies import remedy_statements
from simstudy.report.terminal import COLOURS, Line, wrapped


def candidates(
    found: Examination, own: CellAnalysis, wanted: Wanted, fit: Callable[[Cell], Examination]
) -> dict[str, Examination]:
    """The data's fit by each remedy that is called for. One that they can't have isn't tried."""
    fits, first = {}, next(iter(own.record.kinds), "")
    for check in (check for check in USUAL if wanted and differing(own, check)):
        for remedy in remedies_for(found.cell, check, wanted, first):
            with suppress(InputError):
                cell = with_remedy(found.cell, remedy)
                if not refusal_of(cell) and (remedied := fit(cell)).fit.has_estimate.any():
                    fits[remedy] = remedied
    return fits


def remedy_columns(
    remedied: Remedied, fits: Mapping[str, Examination]
) -> dict[str, dict[str, float]]:
    """For fit.csv, each by parameter: KIND_low and so on, or a corrected NAME_estimate."""
    columns = {}
    for check, own in (("coverage", INFERENCE), ("bias", ("estimate",))):
        for remedy in dict.fromkeys(remedied.chosen(check).values()):
            for column in own:
                columns[f"{remedy}_{column}"] = _by_name(fits[remedy], column)
    return columns


def remedy_lines(
    found: Examination, remedied: Remedied, fits: Mapping[str, Examination]
) -> Iterator[Line]:
    """What was tried, and then what to report."""
    for statement in remedy_statements([remedied]):
        yield from wrapped(statement.text, "", COLOURS[statement.verdict])
    kinds, corrections = remedied.chosen("coverage"), remedied.chosen("bias")
    if not (kinds or corrections):
        return
    cell, first = remedied.cell, next(iter(remedied.cell.record.kinds), "wald")
    confirmed = {a.parameter: a for a in remedied.attempts if a.is_confirmed and a.check != "bias"}
    rows = [
        [
            "Parameter",
            "Estimate",
            "By",
            f"{short(100 * found.cell.level)}% interval",
            "By",
            "Covers",
        ]
    ]
    for name in (estimand.name for estimand in cell.main if estimand.estimated):
        se, check = _by_name(found, "se")[name], cell.check(name, "coverage")
        estimate = _by_name(fits[corrections[name]] if name in corrections else found, "estimate")
        low, high = (
            _by_name(fits[kinds[name]] if name in kinds else found, end) for end in INFERENCE[:2]
        )
        share = confirmed[name].measured if name in kinds else cell.measures[name].get("coverage")
        is_short = name not in kinds and check is not None and check.verdict is Verdict.DIFFERS
        rows.append(
            [
                name,
                number_text(estimate[name], se),
                corrections.get(name, str(found.cell.keys["estimator"])),
                interval_text(low[name], high[name], se),
                kind_title(kinds.get(name, first)) + (" (no remedy)" if is_short else ""),
                percent(share) if share else NO_VALUE,
            ]
        )
    yield BLANK
    yield "For your data, with the remedies that were confirmed:", ""
    yield from table(rows)


def _by_name(found: Examination, column: str) -> dict[str, float]:
    values: Array = found.column(column)
    return dict(zip(found.names, values.tolist(), strict=True))
