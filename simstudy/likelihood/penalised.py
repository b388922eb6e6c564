"""A log-likelihood plus half the log determinant of its information: Jeffreys' penalty.

Where the Hessian is not random, Firth's adjusted score is its gradient.
"""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.cumulants import Cumulants, cumulants_at
from simstudy.likelihood.nodes import Expectations
from simstudy.likelihood.providers.differences import Differences
from simstudy.likelihood.providers.exact import Exact
from simstudy.numerics.linalg import diagonal, transposed

HIGH_LEVERAGE = 0.3  # below it, the penalty's own curvature is too slight to mislead a climb


def penalised(likelihood: Likelihood) -> Likelihood:
    return _Penalised(
        likelihood.model, likelihood.space, one_mode=likelihood.one_mode, plain=likelihood
    )


@dataclass(frozen=True, kw_only=True)
class _Penalised(Likelihood):
    plain: Likelihood

    def offers(self, formula: str) -> bool:
        return False

    def provider(self, data: Named) -> Differences:
        return _Provider(self.model, self.space, self.plain)


@dataclass(frozen=True)
class _Provider(Exact):
    plain: Likelihood

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        return self._unpenalised(data, theta, rows)[-1]

    def impossible(self, data: Named, theta: Array, rows: Array | None) -> Array:
        return self.plain.impossible(data, theta, rows)

    def gradient(self, data: Named, theta: Array, rows: Array | None = None) -> tuple[Array, Array]:
        return self._with_leverage(data, theta, rows)[:2]

    def hessian(
        self, data: Named, theta: Array, rows: Array | None = None
    ) -> tuple[Array, Array, Array]:
        value, gradient, hessian, leverage = self._with_leverage(data, theta, rows)
        if len(bent := np.flatnonzero(leverage > HIGH_LEVERAGE)):
            size, own = theta.shape[1], bent if rows is None else rows[bent]
            steps = 1e-5 / np.sqrt(-diagonal(hessian[bent]))
            beside = (theta[bent, None] + steps[:, None] * np.eye(size)).reshape(-1, size)
            slopes = self.gradient(data, beside, own.repeat(size))[1].reshape(-1, size, size)
            changes = (slopes - gradient[bent, None]) / steps[:, :, None]
            hessian[bent] = (changes + transposed(changes)) / 2
        return value, gradient, hessian

    def products(self, data: Named, theta: Array, rows: Array | None) -> Array:
        return -self.plain.provider(data).hessian(data, theta, rows)[2]

    def _unpenalised(self, data: Named, theta: Array, rows: Array | None) -> list[Array]:
        """The plain score and Hessian, and the penalised value."""
        loglik, score, hessian = self.plain.provider(data).hessian(data, theta, rows)
        sign, size = np.linalg.slogdet(-hessian)
        return [score, hessian, np.where(sign > 0, loglik + size / 2, -np.inf)]

    def _with_leverage(
        self, data: Named, theta: Array, rows: Array | None
    ) -> tuple[Array, Array, Array, Array]:
        def wanted(cumulants: Cumulants, _: Array) -> Array:
            leverages = (cumulants.own_covariances * cumulants.variances).sum(axis=(1, 2))
            return np.column_stack([cumulants.adjustment(), leverages.max(axis=1)])

        score, hessian, value = self._unpenalised(data, theta, rows)
        rows = np.arange(len(theta)) if rows is None else rows
        found = cumulants_at(
            Expectations(self.plain, data), wanted, rows, theta, self.space.size + 1
        )
        return value, score + found[:, :-1], hessian, found[:, -1]
