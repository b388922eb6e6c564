"""From a formula's prepared data to the fits of a linear mixed model or a meta-analysis."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.errors import InputError
from simstudy.estimators.base import Estimator, Fits
from simstudy.estimators.formula import FitsFamily
from simstudy.estimators.mle import MLE
from simstudy.estimators.neyman_scott import NeymanScott
from simstudy.formulas.clusters import Clusters, by_cluster_count
from simstudy.formulas.effects import Effects
from simstudy.formulas.parsing import INTERCEPT
from simstudy.formulas.prepared import array_name, coefficients_in, effect_name
from simstudy.likelihood.core import Likelihood
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.moments import at_variance
from simstudy.mixed.reduction import Design
from simstudy.models.base import Model
from simstudy.models.composed.fitting import Fitting
from simstudy.models.composed.mixed import Mixed

Solver = Callable[[Design], MixedFit]
STUDIES = Effects((INTERCEPT,), (range(1),))
UNUSED = ("start", "starts", "max_iterations")  # settings of the general climb


@dataclass(frozen=True)
class FitsMixed(FitsFamily):
    """An estimator for these models alone."""

    maximises_likelihood = True  # or does as well for the coefficients, as n grows
    by_moments: ClassVar[bool] = False
    needs: ClassVar[str] = "it needs model=meta_analysis, or a formula and the column `variance`"

    inference: tuple[str, ...] | None = None

    def solve(self, design: Design) -> MixedFit:
        raise NotImplementedError

    def fit(self, likelihood: Likelihood, data: Named) -> Fits:
        raise InputError(f"{type(self).__name__} fits a formula's data: use `run` or `fit`.")

    def suits(self, fitting: Fitting | None) -> bool:
        return fitting is not None and fitting.is_meta_analysis


@dataclass(frozen=True)
class MixedModel:
    """What an estimator makes of a fitting that `is_linear_mixed` or `is_meta_analysis`."""

    solve: Solver
    effects: Effects | None  # None for a meta-analysis
    known: Mapping[str, float]
    maximises: bool  # false where τ² is given, or comes from moments

    @classmethod
    def of(cls, estimator: Estimator, fitting: Fitting | None) -> "MixedModel | None":
        if fitting is None or not (fitting.is_linear_mixed or fitting.is_meta_analysis):
            return None
        if isinstance(estimator, FitsMixed) and estimator.suits(fitting):
            solve: Solver = estimator.solve
        elif type(estimator) in (MLE, NeymanScott):
            solve = partial(MixedFit.maximum, restricted=type(estimator) is NeymanScott)
        else:
            return None
        if fitting.is_meta_analysis and "tau2" in fitting.known:
            solve = partial(at_variance, tau2=fitting.known["tau2"])
        maximises = "tau2" not in fitting.known and not getattr(estimator, "by_moments", False)
        return cls(solve, fitting.reader.effects, fitting.known, maximises)

    def refusal(self, estimator: Estimator) -> str | None:
        if getattr(estimator, "information", None) == "observed":
            return "a mixed model's standard errors come from the expected information"
        if unused := [key for key in UNUSED if getattr(estimator, key, None) is not None]:
            return f"estimator.{unused[0]} would go unused, as mixed models have their own search"
        if held := [
            name for name in self.known if self.effects and name in self.effects.parameters
        ]:
            return f"{held[0]} can't be held at a known value. For 0, leave its term out"
        return None

    def on(self, fitted: Model) -> "MixedModel":
        """For the model of some data, in which a factor's levels may add effects."""
        return replace(self, effects=fitted.effects) if isinstance(fitted, Mixed) else self

    def coefficients(self, data: Named) -> list[str]:
        return [name for name in coefficients_in(data) if name not in self.known]

    def designs(self, data: Named) -> Iterator[tuple[Array | slice, Design]]:
        """One for each number of clusters, with the places of its data sets."""
        if self.effects is None:
            shape = shape_of(data)
            studies, ones = np.broadcast_to(np.arange(shape[1]), shape), np.broadcast_to(1.0, shape)
            columns = [ones, *self._fixed(data)]
            yield (
                slice(None),
                Design(STUDIES, Clusters(studies), columns, 1 / data.variance, True, 1.0),
            )
            return
        for rows, clusters in by_cluster_count(data.cluster):
            arrays = vars(own := take(data, rows))
            columns = [
                *(arrays[effect_name(name)] for name in self.effects.names),
                *self._fixed(own),
            ]
            sigma = self.known.get("sigma")
            yield rows, Design(self.effects, clusters, columns, arrays.get("weights"), False, sigma)

    def _fixed(self, data: Named) -> list[Array]:
        """X, and y less what is known of its mean."""
        arrays = vars(data)
        y: Any = data.y - data.offset if "offset" in arrays else data.y
        for name in (name for name in coefficients_in(data) if name in self.known):
            y = y - self.known[name] * arrays[array_name(name)]
        return [*(arrays[array_name(name)] for name in self.coefficients(data)), y]
