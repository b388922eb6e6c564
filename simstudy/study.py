"""A study's results: as DataFrames, and as the tables and report in its folder."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from simstudy.analysis import frames
from simstudy.analysis.grid import Analysis, analyse_results
from simstudy.errors import StudyError
from simstudy.records import Results
from simstudy.report.page import figure_names, render_fragment, render_page
from simstudy.report.spreadsheet import to_csv
from simstudy.report.tables import main_table
from simstudy.store.files import write_atomically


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

    @cached_property
    def analysis(self) -> Analysis:
        config = self.folder.config
        return analyse_results(self.folder, config.get("bands"), config.get("reference"))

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

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return render_fragment(self.analysis, str(self.path))


def publish(folder: Folder, report: bool) -> Study:
    """Write the tables and then, if `report`, the figures and report.html."""
    study = Study(folder)
    table = main_table(study.analysis, study.analysis.cells_by_series)
    texts = {
        "summary.csv": to_csv(study.summary),
        "checks.csv": to_csv(study.checks),
        "statuses.csv": to_csv(study.statuses),
        "table.tex": table.latex(),
        "table.md": table.markdown(),
    }
    if len(study.comparisons):
        texts["comparisons.csv"] = to_csv(study.comparisons)
    for name, text in texts.items():
        write_atomically(study.path / name, text.encode())
    _remove_report(study.path)
    if report:
        for name, content in _report_files(study).items():
            write_atomically(study.path / name, content)
    return study


def _remove_report(path: Path) -> None:
    """An earlier report and its figures would contradict the new tables. Other files stay."""
    page = path / "report.html"
    if page.is_file():
        for name in figure_names(page.read_text("utf-8", "replace")):
            for suffix in ("png", "pdf"):
                (path / "figures" / f"{name}.{suffix}").unlink(missing_ok=True)
        page.unlink()


def _report_files(study: Study) -> dict[str, bytes]:
    try:
        from simstudy.report.figures.kinds import draw_all  # seaborn takes seconds to import

        pictures = draw_all(study.analysis)
        page = render_page(study.analysis, pictures, study.folder.config, study.folder.manifest)
    except Exception as error:
        raise StudyError(
            f"Drawing the report failed ({type(error).__name__}: {error}). "
            f"The results and tables are safe in {study.path}."
        ) from error
    return {
        **{f"figures/{picture.name}.png": picture.png for picture in pictures},
        **{f"figures/{picture.name}.pdf": picture.pdf for picture in pictures},
        "report.html": page.encode(),
    }
