"""One more replicate of a study beside MCPower and R, where those are installed."""

import os
import shutil
import subprocess
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from timers import one_more_replicate, timed

ROUNDS = 3
os.environ["RAYON_NUM_THREADS"] = "1"  # MCPower's


def in_r(script, *arguments):
    """The numbers that a script of this folder prints."""
    command = ["Rscript", script, *map(str, arguments)]
    return [
        float(word) for word in subprocess.check_output(command, cwd=Path(__file__).parent).split()
    ]


def find_power(study, n, replicates):
    study().find_power(n, n_sims=replicates, progress_callback=False, verbose=False)


def contest(
    label, model, n, replicates, keys=(), mcpower=None, r=(), r_names=("SimDesign",), rows=200
):
    """`mcpower` makes its study of so many `rows`, and `r` is a script with its arguments."""
    few = replicates // 10
    counts = (few, few + replicates) if mcpower and find_spec("mcpower") else ()
    timers = {count: partial(timed, find_power, mcpower, rows, count) for count in counts}
    ours, seconds = one_more_replicate(model, n, replicates, timers, ROUNDS, keys)
    rivals = {"MCPower": (seconds[counts[1]] - seconds[few]) / replicates} if counts else {}
    if r and shutil.which("Rscript"):
        rivals |= zip(r_names, in_r(*r), strict=True)
    ratios = (f"{rival} {1e6 * own:,.1f} µs, {own / ours:.3g}×" for rival, own in rivals.items())
    print(f"{label}: {1e6 * ours:,.1f} µs", *ratios, sep="; ", flush=True)
