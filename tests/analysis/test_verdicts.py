import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from synthetic_results import Results, cell, normal_cell, two_mode_cell

from simstudy.analysis.grid import analyse_results
from simstudy.invocation import Reopening
from simstudy.records import Assumption, Limit, Status
from simstudy.report.answers import answers, partial_notice

PLACE = Reopening("DIR")


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def checks(pair, **options):
    analysed = analyse_results(Results([pair]), **options).cells[0]
    return {check.name: check for check in analysed.checks}


def verdicts(pair, **options):
    return {name: check.verdict for name, check in checks(pair, **options).items()}


def words(*pairs):
    [answer] = answers(analyse_results(Results(list(pairs))), 5)
    said = (
        " ".join([s.text, s.detail, *(PLACE.line(c.word, c.arguments) for c in s.commands)])
        for s in answer.statements
    )
    return " ".join([*said, *answer.remarks])


def test_the_law_itself_agrees(rng):
    assert set(verdicts(normal_cell(rng)).values()) == {"agrees"}


def test_each_check_can_differ(rng):
    assert verdicts(normal_cell(rng, shift=0.02))["bias"] == "differs"
    assert verdicts(normal_cell(rng, spread=1.1))["variance"] == "differs"
    assert verdicts(normal_cell(rng, se=0.12))["coverage"] == "differs"
    two_points = verdicts(cell(rng.choice([-1, 1], 10_000)))
    assert (two_points["variance"], two_points["normality"]) == ("agrees", "differs")


@pytest.mark.parametrize("by_law", [True, False])
def test_heavy_tails_are_not_normal_though_the_kolmogorov_distance_is_small(rng, by_law):
    record = {"maximises_likelihood": by_law}
    pair = cell(rng.standard_t(5, 100_000), variance=5 / 3, record=record)
    found = checks(pair)["normality"]
    exact = 2000 * stats.t.sf(3.2905 * (5 / 3) ** 0.5, 5)
    assert found.verdict == "differs"
    assert abs(found.measured.value - exact) < 4 * found.measured.mcse
    assert re.search("fails.*beyond 3.29 SDs", words(pair))


def test_bands_can_be_set(rng):
    found = verdicts(normal_cell(rng, spread=1.1), bands={"variance": [0.5, 2]})
    assert found["variance"] == "agrees"


def test_a_value_on_the_edge_of_its_band_is_seldom_decided(rng):
    found = [verdicts(normal_cell(rng, 1, 1000, shift=0.1))["bias"] for _ in range(400)]
    assert 400 - found.count("undecided") <= 12  # 4 are expected, with an SD of 2


def test_thin_evidence_is_undecided_and_the_replicates_asked_for_decide_it(rng):
    thin = checks(normal_cell(rng, count=300))
    assert {check.verdict for check in thin.values()} == {"undecided"}
    needed = max(check.replicates_needed or 0 for check in thin.values())
    assert set(verdicts(normal_cell(rng, count=needed)).values()) == {"agrees"}
    assert "resume DIR replicates=" in words(normal_cell(rng, count=300))


def test_a_handful_of_estimates_decides_nothing():
    assert set(verdicts(cell([0.001, 0.002, 0.003], se=1.0)).values()) == {"undecided"}


def test_an_uncertain_information_keeps_a_check_open(rng):
    found = checks(normal_cell(rng, 1, 100_000, estimand={"variance_mcse": 0.05}))["variance"]
    assert (found.verdict, found.replicates_needed) == ("undecided", None)


@pytest.mark.parametrize(("failed", "verdict"), [(100, "agrees"), (101, "undecided")])
def test_over_one_percent_of_failures_never_agrees(rng, failed, verdict):
    record, fits = normal_cell(rng)
    fits.status[50 : 50 + failed] = Status.NO_MAXIMUM
    assert set(verdicts((record, fits)).values()) == {verdict}
    text = words((record, fits))
    assert ("found no maximum" in text and "replicate=50" in text) == (verdict == "undecided")


def test_a_cell_without_an_applicable_check_does_not_agree(rng):
    pairs = [
        cell(rng.normal(size=99), variance=None, n=n, record={"no_law": "No I."}) for n in (5, 9)
    ]
    analysis = analyse_results(Results(pairs))
    assert analysis.cells[0].verdict == "not_applicable"
    assert analysis.cells[0].checks[0].reason == "No I."
    assert analysis.series[0].agrees_from is None


def test_an_estimator_without_a_likelihood_is_judged_by_its_own_spread(rng):
    pair = normal_cell(rng, spread=1.25, se=0.125, record={"maximises_likelihood": False})
    found = verdicts(pair)
    assert found.pop("variance") == "not_applicable"
    assert set(found.values()) == {"agrees"}
    assert "variance to the MLE's asymptotic one is 1.5" in words(pair)


def test_another_mode_is_named_with_a_replicate_on_it(rng):
    small, large = two_mode_cell(rng, 100, 0.011), two_mode_cell(rng, 1000, 0)
    text = words(small, large)
    assert "At n = 100 the normal law fails because about 1% of fits (" in text
    assert "have their means exchanged" in text
    assert f"replay DIR n=100 replicate={small[1].on_other_mode.argmax()}" in text
    assert "At n = 1000 the normal law holds" in text
    assert "agree from n = 1000" in text
    assert "heavy tails" not in text


def test_a_harmless_other_mode_is_not_blamed(rng):
    pair = normal_cell(rng, spread=1.3, on_other_mode=np.arange(10_000) < 20)
    assert "another mode" not in words(pair)


def test_agreement_must_last_to_the_largest_size(rng):
    pairs = [normal_cell(rng, n, spread=s) for n, s in [(80, 1), (10, 1), (20, 2), (40, 1)]]
    assert analyse_results(Results(pairs)).series[0].agrees_from.n == 40


def test_explanations_follow_the_evidence(rng):
    normal = rng.standard_normal(10_000)
    status = (normal < 0).astype(np.int8) * np.int8(Status.BOUNDARY)
    assert "lie on the boundary" in words(cell(np.maximum(normal, 0), status=status))
    assert "heavy tails" in words(cell(rng.standard_t(3, 10_000)))
    assert "skewed" in words(cell(rng.gamma(4, 1, 10_000) - 4))
    assert "discrete" in words(cell(normal.round()))
    assert "have no interval" in words(cell(normal, se=np.where(normal > 1, np.nan, 1)))
    assert "too small" in words(cell(normal, se=0.7))
    assert "because" not in words(cell(1.2 * normal))


def test_a_bias_that_falls_like_one_over_n_is_recognised(rng):
    def series(power):
        return [normal_cell(rng, n, 100_000, shift=2 / n**power) for n in (10, 100)]

    constant = re.search(r"falls like 1/n \(about ([\d.]+)/n", words(*series(1)))[1]
    assert float(constant) == pytest.approx(2, abs=0.05 + 4 * 0.032)  # rounding, and four MCSEs
    assert "falls like 1/n" not in words(*series(0.5))


@pytest.mark.parametrize(("power", "verdict"), [(0.5, "agrees"), (1, "differs"), (0.3, "differs")])
def test_the_rate_is_the_slope_over_the_largest_sizes(rng, power, verdict):
    pairs = [cell(rng.standard_normal(5000) / n**power, n=n) for n in (10, 100, 1000)]
    [rate] = analyse_results(Results([cell([99.0] * 50, n=2), *pairs])).series[0].rates
    assert abs(rate.measured.value + power) < 4 * rate.measured.mcse < 0.03
    assert rate.verdict == verdict
    assert analyse_results(Results(pairs[:2])).series[0].rates[0].verdict == "not_applicable"


def test_the_steps_of_discrete_estimates_do_not_bend_the_rate(rng):
    # The plain medians, 1/20, 3/100 and 7/500, would give a slope of −0.395.
    pairs = [cell(rng.binomial(n, 0.3, 10_000) / n, 0.3, 0.21 / n, n) for n in (20, 100, 500)]
    assert analyse_results(Results(pairs)).series[0].rates[0].verdict == "agrees"


def test_an_inconsistent_estimator_gets_its_limit_and_the_broken_assumption(rng):
    record = {"broken": {Assumption.FIXED_DIMENSION: "Each group has its own mean."}}
    sizes = (10, 100, 1000)
    text = words(
        *(cell(rng.chisquare(n, 5000) / (2 * n), 1, 1 / n, n, record=record) for n in sizes)
    )
    assert "seem to tend to 0.50" in text
    assert "assumes a fixed number of parameters" in text
    assert "assumes" not in words(normal_cell(rng, record=record))


def test_errors_that_spread_or_grow_tend_to_no_value(rng):
    cauchy = words(*(cell(rng.standard_cauchy(5000), variance=2 / n, n=n) for n in (10, 1000)))
    assert "is not shrinking." in cauchy
    growing = words(*(cell(rng.chisquare(n, 5000), n=n) for n in (100, 1000)))
    assert "grows, like n." in growing


@pytest.mark.parametrize(("scale", "verdict"), [(-1, "agrees"), (-2, "differs"), (1, "differs")])
def test_a_limit_that_is_not_normal_is_checked(rng, scale, verdict):
    limit = {"limit": Limit("expon", 1, scale)}
    found = verdicts(cell(rng.beta(200, 1, 10_000), 1.0, None, 200, estimand=limit))
    assert (found["limit"], found["normality"]) == (verdict, "not_applicable")


def test_under_a_wrong_model_both_coverages_are_judged(rng):
    wrong = {"estimand": {"model_variance": 0.004}, "record": {"misspecified": True}}
    text = words(normal_cell(rng, se=0.004**0.5, sandwich_se=0.1, **wrong))
    assert "sandwich law holds and sandwich intervals cover as claimed, but Wald" in text
    assert "tends to 78.5%" in text


def test_a_derived_quantity_does_not_decide_the_headline(rng):
    record, fits = cell(rng.standard_normal((10_000, 2)) * [1, 2])
    estimands = [record.estimands[0], replace(record.estimands[1], derived=True)]
    text = words((replace(record, estimands=estimands), fits))
    assert text.startswith("At n = 100 the normal law holds")
    assert "derived quantities, a check differs for theta1 at n = 100" in text


def test_a_partial_study_says_so(rng):
    partial = analyse_results(Results([normal_cell(rng, count=40, record={"replicates": 100})]))
    assert "holds 40 of the 100 fits" in partial_notice(partial).text
    assert partial_notice(analyse_results(Results([normal_cell(rng, count=40)]))) is None


def headline(*pairs):
    return answers(analyse_results(Results(list(pairs))), 1)[0].statements[0].text


def test_a_cause_that_is_present_but_small_is_not_the_reason(rng):
    share = rng.binomial(10, 0.3, 10_000) / 10  # 3% are 0, but the steps make the distance
    status = (share == 0).astype(np.int8) * np.int8(Status.BOUNDARY)
    assert "because the estimates of theta are discrete" in headline(
        cell(share, 0.3, 0.021, status=status)
    )
    other = np.arange(10_000) < 30  # they carry a fifth of the excess variance
    wide = cell(np.where(other, 17, 2 * rng.standard_normal(10_000)), on_other_mode=other)
    assert headline(wide) == "At n = 100 the normal law fails."
    assert "Also, about 0.3% of fits" in words(wide)


def test_standard_errors_are_never_why_the_law_fails(rng):
    pair = cell(rng.normal(0.3, 1, 10_000), se=2.0)
    assert headline(pair) == "At n = 100 the normal law fails."
    assert "too large" in words(pair)


def test_standard_errors_that_follow_the_estimate_are_recognised(rng):
    error = rng.standard_normal(10_000)
    assert "because the standard errors of theta move with" in headline(
        cell(error, se=np.exp(0.3 * error))
    )
    student = cell(error, se=np.sqrt(rng.chisquare(4, 10_000) / 4))
    assert "because the standard errors of theta vary from fit to fit" in headline(student)


def test_a_cause_of_less_than_half_of_what_differs_is_called_partial(rng):
    skewed = (rng.gamma(2, 1, 10_000) - 2) / 2**0.5
    pair = cell(np.column_stack([skewed, rng.normal(0.4, 1.3, 10_000)]))
    assert "fails, partly because the estimates of theta0" in headline(pair)


def test_a_fading_bias_is_a_reason_and_good_intervals_are_mentioned(rng):
    pairs = [normal_cell(rng, n, 100_000, shift=0.5 / n) for n in (10, 100)]
    assert headline(*pairs).endswith("because the estimates of theta have a small-sample bias.")
    assert "cover as claimed all the same" in words(*pairs)


def test_a_rare_event_is_not_taken_for_inconsistency(rng):
    pairs = [cell(rng.binomial(n, 1e-3, 300_000) / n, 1e-3, 1e-3 / n, n) for n in (10, 100)]
    assert "not shrinking" not in words(*pairs)


def test_a_missed_maximum_is_told_even_where_all_checks_agree(rng):
    ratio = np.ones(10_000)
    assert "missed" not in words(normal_cell(rng, lr_statistic=ratio))
    ratio[[17, 99]] = -0.4
    text = words(normal_cell(rng, lr_statistic=ratio))
    assert text.startswith("At n = 100 the normal law holds")
    assert "missed the highest maximum in at least 2 of 10,000 fits" in text
    assert "replay DIR n=100 replicate=17" in text
