"""True values that are given by their effect: the mean response, and the share censored."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError
from simstudy.formulas.parsing import INTERCEPT
from simstudy.models.composed.covariates import Constant, Covariate, Gaussian
from simstudy.models.composed.fitting import Fitting
from simstudy.models.composed.mixed import Mixed
from simstudy.models.composed.population import POINTS, Points, covariate_points, response_nodes

DIGITS = 8  # that are kept, so that the last bits of a machine don't reach the random streams
COARSE = 128


def intercept_for(
    mean: float,
    fitting: Fitting,
    truth: Mapping[str, Any],
    covariates: Sequence[Covariate],
    design: Named | None,
) -> float:
    """The mean is that before any censoring."""
    if INTERCEPT not in truth:
        raise InputError("model.mean solves for the intercept, and this model has none.")

    def excess(count: int) -> Callable[[float], float]:
        points = _points(fitting, covariates, design, count)

        def at(intercept: float) -> float:
            y, weights = _responses(fitting, {**truth, INTERCEPT: intercept}, points)
            return float((y * weights).sum() - mean)

        return at

    # Few points find the place and the slope, and a few steps with all of them the digits.
    rough, fine = excess(COARSE), excess(POINTS)
    if (root := _root(rough)) is None:
        raise InputError(f"No intercept gives the response a mean of {mean:g} (model.mean).")
    step = 1e-3 * max(1, abs(root) * 1e-3)
    slope = (rough(root + step) - rough(root - step)) / (2 * step)
    for _ in range(8):
        root -= (change := fine(root) / slope)
        if abs(change) < 1e-5:
            break
    return round(root, DIGITS - 2) + 0.0


def scale_for(
    share: float,
    fitting: Fitting,
    truth: Mapping[str, Any],
    covariates: Sequence[Covariate],
    design: Named | None,
) -> float:
    """The mean of exponential censoring times that censor this share."""
    points = _points(fitting, covariates, design, POINTS)
    y, weights = _responses(fitting, truth, points)
    times, weights = y[y > 0], weights[y > 0]
    root = _root(lambda log_rate: -np.expm1(-times * np.exp(log_rate)) @ weights - share)
    if root is None or share == 1:
        raise InputError(
            f"model.censoring.share is {share:g}, but exponential times censor less than "
            f"{weights.sum():.3g} of these responses."
        )
    return float(f"{np.exp(-root):.{DIGITS}g}")


def _points(
    fitting: Fitting, covariates: Sequence[Covariate], design: Named | None, count: int
) -> Points:
    """For a row on its own, random effects are further covariates."""
    reader = fitting.reader
    if effects := reader.effects:
        labels = [] if design else [Covariate((str(reader.group),), Constant(0))]
        covariates = [Covariate(tuple(effects.sds), Gaussian()), *covariates, *labels]
    return covariate_points(covariates, design, None, reader.pools_rows, count)


@np.errstate(all="ignore")
def _responses(fitting: Fitting, truth: Mapping[str, Any], points: Points) -> tuple[Array, Array]:
    model = fitting.model()
    design = fitting.reader.design_arrays(points.columns, (1, len(points.weights)))
    theta = model.linked(design, Named(**truth))
    if isinstance(model, Mixed):
        standard = [points.columns[name] for name in model.effects.sds]
        theta = model.given_effects(design, Named(**truth), standard)
    nodes, chances = response_nodes(model.family, theta, design)
    return nodes.y, chances * points.weights


@np.errstate(all="ignore")
def _root(function: Callable[[float], float]) -> float | None:
    """Of a monotone function, which may fail or be level far from its root."""
    from scipy.optimize import brentq  # slow to import

    def value(x: float) -> float:
        try:
            return function(x)
        except ValueError:  # a sampler's, as for a mean that overflows
            return np.nan

    last = dict.fromkeys((1, -1), (0.0, value(0.0)))
    for reach in [*2.0 ** np.arange(5), *np.arange(24, 200, 16), *4.0 ** np.arange(4, 24)]:
        for side, (before, there) in last.items():
            here = value(side * reach)
            if here * there < 0 or (there == 0 != here and not before):
                return float(brentq(function, before, side * reach, xtol=1e-10))
            last[side] = (side * reach, here) if np.isfinite(here) else (before, there)
    return None
