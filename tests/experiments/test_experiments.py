"""The experiments that ship: at their defaults, and pointed at other models and sizes."""

import pytest

import simstudy
from simstudy.cli import main
from simstudy.spec.locations import option_files

NAMES = sorted(option_files("experiment"))
OWN_MODELS = """
import numpy as np
from scipy.special import gammaln
from simstudy import Model, Positive

class Rayleigh(Model):
    parameters = {"scale": Positive(2)}
    def sample(self, rng, theta, size):
        return rng.rayleigh(theta.scale, size)
    def logpdf(self, data, theta):
        return np.log(data.y / theta.scale**2) - (data.y / theta.scale) ** 2 / 2

class TwoRates(Model):
    parameters = {"a": Positive(1), "b": Positive(7)}
    def sample(self, rng, theta, size):
        return rng.poisson(np.where(rng.random(size) < 0.3, theta.a, theta.b))
    def parts(self, data, theta):
        return [np.log(w) + data.y * np.log(r) - r for w, r in ((0.3, theta.a), (0.7, theta.b))]
    def logpdf(self, data, theta):
        return np.logaddexp(*self.parts(data, theta)) - gammaln(data.y + 1)
    def e_step(self, data, theta):
        first, second = self.parts(data, theta)
        return np.exp(first - np.logaddexp(first, second))
    def m_step(self, data, share, known):
        return {k: (w * data.y).sum(1) / w.sum(1) for k, w in (("a", share), ("b", 1 - share))}
"""


def assert_met(study):
    assert len(study.claims)
    assert study.claims.met.all(), study.claims[~study.claims.met].to_dict("records")


def assert_drawn(study):
    page = (study.path / "report.html").read_text("utf-8")
    assert "<figure" in page
    for figure in study.findings.figures:
        assert f'id="figure-{figure.name}"' in page
        for plot in figure.plots:
            assert not plot.selection.names or study.findings.rows.select(plot.selection)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_meets_its_claims_and_draws_its_figures(name, tmp_path):
    study = simstudy.run(experiment=name, jobs=1, out=tmp_path / "out")
    assert_met(study)
    assert_drawn(study)
    assert not study.findings.left_out
    assert all(study.folder.config[key] for key in ("title", "statement"))


def test_the_normal_law_fails_in_tiny_samples(tmp_path):
    arguments = ["n=3,4,5", "replicates=1000", "report=false", "jobs=1", f"out={tmp_path}/out"]
    assert main(["experiment=asymptotic_normality", *arguments]) == 1
    assert not simstudy.load(tmp_path / "out").claims.met.any()


@pytest.mark.parametrize(
    ("overrides", "kept", "left_out"),
    [
        ("score_and_information model=tobit n=100", 3, 3),
        ("score_and_information model=uniform model.theta=1e4 replicates=500", 3, 3),
        ("score_and_information model=OWN:Rayleigh n=200", 3, 3),
        ("likelihood_concentration model=OWN:Rayleigh n=10,100 replicates=4000", 4, 0),
        ("likelihood_concentration model=multinomial n=200", 3, 1),
        ("wilks model=OWN:Rayleigh n=50 seed=5", 3, 2),
        ("wilks model.theta=3 n=300", 3, 2),
        ("em_starts model=OWN:TwoRates n=100", 3, 2),
        ("em_starts model=linkage", 3, 2),
        ("em_convergence model=mixture n=500", 6, 2),
        ("binomial_coverage model.p=0.2 n=20,30", 1, 3),
    ],
)
def test_overrides_keep_the_claims_that_still_have_a_subject(overrides, kept, left_out, tmp_path):
    (tmp_path / "own.py").write_text(OWN_MODELS)
    arguments = f"experiment={overrides}".replace("OWN", str(tmp_path / "own.py")).split()
    drawn = "OWN" in overrides or "linkage" in overrides
    study = simstudy.run(*arguments, jobs=1, report=drawn, out=tmp_path / "out")
    assert_met(study)
    assert (len(study.claims), len(study.findings.left_out)) == (kept, left_out)
    if drawn:
        assert_drawn(study)
        assert ("Left out" in (study.path / "report.html").read_text()) == bool(left_out)


def test_a_theorem_that_fails_for_another_model_is_not_met(tmp_path):
    """The profile score of the Neyman-Scott model has mean −1/(2σ²), which is −½·√I."""
    keys = {"model": "neyman_scott", "n": 50, "replicates": 2000, "report": False}
    study = simstudy.run(experiment="score_and_information", **keys, out=tmp_path / "out")
    assert not study.claims.met.any()
    mean = study.probes.query("quantity == 'mean_score'").iloc[0]
    assert abs(mean.value + 0.5) < 4 * mean.mcse
