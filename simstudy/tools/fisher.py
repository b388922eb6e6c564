"""The score and the Fisher information, also under a change of parameters or of the data."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np

from simstudy.analysis.montecarlo import Measured, mcse_of
from simstudy.arrays import Array, Named, shape_of
from simstudy.errors import InputError
from simstudy.generators.scenario import Scenario
from simstudy.generators.streams import law_key, stream
from simstudy.likelihood.core import Likelihood
from simstudy.theory import information as expected
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.inputs import batches, data_sets, whole_numbers

Statistic = Callable[[Named], Array]  # from data sets to (R,) or (R, d)
STEP = 1e-4


def why_no_information(scenario: Scenario) -> str | None:
    if scenario.model.no_law:
        return scenario.model.no_law
    if not likelihood_of(scenario).fixed_support:
        return "The support depends on a parameter, so there is no Fisher information."
    matrix = expected.information(scenario).matrix
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        return "The Fisher information of a parameter is 0 or infinite."
    return None


@np.errstate(all="ignore")
def information(
    scenario: Scenario, parameters: Callable[[Named], Mapping[str, Any]] | None = None
) -> Array:
    """(p, p): the Fisher information of one observation, at the true values.

    `parameters` maps theta to as many new parameters, and gives their information JᵀIJ, as in
    `lambda theta: {"mu": theta.mu, "variance": theta.sigma**2}`.
    """
    if reason := why_no_information(scenario):
        raise InputError(reason)
    matrix, space, theta = (
        expected.information(scenario).matrix.copy(),
        scenario.space,
        scenario.theta,
    )
    if parameters is None:
        return matrix

    def new(point: Array) -> Array:
        return np.hstack(list(parameters(space.single(point)).values()))

    room = np.minimum(theta - space.low, space.high - theta)
    steps = 1e-5 * np.minimum(np.diag(matrix) ** -0.5, room)
    slopes = np.column_stack([(new(theta + h) - new(theta - h)) / 2 for h in np.diag(steps)])
    scaled = slopes / np.abs(slopes).max(axis=1, keepdims=True)
    if len(slopes) != space.size or not abs(np.linalg.det(scaled)) > 1e-8:
        raise InputError(
            f"The new parameters must be a smooth one-to-one map of {', '.join(space.names)}, "
            "at true values inside the parameter space."
        )
    jacobian = steps[:, None] * np.linalg.inv(slopes)
    return np.asarray(jacobian.T @ matrix @ jacobian)


@np.errstate(all="ignore")
def score_and_hessian(scenario: Scenario, data: Any) -> tuple[Array, Array]:
    """(R, p) and (R, p, p): each data set's derivatives of the log-likelihood at the true values.

    Where the support moves, they are those of the density inside it.
    """
    likelihood, sets = likelihood_of(scenario), data_sets(scenario, data)
    theta = np.tile(scenario.theta, (shape_of(sets)[0], 1))
    if likelihood.fixed_support:
        return likelihood.derivatives(sets, theta)[1:]
    return _inside_the_support(likelihood, sets, theta)


def _inside_the_support(likelihood: Likelihood, data: Named, theta: Array) -> tuple[Array, Array]:
    """Central differences for each observation. The few that a step cuts off count as average."""
    space = likelihood.space
    u, moves = space.unconstrain(theta), STEP * np.eye(space.size)

    def at(move: Array) -> Array:
        return likelihood.logpdf(data, space.constrain(u + move))

    def total(terms: Array) -> Array:
        kept = np.isfinite(terms)
        return np.asarray(np.where(kept, terms, terms[kept].sum() / kept.sum()).sum(axis=1))

    gradient = np.column_stack([total(at(h) - at(-h)) for h in moves]) / (2 * STEP)
    bends = [
        total(at(h + k) - at(h - k) - at(k - h) + at(-h - k)) for h, k in product(moves, moves)
    ]
    hessian = np.column_stack(bends).reshape(-1, space.size, space.size) / (2 * STEP) ** 2
    return space.derivatives_by_theta(u, gradient, hessian)


def information_in(
    scenario: Scenario, statistic: Statistic, n: int = 1, replicates: int = 100_000, seed: int = 0
) -> dict[str, Measured]:
    """For each parameter, the information in a statistic of n observations, by simulation.

    It is the variance of E[score | statistic], and `theory` is that of the whole sample, nI.
    `statistic` maps data sets to a few numbers each, as in `lambda data: data.y.max(axis=1)`.
    """
    n, replicates, seed = whole_numbers(n, replicates, seed)
    rng = stream("information", seed, law_key(scenario), n)
    return simulated_information(scenario, statistic, rng, n, replicates)


@np.errstate(all="ignore")
def simulated_information(
    scenario: Scenario, statistic: Statistic, rng: np.random.Generator, n: int, replicates: int
) -> dict[str, Measured]:
    whole, likelihood = n * np.diag(information(scenario)), likelihood_of(scenario)
    values, scores = [], []
    for data in batches(scenario, rng, n, replicates):
        count = shape_of(data)[0]
        values.append(np.asarray(statistic(data), float).reshape(count, -1))
        scores.append(likelihood.total_score(data, np.tile(scenario.theta, (count, 1)))[1])
    score = np.concatenate(scores)
    lost = _unexplained(np.concatenate(values), score)
    found = {}
    for name, total, part, squares in zip(
        scenario.space.names, whole, lost.T, score.T**2, strict=True
    ):
        share = part.mean() / squares.mean()
        mcse = mcse_of(part - share * squares) / squares.mean()
        found[name] = Measured.around(1 - share, mcse, replicates).expecting(1).scaled(total)
    return found


def cells_of(values: Array, count: int) -> list[Array]:
    """The rows of (R, d) values in about `count` cells of like values. An atom has its own."""
    cells = np.zeros(len(values), int)
    per_axis = max(2, round(count ** (1 / values.shape[1])))
    for column in values.T:
        cuts = np.unique(np.sort(column)[np.arange(1, per_axis) * len(column) // per_axis])
        left, right = (np.searchsorted(cuts, column, side) for side in ("left", "right"))
        # A cut that is no atom joins the cell below, or it would have a cell to itself.
        atom = (right > left) & (np.bincount(left + right)[left + right] > 1)
        cells = np.unique(cells * 2 * per_axis + 2 * left + atom, return_inverse=True)[1]
    order = np.argsort(cells, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)


def _unexplained(values: Array, score: Array) -> Array:
    """(R, p): squared residuals of the score, from a line in the values within each of their cells.

    They are scaled up for the degrees of freedom that the fitting uses.
    """
    if not np.isfinite(values).all():
        raise InputError("The statistic must be finite for every data set.")
    squares = np.zeros(score.shape)
    for rows in cells_of(values, round(len(values) ** 0.5)):
        centred = values[rows] - values[rows[0]]
        reach = np.abs(centred).max(axis=0)
        columns = np.column_stack([np.ones(len(rows)), centred / np.where(reach > 0, reach, 1)])
        fitted, _, rank, _ = np.linalg.lstsq(columns, score[rows], rcond=1e-9)
        if len(rows) > rank:
            squares[rows] = (score[rows] - columns @ fitted) ** 2 * len(rows) / (len(rows) - rank)
    return squares
