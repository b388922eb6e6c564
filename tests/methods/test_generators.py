"""Functions as models, and estimands."""

import numpy as np
import pytest
from measured import assert_near, measured
from running.tools import assert_same, cli, write
from scipy import stats

import simstudy
from simstudy import InputError, Model, Real, tools


def shifted(rng, n, mu=0.0):
    return rng.normal(mu, 1, n)


def mean(y):
    return {"mu": y.mean()}


def test_a_replicates_data_depend_on_its_number_and_settings_alone(run):
    alone = run(model={"name": shifted, "mu": 2}, estimator=mean, n=5, replicates=20).replicates
    model, estimators = {"name": shifted, "mu": [1, 2.0]}, {"other": mean, "mean": mean}
    among = run(model=model, estimators=estimators, n=[3, 5], replicates=50, jobs=2).replicates
    for label in estimators:
        own = among.query(f"`model.mu` == 2 and n == 5 and estimator == '{label}'")
        assert list(own.estimate[:20]) == list(alone.estimate)
    assert among.query("estimator == 'mean'").estimate.nunique() == 200


def test_the_streams_of_replicates_are_independent_and_can_spawn(run):
    def first_draws(rng):
        return {"y": np.array([rng.random(), rng.spawn(1)[0].random()])}

    keys = {"estimands": {"own": 0.5, "child": 0.5}, "replicates": 3000}
    fits = run(model=first_draws, estimator=lambda y: y, **keys).replicates
    own, child = fits.estimate.to_numpy().reshape(-1, 2).T
    assert fits.n.isna().all()
    assert min(stats.kstest(draws, "uniform").pvalue for draws in (own, child)) > 1e-4
    pairs = ((own[1:], own[:-1]), (own, child))
    assert max(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs) < 4 / np.sqrt(3000)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda rng: (rng.random(3), rng.random(3)), "returned a tuple of 2.*dict of arrays"),
        (lambda rng: None, "returned None"),
        (lambda rng: rng.random(), "returned one number"),
        (lambda rng: [[1, 2], [3]], "returned a list of 2"),
        (lambda rng: {"a": rng.random(3), "b": rng.random(4)}, "a has 3, b has 4"),
        (lambda rng: 1 / 0, "each of its first 20 replicates.*ZeroDivisionError"),
        (lambda n: np.ones(n), "rng"),
    ],
)
def test_a_generator_of_the_wrong_form_is_refused(run, model, message):
    with pytest.raises(InputError, match=message):
        run(model=model, estimator=lambda data: 0, estimands={"zero": 0})


def test_an_exception_in_a_generator_costs_that_replicate_and_is_shown(run):
    def moody(rng, n, mu=0.0):
        if rng.random() < 0.2:
            raise RuntimeError("no data today")
        return rng.normal(mu, 1, n)

    study = run(model=moody, estimator=mean, n=5, replicates=500)
    assert_near(measured(study, "failure_rate"), 0.2)
    assert "In the generator, RuntimeError: no data today" in str(study)
    failed = int(study.replicates.query("status == 'error'").replicate.iloc[0])
    assert simstudy.replay(study.path, failed, objects=[moody, mean]).status == "error"


class Shifted(Model):
    parameters = {"mu": Real(2)}

    def sample(self, rng, theta, size):
        y = rng.normal(theta.mu, 1, size)
        if size[1] == 3 and (y[:, 0] > 3).any():
            raise RuntimeError("too large")
        return y


def test_a_model_class_may_leave_out_its_density(run):
    study = run(model=Shifted, estimator=np.mean, n=4, replicates=2000)
    assert_near(measured(study, "variance"), 1 / 4)
    assert "variance_ratio" not in set(study.summary.measure)
    with pytest.raises(InputError, match="no `logpdf`"):
        run(model=Shifted, n=4)


def test_an_exception_in_a_block_of_data_sets_costs_only_some(run):
    few, many = (run(model=Shifted, estimator=np.mean, n=3, replicates=r) for r in (50, 600))
    assert_near(measured(many, "failure_rate"), stats.norm.sf(1))
    assert_same(few.replicates, many.replicates[:50])


def test_a_likelihood_can_be_fitted_to_a_functions_data(run):
    keys = {"n": 5, "replicates": 30}
    fitted = {"name": "mle", "assume": "normal", "inference": ["profile", "wald"]}
    study = run(model=shifted, estimators={"mle": fitted, "mean": mean}, **keys)
    ours, theirs = (study.replicates.query(f"estimator == '{e}'") for e in ("mle", "mean"))
    np.testing.assert_allclose(ours.estimate, theirs.estimate)
    # The profile deviance of a normal mean is n·log(1 + z²/n).
    reach = ours.se * np.sqrt(5 * np.expm1(stats.chi2.ppf(0.95, 1) / 5))
    np.testing.assert_allclose(ours.high, ours.estimate + reach, atol=1e-5)
    deviance = 5 * np.log1p((ours.estimate / ours.se) ** 2 / 5)
    np.testing.assert_allclose(ours.profile_p_value, stats.chi2.sf(deviance, 1), atol=1e-6)
    np.testing.assert_allclose(ours.wald_p_value, 2 * stats.norm.sf(abs(ours.estimate / ours.se)))
    outside = run(
        model=shifted, assume="exponential", estimator="mle", estimands={"rate": 1}, **keys
    )
    assert outside.replicates.message.str.contains("needs every y").sum() > 20


def test_estimands_are_numbers_settings_or_functions_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = """
import numpy as np
def draw(rng, n, mu=0.0): return rng.lognormal(mu, 1, n)
def expected(mu): return np.exp(mu + 0.5)
def largest(data): return data.max()
def each(y): return {"mean": y.mean(), "log": np.log(y).mean(), "top": y.max(), "one": 1, "more": 7}
"""
    write("study.py", code)
    estimands = "estimands.mean=study.py:expected estimands.log=mu estimands.one=1"
    line = f"model=study.py:draw model.mu=0,1 estimator=study.py:each {estimands}"
    assert cli(f"{line} estimands.top=study.py:largest n=5 replicates=9 report=false out=s") == 0
    study = simstudy.load("s")
    bias = study.summary.query("measure == 'bias' and `model.mu` == 1").set_index("parameter")
    assert dict(bias.target[["mean", "log", "one"]]) == {"mean": np.exp(1.5), "log": 1, "one": 1}
    assert (len(bias), bias.value["top"]) == (4, 0)
    assert cli("verify s --trust-code") == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"estimands": {"mu": "mean"}}, "Unknown setting of the model in estimands.mu 'mean'"),
        ({"estimands": {"mu": lambda mu: 1 / mu}}, "estimands.mu has no value.*ZeroDivisionError"),
        ({"estimands": {"mu": lambda y: y}}, "needs one number"),
        ({"estimands": {"centre": 0}}, "estimates mu, but the estimands are centre"),
        ({"null_value": {"nu": 1}}, "null_value 'nu'"),
    ],
)
def test_a_wrong_estimand_is_refused(run, keys, message):
    with pytest.raises(InputError, match=message):
        run(model=shifted, estimator=mean, n=5, **keys)


def test_joint_tests_and_null_values_of_a_likelihood(run):
    estimator = {"name": "mle", "inference": ["wald", "profile"]}
    keys = {"null_value": {"sigma": 1}, "hypotheses": {"standard": ["mu", "sigma"]}}
    study = run(model="normal", estimator=estimator, n=8, replicates=10, **keys)
    fits = study.replicates.set_index("parameter")
    joint = fits.loc["standard"]
    np.testing.assert_allclose(joint.wald_p_value, stats.chi2.sf(joint.wald_statistic, 2))
    mu, sigma = (fits.loc[name].estimate.to_numpy() for name in ("mu", "sigma"))
    ratio = 8 * (mu**2 + sigma**2 - 1 - 2 * np.log(sigma))
    np.testing.assert_allclose(joint.profile_p_value, stats.chi2.sf(ratio, 2))
    assert "standard" in set(study.checks.query("check == 'size'").parameter)
    without = run(model="normal", n=8, replicates=10).replicates.set_index("parameter")
    assert without.p_value.sigma.isna().all()
    assert without.p_value.mu.notna().all()


def test_the_stored_wald_statistic_is_the_one_of_the_tools(run):
    study = run(model={"name": "linkage", "theta": 0.05}, n=20, replicates=12)
    truth = simstudy.scenario("linkage", theta=0.05)
    data = [simstudy.replay(study.path, r).data.y for r in range(12)]
    stored = study.replicates.wald_statistic
    assert 0 < stored.isna().sum() < 12
    again = [tools.wald_score_ratio(truth, y).wald.item() for y in data]
    np.testing.assert_allclose(again, stored, rtol=1e-6)
