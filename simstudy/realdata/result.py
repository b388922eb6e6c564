"""What `fit` and `replay` return: one data set's fit as tables, figures and files."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from simstudy.arrays import Array
from simstudy.engine.pickling import pickled
from simstudy.errors import StudyError
from simstudy.realdata.examination import Examination, columns_of
from simstudy.realdata.examiner import Examiner
from simstudy.records import Status
from simstudy.report.encoding import printable
from simstudy.report.picture import Picture
from simstudy.report.spreadsheet import to_csv
from simstudy.report.terminal import Line
from simstudy.store.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from simstudy.study import Study


@dataclass(eq=False, repr=False)
class Fit:
    """One data set's fit. Printed, it reads as on the command line."""

    table: pd.DataFrame  # as fit.csv
    status: str
    loglik: float
    covariance: pd.DataFrame  # the inverse of the observed information; NaN where there is none
    modes: pd.DataFrame  # the other maxima found, highest first
    iterates: pd.DataFrame  # every climb, the winner first, with the status that it ended in
    columns: Mapping[str, Array]  # of the observations that were fitted
    has_estimate: bool
    lines: list[Line]
    path: Path | None = None  # of its files, if any were written
    study: "Study | None" = None  # the simulation that followed it
    examiner: Examiner[Any] = field(init=False)

    @classmethod
    def of(cls, found: Examination, lines: Iterable[Line]) -> Self:
        is_partial = bool(found.cell.fitting and found.fit.has_estimate.any())
        return cls(
            *(estimates_of(found), found.status.name.lower(), found.loglik),
            *(_covariance(found), _modes(found), _iterates(found)),
            columns=columns_of(found.data, found.columns),
            has_estimate=found.status <= Status.BOUNDARY or is_partial,
            lines=list(lines),
        )

    @property
    def data(self) -> pd.DataFrame:
        """The observations that were fitted. An array with columns becomes x0, x1, …"""
        return pd.DataFrame({name: pd.Series(own) for name, own in self.columns.items()})

    def figures(self) -> dict[str, "Figure"]:
        """Matplotlib figures, by the names of their files."""
        with self.examiner:
            figures: dict[str, Figure] = pickle.loads(self.examiner.ask(_figures))
        return figures

    def write_tables(self, path: Path, *names: str) -> None:
        """fit.csv, the other maxima if there are any, and the tables named."""
        tables = {"fit": self.table} | {name: getattr(self, name) for name in ("modes", *names)}
        for name, table in tables.items():
            if len(table):
                write_atomically(path / f"{name}.csv", to_csv(table).encode())
        self.path = path

    def write_figures(self, path: Path) -> list[Path]:
        """Each figure as PNG and PDF. Gives the places of the former."""
        try:
            drawn = self.examiner.ask(_pictures)
        except Exception as error:
            raise StudyError(
                f"Drawing the figures failed ({type(error).__name__}: {error}). The tables are "
                f"safe in {path}, and report=false skips the figures."
            ) from error
        files = {path / name: own for picture in drawn for name, own in picture.files.items()}
        for file, content in files.items():
            write_atomically(file, content)
        return [file for file in files if file.suffix == ".png"]

    def __repr__(self) -> str:
        return printable("\n".join(text for text, _ in self.lines))


def estimates_of(found: Examination) -> pd.DataFrame:
    """`low`, `high` and `p_value` are those of the first kind of inference."""
    profiles = [found.profiles.get(name) for name in found.names]
    table = {
        "parameter": found.names,
        **{name: found.column(name) for name in ("estimate", "se", "low", "high")},
        "loglik": found.loglik,
        "status": found.status.name.lower(),
        "profile_low": [profile.low if profile else nan for profile in profiles],
        "profile_high": [profile.high if profile else nan for profile in profiles],
    }
    further = {name: found.column(name) for name in ("p_value", *found.fit.further)}
    return pd.DataFrame(table | further)


def _parameters(found: Examination) -> Sequence[str]:
    if found.solution:
        return found.solution.names
    if found.mixed and found.cell.mixed:  # without a term that repeats others, or is known
        return [*found.cell.mixed.coefficients(found.prepared), *found.mixed.others]
    return found.likelihood.space.names if found.maxima or found.cell.has_likelihood else []


def _covariance(found: Examination) -> pd.DataFrame:
    names = _parameters(found)
    if solution := found.solution:
        matrix = pd.DataFrame(solution.covariance(solution.coefficients)[0], names, names)
    elif found.mixed:
        matrix = pd.DataFrame(found.mixed.covariance[0], names, names)
    else:
        matrix = pd.DataFrame(found.covariance, names, names, float)
    if found.cell.fitting is None:
        return matrix
    known = [name for name, se in zip(found.names, found.se, strict=True) if np.isfinite(se)]
    terms = [name for name in found.names if name not in found.cell.aims.hypotheses]
    return matrix.reindex(index=known, columns=known).reindex(index=terms, columns=terms)


def _modes(found: Examination) -> pd.DataFrame:
    rows = [
        (number, loglik, *pair)
        for number, (theta, loglik) in enumerate(found.other_modes, 1)
        for pair in zip(_parameters(found), theta, strict=True)
    ]
    return pd.DataFrame(rows, columns=["mode", "loglik", "parameter", "value"])


def _iterates(found: Examination) -> pd.DataFrame:
    rows = [
        (path.start, step, loglik, path.status.name.lower(), *pair)  # type: ignore[attr-defined]
        for path in found.paths
        for step, (theta, loglik) in enumerate(zip(path.theta, path.loglik, strict=True))
        for pair in zip(_parameters(found), theta, strict=True)
    ]
    columns = ["start", "iterate", "loglik", "status", "parameter", "value"]
    return pd.DataFrame(rows, columns=columns)


def _figures(_: object, found: Examination) -> bytes:
    """Their axes may hold local functions, which plain pickling refuses."""
    from simstudy.realdata.figures.kinds import plates  # slow to import

    return pickled({plate.name: plate.figure for plate in plates(found)})


def _pictures(_: object, found: Examination) -> list[Picture]:
    from simstudy.realdata.figures.kinds import pictures

    return pictures(found)
