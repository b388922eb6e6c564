"""The maxima of a batch of likelihoods, with all that inference starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.errors import WrongForm
from simstudy.estimators.base import Estimator, Fits
from simstudy.estimators.correction import Correction
from simstudy.estimators.held import climb_held
from simstudy.likelihood.centring import Centring, centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.cumulants import bartlett_factor
from simstudy.likelihood.estimands import derived_names
from simstudy.likelihood.inference import Inference, infer
from simstudy.likelihood.nodes import SIMULATED, Expectations, Nodes
from simstudy.likelihood.outcomes import require_expectations
from simstudy.likelihood.profile import Intervals, Profiles
from simstudy.methods.matching import matched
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
    objective: Likelihood | None  # what `theta` maximises; most corrections have no such thing
    information: str | None = None  # as the estimator asks
    _intervals: dict[tuple[int, float], Intervals] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return reported_names(self.likelihood)

    @cached_property
    def has_estimate(self) -> Array:
        return np.asarray(self.status <= Status.BOUNDARY)

    @cached_property
    def is_interior(self) -> Array:
        return np.asarray(self.status == Status.CONVERGED)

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

    @cached_property
    def profiles(self) -> Profiles:
        assert self.inference.covariance is not None
        assert self.objective is not None
        modes = np.where(self.has_estimate[:, None], self.theta, np.nan)[None]
        if (peaks := self.fits.peaks) is not None:
            others = peaks[1:][np.isfinite(peaks[1:]).any(axis=(1, 2))]
            if (found := np.isfinite(others).all(axis=2)).any():
                others[found] = self.likelihood.relabelled(others[found], self.like)
            modes = np.concatenate([modes, others])
        return Profiles(self.objective, self.data, modes, self.inference.covariance, climb_held)

    def profile_intervals(self, j: int, z: float) -> Intervals:
        if (j, z) not in self._intervals:
            self._intervals[j, z] = self.profiles.intervals(j, z)
        return self._intervals[j, z]

    @cached_property
    def centring(self) -> Centring:
        """The next three are for its data and parameters."""
        return centred(self.likelihood, self.data)

    @cached_property
    def expectations(self) -> Expectations:
        """Their rules are settled at the estimates, whatever is asked of them first."""
        expectations = Expectations(self.likelihood, self.centring.data)
        if not expectations.outcomes.obstacle:
            rows = np.flatnonzero(self.is_interior)
            expectations.settle(rows, self.centring.inward(self.theta)[rows])
        return expectations

    def bartlett_factors(self, hypotheses: Array) -> Array:
        """(R, H) at the estimates, for the places (H, k) of the parameters that each holds."""

        def factors(nodes: Nodes, rows: Array) -> Array:
            return bartlett_factor(nodes, self.contrasts[rows][:, hypotheses])

        return self.expectations.at_home(factors, np.arange(len(self.theta)), len(hypotheses))

    @cached_property
    def own_bartlett_factors(self) -> Array:
        """(R, p): for each parameter by itself."""
        return self.bartlett_factors(np.arange(self.theta.shape[1])[:, None])

    def notes_on_expectations(self) -> list[str]:
        """Their error, if they are simulated."""
        return [SIMULATED] if self.has_estimate.any() and self.expectations.simulated.any() else []

    @cached_property
    def observed(self) -> Array:
        """(R, p, p): the observed information."""
        return -self.likelihood.derivatives(self.centring.data, self.centring.inward(self.theta))[2]

    @cached_property
    def contrasts(self) -> Array:
        """(R, p, p): a row for each reported parameter, which is linear in the centred ones."""
        return self.centring.by_centred(
            np.tile(np.eye(self.theta.shape[1]), (len(self.theta), 1, 1))
        )


def reported_names(likelihood: Likelihood) -> list[str]:
    return [*likelihood.space.names, *derived_names(likelihood)]


def maximise(
    estimator: Estimator, likelihood: Likelihood, data: Named, like: Array | None
) -> Maxima:
    search = estimator.uncorrected if isinstance(estimator, Correction) else estimator.fit
    information = getattr(estimator, "information", None)
    if information == "expected" and likelihood.smooth:
        require_expectations(likelihood, data, "estimator.information=expected")
    fits, shape = search(likelihood, data), (shape_of(data)[0], likelihood.space.size)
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
    if isinstance(estimator, Correction):
        corrected = estimator.correct(likelihood, data, theta, status)
        fits = estimator.as_fits(likelihood, corrected, fits)
        assert fits.status is not None
        theta, status, objective = fits.estimate, fits.status, estimator.objective(likelihood, data)
        expected = information != "observed"
        found = infer(likelihood, data, theta, status, expected, with_sandwich=False)
        estimate = np.where((status <= Status.BOUNDARY)[:, None], corrected.reported, np.nan)
        found = replace(found, estimate=estimate)
    else:
        objective = likelihood
        found = infer(likelihood, data, theta, status, expected=information == "expected")
    return Maxima(likelihood, data, fits, status, like, theta, found, objective, information)
