"""What it costs to run users' code in a process apart, and to run it through simstudy at all.

    python benchmarks/isolation.py

A figure is the difference in wall time between a long study and a short one, with `jobs=1`, so it
includes storage and every measure. It exits with 1 if a cost is over its limit.
"""

import sys
import tempfile
import time
from functools import partial

import numpy as np
from scipy import stats

import simstudy

ROUNDS = 5
SHORT = 200
N = 20
MOST_SHARE, MOST_FOR_ISOLATION, MOST_OVER_A_LOOP = 0.1, 10, 30  # a share, µs, µs


def draw(rng, n, mu=0.0):
    return rng.normal(mu, size=n)


def mean(y):
    return {"mu": y.mean()}


def t_test(y):
    return stats.ttest_1samp(y, 0)


def loop(replicates):
    rng = np.random.default_rng(1)
    return [mean(draw(rng, N)) for _ in range(replicates)]


def study(replicates, **keys):
    with tempfile.TemporaryDirectory() as out:
        simstudy.run(n=N, replicates=replicates, jobs=1, report=False, out=out, **keys)


def seconds(work, replicates):
    started = time.perf_counter()
    work(replicates)
    return time.perf_counter() - started


def costs(replicates, *works):
    """For each work, the seconds of a short run and the µs of one more replicate."""
    rounds = [
        [[seconds(work, count) for count in (SHORT, SHORT + replicates)] for work in works]
        for _ in range(ROUNDS)
    ]
    short, long = np.min(rounds, axis=0).T
    return short, 1e6 * (long - short) / replicates


STUDIES = {
    "Built-in `normal` and `mle`": (300_000, {"model": "normal"}),
    "A function model and a mean": (50_000, {"model": draw, "estimator": mean}),
    "A function model and SciPy's t test": (4000, {"model": draw, "estimator": t_test}),
}


def main():
    print("| Study | `isolate=false` | Isolated | Start-up adds |\n|---|--:|--:|--:|")
    within_limits = True
    for name, (replicates, keys) in STUDIES.items():
        works = [partial(study, isolate=isolate, **keys) for isolate in (False, True)]
        short, (here, apart) = costs(replicates, *works)
        start = 1e3 * (short[1] - short[0])
        print(f"| {name} | {here:.1f} µs | {apart:.1f} µs | {start:.0f} ms |", flush=True)
        within_limits &= apart - here <= max(MOST_SHARE * here, MOST_FOR_ISOLATION)
    _, (bare, ours) = costs(50_000, loop, partial(study, model=draw, estimator=mean))
    print(
        f"\nThe mean takes {bare:.1f} µs in a bare loop, and {ours - bare:.1f} µs more in a study."
    )
    return int(not (within_limits and ours - bare <= MOST_OVER_A_LOOP))


if __name__ == "__main__":
    sys.exit(main())
