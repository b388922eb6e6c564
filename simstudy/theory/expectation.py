"""Expectations under a scenario's law: by quadrature on the line, else by simulation."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.generators.pilot import long_pilot, observation_width, remembered
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.domains import Real
from simstudy.numerics.quadrature import quadrature_rule

SIMULATED_VALUES = 1 << 20
MISSING_MASS = 1e-6  # more, and a rare part of the law may have escaped the quadrature
TAIL_DRAWS, LIGHTEST_INFINITE_TAIL = 1000, 1.1


@dataclass(frozen=True)
class Nodes:
    """Observations with weights, which together stand for the law."""

    data: Named  # one data set: (1, m)
    weights: Array  # (m,), adding up to 1
    exact: bool

    def mean(self, terms: Array) -> Array:
        """The expectation of (..., m) terms."""
        return np.asarray((terms * self.weights).sum(axis=-1))

    def mcse(self, terms: Array) -> Array:
        """The Monte Carlo standard error of `mean`."""
        if self.exact:
            return np.zeros(terms.shape[:-1])
        return np.asarray(terms.std(axis=-1) / np.sqrt(len(self.weights)))

    def weights_for(self, terms: Array) -> Array:
        """Weights for positive (p, m) terms that rise so steeply that the last nodes matter.

        What the quadrature cut off then follows as a geometric series, or is too much to guess.
        """
        masses, last = terms * self.weights, self.weights < 1e-14
        share = np.nan_to_num(masses[:, last].sum(axis=1) / masses.sum(axis=1))
        if not share.max() > 1e-4:
            return self.weights
        steepest = masses[share.argmax()]
        ratio = steepest[last].sum() / steepest[~last & (self.weights < 1e-10)].sum()
        return self.weights * np.where(last, 1 / (1 - ratio) if ratio < 0.7 else np.inf, 1)

    def too_heavy(self, terms: Array) -> bool:
        """Whether some row of positive (p, m) terms has an infinite mean, or nearly so."""
        if self.exact:  # the far tails then carry the mean, and the quadrature only cut them off
            masses = terms * self.weights
            tails = masses[:, self.weights < 1e-12].sum(axis=1)
            return not (tails <= 0.05 * masses.sum(axis=1)).all()
        # Hill's tail index, twice: a rare event of a fixed size passes for a tail only once.
        largest = np.sort(np.partition(terms, -TAIL_DRAWS, axis=1)[:, -TAIL_DRAWS:], axis=1)
        index = 1 / np.log(largest / largest[:, :1]).mean(axis=1)
        nearer = 1 / np.log(largest[:, -20:] / largest[:, -20:-19]).mean(axis=1)
        return bool(((index < LIGHTEST_INFINITE_TAIL) & (nearer < 2)).any())


def integrated_density(scenario: Scenario, pieces: int = 1) -> tuple[Array, Array] | None:
    """Points on the line and the probability that `logpdf` gives each, if y is all the data."""
    if observation_width(scenario) > 1:
        return None
    ((name, draws),) = vars(long_pilot(scenario, 1 << 17)).items()
    if draws.ndim != 2 or draws.dtype.kind not in "biuf" or not np.isfinite(draws).all():
        return None
    likelihood = Likelihood(scenario.model, scenario.space)

    support = scenario.model.support or Real()

    def density(points: Array) -> Array:
        values, inside = np.zeros(len(points)), support.holds(points)
        with suppress(IndexError, ValueError):  # a table or a check in `logpdf`, past its support
            terms = likelihood.logpdf(Named(**{name: points[None, inside]}), scenario.theta[None])
            values[inside] = np.nan_to_num(np.exp(terms[0]), posinf=0)
        return values

    with np.errstate(all="ignore"):
        return quadrature_rule(draws[0], density, pieces)


def exact_nodes(scenario: Scenario, pieces: int = 1) -> Nodes | None:
    rule = integrated_density(scenario, pieces)
    if rule is None or not abs(rule[1].sum() - 1) < MISSING_MASS:
        return None
    (name,) = vars(long_pilot(scenario, 64))
    return Nodes(Named(**{name: rule[0][None]}), rule[1] / rule[1].sum(), exact=True)


_exact_nodes = remembered(exact_nodes)


def nodes_of(scenario: Scenario, batch: int = 0, values: int = SIMULATED_VALUES) -> Nodes:
    """A quadrature rule if there is one, or else the numbered `batch` of simulated draws."""
    if exact := _exact_nodes(scenario):
        return exact
    data = long_pilot(scenario, values, batch)
    count = shape_of(data)[1]
    return Nodes(data, np.full(count, 1 / count), exact=False)
