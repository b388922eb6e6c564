"""The maxima of a batch of likelihoods, with all that inference starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.errors import WrongForm
from simstudy.estimators.base import Estimator, Fits
from simstudy.estimators.held import climb_held
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import derived_names
from simstudy.likelihood.inference import Inference, infer
from simstudy.likelihood.profile import ProfileInterval, profile_interval
from simstudy.methods.matching import matched
from simstudy.numerics.wald import critical_value
from simstudy.records import Status


@dataclass(frozen=True, eq=False)
class Maxima:
    """For R data sets, p parameters and q reported quantities."""

    likelihood: Likelihood
    data: Named
    fits: Fits
    status: Array  # (R,)
    like: Array | None  # (p,) what exchangeable labels were matched to
    theta: Array  # (R, p)
    inference: Inference
    _profiles: dict[tuple[int, int, float], ProfileInterval] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return reported_names(self.likelihood)

    @cached_property
    def has_estimate(self) -> Array:
        return np.asarray(self.status <= Status.BOUNDARY)

    def other_modes(self, row: int) -> Sequence[tuple[Array, float]]:
        """With their log-likelihoods, highest first."""
        peaks, heights = self.fits.peaks, self.fits.peak_loglik
        if peaks is None or heights is None:
            return []
        return [
            (self.likelihood.relabelled(peaks[start, [row]], self.like)[0], float(height))
            for start in np.argsort(-heights[:, row])
            if np.isfinite(height := heights[start, row]) and (start or not self.has_estimate[row])
        ]

    def profile(self, row: int, j: int, level: float) -> ProfileInterval:
        """One data set's profile interval for parameter j. It spans every high mode."""
        assert self.inference.covariance is not None
        if (row, j, level) not in self._profiles:
            self._profiles[row, j, level] = profile_interval(
                self.likelihood,
                take(self.data, slice(row, row + 1)),
                j,
                np.array([self.theta[row], *(mode for mode, _ in self.other_modes(row))]),
                self.inference.covariance[row],
                float(critical_value(level)) ** 2,
                climb_held,
            )
        return self._profiles[row, j, level]


def reported_names(likelihood: Likelihood) -> list[str]:
    return [*likelihood.space.names, *derived_names(likelihood)]


def maximise(
    estimator: Estimator, likelihood: Likelihood, data: Named, like: Array | None
) -> Maxima:
    fits, shape = estimator.fit(likelihood, data), (shape_of(data)[0], likelihood.space.size)
    if not isinstance(fits, Fits) or np.size(fits.estimate) != shape[0] * shape[1]:
        raise WrongForm(
            f"{type(estimator).__name__}.fit maximises the likelihood, so it must return "
            f"simstudy.Fits with a row for each data set, and a column for each of "
            f"{', '.join(likelihood.space.names)}."
        )
    estimate = np.asarray(fits.estimate, float).reshape(shape)
    status = np.full(len(estimate), Status.CONVERGED) if fits.status is None else fits.status
    empty = (status == Status.CONVERGED) & ~np.isfinite(estimate).any(axis=1)
    status = np.where(empty, Status.ERROR, status).astype(np.int8)
    fits = replace(fits, estimate=estimate, status=status)
    theta = matched(likelihood, data, fits, like)
    return Maxima(
        likelihood, data, fits, status, like, theta, infer(likelihood, data, theta, status)
    )
