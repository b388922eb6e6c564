"""What theory says about a cell: its targets and their reference law."""

from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from simstudy.arrays import Array
from simstudy.engine.blocks import draw
from simstudy.engine.cell import Cell
from simstudy.engine.fitting import checked_fit
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.multistart import Maximiser
from simstudy.generators.scenario import Scenario
from simstudy.generators.streams import law_key
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import derived_names, estimand_slopes, estimand_values
from simstudy.methods.matching import MATCHED, may_hide_mirror_images
from simstudy.records import Assumption, CellRecord, Estimand
from simstudy.settings import plain
from simstudy.theory.information import information
from simstudy.theory.misspecification import pseudo_truth
from simstudy.theory.regularity import broken_assumptions, likelihood_of
from simstudy.theory.sizing import at_size

TRIAL_REPLICATES = 20


@dataclass(frozen=True)
class _Law:
    """N(theta, covariance/n), or why there is none."""

    theta: Array
    broken: dict[Assumption, str]
    covariance: Array | None = None
    model_covariance: Array | None = None
    no_law: str = ""
    relative_mcse: float = 0.0
    draws: float = np.inf


def describe(cell: Cell) -> CellRecord:
    """All that analysis will know about the cell besides its fits."""
    likelihood = cell.estimator.likelihood(likelihood_of(cell.fitted))
    # The information belongs to the likelihood that the estimator maximises.
    fitted = replace(cell.fitted, model=likelihood.model)
    with np.errstate(all="ignore"):
        if law_key(cell.fitted) != law_key(cell.scenario) and not _contains(cell):
            law = _sandwich_law(cell.scenario, fitted)
        else:
            truth = fitted.space.flatten(cell.scenario.truth, 1)[0]
            law = _information_law(at_size(fitted.at(truth), cell.n))
        estimands = _estimands(likelihood, law, cell.n)
    if not cell.estimator.maximises_likelihood:
        names = _reported_names(cell, [estimand.name for estimand in estimands])
        estimands = [replace(e, limit=None) for e in estimands if e.name in names]
    columns = [likelihood.space.names.index(e.name) for e in estimands if not e.derived]
    covariance = None
    if law.covariance is not None:
        covariance = (law.covariance[np.ix_(columns, columns)] / cell.n).tolist()
    model, method = cell.scenario.model, cell.estimator.description()
    if isinstance(cell.estimator, Maximiser) and may_hide_mirror_images(likelihood):
        method += f" {MATCHED}"
    return CellRecord(
        keys=cell.keys,
        estimands=estimands,
        replicates=cell.replicates,
        level=cell.level,
        covariance=covariance,
        no_law=law.no_law,
        maximises_likelihood=cell.estimator.maximises_likelihood,
        misspecified=Assumption.RIGHT_MODEL in law.broken,
        broken={str(assumption): how for assumption, how in law.broken.items()},
        other_mode=likelihood.model.other_mode,
        model_summary=model.summary(),
        model_formula=model.formula,
        model_values=plain({**cell.scenario.truth, **model.settings()}),
        known=list(cell.fitted.known),
        assumed_summary=cell.assumed.model.summary() if cell.assumed else "",
        estimator_summary=method,
        estimator_settings=cell.estimator.settings(),
    )


def _contains(cell: Cell) -> bool:
    """Whether the assumed family is the model's own, with the right known values."""
    true, fitted = cell.scenario, cell.fitted
    if (
        type(true.model) is not type(fitted.model)
        or true.model.settings() != fitted.model.settings()
    ):
        return False
    return replace(true, known=fitted.known).space.known == fitted.space.known


def _information_law(scenario: Scenario) -> _Law:
    theta, broken = scenario.theta, dict(broken_assumptions(scenario))
    if scenario.model.no_law:
        return _Law(theta, broken, no_law=scenario.model.no_law)
    if Assumption.FIXED_SUPPORT in broken:
        reason = "The support depends on a parameter, so the score has no zero mean and no I."
        return _Law(theta, broken, no_law=reason)
    if not likelihood_of(scenario).fixed_support:
        return _Law(theta, broken, no_law="The Fisher information is not finite.")
    found = information(scenario)
    if not np.isfinite(found.matrix).all():
        reason = "The Fisher information is not finite, or rests on values too extreme to compute."
        return _Law(theta, broken, no_law=reason)
    if (covariance := found.inverse) is None:
        sentence = "Some change of the parameters leaves the law the same, to first order."
        broken.setdefault(Assumption.IDENTIFIABILITY, sentence)
        return _Law(theta, broken, no_law="The information matrix is singular.")
    return _Law(theta, broken, covariance, covariance, relative_mcse=found.relative_mcse)


def _sandwich_law(generating: Scenario, assumed: Scenario) -> _Law:
    if assumed.model.no_law or assumed.model.offers("without_nuisance"):
        raise InputError("A model with nuisance parameters can't be assumed for another's data.")
    closest = pseudo_truth(generating, assumed)
    if closest.is_the_law:
        return _information_law(assumed.at(closest.theta))
    broken = dict(broken_assumptions(assumed.at(closest.theta)))
    broken[Assumption.RIGHT_MODEL] = (
        "The data come from another family than the fitted one, so the target is its closest "
        "member in Kullback-Leibler divergence, and the law has the sandwich covariance."
    )
    reason = "The closest member lies on an edge or at a kink, where there is no sandwich law."
    return _Law(
        closest.theta,
        broken,
        closest.sandwich,
        closest.model_covariance,
        reason if closest.sandwich is None else "",
        closest.relative_mcse,
        closest.draws,
    )


def _estimands(likelihood: Likelihood, law: _Law, n: int) -> list[Estimand]:
    space, theta = likelihood.space, law.theta[None]
    names = [*space.names, *derived_names(likelihood)]
    if clash := [name for name in names[space.size :] if name in ("all", *space.names)]:
        raise InputError(f"The derived quantity '{clash[0]}' needs another name.")
    limits = likelihood.model.limits(space.single(law.theta))
    estimands = [
        Estimand(name, float(target), derived=index >= space.size, limit=limits.get(name))
        for index, (name, target) in enumerate(
            zip(names, estimand_values(likelihood, theta)[0], strict=True)
        )
    ]
    if law.covariance is None or law.model_covariance is None:
        return estimands
    slopes = estimand_slopes(likelihood, law.theta, law.covariance)
    variances, believed = (
        np.diag(slopes @ covariance @ slopes.T).tolist()
        for covariance in (law.covariance, law.model_covariance)
    )
    return [
        replace(
            estimand,
            variance=variance / n,
            variance_mcse=law.relative_mcse * variance / n,
            target_mcse=(variance / law.draws) ** 0.5,
            model_variance=model_variance / n,
        )
        if isfinite(variance) and variance > 0  # else the delta method has nothing to say
        else estimand
        for estimand, variance, model_variance in zip(estimands, variances, believed, strict=True)
    ]


def _reported_names(cell: Cell, choices: list[str]) -> list[str]:
    """What an estimator of the user's reports, from the first replicates that it can fit."""
    for replicate in range(TRIAL_REPLICATES):
        try:
            with np.errstate(all="ignore"):
                fits = checked_fit(cell, draw(cell, replicate, replicate + 1), replicate)
        except InputError:
            raise
        except Exception:  # the study will count it
            continue
        if fits.names:
            if unknown := [name for name in fits.names if name not in choices]:
                raise InputError(unknown_name("name in the estimator's fits", unknown[0], choices))
            return list(fits.names)
    return cell.fitted.space.names
