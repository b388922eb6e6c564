"""Long sums, which are compiled as loops, against mpmath."""

from functools import partial, reduce

import mpmath as mp
import numpy as np
import pytest
from compiler.formulas import compiled
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from simstudy.arrays import Named, take
from simstudy.compiler import hoisting, kernel
from simstudy.compiler.graph import ordered
from simstudy.compiler.series import rolled

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NUMPY = Named(exp=np.exp, log=np.log, max=np.maximum, both=np.logaddexp, lgamma=special.gammaln)
MPMATH = Named(
    exp=mp.exp,
    log=mp.log,
    max=max,
    both=lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    lgamma=mp.loggamma,
)
NODES = np.polynomial.hermite_e.hermegauss(31)[0] / 3


def quadrature(f, y, a, b, nodes):
    return f.log(sum(f.exp(y * (a + b * z) - f.exp(a + b * z) - z * z) for z in nodes))


def in_logs(f, y, a, b, nodes):
    return reduce(f.both, [y * (a + b * z) - f.exp(a + b * z) - z * z for z in nodes])


def less_its_maximum(f, y, a, b, nodes):
    terms = [y * (a + b * z) - f.exp(a + b * z) - z * z for z in nodes]
    top = reduce(f.max, terms)
    return top + f.log(sum(f.exp(term - top) for term in terms))


def normalising_constant(f, y, a, b, nodes):
    return a * y - f.log(sum(f.exp(a * z - f.exp(b * z * z)) for z in nodes))


def one_sum_in_another(f, y, a, b, nodes):
    whole = sum(f.exp(b * z) for z in nodes)
    return sum(f.exp(b * z) / whole * f.lgamma(y + f.exp(a) + z * z) for z in nodes[3:])


def differences(f, y, a, b, nodes):
    return 1 - sum(f.exp(b + z - y * z * z) - f.exp(a + z) for z in nodes)


def highest(f, y, a, b, nodes):
    return reduce(f.max, [f.exp(a * z) * y - f.exp(b + z) for z in nodes])


def with_kinks(f, y, a, b, nodes):
    return sum(f.exp(b * z - abs(y * z - a)) for z in nodes)


FORMULAS = [
    quadrature,
    in_logs,
    less_its_maximum,
    normalising_constant,
    one_sum_in_another,
    differences,
    highest,
    with_kinks,
]


def likelihood_of(formula, data, nodes=NODES):
    likelihood = compiled(lambda data, theta: formula(NUMPY, data.y, theta.a, theta.b, nodes), data)
    term = likelihood.compilation(data).program.term
    assert any(node.op == "series" for node in ordered([rolled(term)]))
    return likelihood


def exactly(formula, y, point, nodes):
    """The value, gradient and Hessian."""
    with mp.workdps(30):
        term = partial(formula, MPMATH, mp.mpf(float(y)), nodes=[*map(mp.mpf, nodes)])
        orders = (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)
        return [float(mp.diff(term, tuple(point), own)) for own in orders]


def flat(derivatives):
    return np.column_stack([part.reshape(len(part), -1) for part in derivatives])


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_series_has_the_derivatives_of_its_terms(formula):
    rng = np.random.default_rng(0)
    data, theta = Named(y=rng.gamma(2, size=(10, 2))), rng.normal(size=(10, 2))
    found = flat(likelihood_of(formula, data).derivatives(data, theta))
    for r in (0, 5, 9):
        wanted = np.sum([exactly(formula, y, theta[r], NODES) for y in data.y[r]], axis=0)
        np.testing.assert_allclose(found[r], wanted, 1e-10, 1e-11)


@settings(max_examples=6)
@given(
    st.sampled_from([quadrature, in_logs, differences]),
    st.lists(st.integers(-32, 32), min_size=45, max_size=90),
)
def test_so_it_has_with_any_nodes_and_repeated_ones(formula, sixteenths):
    nodes = np.r_[NODES, np.divide(sixteenths, 16)]
    data, theta = Named(y=np.array([[1.5]])), np.array([[0.3, -0.7]])
    likelihood = compiled(lambda data, theta: formula(NUMPY, data.y, theta.a, theta.b, nodes), data)
    found = flat(likelihood.derivatives(data, theta))
    np.testing.assert_allclose(found[0], exactly(formula, 1.5, theta[0], nodes), 1e-10, 1e-11)


@pytest.mark.parametrize("formula", [less_its_maximum, one_sum_in_another])
def test_a_data_set_has_its_own_sums_in_any_batch_and_by_any_kernel(formula, monkeypatch):
    monkeypatch.setattr(kernel, "WORTH_HOISTING", 0)
    rng = np.random.default_rng(1)
    data, theta = Named(y=rng.poisson(3, (11, 141))), rng.normal(size=(11, 2))
    likelihood = likelihood_of(formula, data)
    whole = flat(likelihood.derivatives(data, theta))
    np.testing.assert_allclose(whole[:, 0], likelihood.logpdf(data, theta).sum(axis=1), 1e-12)
    np.testing.assert_allclose(np.sum(likelihood.scores(data, theta), 2).T, whole[:, 1:3], 1e-10)
    with hoisting.unchanging(data):
        np.testing.assert_allclose(flat(likelihood.derivatives(data, theta)), whole, 1e-10)
    for r in (0, 7, 10):
        alone = likelihood.derivatives(take(data, [r]), theta[[r]])
        np.testing.assert_array_equal(flat(alone)[0], whole[r])


def test_terms_that_tie_for_their_maximum_leave_a_smooth_sum_smooth():
    data, theta, nodes = (
        Named(y=np.array([[1.0]])),
        np.array([[0.0, 0.0]]),
        np.arange(-15, 15) + 0.5,
    )
    found = flat(likelihood_of(less_its_maximum, data, nodes / 5).derivatives(data, theta))
    np.testing.assert_allclose(found[0], exactly(quadrature, 1, [0, 0], nodes / 5), 1e-10, 1e-11)


def test_machine_code_does_not_grow_with_the_number_of_terms():
    data = Named(y=np.ones((1, 3)))

    def size(count):
        likelihood = likelihood_of(in_logs, data, np.sqrt(np.arange(count) + np.pi) / 9)
        return len(ordered([rolled(likelihood.compilation(data).program.term)]))

    assert size(30) == size(300) < 40


@pytest.mark.parametrize("in_brackets", [True, False])
def test_pairs_that_cancel_leave_a_small_term_its_digits(in_brackets):
    def wrapped(data, theta):
        mass = 0
        for turns in range(-15, 16):
            z = (data.y + 2 * np.pi * turns - theta.a) / theta.b
            upper, lower = special.ndtr(z + 0.4), special.ndtr(z - 0.4)
            mass = mass + (upper - lower) if in_brackets else mass + upper - lower
        return mass * 1e15

    data, theta = Named(y=np.array([[2 * np.pi - 1.7]])), np.array([[0, 0.2]])
    likelihood = compiled(wrapped, data)
    assert likelihood.loglik(data, theta) == pytest.approx(likelihood.logpdf(data, theta)[0], 1e-9)
