"""Do a model's sampler, density and formulas describe the same law?"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.estimators.mle import MLE
from simstudy.estimators.newton import Newton
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.starts import starts
from simstudy.numerics.linalg import diagonal
from simstudy.records import Assumption, Status
from simstudy.simulation.expectation import integrated_density
from simstudy.simulation.information import information, observation_steps, score_variance
from simstudy.simulation.pilot import long_pilot, observation_width, pilot
from simstudy.simulation.regularity import broken_assumptions, likelihood_of
from simstudy.simulation.scenario import Scenario

FALSE_ALARM = 1e-8  # of each statistical comparison
CRITICAL = float(-ndtri(FALSE_ALARM / 2))
FORMULA_TOLERANCE = 1e-3  # in units of the score's standard deviation
BATCH = (9, 40)  # no axis as long as another, or as a short vector


@dataclass(frozen=True)
class Finding:
    check: str
    passed: bool
    detail: str


Check = Callable[[Scenario, int], Iterator[Finding]]


def check_scenario(scenario: Scenario, quick: bool = False) -> list[Finding]:
    """Run every check that applies. `quick` draws less."""
    values = 1 << (17 if quick else 20)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        findings = _run("shapes", _shapes, scenario, values)
        if not all(finding.passed for finding in findings):
            return findings
        # A profile likelihood is no density, so the law is checked without its nuisance parameters.
        law = scenario
        if scenario.model.offers("without_nuisance"):
            law = _without_nuisance(scenario)
        if law is not None:
            findings += _run("density", _density, law, values)
            findings += _run("score identities", _identities, law, values)
        for name, check in (("formulas", _formulas), ("EM", _ascent), ("rows", _rows)):
            findings += _run(name, check, scenario, values)
        if law is not None and law is not scenario:
            findings += _run("formulas", _formulas, law, values)
    return findings


def _without_nuisance(scenario: Scenario) -> Scenario | None:
    try:
        return replace(scenario, model=scenario.model.without_nuisance())
    except ValueError:  # at these settings nothing is left
        return None


def _run(name: str, check: Check, scenario: Scenario, values: int) -> list[Finding]:
    try:
        return list(check(scenario, values))
    except Exception as error:
        return [Finding(name, False, f"The model raised {type(error).__name__}: {error}")]


def _at_truth(scenario: Scenario, data: Named) -> Array:
    return np.tile(scenario.theta, (shape_of(data)[0], 1))


def _shapes(scenario: Scenario, values: int) -> Iterator[Finding]:
    data, again = pilot(scenario, BATCH), pilot(scenario, BATCH)
    shapes = {name: array.shape for name, array in vars(data).items()}
    if any(shape[:2] != BATCH for shape in shapes.values()):
        yield Finding("shapes", False, f"For size {BATCH}, `sample` gave the shapes {shapes}.")
        return
    same = all(np.array_equal(array, vars(again)[name]) for name, array in vars(data).items())
    fault = "`sample` gave other data from the same generator: draw from `rng` only, and no NaN."
    yield Finding("seeding", same, "The same generator gives the same data." if same else fault)
    terms = Likelihood(scenario.model, scenario.space).logpdf(data, _at_truth(scenario, data))
    one_term = bool(scenario.model.no_law) and terms.shape == (BATCH[0], 1)
    if terms.shape != BATCH and not one_term:
        yield Finding("shapes", False, f"For data of size {BATCH}, `logpdf` gave {terms.shape}.")
    elif not np.isfinite(terms).all():
        yield Finding("shapes", False, "`logpdf` is not finite on draws from `sample`.")
    else:
        yield Finding("shapes", True, "`sample` and `logpdf` give a value for each observation.")


def _density(scenario: Scenario, values: int) -> Iterator[Finding]:
    """The sampler against the integrated density, which may lack a constant factor."""
    regular = likelihood_of(scenario).regular
    rule = None if scenario.model.no_law else integrated_density(scenario)
    if rule is None:
        return
    order = np.argsort(rule[0])
    nodes, mass = rule[0][order], rule[1][order]
    total = float(mass.sum())
    if regular and not abs(total - 1) < 1e-3:
        return  # a likelihood may drop any factor that is free of θ; the score identities tell
    (draws,) = vars(long_pilot(scenario, values, "check")).values()
    draws = np.sort(draws[0])
    below, through = (
        np.searchsorted(draws, nodes, side) / len(draws) for side in ("left", "right")
    )
    cumulative = np.cumsum(mass) / total
    # A node stands for the stretch around it, so the true curve passes between these two values.
    gap = float(np.maximum(below - cumulative, cumulative - mass / total - through).max())
    bound = np.sqrt(np.log(2 / FALSE_ALARM) / (2 * len(draws)))  # Dvoretzky-Kiefer-Wolfowitz
    detail = f"The draws and the integrated density differ by {max(gap, 0):.4f}; chance allows "
    fault = "" if gap <= bound else " `logpdf` is not the density of what `sample` draws."
    yield Finding("density", gap <= bound, f"{detail}{bound:.4f}.{fault}")
    if not regular:
        other = integrated_density(scenario.at(_nearby(scenario)))
        steady = other is None or bool(abs(other[1].sum() / total - 1) < 2e-3)
        fault = "The density's integral changes with the parameters: a factor is missing."
        yield Finding("normalisation", steady, "The integral is steady." if steady else fault)


def _nearby(scenario: Scenario) -> Array:
    space = scenario.space
    u = space.unconstrain(scenario.theta[None])
    return np.asarray(space.constrain(u + np.where(space.bounded, -0.03, 0.03 * u))[0])


def _identities(scenario: Scenario, values: int) -> Iterator[Finding]:
    """The score has mean 0, and its variance is minus the mean Hessian, whatever the formulas."""
    broken = broken_assumptions(scenario)
    if Assumption.FIXED_SUPPORT in broken or Assumption.INTERIOR in broken:
        return
    smooth = Assumption.SMOOTHNESS not in broken
    if not smooth and integrated_density(scenario) is not None:
        return
    likelihood, names = _numerical(scenario), scenario.space.names
    count = max(values // (4 * observation_width(scenario)), 2000)
    data = pilot(scenario, (count // 4, 4), "check")
    typical = long_pilot(scenario, 1 << 12) if not scenario.model.no_law else take(data, slice(1))
    steps = observation_steps(likelihood, typical, scenario.theta)
    u, objective = scenario.space.unconstrain(_at_truth(scenario, data)), likelihood.objective(data)
    rows, centre = np.arange(len(u)), likelihood.loglik(data, _at_truth(scenario, data))
    worst = {"zero-mean score": (0.0, ""), "information identity": (0.0, "")}
    for name, step in zip(names, np.diag(steps[0]), strict=True):
        up, down = (objective(rows, u + sign * step) - centre for sign in (1, -1))
        score = (up - down) / 2
        terms = {"zero-mean score": score, "information identity": up + down + score**2}
        # Differences have errors of their own, which matter where the terms hardly vary.
        floors = {"zero-mean score": score.std(), "information identity": score.var()}
        for check, term in terms.items():
            error = np.sqrt(term.var() / len(term) + (1e-3 * floors[check]) ** 2) + 1e-14
            worst[check] = max(
                worst[check], (np.nan_to_num(abs(term.mean()) / error, nan=1e9), name)
            )
    for check, (distance, name) in list(worst.items())[: 1 + smooth]:
        # The second identity's terms are skewed, so it gets more room.
        passed = bool(distance <= CRITICAL * (1 if check == "zero-mean score" else 1.5))
        fault = "" if passed else " `logpdf` is not the density of what `sample` draws."
        detail = f"It is off by {distance:.1f} standard errors, for {name or names[0]}.{fault}"
        yield Finding(check, passed, detail)


def _numerical(scenario: Scenario) -> Likelihood:
    return replace(likelihood_of(scenario), use_formulas=False)


def _compared(formula: str, error: Array, tolerance: float = FORMULA_TOLERANCE) -> Finding:
    worst = float(np.nan_to_num(np.abs(error), nan=np.inf, posinf=np.inf).max(initial=0))
    verb = "agrees with" if worst <= tolerance else "differs from"
    detail = f"`{formula}` {verb} the numerical route from `logpdf`: relative error {worst:.1e}."
    return Finding(f"{formula} formula", worst <= tolerance, detail)


def _formulas(scenario: Scenario, values: int) -> Iterator[Finding]:
    model, given, numerical = scenario.model, likelihood_of(scenario), _numerical(scenario)
    data = pilot(scenario, BATCH)
    if given.regular and Assumption.INTERIOR not in broken_assumptions(scenario):
        # Away from the truth too, where a default of 0 or 1 can't hide a missing term.
        u = scenario.space.unconstrain(_at_truth(scenario, data))
        u += (
            70
            * numerical.steps(data, u).clip(max=np.where(scenario.space.bounded, 3e-3, np.inf))
            * (np.sin(np.arange(BATCH[0])[:, None] * (1 + np.arange(u.shape[1]))))
        )
        theta = scenario.space.constrain(u)
        loglik, score, hessian = numerical.derivatives(data, theta)
        scores = np.array(numerical.scores(data, theta))
        usable = np.isfinite(hessian).all(axis=(1, 2))
        scale = np.sqrt(np.maximum(np.abs(diagonal(hessian)), (scores**2).sum(axis=2).T) + 1e-300)
        if model.offers("score"):
            error = (given.scores(data, theta) - scores) / scale.T[:, :, None]
            yield _compared("score", np.sqrt(BATCH[1]) * error[:, usable])
        if model.offers("hessian") or model.offers("derivatives"):
            own = given.derivatives(data, theta)
            errors = [own[0] - loglik, (own[1] - score) / scale]
            errors.append((own[2] - hessian) / (scale[:, :, None] * scale[:, None]))
            name = "derivatives" if model.offers("derivatives") else "hessian"
            yield _compared(name, np.concatenate([error[usable].ravel() for error in errors]))
        profiled = Assumption.FIXED_DIMENSION in broken_assumptions(scenario)
        if model.offers("information") and not profiled:
            found = score_variance(scenario, most_batches=1, use_formulas=False)
            size = np.sqrt(np.diag(found.matrix))
            error = (information(scenario).matrix - found.matrix) / np.outer(size, size)
            yield _compared("information", error, 2e-3 + CRITICAL * found.relative_mcse)
    if model.offers("mle") and not scenario.known:
        closed, searched = MLE().fit(given, data), MLE().fit(numerical, data)
        assert closed.status is not None and searched.status is not None
        both = (closed.status <= Status.BOUNDARY) & (searched.status <= Status.BOUNDARY)
        shortfall = searched.loglik - given.loglik(data, closed.estimate)
        yield _compared("mle", np.maximum(shortfall[both], 0), 1e-6)


def _ascent(scenario: Scenario, values: int) -> Iterator[Finding]:
    """EM never falls, and stays put at a maximum."""
    if not scenario.model.offers("m_step"):
        return
    likelihood, data = likelihood_of(scenario), pilot(scenario, (BATCH[0], 10 * BATCH[1]))
    theta = scenario.space.constrain(starts(likelihood, data)[0])
    heights, gaps = [likelihood.loglik(data, theta)], []
    for _ in range(15):
        theta, previous = likelihood.em_step(data, theta), theta
        heights.append(likelihood.loglik(data, theta))
        if scenario.model.offers("expected_logpdf"):
            bound = likelihood.q_function(data, theta, previous)
            gaps += [heights[-1] - bound, bound - heights[-2]]
    fall = -np.diff(heights, axis=0)
    fall = float(fall[np.isfinite(fall)].max(initial=0)) if np.isfinite(fall).any() else np.inf
    fault = f"An EM step lowered the log-likelihood by {fall:.3g}: `e_step` or `m_step` is wrong."
    yield Finding("EM ascent", fall < 1e-7, "No EM step fell." if fall < 1e-7 else fault)
    if gaps:
        below = bool(np.nanmin(gaps) > -1e-7)
        fault = "`expected_logpdf` is not a lower bound that the M step raises."
        yield Finding("Q function", below, "Q lies under the log-likelihood." if below else fault)
    if likelihood.regular:
        peaks = Newton().fit(likelihood, data)
        reached = peaks.status == Status.CONVERGED
        stepped = likelihood.loglik(data, likelihood.em_step(data, peaks.estimate))
        loss = float(
            np.nan_to_num(np.abs(stepped - peaks.loglik), nan=np.inf)[reached].max(initial=0)
        )
        fault = "An EM step leaves the maximum of `logpdf`: `e_step` or `m_step` is wrong."
        yield Finding(
            "EM fixed point", loss < 1e-6, "EM rests at a maximum." if loss < 1e-6 else fault
        )


def _rows(scenario: Scenario, values: int) -> Iterator[Finding]:
    """A fit is the same alone, in a batch, and beside a data set that is absurd."""
    likelihood, data = likelihood_of(scenario), pilot(scenario, BATCH)
    whole = MLE().fit(likelihood, data).estimate
    poisoned = take(data, np.arange(BATCH[0]))
    for array in vars(poisoned).values():
        array[0] = np.nan if array.dtype.kind == "f" else 0
    beside = MLE().fit(likelihood, poisoned).estimate[1:]
    alone = MLE().fit(likelihood, take(data, slice(1, 2))).estimate
    spread = 1e-6 * np.nan_to_num(np.abs(whole[1:]) + np.abs(whole[1:] - scenario.theta))
    same = all(
        ((np.abs(found - whole[1 : 1 + len(found)]) > spread[: len(found)]).sum() == 0)
        and (np.isnan(found) == np.isnan(whole[1 : 1 + len(found)])).all()
        for found in (beside, alone)
    )
    fault = "One data set changes the fit of another: sum and average along axis 1 only."
    yield Finding("independent rows", same, "No data set harms another." if same else fault)
