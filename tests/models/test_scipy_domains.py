"""SciPy has no public list of its families' domains, so these pin the private one that we read."""

import math

import numpy as np
import pytest
from scipy import stats

import simstudy
from simstudy.arrays import Named


@pytest.mark.parametrize(
    ("name", "params", "domains"),
    [
        ("gamma", {"a": 2, "scale": 1}, {"a": (0, math.inf, False), "scale": (0, math.inf, False)}),
        ("norm", {"loc": 0}, {"loc": (-math.inf, math.inf, False)}),
        ("binom", {"n": 5, "p": 0.5}, {"n": (0, math.inf, True), "p": (0, 1, False)}),
    ],
)
def test_domains_are_the_textbook_ones(name, params, domains):
    known = [key for key, (_, _, whole) in domains.items() if whole]
    model = simstudy.scenario("scipy", distribution=name, params=params, known=known).model
    assert {key: (d.low, d.high, d.whole) for key, d in model.parameters.items()} == domains


@pytest.mark.parametrize("name", ["beta", "burr12", "hypergeom", "t", "truncnorm", "zipf"])
def test_a_family_asks_for_the_shapes_that_scipy_documents(name):
    wanted = ", ".join(f"{shape}: …" for shape in getattr(stats, name).shapes.split(", "))
    with pytest.raises(simstudy.InputError, match=wanted):
        simstudy.scenario("scipy", distribution=name, params={})


@pytest.mark.parametrize(
    ("name", "shape"), [("wrapcauchy", {"c": 0.4}), ("vonmises_line", {"kappa": 1})]
)
def test_a_family_that_scipy_wraps_is_drawn_where_its_density_lies(name, shape):
    params = shape | {"loc": 2, "scale": 3}
    truth = simstudy.scenario("scipy", distribution=name, params=params)
    y = truth.sample(np.random.default_rng(0), (1, 5000)).y[0]
    assert stats.kstest(y, getattr(stats, name)(**params).cdf).pvalue > 0.001


def test_a_law_of_angles_has_no_scale():
    with pytest.raises(simstudy.InputError, match="period is 2π"):
        simstudy.scenario("scipy", distribution="vonmises", params={"kappa": 1, "scale": 2})


def test_data_outside_the_support_are_impossible_not_an_error():
    params = {"u": 0, "s": 1, "a": 3, "b": 2, "loc": 1}
    model = simstudy.scenario("scipy", distribution="dpareto_lognorm", params=params).model
    theta = Named(**{key: np.full((1, 1), float(value)) for key, value in params.items()})
    found = model.logpdf(Named(y=np.array([[0.5, 2, 3]])), theta)
    assert found[0] == pytest.approx(stats.dpareto_lognorm(**params).logpdf([0.5, 2, 3]))
