"""Fits with a random intercept, beside those of lme4's glmer."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from regressions import cell, fitted

from simstudy.records import Status

FROM_R = json.loads(Path(__file__).with_name("from_r.json").read_text())
NAMES = ["Intercept", "trt", "x", "sd_Intercept"]
MODELS = {
    "bernoulli": {"formula": "yes ~ trt + x + (1 | g)"},
    "binomial": {"formula": "hits ~ trt + x + (1 | g)", "trials": "m"},
    "poisson": {"formula": "count ~ trt + x + offset(log(m)) + (1 | g)"},
}


@pytest.mark.parametrize("nodes", [1, 15])
@pytest.mark.parametrize("family", MODELS)
def test_a_fit_agrees_with_glmer(family, nodes):
    theirs = FROM_R["fits"][family][str(nodes)]
    kinds = ["wald", "profile"] if theirs["profile"] else ["wald"]
    data = pd.DataFrame(FROM_R["large"])
    ours = fitted(data, NAMES, family=family, nodes=nodes, inference=kinds, **MODELS[family])
    assert ours.attrs["status"] is Status.CONVERGED
    assert ours.attrs["loglik"] == pytest.approx(theirs["loglik"], abs=1e-6)
    assert ours.estimate.to_numpy() == pytest.approx(theirs["estimate"], abs=1e-5)
    assert ours.se.to_numpy() == pytest.approx(theirs["se"], rel=1e-4)
    if theirs["profile"]:  # lme4 interpolates its limits
        limits = ours[["profile_low", "profile_high"]].to_numpy()
        assert limits == pytest.approx(np.array(theirs["profile"]), abs=1e-3)


def against_glmer(from_r):
    """Our status for each of the small data sets, and how much higher our maximum is."""
    statuses, gains = [], []
    for (family, nodes), own in pd.DataFrame(from_r["many"]).groupby(["family", "nodes"]):
        one = cell(
            10,
            {"name": "mle", "nodes": int(nodes)},
            family=family,
            formula="y ~ trt + x + (1 | g)",
            groups={"g": {"size": 5}},
            covariates={"trt": {"name": "norm"}, "x": {"name": "norm"}},
        )
        columns = {name: np.tile(a, (len(own), 1)) for name, a in from_r["small"].items()}
        data = one.fitting.reader.prepared(columns | {"y": np.array(own.y.tolist())})
        with np.errstate(all="ignore"):
            fits = one.estimator.fit(one.likelihood, data)
        statuses += fits.status.tolist()
        gains += (fits.loglik - own.loglik).tolist()
    return np.array(statuses), np.array(gains)


def test_the_maximum_is_never_lower_than_glmers():
    statuses, gains = against_glmer(FROM_R)
    assert set(statuses) == {Status.CONVERGED, Status.BOUNDARY}
    assert len(statuses) > 1000
    assert (statuses == Status.BOUNDARY).sum() > 400
    assert gains.min() > -1e-8
    assert np.median(gains) < 1e-6
