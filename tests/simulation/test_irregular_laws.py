"""Moving edges, kinks, ties and singular informations, as a user meets them."""

import numpy as np
import pytest
from engine import assert_mean, cell, scenario
from scipy import special, stats
from user_models import Laplace, Regression

import simstudy
from simstudy import InputError, Model, Positive, Real
from simstudy.design.describe import describe

MAXIMA = np.array("""
2006.9 1031.4 2087.6 1196.5 1176.1 796.7 2149.3 539.5 822.4 946.3 1286.2 783.5 1454.6 2311.5
758.2 1074.3 554.2 912.8 638.5 1893.2 947.3 1827.4 1297.3 1463.3 765.3 678.2 1077.4 761.4
1220.0 927.9 1015.9 1747.8 1011.0 711.7 753.9 1029.8 1013.1 1112.1 923.0 1124.2 919.9 1098.8
1267.7 769.7 905.2 996.1 1163.5 822.8 1037.6 1099.8 1553.0 896.6 1112.0 779.0 992.5 772.3
1645.1 944.2 1378.1 933.7
""".split(), float)  # fmt: skip  # noqa: SIM905
QUIET = {"report": False, "jobs": 1}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def family(distribution, known=(), **params):
    return {"name": "scipy", "distribution": distribution, "params": params, "known": list(known)}


def theory(model, **keys):
    """The variances at n = 1, and the study."""
    study = simstudy.run(model=model, n=40, replicates=2, **QUIET, **keys)
    return 40 * study.summary.query("measure == 'variance'").theory.to_numpy(), study


def unit_variances(distribution, known=(), **params):
    truth = scenario("scipy", distribution=distribution, params=params, known=list(known))
    return np.diag(describe(cell(truth, 1, 1)).covariance)


def words(study):
    return " ".join(str(study).split())


@pytest.mark.parametrize("placeholder", [0, 0.8])
def test_annual_maxima_get_the_standard_errors_of_evd(placeholder):
    table = simstudy.fit(MAXIMA, model=family("genextreme", c=placeholder, loc=0, scale=1)).table
    assert list(table.estimate) == pytest.approx([-0.1297, 923.69, 265.32], rel=5e-4)
    assert list(table.se) == pytest.approx([0.1007, 38.61, 29.48], rel=1e-3)


def test_data_that_favour_a_pole_at_the_edge_have_no_maximum():
    y = stats.genextreme.rvs(1.3, 100, 20, size=200, random_state=1)
    model, keys = family("genextreme", c=0, loc=0, scale=1), {"estimator.starts": 1}
    assert simstudy.fit(y, model=model, **keys).status == "no_maximum"


@pytest.mark.parametrize("shape", [2.2, 2.5, 3, 8])
def test_a_weibull_threshold_is_regular_past_shape_two(shape):
    variance = unit_variances("weibull_min", ["c"], c=shape, loc=5)
    assert variance == pytest.approx(1 / ((shape - 1) ** 2 * special.gamma(1 - 2 / shape)), 5e-3)


@pytest.mark.parametrize("shape", [-0.45, -0.2, 0])
def test_the_generalised_pareto_law_has_smiths_covariance(shape):
    variances = unit_variances("genpareto", c=shape, scale=1)
    assert variances == pytest.approx([(1 + shape) ** 2, 2 * (1 + shape)], rel=2e-3)


@pytest.mark.parametrize(
    ("distribution", "params"),
    [
        ("weibull_min", {"c": 2, "loc": 0}),
        ("gamma", {"a": 2, "loc": 1e4, "scale": 0.1}),
        ("genextreme", {"c": 0.55, "loc": 900, "scale": 260}),
        ("beta", {"a": 4, "b": 1.5, "loc": 0, "scale": 1}),
        ("truncnorm", {"a": -1, "b": 5}),
    ],
)
def test_a_density_that_fades_too_slowly_has_no_law(distribution, params):
    record = describe(cell(scenario("scipy", distribution=distribution, params=params), 20, 1))
    assert "fixed support" in record.broken
    assert record.covariance is None


class Shifted(Model):
    parameters = {"start": Real(0), "rate": Positive(1)}

    def sample(self, rng, theta, size):
        return theta.start + rng.exponential(1 / theta.rate, size)

    def logpdf(self, data, theta):
        wait = data.y - theta.start
        return np.where(wait >= 0, np.log(theta.rate) - theta.rate * wait, -np.inf)

    def score(self, data, theta):
        return [theta.rate, 1 / theta.rate - data.y + theta.start]

    def hessian(self, data, theta):
        return [[0, 1], [1, -(theta.rate**-2)]]


def test_neither_a_hessian_nor_a_parents_guarantee_proves_regularity():
    class Regular(Model):
        guarantees = ("regular",)

    class Heir(Shifted, Regular):
        pass

    assert "fixed support" in describe(cell(scenario(Heir), 20, 1)).broken


def test_intervals_cover_where_a_moving_edge_is_regular():
    model = family("genextreme", c=0.2, loc=10, scale=2)
    keys = {"estimator.starts": 1}
    fits = simstudy.run(model=model, n=400, replicates=150, **QUIET, **keys).replicates
    truth = fits.parameter.map(model["params"]).astype(float)
    assert_mean(((fits.low <= truth) & (truth <= fits.high)).to_numpy().reshape(-1, 3), 0.95)


@pytest.mark.parametrize("n", [4, 15, 200])
@pytest.mark.parametrize(
    "model", [Laplace, family("laplace", loc=0, scale=1)], ids=["own", "scipy"]
)
def test_laplace_errors_come_from_the_expected_information(model, n):
    y = np.random.default_rng(n).uniform(100, 110, n)
    scale = np.abs(y - np.median(y)).mean()
    found = simstudy.fit(y, model=model)
    assert list(found.table.se) == pytest.approx([scale / n**0.5] * 2, 1e-3)
    assert "from the expected information" in words(found)


def test_a_study_has_the_same_errors_at_a_kink():
    fits = simstudy.run(model=Laplace, n=9, replicates=40, **QUIET).replicates
    scales = fits.query("parameter == 'scale'").estimate.to_numpy()
    assert fits.se.to_numpy() == pytest.approx(scales.repeat(2) / 3, rel=1e-3)


def test_median_regression_keeps_the_observed_information_of_its_scale():
    class Median(Regression):
        def sample(self, rng, theta, size):
            x = rng.standard_normal(size)
            return {"y": rng.laplace(theta.intercept + theta.slope * x, theta.sigma), "x": x}

        def logpdf(self, data, theta):
            residual = data.y - theta.intercept - theta.slope * data.x
            return -np.abs(residual) / theta.sigma - np.log(theta.sigma)

    rng = np.random.default_rng(2)
    x = rng.uniform(0, 50, 81)
    table = simstudy.fit(
        {"y": x + rng.uniform(-3, 3, 81), "x": x}, model=Median, y="y", x=["x"]
    ).table
    design, scale = np.column_stack([np.ones(81), x]), table.estimate[2]
    expected = scale * np.sqrt([*np.diag(np.linalg.inv(design.T @ design)), 1 / 81])
    assert list(table.se) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    ("model", "targets", "variances"),
    [
        ("normal", [0, (2 / np.pi) ** 0.5], [np.pi / 2, 1 - 2 / np.pi]),
        ("exponential", [np.log(2) / 2] * 2, [1 / 4, (2 - 2 * np.log(2)) / 4]),
    ],
)
def test_a_laplace_fit_has_the_law_of_the_median(model, targets, variances):
    record = describe(cell(scenario(model), 1, 1, assumed=scenario(Laplace)))
    assert [e.target for e in record.estimands] == pytest.approx(targets, rel=2e-5, abs=0)
    assert [e.variance for e in record.estimands] == pytest.approx(variances, rel=1e-3)
    believed = [e.model_variance for e in record.estimands]
    assert believed == pytest.approx([targets[1] ** 2] * 2, rel=1e-3)


def test_the_median_of_counts_is_promised_no_sandwich_law():
    variances, study = theory("poisson", assume=Laplace)
    assert np.isnan(variances).all()
    assert "atom" in words(study)
    assert "sandwich covariance" not in words(study)


def test_tied_pseudo_true_values_are_refused_and_the_higher_of_a_near_tie_is_taken():
    def target(weight):
        truth = scenario("mixture", mu1=10, weight=weight)
        return describe(cell(truth, 400, 1, assumed=scenario("cauchy"))).estimands[0].target

    assert target(0.501) == pytest.approx(10 - target(0.499), abs=1e-5)
    assert target(0.501) < 1
    with pytest.raises(InputError, match=r"No single member.*equally close"):
        theory({"name": "mixture", "mu1": 10, "weight": 0.5}, assume="cauchy")


def test_every_fit_on_the_other_peak_of_a_near_tie_is_counted():
    model = {"name": "mixture", "mu1": 10, "weight": 0.49}
    study = simstudy.run(model=model, assume="cauchy", n=400, replicates=300, **QUIET)
    other = study.replicates.estimate < 5
    assert_mean(other, stats.binom.sf(200, 400, 0.49) + stats.binom.pmf(200, 400, 0.49) / 2)
    assert (study.replicates.on_other_mode == other).all()
    assert f"({other.sum()} of 300) lie on another mode" in words(study)


def test_a_fitted_support_that_ends_among_the_data_is_refused():
    with pytest.raises(InputError, match=r"supports don't fit|no target"):
        theory("normal", assume=family("genextreme", c=0, loc=0, scale=1))


def test_the_skew_normal_law_is_identified_where_its_information_is_singular():
    variances, study = theory(family("skewnorm", a=0, loc=0, scale=1), **{"estimator.starts": 1})
    assert np.isnan(variances).all()
    assert "singular" in words(study)
    assert "identifiability" not in words(study)
