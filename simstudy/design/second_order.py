"""The bias of order 1/n that theory predicts for a cell's estimates."""

from collections.abc import Mapping
from dataclasses import replace
from math import isfinite

from simstudy.engine.cell import Cell
from simstudy.estimators.correction import Correction
from simstudy.estimators.mle import MLE
from simstudy.models.composed.predicted import Predicted
from simstudy.records import Estimand
from simstudy.theory.bias import bias_times_n
from simstudy.theory.law import Law
from simstudy.theory.sizing import at_size

ROUNDING = 1e-7  # in standard errors


def with_second_order(
    cell: Cell, law: Law | None, estimands: Mapping[str, Estimand]
) -> dict[str, Estimand]:
    """`estimands` are all that the law has, in its order."""
    estimator = cell.estimator
    is_maximum = estimator.maximises_likelihood and not isinstance(estimator, Correction)
    is_maximum &= not cell.mixed or type(estimator) is MLE  # REML has another bias
    if not (is_maximum and law and law.covariance is not None and not law.broken):
        return dict(estimands)
    model, fitting = cell.fitted.model, cell.fitting
    has_plain_rows = isinstance(model, Predicted) and "weights" not in model.design
    is_plain = not fitting or (has_plain_rows and cell.regression is not None)
    is_plain = is_plain and not (cell.scenario.groups or (fitting and fitting.reader.group))
    if cell.real_data or not is_plain or cell.likelihood.model is not model:
        return dict(estimands)
    fitted = cell.fitted.at(law.theta)
    biases = bias_times_n(fitted if fitting else at_size(fitted, cell.n), cell.scenario, fitting)
    return {
        name: _with_bias(estimand, bias / cell.n)
        for (name, estimand), bias in zip(estimands.items(), biases.tolist(), strict=True)
    }


def _with_bias(estimand: Estimand, bias: float) -> Estimand:
    if not (isfinite(bias) and estimand.variance):
        return estimand
    return replace(
        estimand, second_order=bias if bias**2 > ROUNDING**2 * estimand.variance else 0.0
    )
