"""Calls an estimator, and checks the form of what it gives."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.engine.blocks import estimator_stream
from simstudy.engine.cell import Cell
from simstudy.errors import InputError
from simstudy.estimators.base import Fits
from simstudy.estimators.function import FunctionEstimator
from simstudy.records import Status


def checked_fit(cell: Cell, data: Named, first: int) -> Fits:
    """Fit replicates from number `first` on. The result has `names`, `status` and right shapes."""
    estimator, likelihood, count = cell.estimator, cell.likelihood, shape_of(data)[0]
    if isinstance(estimator, FunctionEstimator):
        estimator = estimator.seeded(lambda row: estimator_stream(cell, first + row))
    fits = estimator.fit(likelihood, data)
    name = type(estimator).__name__
    if not isinstance(fits, Fits):
        raise InputError(f"{name}.fit must return simstudy.Fits, not {type(fits).__name__}.")
    names = likelihood.space.names if fits.names is None else fits.names

    def shaped(values: Array) -> Array:
        shape = (count, len(names))
        if np.shape(values) != shape and (np.shape(values), len(names)) != ((count,), 1):
            raise InputError(
                f"{name}.fit gave an array of shape {np.shape(values)} for {count} data sets; "
                f"it needs a row for each, and a column for each of {', '.join(names)}."
            )
        return np.asarray(values, float).reshape(shape)

    estimate = shaped(fits.estimate)
    status = np.full(count, Status.CONVERGED) if fits.status is None else fits.status
    empty = (status == Status.CONVERGED) & ~np.isfinite(estimate).any(axis=1)
    return replace(
        fits,
        estimate=estimate,
        se=None if fits.se is None else shaped(fits.se),
        status=np.where(empty, Status.ERROR, status).astype(np.int8),
        names=names,
    )
