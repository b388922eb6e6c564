"""`simstudy analyse FILE`: measures, comparisons and a report for results made elsewhere."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.analysis.frames import COLUMN_NAMES
from simstudy.analysis.wording import counted
from simstudy.commands.arguments import column_names, unquoted
from simstudy.datafiles.reading import read_table
from simstudy.datafiles.results import ImportedResults, Layout
from simstudy.datafiles.table import name_key
from simstudy.errors import InputError, unknown_name
from simstudy.records import CellRecord, Replicates
from simstudy.report.terminal import show
from simstudy.store.create import new_folder, refuse_occupied
from simstudy.store.manifest import versions
from simstudy.study import Study, publish

USAGE = "simstudy analyse FILE estimate=b se=se truth=0.5 method=method replicate=dataset by=[n]"
HELP = f"""\
Measure, compare and report per-replicate results that another program made.

  {USAGE}

FILE is CSV, TSV, Parquet, Excel or Stata, with a row for each replicate and method.

  estimate             the column of estimates; a missing one counts as a failed fit
  truth                the true value: a number, or a column
  se                   the column of standard errors, which give normal intervals
  df                   a number or a column, for Student's intervals instead
  low, high            the columns of interval limits, to use as they are
  method               the column that names each method
  replicate            the column that numbers the data sets, by which methods are paired
  parameter            the column that names what is estimated, if there are several
  by=[…]               the columns that tell scenarios apart; one called n is the sample size
  reference            the method that others are compared with (the first in sorted order)
  level (0.95)         that the intervals claim
  sheet                of a workbook
  out (a new folder under outputs/), report (true; false skips figures and HTML)
"""
KEYS = (*(field.name for field in fields(Layout)), "level", "reference", "sheet", "out", "report")


@dataclass(frozen=True)
class _Folder:
    results: ImportedResults
    path: Path
    config: Mapping[str, Any]
    manifest: Mapping[str, Any]

    @property
    def cells(self) -> Sequence[CellRecord]:
        return self.results.cells

    def read(self, cell: CellRecord) -> Replicates:
        return self.results.read(cell)


def analyse(
    results: str | PathLike[str] | pd.DataFrame,
    *,
    estimate: str,
    truth: float | str,
    se: str | None = None,
    low: str | None = None,
    high: str | None = None,
    df: float | str | None = None,
    method: str | None = None,
    replicate: str | None = None,
    parameter: str | None = None,
    by: str | Sequence[str] = (),
    level: float = 0.95,
    reference: str | None = None,
    sheet: str | None = None,
    out: str | PathLike[str] | None = None,
    report: bool = True,
) -> Study:
    """Analyse a file or DataFrame that has a row for each replicate and method.

    `truth` and `df` are numbers or columns, and the arguments up to `by` name columns. Intervals
    are `low` and `high`, or else come from `se` with `df` degrees of freedom, or the normal law.
    Methods are paired by `replicate`, and compared with `reference` or the first in sorted order.
    """
    by = list(dict.fromkeys([by] if isinstance(by, str) else by))
    layout = Layout(estimate, truth, se, low, high, df, method, replicate, parameter, by)
    if problems := list(_problems(layout, level)):
        raise InputError(*problems)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        refuse_occupied(folder)
    table = read_table(results, layout.columns, sheet)
    imported = ImportedResults(table, layout, level, COLUMN_NAMES)
    methods = [str(name) for name in imported.methods]
    if reference is not None and str(reference) not in methods:
        raise InputError(unknown_name("reference method", str(reference), methods))
    notes = " ".join(_notes(imported, layout))
    if notes:
        print(notes)
    title = f"Results in {table.source}"
    config = {"title": title, "statement": notes, "reference": str(reference or methods[0])}
    settings = {**vars(layout), "level": level, "reference": reference, "sheet": sheet}
    manifest = {"command": _command(table.source, settings), "versions": versions()}
    with new_folder(folder, "analyse") as path:
        return publish(_Folder(imported, path, config, manifest), report)


def main(arguments: list[str], trust_code: bool) -> int:
    if {"-h", "--help"} & set(arguments):
        print(HELP, end="")
        return 0
    if not arguments or (arguments[0].partition("=")[0] in KEYS and "=" in arguments[0]):
        raise InputError(f"Name the results file first, as in: {USAGE}")
    settings: dict[str, Any] = {}
    problems = []
    for argument in arguments[1:]:
        key, equals, value = argument.partition("=")
        if (key := key.lower().lstrip("+")) not in KEYS:
            problems.append(unknown_name("key", key, KEYS))
        elif not (equals and value):
            problems.append(f"{key}= needs a value.")
        elif key in settings:
            problems.append(f"{key}= is given twice.")
        else:
            settings[key] = _parse(key, value)
    problems += [
        f"{key}= is needed, as in: {USAGE}" for key in ("estimate", "truth") if key not in settings
    ]
    if not isinstance(settings.get("report", True), bool):
        problems.append("report= must be true or false.")
    if problems:
        raise InputError(*problems)
    show(analyse(arguments[0], **settings))
    return 0


def _parse(key: str, value: str) -> Any:
    if key == "by":
        return column_names(value)
    if key == "report":
        return {"true": True, "false": False}.get(value.lower(), value)
    if (text := unquoted(value)) != value:
        return text
    try:
        return float(value) if key in ("truth", "df", "level") else value
    except ValueError:
        return value


def _problems(layout: Layout, level: object) -> Iterator[str]:
    if not (isinstance(level, float) and 0 < level < 1):
        yield f"level must lie between 0 and 1, as 0.95 does, not {level}."
    if not isinstance(layout.truth, str) and (layout.truth is None or not isfinite(layout.truth)):
        yield f"truth must be a finite number or a column, not {layout.truth}."
    if not isinstance(layout.df, str | None) and not layout.df > 0:
        yield f"df must be a positive number or a column, not {layout.df}."
    if (layout.low is None) != (layout.high is None):
        yield "low= and high= go together."
    if layout.df is not None and (layout.se is None or layout.low is not None):
        yield "df= makes intervals from se=, so it needs se= and excludes low= and high=."
    if layout.parameter is not None and layout.replicate is None:
        yield "parameter= needs replicate=, to tell which estimates belong to one fit."
    labels = filter(None, (layout.estimate, layout.method, layout.replicate, *layout.by))
    names = [name_key(name) for name in labels]
    for name in {name for name in names if names.count(name) > 1}:
        yield f"The column '{name}' can have only one of the roles estimate, method, replicate, by."


def _notes(imported: ImportedResults, layout: Layout) -> Iterator[str]:
    if imported.left_out:
        yield f"Left out {counted(imported.left_out, 'row')} with a missing label or true value."
    if count := imported.without_estimate:
        yield f"Left out {counted(count, 'row')} with a missing estimate, counted as failed fits."
    if count := imported.without_interval:
        yield f"Coverage counts {counted(count, 'row')} with an estimate but no interval as missed."
    if count := imported.absent:
        yield (
            f"The file lacks {counted(count, 'row')} of one method for a replicate that another "
            "has. If those fits failed, the failure rates are too low."
        )
    if len(imported.methods) > 1 and layout.replicate is None:
        yield "Methods are not compared, because no replicate= column pairs them."


def _quoted(name: str) -> str:
    return f'"{name}"' if "," in name else name


def _command(source: str, settings: Mapping[str, Any]) -> str:
    """The command that gives the same analysis."""
    arguments = (
        f"{key}=[{','.join(map(_quoted, value))}]" if key == "by" else f"{key}={value}"
        for key, value in settings.items()
        if value is not None and value != []
    )
    return shlex.join(["python", "-m", "simstudy", "analyse", source, *arguments])
