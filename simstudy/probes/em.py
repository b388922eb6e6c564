"""EM on one data set: how fast it converges, and to what from where."""

from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError
from simstudy.estimators.em import EM
from simstudy.estimators.mle import MLE
from simstudy.estimators.multistart import given_start
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.maxima import ROUGHLY, same_height
from simstudy.probes.base import Rows, probe, row
from simstudy.probes.maxima import PLACE, Window, known_parameters
from simstudy.probes.needs import em_steps, one_number_each
from simstudy.probes.windows import line, moved
from simstudy.records import Status
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.curves import loglik_at
from simstudy.tools.inputs import data_sets, inside
from simstudy.tools.iterates import METHODS, missing_information, q_at, trace, why_no_q

LIMITS = ("global maximum", "local maximum", "saddle", "none")
MOST_COUNTED = 10**6
GRID_EM = EM(accelerate=False, tolerance=1e-6, max_iterations=1000)


def _given_data(scenario: Scenario, counts: Any, start: Any) -> str | None:
    if start is not None:
        given_start(start, scenario.space)
    if counts is None:
        return None
    whole = isinstance(counts, list) and all(type(c) is int and c >= 0 for c in counts)
    if not (whole and 0 < sum(counts) <= MOST_COUNTED):
        return f"counts must list how many observations each cell holds, up to {MOST_COUNTED:,}."
    data_sets(scenario, np.flatnonzero(counts))
    return one_number_each(scenario)


@probe(
    [
        *("error", "least_gain", "gap_to_newton", "estimate", "rate", "missing_information"),
        *("quadratic_constant", "log_ratio", "q", "q_excess", "given"),
    ],
    ["iteration", "parameter", "at"],
    [em_steps, why_no_q, _given_data],
    method=list(METHODS),
)
def em_convergence(
    scenario: Scenario,
    rng: np.random.Generator,
    n: int,
    counts: list[int] | None = None,
    start: Any = None,
) -> Rows:
    """Textbook EM and Newton's method from one start, with errors in standard errors, and Q.

    The data are one sample, or `counts` of the values 0, 1, …. The default start lies three
    standard errors from the maximum.
    """
    likelihood, space = likelihood_of(scenario), scenario.space
    data = scenario.sample(rng, (1, n))
    if counts:
        data = data_sets(scenario, np.repeat(np.arange(len(counts)), counts))
    fits = MLE().fit(likelihood, data)
    assert fits.status is not None
    if fits.status[0] != Status.CONVERGED:
        raise InputError("The sample's likelihood has no interior maximum. Try a larger n.")
    best = fits.estimate[0]
    curvature = -likelihood.derivatives_by_u(data, space.unconstrain(best[None]))[2][0]
    if start is None:
        start = moved(scenario, best, -3 * np.diag(curvature) ** -0.5)[0]
    paths = {method: trace(scenario, data, start, method) for method in ("em", "newton")}

    def distance(theta: Array, goal: Array) -> Array:
        gaps = space.unconstrain(theta) - space.unconstrain(goal[None])
        return np.asarray(np.sqrt(np.vecdot(gaps @ curvature, gaps)))

    em, top = paths["em"], paths["newton"].theta[-1]
    for method, path in paths.items():
        errors = distance(path.theta, top)
        shown = np.flatnonzero(errors > 1e-10)
        yield row("error", errors[shown], method=method, iteration=shown)
        far = errors[:-1] > 1e-3  # so that the next error is not all rounding
        constants = errors[1:][far] / errors[:-1][far] ** 2
        yield row("quadratic_constant", constants.max() if far.any() else np.nan, method=method)
    errors = distance(em.theta, top)
    late = np.flatnonzero(errors[1:] > 1e-5)
    yield row(
        "rate", errors[late[-1] + 1] / errors[late[-1]] if len(late) else errors[1] / errors[0]
    )
    at_top = dict(zip(space.names, top, strict=True))
    yield row("missing_information", missing_information(scenario, data, at_top))
    yield row("least_gain", np.diff(em.loglik).min() / max(abs(em.loglik[-1]), 1))
    yield row("gap_to_newton", errors[-1])
    yield row("estimate", em.theta[-1], parameter=space.names)
    aside = moved(scenario, top, -3 * curvature[0, 0] ** -0.5 * np.eye(space.size)[0])[0]
    yield from _q_under_loglik(scenario, data, aside, top)


def _q_under_loglik(scenario: Scenario, data: Named, given: Array, top: Array) -> Rows:
    """Q(· | given) and the log-likelihood along the first parameter, past the maximum."""
    theta = line(scenario, given, 0, given[0] + (top[0] - given[0]) * np.linspace(-0.4, 1.8, 111))
    base, name = loglik_at(scenario, data, given[None])[0], scenario.space.names[0]
    heights, q = loglik_at(scenario, data, theta) - base, q_at(scenario, data, given, theta) - base
    shown = q > -1.2 * heights.max()
    yield row("log_ratio", heights, parameter=name, at=theta[:, 0])
    yield row("q", q[shown], parameter=name, at=theta[shown, 0])
    yield row("given", 0, parameter=name, at=given[0])
    yield row("q_excess", (q - heights).max() / max(abs(base), 1))


@probe(
    ["log_ratio", "maximum", "truth", "basin", "path", "starts", "least_gain", "shortfall"],
    [*PLACE, "start", "iteration"],
    [em_steps, known_parameters],
    limit=LIMITS,
)
def em_starts(
    scenario: Scenario, rng: np.random.Generator, n: int, parameters: list[str] | None = None
) -> Rows:
    """Where textbook EM ends from a grid of starts, and how far the `em` estimator falls short."""
    likelihood, space = likelihood_of(scenario), scenario.space
    data = scenario.sample(rng, (1, n))
    window = Window.around(scenario, data, n, parameters)
    yield from window.rows()
    grid = window.grid(27, margin=1 / 54)
    grid = grid[inside(space, grid)]
    ends = GRID_EM.climb(likelihood, data, np.zeros(len(grid), int), space.unconstrain(grid))
    own = EM().fit(likelihood, data)
    assert own.loglik is not None
    peaked = ends.status <= Status.BOUNDARY
    highest = ends.loglik[peaked].max(initial=own.loglik[0])

    def limits(u: Array, loglik: Array, status: Array) -> Array:
        hessian = likelihood.derivatives_by_u(data, u, np.zeros(len(u), int))[2]
        bends = np.linalg.eigvalsh(np.nan_to_num(hessian, posinf=0, neginf=0))
        saddle = (status == Status.SINGULAR) & (bends[:, -1] > 1e-4 * np.abs(bends[:, 0]))
        peak = status <= Status.BOUNDARY
        return np.select(
            [peak & same_height(loglik, highest, ROUGHLY), peak, saddle], LIMITS[:3], LIMITS[3]
        )

    reached = limits(ends.u, ends.loglik, ends.status)
    yield row("basin", ends.loglik - highest, limit=reached, **window.place(grid))
    yield row("starts", [(reached == limit).sum() for limit in LIMITS], limit=LIMITS)
    yield row("shortfall", highest - own.loglik[0] if peaked.any() else np.nan)

    few = window.grid(4, margin=0.08)
    shown = few[:, window.columns]
    rim = ((shown == shown.min(axis=0)) | (shown == shown.max(axis=0))).any(axis=1)
    paths = GRID_EM.paths(likelihood, data, few[rim & inside(space, few)])
    for start, path in enumerate(paths):
        end = space.unconstrain(path.theta[-1:])
        (limit,) = limits(end, path.loglik[-1:], np.array([path.status]))
        keys = {"limit": limit, "start": start, "iteration": np.arange(len(path.theta))}
        yield row("path", window.heights(path.theta), **keys, **window.place(path.theta))
    gains = [np.nanmin(np.diff(path.loglik), initial=0) for path in paths]
    yield row("least_gain", min(gains) / max(abs(highest), 1))
