import mpmath
import numpy as np
import pytest
from scipy import stats

from simstudy.numerics.student import quantile, two_tails


def test_tails_keep_their_relative_accuracy():
    rng = np.random.default_rng(1)
    df = np.r_[10 ** rng.uniform(-1, 5, 200), rng.uniform(0.2, 4, 40), 1, 2, 194]
    t = np.r_[10 ** rng.uniform(-3, 1.5, 200), 10 ** rng.uniform(1, 60, 40), 1, 3, 250]
    with mpmath.workdps(40):
        exact = np.array(
            [
                float(mpmath.betainc(d / 2, 0.5, 0, d / (d + mpmath.mpf(x) ** 2), regularized=True))
                for d, x in zip(df, t, strict=True)
            ]
        )
    assert 0 < exact.min() < 1e-200
    assert (np.abs(two_tails(-t, df) / exact - 1) < 4e-15 * (1 - np.log(exact))).all()


@pytest.mark.loops("numerics.student:_incomplete_beta")
def test_tails_at_the_ends_of_their_range():
    t = np.array([0, np.inf, np.nan, 2, 2, 2, 2])
    found = two_tails(t, np.array([3, 3, 3, 0, -1, np.nan, np.inf]))
    np.testing.assert_array_equal(found[:-1], [1, 0, *[np.nan] * 4])
    assert found[-1] == pytest.approx(2 * stats.norm.sf(2), rel=1e-14)


@pytest.mark.parametrize("share", [0.6, 0.95, 0.975, 0.9995, 1 - 2**-24])
def test_quantiles_cut_off_their_share(share):
    df = np.r_[np.geomspace(0.5, 1e9, 300), 1, 2, np.inf]
    np.testing.assert_allclose(stats.t.sf(quantile(share, df), df), 1 - share, rtol=1e-9)
    assert np.isnan(quantile(share, np.array([0, -1, np.nan]))).all()


@pytest.mark.loops("numerics.student")
def test_no_bit_depends_on_the_other_values():
    t, df = np.random.default_rng(2).exponential(4, (2, 37))
    for own in (slice(0), slice(3, 4), slice(5, 26), slice(0, 37, 3)):
        assert (two_tails(t, df)[own] == two_tails(t[own], df[own])).all()
        assert (quantile(0.975, df)[own] == quantile(0.975, df[own])).all()
