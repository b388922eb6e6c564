"""One more replicate of a mixed model or a meta-analysis, beside MCPower and SimDesign.

    python benchmarks/clusters.py [STUDY … | growth]

It times MCPower if that is installed, and SimDesign if `Rscript` is on the path.
"""

import sys

from contests import contest
from threadpoolctl import threadpool_limits
from timers import one_more_replicate

SATTERTHWAITE = ["estimator.inference=[satterthwaite]"]


def mixed(effects="1", sd=0.5, size=10):
    model = {"name": "regression", "formula": f"y ~ x + ({effects} | g)", "beta": {"x": 0.3}}
    return model | {"groups": {"g": {"size": size}}, "random": {"g": {"sd": sd}}}


# The model, n, simstudy's replicates, and its other keys.
STUDIES = {
    "intercept": (mixed(), 20, 20_000, []),
    "satterthwaite": (mixed(), 20, 20_000, SATTERTHWAITE),
    "slope": (mixed("1 + x", [0.5, 0.3]), 20, 6000, SATTERTHWAITE),
    "meta_analysis": ("meta_analysis", 10, 50_000, []),
}


def mcpower():
    from mcpower import MCPower

    study = MCPower("y ~ x + (1|g)", family="lme").set_effects("x=0.3")
    return study.set_cluster("g", ICC=0.2, n_clusters=20)


def compare(name):
    rival = {"mcpower": mcpower} if name == "intercept" else {"r": ("clusters.R", name)}
    contest(name, *STUDIES[name], **rival)


def growth():
    for n, size in ((100, 10), (10_000, 10), (10, 100), (10, 10_000)):
        ours, _ = one_more_replicate(mixed(size=size), n, 6 * 10**6 // (n * size), {}, 2)
        print(f"{n:,} clusters of {size:,}: {1e9 * ours / (n * size):.0f} ns a row", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        for name in sys.argv[1:] or [*STUDIES, "growth"]:
            growth() if name == "growth" else compare(name)
