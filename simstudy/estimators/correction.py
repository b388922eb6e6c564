"""What the estimators share that start from the maximum and take out its bias of order 1/n."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.estimators.base import Fits
from simstudy.estimators.mle import MLE
from simstudy.likelihood.centring import Centring, centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.cumulants import Cumulants, cumulants_at
from simstudy.likelihood.estimands import estimand_values
from simstudy.likelihood.nodes import Expectations
from simstudy.likelihood.outcomes import irregularity, require_expectations
from simstudy.likelihood.starts import starts
from simstudy.numerics.broyden import broyden
from simstudy.numerics.linalg import dot, inverse, product, transposed
from simstudy.records import Status

MAX_ITERATIONS = 100
NO_CUMULANTS = "the expected information is singular, or the cumulants could not be found"


@dataclass(frozen=True)
class Corrected:
    reported: Array  # (R, q): the parameters, then the derived quantities
    status: Array
    reasons: Array  # (R,) object: why a fit has no correction, else None
    iterations: Array | None = None


@dataclass(frozen=True)
class Correction(MLE):
    """Its standard errors come from the expected information, unless `information` is given."""

    label: ClassVar[str]

    def correct(
        self, likelihood: Likelihood, data: Named, theta: Array, status: Array
    ) -> Corrected:
        raise NotImplementedError

    def objective(self, likelihood: Likelihood, data: Named) -> Likelihood | None:
        """What the estimate maximises, if anything."""
        return None

    def uncorrected(self, likelihood: Likelihood, data: Named) -> Fits:
        require_expectations(likelihood, data, self.label)
        return super().fit(likelihood, data)

    def fit(self, likelihood: Likelihood, data: Named) -> Fits:
        fits = self.uncorrected(likelihood, data)
        assert fits.status is not None
        found = self.correct(likelihood, data, fits.estimate, fits.status)
        return self.as_fits(likelihood, found, fits)

    def as_fits(self, likelihood: Likelihood, found: Corrected, uncorrected: Fits) -> Fits:
        refused = np.flatnonzero(found.reasons.astype(bool))
        status, message = found.status.astype(np.int8), found.reasons.copy()
        message[refused] = [f"{self.label} doesn't apply: {why}." for why in message[refused]]
        status[refused] = Status.ERROR
        if uncorrected.message is not None:  # a failure that stands keeps its explanation
            stands = (status == uncorrected.status) & ~found.reasons.astype(bool)
            message = np.where(stands, uncorrected.message, message)
        estimate = found.reported[:, : likelihood.space.size].copy()
        estimate[status > Status.BOUNDARY] = np.nan
        return Fits(estimate, status, iterations=found.iterations, message=message)

    def refusal(self, likelihood: Likelihood) -> str | None:
        if reason := irregularity(self.likelihood(likelihood)):
            return f"{reason}, so the bias has no expansion in 1/n to correct it by"
        return super().refusal(likelihood)

    def description(self) -> str:
        return self.summary()


@dataclass(frozen=True)
class AdjustedScore(Correction):
    """The root of the score plus a term of order 1. It may exist where the maximum doesn't."""

    def shift(self, cumulants: Cumulants, contrasts: Array) -> Array | float:
        """(R, p): how far the root lies from Firth's, for the parameters that `contrasts` give."""
        return 0.0

    def correct(
        self, likelihood: Likelihood, data: Named, theta: Array, status: Array
    ) -> Corrected:
        space, centring = likelihood.space, centred(likelihood, data)
        expectations = Expectations(likelihood, centring.data)
        u, outcome = centring.inward(space.unconstrain(theta)), status.copy()
        iterations = np.zeros(len(u), np.int32)

        def solve(rows: Array, start: Array) -> None:
            u[rows], outcome[rows], steps = self._root(expectations, centring, rows, start)
            iterations[rows] += steps

        inside = np.flatnonzero(status == Status.CONVERGED)
        solve(inside, u[inside])
        if len(again := np.flatnonzero((outcome != Status.CONVERGED) & (status < Status.ERROR))):
            own = take(centring.data, again)
            solve(again, starts(likelihood, own, 1)[0])
            # Without a maximum to start from, a root may as well be a saddle.
            is_peaked = inverse(-likelihood.derivatives(own, space.constrain(u[again]))[2])[1] > 0
            stray = (outcome[again] == Status.CONVERGED) & ~is_peaked
            outcome[again[stray]] = Status.ITERATION_LIMIT
            is_flat = (status == Status.SINGULAR) & (outcome > Status.BOUNDARY)
            outcome[is_flat] = Status.SINGULAR
        reasons = np.where(outcome == Status.ERROR, NO_CUMULANTS, None)  # type: ignore[call-overload]
        reported = estimand_values(likelihood, space.snapped(centring.outward(u)))
        return Corrected(reported, outcome, reasons, iterations)

    def step(
        self, expectations: Expectations, centring: Centring, rows: Array, theta: Array
    ) -> tuple[Array, Array]:
        """The step of Fisher's scoring on the adjusted score, and the information."""
        data, size = expectations.data, theta.shape[1]
        score = expectations.likelihood.provider(data).gradient(data, theta, rows)[1]

        def wanted(cumulants: Cumulants, some: Array) -> Array:
            these = centring.of_rows(rows[some])
            contrasts = these.by_centred(np.tile(np.eye(size), (len(some), 1, 1)))
            step = dot(cumulants.covariance, (score[some] + cumulants.adjustment())[:, None])
            step += these.inward(self.shift(cumulants, contrasts) + np.zeros(step.shape))
            return np.concatenate([step[:, None], cumulants.information], axis=1)

        found = cumulants_at(expectations, wanted, rows, theta, size * (size + 1))
        return found[:, :size], found[:, size:].reshape(-1, size, size)

    def _root(
        self, expectations: Expectations, centring: Centring, rows: Array, start: Array
    ) -> tuple[Array, Array, Array]:
        space = expectations.likelihood.space

        def step_at(which: Array, u: Array) -> tuple[Array, Array]:
            step, information = self.step(expectations, centring, rows[which], space.constrain(u))
            if not space.bounded.any():
                return step, information
            jacobian, step = space.jacobian(u), dot(space.inverse_jacobian(u), step[:, None])
            return step, product(transposed(jacobian), information, jacobian)

        longest = np.where(space.bounded, 1, np.inf)
        limit, tolerance = self.max_iterations or MAX_ITERATIONS, min(1000 * self.tolerance, 0.01)
        outcome = broyden(step_at, start, longest, tolerance, limit)
        at, status = outcome.state, outcome.status
        # A step that is short in standard errors but long in logs is on its way to an edge.
        heading = space.bounded & (np.abs(at.step) > 0.01) & (status == Status.CONVERGED)[:, None]
        u = at.x + dot(at.gain, at.step[:, None])
        u = np.where(heading, np.copysign(space.edge, at.step), u)
        status[heading.any(axis=1)] = Status.BOUNDARY
        status[(heading & ~space.on_closed_edge(u)).any(axis=1)] = Status.NO_MAXIMUM
        return u, status, outcome.iterations
