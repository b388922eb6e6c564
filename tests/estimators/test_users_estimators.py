"""Plain functions of one data set, and batched classes."""

import numpy as np
import pytest
from engine import cell, run, scenario
from user_models import Weibull

import simstudy
from simstudy import Estimator, Fits, InputError, Status
from simstudy.design.describe import describe
from simstudy.engine.blocks import draw
from simstudy.engine.replicates import simulate


def test_a_function_gives_an_estimate_and_perhaps_a_standard_error():
    def mean(y):
        return y.mean(), y.std(ddof=1) / np.sqrt(len(y))

    truth = scenario("normal", known=["sigma"])
    y = draw(cell(truth, 9, 20), 0, 20).y
    median, with_se = run(cell(truth, 9, 20, np.median)), run(cell(truth, 9, 20, mean))
    np.testing.assert_array_equal(median.estimate[:, 0], np.median(y, axis=1))
    assert median.se is None
    np.testing.assert_allclose(with_se.se[:, 0], y.std(axis=1, ddof=1) / 3)


def test_a_function_may_estimate_part_of_the_parameters_from_named_arrays():
    def slope(y, x, shrink=1.0):
        return {"beta1": shrink * np.polyfit(x[:, 0], y, 1)[0]}

    one = cell(scenario("tobit"), 30, 5, slope, shrink=0.5)
    data = draw(one, 0, 5)
    assert [estimand.name for estimand in describe(one).estimands] == ["beta1"]
    assert run(one).estimate[3, 0] == slope(data.y[3], data.x[3], 0.5)["beta1"]


def test_a_functions_random_numbers_belong_to_its_replicate():
    one = cell(scenario("poisson"), 5, 10, lambda y, rng: rng.random())
    whole = run(one).estimate
    assert len(np.unique(whole)) == 10
    np.testing.assert_array_equal(simulate(one, describe(one), 7, 10).estimate, whole[7:])


def fussy_function(y):
    if y[0] > 1:
        raise ValueError("too large")
    return y.mean()


class FussyClass(Estimator):
    def fit(self, likelihood, data):
        if (data.y[:, 0] > 1).any():
            raise ValueError("too large")
        return Fits(data.y.mean(axis=1))


@pytest.mark.parametrize("method", [fussy_function, FussyClass])
def test_an_exception_costs_its_own_replicate_only(method):
    one = cell(scenario("normal", known=["sigma"]), 5, 200, method)
    fits, y = run(one), draw(one, 0, 200).y
    raised = y[:, 0] > 1
    np.testing.assert_array_equal(fits.status == Status.ERROR, raised)
    assert set(fits.message[raised]) == {"ValueError: too large"}
    np.testing.assert_array_equal(fits.estimate[~raised, 0], y[~raised].mean(axis=1))


def test_an_exception_in_a_users_density_costs_its_own_replicate_only():
    class Fussy(Weibull):
        def logpdf(self, data, theta):
            if data.y.shape[1] == 7 and (data.y[:, 0] > 4).any():
                raise ValueError("too large")
            return super().logpdf(data, theta)

    one = cell(scenario(Fussy), 7, 60)
    raised = draw(one, 0, 60).y[:, 0] > 4
    assert raised.any()
    np.testing.assert_array_equal(run(one).status == Status.ERROR, raised)


@pytest.mark.parametrize(
    ("function", "named"),
    [(np.mean, "the parameters are mu, sigma"), (lambda y: {"sigm": 1}, "Did you mean 'sigma'")],
)
def test_a_result_of_the_wrong_form_is_named(function, named):
    with pytest.raises(InputError, match=named):
        describe(cell(scenario("normal"), 5, 3, function))


def test_a_function_may_give_only_a_derived_quantity(tmp_path):
    def unbiased(y):
        return {"variance": y.var(ddof=1)}

    study = simstudy.run(model="normal", estimator=unbiased, n=5, replicates=3000, out=tmp_path)
    [bias] = study.summary.query("measure == 'bias'").itertuples()
    assert bias.parameter == "variance"
    assert abs(bias.value) < 4 * bias.mcse


def test_without_a_law_a_function_is_judged_by_its_own_spread(tmp_path):
    keys = {"n": 100, "replicates": 5000, "report": False, "out": tmp_path}
    study = simstudy.run(model="uniform", estimator=lambda y: 2 * y.mean(), **keys)
    assert list(study.checks.query("check == 'normality'").verdict) == ["agrees"]
    assert "normality about the target holds" in str(study)


def test_two_routes_to_one_estimate_do_not_differ(tmp_path):
    def nearly_the_mean(y):
        return y.mean() + 1e-6 * y.std()

    keys = {"n": 30, "replicates": 2000, "report": False, "out": tmp_path}
    study = simstudy.run(model="poisson", estimators={"a": "mle", "b": nearly_the_mean}, **keys)
    assert (study.comparisons.value == 0).all()
    one, other = study.summary.query("measure == 'median_absolute_error'").value
    assert one == pytest.approx(other, rel=1e-4)
