"""An estimator in R: one more replicate in simstudy, and in SimDesign with the same function.

    python benchmarks/r_functions.py

A figure is the difference in wall time between a long study and a short one, with `jobs=1`.
"""

import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from timers import timed

import simstudy
from simstudy.rlang.session import rscript

FILE = Path(__file__).with_suffix(".R")
ROUNDS, SHORT, N = 3, 200, 100
REPLICATES = {"average": 20_000, "t_test": 10_000, "regression": 3000}


def draw(rng, n):
    return {"y": rng.normal(size=n), "x": rng.normal(size=n)}


def study(function, replicates):
    keys = {"n": N, "replicates": replicates, "jobs": 1, "report": False, "estimands": {"m": 0}}
    with tempfile.TemporaryDirectory() as out:
        simstudy.run(model=draw, estimator=f"{FILE}:{function}", out=out, **keys)


def one_round(function, counts):
    ours = [timed(partial(study, function, count), clock=time.perf_counter) for count in counts]
    command = [rscript(), FILE, function, *map(str, (N, *counts))]
    return [*ours, *map(float, subprocess.check_output(command).split())]


def main():
    print(
        "| Function | Its own time | simstudy | SimDesign | A study of 200 |\n|---|--:|--:|--:|--:|"
    )
    for function, replicates in REPLICATES.items():
        counts = SHORT, SHORT + replicates
        seconds = np.min([one_round(function, counts) for _ in range(ROUNDS)], axis=0)
        each = [seconds[4] / counts[1], *(np.diff(seconds[:4])[::2] / replicates)]
        cells = " | ".join(f"{1e6 * own:.0f} µs" for own in each)
        print(f"| `{function}` | {cells} | {seconds[0]:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
