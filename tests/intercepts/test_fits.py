"""A random intercept in any family: its likelihood, awkward data, and studies."""

import numpy as np
import pandas as pd
import pytest
from regressions import cell, drawn, estimands, fitted, run
from scipy import integrate, stats

import simstudy
from simstudy import InputError, Model, Positive, Real
from simstudy.records import Status

NAMES = ["Intercept", "x", "sd_Intercept"]
GROUPED = {
    "formula": "y ~ x + (1 | g)",
    "groups": {"g": {"size": [1, 3, 8, 20]}},
    "beta": {"Intercept": -0.3, "x": 0.4},
    "random": {"g": {"sd": 0.7}},
}


class Rayleigh(Model):
    parameters = {"scale": Positive(1)}

    def sample(self, rng, theta, size):
        return rng.rayleigh(theta.scale, size)

    def logpdf(self, data, theta):
        return np.log(data.y / theta.scale**2) + self.logsf(data, theta)

    def logsf(self, data, theta):
        return -((data.y / theta.scale) ** 2) / 2


class Kinked(Model):
    parameters = {"mu": Real(0)}

    def sample(self, rng, theta, size):
        return rng.laplace(theta.mu, 1, size)

    def logpdf(self, data, theta):
        return -np.abs(data.y - theta.mu) - np.log(2)


class Untraced(Model):
    parameters = {"mu": Real(0), "sigma": Positive(1)}

    def sample(self, rng, theta, size):
        return rng.normal(theta.mu, theta.sigma, size)

    def logpdf(self, data, theta):
        return stats.norm.logpdf(data.y, theta.mu, theta.sigma) + 0 * np.sort(data.y)


def frame(n=12, **model):
    return pd.DataFrame({k: a[0] for k, a in drawn(cell(n, **GROUPED | model), 1).items()})


def test_a_users_censored_family_has_the_maximum_of_direct_quadrature():
    data = frame(8, family=Rayleigh, censoring={"at": 1.5})
    found = fitted(
        data, NAMES, family=Rayleigh, formula=GROUPED["formula"], event="event", nodes=40
    )
    z = np.linspace(-9, 9, 1801)

    def loglik(theta):
        total = 0
        for _, rows in data.groupby("g"):
            y, x, event = (rows[name].to_numpy()[:, None] for name in ("y", "x", "event"))
            law = stats.rayleigh(scale=np.exp(theta[0] + theta[1] * x + theta[2] * z))
            logs = np.where(event, law.logpdf(y), law.logsf(y)).sum(axis=0)
            total += np.log(integrate.trapezoid(np.exp(logs) * stats.norm.pdf(z), z))
        return total

    theta = found.estimate.to_numpy()
    assert found.attrs["loglik"] == pytest.approx(loglik(theta), abs=1e-6)
    for step in 1e-4 * np.eye(3):
        assert abs(loglik(theta + step) - loglik(theta - step)) / 2e-4 < 1e-4


@pytest.mark.parametrize("nodes", [1, 2, 15])
def test_the_derivatives_are_those_of_the_rule(nodes):
    one = cell(8, {"name": "mle", "nodes": nodes}, family="gamma", **GROUPED)
    data, likelihood = one.fitting.reader.prepared(drawn(one, 5)), one.likelihood
    theta = np.tile([0.1, 0.2, 0.8, 1.1], (5, 1))
    _, gradient, hessian = likelihood.derivatives(data, theta)
    for j, step in enumerate(1e-5 * np.eye(4)):
        up, down = (likelihood.derivatives(data, theta + way) for way in (step, -step))
        assert (up[0] - down[0]) / 2e-5 == pytest.approx(gradient[:, j], abs=1e-4)
        assert (up[1] - down[1]) / 2e-5 == pytest.approx(hessian[:, j], abs=1e-4)


def test_with_nothing_censored_it_is_the_linear_mixed_model():
    data = frame(family="normal").assign(event=1)
    keys = {"formula": GROUPED["formula"], "inference": ["profile"], "family": "normal"}
    joint = {"both": ["Intercept", "x"]}
    ours = fitted(data, [*NAMES, "sigma"], joint, event="event", nodes=1, **keys)
    linear = fitted(data.drop(columns="event"), [*NAMES, "sigma"], joint, **keys)
    for column in ("estimate", "low", "high", "p_value"):
        assert ours[column].to_numpy() == pytest.approx(linear[column], rel=1e-4, nan_ok=True)


@pytest.mark.parametrize(("nodes", "unit"), [(1, 1e-3), (15, 1e4)])
def test_a_density_without_a_trace_gives_the_linear_mixed_model(nodes, unit):
    data, names = frame(family="normal").eval(f"y = y * {unit}"), [*NAMES, "sigma"]
    keys = {"formula": GROUPED["formula"], "inference": ["profile"]}
    ours = fitted(data, names, family=Untraced, nodes=nodes, **keys)
    linear = fitted(data, names, family="normal", **keys)
    for column in ("estimate", "low", "high"):
        assert ours[column].to_numpy() == pytest.approx(linear[column], rel=1e-4)


def test_clusters_of_zeros_make_no_false_maximum():
    """Their integrands have flat tops, whose curvature says nothing of their width."""
    model = GROUPED | {"groups": {"g": {"size": 3}}, "random": {"g": {"sd": 1.5}}}
    fits = []
    for nodes in (15, 61):
        one = cell(12, {"name": "mle", "nodes": nodes}, family="zero_inflated_poisson", **model)
        with np.errstate(all="ignore"):
            data = one.fitting.reader.prepared(drawn(one, 300))
            fits.append(one.estimator.fit(one.likelihood, data).estimate)
    assert (np.abs(fits[0] - fits[1]) < 0.1 * fits[1].std(axis=0)).all()


def test_the_order_and_the_labels_change_nothing():
    data, keys = frame(family="poisson"), {"formula": GROUPED["formula"], "family": "poisson"}
    shuffled = data.assign(g=[f"site {7 * g % 12}" for g in data.g]).sample(frac=1, random_state=1)
    first, second = (fitted(own, NAMES, **keys)[["estimate", "se"]] for own in (data, shuffled))
    assert second.to_numpy() == pytest.approx(first.to_numpy(), rel=1e-8)


def test_at_an_sd_of_zero_the_coefficients_are_those_of_independent_rows():
    data = pd.DataFrame({"g": np.repeat(range(5), 4), "x": [0, 0, 1, 1] * 5, "y": [1, 2, 2, 5] * 5})
    data.loc[[0, 7], "y"] += 1
    keys = {"family": "poisson", "inference": ["wald", "profile", "cr1"], "cluster": "g"}
    found = fitted(data, NAMES, formula="y ~ x + (1 | g)", **keys)
    plain = fitted(data, NAMES[:2], formula="y ~ x", **keys)
    assert found.attrs["status"] is Status.BOUNDARY
    columns = ["estimate", "se", "low", "high", "cr1_high"]
    assert found[columns].to_numpy()[:2] == pytest.approx(plain[columns].to_numpy(), abs=1e-6)
    sd = found.loc["sd_Intercept"]
    assert (sd.estimate, sd.profile_low, sd.profile_p_value) == (0, 0, 1)
    assert 0 < sd.profile_high < 1


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"y": lambda data: 1 * (data.x > 0)}, Status.NO_MAXIMUM, "separation by x"),
        ({"y": lambda data: data.g % 2}, Status.NO_MAXIMUM, "both kinds"),
        ({"g": 1}, Status.SINGULAR, "one cluster"),
    ],
)
def test_data_without_an_estimate_say_why(change, status, message):
    data = frame(family="bernoulli").assign(**change)
    found = fitted(data, NAMES, formula=GROUPED["formula"], family="bernoulli")
    assert found.attrs["status"] is status
    assert message in found.attrs["message"]
    assert found.estimate.isna().all()


@pytest.mark.parametrize(
    ("estimator", "model", "message"),
    [
        ({}, {"formula": "y ~ x + (x | g)", "random": {}}, "random slopes.*function"),
        ({}, {"family": Kinked}, "smooth.*function"),
        ({"inference": ["rstar"]}, {}, "wald, profile, sandwich"),
        ({"formula": "y ~ x", "nodes": 3}, {}, "nodes would go unused"),
    ],
)
def test_what_it_cannot_fit_is_refused(estimator, model, message):
    with pytest.raises(InputError, match=message):
        cell(10, {"name": "mle"} | estimator, **GROUPED | {"family": "poisson"} | model)


def test_a_study_meets_its_theory_and_no_fit_depends_on_its_batch():
    one, count = cell(120, family="poisson", **GROUPED), 500
    fits, theory = run(one, count), estimands(one).values()
    assert (fits.status == Status.CONVERGED).all()
    variances = np.array([estimand.variance for estimand in theory])
    assert fits.estimate.var(axis=0) == pytest.approx(variances, rel=4 * np.sqrt(2 / count))
    assert (np.abs(fits.linear_error.mean(axis=0)) < 4 * np.sqrt(variances / count)).all()
    assert (run(one, 3).estimate == fits.estimate[:3]).all()


def test_fit_tests_an_sd_of_zero_only_by_the_likelihood_ratio():
    data, keys = frame(family="poisson"), {"family": "poisson"}
    found = simstudy.fit(data, formula=GROUPED["formula"], **keys)
    ratio = 2 * (found.loglik - simstudy.fit(data, formula="y ~ x", **keys).loglik)
    sd = found.table.iloc[-1]
    assert np.isnan(sd.wald_p_value)
    assert sd.profile_p_value == pytest.approx(stats.chi2.sf(ratio, 1) / 2, rel=1e-5)


def test_robust_errors_take_the_groups_as_clusters():
    data, keys = frame(family="poisson"), {"formula": GROUPED["formula"], "family": "poisson"}
    found = fitted(data, NAMES, inference=["cr0", "cr3"], **keys)
    left_out = np.array([fitted(data[data.g != g], NAMES, **keys).estimate for g in range(12)])
    jackknife = np.sqrt(11 / 12 * ((left_out - found.estimate.to_numpy()) ** 2).sum(axis=0))
    for kind, se in (("cr0", found.sandwich_se.to_numpy()), ("cr3", jackknife)):
        reach = (found[f"{kind}_high"] - found.estimate).to_numpy()
        assert reach == pytest.approx(stats.t.ppf(0.975, 11) * se, rel=1e-5)
    with pytest.raises(InputError, match="their groups, g"):
        fitted(data.assign(region=data.g // 2), NAMES, cluster="region", **keys)


def test_fit_says_when_more_nodes_would_move_an_estimate():
    data = frame(60, family="bernoulli", random={"g": {"sd": 4}})
    keys = {"formula": GROUPED["formula"], "family": "bernoulli", "inference": ["wald"]}
    coarse, fine = (simstudy.fit(data, estimator={"nodes": k}, **keys) for k in (1, 60))
    assert ((coarse.table.estimate - fine.table.estimate).abs() / fine.table.se).max() > 0.1
    assert "too coarse" in str(coarse)
    assert "too coarse" not in str(fine)
