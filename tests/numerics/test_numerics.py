"""Domains, linear algebra and special functions, against NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import differentiate, optimize, stats

from simstudy import Interval, Positive, Real, Simplex
from simstudy.numerics.assignment import cheapest_assignment
from simstudy.numerics.linalg import inverse, product
from simstudy.numerics.newton import climbing_inverse, newton_steps
from simstudy.numerics.quadrature import quadrature_rule
from simstudy.numerics.space import Space
from simstudy.numerics.special import log_hyp0f1, normal_hazard
from simstudy.numerics.wald import wald_statistic

DOMAINS = {
    "a": Real(),
    "b": Positive(),
    "c": Interval(-2, 5),
    "d": Interval(-np.inf, 1),
    "p": Simplex(),
}
seeds = st.integers(0, 10**6)


@pytest.mark.loops("numerics.space:_map")
@given(seeds, st.sampled_from([{}, {"p1": 0.3}, {"b": 2, "p0": 0.5}]))
def test_the_unconstrained_scale_is_a_smooth_one_to_one_map(seed, known):
    space = Space(DOMAINS, {"p": 4}, known)
    u = np.random.default_rng(seed).normal(0, 2, (1, space.size))
    theta = space.constrain(u)
    for key, value in vars(space.single(theta[0])).items():
        assert DOMAINS[key].holds(value).all()
    assert space.single(theta[0]).p.sum() == pytest.approx(1)
    np.testing.assert_allclose(space.unconstrain(theta), u, atol=1e-7)

    def constrained(points):
        return space.constrain(points.reshape(space.size, -1).T).T.reshape(points.shape)

    expected = differentiate.jacobian(constrained, u[0]).df
    np.testing.assert_allclose(space.jacobian(u)[0], expected, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(
        space.inverse_jacobian(u)[0] @ expected, np.eye(space.size), atol=1e-4
    )


@pytest.mark.loops("numerics.linalg:_sweep")
@given(seeds, st.integers(2, 6))
def test_one_bad_matrix_harms_no_other(seed, size):
    roots = np.random.default_rng(seed).standard_normal((5, size, 3 * size))
    roots *= np.geomspace(1e-6, 1e6, size)[:, None]
    roots[0, 0], roots[1, 0] = np.nan, roots[1, 1]
    matrices = roots @ roots.swapaxes(1, 2)
    matrices[2] *= -1
    inverted, pivot = inverse(matrices)
    assert (pivot > 0).tolist() == [False, False, False, True, True]
    np.testing.assert_allclose(inverted[3:], np.linalg.inv(matrices[3:]), rtol=1e-6)


@pytest.mark.loops("numerics.newton:_on_concave_ground", "numerics.newton:_on_bent_ground")
@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_a_climbing_inverse_has_the_eigenvalues_without_their_signs(size):
    rng, units = np.random.default_rng(size), np.geomspace(1e-5, 1e5, size)
    scaled = rng.uniform(-0.7, 0.7, (6, size, size))
    scaled = scaled + scaled.mT
    np.einsum("rjj->rj", scaled)[:] = rng.choice([-1, 1], (6, size))
    values, axes = np.linalg.eigh(scaled)
    expected = (axes / np.abs(values)[:, None]) @ axes.mT
    matrices, gradient = scaled * np.outer(units, units), rng.normal(size=(size, 6)).T * units
    matrices[0, 0, 0] = expected[0] = np.nan
    found = climbing_inverse(matrices, gradient)[0]
    np.testing.assert_allclose(found * np.outer(units, units), expected, 1e-9, 1e-11)
    near = gradient / 1e3  # far from a maximum, a step need only climb
    direction, rise, variance, _ = newton_steps(-matrices, near, np.inf)
    np.testing.assert_allclose(direction, np.matvec(found, near), 1e-9)
    np.testing.assert_allclose(variance, np.einsum("rjj->rj", found))
    assert (newton_steps(-matrices, near, 0)[1][1:] <= rise[1:] * (1 + 1e-12)).all()
    assert (np.vecdot(newton_steps(-matrices, 1e6 * near, np.inf)[0], near)[1:] > 0).all()
    assert newton_steps(matrices[:0], gradient[:0], 0)[0].shape == (0, size)


@pytest.mark.parametrize("size", [2, 3, 7])
@pytest.mark.parametrize("steep", [1, np.inf])
def test_no_bit_of_newtons_step_depends_on_the_matrices_beside_it(size, steep):
    rng = np.random.default_rng(size)
    hessian = rng.normal(size=(100, size, size)) * (rng.random((100, size, size)) < 0.6)
    hessian, gradient = hessian + hessian.mT, rng.normal(size=(100, size))
    hessian[::9, 0, 0], hessian[4::9, 0, 1], hessian[4::9, 1, 0] = np.nan, np.inf, np.inf
    alone = [newton_steps(hessian[[r]], gradient[[r]], steep) for r in range(100)]
    together = newton_steps(hessian, gradient, steep)
    for whole, parts in zip(together, zip(*alone, strict=True), strict=True):
        np.testing.assert_array_equal(whole, np.concatenate(parts))


@pytest.mark.loops("numerics.wald")
@pytest.mark.parametrize("size", [1, 2, 6])
def test_a_wald_statistic_is_missing_only_where_its_covariance_is_unsound(size):
    rng = np.random.default_rng(size)
    roots, error = rng.standard_normal((6, size, 9)), rng.standard_normal((6, size))
    covariance = roots @ roots.mT
    expected = np.vecdot(error, np.linalg.solve(covariance, error[..., None])[..., 0])
    covariance[0, -1, -1], covariance[2, 0, 0], error[4, 0], expected[::2] = -1, *[np.nan] * 3
    np.testing.assert_allclose(wald_statistic(error, covariance), expected, 1e-12)


def test_a_wald_statistic_keeps_its_digits_under_a_far_origin():
    rng = np.random.default_rng(1)
    roots, error = rng.standard_normal((50, 4, 9)), rng.standard_normal((50, 4))
    covariance, moved = roots @ roots.mT, np.eye(4)
    moved[1:, 0] = 1e4
    expected = np.vecdot(error, np.linalg.solve(covariance, error[..., None])[..., 0])
    found = wald_statistic(error @ moved.T, moved @ covariance @ moved.T)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert np.isnan(wald_statistic(error[:1], np.ones((1, 4, 4))))


@given(seeds, st.integers(2, 7))
def test_the_cheapest_assignment_is_scipys(seed, size):
    costs = np.random.default_rng(seed).random((4, size, size))
    expected = [optimize.linear_sum_assignment(cost.T)[1] for cost in costs]
    np.testing.assert_array_equal(cheapest_assignment(costs), expected)


@pytest.mark.parametrize(
    "law",
    [stats.norm(1e6, 1e-2), stats.t(5), stats.gamma(0.5), stats.beta(2, 0.7), stats.geom(0.1)],
)
def test_quadrature_from_draws_and_a_density_gives_the_moments(law):
    draws = law.rvs(100_000, random_state=1)
    nodes, weights = quadrature_rule(draws, getattr(law, "pmf", None) or law.pdf)
    assert weights.sum() == pytest.approx(1, abs=1e-5)
    assert weights @ (nodes - law.mean()) ** 2 == pytest.approx(law.var(), rel=1e-4)


@pytest.mark.parametrize(
    ("law", "formula"),
    [
        (stats.expon(), lambda y: np.exp(-y)),
        (stats.beta(2, 1), lambda y: 2 * np.abs(y)),
        (stats.beta(0.2, 1), lambda y: np.nan_to_num(0.2 * y**-0.8)),
    ],
)
def test_quadrature_ends_at_the_support_though_the_formula_runs_on(law, formula):
    with np.errstate(over="ignore", invalid="ignore"):
        nodes, weights = quadrature_rule(law.rvs(100_000, random_state=1), formula)
    assert [weights.sum(), weights @ nodes] == pytest.approx([1, law.mean()], abs=1e-9)


@pytest.mark.parametrize("dimension", [1, 10, 101, 103, 2000])
def test_the_hypergeometric_function_gives_the_noncentral_chi_square(dimension):
    eta = np.array([0.5, 10, 300, 5000])
    z = dimension + eta
    found = stats.chi2.logpdf(z, dimension) - eta / 2 + log_hyp0f1(dimension / 2, eta * z / 4)
    np.testing.assert_allclose(found, np.log(stats.ncx2.pdf(z, dimension, eta)), atol=1e-7)


def test_the_normal_hazard_holds_in_the_tails():
    z = np.array([-30, -1, 0, 5, 40, 300])
    expected = np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z))
    np.testing.assert_allclose(normal_hazard(z), expected, rtol=1e-9)


@pytest.mark.loops("numerics.linalg:_multiply")
def test_products_of_stacks_are_matmuls():
    rng = np.random.default_rng(1)
    for counts in (0, 0), (1, 1), (1, 5), (5, 1), (5, 5), (0, 1):
        for sizes in (1, 1, 1), (1, 3, 2), (4, 2, 4), (2, 0, 2), (5, 5, 5):
            left = rng.normal(size=(counts[0], *sizes[:2]))
            right = rng.normal(size=(counts[1], *sizes[:0:-1])).mT
            np.testing.assert_allclose(product(left, right), left @ right, atol=1e-14, strict=True)
