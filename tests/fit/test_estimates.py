import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import log_ndtr

import simstudy
from simstudy.design.prepare import prepare
from simstudy.engine.blocks import draw
from simstudy.records import Status
from simstudy.spec.compose import Request
from simstudy.spec.locations import option_files

CRITICAL = stats.chi2.ppf(0.95, 1)
PROFILE = ["profile_low", "profile_high"]


def maximum(loglik, start):
    options = {"xatol": 1e-8, "fatol": 1e-11, "maxfev": 20_000}
    found = optimize.minimize(lambda p: -loglik(p), start, method="Nelder-Mead", options=options)
    return found.x, -found.fun


def standard_errors(loglik, at, steps):
    """From a Hessian by central differences."""
    moves, signs = np.diag(steps), ((1, 1), (1, -1), (-1, 1), (-1, -1))
    hessian = [
        [sum(s * t * loglik(at + s * a + t * b) for s, t in signs) for a in moves] for b in moves
    ]
    return np.sqrt(np.diag(np.linalg.inv(-np.array(hessian) / (4 * np.outer(steps, steps)))))


def assert_agrees_with_scipy(result, loglik):
    """The estimate is the maximum, and at each profile limit the deviance is the critical one."""
    table = result.table
    estimate, se = table.estimate.to_numpy(), table.se.to_numpy()
    moved, top = maximum(lambda z: loglik(estimate + z * se), np.full(len(se), 0.3))
    assert result.status == "converged"
    assert moved == pytest.approx(0, abs=1e-4)
    assert result.loglik == pytest.approx(top, abs=1e-6)
    assert se == pytest.approx(standard_errors(loglik, estimate, 1e-3 * se), rel=1e-3)
    assert (table.profile_low < estimate).all()
    assert (estimate < table.profile_high).all()
    for j, limits in enumerate(table[PROFILE].to_numpy()):
        others, spread = np.delete(estimate, j), np.delete(se, j)
        for limit in limits:

            def held(z, j=j, limit=limit, others=others, spread=spread):
                return loglik(np.insert(others + z * spread, j, limit))

            _, height = maximum(held, np.full(len(others), 0.3))
            assert 2 * (top - height) == pytest.approx(CRITICAL, abs=1e-4)


def censored_normal(y, mean, sigma, seen, side):
    if sigma <= 0:
        return -np.inf
    z = (y - mean) / sigma
    density = -(z[seen] ** 2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))
    return density.sum() + log_ndtr(-side * z[~seen]).sum()


def test_tobit(spending):
    centred = spending.assign(year=spending.year - 2011, income=spending.income / 1e4 - 2)
    y, x = centred.spent.to_numpy(), np.c_[np.ones(30), centred.year, centred.income]
    result = simstudy.fit(centred, model="tobit", y="spent", x=["year", "income"])
    assert_agrees_with_scipy(result, lambda p: censored_normal(y, x @ p[:3], p[3], y > 0, -1))
    raw = simstudy.fit(spending, model="tobit", y="spent", x=["year", "income"])
    columns = ["estimate", "se", *PROFILE]
    rescaled = raw.table[columns][1:].mul([1, 1e4, 1], axis=0)
    np.testing.assert_allclose(rescaled, result.table[columns][1:], rtol=1e-6)
    assert "beta2 (income)" in repr(raw)


def test_normal_data_censored_at_many_points():
    rng = np.random.default_rng(3)
    time, end = rng.normal(360, 240, 60), rng.uniform(100, 1000, 60)
    y, seen = np.minimum(time, end), time < end
    result = simstudy.fit(y, event=seen, model="censored_normal")
    assert_agrees_with_scipy(result, lambda p: censored_normal(y, *p, seen, 1))


def mixture_loglik(y, p):
    k = (len(p) + 1) // 3
    weights, means, sds = np.r_[p[: k - 1], 1 - sum(p[: k - 1])], p[k - 1 : -k], p[-k:]
    if min(*weights, *sds) <= 0:
        return -np.inf
    terms = np.log(weights / sds / np.sqrt(2 * np.pi)) - ((y[:, None] - means) / sds) ** 2 / 2
    return np.logaddexp.reduce(terms, axis=1).sum()


def test_two_free_components():
    rng = np.random.default_rng(4)
    y = np.r_[rng.normal(55, 6, 40), rng.normal(80, 6, 70)].round()
    assert_agrees_with_scipy(simstudy.fit(y, model="free_mixture"), lambda p: mixture_loglik(y, p))


@pytest.mark.parametrize(
    ("sizes", "means", "sds"),
    [
        ((7, 72, 3), (9.7, 21.4, 33), (0.4, 2.2, 0.9)),
        ((60, 50, 4), (0, 4, 15), (1, 1, 0.7)),
        ((5, 45, 100), (-20, 0, 4), (3, 1, 1)),
    ],
)
@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (-1e6, 1e9)])
def test_default_starts_find_a_small_outlying_group_in_any_units(sizes, means, sds, unit, origin):
    y = np.random.default_rng(5).normal(np.repeat(means, sizes), np.repeat(sds, sizes))
    truth = np.r_[np.divide(sizes, len(y))[:2], means, sds]
    best = -optimize.minimize(lambda p: -max(mixture_loglik(y, p), -1e9), truth, method="SLSQP").fun
    result = simstudy.fit(origin + unit * y, "model.components=3", model="free_mixture")
    assert result.loglik + len(y) * np.log(abs(unit)) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "counts", "estimate", "se"),
    [
        ("linkage", [125, 18, 20, 34], 0.6268214978709824, 0.05146734920088868),
        ("latent_multinomial", [50, 10], 2, 0.5773502691896257),
        ("poisson", [109, 65, 22, 3, 1], 0.61, np.sqrt(0.61 / 200)),
        ("multinomial", [5, 3, 2, 0], 0.5, np.sqrt(0.025)),
    ],
)
def test_counts(model, counts, estimate, se):
    first = simstudy.fit(model=model, counts=counts).table.iloc[0]
    assert (first.estimate, first.se) == pytest.approx((estimate, se), rel=1e-7)


@settings(max_examples=8)
@given(st.integers(2, 40), st.integers(-8, 8), st.sampled_from([0.5, 0.9, 0.999]))
def test_the_profile_intervals_of_a_normal_sample_are_the_exact_ones(n, power, level):
    y = 10.0**power * np.random.default_rng(n).normal(3, 1, n)
    table = simstudy.fit(y, model="normal", level=level).table.set_index("parameter")
    critical, sd = stats.chi2.ppf(level, 1), y.std()
    reach = sd * np.sqrt(np.expm1(critical / n))
    assert list(table.loc["mu", PROFILE]) == pytest.approx(y.mean() + reach * np.r_[-1, 1], 1e-6, 0)
    ratios = table.loc["sigma", PROFILE].to_numpy(float) / sd
    assert n * (2 * np.log(ratios) + ratios**-2 - 1) == pytest.approx(critical, 1e-6)
    assert table.high["mu"] == pytest.approx(y.mean() + np.sqrt(critical / n) * sd, 1e-7, 0)
    assert table.loglik["mu"] == pytest.approx(stats.norm.logpdf(y, y.mean(), sd).sum())


def test_a_profile_interval_may_end_on_an_edge_or_never():
    none = simstudy.fit(model="bernoulli", counts=[10, 0]).table.iloc[0]
    assert (none.status, none.profile_low, np.isnan(none.se)) == ("boundary", 0, True)
    assert none.profile_high == pytest.approx(1 - np.exp(-CRITICAL / 20))
    assert simstudy.fit(model="latent_multinomial", counts=[44, 16]).table.profile_high[0] == 4

    y = np.repeat(range(6), [14, 16, 10, 6, 3, 1])  # too near a Poisson law to rule it out
    result = simstudy.fit(y, model="negative_binomial")
    assert 2 * (result.loglik - stats.poisson.logpmf(y, y.mean()).sum()) < CRITICAL
    assert (result.status, result.table.profile_high[1]) == ("converged", np.inf)


def test_a_profile_that_never_falls_has_no_upper_limit():
    """Once one side is far above the data, raising it further changes nothing."""
    samples = np.random.default_rng(8).normal(0, 1, (12, 30))
    model = {"name": "disequilibrium", "sigma_x": 1, "sigma_y": 2}
    fits = [simstudy.fit(y, model=model) for y in samples]
    rises = {
        2 * (fit.loglik - stats.norm.logpdf(y, y.mean()).sum()): fit.table.profile_high[1]
        for y, fit in zip(samples, fits, strict=True)
        if fit.status == "converged"
    }
    assert min(rises) < 0.01
    assert all((limit == np.inf) == (rise < CRITICAL) for rise, limit in rises.items())


def test_a_second_mode_is_listed_and_the_profile_interval_spans_it():
    y = np.array([-10, -9.5, -9, 9, 9.6, 10.4])
    grid = np.linspace(-15, 15, 60_001)
    loglik = stats.cauchy.logpdf(y[:, None] - grid).sum(axis=0)
    inside = grid[2 * (loglik.max() - loglik) <= CRITICAL]
    result = simstudy.fit(y, "model.known=[scale]", "model.scale=1", model="cauchy")
    assert result.table.estimate[0] == pytest.approx(grid[loglik.argmax()], abs=1e-3)
    assert list(result.table.loc[0, PROFILE]) == pytest.approx(inside[[0, -1]], abs=1e-3)
    assert list(result.modes.loglik) == pytest.approx([loglik[grid > 0].max()])
    assert "the gap" in " ".join(repr(result).split())


@pytest.mark.parametrize(
    ("data", "status"),
    [
        ({"model": "free_mixture", "y": [0, 0, 0, 0, 1, 2, 3, 50]}, "no_maximum"),
        ({"model": "censored_normal", "y": [1, 1, 1], "event": [0, 0, 0]}, "no_maximum"),
        (
            {
                "model": "tobit",
                "y": [0, 1, 0, 4, 3],
                "x": pd.DataFrame({"a": range(5)})[["a", "a"]],
            },
            "singular",
        ),
    ],
)
def test_a_fit_without_a_maximum_has_no_numbers_but_has_pictures(data, status):
    result = simstudy.fit(**data)
    assert result.status == status
    assert result.table[["estimate", "se", "low", "high", *PROFILE]].isna().all(axis=None)
    assert set(result.figures()) == {"fit-data", "fit-likelihood"}


@pytest.mark.parametrize(
    "name", sorted(set(option_files("model")) - {"regression", "meta_analysis"})
)
def test_every_model_fits_and_draws_its_own_data_as_a_study_would(name):
    cell = prepare(Request({"model": name, "n": 40})).cells[0]
    batch = draw(cell, 0, 1)
    values = cell.scenario.values
    held = ("trials", "weight", "capacity", "sigma_x", "sigma_y", "known")
    model = {"name": name} | {key: values[key] for key in held if key in values}
    result = simstudy.fit(model=model, **{role: array[0] for role, array in vars(batch).items()})
    expected = cell.estimator.fit(cell.likelihood, batch)
    assert result.status == Status(expected.status[0]).name.lower()
    if result.status != "singular":
        size = cell.scenario.space.size
        assert list(result.table.estimate[:size]) == pytest.approx(expected.estimate[0])
    figures = result.figures()
    assert "fit-data" in figures
    assert len(figures) > 1


@pytest.mark.usefixtures("own_models")
def test_a_users_model_needs_no_true_values_and_is_checked_first():
    y = np.array([0.3, 1, 2, 0, 4])
    row = simstudy.fit(y, model="own.py:Waiting").table.iloc[0]
    assert (row.estimate, row.se) == pytest.approx(np.array([1, 5**-0.5]) / y.mean(), 1e-5)
    with pytest.raises(simstudy.StudyError, match="fails its checks"):
        simstudy.fit(y, model="own.py:Slipped")


@pytest.mark.usefixtures("own_models")
def test_a_users_function_gives_its_own_interval_or_its_error():
    row = simstudy.fit([2, 3, 9], model="normal", estimator="own.py:median").table.iloc[0]
    assert (row.estimate, row.high) == pytest.approx((3, 3 + 0.5 * stats.norm.ppf(0.975)))
    assert pd.isna(row.profile_high)
    failed = simstudy.fit([2, 3, 9], model="normal", estimator="own.py:resampled")
    assert failed.status == "error"
    assert "ValueError: too large" in repr(failed)
