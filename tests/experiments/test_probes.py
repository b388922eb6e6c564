"""The probes' rows against exact values, at settings that no experiment uses."""

import os
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import simstudy
from simstudy.design.prepare import prepare
from simstudy.spec.compose import Request


def probed(name, model, n=10, replicates=10_000, keys=(), **options):
    request = {"model": model, "n": n, "replicates": replicates, **dict(keys)}
    (job,) = prepare(Request(request | {"probes": {name: options}})).probes
    rows = pd.DataFrame(job.run().rows)
    assert set(rows.quantity) <= set(job.declaration.gives)
    return dict(list(rows.groupby("quantity")))


def assert_near(rows, exact):
    assert (np.abs(rows.value - exact) <= 4 * rows.mcse + 1e-7).all(), (rows, exact)


def test_score_moments():
    found = probed("score_moments", {"name": "normal", "mu": 5, "sigma": 0.5}, n=3)
    for quantity in ("score_variance", "minus_hessian", "information"):
        assert_near(found[quantity], [4, 0, 0, 8])
    assert_near(found["mean_score"], 0)
    # The score of sigma is a standardised χ²₃.
    x = np.linspace(-5, 5, 2001)
    distance = np.abs(stats.chi2.cdf(3 + x * 6**0.5, 3) - stats.norm.cdf(x)).max()
    assert_near(found["normal_distance"], [0, distance])


def test_the_naive_bound_of_a_moving_support():
    found = probed("information_bound", {"name": "uniform", "theta": 3})
    assert_near(found["information_bound"], 9 / 10)


def test_censoring_keeps_the_share_that_is_seen_of_an_exponential():
    rows = probed("censoring", {"name": "exponential", "rate": 0.5})["censored_information"]
    assert_near(rows, 4 * stats.expon.cdf(rows.limit / 2))


def test_information_adds_only_over_independent_parts():
    model = {"name": "normal", "known": ["sigma"]}
    for second, whole in (("last_positive", 1 + 2 / np.pi), ("first_positive", 1)):
        found = probed("statistic_information", model, n=2, statistic=["first", second])
        assert_near(found["information_in"], whole)
        assert_near(found["information_in_parts"], 1 + 2 / np.pi)


def test_information_for_a_logit():
    found = probed("reparameterised", {"name": "binomial", "trials": 7, "p": 0.2})
    assert found["direct"].row.tolist() == ["logit p"]
    assert_near(pd.concat([found["direct"], found["transformed"]]), 7 * 0.2 * 0.8)


def test_divergence_curves():
    found = probed("kl_curve", {"name": "exponential", "rate": 5})
    ratio = 1 + found["kl"].delta / 5
    assert_near(found["kl"], ratio - 1 - np.log(ratio))
    assert_near(found["quadratic"], found["quadratic"].delta ** 2 / 50)
    found = probed("kl_to_assumed", {"name": "gamma", "shape": 4}, keys={"assume": "exponential"})
    assert_near(found["closest"], 1 / 4)
    assert found["kl"].set_index("at").value.idxmin() == pytest.approx(1 / 4)


def test_likelihoods():
    model = {"name": "normal", "mu": 2, "sigma": 3, "known": ["mu"]}
    found = probed("density_and_likelihood", model)
    for rows in (found["density"], found["likelihood"]):
        sd = rows["at"] ** rows.parameter.map({"sigma": 1, "variance": 0.5, "precision": -0.5})
        assert_allclose(rows.value, stats.norm.pdf(rows.y, 2, sd), 5e-3, 1e-5)
    curve = probed("likelihood_curves", {**model, "known": ["sigma"]}, n=25)["likelihood"]
    assert np.polyfit(curve["at"], np.log(curve.value), 2)[0] == pytest.approx(-25 / 18)


def test_surface():
    found = probed("surface", {"name": "exponential", "rate": 3}, n=30)
    rate, best = found["log_ratio"]["at"], found["maximum"]["at"].item()
    assert_near(found["log_ratio"], 30 * (np.log(rate / 3) - (rate - 3) / best))


def test_the_share_of_cauchy_pairs_with_two_maxima():
    """There are two if the observations lie over 2 apart, and they are of equal height."""
    found = probed("maxima", "cauchy", n=2, replicates=1000)
    assert_near(found["several_maxima"], 0.5)
    assert_near(found["one_maximum"], 0.5)


def test_only_sufficient_moments_are_matched():
    assert probed("matched_moments", "exponential")["moment_gap"].value.max() < 1e-6
    gaps = probed("matched_moments", "exponential", statistic="mean_log")["moment_gap"]
    assert gaps.value.max() > 0.01


def test_shared_statistics():
    found = probed("shared_statistic", "exponential", replicates=200, statistic="sum")
    assert found["proportional_if_equal"].value.item() == 1
    assert found["proportional_if_unequal"].value.item() == 0
    found = probed("shared_statistic", "gamma", replicates=200, statistic="sum")
    assert found["proportional_if_equal"].value.item() == 0
    # Sufficient but not minimal: samples with equal sums and unlike first values are proportional.
    model = {"name": "bernoulli", "p": 0.5}
    found = probed("shared_statistic", model, n=4, statistic=["sum", "first"])
    assert_near(found["proportional_if_unequal"], (70 - 40) / (256 - 40))


def test_the_law_of_a_mean():
    model = {"name": "normal", "known": ["sigma"]}
    found = probed("law_of_statistic", model, n=4, statistic="mean", shift=1.5)
    assert_near(found["distance"], 2 * stats.norm.cdf(0.75) - 1)
    cdf = found["cdf"]
    assert np.abs(cdf.value - stats.norm.cdf(2 * cdf.x - cdf["shift"])).max() < 0.02


def test_conditional_variance_where_the_information_is_constant():
    found = probed("conditional_variance", {"name": "normal", "sigma": 2, "known": ["sigma"]})
    assert_allclose(found["conditional_mse"].inverse_observed, 0.4)
    assert_near(found["conditional_mse"], 0.4)


def test_powers_of_an_exponential_rate():
    """The rate over its estimate is a gamma variable of mean 1."""
    found = probed("parameter_powers", "exponential", n=8, replicates=4000, powers=[1, -1])
    law, reach = stats.gamma(8, scale=1 / 8), stats.norm.ppf(0.975) / 8**0.5
    assert found["same_fit"].value.tolist() == [1, 1]
    assert_near(found["relative_bias"], [1 / 7, 0])
    ends = np.array([[1 - reach, 1 + reach], [1 / (1 + reach), 1 / (1 - reach)]])
    assert_near(found["wald_coverage"], np.diff(law.cdf(ends)).ravel())


def test_tests_of_a_normal_mean_are_exactly_chi_square():
    found = probed(
        "classical_tests", {"name": "normal", "known": ["sigma"]}, n=3, keys={"level": 0.9}
    )
    assert_near(found["rejection_rate"], 0.1)
    assert_near(found["limit_distance"], 0)
    rows = found["quantile"]
    assert (np.abs(rows.value - rows.limit_quantile) < 5 * rows.mcse).all()


def test_on_the_boundary_the_ratio_is_zero_with_a_binomial_chance():
    found = probed("classical_tests", {"name": "latent_multinomial", "theta": 4}, n=10)
    at_zero = found["share_at_zero"].query("statistic == 'ratio'")
    assert at_zero.theory.item() == 0.5
    assert_near(at_zero, stats.binom.sf(3, 10, 1 / 3))


def test_atoms_of_rainfall():
    found = probed("data_law", {"name": "rainfall", "dry": 0.2})
    assert found["atom"].y.tolist() == [0, 100]
    assert_near(found["atom"], [0.2, 0.8 * np.exp(-2)])


@pytest.mark.parametrize(
    ("trials", "p", "level"), [(1, 0.05, 0.95), (3, 0.5, 0.8), (2, 0.97, 0.99)]
)
def test_exact_coverage_is_that_of_plain_enumeration(trials, p, level):
    model = {"name": "binomial", "trials": trials, "p": p}
    rows = probed("exact_coverage", model, n=[1, 60], keys={"level": level})["exact_coverage"]
    assert rows.n.tolist() == list(range(1, 61))
    for m, found in zip(rows.n * trials, rows.value, strict=True):
        share = np.arange(m + 1) / m
        holds = abs(share - p) <= stats.norm.ppf((1 + level) / 2) * np.sqrt(share * (1 - share) / m)
        assert found == pytest.approx(stats.binom.pmf(np.arange(m + 1), m, p)[holds].sum())


def test_em_on_other_counts():
    """The map θ → 4(2zθ/(12 − θ) + x) has the slope 96z/(12 − θ)² at θ = 12x."""
    found = probed("em_convergence", "latent_multinomial", counts=[90, 10])
    for quantity in ("rate", "missing_information"):
        assert found[quantity].value.item() == pytest.approx(96 * 0.9 / 10.8**2, abs=1e-4)
    assert_near(found["estimate"], 1.2)


def test_the_basins_of_a_mixture_meet_at_equal_means():
    basins = probed("em_starts", {"name": "mixture", "mu1": 4}, n=150)["basin"]
    sides = np.sign(basins.at2 - basins["at"])
    assert basins.limit.tolist() == [
        {1: "global maximum", 0: "saddle", -1: "local maximum"}[side] for side in sides
    ]


@simstudy.probe(gives=["draw", "process"])
def whereabouts(rng):
    time.sleep(0.1)  # so that no one process takes them all
    yield {"quantity": "draw", "value": rng.random()}
    yield {"quantity": "process", "value": os.getpid()}


def test_probes_share_the_cores_and_give_the_same_rows(tmp_path):
    def rows(jobs):
        keys = {"probes": {"own": {"name": whereabouts}}, "estimators": {}, "report": False}
        keys |= {"n": 2, "jobs": jobs, "out": tmp_path / str(jobs)}
        found = simstudy.run("model=poisson", "model.rate=1,2,3,4", **keys).probes
        return dict(list(found.groupby("quantity")))

    alone, shared = rows(1), rows(2)
    pd.testing.assert_frame_equal(alone["draw"], shared["draw"])
    assert (alone["process"].value.nunique(), shared["process"].value.nunique()) == (1, 2)
