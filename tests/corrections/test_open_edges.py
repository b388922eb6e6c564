"""Intervals for laws that tend to a simpler one, where a formula loses its digits."""

import numpy as np
import pytest
from engine import cell, run, scenario
from scipy import optimize, special, stats
from user_models import BetaGeometric, HeavyTails

from simstudy import Model, Positive, Real
from simstudy.arrays import Named
from simstudy.engine.blocks import draw
from simstudy.likelihood.cumulants import expected_information
from simstudy.likelihood.nodes import Expectations
from simstudy.records import Status
from simstudy.theory.regularity import likelihood_of

Z = stats.norm.ppf(0.975)


def converged(model, n, replicates, kind):
    one = cell(scenario(model), n, replicates, inference=(kind,))
    fits = run(one)
    rows = fits.status == Status.CONVERGED
    return fits.take(rows), draw(one, 0, replicates).y[rows]


def test_a_profile_interval_is_endless_just_where_it_holds_the_simpler_law():
    fits, y = converged(BetaGeometric, 60, 300, "profile")
    simpler = stats.geom.logpmf(y, 1 / y.mean(axis=1, keepdims=True)).sum(axis=1)
    holds = 2 * (fits.loglik - simpler) < Z**2
    assert 0.1 < holds.mean() < 0.9
    np.testing.assert_array_equal(fits.high == np.inf, np.column_stack([holds, holds]))


def test_a_score_interval_is_endless_just_where_it_holds_the_simpler_law():
    fits, y = converged(BetaGeometric, 60, 60, "score")
    chance = 1 / y.mean(axis=1, keepdims=True)
    # The score for a variance of the chance, which is a second derivative of the geometric law.
    k = np.arange(1, 2000)
    of_data, of_law = (
        (x - 1) * (x - 2) / (1 - chance) ** 2 - 2 * (x - 1) / (chance * (1 - chance))
        for x in (y, k)
    )
    slope, weights = 1 / chance - (k - 1) / (1 - chance), stats.geom.pmf(k, chance)
    explained = np.vecdot(of_law * slope, weights) ** 2 / np.vecdot(slope**2, weights)
    variance = np.vecdot(of_law**2, weights) - explained
    root = of_data.sum(axis=1) / np.sqrt(60 * variance)
    is_clear = np.abs(root / Z - 1) > 0.01  # so far out, the formula leaves the root two digits
    holds = root[is_clear] < Z
    assert 0.1 < holds.mean() < 0.9
    np.testing.assert_array_equal(fits.high[is_clear] == np.inf, np.column_stack([holds, holds]))
    assert not np.isnan(fits.high).any()


@pytest.fixture(scope="module")
def student():
    fits, y = converged(HeavyTails, 40, 30, "score")
    assert not np.isnan([fits.low, fits.high]).any()
    return fits, y


def test_a_score_limit_at_which_students_law_is_normal(student):
    fits, y = student
    errors = y - y.mean(axis=1, keepdims=True)
    limit = np.sqrt((errors**2).sum(axis=1) / (40 - Z * np.sqrt(80)))
    z = errors / fits.high[:, [1]]
    is_normal = (z**4 - 2 * z**2 - 1).sum(axis=1) < -10  # the slope by 1/df, with room for a jump
    assert is_normal.sum() > 3
    np.testing.assert_allclose(fits.high[is_normal, 1], limit[is_normal], 1e-4)


def test_a_score_limit_at_which_students_law_has_no_mean(student):
    fits, y = student
    row = fits.low[:, 2].argmin()
    df, y = fits.low[row, 2], y[row]
    found = optimize.minimize(
        lambda p: -stats.t.logpdf(y, df, *p).sum(),
        fits.estimate[row, :2],
        method="Nelder-Mead",
        tol=1e-10,
    )
    up, down = (stats.t.logpdf(y, df + step, *found.x).sum() for step in (1e-5, -1e-5))
    own = (special.polygamma(1, df / 2) - special.polygamma(1, (df + 1) / 2)) / 4
    own -= (df + 5) / (2 * df * (df + 1) * (df + 3))
    efficient = own - (2 / ((df + 1) * (df + 3))) ** 2 / (2 * df / (df + 3))
    assert df < 1
    assert (up - down) / 2e-5 / np.sqrt(40 * efficient) == pytest.approx(Z, 1e-4)


class TabledCounts(Model):
    parameters = {"mean": Positive(3), "size": Positive(5)}

    def sample(self, rng, theta, size):
        return rng.negative_binomial(theta.size, theta.size / (theta.size + theta.mean), size)

    def logpdf(self, data, theta):
        chance = theta.size / (theta.size + theta.mean)
        return stats.nbinom.logpmf(data.y, theta.size, chance) + np.zeros(4)[np.minimum(data.y, 3)]


@pytest.mark.slow
def test_counts_that_index_a_table_are_never_passed_as_floats():
    fits = run(cell(scenario(TabledCounts), 30, 12, inference=("score",)))
    assert set(fits.status) <= {Status.CONVERGED, Status.NO_MAXIMUM}


@pytest.mark.parametrize(("df", "scale"), [(1, 1), (0.3, 100), (0.08, 0.01)])
def test_the_information_of_very_heavy_tails(df, scale):
    likelihood, data = likelihood_of(scenario(HeavyTails)), Named(y=np.array([[-40.0, 1, 2, 9]]))
    with np.errstate(all="ignore"):
        theta = np.array([[1.3, scale, df]])
        (found,) = expected_information(Expectations(likelihood, data), np.arange(1), theta)
    wanted = 4 * np.array([df + 1, 2 * df]) / (df + 3) / scale**2
    np.testing.assert_allclose(np.diag(found)[:2], wanted, 1e-5)


def test_the_information_of_heavy_tails_wherever_the_data_lie():
    shift, spread = (each.reshape(-1, 1) for each in np.mgrid[0:0.5:11j, 0.8:1.6:9j])
    data, rows = Named(y=shift + spread * [-1, 1]), np.arange(len(shift))
    with np.errstate(all="ignore"):
        expectations = Expectations(likelihood_of(scenario(HeavyTails)), data)
        found = expected_information(expectations, rows, np.tile([0, 0.25, 0.3], (len(rows), 1)))
    np.testing.assert_allclose(found[:, 0, 0], 2 * 1.3 / 3.3 / 0.25**2, 1e-5)


class Angle(Model):
    parameters = {"centre": Real(1), "strength": Positive(0.3)}

    def sample(self, rng, theta, size):
        return rng.vonmises(theta.centre, theta.strength, size)

    def logpdf(self, data, theta):
        return theta.strength * np.cos(data.y - theta.centre) - np.log(special.i0(theta.strength))


def test_an_angle_has_no_profile_limits_where_the_uniform_law_fits():
    fits, _ = converged(Angle, 20, 150, "profile")
    np.testing.assert_array_equal(fits.high[:, 0] == np.inf, 2 * fits.loglik < Z**2)
    np.testing.assert_array_equal(fits.low[:, 0] == -np.inf, 2 * fits.loglik < Z**2)
