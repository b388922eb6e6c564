"""One more replicate of a mixed model or a meta-analysis, beside MCPower and SimDesign.

    python benchmarks/clusters.py [STUDY … | growth]

It times MCPower if that is installed, and SimDesign if `Rscript` is on the path.
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from threadpoolctl import threadpool_limits
from timers import one_more_replicate, timed

ROUNDS = 3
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


def mcpower(replicates):
    from mcpower import MCPower

    study = MCPower("y ~ x + (1|g)", family="lme").set_effects("x=0.3")
    study.set_cluster("g", ICC=0.2, n_clusters=20)
    study.find_power(200, n_sims=replicates, progress_callback=False, verbose=False)


def in_simdesign(study):
    script = Path(__file__).with_name("clusters.R")
    ended = subprocess.run(["Rscript", script, study], capture_output=True, text=True, check=True)
    return float(ended.stdout.split()[-1])


def contest(name):
    model, n, replicates, keys = STUDIES[name]
    few, timers = replicates // 10, {}
    if name == "intercept" and find_spec("mcpower"):
        timers = {count: partial(timed, mcpower, count) for count in (few, few + replicates)}
    ours, seconds = one_more_replicate(model, n, replicates, timers, ROUNDS, keys)
    rivals = {"MCPower": (seconds[few + replicates] - seconds[few]) / replicates} if timers else {}
    if shutil.which("Rscript") and name != "intercept":
        rivals["SimDesign"] = in_simdesign(name)
    ratios = (f"{rival} {1e6 * own:,.0f} µs, {own / ours:.3g}×" for rival, own in rivals.items())
    print(f"{name}: {1e6 * ours:.1f} µs", *ratios, sep="; ", flush=True)


def growth():
    for n, size in ((100, 10), (10_000, 10), (10, 100), (10, 10_000)):
        ours, _ = one_more_replicate(mixed(size=size), n, 6 * 10**6 // (n * size), {}, 2)
        print(f"{n:,} clusters of {size:,}: {1e9 * ours / (n * size):.0f} ns a row", flush=True)


if __name__ == "__main__":
    os.environ["RAYON_NUM_THREADS"] = "1"  # MCPower's
    with threadpool_limits(1):
        for name in sys.argv[1:] or [*STUDIES, "growth"]:
            growth() if name == "growth" else contest(name)
