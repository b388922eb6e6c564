"""Kullback-Leibler divergence: within a family, and from the truth to a wrong one."""

from collections.abc import Sequence

import numpy as np

from simstudy.generators.scenario import Scenario
from simstudy.probes.base import Rows, probe, row
from simstudy.probes.needs import fisher_information
from simstudy.probes.windows import line
from simstudy.theory.information import information as expected_information
from simstudy.theory.misspecification import pseudo_truth
from simstudy.theory.pairing import mismatch
from simstudy.tools.curves import kl_divergence
from simstudy.tools.fisher import information
from simstudy.tools.inputs import inside

STEPS = np.unique(np.r_[np.arange(-15, 16) / 20, -0.01, 0.01])


@probe(["kl", "quadratic"], ["parameter", "delta", "step"], [fisher_information])
def kl_curve(scenario: Scenario) -> Rows:
    """KL(θ, θ + Δ) and ½ΔᵀIΔ, for each parameter and for `all` at once. Δ is `step`/√I."""
    names, matrix = scenario.space.names, information(scenario)
    unit, relative_mcse = np.diag(matrix) ** -0.5, expected_information(scenario).relative_mcse
    directions = dict(zip(names, np.diag(unit), strict=True))
    for name, direction in (directions | ({"all": unit} if names[1:] else {})).items():
        steps = STEPS[inside(scenario.space, scenario.theta + np.outer(STEPS, direction))]
        theta = scenario.theta + np.outer(steps, direction)
        found = kl_divergence(scenario, **dict(zip(names, theta.T, strict=True)))
        keys = {"parameter": name, "delta": steps * np.linalg.norm(direction), "step": steps}
        quadratic = steps**2 * (direction @ matrix @ direction) / 2
        yield row("kl", found.value, mcse=found.mcse, **keys)
        yield row("quadratic", quadratic, mcse=relative_mcse * quadratic, **keys)


def _has_closest_member(scenario: Scenario, assumed: Scenario | None) -> str | None:
    if assumed is None:
        return "It needs a fitted family: add assume=."
    if reason := mismatch(scenario, assumed):
        return reason
    on_edge = pseudo_truth(scenario, assumed).sandwich is None
    return "The closest member lies on an edge or at a kink." if on_edge else None


@probe(["kl", "closest"], ["parameter", "at"], [_has_closest_member])
def kl_to_assumed(scenario: Scenario, assumed: Scenario, sizes: Sequence[int]) -> Rows:
    """The divergence from the truth to the assumed family, through its closest member."""
    closest, names = pseudo_truth(scenario, assumed), assumed.space.names
    assert closest.sandwich is not None
    reach = 4 * np.sqrt(np.diag(closest.sandwich) / min(sizes))
    for j, (name, centre) in enumerate(zip(names, closest.theta, strict=True)):
        theta = line(assumed, closest.theta, j, centre + reach[j] * np.linspace(-1, 1, 81))
        found = kl_divergence(scenario, assumed, **dict(zip(names, theta.T, strict=True)))
        yield row("kl", found.value, mcse=found.mcse, parameter=name, at=theta[:, j])
        mcse = np.sqrt(closest.sandwich[j, j] / closest.draws)
        yield row("closest", centre, mcse=mcse, parameter=name, at=centre)
