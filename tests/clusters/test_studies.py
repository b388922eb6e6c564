"""Grouped designs: their data, and their theory beside exact values and simulation."""

import numpy as np
import pandas as pd
import pytest
from regressions import cell, cells, drawn, estimands, run

import simstudy
from simstudy import InputError
from simstudy.arrays import Named
from simstudy.design.describe import describe
from simstudy.engine.replicates import simulate
from simstudy.generators.streams import stream
from simstudy.records import Replicates

TRIAL = {
    "formula": "y ~ trt + time + (1 + time | clinic)",
    "groups": {"clinic": {"size": 6}},
    "covariates": {"trt": {"name": "arms", "per": "clinic"}, "time": {"name": "sequence"}},
    "beta": {"trt": 0.3},
    "random": {"clinic": {"sd": [0.8, 0.4], "correlation": -0.3}},
}
INTERCEPT = TRIAL | {"formula": "y ~ trt + (1 | clinic)", "random": {"clinic": {"sd": 0.5}}}
POISSON = {"groups": {"clinic": {"size": {"name": "poisson", "mu": 3}}}}


def frames(one, count):
    batches = one.generator.batches(one.seed, one.n, range(count), count, one.guard())
    return [data.frame() for batch in batches for _, data in batch.each()]


def test_a_cluster_has_the_covariance_of_its_effects():
    data = drawn(cell(4, **TRIAL), 5000)
    errors = (data["y"] - 0.3 * data["trt"]).reshape(-1, 6)
    z = np.column_stack([np.ones(6), np.arange(6)])
    exact = z @ [[0.64, -0.096], [-0.096, 0.16]] @ z.T + np.eye(6)
    mcse = np.sqrt((np.outer(exact.diagonal(), exact.diagonal()) + exact**2) / len(errors))
    assert (np.abs(np.cov(errors.T) - exact) < 4 * mcse).all()


def test_listed_sizes_recur_and_arms_are_exact_among_clusters():
    for frame in frames(cell(8, **TRIAL | {"groups": {"clinic": {"size": [1, 5, 2]}}}), 5):
        groups = frame.groupby("clinic")
        assert groups.size().tolist() == [1, 5, 2, 1, 5, 2, 1, 5]
        assert sorted(groups.trt.mean()) == [0] * 4 + [1] * 4
        assert (frame.time == groups.cumcount()).all()


def test_each_data_set_draws_its_sizes_and_no_cluster_is_empty():
    sizes = np.array([f.groupby("clinic").size() for f in frames(cell(10, **TRIAL | POISSON), 300)])
    assert sizes.shape == (300, 10)
    assert sizes.mean() == pytest.approx(3 / -np.expm1(-3), abs=4 * sizes.std() / sizes.size**0.5)
    assert len(np.unique(sizes, axis=0)) == 300


def test_the_mean_allows_for_the_effects_in_any_family():
    means = drawn(cell(50, "ols", **TRIAL, family="bernoulli", mean=0.2), 1000)["y"].mean(axis=1)
    assert means.mean() == pytest.approx(0.2, abs=4 * means.std() / 1000**0.5)


def test_a_design_gives_the_groups(tmp_path):
    pd.DataFrame({"g": list("bababcc"), "x": range(7)}).to_csv(
        path := tmp_path / "d.csv", index=False
    )
    model = {"name": "regression", "formula": "y ~ x + (1 | g)"}
    [own] = cells(model=model, design=str(path))
    [more] = cells(model=model, design=str(path), n=4)
    assert (own.n, own.keys["estimator"]) == (3, "reml")
    assert frames(more, 1)[0].groupby("g").x.sum().tolist() == [6, 4, 11, 6]


@pytest.mark.parametrize("model", [TRIAL | POISSON, INTERCEPT])
def test_how_the_work_is_cut_changes_no_bit(model):
    one = cell(6, {"name": "reml", "inference": ["satterthwaite", "kenward_roger"]}, **model)
    record = describe(one)
    whole = simulate(one, record, 0, 12)
    parts = Replicates.join([simulate(one, record, *ends) for ends in ((0, 1), (1, 5), (5, 12))])
    for name, values in whole.columns.items():
        np.testing.assert_array_equal(values, parts.columns[name], name)


def test_the_information_is_that_of_a_cluster():
    found, total = estimands(cell(40, "reml", **INTERCEPT)), 1 + 6 * 0.25
    assert found["trt"].variance == pytest.approx(4 * total / (6 * 40))
    assert found["sigma"].variance == pytest.approx(1 / (2 * 5 * 40))
    of_square = 2 / (36 * 40) * (total**2 + 1 / 5)
    assert found["sd_Intercept"].variance == pytest.approx(of_square / (4 * 0.25))


@pytest.mark.parametrize("estimator", ["ols", {"name": "mle", "formula": "y ~ trt"}])
def test_ignoring_the_clusters_costs_the_design_effect(estimator):
    trt = estimands(cell(40, estimator, **INTERCEPT))["trt"]
    assert (trt.target, trt.tends_to) == (0.3, None)
    assert trt.variance == pytest.approx(4 * 2.5 / 240, abs=4 * trt.variance_mcse)
    assert trt.variance / trt.model_variance == pytest.approx(1 + 5 * 0.2, rel=0.04)


def test_the_score_has_the_information_as_its_variance():
    one = cell(60, "mle", **TRIAL)
    fits, variances = run(one, 1500), np.array([e.variance for e in estimands(one).values()])
    standard = fits.linear_error / np.sqrt(variances)
    for power, expected in ((1, 0), (2, 1)):
        mcse = (standard**power).std(axis=0) / 1500**0.5
        assert (np.abs((standard**power).mean(axis=0) - expected) < 4 * mcse).all()
    assert all(
        np.corrcoef(a, b)[0, 1] > 0.9 for a, b in zip(standard.T, fits.estimate.T, strict=True)
    )


def test_a_missing_slope_has_the_sandwich_as_its_law():
    one = cell(150, {"name": "reml", "formula": "y ~ trt + time + (1 | clinic)"}, **TRIAL)
    found, variances = estimands(one), run(one, 1000).estimate.var(axis=0)
    assert found["sigma"].target == pytest.approx(
        (1 + 0.16 * 3.5) ** 0.5, abs=4 * found["sigma"].target_mcse
    )
    assert variances == pytest.approx(
        [e.variance for e in found.values()], rel=4 * (2 / 1000) ** 0.5
    )


def test_a_true_sd_of_0_leaves_the_coefficients_their_law():
    one = cell(20, "reml", **INTERCEPT | {"random": {"clinic": {"sd": 0}}})
    found, fits = estimands(one), run(one, 200)
    assert found["trt"].variance == pytest.approx(4 / 120)
    assert found["sd_Intercept"].variance is None
    assert np.isfinite(fits.low[:, :2]).all()
    assert ((fits.status == 1) == (fits.estimate[:, 3] == 0)).all()


def test_a_meta_analysis_has_the_information_of_its_variances():
    model = {"name": "meta_analysis", "tau2": 0.2, "variances": [0.1, 0.3, 0.8]}
    reml, common = map(estimands, cells(model=model, n=4, estimator=["reml", "common_effect"]))
    v = np.array([0.1, 0.3, 0.8, 0.1])
    assert reml["Intercept"].variance == pytest.approx(1 / (1 / (v + 0.2)).sum(), rel=1e-5)
    assert reml["tau2"].variance == pytest.approx(2 / ((v + 0.2) ** -2).sum(), rel=1e-5)
    assert common["Intercept"].variance == pytest.approx(
        ((v + 0.2) / v**2).sum() / (1 / v).sum() ** 2, rel=1e-5
    )


def test_variances_may_be_drawn_beside_moderators():
    model = {
        "name": "meta_analysis",
        "formula": "y ~ x",
        "variances": {"name": "expon", "scale": 0.5},
    }
    [one] = cells(model=model, n=50)
    data = drawn(one, 400)
    assert data["v"].mean() == pytest.approx(0.5, abs=4 * 0.5 / 20_000**0.5)
    assert (data["y"] / np.sqrt(0.1 + data["v"])).var() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": {}}, "sizes of the groups"),
        ({"groups": {"clinic": {"size": 0}}}, "size is 0"),
        ({"groups": {"clinic": {"sise": 3}}}, "Did you mean 'size'"),
        ({"groups": {"clinic": {"size": 3}, "site": {"size": 2}}}, "two grouping factors"),
        ({"random": {"clinic": {"sd": 0.5}}}, "each of: Intercept, time"),
        ({"random": {"clinic": {"sd": [1, -1]}}}, "sd is -1"),
        ({"random": {"clinic": {"correlation": 2}}}, "correlation is 2"),
        ({"random": {"clinik": {"sd": [1, 1]}}}, "Did you mean 'clinic'"),
        ({"formula": "y ~ trt"}, "needs a term such as"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        cell(10, **TRIAL | change)


def test_a_users_family_in_groups_is_checked_row_by_row():
    class Counts(simstudy.Model):
        parameters = {"rate": simstudy.Positive(1)}

        def sample(self, rng, theta, size):
            return rng.poisson(theta.rate, size)

        def logpdf(self, data, theta):
            return data.y * np.log(theta.rate) - theta.rate

    class Faulty(Counts):
        def sample(self, rng, theta, size):
            return rng.poisson(2 * theta.rate, size)

    simstudy.check_model({"name": "regression", "family": Counts} | INTERCEPT)
    with pytest.raises(AssertionError, match="score"):
        simstudy.check_model({"name": "regression", "family": Faulty} | INTERCEPT)


@pytest.mark.loops("models.composed.normals:_draw")
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"family": "bernoulli", "formula": "y ~ trt + x0 * arm", "random": {}},
        {"family": "weibull", "censoring": {"at": 1}},
        {"family": "poisson"},
    ],
)
def test_uneven_data_sets_take_their_numbers_in_stacks_of_rising_length(change):
    covariates = {
        "x": {"name": "norm", "columns": 2, "correlation": 0.5},
        "z": {"name": "norm", "per": "clinic"},
        "arm": {"name": "arms", "levels": ["a", "b"]},
        "number": {"name": "sequence", "per": "clinic"},
        "u": {"name": "expon"},
    }
    model = TRIAL | POISSON | {"covariates": covariates | TRIAL["covariates"]} | change
    scenario, rng = cell(4, "ols", **model).scenario, stream(0)
    sizes, theta = scenario.groups.drawn_sizes(rng, (9, 4)), scenario.space.single(scenario.theta)
    for places, data in scenario.samples(stream(0), (9, 4)).stacks():
        labels = np.array([np.arange(4).repeat(own) for own in sizes[places]])
        alone = scenario.model.sample_given(rng, theta, Named(clinic=labels))
        ours, theirs = (
            pd.DataFrame({k: own[k].ravel() for k in alone}) for own in (vars(data), alone)
        )
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-13)


def test_with_all_variances_known_a_coefficient_is_exactly_normal():
    one = cell(6, "reml", **INTERCEPT, known=["sigma", "sd_Intercept"])
    fits, trt = run(one, 20), estimands(one)["trt"]
    assert trt.variance == pytest.approx(4 * 2.5 / 36)
    assert fits.se[:, 1] ** 2 == pytest.approx(trt.variance)
    assert fits.estimate[:, 1] - 0.3 == pytest.approx(fits.linear_error[:, 1])


def test_a_functions_column_of_events_is_not_passed_over():
    def ceiling(rng):
        g, y = np.arange(30) // 3, rng.normal(size=30)
        return {"y": np.minimum(y, 0.5), "event": y <= 0.5, "g": g, "v": 1 + g}

    def loglik(**keys):
        [one] = cells(model=ceiling, estimands={"Intercept": 0}, estimator={"name": "mle"} | keys)
        return run(one, 1).loglik[0]

    with pytest.raises(InputError, match="column `event`"):
        loglik(formula="y ~ (1 | g)")
    assert loglik(formula="y ~ (1 | g)", event=1) >= loglik(formula="y ~ 1", event=1) - 1e-9
    assert np.isfinite(loglik(formula="y ~ 1", variance="v"))
