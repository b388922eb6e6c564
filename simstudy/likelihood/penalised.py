"""A log-likelihood plus half the log determinant of its information: Jeffreys' penalty.

Where the Hessian is not random, Firth's adjusted score is its gradient.
"""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.centring import Centring, centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.cumulants import Cumulants, cumulants_at
from simstudy.likelihood.nodes import Expectations
from simstudy.likelihood.providers.differences import Differences
from simstudy.likelihood.providers.exact import Exact
from simstudy.numerics.linalg import diagonal, product, swept, transposed

HIGH_LEVERAGE = 0.3  # below it, the penalty's own curvature is too slight to mislead a climb
MOST_FUSED = 16  # parameters whose adjustment one kernel sums


@dataclass(frozen=True)
class Adjusted:
    loglik: Array  # with the penalty, as is the score
    information: Array  # without it
    covariance: Array
    score: Array
    leverage: Array  # about the greatest of any observation


def adjusted_score(likelihood: Likelihood, data: Named, theta: Array, rows: Array) -> Adjusted:
    space, program = likelihood.space, likelihood.compilation(data).program
    loglik, score, hessian = likelihood.provider(data).hessian(data, theta, rows)
    information = -hessian
    covariance, pivot, pivots = swept(information)
    loglik = _with_penalty(loglik, pivots)
    covariance[pivot == 0] = np.nan
    if program and not (program.has_seams or space.known) and space.size <= MOST_FUSED:
        change, powers = program.hessian_traces(data, theta, covariance, rows)
        return Adjusted(loglik, information, covariance, score - change / 2, powers**0.25)

    def wanted(cumulants: Cumulants, _: Array) -> Array:
        leverages = (cumulants.own_covariances * cumulants.variances).sum(axis=(1, 2))
        return np.column_stack([cumulants.adjustment(), leverages.max(axis=1)])

    found = cumulants_at(Expectations(likelihood, data), wanted, rows, theta, space.size + 1)
    return Adjusted(loglik, information, covariance, score + found[:, :-1], found[:, -1])


def penalised(likelihood: Likelihood, data: Named) -> Likelihood:
    is_far = centred(likelihood, data).shear is not None
    return _Penalised(
        likelihood.model, likelihood.space, one_mode=True, plain=likelihood, is_far=is_far
    )


@dataclass(frozen=True, kw_only=True)
class _Penalised(Likelihood):
    plain: Likelihood
    is_far: bool  # some covariates lie so far from 0 that a determinant needs them centred

    def offers(self, formula: str) -> bool:
        return False

    def provider(self, data: Named) -> Differences:
        return _Provider(self.model, self.space, self.plain, self.is_far)


@dataclass(frozen=True)
class _Provider(Exact):
    plain: Likelihood
    is_far: bool

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        centring = self._centring(data, np.arange(len(theta)) if rows is None else rows)
        data, theta = centring.data, centring.inward(theta)
        loglik, _, hessian = self.plain.provider(data).hessian(data, theta, rows)
        return _with_penalty(loglik, swept(-hessian)[2])

    def impossible(self, data: Named, theta: Array, rows: Array | None) -> Array:
        return self.plain.impossible(data, theta, rows)

    def gradient(self, data: Named, theta: Array, rows: Array | None = None) -> tuple[Array, Array]:
        return self.hessian(data, theta, rows)[:2]

    def hessian(
        self, data: Named, theta: Array, rows: Array | None = None
    ) -> tuple[Array, Array, Array]:
        rows, size = np.arange(len(theta)) if rows is None else rows, theta.shape[1]
        centring = self._centring(data, rows)
        data, theta = centring.data, centring.inward(theta)
        at = adjusted_score(self.plain, data, theta, rows)
        gradient, hessian = at.score, -at.information
        if len(bent := np.flatnonzero(at.leverage > HIGH_LEVERAGE)):
            steps = 1e-5 / np.sqrt(diagonal(at.information[bent]))
            beside = (theta[bent, None] + steps[:, None] * np.eye(size)).reshape(-1, size)
            slopes = adjusted_score(self.plain, data, beside, rows[bent].repeat(size)).score
            changes = (slopes.reshape(-1, size, size) - gradient[bent, None]) / steps[:, :, None]
            hessian[bent] = (changes + transposed(changes)) / 2
        if centring.shear is not None:
            inward = np.eye(size) + centring.shear
            gradient = product(gradient[:, None], inward)[:, 0]
            hessian = product(transposed(inward), hessian, inward)
        return at.loglik, gradient, hessian

    def products(self, data: Named, theta: Array, rows: Array | None) -> Array:
        return -self.plain.provider(data).hessian(data, theta, rows)[2]

    def _centring(self, data: Named, rows: Array) -> Centring:
        return centred(self.plain, data).of_rows(rows) if self.is_far else Centring(data)


def _with_penalty(loglik: Array, pivots: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where((pivots > 0).all(axis=0), loglik + sum(np.log(pivots)) / 2, -np.inf)
