"""What a regression draws, and whole studies of one."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from engine import assert_mean
from regressions import cell, cells, drawn, estimands, run
from scipy import stats

import simstudy
from simstudy.models.composed.normals import Pinned, standard_normals
from simstudy.numerics.shuffles import shuffles

FAMILY = """
from itertools import product

import numpy as np
from simstudy import Model, Positive

class Ageing(Model):
    parameters = {"rate": Positive(1), "beta": Positive(1)}

    def sample(self, rng, theta, size):
        return (rng.exponential(size=size) / theta.rate) ** (1 / theta.beta)

    def logpdf(self, data, theta):
        hazard = theta.rate * theta.beta * data.y ** (theta.beta - 1)
        return np.log(hazard) + self.logsf(data, theta)

    def logsf(self, data, theta):
        return -theta.rate * data.y**theta.beta
"""
QUIET = {"report": False, "jobs": 1}


def test_a_fixed_design_has_the_released_bits_and_so_the_released_responses():
    draws = standard_normals(Pinned(np.random.SFC64(1)), (100_000,))
    assert draws.view(np.int64).sum() == 3754363828209198537
    covariates = {"a": {"name": "arms", "shares": [0.5, 0.5]}, "x": {"name": "norm", "columns": 2}}
    model = {"formula": "y ~ a + x0 + x1", "covariates": covariates, "beta": {"x0": 0.2}}
    one = cell(21, "ols", {"seed": 7}, family="poisson", fixed=True, **model)
    assert run(one, 1).estimate[0, :2] == pytest.approx([0.40016254287186287, 1.0422674270325196])


def test_a_predictor_without_an_intercept_fits_as_one_with_it():
    model = {"formula": "y ~ x", "formulas": {"sigma": "~ 0 + a"}}
    covariates = {"x": "norm", "a": {"name": "arms", "shares": [0.5, 0.5], "levels": ["p", "q"]}}
    own = {"name": "mle", "formulas": model.pop("formulas")}
    usual = own | {"formulas": {"sigma": "~ a"}}
    fits = [run(cell(40, each, covariates=covariates, **model), 20) for each in (own, usual)]
    assert fits[0].loglik == pytest.approx(fits[1].loglik)


@pytest.mark.loops("models.composed.normals")
def test_normal_draws_are_the_quantiles_of_numpys_uniform_ones():
    for kind, size in product(
        [np.random.SFC64, np.random.PCG64], [(3, 900), (1,), (0, 2), (1, 513)]
    ):
        ours, numpys = (np.random.Generator(kind(1)) for _ in range(2))
        assert ours.integers(9, dtype=np.int32) == numpys.integers(9, dtype=np.int32)
        assert np.allclose(standard_normals(ours, size), stats.norm.ppf(numpys.random(size)), 1e-11)
        assert ours.random() == numpys.random()
        pinned = standard_normals(Pinned(ours.bit_generator), size)
        assert np.allclose(pinned, stats.norm.ppf(numpys.random(size)), 1e-11)


@pytest.mark.parametrize("step", [0, 2**13, 2**17, int(0.075 * 2**53), 2**52 - 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_normal_draws_at_the_ends_of_each_range(step, sign):
    source = np.random.SFC64(1)
    state = source.state
    state["state"]["state"][:] = (step if sign > 0 else 2**53 - 1 - step) << 11, 0, 0, 0
    source.state = state
    (draw,) = standard_normals(np.random.Generator(source), (1,))
    assert draw == pytest.approx(sign * stats.norm.ppf((step + 0.5) / 2**53), rel=1e-14, abs=0)


@pytest.mark.loops("numerics.shuffles")
def test_shuffles_are_numpys():
    ours, numpys = (np.random.Generator(np.random.SFC64(1)) for _ in range(2))
    for size in ((3, 200), (1,), (2, 1), (0, 2), (5, 2), (2, 3, 17), (2, 256), (1, 257)):
        values = np.arange(size[-1])
        expected = numpys.permuted(np.broadcast_to(values, size), axis=-1, out=np.empty(size, int))
        assert np.array_equal(shuffles(ours, values, size), expected)
        assert ours.integers(99, dtype=np.int32) == numpys.integers(99, dtype=np.int32)


@pytest.mark.loops("models.composed.predicted")
def test_a_drawn_response_has_the_mean_of_its_formula():
    covariates = {"g": {"name": "arms", "levels": ["a", "b"]}, "k": {"name": "poisson", "mu": 3}}
    beta = {"Intercept": 2, "g[T.b]": -1, "k": 0.5, "g[T.b]:k": 3}
    for n in (1, 9):
        model = {"formula": "y ~ g * k + offset(2 * k)", "covariates": covariates, "beta": beta}
        y, g, k = drawn(cell(n, "ols", sigma=1e-12, **model), 3).values()
        assert y == pytest.approx(2 + 2.5 * k + (g == "b") * (3 * k - 1))


def test_covariates_follow_their_laws():
    covariates = {
        "g": {"name": "arms", "shares": [0.3, 0.7], "levels": ["old", "new"]},
        "x": {"name": "expon", "scale": 2, "columns": 2, "correlation": 0.6},
    }
    one = cell(50, formula="y ~ g + x0:x1", covariates=covariates, beta={"x1:x0": 1})
    data = drawn(one, 200)
    assert list(estimands(one)) == ["Intercept", "g[T.old]", "x0:x1", "sigma"]
    assert ((data["g"] == "old").sum(axis=1) == 15).all()
    assert_mean(data["g"][:, :3] == "old", 0.3)
    z = stats.norm.ppf(stats.expon.cdf([data["x0"].ravel(), data["x1"].ravel()], scale=2))
    assert_mean(np.column_stack([*z, *z**2, z[0] * z[1]]), [0, 0, 1, 1, 0.6])
    assert_mean((data["y"] - data["x0"] * data["x1"]).ravel() ** 2, 1)


@pytest.mark.parametrize(
    ("family", "mean"), [("bernoulli", 0.1), ("weibull", 300), ("normal", -40)]
)
def test_the_mean_and_the_share_censored_are_met(family, mean):
    assert_mean(drawn(cell(family=family, mean=mean, beta={"x": 0.8}), 2000)["y"].ravel(), mean)
    if family == "weibull":
        one = cell(family=family, mean=mean, beta={"x": 0.8}, censoring={"share": 0.3})
        assert_mean(drawn(one, 2000)["event"].ravel(), 0.7)


def test_a_key_need_suit_only_one_family_of_a_sweep():
    found = cells("model=regression", "model.family=weibull,exponential", "model.shape=2", "n=9")
    assert [one.scenario.truth.get("shape") for one in found] == [2, None]


def test_a_users_family_is_censored_and_stored_like_a_built_in_one(tmp_path):
    (tmp_path / "my.py").write_text(FAMILY)
    family = f"{tmp_path / 'my.py'}:Ageing"
    model = {"name": "regression", "family": family, "params": {"beta": 1.5}, "beta": {"x": 0.5}}
    model |= {"censoring": {"at": 1.2}}
    estimators = {"own": "mle", "ours": {"name": "mle", "family": "weibull"}}
    out = tmp_path / "study"
    simstudy.run(model=model, estimators=estimators, n=80, replicates=20, out=out, **QUIET)
    (tmp_path / "my.py").unlink()
    study = simstudy.resume(out, replicates=30, trust_code=True, **QUIET)
    fits = study.replicates.pivot(index=["parameter", "replicate"], columns="estimator")
    for column in ("estimate", "se"):
        assert list(fits[column, "own"]["x"]) == pytest.approx(
            list(fits[column, "ours"]["x"]), 1e-6
        )
        assert list(fits[column, "own"]["beta"]) == pytest.approx(
            list(fits[column, "ours"]["shape"]), 1e-6
        )


def test_a_design_is_read_from_a_spreadsheet_by_name_and_kept(tmp_path):
    rows = [
        f"{i};{'Yes' if i % 3 else 'No'};{'ABC'[i % 4 % 3]};{i * i / 10:.1f}" for i in range(20)
    ]
    rows[4] = "4;Yes;A;"
    (tmp_path / "d.csv").write_text("\n".join(["id;smoker;site;age", *rows]).replace(".", ","))

    def means(data):
        assert set(data.site) == set("ABC")
        assert data.trt.sum() in (9, 10)
        return {"age": data.age.mean()}

    model = {"name": "regression", "formula": "y ~ trt + site + age", "covariates": {"trt": "arms"}}
    keys = {"design": tmp_path / "d.csv", "estimator": ["mle", means], "out": tmp_path / "study"}
    simstudy.run(model=model, replicates=3, **keys, **QUIET)
    (tmp_path / "d.csv").unlink()
    study = simstudy.resume(tmp_path / "study", replicates=5, objects=[means], **QUIET)
    fits = study.replicates
    assert (set(fits.n), set(fits.status)) == ({19}, {"converged"})
    assert list(fits[fits.estimator == "means"].estimate) == pytest.approx([245.4 / 19] * 5)
    assert "leaves out the 1 of 20 rows" in " ".join(str(study).split())


def test_a_parameter_without_a_finite_limit_is_left_out(tmp_path):
    overrides = ["model=regression", "model.family=poisson", "estimator.family=negative_binomial"]
    study = simstudy.run(*overrides, n=40, replicates=50, out=tmp_path, **QUIET)
    assert set(study.replicates.parameter) == {"Intercept", "x"}


def test_how_the_work_is_cut_changes_no_bit():
    rare = {"g": {"name": "categorical", "levels": ["a", "b"], "shares": [0.9, 0.1]}, "x": "norm"}
    one = cell(20, family="negative_binomial", formula="y ~ g + x", covariates=rare)
    whole, first = run(one, 60), run(one, 7)
    assert len(set(whole.status)) == 4
    pd.testing.assert_frame_equal(
        pd.DataFrame(whole.se[:7]), pd.DataFrame(first.se), check_exact=True
    )


@pytest.mark.parametrize(
    ("overrides", "phrases"),
    [
        (
            ["model.family=bernoulli", "model.beta.a=2", "model.mean=0.1", "n=30"],
            ["the responses are separated", "about 3 events, only 1.5 for each coefficient"],
        ),
        (
            ["model.family=weibull", "model.beta.a=1", "model.censoring.share=0.9", "n=100"],
            ["censoring is heavy: it hides 90% of responses, leaving about 10 events"],
        ),
        (
            ["model.formula=y ~ a + b + I(2*b)", "estimator=ols", "n=6"],
            ["all 1,500 fits have no estimate of some parameter"],
        ),
        (
            ["model.family=bernoulli", "model.beta={a:1,b:2}", "estimator.formula=y ~ a", "n=500"],
            ["because the fit leaves out b, so that its estimates of a tend to 0.6"],
        ),
    ],
)
def test_a_verdict_names_the_cause(overrides, phrases, tmp_path):
    overrides = ["model=regression", "model.formula=y ~ a + b", *overrides]
    said = " ".join(str(simstudy.run(*overrides, replicates=1500, out=tmp_path, **QUIET)).split())
    assert [phrase for phrase in phrases if phrase not in said] == []
