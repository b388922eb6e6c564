"""A regression as a generator: covariates, a formula, a family and perhaps censoring.

Its data are named columns, with factors as labels. The density is that of `composed.Predicted` on
the design that the formula makes of them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.models.base import Model, Size, Values
from simstudy.models.composed.building import parts_of
from simstudy.models.composed.covariates import Covariate
from simstudy.models.composed.fitting import Fitting
from simstudy.models.composed.groups import Groups
from simstudy.models.composed.predicted import Predicted
from simstudy.numerics.domains import Interval


@dataclass(frozen=True, eq=False)
class Regression(Model):
    """A response whose law depends on covariates through a formula."""

    fitting: Fitting  # of the true model to its own data
    covariates: Sequence[Covariate]  # those that are drawn
    keys: Mapping[str, Any]  # the settings, in one spelling
    given: Named | None = None  # the columns of a design's file, for the scenario to hold fixed
    notes: Sequence[str] = ()  # on the rows of that file
    groups: Groups | None = None  # if so, n counts them

    @classmethod
    def split_values(cls, values: Values) -> tuple[dict[str, Any], dict[str, Any]]:
        return parts_of(values)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], prefix: str) -> Self:
        return cls(**settings)

    def settings(self) -> dict[str, Any]:
        return dict(self.keys)

    @cached_property
    def predicted(self) -> Predicted:
        return self.fitting.model()

    @property
    def response(self) -> str:
        return self.fitting.reader.response.name

    @property
    def formula(self) -> str:  # type: ignore[override]
        law = self.predicted.family.formula
        effects = r" + z^{\top}b, \quad b \sim N(0, D)" if self.fitting.reader.group else ""
        return rf"{law}, \quad \eta = x^{{\top}}\beta{effects}" if r"\eta" in law else law

    @property
    def parameters(self) -> Mapping[str, Interval]:
        return self.predicted.parameters

    @property
    def support(self) -> Interval | None:
        return self.predicted.support if self.response == "y" else None

    @property
    def design(self) -> Sequence[str]:  # type: ignore[override]
        return self.fitting.covariates or ()

    def classes(self) -> tuple[type, ...]:
        return type(self), *self.predicted.family.classes()

    def guaranteed(self, quality: Any) -> bool:
        return self.predicted.guaranteed(quality)

    def problems(self, theta: Named, free: Collection[str]) -> Sequence[str]:
        return self.predicted.family.problems(theta, free) if self.predicted.cuts else ()

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Values:
        if self.groups:
            labels = {self.groups.column: self.groups.labels(rng, size)}
            return self.sample_given(rng, theta, Named(**labels))
        return self._drawn(rng, theta, size, {})

    def sample_given(self, rng: np.random.Generator, theta: Named, design: Named) -> Values:
        return self._drawn(rng, theta, shape_of(design), vars(design))

    def logpdf(self, data: Named, theta: Named) -> Array:
        return self.predicted.logpdf(self.fitting.reader.prepared(vars(data)), theta)

    def drawn_covariates(
        self, rng: np.random.Generator, size: Size, given: Mapping[str, Array]
    ) -> dict[str, Array]:
        """With those that are `given`, among which are the labels of any groups."""
        return self._covariates(rng, size, given)[0]

    def _covariates(
        self, rng: np.random.Generator, size: Size, given: Mapping[str, Array]
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Also gives the level numbers of those whose labels needn't be read."""
        columns, groups = dict(given), self.groups
        numbered: dict[str, Array] = {}
        for covariate in self.covariates:
            if set(covariate.columns) <= set(given):
                continue
            if groups:
                columns |= groups.drawn(covariate, rng, given[groups.column])
                continue
            columns |= covariate.named(values := covariate.values(rng, size))
            if covariate.levels and given.keys().isdisjoint(covariate.columns):
                numbered |= covariate.numbered(values)
        return columns | dict(given), numbered

    def _drawn(
        self, rng: np.random.Generator, theta: Named, size: Size, given: Mapping[str, Array]
    ) -> Values:
        columns, numbered = self._covariates(rng, size, given)
        design = self.fitting.reader.design_arrays(columns | numbered, size)
        drawn = dict(self.predicted.sample_given(rng, theta, design))
        return {self.response: drawn.pop("y"), **columns, **drawn}
