"""One data set, fitted by a study's own code and then looked at more closely than a study can."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Any

import numpy as np
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from simstudy.arrays import Array, Named
from simstudy.engine.cell import Cell
from simstudy.engine.fitting import checked_fit
from simstudy.engine.replicates import runs_user_code
from simstudy.errors import InputError
from simstudy.estimators.base import Fits
from simstudy.estimators.held import climb_held
from simstudy.estimators.multistart import SAME_HEIGHT, Maximiser
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import derived_names
from simstudy.likelihood.inference import infer
from simstudy.likelihood.profile import ProfileInterval, profile_interval
from simstudy.methods.matching import matched
from simstudy.records import Status


@contextmanager
def as_in_a_worker() -> Iterator[None]:
    """One thread, for the same bits, and no warnings from points that a climb only tries."""
    with threadpool_limits(1), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


@dataclass(frozen=True, eq=False)
class Examination:
    """For q reported quantities and p parameters. NaN stands for a value that the fit lacks."""

    cell: Cell
    data: Named  # a batch of one
    status: Status
    names: Sequence[str]
    estimate: Array  # (q,)
    se: Array  # (q,)
    target: Array | None = None  # (p,) of a replicate; real data have none
    covariance: Array | None = None  # (p, p); None where the likelihood gives no intervals
    loglik: float = nan
    iterations: int | None = None
    message: str = ""  # what user code raised
    other_modes: Sequence[tuple[Array, float]] = ()  # with their log-likelihoods, highest first

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.cell.likelihood

    @cached_property
    def theta(self) -> Array | None:
        """(p,): the estimate, if there is one of every parameter."""
        by_name = dict(zip(self.names, self.estimate, strict=True))
        theta = np.array([by_name.get(name, nan) for name in self.likelihood.space.names])
        return theta if self.status <= Status.BOUNDARY and np.isfinite(theta).all() else None

    @property
    def z(self) -> float:
        return float(ndtri((1 + self.cell.level) / 2))

    @property
    def wald(self) -> tuple[Array, Array]:
        return self.estimate - self.z * self.se, self.estimate + self.z * self.se

    @cached_property
    def profiles(self) -> dict[str, ProfileInterval]:
        """By parameter; empty without a maximum, or where the deviance is not χ²."""
        if self.theta is None or self.covariance is None:
            return {}
        modes = np.array([self.theta, *(mode for mode, _ in self.other_modes)])
        with as_in_a_worker():
            return {
                name: profile_interval(
                    self.likelihood, self.data, j, modes, self.covariance, self.z**2, climb_held
                )
                for j, name in enumerate(self.likelihood.space.names)
            }

    @cached_property
    def paths(self) -> list[Named]:
        """The climb from each start, as `Maximiser.paths` gives it; the winner comes first."""
        estimator, iterations = self.cell.estimator, self.iterations
        if not isinstance(estimator, Maximiser) or iterations is None:
            return []
        with as_in_a_worker():
            paths = estimator.paths(self.likelihood, self.data)
            for number, path in enumerate(paths):
                path.theta = self.likelihood.relabelled(path.theta, self.target)
                vars(path)["start"] = number

        def unlike_the_fit(path: Named) -> tuple[Any, ...]:
            other_height = abs(path.loglik[-1] - self.loglik) > SAME_HEIGHT
            more_steps = len(path.loglik) - 1 - iterations  # the last may be a finishing touch
            return path.status != self.status, other_height, more_steps not in (0, 1)

        return sorted(paths, key=unlike_the_fit)


def examine(
    cell: Cell, data: Named, replicate: int = 0, target: Array | None = None
) -> Examination:
    """Fit `data` as the cell's study would. Components are matched to `target`, if there is one."""
    names = cell.fitted.space.names
    empty = np.full(len(names), nan)
    failed = Examination(cell, data, Status.ERROR, names, empty, empty, target)
    try:
        with as_in_a_worker():
            return _completed(failed, checked_fit(cell, data, replicate))
    except Exception as error:
        if isinstance(error, InputError) or not runs_user_code(cell):
            raise
        return replace(failed, message=f"{type(error).__name__}: {error}")


def examine_real_data(cell: Cell, data: Named) -> Examination:
    """Whether a family is regular may depend on its values, and here only the estimates count."""
    found = examine(cell, data)
    if found.theta is None or found.status is not Status.CONVERGED:
        return found
    try:
        there = replace(cell, scenario=cell.scenario.at(found.theta))
        unlike = there.likelihood.regular != cell.likelihood.regular and not there.refusal()
    except InputError:  # the model can't draw, as when the data don't tell its censoring
        return found
    return examine(there, data) if unlike else found


def _completed(blank: Examination, fits: Fits) -> Examination:
    assert fits.status is not None
    likelihood, data, target = blank.likelihood, blank.data, blank.target
    found = replace(
        blank,
        status=Status(fits.status[0]),
        iterations=None if fits.iterations is None else int(fits.iterations[0]),
        message="" if fits.message is None else fits.message[0] or "",
    )
    if not fits.names:
        return found
    if not blank.cell.estimator.maximises_likelihood:
        se = np.full(len(fits.names), nan) if fits.se is None else fits.se[0]
        found = replace(
            found, names=fits.names, estimate=fits.estimate[0], se=np.where(se >= 0, se, nan)
        )
        if found.theta is None:
            return found
        return replace(found, loglik=float(likelihood.loglik(data, found.theta[None])[0]))

    inferred = infer(likelihood, data, matched(likelihood, data, fits, target), fits.status)
    estimate, loglik = inferred.estimate[0], float(inferred.loglik[0])
    modes = []
    if fits.peaks is not None and fits.peak_loglik is not None:
        heights = fits.peak_loglik[:, 0]
        modes = [
            (likelihood.relabelled(fits.peaks[start], target)[0], float(heights[start]))
            for start in np.argsort(-heights)
            if np.isfinite(heights[start]) and not abs(heights[start] - loglik) < SAME_HEIGHT
        ]
    return replace(
        found,
        names=[*likelihood.space.names, *derived_names(likelihood)],
        estimate=estimate,
        se=np.full(len(estimate), nan) if inferred.se is None else inferred.se[0],
        covariance=None if inferred.covariance is None else inferred.covariance[0],
        loglik=loglik,
        other_modes=modes,
    )
