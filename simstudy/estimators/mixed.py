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
from simstudy.formulas.clusters import Clusters, by_value, cluster_codes, cluster_counts
from simstudy.formulas.effects import Effects
from simstudy.formulas.padding import width_for
from simstudy.formulas.parsing import INTERCEPT
from simstudy.formulas.prepared import array_name, coefficients_in, effect_name
from simstudy.likelihood.core import Likelihood
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.held import leading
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
        if self.effects and leading(self.effects, self.known) is None:
            return (
                "the known correlations must all be those of one effect, or all those among some "
                "effects"
            )
        return None

    def on(self, fitted: Model) -> "MixedModel":
        """For the model of some data, in which a factor's levels may add effects."""
        return replace(self, effects=fitted.effects) if isinstance(fitted, Mixed) else self

    def coefficients(self, data: Named) -> list[str]:
        return [name for name in coefficients_in(data) if name not in self.known]

    def designs(
        self, data: Named, recurs: bool = False, uneven: bool = False
    ) -> Iterator[tuple[Array | slice, Design]]:
        """For each number of clusters or, if `uneven`, each width; with its data sets' places."""
        if self.effects is None:
            shape, counts = shape_of(data), vars(data).get("weights")
            studies = Clusters(np.broadcast_to(np.arange(shape[1]), shape))
            columns = [np.broadcast_to(1.0, shape), *self._fixed(data)]
            design = Design(STUDIES, studies, columns, counts, data.variance, {"sigma": 1}, recurs)
            yield slice(None), design
            return
        effects, codes = self.effects, cluster_codes(data.cluster)
        known = {k: v for k, v in self.known.items() if k in ("sigma", *effects.parameters)}
        sizes = cluster_counts(codes)
        for rows, size in by_value(width_for(sizes) if uneven else sizes):
            arrays = vars(own := take(data, rows))
            columns = [*(arrays[effect_name(name)] for name in effects.names), *self._fixed(own)]
            clusters, counts = Clusters(codes[rows], size), arrays.get("weights")
            yield rows, Design(effects, clusters, columns, counts, None, known, recurs)

    def _fixed(self, data: Named) -> list[Array]:
        """X, and y less what is known of its mean."""
        arrays = vars(data)
        y: Any = data.y - data.offset if "offset" in arrays else data.y
        for name in (name for name in coefficients_in(data) if name in self.known):
            y = y - self.known[name] * arrays[array_name(name)]
        return [*(arrays[array_name(name)] for name in self.coefficients(data)), y]
