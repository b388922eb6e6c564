"""The cells that are not run, each with its reason."""

from simstudy.engine.cell import Cell
from simstudy.estimators.coefficients import FitsCoefficients
from simstudy.estimators.formula import FitsFormula
from simstudy.estimators.mixed import FitsMixed
from simstudy.estimators.mle import MLE
from simstudy.formulas.prepared import CLUSTER
from simstudy.generators.model import ModelGenerator
from simstudy.generators.pilot import observation_width
from simstudy.theory.pairing import mismatch
from simstudy.theory.regularity import likelihood_of

MOST_VALUES = 10**8  # in one data set


def refusal_of(cell: Cell) -> str | None:
    """Why this cell makes no sense, if it doesn't."""
    if isinstance(cell.generator, ModelGenerator):
        values = cell.n * observation_width(cell.generator.scenario)
        if values > MOST_VALUES:
            return f"one data set would hold {values:,} numbers, and the limit is {MOST_VALUES:,}"
    if isinstance(cell.estimator, FitsCoefficients) and cell.fitting is None:
        return "it needs model=regression, or a formula of its own in estimator.formula"
    is_assumed = cell.has_theory and cell.assumed and not cell.fitting
    if is_assumed and (reason := mismatch(cell.scenario, cell.fitted)):
        return reason
    has_family = cell.fitting.family is not None if cell.fitting else cell.has_likelihood
    if cell.resampling and cell.resampling.resample == "model" and not has_family:
        return "resample=model needs a model with `logpdf` to fit. Name one with assume="
    resample = cell.resampling_for(cell.fitting).resample if cell.resampling else None
    if cell.fitting and cell.fitting.reader.group and resample == "rows":
        return "resample=rows would break up the formula's groups. Use clusters or model"
    is_robust = isinstance(cell.estimator, FitsFormula) and cell.estimator.is_cluster_robust
    is_robust &= bool(getattr(cell.estimator, "inference", None) or not cell.resampling)
    if is_robust and cell.fitting and (group := cell.fitting.reader.group):
        if cell.fitting.reader.roles.get(CLUSTER, group) != group:
            return f"with random effects, the clusters of robust errors are their groups, {group}"
    elif is_robust and not (cell.fitting and CLUSTER in cell.fitting.reader.roles):
        return "cluster-robust errors need a formula, and the labels in estimator.cluster=NAME"
    if cell.mixed:
        return cell.mixed.refusal(cell.estimator)
    if isinstance(cell.estimator, FitsMixed):
        return cell.estimator.needs
    if cell.fitting and cell.fitting.reader.group and type(cell.estimator) is not MLE:
        return "it can't fit random effects"
    if cell.has_likelihood:
        return cell.estimator.refusal(likelihood_of(cell.fitted))
    if cell.estimator.maximises_likelihood and not has_family:
        return (
            "the model has no `logpdf`, so there is no likelihood to maximise. Name a model to "
            "fit with assume= or estimator.formula, or give a function as estimator"
        )
    return None
