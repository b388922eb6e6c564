"""`simstudy analyse FILE`: measures, comparisons and a report for results made elsewhere."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.analysis.frames import COLUMN_NAMES
from simstudy.commands.arguments import column_names
from simstudy.commands.conclude import conclude
from simstudy.commands.publishing import publish
from simstudy.datafiles.reading import read_table
from simstudy.datafiles.results import ImportedResults, Roles
from simstudy.datafiles.table import name_key
from simstudy.errors import InputError, unknown_name
from simstudy.invocation import shell_command, unquoted
from simstudy.phrases import counted, key_text
from simstudy.records import CellRecord, Replicates
from simstudy.report.terminal import say, wrapped
from simstudy.spec.keys import checked
from simstudy.spec.overrides import parse_value
from simstudy.store.create import new_folder, refuse_occupied
from simstudy.store.manifest import versions
from simstudy.study import Study
from simstudy.validation import plain

USAGE = "simstudy analyse FILE estimate=b se=se truth=0.5 method=method replicate=dataset by=[n]"
HELP = f"""\
Measure, compare and report per-replicate results that another program made.

  {USAGE}

FILE is CSV, TSV, Parquet, Excel or Stata, with a row for each replicate and method.

  estimate             the column of estimates; a missing one counts as a failed fit
  truth                the true value: a number, or a column
  se                   the column of standard errors, which give normal intervals and p-values
  df                   a number or a column, for Student's instead
  low, high            the columns of interval limits, to use as they are
  p_value              the column of p-values; with it, estimate and truth may be left out
  null_value (0)       what the p-values test. Where it is the truth, rejections are type I errors
  null_when.COLUMN     or the values of a by= column at which the null hypothesis holds
  method               the column that names each method
  replicate            the column that numbers the data sets, by which methods are paired
  parameter            the column that names what is estimated, if there are several
  by=[…]               the columns that tell scenarios apart; one called n is the sample size
  reference            the method that others are compared with (the first in sorted order)
  level (0.95)         that the intervals claim
  sheet, encoding      of a workbook; of a text file whose names come out garbled
  out (a new folder under outputs/), report (true; false skips figures and HTML)
"""
KEYS = (
    *(field.name for field in fields(Roles)),
    *("null_when", "level", "reference", "sheet", "encoding", "out", "report"),
)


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
    estimate: str | None = None,
    truth: float | str | None = None,
    se: str | None = None,
    low: str | None = None,
    high: str | None = None,
    df: float | str | None = None,
    p_value: str | None = None,
    null_value: float = 0,
    null_when: Mapping[str, Any] | None = None,
    method: str | None = None,
    replicate: str | None = None,
    parameter: str | None = None,
    by: str | Sequence[str] = (),
    level: float = 0.95,
    reference: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    out: str | PathLike[str] | None = None,
    report: bool = True,
) -> Study:
    """Analyse a file or DataFrame that has a row for each replicate and method.

    `truth` and `df` are numbers or columns. Intervals and p-values are the columns `low`, `high`
    and `p_value`, or else come from `se` with `df` degrees of freedom, or the normal law. A
    rejection is a type I error where the truth is `null_value`, or `by` columns match `null_when`.
    Methods are paired by `replicate`, and compared with `reference` or the first in sorted order.
    """
    by = list(dict.fromkeys(map(str, [by] if isinstance(by, str) else by)))
    numbers = estimate, truth, se, low, high, df, p_value, null_value
    roles = Roles(*plain([*numbers, method, replicate, parameter, by]))
    level = checked("level", plain(level))
    reference, null_when = plain([reference, null_when or {}])
    if problems := list(_problems(roles)):
        raise InputError(*problems)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        refuse_occupied(folder)
    table = read_table(results, roles.columns, sheet, encoding)
    imported = ImportedResults(table, roles, level, COLUMN_NAMES)
    methods = [str(name) for name in imported.methods]
    if reference is not None and str(reference) not in methods:
        raise InputError(unknown_name("reference method", str(reference), methods))
    nulls = _null_keys(null_when or {}, imported)
    columns = [name for name in roles.number_columns.values() if isinstance(name, str)]
    notes = [*table.notes, *table.percentages(columns), *_notes(imported, roles)]
    say(line for note in notes for line in wrapped(note))
    title = f"Results in {table.source}"
    first = methods[0] if reference is None else str(reference)
    config = {"title": title, "statement": " ".join(notes), "reference": first, "null_when": nulls}
    settings = {
        **vars(roles),
        "null_value": roles.null_value or None,
        **{f"null_when.{name}": key_text(value) for name, value in (null_when or {}).items()},
        **{"level": level, "reference": reference, "sheet": sheet, "encoding": encoding},
    }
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
        head, dot, column = key.lstrip("+").partition(".")
        if head.lower() == "null_when" and dot and value:
            settings.setdefault("null_when", {})[column] = plain(parse_value(key, value))
        elif (key := key.lower().lstrip("+")) not in KEYS:
            problems.append(unknown_name("key", key, KEYS))
        elif not (equals and value):
            problems.append(f"{key}= needs a value.")
        elif key in settings:
            problems.append(f"{key}= is given twice.")
        else:
            settings[key] = _parse(key, value)
    if not isinstance(settings.get("report", True), bool):
        problems.append("report= must be true or false.")
    if problems:
        raise InputError(*problems)
    return conclude(analyse(arguments[0], **settings))


def _parse(key: str, value: str) -> Any:
    if key == "by":
        return column_names(value)
    if key == "null_when":
        return parse_value(key, value)
    if key == "report":
        return {"true": True, "false": False}.get(value.lower(), value)
    if (text := unquoted(value)) != value:
        return text
    try:
        return float(value) if key in ("truth", "df", "level", "null_value") else value
    except ValueError:
        return value


def _problems(roles: Roles) -> Iterator[str]:
    if roles.estimate is None and (roles.p_value is None or roles.se or roles.low):
        yield f"estimate= is needed, unless there are only p-values, as in: {USAGE}"
    if roles.estimate is not None and roles.truth is None:
        yield f"truth= is needed, as in: {USAGE}"
    if not (isinstance(roles.truth, str | None) or _is_finite(roles.truth)):
        yield f"truth must be a finite number or a column, not {roles.truth!s:.60}."
    if not _is_finite(roles.null_value):
        yield f"null_value must be a finite number, not {roles.null_value!s:.60}."
    df = roles.df
    if not (isinstance(df, str | None) or (isinstance(df, int | float) and df > 0)):
        yield f"df must be a positive number or a column, not {df!s:.60}."
    if (roles.low is None) != (roles.high is None):
        yield "low= and high= go together."
    if df is not None and roles.se is None:
        yield "df= makes intervals and p-values from se=, so it needs se=."
    if roles.parameter is not None and roles.replicate is None:
        yield "parameter= needs replicate=, to tell which estimates belong to one fit."
    labels = filter(None, (roles.estimate, roles.method, roles.replicate, *roles.by))
    names = [name_key(name) for name in labels]
    for name in {name for name in names if names.count(name) > 1}:
        yield f"The column '{name}' can have only one of the roles estimate, method, replicate, by."


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and isfinite(value)


def _null_keys(null_when: object, imported: ImportedResults) -> dict[str, Any]:
    """`null_when` by the cells' keys. A value that no cell has would turn every size into power."""
    if not isinstance(null_when, Mapping):
        raise InputError("null_when must give by= columns their values, as in null_when.effect=0.")
    keys, nulls = {name_key(name): key for name, key in imported.key_names.items()}, {}
    for name, given in null_when.items():
        if not (key := keys.get(name_key(name))):
            raise InputError(unknown_name("by= column in null_when", name, imported.key_names))
        levels = {key_text(cell.keys[key]): cell.keys[key] for cell in imported.cells}
        texts = [*map(key_text, given if isinstance(given, list) else [given])]
        if unknown := [text for text in texts if text not in levels]:
            raise InputError(unknown_name(f"value of {name} in null_when", unknown[0], levels))
        nulls[key] = [levels[text] for text in texts]
    return nulls


def _notes(imported: ImportedResults, roles: Roles) -> Iterator[str]:
    if imported.left_out:
        yield f"Left out {counted(imported.left_out, 'row')} with a missing label or true value."
    for name, count in imported.blank_keys.items():
        yield f"A blank '{name}' counts as a level of its own, in {counted(count, 'row')}."
    if count := imported.without_estimate:
        yield f"Left out {counted(count, 'row')} with a missing estimate, counted as failed fits."
    if count := imported.without("low", "high"):
        yield f"Coverage counts {counted(count, 'row')} with an estimate but no interval as missed."
    if roles.p_value and (count := imported.without("p_value")):
        yield f"The p-value is missing in {counted(count, 'row')}."
    if count := imported.absent:
        yield (
            f"The file lacks {counted(count, 'row')} of one method for a replicate that another "
            "has. If those fits failed, the failure rates are too low."
        )
    if len(imported.methods) > 1 and roles.replicate is None:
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
    return shell_command(["analyse", source, *arguments])
