"""The Dickey-Fuller regression on a random walk, and the quantiles of its t statistic."""

import numpy as np

from simstudy import Result


def random_walk(rng, n):
    """A Gaussian random walk from 0: its n steps, each with the level before it."""
    steps = rng.standard_normal(n)
    return {"y": steps, "lagged": np.cumsum(steps) - steps}


def dickey_fuller(y, lagged):
    """The steps regressed on a constant, time and the lagged level, with the usual t test."""
    design = np.column_stack([np.ones(len(y)), np.arange(len(y)), lagged])
    inverse = np.linalg.inv(design.T @ design)
    coefficients = inverse @ (y @ design)
    residuals, df = y - design @ coefficients, len(y) - 3
    se = np.sqrt(residuals @ residuals / df * inverse[2, 2])
    return Result(estimate=coefficients[2], se=se, df=df)


def t_quantiles(fits):
    """The lower quantiles of the t statistic."""
    quantiles = np.quantile(fits.estimate / fits.se, [0.01, 0.05, 0.1])
    return dict(zip(("t_1", "t_5", "t_10"), quantiles, strict=True))
