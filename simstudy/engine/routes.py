"""Which method answers for a cell's estimator."""

from dataclasses import replace
from functools import partial

from simstudy.engine.cell import Cell
from simstudy.estimators.coefficients import FitsCoefficients
from simstudy.estimators.formula import FitsFormula
from simstudy.estimators.function import FunctionEstimator
from simstudy.formulas.prepared import CLUSTER
from simstudy.generators.scenario import Scenario
from simstudy.methods.base import Method
from simstudy.methods.batched import BatchedMethod
from simstudy.methods.bootstrap import BootstrapMethod
from simstudy.methods.coefficients import CoefficientMethod
from simstudy.methods.formula import FormulaMethod
from simstudy.methods.function import FunctionMethod
from simstudy.methods.likelihood import LikelihoodMethod
from simstudy.methods.mixed import MixedMethod
from simstudy.methods.naming import Naming
from simstudy.theory.fitted import suits_the_data


def method_of(cell: Cell, naming: Naming | None = None) -> Method:
    naming = naming or cell.naming
    if cell.fitting is None:
        return _method_on(cell, naming, cell.fitted if cell.has_likelihood else None)
    suits = bool(
        cell.regression and not cell.real_data and suits_the_data(cell.scenario, cell.fitting)
    )
    return FormulaMethod(cell.fitting, partial(_method_on, cell, naming), naming, suits)


def _method_on(cell: Cell, naming: Naming, fitted: Scenario | None) -> Method:
    """For the data that `fitted` takes."""
    method = _without_resampling(cell, naming, fitted)
    if cell.resampling is None:
        return method
    refit = method
    # As if declared, so that no resample is held to the law.
    if isinstance(method, LikelihoodMethod | CoefficientMethod | MixedMethod):
        refit = replace(method, kinds=["wald"], naming=replace(naming, declared=True))
        method = (
            method
            if getattr(cell.estimator, "inference", None)
            else replace(method, kinds=["wald"])
        )
    resampling = cell.resampling_for(cell.fitting)
    if cell.fitting and resampling.cluster:
        resampling = replace(resampling, cluster=CLUSTER)
    has_model = resampling.resample == "model"
    counts = cell.fitting is not None and cell.fitting.own_scale != "identity"  # not `ols`
    return BootstrapMethod(method, refit, resampling, fitted if has_model else None, counts)


def _without_resampling(cell: Cell, naming: Naming, fitted: Scenario | None) -> Method:
    estimator = cell.estimator
    if isinstance(estimator, FunctionEstimator):
        return FunctionMethod(estimator, naming)
    if isinstance(estimator, FitsCoefficients):
        assert cell.fitting is not None
        own = estimator.listed_kinds() or (
            estimator.real_data_kinds if cell.real_data else ["wald"]
        )
        return CoefficientMethod(estimator, cell.fitting, naming, list(dict.fromkeys(own)))
    if not estimator.maximises_likelihood:
        return BatchedMethod(estimator, cell.likelihood_for(fitted) if fitted else None, naming)
    assert fitted is not None
    kinds = estimator.listed_kinds() if isinstance(estimator, FitsFormula) else []
    profiles = cell.real_data and (cell.mixed is None or cell.mixed.maximises)
    kinds = kinds or (["wald", "profile"] if profiles else ["wald"])
    # Without the law at the truth, profile intervals have no shortcut.
    if getattr(estimator, "profile", False) and (
        naming.declared or not cell.has_theory or cell.fitting
    ):
        kinds.append("profile")
    kinds = list(dict.fromkeys(kinds))
    if cell.mixed:
        return MixedMethod(cell.mixed.on(fitted.model), fitted.space.names, naming, kinds)
    is_unseen = not (cell.has_theory or cell.fitting)
    return LikelihoodMethod(estimator, cell.likelihood_for(fitted), naming, kinds, is_unseen)
