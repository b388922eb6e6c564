"""One more replicate of a regression by maximum likelihood, beside MCPower and SimDesign.

    python benchmarks/regression.py [STUDY … | growth]

It times MCPower if that is installed, and SimDesign if `Rscript` is on the path.
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timers import one_more_replicate, timed

from simstudy import Model, Positive

ROUNDS, SLOPE = 3, 0.3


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


def mcpower(replicates):
    from mcpower import MCPower

    names = [f"x{j}" for j in range(5)]
    study = MCPower(f"y = {' + '.join(names)}", family="logit").set_baseline_probability(0.5)
    study.set_effects(", ".join(f"{name}={SLOPE}" for name in names))
    study.find_power(200, n_sims=replicates, progress_callback=False, verbose=False)


def in_simdesign(study):
    script = Path(__file__).with_name("regression.R")
    ended = subprocess.run(["Rscript", script, study], capture_output=True, text=True, check=True)
    return float(ended.stdout.split()[-1])


def contest(name):
    model, replicates, keys = STUDIES[name]
    few, timers = replicates // 10, {}
    if name == "logistic" and find_spec("mcpower"):
        timers = {count: partial(timed, mcpower, count) for count in (few, few + replicates)}
    ours, seconds = one_more_replicate(model, 200, replicates, timers, ROUNDS, keys)
    rivals = {"MCPower": (seconds[few + replicates] - seconds[few]) / replicates} if timers else {}
    if shutil.which("Rscript") and name != "own_weibull":
        rivals["SimDesign"] = in_simdesign(name)
    ratios = (f"{rival} {1e6 * own:,.0f} µs, {own / ours:.3g}×" for rival, own in rivals.items())
    print(f"{name}: {1e6 * ours:.1f} µs", *ratios, sep="; ", flush=True)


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
    os.environ["RAYON_NUM_THREADS"] = "1"  # MCPower's
    with threadpool_limits(1):
        for name in sys.argv[1:] or [*STUDIES, "growth"]:
            growth() if name == "growth" else contest(name)
