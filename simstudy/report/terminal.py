"""A study on the screen: verdicts, a table that fits 100 columns, and where the rest is."""

import os
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import Verdict
from simstudy.analysis.factors import factors_of
from simstudy.analysis.findings import Findings
from simstudy.analysis.grid import Analysis
from simstudy.analysis.standings import Standings
from simstudy.analysis.wording import NO_VALUE
from simstudy.invocation import Reopening
from simstudy.phrases import counted, listed
from simstudy.report import comparison, design, factors, side_by_side, solutions, tables
from simstudy.report.answers import Statement, answers, partial_notice, tally
from simstudy.report.encoding import printable
from simstudy.report.experiment import claim_statements, notices, probe_descriptions

WIDTH = 100
MOST_SERIES = 8
MOST_CELLS = 200  # of a study whose verdicts are worth reading one by one
MOST_ROWS = 60
SAMPLE_ROWS = 12  # of a table so long that its start tells little
MOST_MESSAGES = 5
MOST_LETTERS = 24  # in a column
COLOURS = {Verdict.DIFFERS: "1;31", Verdict.UNDECIDED: "1;33", Verdict.AGREES: "1;32"}
# What a table that is too wide gives up, in this order. The rest goes to a second table.
EXPENDABLE = (
    *("RMSE", "Model SE", "Empirical SE", "Variance ratio"),
    *("Sandwich coverage", "Profile coverage", "Gain in precision, %"),
)
WORDS = ("Method", "Parameter", "Verdict")  # the columns that are aligned left
NAMING = ("n", "Method", "Parameter")  # those that every part of a table repeats

Row = tuple[str, Mapping[str, str]]  # a label, and texts by title
Line = tuple[str, str]  # text, and its colour on a terminal


class Shown(Protocol):
    @property
    def analysis(self) -> Analysis: ...

    @property
    def findings(self) -> Findings: ...

    @property
    def path(self) -> Path: ...

    @property
    def reopening(self) -> Reopening: ...


def show(study: Shown) -> None:
    say(study_lines(study))


def say(lines: Iterable[Line]) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for text, colour in lines:
        # Names come from users' files, and must not steer the terminal.
        text = printable("".join(letter if letter.isprintable() else " " for letter in text))
        print(f"\033[{colour}m{text}\033[0m" if coloured and colour else text)


def study_lines(study: Shown) -> Iterator[Line]:
    analysis, findings, path = study.analysis, study.findings, study.path
    folder = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    place = replace(study.reopening, folder=folder)
    if analysis.cells:
        yield from _fits(analysis, findings, place)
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


def _fits(analysis: Analysis, findings: Findings, place: Reopening) -> Iterator[Line]:
    if notice := partial_notice(analysis):
        yield from _statement(notice, place, "")
        yield "", ""
    for statement in solutions.statements(findings.solutions, analysis, 2 * MOST_SERIES):
        yield from _statement(statement, place, "")
    yield from [("", "")] if findings.solutions else _grid(analysis, findings.own.names, place)
    totals = (
        f"{sum(cell.statuses[status] for cell in analysis.cells):,} {status.name.lower()}"
        for status in tables.shown_statuses(analysis)
    )
    yield from wrapped(f"Fits: {', '.join(totals)}.")
    if analysis.compares and any(cell.failure_share for cell in analysis.cells):
        yield from wrapped(design.failures(analysis), "  ")
    yield from _counted(analysis.messages, "", "message")
    yield from _counted(analysis.warnings, " warned", "warning")


def _grid(analysis: Analysis, own: Iterable[str], place: Reopening) -> Iterator[Line]:
    standings = Standings(analysis)
    for statement in (said := factors.statements(factors_of(standings), 2)):
        yield from wrapped(statement.text)
    yield from [("", "")] if said else ()
    if analysis.compares:
        yield from _comparison(standings, own, place)
    if not side_by_side.is_the_whole_story(analysis):
        yield from _verdicts(analysis, place)
        yield from _main_table(analysis, own)
    yield from _differences(analysis)


def _comparison(standings: Standings, own: Iterable[str], place: Reopening) -> Iterator[Line]:
    for statement in comparison.statements(standings):
        yield from _statement(statement, place, "")
    yield "", ""
    rows = [(standings.place(c), row) for c, row in side_by_side.rows(standings, own)]
    yield from _table(rows, "summary.csv", ("Model SE", "Empirical SE") if rows[16:] else ())
    yield from wrapped(side_by_side.note(standings, [row for _, row in rows]))
    yield "", ""


def _verdicts(analysis: Analysis, place: Reopening) -> Iterator[Line]:
    most = MOST_SERIES if len(analysis.cells) <= MOST_CELLS else 2
    for answer in answers(analysis, most):
        indent = "  " if answer.label else ""
        yield from wrapped(answer.label, "", "1")
        for statement in answer.statements:
            yield from _statement(statement, place, indent)
        for remark in answer.remarks:
            yield from wrapped(remark, indent)
        yield "", ""
    if len(analysis.series) > most:
        yield from wrapped(f"These are the first {most} settings. {tally(analysis)}")
        yield "", ""


def _counted(texts: Counter[str], verb: str, noun: str) -> Iterator[Line]:
    for text, count in texts.most_common(MOST_MESSAGES):
        yield from wrapped(f"{counted(count, 'fit')}{verb}: {text[:500]}", "  ")
    if (others := len(texts) - MOST_MESSAGES) > 0:
        yield f"  and {counted(others, f'other {noun}')}", ""


def _statement(statement: Statement, place: Reopening, indent: str) -> Iterator[Line]:
    yield from wrapped(statement.text, indent, COLOURS.get(statement.verdict, ""))
    yield from wrapped(statement.detail, indent + "  ")
    for command in statement.commands:
        yield f"{indent}  {command.purpose}:", ""
        yield f"{indent}    {place.line(command.word, command.arguments)}", ""


def wrapped(text: str, indent: str = "", colour: str = "") -> Iterator[Line]:
    unbroken = text.replace(" = ", "\0=\0")
    for line in textwrap.wrap(unbroken, WIDTH, initial_indent=indent, subsequent_indent=indent):
        yield line.replace("\0", " "), colour


def _main_table(analysis: Analysis, own: Iterable[str]) -> Iterator[Line]:
    columns = tables.main_measures(analysis) | tables.further_measures(analysis, own)
    rows = [
        (label, size | tables.main_row(cell, parameter, columns))
        for label, size, cell in _labelled_cells(analysis)
        for parameter in cell.measures
    ]
    yield from _table(rows, "summary.csv")
    note = tables.caveats(analysis, analysis.cells, columns)
    yield from wrapped(f"Monte Carlo SEs are in parentheses. {note}")
    yield "", ""


def _differences(analysis: Analysis) -> Iterator[Line]:
    columns = tables.main_differences(analysis)
    rows = [
        (label, size | tables.comparison_row(cell, parameter, columns))
        for label, size, cell in _labelled_cells(analysis)
        for parameter in cell.comparisons
    ]
    # Without a law to judge, the comparison has said which differences are real.
    if rows and not side_by_side.is_the_whole_story(analysis):
        references = dict.fromkeys(cell.reference for cell in analysis.cells if cell.comparisons)
        yield from wrapped(f"Paired differences from {listed(references)}:")
        yield from _table(rows, "comparisons.csv")
        yield from wrapped(tables.pseudo_true_note(analysis, analysis.cells))
        yield "", ""


def _labelled_cells(analysis: Analysis) -> Iterator[tuple[str, dict[str, str], CellAnalysis]]:
    """Each cell with its series' label and, if the study has sizes, its own."""
    sized = any(cell.n for cell in analysis.cells)
    for series in analysis.series:
        for cell in series.cells:
            yield analysis.label(series.keys), {"n": tables.key_cell(cell.n)} if sized else {}, cell


def _table(
    rows: Sequence[Row], file: str, expendable: Sequence[str] = EXPENDABLE
) -> Iterator[Line]:
    """Rows by title, each under a label. A label has a line of its own, to save width."""
    shown = rows[: SAMPLE_ROWS if rows[4 * MOST_ROWS :] else MOST_ROWS]
    widths = {
        title: max(len(title[:MOST_LETTERS]), *(len(row[title][:MOST_LETTERS]) for _, row in shown))
        for title in rows[0][1]
    }

    def fits(titles: Iterable[str]) -> bool:
        return sum(widths[title] + 2 for title in titles) <= WIDTH + 2

    for title in expendable:
        if not fits(widths):
            widths.pop(title, None)
    naming = [title for title in widths if title in NAMING]
    parts = [list(naming)]
    for title in (title for title in widths if title not in naming):
        if not fits([*parts[-1], title]):
            parts.append(list(naming))
        parts[-1].append(title)
    if parts[-1] == [*naming, "Failed"]:  # which the lines on the fits tell
        parts.pop()
    for number, titles in enumerate(parts):
        if number:
            yield "", ""
        filled = [
            (label, row)
            for label, row in shown
            if any(row[title] != NO_VALUE for title in titles[len(naming) :])
        ]
        yield from _aligned(filled, {title: widths[title] for title in titles})
    if len(rows) > len(shown):
        yield f"… and {counted(len(rows) - len(shown), 'more row')} in {file}.", ""


def _cut(text: str, width: int) -> str:
    """Labels differ at their ends, so the middle goes."""
    return text if len(text) <= width else f"{text[: (width - 1) // 2]}…{text[-(width // 2) :]}"


def _aligned(rows: Sequence[Row], widths: Mapping[str, int]) -> Iterator[Line]:
    def line(row: Mapping[str, str]) -> str:
        texts = (
            f"{_cut(row[title], width):{'<' if title in WORDS else '>'}{width}}"
            for title, width in widths.items()
        )
        return "  ".join(texts).rstrip()

    yield line({title: title for title in widths}), "1"
    current = None
    for label, row in rows:
        if label != current:
            yield from wrapped(label, "", "1")
        current = label
        yield line(row), ""
