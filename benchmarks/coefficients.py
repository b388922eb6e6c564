"""`ols` beside MCPower, `cox` beside R's `coxph.fit`, and `fit` on a million rows.

    python benchmarks/coefficients.py [ols | cox | growth | million …]

It times MCPower if that is installed, and R if `Rscript` is on the path.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from contests import contest
from regression import SLOPE, mcpower, regression
from threadpoolctl import threadpool_limits
from timers import quickest, timed

import simstudy

SURVIVAL = {"family": "exponential", "censoring": {"at": 1}}


def ols():
    label = "ols, n = 200, 6 coefficients"
    contest(label, regression("normal"), 200, 40_000, ["estimator=ols"], mcpower)


def cox():
    label, model = "cox, n = 500, 1 coefficient", regression(slopes=1, **SURVIVAL)
    names = ("a loop over coxph.fit", "its fits alone")
    contest(label, model, 500, 20_000, ["estimator=cox"], r=["coefficients.R"], r_names=names)


def growth():
    sizes = ((1000, 5, 2000), (100_000, 5, 30), (2000, 25, 300), (2000, 100, 60))
    for name, keys in (("ols", {"family": "normal"}), ("cox", SURVIVAL)):
        for n, slopes, replicates in sizes:
            model = regression(slopes=slopes, **keys)
            label = f"{name}, n = {n:,}, {slopes} slopes"
            contest(label, model, n, replicates, [f"estimator={name}"])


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
    jobs = {job.__name__: job for job in (ols, cox, growth, million)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or jobs:
            jobs[name]()
