"""The cost of one more replicate, beside the same work done in other ways.

    python benchmarks/speed.py [STUDY …]

It needs scikit-learn, and times SimDesign if `Rscript` is on the path. Every rival first fits
simstudy's own data sets, and the run stops if the answers differ.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import rivals
from contests import in_r
from threadpoolctl import threadpool_limits
from timers import one_more_replicate, quickest, timed
from user_models import Weibull

import simstudy
from simstudy.commands.rebuild import paired, rebuild
from simstudy.engine.blocks import draw
from simstudy.spec.compose import Request

ROUNDS = 5
AGREEMENT = 2e-3  # in standard errors
TWO_CORES = "two_cores"


@dataclass(frozen=True)
class Contest:
    model: object
    n: int
    replicates: int
    rival: str
    rival_replicates: int
    draw: Callable
    fit: Callable
    in_r: bool = False


MIXTURE = (rivals.draw_mixture, rivals.fit_mixture, True)
CONTESTS = {
    "mixture_100": Contest("mixture", 100, 300_000, "NumPy loop", 4000, *MIXTURE),
    "mixture_1000": Contest("mixture", 1000, 50_000, "NumPy loop", 4000, *MIXTURE),
    "poisson_100": Contest(
        "poisson", 100, 500_000, "NumPy loop", 20_000, rivals.draw_poisson, rivals.fit_poisson, True
    ),
    "free_mixture_200": Contest(
        *("free_mixture", 200, 6000, "scikit-learn", 30),
        *(rivals.draw_free_mixture, rivals.fit_free_mixture),
    ),
    "weibull_100": Contest(
        Weibull, 100, 100_000, "SciPy loop", 400, rivals.draw_weibull, rivals.fit_weibull
    ),
}


def our_answers(contest, folder):
    """Some data sets, with simstudy's starts, estimates and standard errors for each."""
    count = contest.rival_replicates
    keys = {"n": contest.n, "replicates": count, "report": False}
    study = simstudy.run(model=contest.model, out=folder / "study", **keys)
    [(cell, record)] = paired(rebuild(study.folder, Request({}), [Weibull]), study.folder)
    data, likelihood, fits = draw(cell, 0, count), cell.likelihood, study.folder.read(record)
    starts = [likelihood.space.constrain(u) for u in cell.estimator.start_points(likelihood, data)]
    return data.y, np.swapaxes(starts, 0, 1).tolist(), fits


def confirm(rival, fits, estimate, se):
    gap = np.abs(estimate - fits.estimate) / fits.se
    if se is not None:
        gap = np.maximum(gap, np.abs(se / fits.se - 1))
    if not gap.max() < AGREEMENT:
        sys.exit(f"{rival} differs by {gap.max():.2g} SEs, in replicate {gap.max(1).argmax()}.")


def loop(contest, data, starts):
    """It is handed its starts for free, and stores and measures nothing."""
    rng = np.random.default_rng()
    for y, start in zip(data, starts, strict=True):
        contest.draw(rng, contest.n)
        contest.fit(y, start)


def only_draw(contest):
    rng, block = np.random.Generator(np.random.SFC64()), 60_000 // contest.n
    for start in range(0, contest.replicates, block):
        contest.draw(rng, (min(block, contest.replicates - start), contest.n))


def simdesign_seconds(contest, data, fits, folder):
    np.savetxt(folder / "data.csv", data, delimiter=",")
    files = folder / "data.csv", folder / "fits.csv"
    (seconds,) = in_r("simdesign.R", contest.model, contest.n, len(data), *files)
    confirm("SimDesign", fits, *np.hsplit(np.loadtxt(folder / "fits.csv", delimiter=","), 2))
    return seconds


def compete(name, contest):
    with tempfile.TemporaryDirectory() as scratch:
        data, starts, fits = our_answers(contest, Path(scratch))
        estimate, se = zip(*map(contest.fit, data, starts), strict=True)
        confirm(contest.rival, fits, np.array(estimate), None if se[0] is None else np.array(se))
        timers = {
            "floor": lambda: timed(only_draw, contest) / contest.replicates,
            contest.rival: lambda: timed(loop, contest, data, starts) / len(data),
        }
        if contest.in_r and shutil.which("Rscript"):
            timers["SimDesign"] = lambda: simdesign_seconds(contest, data, fits, Path(scratch))
        study = contest.model, contest.n, contest.replicates
        ours, seconds = one_more_replicate(*study, timers, ROUNDS)
    print(f"{name}: {1e6 * ours:.1f} µs")
    floor = seconds.pop("floor")
    print(f"  floor: {1e6 * floor:.1f} µs, and simstudy takes {ours / floor:.1f} times that")
    for rival, each in seconds.items():
        print(f"  {rival}: {1e6 * each:,.0f} µs, {each / ours:.1f} times simstudy's", flush=True)


def commands(count, jobs):
    """Share 10⁶ replicates of the mixture among `count` commands that run side by side."""
    keys = ["model=mixture", "n=1000", f"replicates={10**6 // count}", f"jobs={jobs}"]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "simstudy", *keys, "report=false"]
        started = [
            subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) for _ in range(count)
        ]
        if sum(process.wait() != 0 for process in started):
            sys.exit("The study failed.")


def two_cores():
    """Wall time, start-up included. Two separate halves show what the machine's cores allow."""
    ways = {"one core": (1, 1), "two cores": (1, 2), "two separate halves": (2, 1)}
    timers = {k: partial(timed, commands, *way, clock=time.perf_counter) for k, way in ways.items()}
    seconds = quickest(timers, rounds=3)
    print(f"{TWO_CORES}:")
    for name, each in seconds.items():
        print(f"  {name}: {each:.1f} s, {seconds['one core'] / each:.2f} times as fast as one core")


if __name__ == "__main__":
    names = [*CONTESTS, TWO_CORES]
    if set(sys.argv[1:]) - set(names):
        sys.exit(f"{__doc__}\nThe studies are: {', '.join(names)}")
    with threadpool_limits(1), np.errstate(all="ignore"):
        for name in sys.argv[1:] or names:
            two_cores() if name == TWO_CORES else compete(name, CONTESTS[name])
