"""How a fitted formula stands to the true one, and what its estimates are then judged against."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import isfinite

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.parsing import INTERCEPT, term_key
from simstudy.formulas.prepared import CLUSTER
from simstudy.formulas.reading import MAIN, coefficient
from simstudy.generators.scenario import Scenario
from simstudy.models.composed.fitting import Fitting
from simstudy.models.regression import Regression
from simstudy.phrases import listed
from simstudy.records import Estimand

NONCOLLAPSIBLE = ("logit", "probit", "cloglog", "hazard")


def true_fitting(generating: Scenario) -> Fitting:
    assert isinstance(generating.model, Regression)
    return generating.model.fitting


def true_values(generating: Scenario, names: Iterable[str]) -> Array:
    """Of a fit's parameters, however their terms are spelled; 0 where the model has none."""
    true = {term_key(name): value for name, value in generating.truth.items()}
    return np.array([true.get(term_key(name), 0.0) for name in names])


def omitted(generating: Scenario, fitting: Fitting) -> list[str]:
    """The true terms that aren't 0 and that the fit lacks, besides the main intercept."""
    fitted = {term_key(name) for own in fitting.reader.coefficients.values() for name in own}
    true = [name for own in true_fitting(generating).reader.coefficients.values() for name in own]
    lacking = (name for name in true if term_key(name) not in fitted and name != INTERCEPT)
    return [name for name in lacking if generating.truth.get(name)]


def omitted_effects(generating: Scenario, fitting: Fitting) -> list[str]:
    """The SDs and correlations of random effects that aren't 0 and that the fit lacks."""
    true, ours = true_fitting(generating).reader, fitting.reader
    fitted = ours.effects.parameters if ours.effects and ours.group == true.group else {}
    names = true.effects.parameters if true.effects else {}
    return [name for name in names if generating.truth[name] and name not in fitted]


def has_terms(fitting: Fitting, coefficients: Sequence[str]) -> bool:
    """Whether each belongs to a term of the formulas, whatever its level, or to the family."""

    def stem(name: str) -> tuple[str, ...]:
        return term_key(re.sub(r"\[[^][]*\]", "", name))

    formulas = fitting.reader.formulas
    names = [coefficient(key, term.name) for key, own in formulas.items() for term in own.terms]
    names += fitting.names() if fitting.is_surveyed else []
    names += fitting.family.parameters if fitting.family else []
    return set(map(stem, coefficients)) <= set(map(stem, names))


def holds_the_truth(generating: Scenario, fitting: Fitting) -> bool:
    """Whether the formulas alone show that the true law is among the fitted ones."""
    true = true_fitting(generating)
    ours, theirs = fitting.reader, true.reader
    lacks_intercept = generating.truth.get(INTERCEPT) and INTERCEPT not in ours.coefficients[MAIN]
    roles = {role: source for role, source in ours.roles.items() if role != CLUSTER}
    return (
        fitting.family == true.family
        and (ours.response, roles) == (theirs.response, theirs.roles)
        and {k: f.offsets for k, f in ours.formulas.items()}
        == {k: f.offsets for k, f in theirs.formulas.items()}
        and not (omitted(generating, fitting) or lacks_intercept)
        and not omitted_effects(generating, fitting)
        and all(generating.truth.get(name, 0) == value for name, value in fitting.known.items())
        and all(term.scale == 1 for f in (ours, theirs) for term in f.formulas[MAIN].terms)
    )


def moved_by_pooling(generating: Scenario, fitting: Fitting) -> list[str]:
    """The coefficients whose meaning varies by data set, through a term such as center(x)."""
    given = vars(generating.design) if generating.design else {}
    true = {
        f.name for own in true_fitting(generating).reader.formulas.values() for f in own.factors
    }
    moved = []
    for key, design in fitting.reader.designs.items():
        pooled = {
            factor.name
            for factor in design.formula.factors
            if factor.value.pools_rows and factor.name not in true
            if not set(factor.value.columns) <= set(given)
        }
        terms = [{factor.name for factor in term.factors} for term in design.formula.terms]
        for name, (_, parts) in design.parts.items():
            own = {part.factor.name for part in parts}
            if any(own <= term and term & pooled for term in terms):
                moved.append(coefficient(key, name))
    return [*moved, *(name for name in fitting.names() if moved and name.startswith("cut"))]


def departures(generating: Scenario, fitting: Fitting) -> str:
    """A sentence on why the fit is not the true model."""
    true, lacking = true_fitting(generating), omitted(generating, fitting)
    lacking += omitted_effects(generating, fitting)
    ways = [f"leaves out {listed(lacking, 5)}"] if lacking else []
    if fitting.family and fitting.family != true.family:
        is_same = type(fitting.family) is type(true.family)
        ways.append("takes another link" if is_same else "takes another family")
    if "weights" in fitting.reader.roles:
        ways.append("is weighted")
    return (
        f"The fit {listed(ways) or 'is not the true model'}, so the estimates tend to its closest "
        "member in Kullback-Leibler divergence."
    )


def against_true_terms(
    estimands: Mapping[str, Estimand], generating: Scenario, fitting: Fitting, scale: str
) -> tuple[dict[str, Estimand], list[str]]:
    """Of a wrong model's limits, those of true terms on the same `scale` get these as targets.

    Also gives a sentence where marginal and conditional effects must be told apart.
    """
    true, judged = true_fitting(generating), dict(estimands)
    if scale != true.scale or fitting.reader.response.value != true.reader.response.value:
        return judged, []
    terms = {term_key(name): name for name in true.reader.coefficients[MAIN]}
    for name, estimand in estimands.items():
        if (target := generating.truth.get(terms.get(term_key(name), ""))) is not None:
            is_off = estimand.target != target and isfinite(estimand.target)
            limit = estimand.target if is_off else None
            judged[name] = replace(estimand, target=target, tends_to=limit, pseudo_true=False)
    lacking = [name for name in omitted(generating, fitting) if term_key(name) in terms]
    lacking += omitted_effects(generating, fitting)
    moved = [e for e in judged.values() if e.tends_to is not None and e.name != INTERCEPT]
    if not (lacking and scale in NONCOLLAPSIBLE):
        return judged, []
    values = [
        f"{e.name} tends to {e.tends_to:.3g}, where the model's is {e.target:.3g}" for e in moved
    ]
    return judged, [
        f"The fit leaves out {listed(lacking, 5)}{', so ' if moved else ''}"
        f"{'; '.join(values[:3])}. "
        f"On the {scale} scale, marginal and conditional effects differ even without confounding."
    ]
