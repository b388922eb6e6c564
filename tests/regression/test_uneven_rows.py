"""Data sets that differ in their rows share stacks, and get the fits that they get alone."""

from dataclasses import replace

import numpy as np
import pytest
from regressions import cells

from simstudy.design.describe import describe
from simstudy.engine.replicates import simulate
from simstudy.records import Replicates


def patients(rng, n):
    """Unsorted clinics of drawn sizes and number, with gaps, and a few data sets beyond help."""
    clinics = rng.integers(n, 2 * n)
    clinic = rng.permutation(np.arange(clinics).repeat(1 + rng.poisson(4, clinics)))
    x, effects = rng.normal(size=len(clinic)), rng.normal(size=clinics)
    y = x + effects[clinic] + rng.normal(size=len(x))
    x[rng.random(len(x)) < rng.choice([0.1, 1], p=[0.9, 0.1])] = np.nan
    return {
        "y": y,
        "x": x,
        "ill": y > 0,
        "t": np.ceil(3 * np.exp(-y / 2)),
        "died": rng.random(len(x)) < 0.8,
        "arm": rng.choice(["a", "b", "c"], len(x)),
        "clinic": np.char.add("no. ", clinic.astype(str)),
        "w": rng.integers(0, 3, len(x)),
        "v": rng.uniform(0.5, 2, len(x)),
        "effects": effects,
    }


ROBUST = {"cluster": "clinic"}
SMALL_SAMPLES = ["satterthwaite", "kenward_roger", "sandwich"]
ESTIMATORS = [
    ("ols", "y ~ x + arm", ["wald", "hc1", "hc3", "cr1", "cr2", "cr3"], ROBUST),
    ("ols", "y ~ x", ["wald", "hc2"], {"weights": "w"}),
    ("ols", "y ~ x + scale(v)", ["wald"], {}),
    ("cox", "t ~ x", ["wald", "profile", "cr1"], ROBUST | {"strata": "arm", "event": "died"}),
    ("mle", "ill ~ x", ["wald", "profile", "sandwich", "cr3"], ROBUST | {"family": "bernoulli"}),
    ("firth", "ill ~ x", ["wald"], {"family": "bernoulli"}),
    ("mle", "ill ~ x + (1 | clinic)", ["wald"], {"family": "bernoulli", "nodes": 1}),
    ("reml", "y ~ x + (1 | clinic)", [*SMALL_SAMPLES, "profile"], {"weights": "w"}),
    ("mle", "y ~ x + (1 + x | clinic)", SMALL_SAMPLES, {}),
    ("reml", "y ~ x", ["hartung_knapp", "sandwich"], {"variance": "v"}),
    ("paule_mandel", "y ~ x", ["wald"], {"variance": "v"}),
]


@pytest.mark.parametrize(("name", "formula", "kinds", "more"), ESTIMATORS)
def test_padding_changes_no_answer_and_the_cut_no_bit(name, formula, kinds, more):
    estimator = {"name": name, "formula": formula, "inference": kinds} | more
    [one] = cells(model=patients, n=10, estimands={"x": 1}, estimator=estimator)
    record = describe(one)
    assert record.uneven
    padded, alone = (simulate(one, own, 0, 12) for own in (record, replace(record, uneven=False)))
    parts = Replicates.join([simulate(one, record, *ends) for ends in ((0, 1), (1, 12))])
    assert 8 <= padded.has_estimate.sum() < 12
    for column, values in padded.columns.items():
        np.testing.assert_array_equal(values, parts.columns[column], column)
        if values.dtype.kind == "f":
            np.testing.assert_allclose(values, alone.columns[column], 1e-4, err_msg=column)
        elif column != "iterations":
            np.testing.assert_array_equal(values, alone.columns[column], column)
