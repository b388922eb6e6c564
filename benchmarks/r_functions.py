"""An estimator in R: one more replicate in simstudy, and in SimDesign with the same function.

    python benchmarks/r_functions.py

A figure is the CPU time of a long study less that of a short one, for Python and R together.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from timers import cpu_seconds, timed

import simstudy
from simstudy.rlang.session import rscript

FILE = Path(__file__).with_suffix(".R")
ROUNDS, SHORT, N = 3, 200, 100
REPLICATES = {"average": 12_000, "t_test": 8000, "regression": 2500}


def draw(rng, n):
    return {"y": rng.normal(size=n), "x": rng.normal(size=n)}


def study(function, replicates):
    keys = {"n": N, "replicates": replicates, "jobs": 1, "report": False, "estimands": {"m": 0}}
    with tempfile.TemporaryDirectory() as out:
        simstudy.run(model=draw, estimator=f"{FILE}:{function}", out=out, isolate=False, **keys)


def with_r():
    """R's time can be read only while it runs, which is why the study has no sandbox."""
    return cpu_seconds() + sum(sum(own.cpu_times()[:2]) for own in psutil.Process().children())


def one_round(function, counts):
    ours = [timed(partial(study, function, count), clock=with_r) for count in counts]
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
