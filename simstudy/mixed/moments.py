"""Estimates of a meta-analysis's τ² that make Cochran's Q equal to its expectation."""

from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array
from simstudy.mixed.criterion import Weighed, fusable
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.fusing import over_clusters
from simstudy.mixed.reduction import Design
from simstudy.mixed.small import times
from simstudy.numerics.driver import RUNNING, Batch, iterate
from simstudy.records import Status


def at_variance(design: Design, tau2: float) -> MixedFit:
    return MixedFit.at(design, tau2**0.5 * design.scaling.to_z).as_given()


def dersimonian_laird(design: Design) -> MixedFit:
    """Q with the weights 1/v. The SE is that of Biggerstaff and Tweedie (1997)."""
    ones = np.ones((len(design.reduced.rows), 1, 1, 1))
    weighed = Weighed(design.reduced, 0 * ones[:, 0])
    df, (trace, squares) = weighed.df(True), 2 * weighed.information(ones)[1][:, 1].T
    delta = np.maximum((weighed.fit.squares - df) / trace, 0)
    variance = 2 * df + 4 * delta * trace + 2 * delta**2 * squares
    return _fit(design, delta, np.sqrt(variance) / trace)


@dataclass
class _Root(Batch):
    row: Array
    delta: Array
    step: Array


def paule_mandel(design: Design) -> MixedFit:
    """Q with the weights 1/(v + τ²). 1/Q is concave in τ², so Newton's steps never overshoot."""

    def stepped(root: _Root) -> _Root:
        (step,) = _step(Weighed(design.reduced, np.sqrt(root.delta)[:, None, None], root.row))
        return _Root(root.row, root.delta + step, step)

    def judged(root: _Root) -> Array:
        return np.where(root.step > 1e-8 * root.delta, RUNNING, Status.CONVERGED)

    count = len(design.reduced.rows)
    first = stepped(_Root(np.arange(count), np.zeros(count), np.zeros(count)))
    fit = _fit(design, iterate(first, stepped, judged, 500).state.delta, None)
    weights = fit.weighed.precisions.sum(axis=(1, 2, 3))
    return replace(fit, moment_se=design.reduced.rows * np.sqrt(2 / fit.weighed.df(True)) / weights)


@fusable
def _step(weighed: Weighed) -> tuple[Array]:
    squares, residual = weighed.fit.squares, weighed.fit.residual
    fall = over_clusters(np.square(times(residual[:, None], weighed.loadings[:, 0])))[:, 0]
    return (np.fmax(squares * (squares / weighed.df(True) - 1) / fall, 0),)


def _fit(design: Design, delta: Array, se: Array | None) -> MixedFit:
    fit = MixedFit.at(design, np.sqrt(delta)[:, None, None])
    has_df = design.reduced.rows >= design.reduced.within.shape[1]
    ended = np.where(has_df & np.isfinite(delta), fit.ended, Status.NO_MAXIMUM)
    return replace(fit, moment_se=se, ended=ended)
