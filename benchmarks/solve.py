"""`solve` beside SimDesign's SimSolve: the size of each arm that gives a t test 80% power.

    python benchmarks/solve.py [SEEDS]

Both are timed by CPU time, first with their libraries loaded and then as whole programs. Both run
at their defaults, and the RMSE about the exact answer shows how precise each then is.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import special, stats
from timers import cpu_seconds, timed

import simstudy

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 20
EXACT = 63.766
GOAL = {"for": "n", "between": [10, 400], "measure": "rejection_rate", "equals": 0.8}
REGRESSION = {
    "model": {
        "name": "regression",
        "formula": "y ~ trt",
        "covariates": {"trt": {"name": "arms", "shares": [0.5, 0.5]}},
        "beta": {"trt": 0.5},
        "sigma": 1,
    },
    "estimator": "ols",
    "estimands": {"trt": 0.5},
}


class Arms(simstudy.Model):
    """Two normal samples of n each."""

    parameters = {"effect": simstudy.Real(0.5)}

    def sample(self, rng, theta, size):
        return {"y": rng.standard_normal(size), "z": theta.effect + rng.standard_normal(size)}


class Student(simstudy.Estimator):
    """The pooled t test, on all replicates at once."""

    def fit(self, likelihood, data):
        n, difference = data.y.shape[1], data.z.mean(1) - data.y.mean(1)
        se = np.sqrt((data.y.var(1) + data.z.var(1)) / (n - 1))
        p_value = 2 * special.stdtr(2 * n - 2, -np.abs(difference / se))
        return simstudy.Fits(difference, p_value=p_value)


def arms(rng, n):
    return {"y": rng.standard_normal(n), "z": 0.5 + rng.standard_normal(n)}


def scipy_test(y, z):
    return stats.ttest_ind(z, y)


def ours(seed, arms_in_n=1, **keys):
    goal = GOAL | {"between": [arms_in_n * end for end in GOAL["between"]]}
    with TemporaryDirectory() as folder:
        start = cpu_seconds()
        study = simstudy.run(**keys, solve=goal, seed=seed, jobs=1, report=False, out=folder)
        [row] = study.solutions.itertuples()
        each_arm = np.divide([row.value, row.low, row.high], arms_in_n)
        return *each_arm, row.replicates, cpu_seconds() - start


def simsolve(seed):
    command = ["Rscript", Path(__file__).with_name("simsolve.R"), str(seed)]
    return tuple(map(float, subprocess.check_output(command, text=True).split()))


WAYS = {
    "SimSolve": simsolve,
    "solve, built-in regression and ols": lambda seed: ours(seed, 2, **REGRESSION),
    "solve, batched Model and Estimator": lambda seed: ours(seed, model=Arms, estimator=Student),
    "solve, functions with SciPy's test": lambda seed: ours(seed, model=arms, estimator=scipy_test),
}


def as_programs():
    """With start-up and, for simstudy, first without and then with its figures and report."""
    with TemporaryDirectory() as folder:
        study = Path(folder, "power.yaml")
        study.write_text(json.dumps(REGRESSION | {"solve": GOAL | {"between": [20, 800]}}))
        for report in ("false", "true"):
            keys = [f"experiment={study}", "jobs=1", f"report={report}", f"out={folder}/{report}"]
            command = [sys.executable, "-m", "simstudy", *keys]
            yield timed(partial(subprocess.run, command, check=True, capture_output=True))
    yield timed(simsolve, 1)


def bare_tests(count=1000):
    """The seconds of one replicate of the functions, with no study round them."""
    rng = np.random.default_rng(0)
    return timed(lambda: [scipy_test(**arms(rng, 64)) for _ in range(count)]) / count


if __name__ == "__main__":
    ours(0, 2, **REGRESSION)  # loads the libraries
    ours(0, model=Arms, estimator=Student)
    runs = [[way(seed) for way in WAYS.values()] for seed in range(1, ROUNDS + 1)]
    value, low, high, replicates, seconds = np.transpose(runs)
    print("| | Seconds | Ratio | Replicates | RMSE | Half-width | Cover |\n|---|" + "--:|" * 6)
    for at, name in enumerate(WAYS):
        print(
            f"| {name} | {seconds[at].mean():.2f} | {seconds[0].mean() / seconds[at].mean():.1f}× "
            f"| {replicates[at].mean():,.0f} | {np.sqrt(np.mean((value[at] - EXACT) ** 2)):.2f} "
            f"| {np.mean(high[at] - low[at]) / 2:.2f} "
            f"| {((low[at] < EXACT) & (high[at] > EXACT)).sum()} of {ROUNDS} |"
        )
    print(f"\nThe functions alone take {bare_tests() * replicates[-1].mean():.2f} s for theirs.")
    print(
        "As programs: {:.1f} s, with a report {:.1f} s, SimSolve {:.1f} s.".format(*as_programs())
    )
