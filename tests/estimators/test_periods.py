"""A free frequency or period, against least squares at every frequency of a fine grid."""

import numpy as np
import pytest
from engine import cell, scenario
from scipy import special, stats

from simstudy import Interval, Model, Positive, Real
from simstudy.arrays import Named
from simstudy.engine.blocks import draw
from simstudy.records import Status

SETS = 30


class Tone(Model):
    parameters = {
        "level": Real(80),
        "amplitude": Positive(3),
        "frequency": Positive(0.13),
        "phase": Real(2.5),
        "sd": Positive(2),
    }

    def times(self, rng, size):
        return np.broadcast_to(np.arange(size[1]), size)

    def angle(self, x, theta):
        return 2 * np.pi * theta.frequency * x + theta.phase

    def mean(self, x, theta):
        return theta.level + theta.amplitude * np.cos(self.angle(x, theta))

    def sample(self, rng, theta, size):
        x = self.times(rng, size)
        return {"y": rng.normal(self.mean(x, theta), theta.sd), "x": x}

    def logpdf(self, data, theta):
        return stats.norm.logpdf(data.y, self.mean(data.x, theta), theta.sd)


class Years(Tone):
    parameters = {
        "level": Real(80),
        "amplitude": Real(50),
        "period": Positive(11),
        "crest": Real(1958),
        "sd": Positive(25),
    }

    def times(self, rng, size):
        return rng.uniform(1900, 2000, size)

    def angle(self, x, theta):
        return 2 * np.pi * (x - theta.crest) / theta.period


class Turn(Tone):
    parameters = Tone.parameters | {"frequency": Positive(0.009), "phase": Interval(0, 7, 6)}


class Outbreaks(Model):
    parameters = {"swing": Real(2), "speed": Positive(0.8)}

    def chance(self, x, theta):
        return special.expit(theta.swing * np.sin(theta.speed * x))

    def sample(self, rng, theta, size):
        x = rng.uniform(0, 60, size)
        return {"y": rng.random(size) < self.chance(x, theta), "x": x}

    def logpdf(self, data, theta):
        return stats.bernoulli.logpmf(data.y, self.chance(data.x, theta))


def fitted(model, n):
    one = cell(scenario(model), n, SETS)
    data = draw(one, 0, SETS)
    with np.errstate(all="ignore"):
        return data, one.estimator.fit(one.likelihood, data)


def highest_on_a_grid(x, y):
    angles = np.outer(np.linspace(0.02, 3.1, 1500), x)
    basis = np.linalg.qr(np.stack([np.ones_like(angles), np.cos(angles), np.sin(angles)], 2)).Q
    variance = (y @ y - ((y @ basis) ** 2).sum(axis=1).max()) / len(y)
    return -len(y) / 2 * (np.log(2 * np.pi * variance) + 1)


@pytest.mark.parametrize("model", [Tone, Years, Turn])
def test_no_frequency_fits_better(model):
    data, fits = fitted(model, 100)
    on_grid = [highest_on_a_grid(x, y) for x, y in zip(data.x, data.y, strict=True)]
    assert (fits.loglik > np.array(on_grid) - 1e-6).all()


def test_of_an_even_design_s_aliases_the_slowest_is_reported():
    assert fitted(Tone, 100)[1].estimate[:, 2] == pytest.approx(0.13, abs=0.005)


def test_a_cycle_is_found_in_a_binary_response():
    assert fitted(Outbreaks, 200)[1].estimate[:, 1] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("n", [1, 2, 20])
def test_times_that_are_all_alike_give_no_frequency(n):
    one = cell(scenario(Tone), 20, 1)
    data = Named(y=np.random.default_rng(0).normal(80, 2, (1, n)), x=np.full((1, n), 5))
    with np.errstate(all="ignore"):
        assert one.estimator.fit(one.likelihood, data).status[0] != Status.CONVERGED
