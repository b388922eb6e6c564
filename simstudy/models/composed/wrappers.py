"""Models that are made from another, and so serve every family, a user's too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named, by_name, shape_of
from simstudy.formulas.reading import LIMIT
from simstudy.models.base import Model, Size, Values
from simstudy.models.composed.covariates import EachOwn, Law
from simstudy.numerics.domains import Interval


@dataclass(frozen=True)
class Wrapper(Model):
    """By itself it changes nothing. It draws responses only for a given design."""

    inner: Model

    @property
    def family(self) -> Model:
        return self.inner.family if isinstance(self.inner, Wrapper) else self.inner

    @property
    def parameters(self) -> Mapping[str, Interval]:
        return self.inner.parameters

    @property
    def support(self) -> Interval | None:
        return self.inner.support

    @property
    def design(self) -> Sequence[str]:  # type: ignore[override]
        return self.inner.design

    def sample_given(self, rng: np.random.Generator, theta: Named, design: Named) -> Values:
        return responses(self.inner, rng, theta, design)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return self.inner.logpdf(data, theta)

    def guaranteed(self, quality: Any) -> bool:
        return self.inner.guaranteed(quality) if quality == "regular" else quality != "unimodal"

    def classes(self) -> tuple[type, ...]:
        return type(self), *self.inner.classes()

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"inner": [type(self.inner).__name__, self.inner.settings()]}


@dataclass(frozen=True)
class Censored(Wrapper):
    """Where `event` is 0, only a lower limit of the response is seen."""

    limit: Law | None = None  # None where its law is unknown, as for real data

    @property
    def design(self) -> Sequence[str]:  # type: ignore[override]
        return (*self.inner.design, *([LIMIT] if self.limit == EachOwn() else []))

    def sample_given(self, rng: np.random.Generator, theta: Named, design: Named) -> Values:
        y = super().sample_given(rng, theta, design)["y"]
        if self.limit is None:
            return {"y": y}
        limits = design.limit if self.limit == EachOwn() else self.limit.draw(rng, y.shape)
        return {"y": np.minimum(y, limits), "event": (y <= limits).astype(int)}

    def logpdf(self, data: Named, theta: Named) -> Array:
        seen, beyond = self.inner.logpdf(data, theta), self.inner.logsf(data, theta)
        return np.where(data.event == 1, seen, beyond)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"limit": repr(self.limit)}


@dataclass(frozen=True)
class Weighted(Wrapper):
    """`weights` multiply each observation's log density."""

    @property
    def design(self) -> Sequence[str]:  # type: ignore[override]
        return (*self.inner.design, "weights")

    def logpdf(self, data: Named, theta: Named) -> Array:
        return data.weights * self.inner.logpdf(data, theta)


def responses(model: Model, rng: np.random.Generator, theta: Named, design: Named) -> Values:
    """Draws from a family, whose parameters may have a value for each row of the design."""
    size: Size = shape_of(design)
    is_given = isinstance(model, Wrapper) or model.design
    drawn = model.sample_given(rng, theta, design) if is_given else model.sample(rng, theta, size)
    return by_name(drawn)
