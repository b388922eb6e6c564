"""What a study stores: all that analysis and report know about it.

Nothing here refers to a model or an estimator, so results from other programs fit too.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum, StrEnum
from typing import Any, Literal, Protocol, Self

import numpy as np

from simstudy.arrays import Array

WHOLE_VECTOR = "all"  # the `parameter` of an unnamed test, and of what concerns all parameters
SEPARATION = "separation by"  # begins the message of a fit whose terms run to infinity
INFERENCE = ("low", "high", "p_value")  # what a kind gives, in the columns KIND_low, …


class Status(IntEnum):
    """How a fit ended. Files hold the name in lower case."""

    CONVERGED = 0  # an interior maximum
    BOUNDARY = 1  # a maximum on the edge of the parameter space
    ITERATION_LIMIT = 2  # stopped early; the last iterate is kept but is no estimate
    SINGULAR = 3  # a flat direction or a saddle; only estimable quantities are kept
    NO_MAXIMUM = 4  # the likelihood is unbounded, or grows towards infinity
    ERROR = 5  # user code raised, crashed or gave no number
    TIMEOUT = 6  # user code ran for longer than `timeout`


class Assumption(StrEnum):
    """What the theorem on asymptotic normality assumes."""

    IDENTIFIABILITY = "identifiability"
    NONSINGULAR = "a nonsingular information"
    FIXED_SUPPORT = "fixed support"
    SMOOTHNESS = "smoothness"
    INTERIOR = "an interior true value"
    FIXED_DIMENSION = "a fixed number of parameters"
    RIGHT_MODEL = "the right model"


@dataclass(frozen=True)
class Limit:
    """A limit law that is not normal: n**rate · (estimate − target) / scale → distribution."""

    distribution: str  # a scipy.stats family without shape parameters
    rate: float
    scale: float  # negative if the estimate falls short


@dataclass(frozen=True)
class Estimand:
    """One reported quantity, or a test, with what theory says about it at the cell's n."""

    name: str
    target: float  # NaN for a test, and where each replicate has a `truth` of its own
    variance: float | None = None  # I⁻¹/n or, with `assume`, the sandwich over n
    variance_mcse: float = 0.0  # above 0 where the information was simulated
    target_mcse: float = 0.0  # above 0 where a pseudo-true value was simulated
    model_variance: float | None = None  # what the squared Wald SE tends to
    second_order: float | None = None  # Cox and Snell's bias of the MLE
    derived: bool = False  # a function of the parameters
    limit: Limit | None = None
    pseudo_true: bool = False  # the target is only what a wrong model's fit tends to
    tends_to: float | None = None  # the centre of the law, where that is not the target
    null_value: float | None = None  # what p-values test; None for a test, or outside the domain
    estimated: bool = True  # false for a test, and for an interval that comes without an estimate
    lacks: Sequence[str] = field(default_factory=list)  # columns given only for other estimands
    definition: str = ""  # how the study declared it, in words
    power: float | None = None  # of a joint test, by the noncentral χ² or F
    df: int | None = None  # of Wald's test, where that is t or F


@dataclass(frozen=True)
class CellRecord:
    """One model, estimator and n, with its targets and reference law."""

    keys: Mapping[str, Any]  # model, estimator, n, then the other swept keys
    estimands: Sequence[Estimand]
    replicates: int  # as planned; a partial study holds fewer
    level: float = 0.95
    covariance: Sequence[Sequence[float]] | None = None  # of the estimands that aren't derived
    no_law: str = ""  # a sentence on why there is no N(0, I⁻¹) to compare with
    maximises_likelihood: bool = True  # if not, the law is a yardstick and no prediction
    misspecified: bool = False
    broken: Mapping[str, str] = field(default_factory=dict)  # Assumption → a sentence on how
    other_mode: str = "lie on another mode"  # completes "1% of fits …"
    model_summary: str = ""
    model_formula: str = ""  # LaTeX
    model_values: Mapping[str, Any] = field(default_factory=dict)  # true values and settings
    known: Sequence[str] = ()
    assumed_summary: str = ""
    estimator_summary: str = ""
    estimator_settings: Mapping[str, Any] = field(default_factory=dict)
    kinds: Sequence[str] = field(default_factory=list)  # of inference
    extras: Sequence[str] = field(default_factory=list)  # the names of other numbers that fits give
    notices: Sequence[str] = field(default_factory=list)  # doubts that the trial fits raised
    coverage_only: bool = False  # as in the trial of a remedy: limits needn't be found
    centre: Sequence[float] | None = None  # what a likelihood's parameters tend to, all of them
    omitted: Sequence[str] = field(default_factory=list)  # true terms that the fit leaves out
    events: Mapping[str, float] | None = None  # a data set's `expected`, `terms` and `censored`
    levels: Mapping[str, Sequence[Any]] | None = None  # of a formula's factors in a function's data
    uneven: bool = False  # whether the data sets that a formula reads differ in their rows
    runs_user_code: bool = False  # so fits without a `warning` are known to have given none


@dataclass(frozen=True)
class Replicates:
    """The fits of one cell, in order of replicate: R rows, and a column for each of q estimands.

    NaN stands for a value that this fit doesn't have. A field that the estimator never gives is
    None; one that is all NaN could have been given and wasn't, which counts as a miss.
    """

    replicate: Array  # (R,) counted from 0
    status: Array  # (R,) int8, a Status
    estimate: Array  # (R, q)
    se: Array | None = None  # (R, q)
    low: Array | None = None  # (R, q) interval limits at the cell's level
    high: Array | None = None  # (R, q)
    p_value: Array | None = None  # (R, q)
    truth: Array | None = None  # (R, q) where each replicate has its own; NaN for the others
    sandwich_se: Array | None = None  # (R, q)
    linear_error: Array | None = None  # (R, q) I⁻¹·score(θ)/n; regular, correct models only
    profile_statistic: Array | None = None  # (R, q) the profile deviance at each true parameter
    loglik: Array | None = None  # (R,)
    iterations: Array | None = None  # (R,) int32
    wald_statistic: Array | None = None  # (R,) of the whole target vector, as the next two
    lr_statistic: Array | None = None  # (R,)
    score_statistic: Array | None = None  # (R,)
    modes: Array | None = None  # (R,) int8, distinct maxima found
    on_other_mode: Array | None = None  # (R,) bool, not the maximum that belongs to the target
    peak_rejected: Array | None = None  # (R,) bool, the model called a higher maximum spurious
    message: Array | None = None  # (R,) object, what user code raised, else None
    warning: Array | None = None  # (R,) object, what it warned of, a line each, else None
    further: Mapping[str, Array] = field(default_factory=dict)  # (R, q): KIND_low, …, and extras

    @classmethod
    def of(cls, columns: Mapping[str, Array]) -> Self:
        """The inverse of `columns`."""
        further = {name: values for name, values in columns.items() if name not in FIT_FIELDS}
        own = {name: values for name, values in columns.items() if name in FIT_FIELDS}
        return cls(**own, further=further)

    @property
    def columns(self) -> dict[str, Array]:
        """Every array that is given, by the name of its column in the tables."""
        own = {name: values for name in FIT_FIELDS if (values := getattr(self, name)) is not None}
        return own | dict(self.further)

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(kind_in, self.further))))

    @property
    def extras(self) -> list[str]:
        return [name for name in self.further if not kind_in(name)]

    def given(self, name: str, estimand: Estimand, column: int) -> Array | None:
        """(R,): an estimand's part of a column, or None if its estimator never gives that."""
        values = self.further.get(name, getattr(self, name) if name in FIT_FIELDS else None)
        if values is None or values.ndim == 1:
            return values
        own: Array = values[:, column]
        return None if name in estimand.lacks and np.isnan(own).all() else own

    def counting(self, estimand: Estimand, column: int) -> Array:
        """(R,): the fits that did not fail for an estimand."""
        if estimand.estimated:
            return self.has_estimate[:, column]
        is_tested = False if self.p_value is None else np.isfinite(self.p_value[:, column])
        return np.asarray(
            (self.status <= Status.BOUNDARY) | ((self.status == Status.SINGULAR) & is_tested)
        )

    def take(self, rows: Array | slice) -> Self:
        return self.of({name: values[rows] for name, values in self.columns.items()})

    @property
    def has_estimate(self) -> Array:
        """(R, q): which values count as estimates."""
        counts = (self.status <= int(Status.BOUNDARY)) | (self.status == int(Status.SINGULAR))
        usable: Array = counts[:, None] & np.isfinite(self.estimate)
        return usable

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Stack parts of one cell. A field that only some parts have is empty in the others."""
        return cls.gather(parts, sum(len(part.status) for part in parts))

    @classmethod
    def gather(cls, parts: Iterable[Self], count: int, order: Literal["C", "F"] = "C") -> Self:
        """As `join`, for `count` replicates whose parts needn't all be in memory at once."""
        columns: dict[str, Any] = {}
        start = 0
        for part in parts:
            given, stop = part.columns, start + len(part.status)
            for name, values in given.items():
                if name not in columns:
                    columns[name] = np.empty((count, *values.shape[1:]), values.dtype, order)
                    columns[name][:start] = _missing(values)
            for name, values in columns.items():
                values[start:stop] = given.get(name, _missing(values))
            start = stop
        return cls.of(columns)


def _missing(values: Array) -> float | None:
    return {"f": np.nan, "O": None}.get(values.dtype.kind, 0)


FIT_FIELDS = tuple(each.name for each in fields(Replicates) if each.name != "further")


def kind_columns(kind: str) -> list[str]:
    return [f"{kind}_{name}" for name in INFERENCE]


def kind_in(column: str) -> str:
    """The kind of inference that a column belongs to, if any."""
    ending = next((f"_{name}" for name in INFERENCE if column.endswith(f"_{name}")), column)
    return column.removesuffix(ending)


# The numbers of a probe's row; the rest are its keys. `used` is NaN if no replicates are behind it.
PROBE_NUMBERS = ("value", "mcse", "theory", "used", "low", "high")


@dataclass(frozen=True)
class ProbeRecord:
    """The rows that one probe gave for one model at one set of true values."""

    probe: str  # its label
    summary: str
    keys: Mapping[str, Any]  # model, then the swept keys
    model_values: Mapping[str, Any]
    rows: Sequence[dict[str, Any]]  # each with `quantity`, PROBE_NUMBERS and keys of its own


class Results(Protocol):
    """Where analysis gets its input, one cell at a time: a study's folder or a user's file."""

    @property
    def cells(self) -> Sequence[CellRecord]: ...

    def read(self, cell: CellRecord) -> Replicates: ...
