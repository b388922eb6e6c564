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
from pathlib import Path

import numpy as np
import rivals
from threadpoolctl import threadpool_limits

import simstudy
from simstudy.commands.rebuild import stored_cells
from simstudy.simulation.blocks import draw

ROUNDS = 3  # the quickest counts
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
    "mixture_100": Contest("mixture", 100, 300_000, "NumPy loop", 2000, *MIXTURE),
    "mixture_1000": Contest("mixture", 1000, 50_000, "NumPy loop", 2000, *MIXTURE),
    "poisson_100": Contest(
        "poisson", 100, 500_000, "NumPy loop", 20_000, rivals.draw_poisson, rivals.fit_poisson, True
    ),
    "free_mixture_200": Contest(
        *("free_mixture", 200, 6000, "scikit-learn", 30),
        *(rivals.draw_free_mixture, rivals.fit_free_mixture),
    ),
    "weibull_100": Contest(
        rivals.Weibull, 100, 20_000, "SciPy loop", 400, rivals.draw_weibull, rivals.fit_weibull
    ),
}


def quickest(work):
    """CPU seconds."""
    times = []
    for _ in range(ROUNDS):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def whole_study(contest, replicates, jobs=1):
    """Drawing, fitting, standard errors, storage and measures."""
    with tempfile.TemporaryDirectory() as out:
        keys = {"n": contest.n, "replicates": replicates, "jobs": jobs, "report": False}
        simstudy.run(model=contest.model, out=out, **keys)


def our_answers(contest, folder):
    """Some data sets, with simstudy's starts, estimates and standard errors for each."""
    count = contest.rival_replicates
    keys = {"n": contest.n, "replicates": count, "report": False}
    study = simstudy.run(model=contest.model, out=folder / "study", **keys)
    [(cell, record)] = stored_cells(study.folder, False, [rivals.Weibull])
    data, likelihood, fits = draw(cell, 0, count), cell.likelihood, study.folder.read(record)
    starts = [likelihood.space.constrain(u) for u in cell.estimator.start_points(likelihood, data)]
    return data.y, np.swapaxes(starts, 0, 1).tolist(), fits


def confirm(rival, fits, estimate, se):
    gap = np.abs(estimate - fits.estimate) / fits.se
    if se is not None:
        gap = np.maximum(gap, np.abs(se / fits.se - 1))
    if not gap.max() < AGREEMENT:
        sys.exit(f"{rival} differs by {gap.max():.2g} SEs, in replicate {gap.max(1).argmax()}.")


def loop_seconds(contest, data, starts, fits):
    """The loop is handed its starts for free."""
    estimate, se = zip(*map(contest.fit, data, starts), strict=True)
    confirm(contest.rival, fits, np.array(estimate), None if se[0] is None else np.array(se))
    rng = np.random.default_rng()

    def loop():
        for y, start in zip(data, starts, strict=True):
            contest.draw(rng, contest.n)
            contest.fit(y, start)

    return quickest(loop) / len(data)


def simdesign_seconds(contest, data, fits, folder):
    np.savetxt(folder / "data.csv", data, delimiter=",")
    script = Path(__file__).absolute().with_name("simdesign.R")
    arguments = [script, contest.model, contest.n, len(data), "data.csv", "fits.csv"]
    printed = subprocess.check_output(["Rscript", *map(str, arguments)], cwd=folder)
    confirm("SimDesign", fits, *np.hsplit(np.loadtxt(folder / "fits.csv", delimiter=","), 2))
    return float(printed.split()[-1])


def compete(name, contest):
    few, rng = contest.replicates // 10, np.random.Generator(np.random.SFC64())
    with tempfile.TemporaryDirectory() as scratch:
        data, starts, fits = our_answers(contest, Path(scratch))
        others = {contest.rival: loop_seconds(contest, data, starts, fits)}
        if contest.in_r and shutil.which("Rscript"):
            others["SimDesign"] = simdesign_seconds(contest, data, fits, Path(scratch))
    short, long = (
        quickest(lambda count=count: whole_study(contest, count))
        for count in (few, few + contest.replicates)
    )
    ours, size = (long - short) / contest.replicates, (60_000 // contest.n, contest.n)
    floor = quickest(lambda: [contest.draw(rng, size).size for _ in range(100)]) / (100 * size[0])
    print(
        f"{name}: {1e6 * ours:.1f} µs, {ours / floor:.1f} times the floor of {1e6 * floor:.1f} µs"
    )
    for rival, seconds in others.items():
        print(
            f"  {rival}: {1e6 * seconds:,.0f} µs, {seconds / ours:.1f} times simstudy's", flush=True
        )


def two_cores():
    """Wall time, with the workers' start."""
    seconds = []
    for jobs in (1, 2):
        started = time.perf_counter()
        whole_study(CONTESTS["mixture_1000"], 600_000, jobs)
        seconds.append(time.perf_counter() - started)
    one, two = seconds
    print(f"{TWO_CORES}: {one:.1f} s on one, {two:.1f} s on two, {one / two:.2f} times as fast")


if __name__ == "__main__":
    names = [*CONTESTS, TWO_CORES]
    if set(sys.argv[1:]) - set(names):
        sys.exit(f"{__doc__}\nThe studies are: {', '.join(names)}")
    with threadpool_limits(1), np.errstate(all="ignore"):
        for name in sys.argv[1:] or names:
            two_cores() if name == TWO_CORES else compete(name, CONTESTS[name])
