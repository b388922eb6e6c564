from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.stats import mstats
from synthetic_results import Results, cell, normal_cell

from simstudy.analysis import grid
from simstudy.analysis.comparisons import compare
from simstudy.analysis.grid import analyse_results
from simstudy.analysis.measures import measure_sample
from simstudy.analysis.montecarlo import median_of, share_of
from simstudy.analysis.sample import Sample
from simstudy.records import Limit, Status


def measures(pair):
    return analyse_results(Results([pair])).cells[0].measures["theta"]


def exponential_rate(rng, n, count, rate=2.0):
    """The MLE 1/mean, whose bias is rate/(n − 1), with its linear term."""
    mean = rng.gamma(n, 1 / (rate * n), count)
    linear = rate**2 * (1 / rate - mean)
    return cell(1 / mean, rate, rate**2 / n, n, se=1 / mean / np.sqrt(n), linear_error=linear)


def test_values_match_a_case_worked_by_hand():
    found = measures(cell([1, 2, 3, 6], target=2, variance=4, se=[1, 1, 0.5, 1]))
    expected = {
        "bias": 1,
        "relative_bias": 0.5,
        "median_bias": 0.5,
        "variance": 14 / 3,
        "emp_se": (14 / 3) ** 0.5,
        "mse": 4.5,
        "rmse": 4.5**0.5,
        "median_absolute_error": 1,
        "variance_ratio": 14 / 12,
        "model_se": (3.25 / 4) ** 0.5,
        "relative_se_error": 100 * ((3.25 / 4 / (14 / 3)) ** 0.5 - 1),
        "law_coverage": 0.75,
        "coverage": 0.5,
        "bias_eliminated_coverage": 0.5,
        "power": 0.75,
        "ks_distance": stats.kstest([-0.5, 0, 0.5, 2], "norm").statistic,
        "failure_rate": 0,
        "width": 2 * 1.959964 * 3.5 / 4,
        "miss_below": 0,
        "miss_above": 0.5,
    }
    assert {name: measured.value for name, measured in found.items()} == pytest.approx(expected)


def test_under_the_law_every_measure_is_near_its_theory():
    estimate = np.random.default_rng(1).normal(0.3, 0.2, 200_000)
    pair = cell(estimate, 0.3, 0.04, se=0.15, sandwich_se=0.2, estimand={"model_variance": 0.0225})
    for name, measured in measures(pair).items():
        assert abs(measured.value - measured.theory) <= 4 * measured.mcse + 1e-12, name


def test_every_mcse_is_the_spread_over_repeated_studies_of_skewed_estimates():
    rng, studies = np.random.default_rng(2), 400
    runs = []
    for _ in range(studies):
        record, fits = exponential_rate(rng, 12, 2000)
        rival = cell(0.8 * fits.estimate[:, 0] + rng.normal(0, 0.2, 2000), 2.0, se=0.5)
        differences = compare(Sample(*rival, 0), Sample(record, fits, 0))
        runs.append(measure_sample(Sample(record, fits, 0)))
        runs[-1] |= {f"paired {name}": measured for name, measured in differences.items()}
    # Constant here, or with an MCSE that is a bound or by convention ignores the estimated centre.
    for name in set(runs[0]) - {"failure_rate", "power", "ks_distance", "bias_eliminated_coverage"}:
        values, mcses = np.array([(run[name].value, run[name].mcse) for run in runs]).T
        ratio = np.sqrt(np.mean(mcses**2)) / values.std(ddof=1)
        assert ratio == pytest.approx(1, abs=4 / np.sqrt(2 * studies)), name


def test_controlled_bias_is_unbiased_and_far_sharper():
    found = measures(exponential_rate(np.random.default_rng(3), 800, 100_000))
    controlled = found["bias_controlled"]
    assert abs(controlled.value - 2 / 799) < 4 * controlled.mcse
    assert (found["bias"].mcse / controlled.mcse) ** 2 > 300


def test_controlled_bias_is_left_out_when_a_fit_failed():
    record, fits = exponential_rate(np.random.default_rng(4), 50, 100)
    fits.status[7] = Status.NO_MAXIMUM
    assert "bias_controlled" not in measures((record, fits))


def test_rounding_is_not_taken_for_the_bias_of_a_linear_estimator():
    mean = np.random.default_rng(5).poisson(300, 1000) / 100
    found = measures(cell(mean, 3.0, 0.03, linear_error=3 * (mean / 3 - 1)))["bias_controlled"]
    assert (found.value, found.mcse) == (0, 0)


def test_mcse_of_rmse_for_a_thousand_standard_normal_estimates():
    found = measures(cell(stats.norm.ppf((np.arange(1000) + 0.5) / 1000)))
    assert found["rmse"].mcse == pytest.approx(0.022, abs=0.001)


def test_mcse_of_emp_se_grows_with_kurtosis():
    count = 100_000
    found = measures(cell(stats.laplace.ppf((np.arange(count) + 0.5) / count)))["emp_se"]
    assert found.mcse / (found.value / np.sqrt(2 * (count - 1))) == pytest.approx(1.58, abs=0.02)


def test_a_missing_se_costs_only_the_measures_that_need_it():
    found = measures(cell([0.1, -0.2, 0.3, 0, 0.3], se=[1, 1, np.nan, 1, 1]))
    assert (found["bias"].value, found["bias"].used) == (pytest.approx(0.1), 5)
    assert (found["model_se"].value, found["model_se"].used) == (1, 4)
    assert (found["coverage"].value, found["coverage"].used) == (0.8, 5)


def test_only_fits_with_an_estimate_are_measured():
    status = np.array([Status.CONVERGED, Status.BOUNDARY, Status.ITERATION_LIMIT], np.int8)
    found = measures(cell([1, 3, 100], status=status))
    assert (found["bias"].value, found["bias"].used) == (2, 2)
    assert (found["failure_rate"].value, found["failure_rate"].used) == (1 / 3, 3)
    assert "coverage" not in found


@pytest.mark.parametrize("hits", [0, 1, 37, 100])
def test_shares_have_wilson_intervals_and_never_an_mcse_of_0(hits):
    share = share_of(np.arange(100) < hits)
    wilson = stats.binomtest(hits, 100).proportion_ci(0.99, "wilson")
    assert (share.low, share.high) == pytest.approx(tuple(wilson))
    assert share.mcse > 0.009


def test_mcse_of_a_median_is_that_of_maritz_and_jarrett():
    values = np.sort(np.random.default_rng(6).exponential(size=2001))
    assert median_of(values).mcse == pytest.approx(mstats.mjci(values, [0.5])[0], rel=0.02)


def test_a_true_value_of_0_has_no_relative_bias_and_ties_have_no_spread():
    found = measures(cell(np.full(50, 0.1), se=1.0))
    assert "relative_bias" not in found
    assert found["variance"].value == 0
    assert np.isnan(found["relative_se_error"].value)


def test_without_a_law_measures_that_need_it_are_empty_and_the_limit_is_used():
    estimate = np.random.default_rng(7).beta(50, 1, 2000)
    found = measures(cell(estimate, 1.0, None, 50, estimand={"limit": Limit("expon", 1, -1)}))
    assert np.isnan([found[name].value for name in ("variance_ratio", "ks_distance")]).all()
    assert np.isnan(found["bias"].theory)
    exact = stats.kstest(50 * (1 - estimate), "expon").statistic
    assert found["limit_distance"].value == pytest.approx(exact)


def test_wald_coverage_under_a_wrong_model_has_its_own_theory():
    pair = cell([3.0], 3.0, 7.5, se=1.0, estimand={"model_variance": 3.0})
    assert measures(pair)["coverage"].theory == pytest.approx(0.7848729426385068)


def test_errors_of_simulated_theory_enter_the_mcse():
    exact = measures(normal_cell(np.random.default_rng(8), n=1))
    errors = {"variance_mcse": 0.03, "target_mcse": 0.02}
    rough = measures(normal_cell(np.random.default_rng(8), n=1, estimand=errors))
    ratio = exact["variance_ratio"]
    assert rough["variance_ratio"].mcse == pytest.approx(np.hypot(ratio.mcse, 0.03 * ratio.value))
    assert rough["bias"].mcse == pytest.approx(np.hypot(exact["bias"].mcse, 0.02))
    assert rough["ks_distance"].high > exact["ks_distance"].high


def test_regions_use_chi_squared_and_a_missing_statistic_is_a_miss():
    statistic = np.array([5.98, 6.0, np.nan, 0.0])  # χ²₂ at 95% is 5.991
    pair = cell(np.zeros((4, 2)), wald_statistic=statistic)
    found = analyse_results(Results([pair])).cells[0].whole_vector
    assert list(found) == ["joint_coverage"]
    assert found["joint_coverage"].value == 0.5


def test_estimators_are_paired_by_replicate_with_the_reference():
    first = cell([1, 2, np.nan, 8], keys={"estimator": "a"})
    second = cell([3, 5, 9], keys={"estimator": "b"}, replicate=np.array([1, 2, 3]))
    a, b = analyse_results(Results([first, second]), reference="b").cells
    assert (a.reference, b.comparisons) == ("b", {})
    found = a.comparisons["theta"]
    assert (found["bias"].value, found["bias"].used, found["mse"].value) == (-1, 2, -11)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([np.nan, np.inf, 0, 1, 1, -2.5, 7, 1e-9]), max_size=40),
    st.sampled_from([2.0**-40, 2.0**40]),
)
def test_any_estimates_give_ordered_intervals_and_measures_free_of_units(values, unit):
    values = np.array(values, float)
    found = measures(cell(values, 1.0, 2.0, se=np.abs(values)))
    rescaled = measures(cell(unit * values, unit, 2 * unit**2, se=unit * np.abs(values)))
    for measured in found.values():
        assert not measured.low > measured.value
        assert not measured.high < measured.value
        assert not measured.mcse < 0
    for name in ("variance_ratio", "coverage", "ks_distance", "relative_bias", "relative_se_error"):
        assert astuple(rescaled[name]) == pytest.approx(astuple(found[name]), nan_ok=True)


def test_figures_read_a_cell_again_only_if_memory_is_short(monkeypatch):
    rng, read = np.random.default_rng(1), []
    results = Results([normal_cell(rng, n, count=100, width=2) for n in (1, 2, 3)])
    analysis, stored = analyse_results(results), results.read
    results.read = lambda record: read.append(record.keys["n"]) or stored(record)
    monkeypatch.setattr(grid, "RECENT_ESTIMATES", 400)
    for n in (1, 2, 1, 3, 1, 2):
        samples = analysis.samples(analysis.cells[n - 1])
        assert (samples["theta1"].estimate == results.pairs[n - 1][1].estimate[:, 1]).all()
    assert read == [1, 2, 3, 2]
