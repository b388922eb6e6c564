"""One more replicate of a regression by maximum likelihood, beside MCPower and SimDesign.

    python benchmarks/regression.py [STUDY … | growth]

It times MCPower if that is installed, and SimDesign if `Rscript` is on the path.
"""

import sys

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


def mcpower(**keys):
    from mcpower import MCPower

    names = [f"x{j}" for j in range(5)]
    study = MCPower(f"y = {' + '.join(names)}", **keys)
    return study.set_effects(", ".join(f"{name}={SLOPE}" for name in names))


def logistic_mcpower():
    return mcpower(family="logit").set_baseline_probability(0.5)


def compare(name):
    model, replicates, keys = STUDIES[name]
    r = ("regression.R", name.removeprefix("own_"))
    contest(name, model, 200, replicates, keys, logistic_mcpower if name == "logistic" else None, r)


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
    with threadpool_limits(1):
        for name in sys.argv[1:] or [*STUDIES, "growth"]:
            growth() if name == "growth" else compare(name)
