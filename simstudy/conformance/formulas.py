"""Does each of a model's formulas agree with the numerical route from its `logpdf`?"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from simstudy.arrays import Array
from simstudy.conformance.finding import (
    BATCH,
    CRITICAL,
    Finding,
    at_truth,
    finding,
    numerical_route,
)
from simstudy.estimators.mle import MLE
from simstudy.estimators.newton import Newton
from simstudy.generators.pilot import pilot
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.starts import observation_scale, starts
from simstudy.numerics.linalg import diagonal
from simstudy.records import Assumption, Status
from simstudy.theory.information import information, score_variance
from simstudy.theory.regularity import broken_assumptions, likelihood_of

TOLERANCE = 1e-3  # as a share of the score's standard deviation, or of its variance
ROUNDING = 1e-6  # of a log-likelihood


def _compared(formula: str, error: Array, tolerance: float = TOLERANCE) -> Finding:
    worst = float(np.nan_to_num(np.abs(error), nan=np.inf, posinf=np.inf).max(initial=0))
    found = f"the numerical route from `logpdf`: the relative error is {worst:.1e}."
    agrees, differs = f"`{formula}` agrees with {found}", f"`{formula}` differs from {found}"
    return finding(f"{formula} formula", worst <= tolerance, agrees, differs)


def _differentiable(scenario: Scenario) -> bool:
    interior = Assumption.INTERIOR not in broken_assumptions(scenario)
    return interior and likelihood_of(scenario).regular


def derivatives(scenario: Scenario) -> Iterator[Finding]:
    """Away from the truth too, where a true value of 0 or 1 can't hide a missing term."""
    if not _differentiable(scenario):
        return
    model, space, data = scenario.model, scenario.space, pilot(scenario, BATCH)
    given, numerical = likelihood_of(scenario), numerical_route(scenario)
    u = space.unconstrain(at_truth(scenario, data))
    pattern = np.sin(np.outer(np.arange(len(u)), 1 + np.arange(space.size)))
    theta = space.constrain(u + 0.15 * pattern * observation_scale(numerical, data, u))
    loglik, score, hessian = numerical.derivatives(data, theta)
    scores = np.array(numerical.scores(data, theta))
    usable = np.isfinite(hessian).all(axis=(1, 2))
    scale = np.sqrt(np.maximum(np.abs(diagonal(hessian)), (scores**2).sum(axis=2).T) + 1e-300)
    if model.offers("score"):
        error = (given.scores(data, theta) - scores) / scale.T[:, :, None]
        yield _compared("score", error[:, usable])
    if model.offers("score_products"):
        products = given.score_products(data, u), numerical.score_products(data, u)
        size = np.sqrt(diagonal(products[1]))
        yield _compared(
            "score_products", np.subtract(*products) / (size[..., None] * size[:, None])
        )
    if model.offers("hessian") or model.offers("derivatives"):
        own = given.derivatives(data, theta)
        errors = [own[0] - loglik, (own[1] - score) / scale]
        errors.append((own[2] - hessian) / (scale[:, :, None] * scale[:, None]))
        name = "derivatives" if model.offers("derivatives") else "hessian"
        yield _compared(name, np.concatenate([error[usable].ravel() for error in errors]))


def fisher(scenario: Scenario) -> Iterator[Finding]:
    if scenario.model.offers("information") and _differentiable(scenario):
        found = score_variance(scenario, most_batches=1, use_formulas=False)
        size = np.sqrt(np.diag(found.matrix))
        error = (information(scenario).matrix - found.matrix) / np.outer(size, size)
        yield _compared("information", error, 2 * TOLERANCE + CRITICAL * found.relative_mcse)


def closed_form(scenario: Scenario) -> Iterator[Finding]:
    """No search finds a higher point."""
    if scenario.model.offers("mle"):
        given, data = likelihood_of(scenario), pilot(scenario, BATCH)
        closed, searched = MLE().fit(given, data), MLE().fit(numerical_route(scenario), data)
        shortfall = searched.loglik - given.loglik(data, closed.estimate)
        both = np.all(np.array([closed.status, searched.status]) <= Status.BOUNDARY, axis=0)
        yield _compared("mle", np.maximum(shortfall[both], 0), ROUNDING)


def em_steps(scenario: Scenario) -> Iterator[Finding]:
    """EM never falls, and rests at a maximum."""
    if not scenario.model.offers("m_step"):
        return
    likelihood, data = likelihood_of(scenario), pilot(scenario, (BATCH[0], 10 * BATCH[1]))
    path = [scenario.space.constrain(starts(likelihood, data)[0])]
    for _ in range(15):
        path.append(likelihood.em_step(data, path[-1]))
    heights = np.array([likelihood.loglik(data, theta) for theta in path])
    falls = -np.diff(heights, axis=0)
    fall = falls[np.isfinite(falls)].max() if np.isfinite(falls).any() else np.inf
    wrong = "`e_step` or `m_step` is wrong, or ignores what is `known`."
    fault = f"An EM step lowered the log-likelihood by {fall:.3g}: {wrong}"
    yield finding("EM ascent", fall < ROUNDING, "No EM step lowered the log-likelihood.", fault)
    if scenario.model.offers("expected_logpdf"):
        bounds = [likelihood.q_function(data, new, old) for old, new in pairwise(path)]
        yield finding(
            "Q function",
            np.nanmin([heights[1:] - bounds, bounds - heights[:-1]]) > -ROUNDING,
            "Q lies under the log-likelihood, and the M step raises it.",
            "`expected_logpdf` is not a lower bound that the M step raises.",
        )
    if likelihood.regular:
        peaks = Newton().fit(likelihood, data)
        change = likelihood.loglik(data, likelihood.em_step(data, peaks.estimate)) - peaks.loglik
        yield finding(
            "EM fixed point",
            (np.abs(change[peaks.status == Status.CONVERGED]) < ROUNDING).all(),
            "EM rests at the maximum that Newton's method finds.",
            f"An EM step leaves the maximum of `logpdf`: {wrong}",
        )
