"""A study's results: as DataFrames, and as the tables and report in its folder."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from simstudy.analysis import frames
from simstudy.analysis.findings import Findings, find
from simstudy.analysis.grid import Analysis, analyse_results
from simstudy.analysis.layouts import read_layouts
from simstudy.analysis.own_measures import StoredMeasures
from simstudy.analysis.remedies import remedied
from simstudy.analysis.vocabulary import named_entries
from simstudy.errors import InputError, StudyError, unknown_name
from simstudy.invocation import Reopening
from simstudy.records import Results
from simstudy.report.chosen import ChosenTable
from simstudy.report.encoding import printable
from simstudy.report.latex import latex
from simstudy.report.page import figure_names, render_fragment, render_page
from simstudy.report.picture import Picture
from simstudy.report.side_by_side import headline_table
from simstudy.report.solutions import solutions_frame
from simstudy.report.spreadsheet import to_csv
from simstudy.report.table import markdown
from simstudy.report.tables import measured_names
from simstudy.report.terminal import study_lines
from simstudy.store.files import write_atomically
from simstudy.store.measures import read_measures
from simstudy.store.probes import read_probes
from simstudy.store.remedies import read_remedies
from simstudy.store.tables import read_index, write_tables
from simstudy.validation import plain

CSV_TABLES = (
    *("summary", "checks", "statuses", "comparisons"),
    *("claims", "probes", "remedies", "solutions"),
)
Sharing = Callable[[Sequence[Callable[[], Picture]]], list[Picture]]  # calls each, on any core


class Folder(Results, Protocol):
    """Results with a place for their files: a stored study, or a file from another program."""

    @property
    def path(self) -> Path: ...

    @property
    def config(self) -> Mapping[str, Any]: ...

    @property
    def manifest(self) -> Mapping[str, Any]: ...


class Study:
    """The results in a folder. Each table is computed from the fits when first asked for."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.path = folder.path
        self.reopening = Reopening.of(folder.path, folder.manifest)

    @cached_property
    def analysis(self) -> Analysis:
        return analyse_results(self.folder, self._own_measures, **self.folder.config)

    @cached_property
    def _own_measures(self) -> StoredMeasures:
        return StoredMeasures(read_measures(self.path, self.folder.config, self.folder.manifest))

    @cached_property
    def findings(self) -> Findings:
        config, manifest = self.folder.config, self.folder.manifest
        probes = read_probes(self.path, manifest)
        remedies = remedied(self.analysis, read_remedies(self.path), config.get("remedies"))
        return find(self.analysis, probes, config, manifest, self._own_measures, remedies)

    @cached_property
    def remedies(self) -> pd.DataFrame:
        """With `remedies`: each one that was tried where a cell differs, and how it did."""
        return frames.remedies_frame(self.analysis, self.findings.remedies)

    @cached_property
    def solutions(self) -> pd.DataFrame:
        """With `solve`: each solution with its 95% interval, or why there is none."""
        return solutions_frame(self.findings.solutions)

    @cached_property
    def claims(self) -> pd.DataFrame:
        """An experiment's claims: what each expected, what was found, and whether it is met."""
        return frames.claims_frame(self.findings.decisions)

    @cached_property
    def probes(self) -> pd.DataFrame:
        """The rows of an experiment's probes."""
        return frames.probes_frame(self.findings.probes)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Every measure with its Monte Carlo SE, beside what theory predicts."""
        return frames.summary_frame(self.analysis)

    @cached_property
    def checks(self) -> pd.DataFrame:
        """Every check with its 99% Monte Carlo interval and its verdict."""
        return frames.checks_frame(self.analysis)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Paired differences from the reference estimator; empty if there is only one."""
        return frames.comparisons_frame(self.analysis)

    @cached_property
    def statuses(self) -> pd.DataFrame:
        """How many fits of each cell ended in each way."""
        return frames.statuses_frame(self.analysis)

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """Every fit, failed ones too, with a row for each parameter."""
        return frames.replicates_frame(self.folder)

    @cached_property
    def tables(self) -> dict[str, ChosenTable]:
        """Those of the key `tables`, and those that `simstudy.table` has written, by name."""
        entries = dict(named_entries(self.folder.config.get("tables"), "tables"))
        made = read_index(self.path).items()
        entries |= {name: own for name, own in made if own is not None and name not in entries}
        tables = {}
        for layout in read_layouts(entries):
            try:
                tables[layout.name] = ChosenTable.of(layout, self.analysis, self.findings.own.names)
            except InputError as error:  # which is no reason to withhold the other results
                print(f"{error} The table is left out.", file=sys.stderr)
        return tables

    def table(self, name: str = "table", **layout: Any) -> ChosenTable:
        """A table of chosen `rows`, `columns` and `measures`. Nothing is written."""
        [read] = read_layouts({name: plain(layout)})
        table = ChosenTable.of(read, self.analysis, self.findings.own.names)
        given = {value.get("measure") for value in table.values}
        if lacking := [measure for measure in read.measures if measure not in given]:
            raise InputError(unknown_name("measure", lacking[0], measured_names(self.analysis)))
        return table

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def __str__(self) -> str:
        return printable("\n".join(text for text, _ in study_lines(self)))

    def _repr_html_(self) -> str:
        return render_fragment(self.analysis, self.findings, self.reopening)


def publish(folder: Folder, report: bool, share: Sharing | None = None) -> Study:
    """Write the tables and then, if `report`, the figures and report.html."""
    study = Study(folder)
    for name in CSV_TABLES:
        if len(frame := getattr(study, name)):
            write_atomically(study.path / f"{name}.csv", to_csv(frame).encode())
        else:  # from before the study was changed
            (study.path / f"{name}.csv").unlink(missing_ok=True)
    if study.analysis.cells:
        table = headline_table(study.analysis, study.findings.own.names)
        write_atomically(study.path / "table.tex", latex(table).encode())
        write_atomically(study.path / "table.md", markdown(table).encode())
    made, listed = read_index(study.path), folder.config.get("tables") or {}
    index = {name: None if name in listed else made[name] for name in study.tables}
    write_tables(study.path, {name: table.files() for name, table in study.tables.items()}, index)
    _remove_report(study.path)
    if report:
        for name, content in _report_files(study, share).items():
            write_atomically(study.path / name, content)
    study.analysis.recent.clear()
    return study


def _remove_report(path: Path) -> None:
    """An earlier report and its figures would contradict the new tables. Other files stay."""
    page = path / "report.html"
    if page.is_file():
        for name in figure_names(page.read_text("utf-8", "replace")):
            for suffix in ("png", "pdf"):
                (path / "figures" / f"{name}.{suffix}").unlink(missing_ok=True)
        page.unlink()


def _report_files(study: Study, share: Sharing | None) -> dict[str, bytes]:
    try:
        from simstudy.report.figures.kinds import draw_all, draw_listed  # slow to import
        from simstudy.report.figures.style import finish

        findings, folder = study.findings, study.folder
        plates = draw_listed(findings.figures, findings.rows) or draw_all(
            study.analysis, findings.solutions
        )
        finishes = [partial(finish, plate) for plate in plates]
        pictures = share(finishes) if share else [call() for call in finishes]
        page = render_page(
            study.analysis, findings, pictures, study.tables, folder.config, folder.manifest
        )
    except Exception as error:
        raise StudyError(
            f"Drawing the report failed ({type(error).__name__}: {error}). "
            f"The results and tables are safe in {study.path}."
        ) from error
    files = {name: content for picture in pictures for name, content in picture.files.items()}
    return files | {"report.html": page.encode()}
