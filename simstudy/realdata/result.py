"""What `fit` and `replay` return: one data set's fit as tables, figures and files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import nan, prod
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simstudy.arrays import Array
from simstudy.errors import StudyError
from simstudy.formulas.prepared import coefficients_in
from simstudy.realdata.examination import Examination
from simstudy.report.encoding import printable
from simstudy.report.spreadsheet import to_csv
from simstudy.report.terminal import Line
from simstudy.store.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from simstudy.study import Study


@dataclass(eq=False, repr=False)
class Fit:
    """One data set's fit. Printed, it reads as on the command line."""

    examination: Examination
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # their names, by array
    lines: list[Line] = field(default_factory=list)
    path: Path | None = None  # of its files, if any were written
    study: "Study | None" = None  # the simulation that followed it
    remedies: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # further columns

    @property
    def status(self) -> str:
        return self.examination.status.name.lower()

    @property
    def loglik(self) -> float:
        return self.examination.loglik

    @property
    def meanings(self) -> Mapping[str, str]:
        return self.examination.likelihood.model.meanings(self.columns) if self.columns else {}

    @property
    def table(self) -> pd.DataFrame:
        """As fit.csv. `low`, `high` and `p_value` are those of the first kind of inference."""
        found = self.examination
        profiles = [found.profiles.get(name) for name in found.names]
        table = {
            "parameter": found.names,
            **{name: found.column(name) for name in ("estimate", "se", "low", "high")},
            "loglik": self.loglik,
            "status": self.status,
            "profile_low": [profile.low if profile else nan for profile in profiles],
            "profile_high": [profile.high if profile else nan for profile in profiles],
        }
        further = {name: found.column(name) for name in ("p_value", *found.fit.further)}
        remedies = {
            column: [own.get(name, nan) for name in found.names]
            for column, own in self.remedies.items()
        }
        return pd.DataFrame(table | further | remedies)

    @property
    def _parameters(self) -> Sequence[str]:
        found = self.examination
        if found.solution:
            return found.solution.names
        return found.likelihood.space.names if found.cell.has_likelihood else []

    @property
    def covariance(self) -> pd.DataFrame:
        """The inverse of the observed information; NaN where there is none."""
        found, names = self.examination, self._parameters
        if solution := found.solution:
            matrix = pd.DataFrame(solution.covariance(solution.coefficients)[0], names, names)
        elif found.mixed:  # a term that repeats others was left out of the fit
            fitted = [
                n for n in names if n in (*coefficients_in(found.prepared), *found.mixed.others)
            ]
            matrix = pd.DataFrame(found.mixed.covariance[0], fitted, fitted)
        else:
            matrix = pd.DataFrame(found.covariance, names, names, float)
        if found.cell.fitting is None:
            return matrix
        known = [name for name, se in zip(found.names, found.se, strict=True) if np.isfinite(se)]
        terms = [name for name in found.names if name not in found.cell.aims.hypotheses]
        return matrix.reindex(index=known, columns=known).reindex(index=terms, columns=terms)

    @property
    def modes(self) -> pd.DataFrame:
        """The other maxima found, highest first: mode, loglik, parameter, value."""
        names = self._parameters
        rows = [
            (number, loglik, *pair)
            for number, (theta, loglik) in enumerate(self.examination.other_modes, 1)
            for pair in zip(names, theta, strict=True)
        ]
        return pd.DataFrame(rows, columns=["mode", "loglik", "parameter", "value"])

    @property
    def iterates(self) -> pd.DataFrame:
        """Every climb, the winner first, with the status that it ended in."""
        names = self._parameters
        rows = [
            (path.start, step, loglik, path.status.name.lower(), *pair)  # type: ignore[attr-defined]
            for path in self.examination.paths
            for step, (theta, loglik) in enumerate(zip(path.theta, path.loglik, strict=True))
            for pair in zip(names, theta, strict=True)
        ]
        columns = ["start", "iterate", "loglik", "status", "parameter", "value"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def data(self) -> pd.DataFrame:
        """The observations that were fitted. An array with columns becomes x0, x1, …"""
        return pd.DataFrame({name: pd.Series(own) for name, own in self.data_columns.items()})

    @property
    def data_columns(self) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for role, [array] in vars(self.examination.data).items():
            array = np.atleast_1d(array)
            block = np.reshape(array, (len(array), prod(array.shape[1:])))
            numbered = [f"{role}{j}" for j in range(block.shape[1])]
            names = self.columns.get(role) or ([role] if array.ndim == 1 else numbered)
            columns |= zip(names, block.T, strict=True)
        return columns

    def figures(self) -> dict[str, "Figure"]:
        """Matplotlib figures, by the names of their files."""
        from simstudy.realdata.figures.kinds import plates  # seaborn takes seconds to import

        return {plate.name: plate.figure for plate in plates(self.examination, self.columns)}

    def write_tables(self, path: Path, *names: str) -> None:
        """fit.csv, the other maxima if there are any, and the tables named."""
        tables = {"fit": self.table} | {name: getattr(self, name) for name in ("modes", *names)}
        for name, table in tables.items():
            if len(table):
                write_atomically(path / f"{name}.csv", to_csv(table).encode())
        self.path = path

    def write_figures(self, path: Path) -> list[Path]:
        """Each figure as PNG and PDF. Gives the places of the former."""
        from simstudy.realdata.figures.kinds import pictures

        try:
            drawn = pictures(self.examination, self.columns)
        except Exception as error:
            raise StudyError(
                f"Drawing the figures failed ({type(error).__name__}: {error}). The tables are "
                f"safe in {path}, and report=false skips the figures."
            ) from error
        for picture in drawn:
            write_atomically(path / f"figures/{picture.name}.png", picture.png)
            write_atomically(path / f"figures/{picture.name}.pdf", picture.pdf)
        return [path / f"figures/{picture.name}.png" for picture in drawn]

    def __repr__(self) -> str:
        return printable("\n".join(text for text, _ in self.lines))
