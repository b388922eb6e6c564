"""Which factors matter, in grids whose dependence is known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from synthetic_results import Results, method

from simstudy.analysis.factors import _analysed, factors_of
from simstudy.analysis.standings import Standings
from simstudy.report.factors import statements
from simstudy.study import Study

LEVELS = (-1, 0, 1)


def factors(bias, seed=0, settings=None):
    """Three methods that see the same errors, by measure."""
    rng, pairs = np.random.default_rng(seed), []
    for a, b, c in settings or product(LEVELS, repeat=3):
        errors, keys = rng.standard_normal(400), {"model.a": a, "model.b": b, "model.c": c}
        pairs += [method(name, keys, estimate=errors + bias(a, b, name)) for name in "xyz"]
    return {own.measure: own for own in factors_of(Standings(Study(Results(pairs)).analysis))}


def test_shares_are_those_of_the_variance():
    """2a has the variance 8/3, and 2b·a has 16/9: so 60% and 40%."""
    found = factors(lambda a, b, name: 2 * a + 2 * a * b)["bias"]
    shares = {frozenset(term): share for term, share in found.shares.items()}
    expected = {frozenset(["model.a"]): 0.6, frozenset(["model.a", "model.b"]): 0.4}
    assert shares == pytest.approx(expected, abs=0.02)
    [said] = statements([found], 1)
    first, second = (f"{share:.0%}" for share in found.shares.values())
    assert said.text == f"Bias depends on a ({first} of its variation) and a × b ({second})."
    assert "depends little on method and c." in said.detail


def test_the_method_is_a_factor():
    assert factors(lambda a, b, name: name == "z")["bias"].ranked == ["method"]


@pytest.mark.parametrize("seed", range(8))
def test_errors_that_methods_share_are_no_effect(seed):
    found = factors(lambda a, b, name: 0, seed)["bias"]
    assert found.shares == {}
    assert not found.varies


def test_unequal_errors_are_no_effect():
    """Nearly all the noise lies in a few groups, whose squares then have few degrees of freedom."""
    rng, found = np.random.default_rng(0), 0
    levels = pd.DataFrame(product(range(8), range(8), range(2)), columns=[*"abc"], dtype=object)
    mcse = np.where((levels.a == 0) & (levels.b < 2), 10, 1)
    for _ in range(200):
        found += bool(_analysed("x", "bias", levels, rng.normal(0, mcse), mcse).shares)
    assert found <= 5  # six terms at 0.1% each expect 1.2


def test_a_key_that_moves_with_another_gets_no_share_of_its_own():
    settings = [(a, b, a if a < 5 else 0) for a in range(6) for b in LEVELS]
    assert factors(lambda a, b, name: a, settings=settings)["bias"].ranked == ["model.a"]


def test_a_small_study_needs_no_such_summary():
    assert not factors(lambda a, b, name: a, settings=list(product(LEVELS, LEVELS, [0])))
