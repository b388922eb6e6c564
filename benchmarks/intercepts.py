"""One more replicate of a logistic regression with a random intercept, beside a loop over glmm.

pip install glmm
python benchmarks/intercepts.py
"""

import os
import tracemalloc
import warnings
from functools import partial

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits
from timers import one_more_replicate, timed, whole_study

ROUNDS, THEIR_REPLICATES = 3, 300
FORMULA, SLOPE, SD = "y ~ x + (1 | g)", 0.3, 0.7
PROFILE = ["estimator.inference=[profile]"]


def model(size, family="bernoulli"):
    grouped = {"groups": {"g": {"size": size}}, "random": {"g": {"sd": SD}}, "beta": {"x": SLOPE}}
    return {"name": "regression", "family": family, "formula": FORMULA} | grouped


def loop(nodes):
    import glmm

    rng, g = np.random.default_rng(1), np.repeat(np.arange(20), 10)
    labels = g.astype(str)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(THEIR_REPLICATES):
            x = rng.standard_normal(len(g))
            y = rng.binomial(1, expit(SLOPE * x + rng.normal(0, SD, 20)[g]))
            glmm.fit({"y": y, "x": x, "g": labels}, FORMULA, "binomial", nagq=nodes)


def contest(nodes, replicates):
    timers, keys = {"glmm": partial(timed, loop, nodes)}, [f"estimator.nodes={nodes}"]
    ours, seconds = one_more_replicate(model(10), 20, replicates, timers, ROUNDS, keys)
    theirs = seconds["glmm"] / THEIR_REPLICATES
    print(f"nodes={nodes}: {1e6 * ours:.0f} µs; glmm {1e6 * theirs:,.0f} µs, {theirs / ours:.3g}×")


def profiles():
    for family in ("bernoulli", "negative_binomial", "zero_inflated_poisson", "student"):
        ours, _ = one_more_replicate(model(10, family), 20, 300, {}, 1, PROFILE)
        print(f"{family}, with profile intervals: {1e3 * ours:.2g} ms", flush=True)


def memory():
    """That a study of two replicates allocates at its peak."""
    for n, size in ((10_000, 10), (100_000, 10), (10, 10_000), (10, 100_000)):
        tracemalloc.start()
        whole_study(model(size), n, 2)
        print(f"{n:,} clusters of {size:,}: {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB")
        tracemalloc.stop()


def growth():
    for n, size in ((100, 10), (10_000, 10), (10, 100), (10, 10_000)):
        ours, _ = one_more_replicate(model(size), n, 10**6 // (n * size), {}, 1)
        print(f"{n:,} clusters of {size:,}: {1e9 * ours / (n * size):,.0f} ns a row", flush=True)


if __name__ == "__main__":
    os.environ["RAYON_NUM_THREADS"] = "1"  # glmm's
    with threadpool_limits(1):
        contest(1, 6000)
        contest(15, 2000)
        profiles()
        growth()
        memory()
