"""One more replicate of a mixed model or a meta-analysis, beside MCPower and SimDesign.

    python benchmarks/clusters.py [STUDY … | uneven | growth]

It times MCPower if that is installed, and SimDesign if `Rscript` is on the path. `growth` needs
Linux or macOS.
"""

import sys

import numpy as np
from contests import contest
from scale import measure
from threadpoolctl import threadpool_limits
from timers import one_more_replicate

SATTERTHWAITE = ["estimator.inference=[satterthwaite]"]


def mixed(effects="1", sd=0.5, size=10):
    model = {"name": "regression", "formula": f"y ~ x + ({effects} | g)", "beta": {"x": 0.3}}
    return model | {"groups": {"g": {"size": size}}, "random": {"g": {"sd": sd}}}


# The model, n, simstudy's replicates, and its other keys.
STUDIES = {
    "intercept": (mixed(), 20, 60_000, []),
    "satterthwaite": (mixed(), 20, 60_000, SATTERTHWAITE),
    "slope": (mixed("1 + x", [0.5, 0.3]), 20, 20_000, SATTERTHWAITE),
    "meta_analysis": ("meta_analysis", 10, 150_000, []),
}


def mcpower():
    from mcpower import MCPower

    study = MCPower("y ~ x + (1|g)", family="lme").set_effects("x=0.3")
    return study.set_cluster("g", ICC=0.2, n_clusters=20)


def compare(name):
    rival = {"mcpower": mcpower} if name == "intercept" else {"r": ("clusters.R", name)}
    contest(name, *STUDIES[name], **rival)


def patients(rng, n, vary=True):
    sizes = 1 + rng.poisson(9, n) if vary else np.full(n, 10)
    g = np.arange(n).repeat(sizes)
    x = rng.normal(size=len(g))
    y = 0.3 * x + rng.normal(0, 0.5, n)[g] + rng.normal(size=len(g))
    return {"y": y, "x": x, "g": g, "time": np.exp(-y), "ill": y > 0}


def uneven():
    """20 clusters of 10, beside 20 whose sizes each data set draws."""
    regressions = mixed(), mixed(size={"name": "poisson", "mu": 10})
    functions = [{"name": patients, "vary": vary} for vary in (False, True)]
    for models, estimator, formula, *more in (
        (regressions, "reml", None),
        (regressions, "ols", None, "estimator.cluster=g"),
        (functions, "reml", "y ~ x + (1 | g)"),
        (functions, "ols", "y ~ x"),
        (functions, "mle", "ill ~ x", "estimator.family=bernoulli"),
        (functions, "cox", "time ~ x"),
    ):
        keys = [f"estimator={estimator}", *more]
        keys += [f"estimator.formula={formula}", "estimands.x=0.3"] if formula else []
        even, drawn = (1e6 * one_more_replicate(m, 20, 12_000, {}, 2, keys)[0] for m in models)
        source = "a function" if formula else "a regression"
        print(f"{estimator} on {source}: {even:.0f} µs, and {drawn:.0f} µs if uneven", flush=True)


def growth():
    """Memory comes first, as a child's peak is never below that of its parent so far."""
    shapes = [(100, 10), (10_000, 10), (100_000, 10), (10, 100), (10, 10_000), (10, 100_000)]
    study = "model=regression model.formula=y~x+(1|g) replicates=40 report=false"
    peaks = [measure(f"{study} n={n} model.groups.g.size={size}")[1] for n, size in shapes]
    for (n, size), peak in zip(shapes, peaks, strict=True):
        ours, _ = one_more_replicate(mixed(size=size), n, 10**7 // (n * size), {}, 2)
        each = 1e9 * ours / (n * size)
        print(f"{n:,} clusters of {size:,}: {each:.0f} ns a row, {peak:.0f} MiB", flush=True)


if __name__ == "__main__":
    others = {"growth": growth, "uneven": uneven}
    with threadpool_limits(1):
        for name in sys.argv[1:] or [*others, *STUDIES]:
            others[name]() if name in others else compare(name)
