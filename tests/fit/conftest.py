import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def spending():
    """A small Tobit data set, with covariates that are far from standard."""
    rng = np.random.default_rng(7)
    year, income = rng.integers(2008, 2015, 30), rng.lognormal(10, 0.4, 30).round()
    latent = 2 * (year - 2011) + (income - 24_000) / 2_000 + rng.normal(0, 6, 30)
    return pd.DataFrame({"spent": np.maximum(latent, 0), "year": year, "income": income})


@pytest.fixture
def own_models(tmp_path):
    (tmp_path / "own.py").write_text(OWN_MODELS)


OWN_MODELS = """
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from simstudy import Model, Positive, Real


class Waiting(Model):
    parameters = {"rate": Positive()}

    def sample(self, rng, theta, size):
        return rng.exponential(1 / theta.rate, size)

    def logpdf(self, data, theta):
        return np.log(theta.rate) - theta.rate * data.y


class Slipped(Waiting):
    def sample(self, rng, theta, size):
        return rng.exponential(theta.rate**2 + 1, size)


@dataclass(frozen=True)
class Trial(Model):
    end: float = 3.0
    parameters = {"rate": Positive(1)}

    def sample(self, rng, theta, size):
        time = rng.exponential(1 / theta.rate, size)
        return {"y": np.minimum(time, self.end), "event": time < self.end}

    def logpdf(self, data, theta):
        return data.event * np.log(theta.rate) - theta.rate * data.y


class Dropout(Trial):
    def sample(self, rng, theta, size):
        time, end = rng.exponential(1 / theta.rate, size), rng.exponential(self.end, size)
        return {"y": np.minimum(time, end), "event": time < end}


class Logit(Model):
    parameters = {"a": Real(0), "b": Real(1)}

    def sample(self, rng, theta, size):
        x = rng.normal(size=size)
        return {"y": rng.random(size) < expit(theta.a + theta.b * x), "x": x}

    def logpdf(self, data, theta):
        return log_expit(np.where(data.y, 1, -1) * (theta.a + theta.b * data.x))


class Exposure(Model):
    parameters = {"rate": Positive(1)}
    design = ("t1",)

    def sample(self, rng, theta, size):
        t1 = rng.uniform(1, 2, size)
        return {"y": rng.poisson(theta.rate * t1), "t1": t1}

    def sample_given(self, rng, theta, design):
        return {"y": rng.poisson(theta.rate * design.t1)}

    def logpdf(self, data, theta):
        from scipy.stats import poisson

        return poisson.logpmf(data.y, theta.rate * data.t1)


def median(y):
    return {"mu": np.median(y)}, {"mu": 0.5}


def resampled(y, rng):
    if y[0] > 1:
        raise ValueError("too large")
    return {"mu": rng.choice(y, len(y)).mean()}
"""
