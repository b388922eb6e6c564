"""`check_model` passes every built-in model, and names each kind of fault."""

import numpy as np
import pytest
import user_models
from engine import MODELS
from user_models import Weibull

from simstudy import Model, Positive, check_model
from simstudy.cli import main
from simstudy.models.mixture import Mixture

ELSEWHERE = {
    "binomial": {"trials": 3, "p": 0.9},
    "cauchy": {"location": -5, "scale": 0.01, "known": []},
    "censored_normal": {"theta": 3, "sigma": 2, "limit": 2, "known": []},
    "disequilibrium": {"mu_x": 1, "mu_y": -1, "sigma_x": 3},
    "free_mixture": {"weights": [0.2, 0.5, 0.3], "means": [5, -1, 9], "sds": [1, 2, 0.5]},
    "gamma": {"shape": 0.4, "rate": 1000},
    "mixture": {"mu0": 40, "mu1": 37, "weight": 0.85},
    "multinomial": {"p": [0.1, 0.2, 0.3, 0.4], "known": ["p1"]},
    "negative_binomial": {"mean": 200, "size": 0.7},
    "neyman_scott": {"sigma2": 0.1, "repeats": 4},
    "scipy": {"distribution": "betabinom", "params": {"n": 9, "a": 2, "b": 3}, "known": ["n"]},
    "tobit": {"beta": [-1, 2, 0.5], "sigma": 3, "known": ["beta2"]},
}


@pytest.mark.parametrize("name", MODELS)
def test_built_in_models_pass(name):
    check_model(name)


@pytest.mark.parametrize("name", ELSEWHERE)
def test_they_pass_at_other_values(name):
    check_model(name, **ELSEWHERE[name])


@pytest.mark.parametrize("name", ["Unnormalised", "ZeroInflated", "Laplace", "Logit"])
def test_users_models_pass(name):
    check_model(getattr(user_models, name))


class RateForScale(Weibull):
    def sample(self, rng, theta, size):
        return rng.weibull(theta.shape, size) / theta.scale


class MissingJacobian(Weibull):
    def logpdf(self, data, theta):
        return super().logpdf(data, theta) + np.log(theta.scale)


class WrongScore(Weibull):
    def score(self, data, theta):
        z = data.y / theta.scale
        by_shape = 1 / theta.shape + np.log(z) * (1 - z**theta.shape)
        return [by_shape, (z**theta.shape - 1) / theta.scale]  # lacks a factor


class WrongInformation(Weibull):
    def information(self, theta):
        return [[1.82 / theta.shape**2, 0], [0, (theta.shape / theta.scale) ** 2]]


class WrongMaximum(Weibull):
    def mle(self, data):
        return {"shape": 1, "scale": data.y.mean(axis=1)}


class GlobalRandomness(Weibull):
    def sample(self, rng, theta, size):
        return super().sample(np.random.default_rng(), theta, size)


class Summed(Weibull):
    def logpdf(self, data, theta):
        return super().logpdf(data, theta).sum(axis=1)


class WrongEdge(Model):
    parameters = {"top": Positive(2)}

    def sample(self, rng, theta, size):
        return theta.top * np.sqrt(rng.random(size))

    def logpdf(self, data, theta):
        return np.where((data.y > 0) & (data.y <= theta.top), -np.log(theta.top), -np.inf)


class HelperCalledScore(Weibull):
    def score(self, marks, weight):
        return marks * weight


class WrongStep(Mixture):
    def m_step(self, data, expected, known):
        return {"mu0": expected.mu0 * expected.count0 / data.y.shape[1], "mu1": expected.mu1}


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (RateForScale, "not the density of what `sample` draws"),
        (MissingJacobian, "not the density of what `sample` draws"),
        (WrongEdge, "distribution functions differ"),
        (WrongScore, "`score` differs"),
        (HelperCalledScore, "calls `score` as a formula; if it is a helper, rename it"),
        (WrongInformation, "`information` differs"),
        (WrongMaximum, "`mle` differs"),
        (GlobalRandomness, "draw from `rng` only"),
        (Summed, r"`logpdf` gave \(9,\)"),
    ],
)
def test_faults_are_named(model, named):
    with pytest.raises(AssertionError, match=named):
        check_model(model)


def test_a_wrong_m_step_is_named():
    with pytest.raises(AssertionError, match="`e_step` or `m_step` is wrong"):
        check_model(WrongStep, mu0=0, mu1=2, weight=0.3)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_runs_from_its_name_alone(name, tmp_path, capsys, recwarn):
    assert main([f"model={name}", "replicates=20", "report=false", f"out={tmp_path}"]) == 0
    assert (capsys.readouterr().err, recwarn.list) == ("", [])
