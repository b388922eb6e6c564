"""The seconds of each command, on a small and a large input.

    python benchmarks/commands.py

A command includes its start-up and any figures, and is timed by the clock and by CPU time. Its
Python function is timed by CPU time, with the libraries loaded and without figures.
"""

import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from timers import timed

import simstudy

SIZES = {"Small": (1000, 2000, 50), "Large": (10**6, 10**6, 10**6)}  # replicates, results, rows
COLUMNS = {"estimate": "b", "se": "se", "truth": 0.5, "method": "method", "replicate": "set"}
LAYOUT = {"rows": ["measure"], "columns": ["parameter"]}
JOBS = {
    "report": ("study", lambda: simstudy.load("study").summary),
    "verify": ("study", None),
    "replay": ("study n=30 replicate=7", lambda: simstudy.replay("study", 7, n=30, report=False)),
    "table": (
        "study rows=[measure] columns=[parameter]",
        lambda: simstudy.table("study", **LAYOUT),
    ),
    "resume": ("study", lambda: simstudy.resume("study")),
    "analyse": (
        "results.csv by=[n] " + " ".join(f"{key}={name}" for key, name in COLUMNS.items()),
        lambda: simstudy.analyse("results.csv", **COLUMNS, by="n", report=False),
    ),
    "fit": ("y.csv model=gamma", lambda: simstudy.fit("y.csv", model="gamma", report=False)),
}


def write_inputs(replicates, results, rows):
    rng = np.random.default_rng(1)
    simstudy.run(model="gamma", n=30, replicates=replicates, out="study", jobs=1, report=False)
    cells = [list("abcd"), [50, 200], range(results // 8)]
    frame = pd.MultiIndex.from_product(cells, names=["method", "n", "set"]).to_frame()
    frame["se"] = rng.lognormal(0, 0.1, results) / np.sqrt(frame.n)
    frame["b"] = rng.normal(0.5, frame.se)
    frame.to_csv("results.csv", index=False)
    pd.DataFrame({"y": rng.gamma(2, size=rows)}).to_csv("y.csv", index=False)


def in_pandas():
    """The least that `analyse` must do: it checks nothing, and compares no methods."""
    fits = (
        pd.read_csv("results.csv").eval("error = b - 0.5").eval("covers = abs(error) < 1.96 * se")
    )
    return fits.groupby(["method", "n"])[["error", "se", "covers"]].agg(["mean", "std"])


def as_command(name, arguments):
    command = [sys.executable, "-m", "simstudy", name, *arguments.split()]
    started = perf_counter()
    cpu = timed(partial(subprocess.run, command, check=True, capture_output=True))
    return perf_counter() - started, cpu


def as_function(function):
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        return timed(function) if function else np.nan


def main():
    print("| Input | " + " | ".join(f"`{name}`" for name in JOBS) + " |")
    for size, counts in SIZES.items():
        with TemporaryDirectory() as folder, chdir(folder):
            write_inputs(*counts)
            commands = [as_command(name, arguments) for name, (arguments, _) in JOBS.items()]
            functions = [min(as_function(own) for _ in range(2)) for _, own in JOBS.values()]
            wall, cpu = np.transpose(commands)
            for way, seconds in {"command": wall, "its CPU": cpu, "Python": functions}.items():
                print(f"| {size}, {way} | " + " | ".join(f"{own:.2f}" for own in seconds) + " |")
            print(f"Plain pandas takes {timed(in_pandas):.2f} s for the results.", flush=True)


if __name__ == "__main__":
    main()
