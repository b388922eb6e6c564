"""A function model, a truth for each replicate, and estimators that fail, warn and test."""

import warnings

import simstudy


def pairs(rng, n, effect=0.0):
    x = rng.standard_normal(n)
    return {"y": effect * x + rng.standard_normal(n), "x": x}


def own_mean(x, effect):
    return effect * x.mean()


def mean(y):
    if y[0] > 1.5:
        raise ValueError("the first value is too large")
    if y[0] < -1:
        warnings.warn("the first value is small", stacklevel=1)
    se = y.std(ddof=1) / len(y) ** 0.5
    more = {"intervals": {"range": (y.min(), y.max())}, "extra": {"first": y[0]}}
    return {"mean": simstudy.Result(y.mean(), se, df=len(y) - 1, **more)}


def largest(fits):
    return fits.estimate.max()
