"""A study on the screen: verdicts, a table that fits 100 columns, and where the rest is."""

import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import Verdict
from simstudy.analysis.findings import Findings
from simstudy.analysis.grid import Analysis
from simstudy.analysis.series import Series
from simstudy.analysis.wording import counted, key_text, listed
from simstudy.records import Status
from simstudy.report.answers import Statement, answers, partial_notice, tally
from simstudy.report.experiment import claim_statements, notices, probe_descriptions
from simstudy.report.tables import DIFFERENCES, comparison_row, main_measures, main_row

WIDTH = 100
MOST_SERIES = 8
MOST_ROWS = 60
MOST_MESSAGES = 5
COLOURS = {Verdict.DIFFERS: "1;31", Verdict.UNDECIDED: "1;33", Verdict.AGREES: "1;32"}
# What a table that is too wide gives up, in this order.
EXPENDABLE = (
    *("rmse", "model_se", "emp_se", "variance_ratio"),
    *("sandwich_coverage", "profile_coverage", "relative_precision", "coverage"),
)

Line = tuple[str, str]  # text, and its colour on a terminal


class Shown(Protocol):
    @property
    def analysis(self) -> Analysis: ...

    @property
    def findings(self) -> Findings: ...

    @property
    def path(self) -> Path: ...

    @property
    def runs_code(self) -> bool: ...


@dataclass(frozen=True)
class _Place:
    """What a command on the study needs."""

    folder: str
    runs_code: bool


def show(study: Shown) -> None:
    say(study_lines(study))


def say(lines: Iterable[Line]) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for text, colour in lines:
        # Names come from users' files, and must not steer the terminal.
        text = "".join(character if character.isprintable() else " " for character in text)
        print(f"\033[{colour}m{text}\033[0m" if coloured and colour else text)


def study_lines(study: Shown) -> Iterator[Line]:
    analysis, findings, path = study.analysis, study.findings, study.path
    folder = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    place = _Place(folder, study.runs_code)
    if analysis.cells:
        yield from _fits(analysis, place)
    if findings.probes:
        labels = (label for label, _, _ in probe_descriptions(findings))
        rows = counted(sum(len(record.rows) for record in findings.probes), "row")
        yield from wrapped(f"Probes: {', '.join(labels)}, with {rows} in probes.csv.")
    if statements := [*claim_statements(findings), *notices(findings)]:
        yield "", ""
        for statement in statements:
            yield from _statement(statement, place, "")
        yield "", ""
    if findings.decisions:
        yield findings.tally, "1"
    report = path / "report.html"
    yield (f"Report: {Path(folder, report.name)}" if report.exists() else f"Results: {folder}"), ""


def _fits(analysis: Analysis, place: _Place) -> Iterator[Line]:
    if notice := partial_notice(analysis):
        yield from _statement(notice, place, "")
        yield "", ""
    for answer in answers(analysis, MOST_SERIES):
        indent = "  " if answer.label else ""
        yield from wrapped(answer.label, "", "1")
        for statement in answer.statements:
            yield from _statement(statement, place, indent)
        for remark in answer.remarks:
            yield from wrapped(remark, indent)
        yield "", ""
    if len(analysis.series) > MOST_SERIES:
        yield from wrapped(f"These are the first {MOST_SERIES} settings. {tally(analysis)}")
        yield "", ""
    yield from _tables(analysis)
    yield "", ""
    totals = (
        f"{sum(cell.statuses[status] for cell in analysis.cells):,} {status.name.lower()}"
        for status in Status
    )
    yield from wrapped(f"Fits: {', '.join(totals)}.")
    for message, count in analysis.messages.most_common(MOST_MESSAGES):
        yield from wrapped(f"{counted(count, 'fit')}: {message[:500]}", "  ")
    if (others := len(analysis.messages) - MOST_MESSAGES) > 0:
        yield f"  and {counted(others, 'other message')}", ""


def _statement(statement: Statement, place: _Place, indent: str) -> Iterator[Line]:
    yield from wrapped(statement.text, indent, COLOURS.get(statement.verdict, ""))
    yield from wrapped(statement.detail, indent + "  ")
    for command in statement.commands:
        yield f"{indent}  {command.purpose}:", ""
        yield f"{indent}    {command.line(place.folder, place.runs_code)}", ""


def wrapped(text: str, indent: str = "", colour: str = "") -> Iterator[Line]:
    unbroken = text.replace(" = ", "\0=\0")
    for line in textwrap.wrap(unbroken, WIDTH, initial_indent=indent, subsequent_indent=indent):
        yield line.replace("\0", " "), colour


def _tables(analysis: Analysis) -> Iterator[Line]:
    cells = [(series, cell) for series in analysis.series for cell in series.cells]
    entries = [(*pair, parameter) for pair in cells for parameter in pair[1].measures]
    columns = main_measures(analysis)
    yield from _table(analysis, entries, columns, ["Failed", "Verdict"], main_row, "summary.csv")
    yield "Monte Carlo SEs are in parentheses.", ""
    if entries := [(*pair, parameter) for pair in cells for parameter in pair[1].comparisons]:
        references = listed(dict.fromkeys(cell.reference for _, cell, _ in entries))
        yield "", ""
        yield from wrapped(f"Paired differences from {references}:")
        yield from _table(
            analysis, entries, dict(DIFFERENCES), ["Pairs"], comparison_row, "comparisons.csv"
        )


def _table(
    analysis: Analysis,
    entries: Sequence[tuple[Series, CellAnalysis, str]],
    columns: dict[str, str],
    last_titles: Sequence[str],
    row_of: Callable[[CellAnalysis, str, Sequence[str]], list[str]],
    file: str,
) -> Iterator[Line]:
    """A row for each cell and parameter. A series' label has a line of its own, to save width."""
    sized = "n" in analysis.keys
    for expendable in (*EXPENDABLE, None):
        rows = [["n"] * sized + ["Parameter", *columns.values(), *last_titles]]
        rows += [
            [key_text(cell.n)] * sized + [text[:24] for text in row_of(cell, name, list(columns))]
            for _, cell, name in entries[:MOST_ROWS]
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        if sum(widths) + 2 * (len(widths) - 1) <= WIDTH or expendable is None:
            break
        columns.pop(expendable, None)

    def aligned(row: list[str]) -> str:
        texts = (
            text.ljust(width) if title in ("Parameter", "Verdict") else text.rjust(width)
            for title, text, width in zip(rows[0], row, widths, strict=True)
        )
        return "  ".join(texts).rstrip()

    yield aligned(rows[0]), "1"
    current = None
    for (series, _, _), row in zip(entries, rows[1:], strict=False):
        if series is not current:
            yield from wrapped(analysis.label(series.keys), "", "1")
        current = series
        yield aligned(row), ""
    if len(entries) > MOST_ROWS:
        yield f"… and {counted(len(entries) - MOST_ROWS, 'more row')} in {file}.", ""
