"""`simstudy replay DIR n=… replicate=…`: one replicate's data, iterates and likelihood."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from simstudy.analysis.grid import all_keys
from simstudy.commands.arguments import Parser, StrPath, full_path, shown_path
from simstudy.commands.rebuild import changed_versions, paired, rebuild
from simstudy.design.apart import machines_of
from simstudy.engine.cell import Cell
from simstudy.errors import InputError, StudyError, unknown_name
from simstudy.invocation import Reopening, unquoted
from simstudy.methods.base import Answers
from simstudy.numerics.domains import Interval
from simstudy.phrases import key_text, listed
from simstudy.realdata.examination import Examination, columns_of, examine_replicate
from simstudy.realdata.examiner import Examiner
from simstudy.realdata.result import Fit
from simstudy.realdata.words import BLANK, BOLD, fit_lines, iterate_lines, sample_lines
from simstudy.records import CellRecord, Status
from simstudy.report.terminal import Line, say, wrapped
from simstudy.settings import converted
from simstudy.spec.compose import Request
from simstudy.spec.keys import checked
from simstudy.spec.overrides import parse_value
from simstudy.spec.problems import spelled
from simstudy.store.create import new_folder, refuse_occupied
from simstudy.store.folder import StudyFolder
from simstudy.validation import plain

ROUNDING = 1e-4  # of a standard error: what another kind of CPU may change
_HOW = ("isolate", "timeout")
_OWN_KEYS = ("replicate", "out", "report", *_HOW)


def replay(
    path: StrPath,
    /,
    replicate: int,
    *,
    out: StrPath | None = None,
    report: bool = True,
    objects: Iterable[Any] = (),
    trust_code: bool = False,
    **keys: Any,
) -> Fit:
    """Draw and fit one replicate of a stored study again: `replay(DIR, 4711, n=100)`.

    `keys` pick the cell, by the columns of summary.csv. Files are written only with `out`. Give
    classes and functions that `run` got as objects again in `objects`.
    """
    wanted = {key: key_text(plain(value)) for key, value in keys.items()}
    with _replayed(path, plain(replicate), wanted, trust_code, objects) as result:
        result.lines += _written(result, out, report) if out else []
    return result


def main(arguments: list[str], trust_code: bool) -> int:
    given = Parser(folder=True).parse_intermixed_args(arguments)
    keys: dict[str, str] = {}
    for argument in given.overrides:
        key, _, text = argument.partition("=")
        if not text:
            raise InputError(f"'{argument[:80]}' is not key=value.")
        keys[spelled(key, _OWN_KEYS) or key] = unquoted(text)
    if "replicate" not in keys:
        raise InputError(f"Say which replicate, as in: {_example(StudyFolder(given.folder))}")
    replicate, out = parse_value("replicate", keys.pop("replicate")), keys.pop("out", None)
    report = checked("report", parse_value("report", keys.pop("report", "true")))
    if out:
        refuse_occupied(full_path(out))
    with _replayed(given.folder, replicate, keys, trust_code) as result:
        say(result.lines)
        say(_written(result, out, report))
    return 0


def _example(folder: StudyFolder) -> str:
    first = _chosen(folder.cells[:1], {})
    keys = [f"{key}={key_text(value)}" for key, value in first.keys.items() if value is not None]
    return Reopening.of(folder.path, folder.manifest).line("replay", [*keys, "replicate=0"])


@dataclass(frozen=True)
class _Replicate:
    folder: StudyFolder
    cell: Cell
    record: CellRecord
    number: int

    def examine(self) -> Examination:
        return examine_replicate(self.cell, self.record, self.number)


@contextmanager
def _replayed(
    path: StrPath,
    replicate: Any,
    wanted: Mapping[str, str],
    trust_code: bool,
    objects: Iterable[Any] = (),
) -> Iterator[Fit]:
    number = converted(replicate, Annotated[int, Interval(0, 1e15)], "replicate")
    folder = StudyFolder(path)
    record = _chosen(folder.cells, {key: text for key, text in wanted.items() if key not in _HOW})
    how = {key: parse_value(key, wanted[key]) for key in _HOW if key in wanted}
    plan = rebuild(folder, Request(how, trust_code=trust_code), objects)
    cell = next(cell for cell, own in paired(plan, folder) if own is record)
    subject = _Replicate(folder, cell, record, number)
    with Examiner(subject, _Replicate.examine, cell, machines_of(plan.config)) as examiner:
        result = examiner.ask(_result)
        result.examiner = examiner
        yield result


def _result(replicate: _Replicate, found: Examination) -> Fit:
    record, number = replicate.record, replicate.number
    labels = found.cell.naming.matches(found.names)
    truths = found.column("truth")
    targets = {labels.get(e.name, e.name): e.target for e in record.estimands}
    targets |= {
        name: truth for name, truth in zip(found.names, truths, strict=True) if np.isfinite(truth)
    }
    lines = [
        *wrapped(f"Replicate {number} of {_name(record)}", "", BOLD),
        *wrapped(record.assumed_summary and f"Assumed model: {record.assumed_summary}"),
        *sample_lines(columns_of(found.data, {})),
        *iterate_lines(found),
        *fit_lines(found, targets),
        *wrapped(_against_stored(found, replicate.folder, record, number)),
    ]
    return Fit.of(found, lines)


def _written(result: Fit, out: StrPath | None, report: bool) -> list[Line]:
    with new_folder(full_path(out) if out else None, "replay") as path:
        result.write_tables(path, "data", "iterates")
        figures = result.write_figures(path) if report else []
    return [
        BLANK,
        (f"Data, iterates and estimates: {shown_path(path)}", ""),
        *((f"Figure: {shown_path(figure)}", "") for figure in figures),
    ]


def _chosen(records: Sequence[CellRecord], wanted: Mapping[str, str]) -> CellRecord:
    """The one cell that has these values. A key that a cell lacks need not be named."""
    for written, text in wanted.items():
        facts = [_facts(record) for record in records]
        names = dict.fromkeys(name for own in facts for name in own)
        if not (key := spelled(written, names)):
            raise InputError(unknown_name("key", written, [*names, *_OWN_KEYS]))
        values = [key_text(own.get(key)) for own in facts]
        value = spelled(text, values) or spelled(_as_parsed(key, text), values)
        if value is None:
            choices = listed(dict.fromkeys(values), 20)
            raise InputError(f"The study has no such cell with {key}={text}. It has {choices}.")
        records = [record for record, own in zip(records, values, strict=True) if own == value]
    if not records:
        raise InputError("The study has no fits to replay.")
    unnamed = {
        key: list(dict.fromkeys(key_text(record.keys.get(key)) for record in records))
        for key in dict.fromkeys(key for record in records for key in record.keys)
    }
    open_keys = {key: values for key, values in unnamed.items() if len(values) > 1}
    for record in records:
        if all(record.keys.get(key) is None for key in open_keys):
            return record
    raise InputError(*(f"Say which {key}: {listed(own, 20)}." for key, own in open_keys.items()))


def _facts(record: CellRecord) -> dict[str, Any]:
    settings = {f"estimator.{key}": value for key, value in record.estimator_settings.items()}
    return all_keys(record.keys, record.model_values) | settings | dict(record.keys)


def _as_parsed(key: str, text: str) -> str:
    """So that 1e3 finds 1000."""
    try:
        return key_text(parse_value(key, text))
    except InputError:
        return text


def _name(record: CellRecord) -> str:
    return " ".join(f"{key}={key_text(v)}" for key, v in record.keys.items() if v is not None)


def _against_stored(
    found: Examination, folder: StudyFolder, record: CellRecord, replicate: int
) -> str:
    stored = folder.read_one(record, replicate)
    if stored is None:
        if replicate < record.replicates:
            folder.refuse_damage()
        return "The study doesn't hold this replicate: it is what the study would draw."
    labels = found.cell.naming.matches(found.names)
    again = Answers(found.names, found.fit).of(
        [labels.get(e.name, e.name) for e in record.estimands]
    )
    # A test has no estimate, and is known by its p-value.
    column = "estimate" if any(e.estimated for e in record.estimands) else "p_value"
    now, then = (fits.columns.get(column, fits.estimate)[0] for fits in (again, stored))
    se, status = np.nan if again.se is None else again.se[0], Status(stored.status[0])
    if status is found.status:
        if np.array_equal(now, then, equal_nan=True):
            return "The stored fit is identical."
        close = np.isclose(now, then, 1e-7, ROUNDING * np.nan_to_num(se), equal_nan=True)
        if close[stored.has_estimate[0] | (column == "p_value")].all():
            return "The stored fit is equal up to rounding."
    if Status.TIMEOUT in (status, found.status):  # that depends on the machine
        return f"In the study this fit ended with the status {status.name.lower()}."
    raise StudyError(
        f"Replicate {replicate} can't be replayed. The folder holds {status.name.lower()} with "
        f"{then.tolist()}, and it now gives {found.status.name.lower()} with {now.tolist()}. "
        + (changed_versions(folder) or "Does the code use random numbers of its own?")
    )
