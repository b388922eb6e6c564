"""Where in the parameter space to look, in units that suit any model."""

from collections.abc import Iterator

import numpy as np

from simstudy.arrays import Array
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.estimands import derived_names, estimand_values
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.fisher import information, why_no_information
from simstudy.tools.inputs import inside

POINTS = 201
FARTHEST = 2.0  # on the unconstrained scale of a bounded parameter


def standard_step(scenario: Scenario, n: int) -> Array:
    """(p,): each coordinate's standard error on the unconstrained scale, were the others known."""
    space = scenario.space
    if why_no_information(scenario) or not likelihood_of(scenario).smooth:
        return np.full(space.size, n**-0.5)
    jacobian = space.jacobian(space.unconstrain(scenario.theta[None]))[0]
    return np.asarray(np.diag(n * jacobian.T @ information(scenario) @ jacobian) ** -0.5)


def moved(scenario: Scenario, theta: Array, steps: Array) -> Array:
    """(m, p): points moved on the unconstrained scale, but never far towards an edge."""
    space = scenario.space
    steps = np.where(space.bounded, np.clip(steps, -FARTHEST, FARTHEST), steps)
    return space.constrain(space.clip(space.unconstrain(np.atleast_2d(theta)) + steps))


def line(scenario: Scenario, through: Array, j: int, values: Array) -> Array:
    """(m, p): the points of the parameter space that differ from `through` in coordinate j."""
    theta = np.tile(through, (len(values), 1))
    theta[:, j] = values
    return np.asarray(theta[inside(scenario.space, theta)])


def axes_through_truth(
    scenario: Scenario, n: int, reach: float
) -> Iterator[tuple[str, Array, Array, float]]:
    """For each parameter, `reach` standard errors around the truth: name, values, points, truth.

    Where there is one parameter, each derived quantity is another axis for it.
    """
    space, truth, likelihood = scenario.space, scenario.theta, likelihood_of(scenario)
    se = np.diag(n * information(scenario)) ** -0.5
    for j, name in enumerate(space.names):
        theta = line(scenario, truth, j, truth[j] + se[j] * np.linspace(-reach, reach, POINTS))
        yield name, theta[:, j], theta, truth[j]
    for column, name in enumerate(derived_names(likelihood) if space.size == 1 else (), 1):
        steps = standard_step(scenario, n) * np.linspace(-2 * reach, 2 * reach, 2 * POINTS)[:, None]
        theta = np.unique(moved(scenario, truth, steps), axis=0)
        centre, near = estimand_values(likelihood, truth + 1e-4 * se * [[0], [1]])[:, column]
        values = estimand_values(likelihood, theta)[:, column]
        shown = np.abs(values - centre) <= reach * abs(near - centre) / 1e-4
        yield name, values[shown], theta[shown], centre
