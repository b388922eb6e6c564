"""SciPy has no public list of its families' domains, so these pin the private one that we read."""

import math

import pytest
from scipy import stats

import simstudy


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
