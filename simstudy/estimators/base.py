"""The contract between an estimator and the rest of simstudy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.core import Likelihood
from simstudy.settings import Configurable


@dataclass(frozen=True)
class Fits:
    """What an estimator gives for R data sets. A test needs no `estimate`."""

    # (R, p), in the order of `likelihood.space.names`, or without a likelihood of the estimands
    estimate: Array = field(default_factory=lambda: np.empty(0))
    status: Array | None = None  # (R,) a Status; by default `error` where an estimate is NaN
    se: Array | None = None  # (R, p); a maximum's comes from the observed information instead
    names: Sequence[str] | None = None  # of the columns, if they are not all the parameters
    loglik: Array | None = None  # (R,)
    iterations: Array | None = None  # (R,)
    message: Array | None = None  # (R,) object: what user code raised
    peaks: Array | None = None  # (S, R, p) distinct maxima, the estimate first; NaN pads them
    peak_loglik: Array | None = None  # (S, R)
    rejected: Array | None = None  # (R, p) a higher maximum that the model calls spurious, or NaN
    rejected_loglik: Array | None = None  # (R,)
    # As in a `Result`, with arrays in place of numbers. A maximum's inference is made for it.
    df: Any = None
    interval: Any = None
    p_value: Any = None
    converged: Any = True
    intervals: Mapping[str, Any] | None = None
    p_values: Mapping[str, Any] | None = None
    extra: Mapping[str, Any] | None = None


class Estimator(Configurable):
    """A method, with its settings as frozen dataclass fields. It sees data, never true values."""

    # If so, intervals and test statistics follow from the likelihood, and N(0, I⁻¹) is predicted.
    maximises_likelihood: ClassVar[bool] = False

    def fit(self, likelihood: Likelihood, data: Named) -> Fits:
        """Fit every data set of the batch. Numerical failure is a status, never an exception.

        `likelihood` is None if the model has none. A `Result` of arrays, or a dict of them by
        estimand, may be returned too.
        """
        raise NotImplementedError

    def refusal(self, likelihood: Likelihood) -> str | None:
        """Why this method can't fit the model, if it can't."""
        return None

    def likelihood(self, full: Likelihood) -> Likelihood:
        """The likelihood that `fit` is given, and whose information it is judged by."""
        return full

    @property
    def code(self) -> Any:
        """The class or function that fits."""
        return type(self)

    def settings_in_force(self) -> dict[str, Any]:
        """The settings, also those left at their defaults."""
        return self.settings()

    def description(self) -> str:
        return self.summary()
