"""All that analysis will know about a cell besides its fits: its targets, and their law if any."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isclose, nan
from typing import Any

import numpy as np

from simstudy.design.second_order import with_second_order
from simstudy.design.survey import survey
from simstudy.design.trial import offer_of
from simstudy.engine.cell import Cell
from simstudy.estimators.coefficients import FitsCoefficients
from simstudy.estimators.multistart import Maximiser
from simstudy.estimators.ols import OLS
from simstudy.generators.estimands import Truth
from simstudy.methods.base import Offer
from simstudy.methods.matching import MATCHED, may_hide_mirror_images
from simstudy.provenance.recording import Trace, recording
from simstudy.records import Assumption, CellRecord, Estimand
from simstudy.theory.clusters import law_over_clusters, without_law_of
from simstudy.theory.coefficients import law_of_coefficients
from simstudy.theory.events import events_in
from simstudy.theory.law import Law, estimands_of, law_of
from simstudy.theory.power import joint_power
from simstudy.theory.regression import law_of_fit
from simstudy.theory.regularity import likelihood_of
from simstudy.theory.terms import against_true_terms, omitted


def described(cell: Cell) -> tuple[CellRecord, Trace]:
    with recording(cell.surroundings) as trace:
        record = describe(cell)
    return record, trace


def describe(cell: Cell) -> CellRecord:
    law, by_law = _theory(cell)
    by_law = with_second_order(cell, law, by_law)
    with cell.guard(strict=True).on_duty() as guard:
        declared = [_declared(t, t.target(guard), by_law, law, cell) for t in cell.truths]
    estimands = {estimand.name: estimand for estimand in declared} or by_law
    levels, uneven, notices = survey(cell)
    fitting, lacking, events = cell.fitting, [], None
    if cell.regression and law:
        notices += cell.regression.notes
        events = events_in(cell.scenario, fitting or cell.regression.fitting, cell.n)
        if fitting and _is_predicted(cell) and _is_wrong(law):
            judged, said = against_true_terms(by_law, cell.scenario, fitting, fitting.scale)
            lacking = omitted(cell.scenario, fitting)
            estimands, notices = estimands if declared else judged, notices + said
    offer = offer_of(cell, {name: estimand.target for name, estimand in estimands.items()}, levels)
    offered = _offered(offer, estimands, by_law if law and not _is_wrong(law) else {}, cell)
    if law and _is_predicted(cell):
        offered = [_with_power(estimand, law, list(by_law), cell) for estimand in offered]
    offered = [e for e in offered if not (e.pseudo_true and np.isnan(e.target))]  # it has no limit
    method = cell.estimator.description()
    if isinstance(cell.estimator, Maximiser) and law and may_hide_mirror_images(_likelihood(cell)):
        method += f" {MATCHED}"
    record = CellRecord(
        keys=cell.keys,
        estimands=offered,
        replicates=cell.replicates,
        level=cell.level,
        maximises_likelihood=False,
        model_summary=cell.generator.summary,
        model_formula=cell.generator.formula,
        model_values=cell.generator.values,
        known=list(cell.fitted.known) if cell.has_likelihood else [],
        assumed_summary=cell.assumed.model.summary() if cell.assumed else "",
        estimator_summary=method,
        estimator_settings=cell.estimator.settings(),
        kinds=list(offer.kinds),
        extras=list(offer.extras),
        notices=[*notices, *offer.notices],
        omitted=lacking,
        events=events,
        levels=levels,
        uneven=uneven,
        runs_user_code=cell.runs_user_code,
    )
    if law is None:
        return record
    if cell.regression and Assumption.FIXED_DIMENSION in law.broken:
        return replace(replace(record, **_about_the_law(law, [], [], cell)), centre=None)
    has_target = [e for e in offered if e.estimated and (not declared or e.variance is not None)]
    if not (has_target or (_is_predicted(cell) and not declared)):
        maximises = cell.estimator.maximises_likelihood
        return replace(record, centre=law.theta.tolist() if maximises else None)
    return replace(record, **_about_the_law(law, list(by_law), has_target, cell))


def _likelihood(cell: Cell) -> Any:
    return cell.estimator.likelihood(likelihood_of(cell.fitted))


def _is_predicted(cell: Cell) -> bool:
    """Whether theory gives the estimator's own law, and not just the MLE's as a yardstick."""
    return cell.estimator.maximises_likelihood or isinstance(cell.estimator, FitsCoefficients)


def _is_wrong(law: Law) -> bool:
    return Assumption.RIGHT_MODEL in law.broken


def _theory(cell: Cell) -> tuple[Law | None, dict[str, Estimand]]:
    """The law of the maximum of the fitted likelihood, with each quantity that it reports."""
    maximises = _is_predicted(cell)
    # A declared estimand needs no law, and one of a wrong model would be no yardstick for it.
    is_idle = cell.naming.declared and not maximises and cell.assumed is not None
    if not cell.has_theory or is_idle:
        return None, {}
    if cell.regression and (fitting := cell.fitting if maximises else cell.models_fitting):
        if cell.scenario.groups or fitting.reader.group:
            found = law_over_clusters(cell.scenario, fitting, cell.estimator)
        elif isinstance(cell.estimator, FitsCoefficients):
            found = law_of_coefficients(cell.scenario, fitting, cell.estimator)
        else:
            found = law_of_fit(cell.scenario, fitting)
        if cell.mixed and not cell.mixed.maximises:
            found = without_law_of(found, ["tau2"])
        return found.law, {estimand.name: estimand for estimand in found.estimands(cell.n)}
    likelihood = _likelihood(cell)
    law = law_of(cell.scenario, cell.fitted, likelihood, cell.n)
    return law, {
        e.name: replace(e, pseudo_true=_is_wrong(law), limit=e.limit if maximises else None)
        for e in estimands_of(likelihood, law, cell.n)
    }


def _declared(
    truth: Truth, target: float, by_law: Mapping[str, Estimand], law: Law | None, cell: Cell
) -> Estimand:
    """The law is that of the estimate, which may centre on another value than the truth."""
    bare = Estimand(truth.name, target, definition=truth.definition)
    fitted = by_law.get(cell.naming.matches(list(by_law)).get(truth.name, ""))
    if fitted is None or law is None or truth.varies:
        return bare
    is_on_target = isclose(fitted.target, target, rel_tol=1e-12)
    if not (is_on_target or _is_predicted(cell)):
        return bare
    return replace(
        bare,
        variance=fitted.variance,
        variance_mcse=fitted.variance_mcse,
        model_variance=fitted.model_variance,
        limit=fitted.limit if is_on_target else None,
        second_order=fitted.second_order if is_on_target else None,
        tends_to=None if is_on_target else fitted.target,
        target_mcse=0.0 if is_on_target else fitted.target_mcse,
    )


def _offered(
    offer: Offer, estimands: Mapping[str, Estimand], true: Mapping[str, Estimand], cell: Cell
) -> list[Estimand]:
    """The estimands that the method answers for, then its tests."""
    nulls, known = cell.question().null_values, {**true, **estimands}
    offered = []
    for name, lacks in offer.lacks.items():
        if name in estimands:
            estimated = "estimate" not in lacks
            estimand = replace(estimands[name], null_value=nulls.get(name), estimated=estimated)
        else:
            terms = cell.aims.hypotheses.get(name, ())
            holds = terms and all(t in known and known[t].target == nulls[t] for t in terms)
            estimand = Estimand(
                name,
                target=0.0 if holds else nan,
                null_value=0.0 if holds else None,
                estimated=False,
                definition=f"a joint test of {', '.join(terms)}" if terms else "a test",
            )
        offered.append(replace(estimand, lacks=list(lacks)))
    return offered


def _with_power(estimand: Estimand, law: Law, names: list[str], cell: Cell) -> Estimand:
    if isinstance(cell.estimator, OLS) and cell.fitting:
        df = cell.n - len(cell.fitting.names())
        estimand = replace(estimand, df=df if df > 0 and not cell.scenario.groups else None)
    terms = cell.hypotheses.get(estimand.name)
    if not terms or not set(terms) <= set(names[: len(law.theta)]):
        return estimand
    nulls = np.array([cell.question().null_values[term] for term in terms])
    places = [names.index(term) for term in terms]
    power = joint_power(law, places, nulls, cell.n, cell.level, estimand.df)
    return replace(estimand, power=power)


def _about_the_law(
    law: Law, names: Sequence[str], estimands: Sequence[Estimand], cell: Cell
) -> dict[str, Any]:
    likelihood, maximises = _likelihood(cell), cell.estimator.maximises_likelihood
    parameters = names[: len(law.theta)]
    labels = cell.naming.matches(parameters)
    own = [labels.get(estimand.name) for estimand in estimands if not estimand.derived]
    covariance = None
    if law.covariance is not None and None not in own:
        places = [parameters.index(label) for label in own]
        covariance = (law.covariance[np.ix_(places, places)] / cell.n).tolist()
    return {
        "covariance": covariance,
        "no_law": law.no_law,
        "maximises_likelihood": _is_predicted(cell),
        "misspecified": _is_wrong(law),
        "broken": {str(assumption): how for assumption, how in law.broken.items()},
        "other_mode": likelihood.model.other_mode,
        "centre": law.theta.tolist() if maximises else None,
    }
