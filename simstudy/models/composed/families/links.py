"""The links between a predictor and a probability."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from simstudy.arrays import Array


@dataclass(frozen=True)
class Link:
    """A distribution function that turns eta into a probability."""

    cdf: Callable[[Array], Array]
    quantile: Callable[[Array], Array]
    log_cdf: Callable[[Array], Array]
    log_sf: Callable[[Array], Array] | None = None  # None if the law is symmetric

    def log_chance(self, eta: Array, success: Any) -> Array:
        if self.log_sf is None:
            return self.log_cdf((2 * success - 1) * eta)
        return np.where(success == 1, self.log_cdf(eta), self.log_sf(eta))


def log_one_less_exp(x: Array) -> Array:
    return np.asarray(np.log(-np.expm1(x)))


def logistic(eta: Array) -> Array:
    """Several times as quick as SciPy's `expit`, which takes one number at a time."""
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-eta)))


def _logit(p: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.divide(p, 1 - p)))


LINKS = {
    "logit": Link(logistic, _logit, special.log_expit),
    "probit": Link(special.ndtr, special.ndtri, special.log_ndtr),
    "cloglog": Link(
        lambda eta: -np.expm1(-np.exp(eta)),
        lambda p: np.log(-np.log1p(-p)),
        lambda eta: log_one_less_exp(-np.exp(np.minimum(eta, 6.0))),
        lambda eta: -np.exp(eta),
    ),
}
