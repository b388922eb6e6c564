"""`ols` beside MCPower, `cox` beside R's `coxph.fit`, and `fit` on a million rows.

    python benchmarks/coefficients.py [ols | cox | growth | million …]

It times MCPower if that is installed, and R if `Rscript` is on the path.
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from regression import ROUNDS, SLOPE, regression
from threadpoolctl import threadpool_limits
from timers import one_more_replicate, quickest, timed

import simstudy

SURVIVAL = {"family": "exponential", "censoring": {"at": 1}}


def mcpower(replicates):
    from mcpower import MCPower

    names = [f"x{j}" for j in range(5)]
    study = MCPower(f"y = {' + '.join(names)}")
    study.set_effects(", ".join(f"{name}={SLOPE}" for name in names))
    study.find_power(200, n_sims=replicates, progress_callback=False, verbose=False)


def show(name, ours, rivals):
    ratios = (f"{rival} {1e6 * own:,.1f} µs, {own / ours:.3g}×" for rival, own in rivals.items())
    print(f"{name}: {1e6 * ours:,.1f} µs", *ratios, sep="; ", flush=True)


def ols(replicates=40_000):
    counts = (replicates // 10, replicates // 10 + replicates) if find_spec("mcpower") else ()
    timers = {count: partial(timed, mcpower, count) for count in counts}
    ours, seconds = one_more_replicate(
        regression("normal"), 200, replicates, timers, ROUNDS, ["estimator=ols"]
    )
    rivals = {"MCPower": (seconds[counts[1]] - seconds[counts[0]]) / replicates} if counts else {}
    show("ols, n = 200, 6 coefficients", ours, rivals)


def cox():
    model = regression(slopes=1, **SURVIVAL)
    ours, _ = one_more_replicate(model, 500, 20_000, {}, ROUNDS, ["estimator=cox"])
    rivals = {}
    if shutil.which("Rscript"):
        script = Path(__file__).with_suffix(".R")
        seconds = map(float, subprocess.check_output(["Rscript", script]).split())
        rivals = dict(zip(("a loop over coxph.fit", "its fits alone"), seconds, strict=True))
    show("cox, n = 500, 1 coefficient", ours, rivals)


def growth():
    sizes = ((1000, 5, 2000), (100_000, 5, 30), (2000, 25, 300), (2000, 100, 60))
    for name, keys in (("ols", {"family": "normal"}), ("cox", SURVIVAL)):
        for n, slopes, replicates in sizes:
            model = regression(slopes=slopes, **keys)
            ours, _ = one_more_replicate(model, n, replicates, {}, 2, [f"estimator={name}"])
            show(f"{name}, n = {n:,}, {slopes} slopes", ours, {})


def million(n=10**6):
    """Three numbers and a factor of four levels, from a DataFrame to a table with Wald limits."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    data["g"] = rng.choice(["north", "east", "south", "west"], n).astype(object)
    eta = SLOPE * (data.a + data.b + (data.g == "west"))
    data["y"], data["cured"] = eta + rng.normal(size=n), 1 * (eta > rng.logistic(size=n))
    data["days"], data["died"] = np.ceil(100 * rng.exponential(np.exp(-eta))), rng.random(n) < 0.7
    for response, keys, theirs in (
        ("y", {"estimator": "ols"}, smf.ols),
        ("cured", {"family": "bernoulli"}, smf.logit),
        ("days", {"estimator": "cox", "event": "died"}, None),  # PHReg keeps every risk set
    ):
        formula = f"{response} ~ a + b + c + g"
        fit = partial(simstudy.fit, data, formula=formula, **keys)
        timers = {"simstudy": partial(timed, partial(fit, inference=["wald"]))}
        if theirs:
            timers["statsmodels"] = partial(timed, in_statsmodels, theirs, formula, data)
        seconds = quickest(timers, 2)
        print(f"{formula}:", "; ".join(f"{k} {v:.2f} s" for k, v in seconds.items()), flush=True)


def in_statsmodels(model, formula, data):
    return model(formula, data).fit(disp=False).conf_int()


if __name__ == "__main__":
    os.environ["RAYON_NUM_THREADS"] = "1"  # MCPower's
    jobs = {job.__name__: job for job in (ols, cox, growth, million)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or jobs:
            jobs[name]()
