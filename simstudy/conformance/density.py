"""Is `logpdf` the density of what `sample` draws?"""

from collections.abc import Iterator

import numpy as np

from simstudy.arrays import Array, take
from simstudy.conformance.finding import (
    CRITICAL,
    FALSE_ALARM,
    Finding,
    at_truth,
    finding,
    numerical_route,
)
from simstudy.generators.pilot import long_pilot, observation_width, pilot
from simstudy.generators.scenario import Scenario
from simstudy.records import Assumption
from simstudy.theory.expectation import integrated_density
from simstudy.theory.information import observation_steps
from simstudy.theory.regularity import broken_assumptions, likelihood_of

MISMATCH = "`logpdf` is not the density of what `sample` draws:"
SHORT_SHARES = (0.001, 0.0017, 0.0029, 0.0043)  # of a step


def sampler_against_density(scenario: Scenario, draws: int) -> Iterator[Finding]:
    """The draws' distribution function against the integrated density, for a law on the line."""
    rule = None if scenario.model.no_law else integrated_density(scenario)
    if rule is None:
        return
    order = np.argsort(rule[0])
    nodes, mass = rule[0][order], rule[1][order]
    total, regular = float(mass.sum()), likelihood_of(scenario).regular
    if regular and not abs(total - 1) < 1e-3:
        return  # a likelihood may drop any factor that is free of θ; the score identities tell
    (drawn,) = vars(long_pilot(scenario, draws, "check")).values()
    y = np.sort(drawn[0])
    below, through = (np.searchsorted(y, nodes, side) / len(y) for side in ("left", "right"))
    cumulative = np.cumsum(mass) / total
    # A node stands for the stretch around it, so the true curve passes between these two values.
    gap = max(np.max(below - cumulative), np.max(cumulative - mass / total - through), 0)
    bound = np.sqrt(np.log(2 / FALSE_ALARM) / (2 * len(y)))  # Dvoretzky-Kiefer-Wolfowitz
    found = f"distribution functions differ by {gap:.4f}, and chance allows {bound:.4f}."
    yield finding("density", gap <= bound, f"The {found}", f"{MISMATCH} their {found}")
    if not regular:
        space = scenario.space
        u = space.unconstrain(scenario.theta[None])
        nearby = space.constrain(u + np.where(space.bounded, -0.03, 0.03 * u))[0]
        other = integrated_density(scenario.at(nearby))
        yield finding(
            "normalisation",
            other is None or abs(other[1].sum() / total - 1) < 2e-3,
            "The density's integral is the same at other parameter values.",
            f"{MISMATCH} its integral changes with the parameters.",
        )


def identities(scenario: Scenario, draws: int) -> Iterator[Finding]:
    """The score has mean 0, and its variance is minus the mean Hessian, whatever the formulas."""
    broken = broken_assumptions(scenario)
    smooth = Assumption.SMOOTHNESS not in broken
    if not likelihood_of(scenario).fixed_support or Assumption.INTERIOR in broken:
        return
    if not smooth and integrated_density(scenario) is not None:
        return
    likelihood, space = numerical_route(scenario), scenario.space
    data = pilot(scenario, (max(draws // (16 * observation_width(scenario)), 500), 4), "check")
    typical = take(data, slice(1)) if scenario.model.no_law else long_pilot(scenario, 1 << 12)
    steps = np.diag(observation_steps(likelihood, typical, scenario.theta)[0])
    u, objective = space.unconstrain(at_truth(scenario, data)), likelihood.objective(data)
    rows = np.arange(len(u))
    centre = objective(rows, u)
    up, down = (
        np.array([objective(rows, u + s * step) - centre for step in steps]) for s in (1, -1)
    )
    score = (up - down) / 2

    def rounding(step: Array) -> float:
        """What is left of a second difference over a far shorter step. All rows may share it."""
        bends = [
            np.mean(objective(rows, u + way) + objective(rows, u - way) - 2 * centre)
            for way in np.outer(SHORT_SHARES, step)
        ]
        return float(np.nan_to_num(np.abs(bends).max(), posinf=0))

    def judged(check: str, what: str, terms: Array, order: int, room: float) -> Finding:
        # Differences have errors of their own, which matter where the terms hardly vary.
        error = np.hypot(terms.std(axis=1) / np.sqrt(len(u)), 1e-3 * score.std(axis=1) ** order)
        # A few rare events may be missing, each with a score of about 1 in logs or logits.
        error += 4 * space.bounded * np.diag(steps) ** order / len(u) + 1e-14
        gap = np.abs(terms.mean(axis=1))
        for j in np.flatnonzero(gap > room * CRITICAL * error):
            error[j] += rounding(steps[j])
        distance = np.nan_to_num(gap / error, nan=np.inf, posinf=np.inf)
        found = f"{what} is {distance.max():.1f} standard errors from 0"
        fault = f"{MISMATCH} for {space.names[distance.argmax()]}, the {found}."
        return finding(check, distance.max() <= room * CRITICAL, f"The {found}.", fault)

    yield judged("zero-mean score", "mean score", score, 1, 1)
    if smooth:  # these terms are skewed, so they get more room
        what = "score's variance plus the mean Hessian"
        yield judged("information identity", what, up + down + score**2, 2, 1.5)
