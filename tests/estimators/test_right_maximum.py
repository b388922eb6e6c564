"""Which maximum is reported: narrow components, noisy edges, mirror images, ties, far origins."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from engine import assert_mean, cell, run, scenario
from scipy import special, stats
from user_models import Laplace, Logit, Regression

import simstudy
from simstudy import Model, NonNegative, Positive, Real, Simplex
from simstudy.records import Status

NARROW = Path(__file__).with_name("narrow_cluster.csv")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(*overrides, **keys):
    return simstudy.run(*overrides, jobs=1, report=False, isolate=False, **keys)


def variance_ratios(found):
    return found.summary.query("measure == 'variance_ratio'").set_index("parameter").value


def test_a_narrow_component_with_many_observations_is_kept():
    found = simstudy.fit(NARROW, model="free_mixture")
    assert found.loglik == pytest.approx(-514.025, abs=1e-3)
    assert list(found.table.estimate) == pytest.approx(
        [0.493, 9.981, 28.985, 0.248, 10.116], abs=1e-3
    )


@pytest.mark.parametrize("sds", ["[1,18]", "[1,100]"])
def test_very_unequal_spreads_reach_the_bound(sds):
    found = study(
        "model=free_mixture", f"model.sds={sds}", "model.means=[0,10]", n=500, replicates=400
    )
    assert variance_ratios(found).between(0.75, 1.35).all()


class Dispersed(Model):
    """Counts with variance mu + alpha·mu², whose formula is noise for a tiny alpha."""

    parameters = {"mu": Positive(4), "alpha": NonNegative(0.05)}

    def sample(self, rng, theta, size):
        frailty = rng.gamma(1 / theta.alpha, theta.alpha, size) if theta.alpha > 0 else 1
        return rng.poisson(theta.mu * frailty, size)

    def logpdf(self, data, theta):
        alpha = np.where(theta.alpha > 0, theta.alpha, 1)
        mixed = stats.nbinom.logpmf(data.y, 1 / alpha, 1 / (1 + alpha * theta.mu))
        return np.where(theta.alpha > 0, mixed, stats.poisson.logpmf(data.y, theta.mu))


class UndefinedAtZero(Dispersed):
    def logpdf(self, data, theta):
        size, y = 1 / theta.alpha, data.y
        ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
        return ways + y * np.log(theta.mu / (theta.mu + size)) - size * np.log1p(theta.mu / size)


@pytest.mark.parametrize("model", [Dispersed, UndefinedAtZero])
def test_underdispersed_counts_give_the_poisson_fit(model):
    y = np.random.default_rng(3).binomial(8, 0.5, 30)
    found = simstudy.fit(y=y, model=model)
    assert found.status == "boundary"
    assert list(found.table.estimate) == pytest.approx([y.mean(), 0], abs=1e-4)
    assert found.table.se[0] == pytest.approx(np.sqrt(y.mean() / 30), rel=2e-3)
    alpha = found.table.profile_high[1]  # the mean's estimate is the same at any alpha
    there = stats.nbinom.logpmf(y, 1 / alpha, 1 / (1 + alpha * y.mean())).sum()
    assert 2 * (found.loglik - there) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=5e-3)
    assert found.loglik == pytest.approx(stats.poisson.logpmf(y, y.mean()).sum(), abs=1e-3)


def overdispersion(y):
    return {"alpha": y.var() - y.mean()}


@pytest.mark.parametrize("model", [Dispersed, UndefinedAtZero])
def test_the_dispersion_is_zero_just_where_the_counts_are_underdispersed(model):
    methods = {"mle": "mle", "excess": overdispersion}
    fits = study(model=model, estimators=methods, n=30, replicates=200).replicates
    mle, excess = (fits.query(f"estimator == '{m}' and parameter == 'alpha'") for m in methods)
    clear = np.abs(excess.estimate.to_numpy()) > 1e-3
    expected = np.where(excess.estimate > 0, "converged", "boundary")
    assert list(mle.status[clear]) == list(expected[clear])


class Sized(Model):
    parameters = {"size": NonNegative(1e6)}

    def sample(self, rng, theta, size):
        return rng.poisson(rng.gamma(theta.size, 4 / theta.size, size))

    def logpdf(self, data, theta):
        return stats.nbinom.logpmf(data.y, theta.size, theta.size / (theta.size + 4))


def test_a_true_value_on_a_plateau_is_not_taken_for_an_edge():
    fits = run(cell(scenario(Sized), 30, 50))
    assert Status.BOUNDARY not in fits.status
    assert (fits.estimate[fits.status == Status.CONVERGED] < 100).sum() > 5


class TwoLaplaces(Model):
    parameters = {"a": Real(0), "b": Real(6)}

    def sample(self, rng, theta, size):
        return rng.laplace(np.where(rng.random(size) < 0.5, theta.a, theta.b))

    def logpdf(self, data, theta):
        return np.logaddexp(-np.abs(data.y - theta.a), -np.abs(data.y - theta.b)) - np.log(4)


def test_labels_are_matched_where_the_density_has_kinks():
    assert variance_ratios(study(model=TwoLaplaces, n=100, replicates=300)).between(0.9, 1.7).all()


class ThreeRates(Model):
    parameters = {"shares": Simplex([0.3, 0.3, 0.4]), "rates": Positive([40, 2, 15])}

    def sample(self, rng, theta, size):
        return rng.poisson(rng.choice(theta.rates, size, p=theta.shares))

    def logpdf(self, data, theta):
        terms = stats.poisson.pmf(data.y[..., None], theta.rates)
        return np.log((theta.shares * terms).sum(axis=-1))


def test_three_components_are_matched_with_their_shares():
    fits = study(model=ThreeRates, n=150, replicates=20).replicates
    estimates = fits.pivot(index="replicate", columns="parameter", values="estimate")
    assert np.abs(estimates[["rates0", "rates1", "rates2"]] - [40, 2, 15]).max().max() < 5
    assert_mean(estimates[["shares0", "shares1"]], [0.3, 0.3])


@pytest.mark.parametrize("kappa", [0.5, 0.2])
def test_an_angle_is_reported_next_to_its_target(kappa):
    params = f"model.params={{kappa:{kappa},loc:0}}"
    found = study("model=scipy", "model.distribution=vonmises", params, n=50, replicates=400)
    assert found.replicates.query("parameter == 'loc'").estimate.abs().max() < np.pi + 0.01


class OwnCauchy(Model):
    parameters = {"location": Real(0)}

    def sample(self, rng, theta, size):
        return theta.location + rng.standard_cauchy(size)

    def logpdf(self, data, theta):
        return -np.log(np.pi * (1 + (data.y - theta.location) ** 2))


def half_gap(y):
    return {"location": abs(y[0] - y[1]) / 2}


def midpoint(y):
    return {"location": y.mean()}


@pytest.mark.parametrize("model", ["cauchy", OwnCauchy])
def test_tied_maxima_favour_neither_a_side_nor_the_truth(model):
    methods = {"mle": "mle", "gap": half_gap, "middle": midpoint}
    fits = study(model=model, estimators=methods, n=2, replicates=1500).replicates
    found = fits.pivot(index="replicate", columns="estimator", values="estimate").query(
        "gap > 1.01"
    )
    offset = found.mle - found.middle
    np.testing.assert_allclose(offset.abs(), np.sqrt(found.gap**2 - 1), rtol=1e-4)
    assert_mean(offset > 0, 0.5)
    assert_mean(offset * found.middle > 0, 0.5)


class UnitWindow(Model):
    parameters = {"location": Real(0)}

    def sample(self, rng, theta, size):
        return rng.uniform(theta.location - 1, theta.location + 1, size)

    def logpdf(self, data, theta):
        return np.where(np.abs(data.y - theta.location) <= 1, -np.log(2), -np.inf)


@pytest.mark.parametrize(
    ("model", "middle"), [(Laplace, np.median), (UnitWindow, lambda y: (y.min() + y.max()) / 2)]
)
def test_a_level_top_gives_its_middle(model, middle):
    y = np.random.default_rng(1).uniform(-1, 1, 6)
    assert simstudy.fit(y=y, model=model).table.estimate[0] == pytest.approx(middle(y), abs=1e-8)


@pytest.mark.parametrize("origin", [20240301, 1_700_000_000])
@pytest.mark.parametrize("model", ["tobit", Regression, Logit])
def test_a_covariate_far_from_zero_has_the_slope_of_the_centred_one(model, origin):
    rng = np.random.default_rng(4)
    day = rng.integers(0, 30, 80)
    latent = 0.1 * (day - 12) + rng.normal(size=80)
    y = 1 * (latent > 0) if model is Logit else np.maximum(latent, 0)
    near, far = (simstudy.fit(y=y, x=x, model=model) for x in (day, day + origin))
    assert far.status == "converged"
    pd.testing.assert_frame_equal(far.table[1:], near.table[1:], rtol=1e-4)
    intercept, slope = near.table.estimate[:2]
    assert far.table.estimate[0] == pytest.approx(intercept - origin * slope)
    assert far.table.se[0] == pytest.approx(origin * near.table.se[1], rel=1e-4)


WEIBULL = "model=scipy", "model.distribution=weibull_min", "model.params={c:1.5,loc:0,scale:1}"


@pytest.mark.parametrize(
    ("family", "shape"), [("weibull_min", "c"), ("lognorm", "s"), ("gamma", "a")]
)
def test_a_likelihood_that_rises_for_ever_has_no_maximum(family, shape):
    y = 10 - np.random.default_rng(2).exponential(size=60)
    model = f"model.distribution={family}", f"model.params={{{shape}:1.5,loc:0,scale:1}}"
    assert simstudy.fit(y, "model=scipy", *model).status == "no_maximum"


@pytest.mark.parametrize(
    "overrides",
    [WEIBULL, ("model=scipy", "model.distribution=laplace", "model.params={loc:0,scale:1}")],
)
def test_every_route_obeys_the_limit_on_iterations(overrides):
    fits = study(*overrides, "estimator.max_iterations=2", n=41, replicates=20).replicates
    assert fits.iterations.max() == 2
    assert set(fits.status) == {"iteration_limit"}


def test_one_start_and_many_are_refused_together():
    with pytest.raises(simstudy.InputError, match="only start"):
        study("model=cauchy", "estimator.start=1", "estimator.starts=5")


def test_a_fit_names_the_higher_peak_that_it_sets_aside():
    y = [*stats.norm.ppf(np.linspace(0.02, 0.98, 40)), 4.0, 4.001, 4.002]
    assert "set aside a higher peak" in " ".join(
        str(simstudy.fit(y=y, model="free_mixture")).split()
    )
    allowed = simstudy.fit(y, "model=free_mixture", "model.collapse=1e-4")
    assert allowed.table.estimate[2] == pytest.approx(4.001)
    assert "set aside" not in str(allowed)


@pytest.mark.parametrize("method", ["em", "newton"])
def test_a_hopeless_start_is_named_as_the_cause(method):
    start = "estimator.start=[0.5,1e6,1e6,1,1]"
    found = simstudy.fit(NARROW, "model=free_mixture", f"estimator={method}", start)
    assert found.status == "converged" or "climb from estimator.start" in " ".join(
        str(found).split()
    )
    assert "covariate" not in str(found)
