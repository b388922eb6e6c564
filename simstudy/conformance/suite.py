"""Do a model's sampler, density and formulas describe the same law?"""

import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from simstudy.arrays import Named, take
from simstudy.conformance.density import identities, sampler_against_density
from simstudy.conformance.finding import BATCH, Finding, at_truth, finding
from simstudy.conformance.formulas import closed_form, derivatives, em_steps, fisher
from simstudy.errors import InputError
from simstudy.estimators.mle import MLE
from simstudy.generators.pilot import pilot
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.core import Likelihood
from simstudy.models.base import Formulas, Model
from simstudy.models.composed.mixed import Mixed
from simstudy.models.regression import Regression
from simstudy.theory.regularity import likelihood_of

__all__ = ["Finding", "check_scenario"]


def check_scenario(scenario: Scenario, quick: bool = False) -> list[Finding]:
    """Run every check that applies. `quick` draws less."""
    pools_rows = isinstance(scenario.model, Regression) and scenario.model.fitting.reader.pools_rows
    scenario = _by_rows(scenario) if scenario.groups or pools_rows else scenario
    draws = 1 << (17 if quick else 20)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        findings = _run("shapes", lambda: _shapes(scenario))
        if not all(found.passed for found in findings):
            return findings
        findings += _run("derivatives", lambda: _route(scenario))
        # A profile likelihood is no density, so the law is checked without nuisance parameters.
        laws = [scenario]
        if scenario.model.offers("without_nuisance"):
            laws = []
            with suppress(InputError):  # at these settings nothing is left
                laws = [replace(scenario, model=scenario.model.without_nuisance())]
        for law in laws:
            findings += _run("density", lambda law=law: sampler_against_density(law, draws))
            findings += _run("score identities", lambda law=law: identities(law, draws))
            findings += _run("information formula", lambda law=law: fisher(law))
        for fitted in dict.fromkeys([scenario, *laws]):
            findings += _run("derivative formulas", lambda fitted=fitted: derivatives(fitted))
            findings += _run("mle formula", lambda fitted=fitted: closed_form(fitted))
        findings += _run("EM", lambda: em_steps(scenario))
        findings += _run("independent rows", lambda: _rows(scenario))
    return findings


def _by_rows(scenario: Scenario) -> Scenario:
    """Given the random effects, and terms such as center(x), each row has a density of its own."""
    assert isinstance(scenario.model, Regression)
    model = scenario.model.predicted
    model = model.conditional if isinstance(model, Mixed) else model
    truth = {name: scenario.truth[name] for name in model.parameters}
    # Its covariates are made up, and standard, where the study's coefficients might overflow.
    terms = (name for own in model.coefficients.values() for name in own)
    truth |= {name: float(np.clip(truth[name], -1, 1)) for name in terms if name in truth}
    return Scenario(model, truth, [name for name in scenario.known if name in truth], {})


def _run(name: str, check: Callable[..., Iterator[Finding]]) -> list[Finding]:
    try:
        return list(check())
    except Exception as error:
        text = f"The model raised {type(error).__name__}: {error}"
        for frame, _ in traceback.walk_tb(error.__traceback__):
            method = frame.f_code.co_name
            if isinstance(frame.f_locals.get("self"), Model) and method in vars(Formulas):
                text += f". simstudy calls `{method}` as a formula; if it is a helper, rename it."
                break
        return [Finding(name, False, text)]


def _shapes(scenario: Scenario) -> Iterator[Finding]:
    data, again = pilot(scenario, BATCH), pilot(scenario, BATCH)
    shapes = {name: array.shape for name, array in vars(data).items()}
    if any(shape[:2] != BATCH for shape in shapes.values()):
        yield Finding("shapes", False, f"For size {BATCH}, `sample` gave the shapes {shapes}.")
        return
    yield finding(
        "seeding",
        all(np.array_equal(array, vars(again)[name]) for name, array in vars(data).items()),
        "The same generator gives the same data.",
        "`sample` gave NaN, or other data from the same generator: draw from `rng` only.",
    )
    likelihood = Likelihood(scenario.model, scenario.space)
    terms = likelihood.logpdf(data, at_truth(scenario, data))
    one_term = bool(scenario.model.no_law) and terms.shape == (BATCH[0], 1)
    if terms.shape != BATCH and not one_term:
        yield Finding("shapes", False, f"For data of size {BATCH}, `logpdf` gave {terms.shape}.")
        return
    yield finding(
        "shapes",
        np.isfinite(terms).all(),
        "`sample` and `logpdf` give a value for each observation.",
        "`logpdf` is not finite on draws from `sample`.",
    )
    if not one_term:
        fewer = Named(**{name: array[:, :0:-3] for name, array in vars(data).items()})
        again_terms = likelihood.logpdf(fewer, at_truth(scenario, data))
        yield finding(
            "separate observations",
            np.allclose(again_terms, terms[:, :0:-3], rtol=1e-6, equal_nan=True),
            "An observation's term depends on that observation alone.",
            "An observation's term depends on its place or on the others. Let `sample` return "
            "what it needs, such as an index or a lagged value, as another array.",
        )


def _route(scenario: Scenario) -> Iterator[Finding]:
    likelihood = Likelihood(scenario.model, scenario.space)
    yield Finding("derivatives", True, likelihood.route(pilot(scenario, BATCH)))


def _rows(scenario: Scenario) -> Iterator[Finding]:
    """A fit is the same alone, in a batch, and beside a data set that is absurd."""
    likelihood, data = likelihood_of(scenario), pilot(scenario, BATCH)
    # More starts of our own would reach no more of the model's code.
    has_starts = likelihood.has_own_starts or likelihood.offers("further_starts")
    mle = MLE(starts=None if has_starts else 1)
    whole = mle.fit(likelihood, data).estimate[1:]
    poisoned = take(data, np.arange(BATCH[0]))
    for array in vars(poisoned).values():
        array[0] = np.nan if array.dtype.kind == "f" else 0
    fits = [mle.fit(likelihood, take(data, slice(1, 2))).estimate]
    with suppress(ValueError):  # a model may refuse such data, which then costs that replicate only
        fits.append(mle.fit(likelihood, poisoned).estimate[1:])
    rounding = 1e-6 * np.nan_to_num(np.abs(whole - scenario.theta), posinf=0).max(axis=0)
    yield finding(
        "independent rows",
        all(
            np.isclose(fit, whole[: len(fit)], 1e-9, rounding, equal_nan=True).all() for fit in fits
        ),
        "No data set changes the fit of another.",
        "One data set changes the fit of another: sum and average along axis 1 only.",
    )
