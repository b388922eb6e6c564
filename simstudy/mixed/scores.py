"""The full likelihood's scores: of each cluster for a sandwich, and in total at given values."""

from dataclasses import dataclass
from math import log, pi

import numpy as np

from simstudy.arrays import Array
from simstudy.mixed.criterion import Weighed, fusable
from simstudy.mixed.fusing import over_clusters
from simstudy.mixed.reduction import Design
from simstudy.mixed.small import each_times, flat, times, traces


def cluster_scores(
    weighed: Weighed,
    within: Array,
    rows: Array,
    residual: Array,
    precision: Array,
    directions: Array,
) -> tuple[Array, Array]:
    """(R, k, G) by the scaled coefficients, and (R, 1 + m, G) by log σ² and the directions.

    `within` and `rows` are the design's `within_products` and `cluster_rows`.
    """
    errors = times(residual[:, None, None], weighed.whitened)
    products = within + each_times(weighed.whitened.swapaxes(1, 2), errors)[:, :, 0]
    products *= precision[:, None, None]
    by_scale = times(residual[:, None], products) - rows[:, None]
    pulls = _pulls(weighed, residual, precision)
    along = times(flat(directions), pulls.reshape(len(pulls), -1, pulls.shape[-1]))
    return products, np.concatenate([by_scale, along], axis=1) / 2


def _pulls(weighed: Weighed, residual: Array, precision: Array) -> Array:
    """(R, q, q, G): twice each cluster's score by the entries of Δ."""
    loadings = times((residual * np.sqrt(precision)[:, None])[:, None, None], weighed.loadings)
    pulls: Array = loadings * loadings.swapaxes(1, 2) - weighed.precisions
    return pulls


@dataclass(frozen=True)
class Values:
    """One set of values of the estimates, as the parts of the model."""

    coefficients: Array  # (p,)
    sigma: float
    factor: Array  # (q, q), of the effects' covariance D
    changes: Array  # (v, q, q): the derivatives of D by its parameters

    @classmethod
    def of(cls, design: Design, theta: Array, tau2: float = 0.0) -> "Values":
        """`tau2` stands in where `theta` lacks it."""
        effects, size = design.effects, design.scaling.origin.shape[1]
        coefficients, rest = theta[:size], theta[size:].tolist()
        if design.known_errors:
            root = np.sqrt([rest or [tau2]])
            return cls(coefficients, 1.0, root, np.ones((len(rest), 1, 1)))
        free = [name for name in ("sigma", *effects.parameters) if name not in design.known]
        named = dict(zip(free, rest, strict=True)) | dict(design.known)
        sds = np.array([named[name] for name in effects.sds])
        halves = effects.units[: len(sds)] @ (effects.correlation(named) * sds)
        changes = np.concatenate(
            [halves + halves.mT, effects.units[len(sds) :] * np.outer(sds, sds)]
        )
        is_free = [name in free for name in effects.parameters]
        return cls(coefficients, named["sigma"], effects.factor(named), changes[is_free])

    def relative_factor(self, design: Design) -> Array:
        """(R, q, q) Λ"""
        return times(design.scaling.to_z.mT, self.factor[None] / self.sigma)


class AtValues:
    """The log-likelihood and its score, by the estimates."""

    def __init__(self, design: Design, values: Values) -> None:
        self._design, self._values, scaling = design, values, design.scaling
        self._weighed = Weighed(design.reduced, values.relative_factor(design))
        point = (scaling.to_x * values.coefficients[:, None]).sum(axis=1)
        self._residual = np.column_stack([scaling.origin - point, np.ones(len(point))])
        self._precision = np.full(len(point), values.sigma**-2)
        ways = np.concatenate([[values.factor @ values.factor.T], values.changes]) / values.sigma**2
        # Δ itself, and then its change with each parameter of D.
        self._directions = times(scaling.to_z[:, None].mT, ways, scaling.to_z[:, None])
        self._at = self._residual, self._precision, self._directions
        self._totals = _totals(self._weighed, *self._at)

    @property
    def loglik(self) -> Array:
        design = self._design
        constant = design.reduced.rows * log(2 * pi * self._values.sigma**2) + design.log_variances
        return np.asarray(-(self._totals[0] + constant) / 2)

    @property
    def score(self) -> Array:
        """(R, estimates)"""
        return self._reported(*(own[:, :, None] for own in self._totals[1:]))[:, :, 0]

    @property
    def cluster_scores(self) -> Array:
        """(R, estimates, G)"""
        own = self._design.within_products(self._residual), self._design.cluster_rows
        return self._reported(*cluster_scores(self._weighed, *own, *self._at))

    def _reported(self, products: Array, variances: Array) -> Array:
        by_sigma = (variances[:, :1] - variances[:, 1:2]) * (2 / self._values.sigma)
        own = [by_sigma] if self._design.precision is None else []
        by_coefficients = times(self._design.scaling.to_x, products[:, :-1])
        return np.concatenate([by_coefficients, *own, variances[:, 2:]], axis=1)


@fusable
def _totals(
    weighed: Weighed, residual: Array, precision: Array, directions: Array
) -> tuple[Array, Array, Array]:
    """The deviance less its constant, and the sums of `cluster_scores`."""
    products = np.vecdot(weighed.fit.products, residual[:, None]) * precision[:, None]
    squares = np.vecdot(products, residual)
    along = traces(directions, over_clusters(_pulls(weighed, residual, precision)))
    variances = np.concatenate([(squares - weighed.df(False))[:, None], along], axis=1) / 2
    return weighed.fit.log_det_v + squares, products, variances
