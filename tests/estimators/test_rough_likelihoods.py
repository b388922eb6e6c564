"""Maxima on kinks and edges are the exact ones, and the quick routes miss no higher maximum."""

from dataclasses import replace

import numpy as np
import pytest
from engine import cell, estimator, scenario
from scipy import optimize, stats
from user_models import Logit, Weibull

from simstudy import Interval, Model, Positive, Real
from simstudy.arrays import Named, take
from simstudy.engine.blocks import draw
from simstudy.numerics.bfgs import bfgs
from simstudy.records import Status
from simstudy.theory.regularity import likelihood_of


class Quartile(Model):
    """Its maximum is the regression of the lower quartile."""

    parameters = {"beta": Real([1, 0.5, -0.5]), "scale": Positive(1)}

    def sample(self, rng, theta, size):
        x = rng.standard_normal((*size, 2))
        return {
            "y": theta.beta[0] + x @ theta.beta[1:] + theta.scale * self.noise(rng, size),
            "x": x,
        }

    def noise(self, rng, size):
        return rng.exponential(4, size) - rng.exponential(4 / 3, size)

    def residual(self, data, theta):
        fitted = theta.beta[..., 0] + (data.x * theta.beta[..., 1:]).sum(axis=-1)
        return (data.y - fitted) / theta.scale

    def logpdf(self, data, theta):
        z = self.residual(data, theta)
        return np.log(3 / 16 / theta.scale) - z * (0.25 - (z < 0))


class Frontier(Quartile):
    def noise(self, rng, size):
        return rng.exponential(size=size)

    def logpdf(self, data, theta):
        z = self.residual(data, theta)
        return np.where(z >= 0, -z - np.log(theta.scale), -np.inf)


def quartile_line(x, y):
    return -optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(3), bounds=(-0.75, 0.25)).eqlin.marginals


def frontier_line(x, y):
    return optimize.linprog(-x.sum(axis=0), A_ub=x, b_ub=y, bounds=(None, None)).x


def fitted(one, data=None, method=None, **changes):
    with np.errstate(all="ignore"):
        likelihood = replace(one.likelihood, **changes)
        return (method or one.estimator).fit(likelihood, data or draw(one, 0, one.replicates))


@pytest.mark.parametrize(("y_unit", "x_unit"), [(1, 1), (1e5, 1e-2), (1e-4, 1e3)])
@pytest.mark.parametrize(
    ("model", "line", "compiled"),
    [
        (Quartile, quartile_line, True),
        (Quartile, quartile_line, False),
        (Frontier, frontier_line, True),
    ],
)
def test_a_regression_on_kinks_or_edges_solves_its_linear_programme(
    model, line, compiled, y_unit, x_unit
):
    one = cell(scenario(model), 50, 20)
    data = draw(one, 0, 20)
    fits = fitted(one, Named(y=y_unit * data.y, x=x_unit * data.x), use_formulas=compiled)
    expected = [
        line(np.column_stack([np.ones(50), x]), y) for x, y in zip(data.x, data.y, strict=True)
    ]
    assert (fits.status == Status.CONVERGED).all()
    found = fits.estimate[:, :3] * [1, x_unit, x_unit] / y_unit
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 if compiled else 1e-4)


class Disc(Model):
    """Uniform on a disc, so that the walls are curved."""

    parameters = {"a": Real(1), "b": Real(2), "radius": Positive(1)}

    def sample(self, rng, theta, size):
        point = theta.radius * np.sqrt(rng.random(size)) * np.exp(2j * np.pi * rng.random(size))
        return {"y": theta.a + point.real, "x": theta.b + point.imag}

    def logpdf(self, data, theta):
        inside = (data.y - theta.a) ** 2 + (data.x - theta.b) ** 2 <= theta.radius**2
        return np.where(inside, -np.log(np.pi * theta.radius**2), -np.inf)


def test_curved_walls_give_the_smallest_enclosing_circle():
    one = cell(scenario(Disc), 20, 8)
    data = draw(one, 0, 8)
    with np.errstate(all="ignore"):
        fits = one.estimator.fit(likelihood_of(one.scenario), data)
    assert (fits.status == Status.CONVERGED).all()
    for y, x, found in zip(data.y, data.x, fits.estimate, strict=True):
        holds = {"type": "ineq", "fun": lambda t, y=y, x=x: t[2] - np.hypot(y - t[0], x - t[1])}
        best = optimize.minimize(lambda t: t[2], [1, 2, 2], constraints=holds, tol=1e-12)
        assert found[2] == pytest.approx(best.fun, abs=1e-7)


def family(name, **params):
    return scenario("scipy", distribution=name, params=params)


def test_a_rise_without_end_along_an_edge_is_no_maximum():
    """Pareto's limit is the exponential law, which wins where the data are less spread than it."""
    one = cell(family("pareto", b=3, loc=0, scale=2), 25, 100)
    y, fits = draw(one, 0, 100).y, fitted(one)
    excess = y - y.min(axis=1, keepdims=True)
    spread = excess.std(axis=1) / excess.mean(axis=1)
    assert (spread < 0.95).any()
    assert (fits.status[spread < 0.95] == Status.NO_MAXIMUM).all()
    assert (fits.status[spread > 1.05] == Status.CONVERGED).all()


CASES = [
    (scenario(Weibull), 15),
    (scenario(Logit), 25),
    (scenario(Quartile), 30),
    (scenario(Frontier), 30),
    (family("weibull_min", c=1.5, loc=1, scale=2), 25),
    (family("genextreme", c=-0.1, loc=1, scale=2), 25),
    (family("uniform", loc=1, scale=2), 10),
]


@pytest.mark.parametrize(("truth", "n"), CASES)
def test_one_climb_finds_what_many_do(truth, n):
    one = cell(truth, n, 100)
    assert one.likelihood.one_mode
    quick, many = fitted(one), fitted(one, method=estimator(starts=8), one_mode=False)
    peaked = many.status == Status.CONVERGED
    np.testing.assert_array_equal(quick.status == Status.CONVERGED, peaked)
    np.testing.assert_allclose(quick.loglik[peaked], many.loglik[peaked], rtol=0, atol=1e-6)


class TwoRates(Model):
    parameters = {"share": Interval(0, 1, 0.3), "low": Positive(2), "high": Positive(5)}

    def sample(self, rng, theta, size):
        return rng.poisson(np.where(rng.random(size) < theta.share, theta.low, theta.high))

    def logpdf(self, data, theta):
        low, high = (stats.poisson.pmf(data.y, rate) for rate in (theta.low, theta.high))
        return np.log(theta.share * low + (1 - theta.share) * high)


@pytest.mark.parametrize(
    ("truth", "n"), [*CASES, (scenario("free_mixture"), 40), (scenario(TwoRates), 60)]
)
def test_no_bit_depends_on_the_batch(truth, n):
    one = cell(truth, n, 21)
    data = draw(one, 0, 21)
    parts = [fitted(one, take(data, part)).estimate for part in (slice(0, 1), slice(1, 21))]
    np.testing.assert_array_equal(np.concatenate(parts), fitted(one, data).estimate)


@pytest.mark.loops("numerics.bfgs")
@pytest.mark.parametrize("size", [1, 3])
def test_bfgs_finds_a_corner_and_tells_why_it_finds_none(size):
    corners, limits = np.arange(4.0 * size).reshape(4, size), np.array([1000, 1000, 1000, 2])

    def sloped(which, x):
        gaps = x - corners[which]
        return -np.abs(gaps).sum(axis=1) + np.array([0, np.nan, np.inf, 0])[which], -np.sign(gaps)

    guess = np.tile(np.eye(size), (4, 1, 1))
    x, _, status, iterations = bfgs(sloped, corners + 0.7, guess, np.full(size, 2), 1e-12, limits)
    np.testing.assert_allclose(x[0], corners[0], atol=1e-9)
    limit = Status.ITERATION_LIMIT
    assert list(status) == [Status.CONVERGED, limit, Status.NO_MAXIMUM, limit]
    assert list(iterations[1:]) == [0, 0, 2]


def test_a_maximum_on_a_slanting_edge_is_as_high_as_scipys():
    """The search for a start ends right beside that edge."""
    one = cell(family("pareto", b=3, loc=0, scale=1), 100, 100)
    y, fits = draw(one, 0, 100).y, fitted(one)
    assert (fits.status == Status.CONVERGED).mean() > 0.97
    for own, height in zip(y[fits.status == 0], fits.loglik[fits.status == 0], strict=True):
        assert height > stats.pareto.logpdf(own, *stats.pareto.fit(own)).sum() - 1e-6
