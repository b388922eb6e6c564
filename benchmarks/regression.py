"""One more replicate of a regression by maximum likelihood, beside MCPower and SimDesign.

    python benchmarks/regression.py [STUDY … | shapes | growth]

It times MCPower if that is installed, and SimDesign if `Rscript` is on the path.
"""

import sys
from functools import partial

import numpy as np
from contests import contest
from threadpoolctl import threadpool_limits
from timers import one_more_replicate

from simstudy import Model, Positive

SLOPE = 0.3


class OwnWeibull(Model):
    parameters = {"rate": Positive(1), "shape": Positive(1)}

    def sample(self, rng, theta, size):
        return (rng.exponential(size=size) / theta.rate) ** (1 / theta.shape)

    def logpdf(self, data, theta):
        hazard = theta.rate * theta.shape * data.y ** (theta.shape - 1)
        return np.log(hazard) + self.logsf(data, theta)

    def logsf(self, data, theta):
        return -theta.rate * data.y**theta.shape


def regression(family, slopes=5, **keys):
    beta = {f"x{j}": SLOPE * min(1, (5 / slopes) ** 0.5) for j in range(slopes)}
    model = {"name": "regression", "family": family, "formula": "y ~ .", "beta": beta}
    return model | {"covariates": {"x": {"name": "norm", "columns": slopes}}} | keys


CENSORED = {"shape": 1.5, "censoring": {"at": 1}}
# The model, simstudy's replicates, and its other keys. Each has n = 200 and five slopes.
STUDIES = {
    "logistic": (regression("bernoulli"), 20_000, []),
    "profile": (regression("bernoulli"), 3000, ["estimator.inference=[wald,profile]"]),
    "weibull": (regression("weibull", **CENSORED), 8000, []),
    "own_weibull": (regression(OwnWeibull, **CENSORED), 8000, []),
    "negative_binomial": (regression("negative_binomial"), 5000, []),
    "beta": (regression("beta"), 5000, []),
    "ordinal": (regression("ordinal"), 8000, []),
}


def mcpower(family="normal", terms="x0 + x1 + x2 + x3 + x4"):
    from mcpower import MCPower

    study = MCPower(f"y = {terms}", **({} if family == "normal" else {"family": "logit"}))
    study.set_effects({term: SLOPE for term in terms.split(" + ") if term != "g"})
    return study if family == "normal" else study.set_baseline_probability(0.5)


TRIAL_TERMS = "t + g + x0 + x1 + t:x0"
TRIAL = {
    "formula": f"y ~ {TRIAL_TERMS}",
    "covariates": {
        "t": {"name": "arms", "shares": [0.5, 0.5]},
        "g": {"name": "categorical", "shares": [0.3, 0.3, 0.4], "levels": ["low", "mid", "severe"]},
        "x": {"name": "norm", "columns": 2, "correlation": 0.3},
    },
    "beta": dict.fromkeys(["t", "g[T.mid]", "g[T.severe]", "x0", "x1", "t:x0"], SLOPE),
}


def trial_in_mcpower(family):
    study = mcpower(family, TRIAL_TERMS).set_variable_type("t=binary, g=(factor,0.3,0.3,0.4)")
    return study.set_effects({"g[2]": SLOPE, "g[3]": SLOPE}).set_correlations({("x0", "x1"): 0.3})


def correlated_in_mcpower(family):
    return mcpower(family).set_correlations(0.3 + 0.7 * np.eye(5))


def shapes():
    """Other designs than five normal slopes at n = 200, by least squares and as logistic fits."""
    correlated = {"name": "norm", "columns": 5, "correlation": 0.3}
    eleven = [f"x{j}" for j in range(11)]
    for family, keys in (("normal", ["estimator=ols"]), ("bernoulli", [])):
        five, trial = partial(mcpower, family), partial(trial_in_mcpower, family)
        wide = regression(family, 11, beta=dict.fromkeys(eleven, SLOPE))
        tied = regression(family, covariates={"x": correlated})
        for label, model, n, theirs in (
            ("n = 50", regression(family), 50, five),
            ("n = 1,000", regression(family), 1000, five),
            ("correlated slopes", tied, 200, partial(correlated_in_mcpower, family)),
            ("12 coefficients", wide, 200, partial(five, " + ".join(eleven))),
            ("a trial with a factor", regression(family, **TRIAL), 200, trial),
        ):
            replicates = min(30_000, 5 * 10**6 // n)
            contest(f"{family}, {label}", model, n, replicates, keys, theirs, rows=n)


def compare(name):
    model, replicates, keys = STUDIES[name]
    r = ("regression.R", name.removeprefix("own_"))
    theirs = partial(mcpower, "bernoulli") if name == "logistic" else None
    contest(name, model, 200, replicates, keys, theirs, r)


def growth():
    for n, size, replicates in (
        (1000, 6, 3000),
        (100_000, 6, 40),
        (2000, 25, 400),
        (2000, 100, 60),
    ):
        ours, _ = one_more_replicate(regression("bernoulli", size - 1), n, replicates, {}, 2)
        print(f"n = {n:,}, {size} coefficients: {1e6 * ours:,.0f} µs", flush=True)


if __name__ == "__main__":
    jobs = {name: partial(compare, name) for name in STUDIES} | {"shapes": shapes, "growth": growth}
    with threadpool_limits(1):
        for name in sys.argv[1:] or jobs:
            jobs[name]()
