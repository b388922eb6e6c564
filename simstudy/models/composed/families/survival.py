"""Families for times to an event."""

from collections.abc import Mapping
from math import inf

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Size, Values
from simstudy.models.composed.families.base import TINY, Family, row_mean
from simstudy.models.composed.families.continuous import Normal
from simstudy.numerics.domains import Interval, NonNegative, Positive, Real


class Exponential(Family):
    parameters: Mapping[str, Interval] = {"eta": Real()}
    support: Interval = NonNegative()
    formula = r"h(t) = e^{\eta}"
    links = ("log",)

    @property
    def scale(self) -> str:
        return "hazard"

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return np.maximum(rng.standard_exponential(size) * np.exp(-theta.eta), TINY)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return theta.eta + self.logsf(data, theta)

    def logsf(self, data: Named, theta: Named) -> Array:
        return np.asarray(-data.y * np.exp(theta.eta))

    def rough(self, data: Named) -> Array:
        return _log_rate(data, data.y)


class Weibull(Exponential):
    parameters = {"eta": Real(), "shape": Positive(1)}
    support = Positive()
    formula = r"h(t) = \mathrm{shape} \cdot t^{\mathrm{shape} - 1} e^{\eta}"

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        log_time = (np.log(rng.standard_exponential(size)) - theta.eta) / theta.shape
        return np.asarray(np.maximum(np.exp(log_time), TINY))

    def logpdf(self, data: Named, theta: Named) -> Array:
        log_hazard = np.log(theta.shape) + _log_cumulative(data, theta) - np.log(data.y)
        return np.asarray(log_hazard + self.logsf(data, theta))

    def logsf(self, data: Named, theta: Named) -> Array:
        return -np.exp(_log_cumulative(data, theta))

    def rough(self, data: Named) -> Array:
        shape, longest = _shape(data), data.y.max(axis=1, keepdims=True)
        return np.asarray(_log_rate(data, (data.y / longest) ** shape) - shape * np.log(longest))

    def others(self, data: Named, spread: Array) -> Values:
        return {"shape": _shape(data)}


def _log_cumulative(data: Named, theta: Named) -> Array:
    return np.asarray(theta.eta + theta.shape * np.log(data.y))


def _log_rate(data: Named, exposure: Array) -> Array:
    events = np.maximum(row_mean(vars(data).get("event", np.ones((1, 1)))), 0.5 / data.y.shape[1])
    return np.asarray(np.log(events / row_mean(exposure)))


def _shape(data: Named) -> Array:
    """From the spread of the log times of the first few events."""
    logs = np.log(data.y[:, :256])
    seen = vars(data).get("event", np.ones((1, logs.shape[1])))[:, :256] * 1.0
    events = np.vecdot(seen, seen)
    logs -= (np.vecdot(seen, logs) / events)[:, None]
    guess = 1.2 / np.sqrt(np.vecdot(seen * logs, logs) / events)
    return np.where((events > 4) & (guess < inf), guess, 1)[:, None]


class Lognormal(Normal):
    support = Positive()
    formula = r"\log Y \sim N(\eta, \sigma^2)"

    @property
    def scale(self) -> str:
        return "log time"

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return np.exp(super().sample(rng, theta, size))

    def logpdf(self, data: Named, theta: Named) -> Array:
        return super().logpdf(Named(y=np.log(data.y)), theta) - np.log(data.y)

    def logsf(self, data: Named, theta: Named) -> Array:
        return super().logsf(Named(y=np.log(data.y)), theta)

    def rough(self, data: Named) -> Array:
        return np.log(data.y)
