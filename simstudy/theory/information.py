"""The Fisher information of a scenario, and the normal law that it predicts."""

from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.generators.pilot import long_pilot, remembered
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.centring import Centring, centred
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.linalg import inverse
from simstudy.theory.expectation import Nodes, nodes_of
from simstudy.theory.identities import controlled_products

WANTED_MCSE = 1e-3  # of each asymptotic variance, relative
MOST_BATCHES = 48
SINGULAR = 1e-10
SHORTENINGS = 7


@dataclass(frozen=True)
class Information:
    matrix: Array  # (p, p), of one observation
    relative_mcse: float = 0.0  # the largest among the diagonal of its inverse
    centred: Array | None = None  # the same with far covariates centred, which keeps its digits
    uncentring: Array | None = None  # (p, p): the parameters' derivatives by the centred ones

    @property
    def inverse(self) -> Array | None:
        """None if the matrix is singular."""
        if self.centred is not None and self.uncentring is not None:
            inner = Information(self.centred).inverse
            return None if inner is None else self.uncentring @ inner @ self.uncentring.T
        inverted, pivot = inverse(self.matrix[None], SINGULAR)
        return inverted[0] if pivot[0] > 0 else None


def observation_steps(likelihood: Likelihood, data: Named, theta: Array) -> Array:
    """(1, p): finite-difference steps in u that suit a single observation's log density."""
    few = Named(**{name: array[:, :4096] for name, array in vars(data).items()})
    steps = likelihood.steps(few, likelihood.space.unconstrain(theta[None]))
    return np.where(likelihood.space.bounded, np.minimum(steps, 1e-3), steps)


def node_scores(
    scenario: Scenario, nodes: Nodes, use_formulas: bool = True, centring: Centring | None = None
) -> Array:
    """(p, m): the score at each node, at the true value."""
    likelihood = Likelihood(scenario.model, scenario.space, use_formulas=use_formulas)
    data, theta = long_pilot(scenario, 1 << 12), scenario.theta
    if centring:
        data, theta = centring.moved(data), centring.inward(theta[None])[0]
        nodes = replace(nodes, data=centring.moved(nodes.data))
    shortens = nodes.exact and not likelihood.exact(nodes.data)

    def scores_at(point: Array) -> Array:
        steps = observation_steps(likelihood, data, point)
        scores = np.concatenate(likelihood.scores(nodes.data, point[None], steps))
        for _ in range(SHORTENINGS if shortens else 0):  # near an edge that a parameter moves
            by_u = scenario.space.jacobian(scenario.space.unconstrain(point[None]))[0].T @ scores
            if not len(near := np.flatnonzero(~(np.abs(by_u * steps.T) < 0.01).all(axis=0))):
                break
            steps = steps / 8
            some = Named(**{name: array[:, near] for name, array in vars(nodes.data).items()})
            scores[:, near] = np.concatenate(likelihood.scores(some, point[None], steps))
        # Far out in a tail a density may underflow, where it doesn't matter.
        return np.where(np.isfinite(scores) | (nodes.weights > 1e-12), scores, 0)

    on_edge = scenario.space.on_closed_edge(scenario.space.unconstrain(theta[None])).any()
    if not on_edge:
        scores = scores_at(theta)
        slopes = np.diag(scenario.space.jacobian(scenario.space.unconstrain(theta[None]))[0])
        is_rounding = scenario.space.bounded & (np.abs(scores).max(axis=1) * np.abs(slopes) < 1e-11)
        return np.where(is_rounding[:, None], 0, scores)
    if likelihood.offers("score"):
        return scores_at(theta)
    inside = _off_the_edge(likelihood, data, theta)
    scores, nearer = scores_at(inside), scores_at(theta + (inside - theta) / 4)
    fading = nodes.mean(nearer**2) < nodes.mean(scores**2) / 2  # on the edge itself it is 0
    return np.where(fading[:, None], 0, scores)


@remembered
def information(scenario: Scenario, by_identities: bool = False) -> Information:
    """By the model's formula, or else as the variance of the score. Not finite if there is none.

    `by_identities` is quicker, for whoever knows that the model is smooth, and isn't testing them.
    """
    with np.errstate(all="ignore"):
        if scenario.model.offers("information") and scenario.design is None:
            likelihood = Likelihood(scenario.model, scenario.space)
            return Information(likelihood.information(scenario.theta[None])[0])
        return score_variance(scenario, by_identities=by_identities)


def score_variance(
    scenario: Scenario,
    most_batches: int = MOST_BATCHES,
    use_formulas: bool = True,
    by_identities: bool = False,
) -> Information:
    """E[score·scoreᵀ], with as many simulated batches as its precision needs."""
    likelihood = Likelihood(scenario.model, scenario.space)
    centring = centred(likelihood, long_pilot(scenario, 1 << 12))
    found = _score_variance(scenario, most_batches, use_formulas, by_identities, centring)
    if centring.shear is None:
        return found
    identity, shear = np.eye(scenario.space.size), centring.shear[0]
    matrix = (identity + shear).T @ found.matrix @ (identity + shear)
    return Information(matrix, found.relative_mcse, found.matrix, identity - shear)


def _score_variance(
    scenario: Scenario,
    most_batches: int,
    use_formulas: bool,
    by_identities: bool,
    centring: Centring,
) -> Information:
    total, spread = np.zeros((scenario.space.size,) * 2), 0.0
    for batch in range(1, most_batches + 1):
        nodes = nodes_of(scenario, batch)
        scores = node_scores(scenario, nodes, use_formulas, centring)
        total = total + (scores * nodes.weights_for(scores**2)) @ scores.T
        found = Information(total / batch)
        # Probability that leaks to values which the true law never takes has infinite information.
        leak = np.abs(nodes.mean(scores)) - 6 * nodes.mcse(scores)
        heavy = batch == 1 and not nodes.exact and nodes.too_heavy(scores**2)
        if heavy or (leak > 0.01 * np.sqrt(np.diag(found.matrix))).any():
            return Information(total * np.inf)
        if nodes.exact or (covariance := found.inverse) is None:
            return found
        if (
            by_identities
            and batch == 1
            and (quick := _controlled(scenario, nodes, centring, covariance))
        ):
            return quick
        efficient = (covariance @ scores) ** 2 / np.diag(covariance)[:, None]
        spread += float(nodes.mcse(efficient).max()) ** 2
        found = replace(found, relative_mcse=spread**0.5 / batch)
        if found.relative_mcse < WANTED_MCSE:
            break
    return found


def _controlled(
    scenario: Scenario, first: Nodes, centring: Centring, covariance: Array
) -> Information | None:
    """`covariance` need only be rough."""
    space, theta = scenario.space, centring.inward(scenario.theta[None])[0]
    if space.on_closed_edge(space.unconstrain(theta[None])).any():
        return None
    likelihood, means, spread = Likelihood(scenario.model, space), [], 0.0
    weights = (covariance[:, None] * covariance).reshape(-1, space.size) / np.diag(covariance)
    for batch in range(1, MOST_BATCHES + 1):
        data = centring.moved((nodes_of(scenario, batch) if batch > 1 else first).data)
        if (terms := controlled_products(likelihood, data, theta)) is None:
            return None
        means.append(terms.mean(axis=0))
        spread += (terms.reshape(len(terms), -1) @ weights).var(axis=0).max() / len(terms)
        if spread**0.5 / batch < WANTED_MCSE:
            break
    return Information(np.mean(means, axis=0), float(spread**0.5 / batch))


def _off_the_edge(likelihood: Likelihood, data: Named, theta: Array) -> Array:
    """Differences need room on both sides, so move a value on an edge inwards by a trifle."""
    space = likelihood.space
    u = space.unconstrain(theta[None])
    at_edge = likelihood.logpdf(data, space.constrain(u))
    for j in np.flatnonzero(space.on_closed_edge(u)[0]):
        trials = np.repeat(u, int(space.edge[j]) + 30, axis=0)
        trials[:, j] -= np.sign(u[0, j]) * np.arange(len(trials))
        repeated = take(data, np.zeros(len(trials), int))
        change = np.abs(likelihood.logpdf(repeated, space.constrain(trials)) - at_edge).mean(axis=1)
        u = trials[None, np.argmin(change < 1e-4) - 1]
    return np.asarray(space.constrain(u)[0])
