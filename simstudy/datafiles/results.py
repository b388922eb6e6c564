"""Per-replicate results from another program, as the records of a study."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from simstudy.arrays import Array
from simstudy.datafiles.table import DataTable
from simstudy.errors import InputError
from simstudy.numerics.wald import wald_interval, wald_p_value
from simstudy.records import INFERENCE, WHOLE_VECTOR, CellRecord, Estimand, Replicates, Status

MOST_CELLS = 10_000
MOST_PARAMETERS = 1_000
BLANK = "(blank)"  # the name of a method or a parameter that has none


@dataclass(frozen=True)
class Roles:
    """Which column holds what."""

    estimate: str | None = None
    truth: str | float | None = None
    se: str | None = None
    low: str | None = None
    high: str | None = None
    df: str | float | None = None
    p_value: str | None = None
    null_value: float = 0
    method: str | None = None
    replicate: str | None = None
    parameter: str | None = None
    by: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        return [*(name for name in astuple(self) if isinstance(name, str)), *self.by]

    @property
    def number_columns(self) -> dict[str, str | float]:
        """By the field of `Replicates`, and `df`: a column's name, or one number for all rows."""
        names = "estimate", "truth", "se", "df", *INFERENCE
        return {name: given for name in names if (given := getattr(self, name)) is not None}


class ImportedResults:
    """It implements `records.Results`. Nothing in it depends on the order of the file's rows."""

    def __init__(self, table: DataTable, roles: Roles, level: float, taken: Collection[str]):
        """A `by` column whose name is `taken` gets the key by.NAME."""
        self._roles, self._level = roles, level
        self._table, self.left_out = _identified_rows(table, roles)
        self._method, self.methods = self._names(roles.method, roles.estimate or roles.p_value)
        self._parameter, self._parameters = self._names(
            roles.parameter, roles.estimate or WHOLE_VECTOR
        )
        self._values = _values(self._table, roles)
        self._add_wald_inference()
        # What a method never gives for a parameter is absent; what it gives at times is missed.
        self._given = {name: self._ever(values) for name, values in self._values.items()}
        self._is_test = self._given.get("p_value", False) & ~self._given["estimate"]
        result = np.where(self._is_test, self._values.get("p_value", nan), self._values["estimate"])
        self._has_result = np.isfinite(result)
        self._replicate = self._replicate_numbers()
        by = [_levels(self._table, name, None) for name in roles.by]
        self.key_names = {
            name: _key_name(name, values, taken)
            for name, (_, values) in zip(roles.by, by, strict=True)
        }
        codes = pd.DataFrame(dict(enumerate([self._method, *(column for column, _ in by)])))
        groups = codes.groupby(list(codes))
        if groups.ngroups > MOST_CELLS or len(self._parameters) > MOST_PARAMETERS:
            raise InputError(
                f"method= and by= make {groups.ngroups:,} cells of {len(self._parameters):,} "
                f"parameters; the limits are {MOST_CELLS:,} and {MOST_PARAMETERS:,}."
            )
        self._refuse_repeats(codes)
        self.absent = self._count_absent(codes) if roles.replicate else 0
        self.cells: list[CellRecord] = []
        self._rows: dict[int, Array] = {}
        for _, rows in sorted(groups.indices.items()):
            rows = rows[np.argsort(self._replicate[rows])]
            keys = {"estimator": str(self.methods[self._method[rows[0]]])}
            keys |= zip(self.key_names.values(), (v[c[rows[0]]] for c, v in by), strict=True)
            self.cells.append(self._record(keys, rows))
            self._rows[id(self.cells[-1])] = rows

    @property
    def blank_keys(self) -> dict[str, int]:
        """How many rows have a blank for their level, by column."""
        names = filter(None, (self._roles.method, self._roles.parameter, *self._roles.by))
        counts = {name: int((self._table.labels(name)[0] < 0).sum()) for name in names}
        return {name: count for name, count in counts.items() if count}

    @property
    def without_estimate(self) -> int:
        return int((~self._has_result & ~self._is_test).sum())

    def without(self, *names: str) -> int:
        """Rows that lack one of these values, although their method gives it elsewhere."""
        lacking = np.zeros(len(self._table), bool)
        for name in set(names) & set(self._values):
            lacking |= np.isnan(self._values[name]) & self._given[name]
        return int((lacking & (self._has_result | self._is_test)).sum())

    def read(self, cell: CellRecord) -> Replicates:
        rows = self._rows[id(cell)]
        replicate, row = np.unique(self._replicate[rows], return_inverse=True)
        parameters, column = np.unique(self._parameter[rows], return_inverse=True)
        fields: dict[str, Any] = {}
        for name, values in self._values.items():
            if name == "estimate" or self._given[name][rows].any():
                fields[name] = np.full((len(replicate), len(parameters)), nan)
                fields[name][row, column] = values[rows]
        varies = np.isnan([estimand.target for estimand in cell.estimands])
        if (truth := fields.pop("truth", None)) is not None and varies.any():
            fields["truth"] = np.where(varies, truth, nan)
        status = np.full(len(replicate), Status.ERROR, np.int8)
        status[row[self._has_result[rows]]] = Status.CONVERGED
        return Replicates(replicate, status, **fields)

    def _ever(self, values: Array) -> Array:
        """For each row: whether its method gives such a value for its parameter in any row."""
        if not np.isnan(values).any():
            return np.ones(len(values), bool)
        pair = self._method * len(self._parameters) + self._parameter
        return np.asarray(np.bincount(pair, ~np.isnan(values))[pair] > 0)

    def _add_wald_inference(self) -> None:
        """As in a study, an SE gives the interval and the p-value that a method doesn't."""
        values, df = self._values, self._values.pop("df", None)
        if "se" not in values:
            return
        if df is not None:
            df = np.where(self._ever(df), df, np.inf)
        estimate, se = values["estimate"], values["se"]
        with np.errstate(invalid="ignore"):
            low, high = wald_interval(estimate, se, self._level, df)
        p_value = wald_p_value(estimate, se, self._roles.null_value, df)
        for name, wald in zip(INFERENCE, (low, high, p_value), strict=True):
            own = values.get(name, wald)
            values[name] = np.where(self._ever(own), own, wald)

    def _record(self, keys: dict[str, Any], rows: Array) -> CellRecord:
        codes = self._parameter[rows]
        estimands = [self._estimand(rows[codes == code]) for code in np.unique(codes)]
        replicates = 1 + int(np.count_nonzero(np.diff(self._replicate[rows])))  # they are in order
        return CellRecord(keys, estimands, replicates, self._level, maximises_likelihood=False)

    def _estimand(self, rows: Array) -> Estimand:
        truth, first = self._values["truth"][rows], rows[0]
        return Estimand(
            str(self._parameters[self._parameter[first]]),
            float(truth[0]) if np.ptp(truth) == 0 else nan,
            null_value=None if np.isnan(truth).all() else self._roles.null_value,
            estimated=not self._is_test[first],
            lacks=[name for name in ("se", *INFERENCE) if not self._gives(name, first)],
        )

    def _gives(self, name: str, row: int) -> bool:
        return name in self._given and bool(self._given[name][row])

    def _names(self, column: str | None, default: str | None) -> tuple[Array, list[Any]]:
        if column is None:
            return np.zeros(len(self._table), int), [default]
        return _levels(self._table, column, BLANK)

    def _replicate_numbers(self) -> Array:
        """The file's own if they are whole. Without any, each row is apart, and none is paired."""
        if self._roles.replicate is None:
            return np.arange(len(self._table))
        codes, values = self._table.labels(self._roles.replicate)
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


def _levels(table: DataTable, name: str, blank: str | None) -> tuple[Array, list[Any]]:
    """As `DataTable.labels`, but a blank is the last level: stacked designs leave keys empty."""
    codes, values = table.labels(name)
    if (codes >= 0).all():
        return codes, values
    return np.where(codes < 0, len(values), codes), [*values, blank]


def _identified_rows(table: DataTable, roles: Roles) -> tuple[DataTable, int]:
    """The rows whose place in the study and true value are known, and how many aren't."""
    given = {}
    for name in filter(None, (roles.method, roles.parameter, roles.replicate, *roles.by)):
        codes, _ = table.labels(name)
        _refuse_merged_cells(table, name, codes)
        # A few rows without a method are damaged, while a method's worth of them are a method.
        are_few = 2 * (codes < 0).sum() < min(np.bincount(codes[codes >= 0]), default=0)
        if name == roles.replicate or (name not in roles.by and are_few):
            given[name] = codes >= 0
    if isinstance(roles.truth, str) and roles.estimate:
        given[roles.truth] = ~np.isnan(table.numbers(roles.truth))
        if roles.p_value:  # a test needs no true value
            has_p_value = ~np.isnan(table.numbers(roles.p_value))
            given[roles.truth] |= has_p_value & np.isnan(table.numbers(roles.estimate))
    kept = np.logical_and.reduce([np.ones(len(table), bool), *given.values()])
    if not kept.any():
        names = ", ".join(name for name, own in given.items() if not own.all())
        raise InputError(f"No row of {table.source} has a value in each of: {names}.")
    return table.select(kept), int((~kept).sum())


def _refuse_merged_cells(table: DataTable, name: str, codes: Array) -> None:
    """They leave a label in the first row of each block, and blanks that are no level."""
    [rows] = np.nonzero(codes >= 0)
    heads_blocks = len(rows) > 1 and rows[0] == 0 and np.diff(rows, append=len(codes)).min() > 2
    if heads_blocks and np.diff(codes[rows]).all():
        table.refuse(codes < 0, f"'{name}' is blank, as if merged with the cell above. Fill it in")


def _values(table: DataTable, roles: Roles) -> dict[str, Array]:
    """The fields of `Replicates` and `df`, a value for each row."""
    values = {
        field: table.numbers(given) if isinstance(given, str) else np.full(len(table), given, float)
        for field, given in ({"estimate": nan, "truth": nan} | roles.number_columns).items()
    }
    table.refuse(np.isinf(values["truth"]), "the true value is infinite")
    if "se" in values:
        table.refuse(values["se"] < 0, f"the standard error '{roles.se}' is negative")
    if "low" in values:
        table.refuse(values["low"] > values["high"], f"'{roles.low}' is above '{roles.high}'")
    if "df" in values:
        table.refuse(values["df"] <= 0, "the degrees of freedom are not positive")
    if "p_value" in values:
        outside = (values["p_value"] < 0) | (values["p_value"] > 1)
        table.refuse(outside, f"the p-value '{roles.p_value}' is not between 0 and 1")
    return values


def _key_name(name: str, values: Sequence[Any], taken: Collection[str]) -> str:
    """The key n means a sample size, so only positive numbers may go by it."""
    is_size = all(isinstance(value, int | float) and value > 0 for value in values)
    clashes = name in taken or name.partition(".")[0] == "estimator"
    return f"by.{name}" if clashes or (name == "n" and not is_size) else name
