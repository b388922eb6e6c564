"""A cluster's derivatives by differences in its linear predictor, and not in each coefficient."""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.formulas.prepared import array_name
from simstudy.formulas.reading import MAIN
from simstudy.likelihood.chunks import in_chunks, summed
from simstudy.likelihood.providers.differences import Differences
from simstudy.models.composed.mixed import PRESENT, Shifted
from simstudy.numerics.differences import SECOND_DIFFERENCE
from simstudy.numerics.linalg import diagonal

STEP = 0.02  # as a share of what one row can resolve


@dataclass(frozen=True)
class Stencils:
    """For a family that can't be compiled. Its points hold their `steps`, and then theta."""

    rows: Differences

    def steps(self, data: Named, theta: Array, rows: Array) -> Array:
        """(R, q), from whole data sets."""
        space, shape = self.rows.space, shape_of(data)
        u = space.unconstrain(np.column_stack([theta[:, :-1], np.zeros(len(theta))]))
        data = Named(**vars(data), **{PRESENT: np.broadcast_to(True, shape)})
        scale = self.rows.stepped(data, u, rows)[1] * np.sqrt(shape[1] / SECOND_DIFFERENCE)
        scale = np.where(space.bounded, np.minimum(scale, 1), scale)
        return np.asarray(STEP * scale * np.abs(diagonal(space.jacobian(u))))

    def loglik(self, data: Named, points: Array, rows: Array) -> Array:
        return self.rows.loglik(data, np.hsplit(points, 2)[1], rows)

    def gradient(self, data: Named, points: Array, rows: Array) -> list[Array]:
        return self.hessian(data, points, rows)[:2]

    def hessian(self, data: Named, points: Array, rows: Array) -> list[Array]:
        steps, theta = np.hsplit(points, 2)
        return in_chunks(self._derivatives, data, Named(theta=theta, steps=steps), rows)

    def _derivatives(self, data: Named, at: Named) -> list[Array]:
        model, names = self.rows.model, self.rows.space.names
        assert isinstance(model, Shifted)
        middle, axes, last = self.rows.logpdf(data, at.theta), np.eye(len(names)), len(names) - 1

        def along(axis: Array) -> tuple[Array, Array]:
            """Each row's first and second differences, to fourth order."""
            points = (at.theta + k * axis * at.steps for k in (-2, -1, 1, 2))
            a, b, c, d = (self.rows.logpdf(data, point) - middle for point in points)
            return (8 * (c - b) - (d - a)) / 12, (16 * (b + c) - (a + d)) / 12

        # A coefficient acts as the intercept does, times its column.
        owners = [last if name in model.coefficients[MAIN] else j for j, name in enumerate(names)]
        factors = [
            (vars(data)[array_name(name)] if owner != j else 1) / at.steps[:, owner, None]
            for j, (name, owner) in enumerate(zip(names, owners, strict=True))
        ]
        slopes, bends = {}, {}
        for a in set(owners):
            slopes[a], bends[a, a] = along(axes[a])
        for a, b in combinations(sorted(slopes), 2):
            bends[a, b] = bends[b, a] = (
                along(axes[a] + axes[b])[1] - bends[a, a] - bends[b, b]
            ) / 2
        gradient = [summed(slopes[a] * factor) for a, factor in zip(owners, factors, strict=True)]
        hessian = np.empty((len(middle), len(names), len(names)))
        for i, j in combinations_with_replacement(range(len(names)), 2):
            own = bends[owners[i], owners[j]] * factors[i] * factors[j]
            hessian[:, i, j] = hessian[:, j, i] = summed(own)
        return [summed(middle), np.column_stack(gradient), hessian]
