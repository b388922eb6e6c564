import numpy as np
import pytest

from simstudy.compiler import scans
from simstudy.estimators.risk_sets import risk_order


@pytest.mark.parametrize("can_compile", {scans.CAN_COMPILE, False})
@pytest.mark.parametrize("shape", [(1,), (1, 9), (4, 1), (5, 33), (3, 2, 7), (0, 4), (2, 0)])
def test_running_sums_are_numpys_to_the_bit(shape, can_compile, monkeypatch):
    monkeypatch.setattr(scans, "CAN_COMPILE", can_compile)
    values = np.random.default_rng(1).standard_cauchy(shape[::-1]).T
    assert np.array_equal(scans.running_sums(values), values.cumsum(axis=-1))
    backward = scans.running_sums(values, backward=True)
    assert np.array_equal(backward[..., ::-1], values[..., ::-1].cumsum(axis=-1))


@pytest.mark.parametrize("n", [1, 2, 255, 256, 5000])
def test_times_are_sorted_to_their_last_bit_whatever_their_sign(n):
    rng = np.random.default_rng(n)
    close = 1 + rng.permutation(n) * 2.0**-52
    time = np.array([rng.random(n), close, rng.normal(size=n), rng.choice([-0.0, 0, 1], n)])
    order = risk_order(time, np.ones(time.shape, bool), None)[0]
    assert np.array_equal(np.sort(order, axis=None), np.arange(time.size))
    assert np.array_equal(time.take(order), np.sort(time)[:, ::-1])
