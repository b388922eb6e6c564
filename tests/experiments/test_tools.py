"""The likelihood tools against closed forms and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from simstudy import InputError, Model, Positive, Status, scenario, tools

COUNTS = np.repeat([0, 1], [50, 10])
NORMAL, POISSON, GAMMA = (scenario(name) for name in ("normal", "poisson", "gamma"))
LATENT = scenario("latent_multinomial")


class Waiting(Model):
    """An exponential law by its mean, with no formulas."""

    parameters = {"mean": Positive(3)}

    def sample(self, rng, theta, size):
        return rng.exponential(theta.mean, size)

    def logpdf(self, data, theta):
        return -np.log(theta.mean) - data.y / theta.mean


def test_loglik_along_a_curve_and_over_a_surface():
    y = np.array([0.5, 2.0, 3.1])
    shape, rate = np.array([[1.0], [2.5]]), np.array([0.5, 1, 4])
    exact = stats.gamma.logpdf(y[:, None, None], shape, scale=1 / rate).sum(axis=0)
    assert_allclose(tools.loglik(GAMMA, y, shape=shape, rate=rate), exact)
    assert_allclose(tools.loglik(GAMMA, {"y": y}), stats.gamma.logpdf(y, 2).sum())
    assert np.isnan(tools.loglik(GAMMA, y, rate=[-1, 0])).all()
    assert np.isnan(tools.loglik(scenario("multinomial"), [0, 1], p0=0.8))
    assert_allclose(tools.loglik(scenario("uniform"), y, theta=[3, 4]), [-np.inf, -3 * np.log(4)])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(-3, 3), st.floats(0.3, 5), st.floats(0.1, 20))
def test_divergence_has_its_closed_form(mu, sigma, rate):
    normal = np.log(sigma) + (1 + mu**2) / (2 * sigma**2) - 0.5
    assert_allclose(tools.kl_divergence(NORMAL, mu=mu, sigma=sigma).value, normal, atol=1e-7)
    poisson = 3 * np.log(3 / rate) + rate - 3
    assert_allclose(tools.kl_divergence(POISSON, rate=rate).value, poisson, atol=1e-9)


def test_divergence_to_another_family_and_past_the_support():
    rate = np.array([0.2, 0.5, 1])
    exact = -stats.gamma.entropy(2) - np.log(rate) + 2 * rate
    assert_allclose(
        tools.kl_divergence(GAMMA, scenario("exponential"), rate=rate).value, exact, 1e-6
    )
    assert_allclose(
        tools.kl_divergence(scenario("uniform"), theta=[0.9, 2]).value, [np.inf, np.log(2)]
    )


def test_a_simulated_divergence_has_its_error():
    """With a limit far out nothing is censored, but the data are two arrays: no quadrature."""
    theta = np.array([0.01, 0.25, 4])
    found = tools.kl_divergence(scenario("censored_normal", limit=50), theta=theta)
    assert (abs(found.value - theta**2 / 2) < 4 * found.mcse).all()
    assert (found.mcse < 0.01 * found.value).all()


@pytest.mark.parametrize("sigma", [1e-4, 2, 1e4])
def test_information_under_new_parameters(sigma):
    normal = scenario("normal", sigma=sigma)
    found = tools.information(normal, lambda t: {"mu": t.mu, "variance": t.sigma**2})
    assert_allclose(found, np.diag([sigma**-2, sigma**-4 / 2]), 1e-6, 1e-30)


def test_information_when_parameters_mix():
    found = tools.information(GAMMA, lambda t: {"shape": t.shape, "mean": t.shape / t.rate})
    assert_allclose(found, np.diag([np.pi**2 / 6 - 1.5, 0.5]), atol=1e-7)  # they are orthogonal
    assert_allclose(tools.information(scenario(Waiting), lambda t: {"rate": 1 / t.mean}), 9, 1e-5)


@pytest.mark.parametrize(
    ("model", "statistic", "n", "exact"),
    [
        (Waiting, lambda data: np.minimum(data.y, 2), 1, -np.expm1(-2 / 3) / 9),
        (Waiting, lambda data: data.y.min(axis=1), 5, 1 / 9),
        (Waiting, lambda data: np.log(data.y.sum(axis=1)), 5, 5 / 9),
        ("poisson", lambda data: data.y > 0, 1, 1 / np.expm1(3)),
        ("cauchy", lambda data: data.y > 0, 1, 4 / np.pi**2),
        ("cauchy", lambda data: abs(data.y), 1, 0),
    ],
)
def test_information_in_a_statistic(model, statistic, n, exact):
    (found,) = tools.information_in(scenario(model), statistic, n, 50_000).values()
    assert abs(found.value - exact) < 4 * found.mcse + 1e-4 * found.theory


def test_score_and_hessian():
    score, hessian = tools.score_and_hessian(scenario(Waiting), [1, 2, 9])
    assert_allclose([score.item(), hessian.item()], [-1 + 12 / 9, 3 / 9 - 24 / 27], 1e-4)
    score, hessian = tools.score_and_hessian(scenario("uniform", theta=2), [0.3, 1, 1.999999])
    assert_allclose([score.item(), hessian.item()], [-3 / 2, 3 / 4], 1e-5)


def test_em_trace_is_the_textbook_iteration():
    path = tools.trace(LATENT, COUNTS, 0.01)
    before, after = path.theta[:-1, 0], path.theta[1:, 0]
    assert before[0] == pytest.approx(0.01)
    assert_allclose(after, 4 * (100 * before / (12 - before) + 10) / 60)
    assert_allclose(path.loglik[1:], 50 * np.log1p(-after / 12) + 10 * np.log(after / 12))
    assert path.status == Status.CONVERGED
    newton = tools.trace(LATENT, COUNTS, {"theta": 0.01}, "newton")
    assert_allclose([after[-1], newton.theta[-1, 0]], 2, 1e-7)
    assert len(newton.theta) < 12 < len(after)


def test_q_function_and_missing_information():
    theta, hidden = np.array([0.5, 1, 3]), 100 / 11 + 10
    complete = hidden * np.log(theta) + (60 - hidden) * np.log(1 - theta / 4)
    exact = complete - complete[1] + tools.loglik(LATENT, COUNTS, theta=1)
    assert_allclose(tools.q_function(LATENT, COUNTS, {"theta": 1}, theta=theta), exact)
    assert tools.missing_information(LATENT, COUNTS, {"theta": 2}) == pytest.approx(0.8, 1e-5)
    # Dempster, Laird and Rubin (1977) give the estimate 0.6268215 and the rate 0.1328.
    animals = np.repeat(range(4), [125, 18, 20, 34])
    rate = tools.missing_information(scenario("linkage"), animals, {"theta": 0.6268215})
    assert rate == pytest.approx(0.1328, abs=5e-5)


def test_wald_score_and_ratio():
    waiting = scenario(Waiting)
    data = tools.sample(waiting, 12, replicates=20, seed=3)
    found, ratio = tools.wald_score_ratio(waiting, data), data.y.mean(axis=1) / 3
    assert_allclose(found.wald, 12 * (1 - 1 / ratio) ** 2, 1e-4)
    assert_allclose(found.score, 12 * (ratio - 1) ** 2, 1e-3)
    assert_allclose(found.ratio, 24 * (ratio - 1 - np.log(ratio)), 1e-6)
    tied = tools.wald_score_ratio(NORMAL, [1, 1, 1])
    assert np.isnan([tied.wald, tied.ratio]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tools.loglik(GAMMA, [1], shap=1), "Did you mean 'shape'"),
        (lambda: tools.loglik(POISSON, [1.5]), "whole number"),
        (lambda: tools.loglik(NORMAL, [1, np.nan]), "missing values"),
        (lambda: tools.loglik(NORMAL, [[1, 2], [3, 4]]), "for each observation"),
        (lambda: tools.loglik(scenario("tobit"), [1, 2]), "arrays"),
        (lambda: tools.loglik(NORMAL, tools.sample(NORMAL, 3, 2)), "one data set"),
        (lambda: tools.information(scenario("uniform")), "no Fisher information"),
        (lambda: tools.information(NORMAL, lambda t: {"a": t.mu, "b": 2 * t.mu}), "one-to-one"),
        (lambda: tools.kl_divergence(NORMAL, GAMMA), "supports"),
        (lambda: tools.trace(GAMMA, [1, 2], [1, 1]), "no E and M steps"),
        (lambda: tools.trace(LATENT, COUNTS, 5), "not inside"),
        (lambda: tools.q_function(LATENT, COUNTS, {"theta": 5}), "not one point"),
        (lambda: scenario("poisson", rate=[1, 2]), "not a sweep"),
        (lambda: scenario("poisson", rat=1), "Did you mean 'model.rate'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
