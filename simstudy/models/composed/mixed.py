"""Any family, with normal random effects in the predictor of its first parameter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add, mul
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError
from simstudy.formulas.clusters import Clusters, cluster_codes
from simstudy.formulas.effects import Effects
from simstudy.formulas.parsing import INTERCEPT
from simstudy.formulas.prepared import CLUSTER, effect_name
from simstudy.models.base import Values
from simstudy.models.composed.predicted import Predicted
from simstudy.models.composed.wrappers import responses
from simstudy.numerics.domains import Interval, Real

SD = "sd_Intercept"
PRESENT = "is present"  # false in the rows that only pad a cluster


@dataclass(frozen=True)
class Shifted(Predicted):
    """The rows of one cluster. Its own intercept takes the place of their SD, as last parameter."""

    @property
    def parameters(self) -> Mapping[str, Interval]:
        return {**super().parameters, SD: Real(0)}

    def logpdf(self, data: Named, theta: Named) -> Array:
        linked = self.linked(data, theta, self.predictor(data, theta) + vars(theta)[SD])
        return np.where(vars(data)[PRESENT], self.inner.logpdf(data, linked), 0)


@dataclass(frozen=True, kw_only=True)
class Mixed(Predicted):
    """Its independent units are the clusters, so a row has no density of its own."""

    effects: Effects

    @property
    def parameters(self) -> Mapping[str, Interval]:
        return {**super().parameters, **self.effects.parameters}

    @property
    def design(self) -> Sequence[str]:  # type: ignore[override]
        return (*super().design, CLUSTER, *map(effect_name, self.effects.names))

    @property
    def conditional(self) -> Predicted:
        """The model of the rows, given effects of 0."""
        return self._of_rows[0]

    @property
    def shifted(self) -> Predicted:
        return self._of_rows[1]

    @cached_property
    def _of_rows(self) -> list[Predicted]:
        """Made once, as what is compiled for a model lives as long as that does."""
        parts = self.inner, self.coefficients, self.offsets, self.ill_conditioned
        return [Predicted(*parts), Shifted(*parts)]

    def logpdf(self, data: Named, theta: Named) -> Array:
        raise InputError("With random effects the rows are dependent, and have no density each.")

    def given_effects(
        self,
        data: Named,
        theta: Named,
        standard: Sequence[Array] | Array,
        clusters: Clusters | None = None,
    ) -> Named:
        """The family's parameters, from independent standard normals for each row or cluster."""
        eta: Any = self.predictor(data, theta)
        for name, shares in zip(self.effects.names, self.effects.factor(vars(theta)), strict=True):
            effect = reduce(add, map(mul, shares, standard))
            effect = clusters.spread(effect) if clusters else effect
            eta = eta + (effect if name == INTERCEPT else effect * vars(data)[effect_name(name)])
        return self.linked(data, theta, eta)

    def sample_given(self, rng: np.random.Generator, theta: Named, design: Named) -> Values:
        clusters = Clusters(cluster_codes(design.cluster))
        drawn = rng.standard_normal((len(self.effects.names), len(design.cluster), clusters.count))
        return responses(
            self.inner, rng, self.given_effects(design, theta, drawn, clusters), design
        )
