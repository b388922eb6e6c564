"""Logarithms that lose a tail as typed, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from compiler.formulas import compiled, one_each
from engine import cell, run, scenario
from scipy import special, stats

from simstudy import Model, Real
from simstudy.design.describe import describe
from simstudy.engine.blocks import draw
from simstudy.records import Status

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def log_expit(x):
    return -mp.log1p(mp.exp(-x))


def log_cdf(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


TYPED = {
    "cdf": (lambda x: np.log(stats.norm.cdf(x)), log_cdf),
    "1 - cdf": (lambda x: np.log(1 - stats.norm.cdf(x)), lambda x: log_cdf(-x)),
    "half of sf": (lambda x: np.log(stats.norm.sf(x) / 2), lambda x: log_cdf(-x) - mp.log(2)),
    "log1p(-ndtr)": (lambda x: np.log1p(-special.ndtr(x)), lambda x: log_cdf(-x)),
    "1 - expit": (lambda x: np.log(1 - special.expit(x)), lambda x: log_expit(-x)),
    "1 - logistic": (lambda x: np.log(1 - 1 / (1 + np.exp(-x))), lambda x: log_expit(-x)),
    "odds": (lambda x: np.log(np.exp(x) / (1 + np.exp(x))), log_expit),
    "1 - odds": (lambda x: np.log(1 - np.exp(x) / (1 + np.exp(x))), lambda x: log_expit(-x)),
    "log1p(exp)": (lambda x: np.log1p(np.exp(x)), lambda x: -log_expit(-x)),
    "three terms": (
        lambda x: np.log(1 + np.exp(x) + 3 * np.exp(2 * x)),
        lambda x: mp.log(1 + mp.exp(x) + 3 * mp.exp(2 * x)),
    ),
    "cloglog": (
        lambda x: np.log(1 - np.exp(-np.exp(x / 20))),
        lambda x: mp.log(-mp.expm1(-mp.exp(x / 20))),
    ),
    "bernoulli": (lambda x: stats.bernoulli.logpmf(0, special.expit(x)), lambda x: log_expit(-x)),
    "bessel": (lambda x: np.log(special.i0(x)), lambda x: mp.log(mp.besseli(0, x))),
}


@pytest.mark.parametrize("name", TYPED)
def test_a_logarithm_keeps_both_tails(name):
    typed, precise = TYPED[name]
    places = np.array([-800, -45, -9, -0.3, 0.5, 9, 45, 800])
    data, theta = one_each(y=places), np.zeros((len(places), 1))
    found = compiled(lambda data, theta: typed(data.y + theta.a), data, a=Real())
    for order, own in enumerate(found.derivatives(data, theta)):
        with mp.workdps(40):
            wanted = [float(mp.diff(precise, mp.mpf(x), order)) for x in places]
        np.testing.assert_allclose(own.ravel(), wanted, 1e-10, 1e-12)


def test_a_careful_logarithm_is_left_as_it_is():
    data = one_each(y=[50.0])
    found = compiled(lambda data, theta: np.log1p(-np.exp(theta.a - data.y)), data, a=Real())
    assert found.loglik(data, np.zeros((1, 1))) == pytest.approx(-np.exp(-50), 1e-13, 0)


class Probit(Model):
    """Some incomes are so large that the distribution function rounds to 1."""

    parameters = {"a": Real(-1), "b": Real(4e-5)}

    def sample(self, rng, theta, size):
        income = rng.lognormal(10.5, 0.7, size)
        return {"y": 1 * (theta.a + theta.b * income > rng.normal(size=size)), "income": income}

    def logpdf(self, data, theta):
        p = stats.norm.cdf(theta.a + theta.b * data.income)
        return data.y * np.log(p) + (1 - data.y) * np.log(1 - p)


def test_a_probit_by_its_distribution_function_has_its_maxima_and_its_law():
    one = cell(scenario(Probit), 200, 300)
    assert (run(one).status == Status.CONVERGED).all()

    def information(income):
        eta = 4e-5 * income - 1
        weight = np.exp(2 * stats.norm.logpdf(eta) - special.log_ndtr(eta) - special.log_ndtr(-eta))
        return weight * np.array([[income**0, income], [income, income**2]])

    incomes = stats.lognorm.ppf((np.arange(20_000) + 0.5) / 20_000, 0.7, scale=np.exp(10.5))
    wanted = np.diag(np.linalg.inv(200 * information(incomes).mean(axis=2)))
    for estimand, variance in zip(describe(one).estimands, wanted, strict=True):
        assert abs(estimand.variance - variance) < 4 * estimand.variance_mcse < 0.02 * variance


@pytest.mark.parametrize(
    ("logpdf", "a", "value", "slope"),
    [
        # At a = 0 a term vanishes, and its slope does not.
        (lambda a, y: np.log(1 - np.exp(-a) + np.exp(-a - y)), 0, -1, np.e - 1),
        (
            lambda a, y: np.log((1 - np.exp(-a * y)) / (1 - np.exp(-2 * a))),
            -1,
            -np.log(1 + np.e),
            1 / (1 + 1 / np.e),
        ),
    ],
)
def test_a_part_that_may_be_zero_or_below_gets_no_logarithm(logpdf, a, value, slope):
    data = one_each(y=[1.0])
    likelihood = compiled(lambda data, theta: logpdf(theta.a, data.y), data, a=Real())
    found = likelihood.total_score(data, np.array([[a]], float))
    np.testing.assert_allclose([found[0][0], found[1][0, 0]], [value, slope], 1e-12)


class Cloglog(Model):
    parameters = {"a": Real(0), "b": Real(1.5)}

    def sample(self, rng, theta, size):
        x = rng.normal(size=size)
        return {"y": 1 * (rng.exponential(size=size) < np.exp(theta.a + theta.b * x)), "x": x}

    def logpdf(self, data, theta):
        p = 1 - np.exp(-np.exp(theta.a + theta.b * data.x))
        return data.y * np.log(p) + (1 - data.y) * np.log(1 - p)


def test_separated_data_have_no_maximum_where_a_climb_runs_into_overflow():
    one = cell(scenario(Cloglog), 10, 2000)
    data = draw(one, 0, 2000)
    changes = np.diff(np.take_along_axis(data.y, data.x.argsort(axis=1), 1)) != 0
    np.testing.assert_array_equal(run(one).status == Status.CONVERGED, changes.sum(axis=1) > 1)
