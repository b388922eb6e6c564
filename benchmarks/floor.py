"""The cost of one more replicate, beside drawing its data or beside the usual fitter.

    python benchmarks/floor.py [--rounds=3] [STUDY …]

It needs statsmodels, and exits with 1 if a study is over its limit.
`scipy` and `held_out` name groups of studies.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import held_out
import numpy as np
import user_models as users
from scipy import stats
from statsmodels.regression.quantile_regression import QuantReg
from threadpoolctl import threadpool_limits
from timers import one_more_replicate, timed

from simstudy.design.prepare import prepare
from simstudy.spec.compose import Request
from simstudy.validation import plain

CLOSED_FORM_SECONDS = 100e-6  # what a family may take however quick its own `fit` is
FITTED_SETS = 40


@dataclass(frozen=True)
class Study:
    model: object
    n: int
    replicates: int
    limit: float  # as a multiple of the yardstick
    rival: Callable | None = None  # fits one data set; without it, the yardstick is drawing
    allowance: float = 0  # seconds that are always within the limit


def family(name, replicates=5000, **params):
    """SciPy's `fit` estimates the same parameters, and gives no standard errors."""
    held = {f"f{key}": value for key, value in (("loc", 0), ("scale", 1)) if key not in params}
    model = {"name": "scipy", "distribution": name, "params": params}
    fit = partial(getattr(stats, name).fit, **held)
    return Study(model, 100, replicates, 1, lambda y: fit(y), CLOSED_FORM_SECONDS)


FAMILIES = [
    family("beta", a=2, b=3),
    family("burr12", c=2, d=2, scale=1),
    family("cauchy", loc=0, scale=1),
    family("expon", loc=1, scale=2),
    family("exponnorm", K=1.5, loc=0, scale=1),
    family("fisk", c=3, scale=2),
    family("gamma", a=2, scale=2),
    family("genextreme", c=-0.1, loc=0, scale=1),
    family("genpareto", c=0.2, scale=1),
    family("gumbel_r", loc=0, scale=2),
    family("invgauss", mu=0.5, scale=2),
    family("laplace", loc=0, scale=1),
    family("logistic", loc=0, scale=1),
    family("lognorm", s=0.7, scale=2),
    family("norm", loc=1, scale=2),
    family("pareto", b=3, scale=1),
    family("skewnorm", a=3, loc=0, scale=1),
    family("t", df=5, loc=0, scale=1),
    family("uniform", loc=0, scale=2),
    family("weibull_min", c=1.5, scale=2),
]
STUDIES = {
    "weibull": Study(users.Weibull, 100, 100_000, 8),
    "logistic": Study(users.Logistic, 200, 30_000, 4),
    "logistic_30": Study(users.WideLogistic, 500, 2000, np.inf),
    "two_means": Study(users.TwoMeans, 100, 20_000, 100),
    "mixture_100": Study("mixture", 100, 200_000, 5.4),
    "mixture_1000": Study("mixture", 1000, 30_000, 3.2),
    "free_mixture": Study("free_mixture", 200, 6000, 60),
    "median": Study(users.MedianRegression, 50, 30_000, 1, lambda y, x: QuantReg(y, x).fit()),
    # From here on, each has the limit of the study above that it is most like.
    "kumaraswamy": Study(users.Kumaraswamy, 100, 100_000, 8),
    "betabinom": Study(users.BetaBinomial, 100, 20_000, 8),
    "poisson_rates": Study(users.PoissonRates, 200, 20_000, 4),
    "lognormal": Study(users.CensoredLognormal, 200, 20_000, 4),
    "two_poissons": Study(users.TwoPoissons, 100, 10_000, 100),
    "two_binomials": Study(users.TwoBinomials, 100, 10_000, 100),
    "truncexpon": family("truncexpon", 2000, b=2, scale=1.5),
    "exponentiated": Study(users.ExponentiatedExponential, 100, 100_000, 8),
    "bivariate": Study(users.BivariateNormal, 100, 50_000, 8),
    "ordered": Study(users.OrderedProbit, 200, 20_000, 4),
    "contaminated": Study(users.Contaminated, 100, 10_000, 100),
    "decile": Study(users.UpperDecile, 80, 5000, 1, lambda y, x: QuantReg(y, x).fit(0.9)),
    "birnbaum": Study(users.BirnbaumSaunders, 100, 100_000, 8),
    "nakagami": Study(users.Nakagami, 100, 100_000, 8),
    "gamma_regression": Study(users.GammaRegression, 200, 20_000, 4),
    "beta_uniform": Study(users.BetaUniform, 100, 20_000, 100),
    "quartile": Study(users.LowerQuartile, 150, 5000, 1, lambda y, x: QuantReg(y, x).fit(0.25)),
    "beta_regression": Study(users.BetaRegression, 200, 20_000, 4),
    "wald_regression": Study(users.InverseGaussianRegression, 200, 20_000, 4),
    "censored_gamma": Study(users.CensoredGamma, 100, 50_000, 8),
    "extremes": Study(users.Extremes, 100, 50_000, 8),
    "inverse_gamma": Study(users.InverseGamma, 100, 100_000, 8),
    "chen": Study(users.Chen, 100, 100_000, 8),
    "cloglog": Study(users.ComplementaryLogLog, 200, 20_000, 4),
    "geometrics": Study(users.TwoGeometrics, 100, 10_000, 100),
    "tercile": Study(users.UpperTercile, 120, 5000, 1, lambda y, x: QuantReg(y, x).fit(2 / 3)),
    "nadarajah": Study(users.NadarajahHaghighi, 100, 100_000, 8),
    "betabinom_regression": Study(users.BetaBinomialRegression, 200, 20_000, 4),
    "two_weibulls": Study(users.WeibullMixture, 100, 20_000, 100),
    "upper_quartile": Study(
        users.UpperQuartile, 50, 30_000, 1, lambda y, x: QuantReg(y, x).fit(0.75)
    ),
    "generalised_poisson": Study(users.GeneralizedPoisson, 100, 100_000, 8),
    "marshall_olkin": Study(users.MarshallOlkinExponential, 100, 100_000, 8),
    "simplex_regression": Study(users.SimplexRegression, 200, 20_000, 4),
    "peak": Study(users.PeakOnBackground, 100, 20_000, 100),
    "quintile": Study(
        users.QuantileRegression80, 50, 30_000, 1, lambda y, x: QuantReg(y, x).fit(0.8)
    ),
    "occupancy": Study(users.SiteOccupancy, 100, 100_000, 8),
    "polya_aeppli": Study(users.PolyaAeppli, 100, 20_000, 8),
    "linear_hazard": Study(users.LinearFailureRate, 100, 100_000, 8),
    "frontier": Study(users.StochasticFrontier, 200, 20_000, 4),
    "ratings": Study(users.CubRatings, 100, 20_000, 100),
    "third_decile": Study(
        users.QuantileRegression30, 50, 30_000, 1, lambda y, x: QuantReg(y, x).fit(0.3)
    ),
    "held_out.continuous": Study(held_out.KDistribution, 100, 2000, 8),
    "held_out.discrete": Study(held_out.NeymanTypeA, 100, 30_000, 8),
    "held_out.regression": Study(held_out.NelsonSiegel, 200, 5000, 4),
    "held_out.mixture": Study(held_out.ZhangLuck, 100, 20_000, 100),
    "held_out.quantile": Study(
        held_out.BirthWeightQuantile, 50, 20_000, 1, lambda y, x: QuantReg(y, x).fit(0.1)
    ),
    **{f"scipy.{study.model['distribution']}": study for study in FAMILIES},
}


def yardstick(study):
    """A timer of the seconds for one data set."""
    (setting,) = prepare(Request(plain({"model": study.model, "estimators": {}}))).settings
    sample = partial(setting.scenario.sample, np.random.Generator(np.random.SFC64(0)))
    if study.rival:
        sets = list(zip(*vars(sample((FITTED_SETS, study.n))).values(), strict=True))
        return lambda: timed(lambda: [study.rival(*arrays) for arrays in sets]) / FITTED_SETS
    block = 60_000 // study.n

    def draw():
        for _ in range(50):
            sample((block, study.n))

    return lambda: timed(draw) / (50 * block)


def is_within_limit(name, study, rounds):
    ours, others = one_more_replicate(
        study.model, study.n, study.replicates, {"theirs": yardstick(study)}, rounds
    )
    theirs = others["theirs"]
    within = 0 < ours <= max(study.limit * theirs, study.allowance)  # or else it timed noise
    print(
        f"{name:22}{1e6 * ours:8.1f} µs   {'its fit' if study.rival else 'drawing'}"
        f"{1e6 * theirs:10.1f} µs   ratio {ours / theirs:7.3g}   limit {study.limit:<4g}"
        f"{'' if within else ' OVER'}",
        flush=True,
    )
    return within


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("studies", nargs="*")
    given = parser.parse_args()
    wanted = set(given.studies or STUDIES)
    if wanted - {*STUDIES, "scipy", "held_out"}:
        parser.error(f"The studies are: {', '.join(STUDIES)}")
    chosen = {name: own for name, own in STUDIES.items() if wanted & {name, name.split(".")[0]}}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        results = [is_within_limit(name, study, given.rounds) for name, study in chosen.items()]
    sys.exit(not all(results))
