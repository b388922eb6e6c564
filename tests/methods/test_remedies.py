"""Where a cell differs, remedies are tried on its data and confirmed on fresh ones."""

import numpy as np
import pandas as pd
import pytest
from measured import assert_near
from scipy import stats

import simstudy
from simstudy import InputError

NORMAL = {"name": "normal", "known": ["mu"]}


def test_the_first_remedy_that_agrees_is_named_and_confirmed_on_fresh_replicates(run):
    keys = {"model": NORMAL, "n": [4, 2000], "replicates": 4000, "bands": {"coverage": [0.6, 1.4]}}
    study = run(remedies=["sandwich", "profile", "bca"], **keys)
    table = pd.read_csv(study.path / "remedies.csv")
    assert list(table.remedy) == ["sandwich", "profile"]
    assert set(table.n) == {4}
    sandwich, profile = table.itertuples()
    assert (sandwich.verdict, sandwich.fresh, sandwich.used) == ("differs", False, 4000)
    assert (profile.verdict, profile.fresh) == ("agrees", True)
    # With u = n·s²/σ², which is χ², the deviance is u − n − n·log(u/n).
    u = stats.chi2.ppf((np.arange(10**5) + 0.5) / 10**5, 4)
    assert_near(profile, np.mean(u - 4 - 4 * np.log(u / 4) <= stats.chi2.ppf(0.95, 1)))
    said = " ".join(str(study).split())
    assert "At n = 4, Wald intervals cover" in said
    assert "so use those" in said
    # The same data give the sandwich its own coverage, and others give the profile its verdict.
    again = run(estimator={"name": "mle", "inference": ["sandwich", "profile"]}, **keys).summary
    coverage = again.query("n == 4 and parameter == 'sigma'").set_index("measure").value
    assert sandwich.value == coverage.sandwich_coverage
    assert profile.value != coverage.profile_coverage


def test_if_nothing_agrees_it_says_so_and_stale_remedies_are_not_shown(run):
    study = run(model=NORMAL, n=3, replicates=500, remedies=["sandwich"])
    assert "No remedy agrees" in " ".join(str(simstudy.load(study.path)).split())
    more = simstudy.resume(study.path, replicates=600)
    assert list(more.remedies.used) == [600]
    without = simstudy.resume(study.path, remedies=False)
    assert without.remedies.empty
    assert not (study.path / "remedies.csv").exists()


def test_an_unknown_remedy_is_refused(run):
    with pytest.raises(InputError, match="Did you mean 'bartlett'"):
        run(model=NORMAL, remedies=["bartlet"])


def test_a_meta_analysis_gets_the_remedy_that_is_made_for_it(run):
    """With equal variances, Hartung and Knapp's interval is the exact t."""
    model = {"name": "meta_analysis", "variances": [0.01], "tau2": 1}
    keys = {"model": model, "n": 4, "replicates": 6000, "remedies": True}
    tried = run(estimator="dersimonian_laird", **keys).remedies
    assert tried.query("parameter == 'tau2' and remedy == 'hartung_knapp'").value.isna().all()
    *_, row = tried.query("parameter == 'Intercept' and check == 'coverage'").itertuples()
    assert row.remedy == "hartung_knapp"
    assert abs(row.value - 0.95) < 4 * row.mcse


def test_intervals_that_are_missing_on_a_boundary_are_said_to_be(run):
    keys = {"model": {"name": "bernoulli", "p": 0.1}, "n": 10, "replicates": 300}
    fits = run(estimator={"name": "mle", "inference": ["bartlett", "rstar"]}, **keys).replicates
    on_edge = fits.status == "boundary"
    assert fits.loc[on_edge, ["bartlett_high", "rstar_high"]].isna().all(axis=None)
    said = " ".join(str(run(remedies=["rstar"], **keys)).split())
    assert f"{on_edge.mean():.0%} of fits lie on a boundary. There r* intervals don't" in said
