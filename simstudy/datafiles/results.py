"""Per-replicate results from another program, as the records of a study."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from simstudy.arrays import Array
from simstudy.datafiles.table import DataTable
from simstudy.errors import InputError
from simstudy.records import CellRecord, Estimand, Replicates, Status, VaryingTruth

MOST_CELLS = 10_000
MOST_PARAMETERS = 1_000


@dataclass(frozen=True)
class Layout:
    """Which column holds what."""

    estimate: str
    truth: str | float
    se: str | None = None
    low: str | None = None
    high: str | None = None
    df: str | float | None = None
    method: str | None = None
    replicate: str | None = None
    parameter: str | None = None
    by: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        return [*(name for name in astuple(self) if isinstance(name, str)), *self.by]


class ImportedResults:
    """It implements `records.Results`. Nothing in it depends on the order of the file's rows."""

    def __init__(self, table: DataTable, layout: Layout, level: float, taken: Collection[str]):
        """A `by` column whose name is `taken` gets the key by.NAME."""
        self._layout, self._level = layout, level
        self._table, self.left_out = _identified_rows(table, layout)
        self._values = _values(self._table, layout, level)
        self._method, self.methods = self._labels(layout.method, layout.estimate)
        self._parameter, self._parameters = self._labels(layout.parameter, layout.estimate)
        self._replicate = self._replicate_numbers()
        by = [self._labels(name) for name in layout.by]
        names = [_key_name(n, values, taken) for n, (_, values) in zip(layout.by, by, strict=True)]
        codes = pd.DataFrame(dict(enumerate([self._method, *(column for column, _ in by)])))
        groups = codes.groupby(list(codes))
        if groups.ngroups > MOST_CELLS or len(self._parameters) > MOST_PARAMETERS:
            raise InputError(
                f"method= and by= make {groups.ngroups:,} cells of {len(self._parameters):,} "
                f"parameters; the limits are {MOST_CELLS:,} and {MOST_PARAMETERS:,}."
            )
        self._refuse_repeats(codes)
        self.absent = self._count_absent(codes) if layout.replicate else 0
        self.cells: list[CellRecord] = []
        self._rows: dict[int, Array] = {}
        for _, rows in sorted(groups.indices.items()):
            rows = rows[np.argsort(self._replicate[rows])]
            keys = {"estimator": str(self.methods[self._method[rows[0]]])}
            keys |= {n: values[c[rows[0]]] for n, (c, values) in zip(names, by, strict=True)}
            self.cells.append(self._record(keys, rows))
            self._rows[id(self.cells[-1])] = rows
        # What a method never gives is absent; what it gives at times is missed at others.
        self._gives = {
            name: set(self._method[~np.isnan(values)].tolist())
            for name, values in self._values.items()
        }

    @property
    def without_estimate(self) -> int:
        return int((~np.isfinite(self._values["estimate"])).sum())

    @property
    def without_interval(self) -> int:
        """Estimates that have none, of methods that give intervals elsewhere."""
        ends = ("low", "high") if "low" in self._values else {"se"} & set(self._values)
        lacking = np.zeros(len(self._method), bool)
        for name in ends:
            lacking |= np.isnan(self._values[name]) & np.isin(self._method, list(self._gives[name]))
        return int((lacking & np.isfinite(self._values["estimate"])).sum())

    def read(self, cell: CellRecord) -> Replicates:
        rows = self._rows[id(cell)]
        replicate, row = np.unique(self._replicate[rows], return_inverse=True)
        parameters, column = np.unique(self._parameter[rows], return_inverse=True)
        fields: dict[str, Any] = {}
        for name, values in self._values.items():
            if name == "estimate" or self._method[rows[0]] in self._gives[name]:
                fields[name] = np.full((len(replicate), len(parameters)), np.nan)
                fields[name][row, column] = values[rows]
        fitted = np.isfinite(fields["estimate"]).any(axis=1)
        status = np.where(fitted, Status.CONVERGED, Status.ERROR).astype(np.int8)
        return VaryingTruth(replicate, status, **fields)

    def _record(self, keys: dict[str, Any], rows: Array) -> CellRecord:
        estimands = []
        for code in np.unique(self._parameter[rows]):
            truth = self._values["truth"][rows[self._parameter[rows] == code]]
            target = truth.mean() if np.ptp(truth) else truth[0]
            estimands.append(Estimand(str(self._parameters[code]), float(target)))
        replicates = len(np.unique(self._replicate[rows]))
        return CellRecord(keys, estimands, replicates, self._level, maximises_likelihood=False)

    def _labels(self, name: str | None, default: str = "") -> tuple[Array, list[Any]]:
        if name is None:
            return np.zeros(len(self._table), int), [default]
        return self._table.labels(name)

    def _replicate_numbers(self) -> Array:
        """The file's own if they are whole. Without any, each row is apart, and none is paired."""
        if self._layout.replicate is None:
            return np.arange(len(self._table))
        codes, values = self._table.labels(self._layout.replicate)
        return np.array(values)[codes] if all(isinstance(x, int) for x in values) else codes

    def _count_absent(self, codes: pd.DataFrame) -> int:
        """How many more fits there would be if a scenario's methods all had the same replicates."""
        fits = codes.assign(replicate=self._replicate, scenario=0).drop_duplicates()
        scenarios = fits.groupby([*codes.columns[1:], "scenario"])
        return int((scenarios[0].nunique() * scenarios["replicate"].nunique()).sum() - len(fits))

    def _refuse_repeats(self, codes: pd.DataFrame) -> None:
        identity = codes.assign(parameter=self._parameter, replicate=self._replicate)
        repeated = identity.duplicated().to_numpy()
        if repeated.any():
            first = (identity == identity.iloc[repeated.argmax()]).all(axis=1).to_numpy().argmax()
            self._table.refuse(
                repeated,
                f"a replicate is repeated: it is also in row {self._table.cells.index[first]}. "
                "If a column tells the two apart, name it in method=, by= or parameter=",
            )


def _identified_rows(table: DataTable, layout: Layout) -> tuple[DataTable, int]:
    """The rows whose place in the study and true value are known, and how many aren't."""
    labels = filter(None, (layout.method, layout.replicate, layout.parameter, *layout.by))
    given = {name: table.labels(name)[0] >= 0 for name in labels}
    if isinstance(layout.truth, str):
        given[layout.truth] = ~np.isnan(table.numbers(layout.truth))
    kept = np.logical_and.reduce([np.ones(len(table), bool), *given.values()])
    if not kept.any():
        names = ", ".join(name for name, own in given.items() if not own.all())
        raise InputError(f"No row of {table.source} has a value in each of: {names}.")
    return table.select(kept), int((~kept).sum())


def _values(table: DataTable, layout: Layout, level: float) -> dict[str, Array]:
    """The fields of `Replicates`, a value for each row."""
    values = {
        field: table.numbers(given) if isinstance(given, str) else np.full(len(table), given)
        for field in ("estimate", "truth", "se", "low", "high", "df")
        if (given := getattr(layout, field)) is not None
    }
    table.refuse(np.isinf(values["truth"]), "the true value is infinite")
    if "se" in values:
        table.refuse(values["se"] < 0, f"the standard error '{layout.se}' is negative")
    if "low" in values:
        table.refuse(values["low"] > values["high"], f"'{layout.low}' is above '{layout.high}'")
    if "df" in values:
        df = values.pop("df")
        table.refuse(df <= 0, "the degrees of freedom are not positive")
        with np.errstate(invalid="ignore"):
            reach = special.stdtrit(np.minimum(df, 1e15), (1 + level) / 2) * values["se"]
            values |= {"low": values["estimate"] - reach, "high": values["estimate"] + reach}
    return values


def _key_name(name: str, values: Sequence[Any], taken: Collection[str]) -> str:
    """The key n means a sample size, so only positive numbers may go by it."""
    is_size = all(not isinstance(value, str) and value > 0 for value in values)
    clashes = name in taken or name.partition(".")[0] == "estimator"
    return f"by.{name}" if clashes or (name == "n" and not is_size) else name
