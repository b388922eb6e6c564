import pickle

import numpy as np
import pytest
from scipy import stats

from simstudy.numerics import draws

SIZE = (50, 100)


def both(seed=1):
    return draws.Generator(np.random.SFC64(seed)), np.random.Generator(np.random.SFC64(seed))


@pytest.mark.parametrize("law", ["normal", "exponential"])
def test_millions_of_numbers_are_numpys_and_come_from_the_quick_route(law):
    ours, numpys = (getattr(rng, f"standard_{law}")(3 * 10**6) for rng in both())
    assert (ours == numpys).all()
    assert (np.abs(ours) > getattr(draws, f"{law.upper()}_TAIL")).sum() > 500
    assert getattr(draws, f"_{law}_layers")()


@pytest.mark.loops("numerics.draws")
def test_each_law_gives_numpys_numbers_in_turn():
    ours, numpys = (
        [rng.standard_normal(9000), rng.random(5000), rng.standard_exponential(9000)]
        for rng in both()
    )
    np.testing.assert_array_equal(np.concatenate(ours), np.concatenate(numpys))


@pytest.mark.parametrize(
    "call",
    [
        lambda rng: rng.random(SIZE),
        lambda rng: rng.random(size=list(SIZE)),
        lambda rng: rng.random(SIZE, np.float32),
        lambda rng: rng.random(),
        lambda rng: rng.standard_normal(size=5000),
        lambda rng: rng.standard_normal(SIZE, out=np.empty(SIZE)),
        lambda rng: rng.normal(),
        lambda rng: rng.normal(size=SIZE),
        lambda rng: rng.normal(3, np.float64(0.1), SIZE),
        lambda rng: rng.normal(np.linspace(0, 1, 100), np.linspace(0, 2, 50)[:, None], SIZE),
        lambda rng: rng.normal([*range(100)], np.float32(0.3), SIZE),
        lambda rng: rng.normal(np.ones(SIZE)),
        lambda rng: rng.exponential(size=SIZE),
        lambda rng: rng.exponential(np.linspace(0, 2, 100), SIZE),
        lambda rng: rng.standard_exponential(SIZE, method="inv"),
        lambda rng: rng.uniform(size=SIZE),
        lambda rng: rng.uniform(),
        lambda rng: rng.uniform(-1, 3, SIZE),
        lambda rng: rng.uniform(np.zeros(3), 1),
        lambda rng: rng.binomial(2, 0.3, SIZE),
        lambda rng: rng.binomial(1, np.linspace(0, 1, 100), SIZE),
        *(lambda rng, p=p: rng.binomial(1, p, SIZE) for p in (0, 0.01, 0.5, 0.51, 0.99, 1)),
        lambda rng: stats.bernoulli.rvs(0.7, size=SIZE, random_state=rng),
        lambda rng: stats.uniform.rvs(2, 3, size=SIZE, random_state=rng),
        lambda rng: stats.expon.rvs(size=SIZE, random_state=rng),
        lambda rng: rng.spawn(1)[0].normal(1, 2, SIZE),
        lambda rng: pickle.loads(pickle.dumps(rng)).random(SIZE),
    ],
)
def test_a_call_gives_numpys_numbers_and_leaves_its_state(call):
    ours, numpys = (
        # A 32-bit number leaves half of a step for the next.
        [rng.random(3, np.float32), call(rng), rng.random(3, np.float32), rng.poisson(3, 9)]
        for rng in both()
    )
    for own, expected in zip(ours, numpys, strict=True):
        np.testing.assert_allclose(own, expected, rtol=0, atol=1e-14, strict=True)


@pytest.mark.parametrize(
    "arguments", [(0, -1, SIZE), (np.ones(7), 1, SIZE), (0, 1, (-100, -100)), (0, 1, 5000.0)]
)
def test_a_wrong_call_fails_as_numpys_does(arguments):
    messages = []
    for rng in both():
        with pytest.raises((ValueError, TypeError)) as caught:
            rng.normal(*arguments)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
