"""What a study stores: all that analysis and report know about it.

Nothing here refers to a model or an estimator, so results from other programs fit too.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Any, Protocol, Self

import numpy as np

from simstudy.arrays import Array


class Status(IntEnum):
    """How a fit ended. Files hold the name in lower case."""

    CONVERGED = 0  # an interior maximum
    BOUNDARY = 1  # a maximum on the edge of the parameter space
    ITERATION_LIMIT = 2  # stopped early; the last iterate is kept but is no estimate
    SINGULAR = 3  # a flat direction or a saddle; only estimable quantities are kept
    NO_MAXIMUM = 4  # the likelihood is unbounded, or grows towards infinity
    ERROR = 5  # user code raised, or gave no number


class Assumption(StrEnum):
    """What the theorem on asymptotic normality assumes."""

    IDENTIFIABILITY = "identifiability"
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
    """One reported quantity, with what theory says about its estimate at the cell's n."""

    name: str
    target: float  # the true value or, with `assume`, the pseudo-true one
    variance: float | None = None  # I⁻¹/n or, with `assume`, the sandwich over n
    variance_mcse: float = 0.0  # above 0 where the information was simulated
    target_mcse: float = 0.0  # above 0 where a pseudo-true value was simulated
    model_variance: float | None = None  # what the squared Wald SE tends to
    derived: bool = False  # a function of the parameters
    limit: Limit | None = None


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
    message: Array | None = None  # (R,) object, what user code raised, else None

    @property
    def has_estimate(self) -> Array:
        """(R, q): which values count as estimates."""
        counts = np.isin(self.status, (Status.CONVERGED, Status.BOUNDARY, Status.SINGULAR))
        usable: Array = counts[:, None] & np.isfinite(self.estimate)
        return usable

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Stack parts of one cell. A field that only some parts have is empty in the others."""
        return cls.gather(parts, sum(len(part.status) for part in parts))

    @classmethod
    def gather(cls, parts: Iterable[Self], count: int) -> Self:
        """As `join`, for `count` replicates whose parts needn't all be in memory at once."""
        columns: dict[str, Any] = {}
        start = 0
        for part in parts:
            for name, values in vars(part).items():
                if values is not None:
                    if name not in columns:
                        empty = {"f": np.nan, "O": None}.get(values.dtype.kind, 0)
                        columns[name] = np.full((count, *values.shape[1:]), empty, values.dtype)
                    columns[name][start : start + len(values)] = values
            start += len(part.status)
        return cls(**columns)


@dataclass(frozen=True)
class VaryingTruth(Replicates):
    """Fits from another program in which each replicate has a true value of its own."""

    truth: Array | None = None  # (R, q)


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
