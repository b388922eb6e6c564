"""How a study is run changes none of its numbers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from running.tools import WAITING, assert_same, cli, fits, launch, plan, write

import simstudy
from simstudy.design.describe import describe
from simstudy.engine.schedule import TASK_SECONDS, Schedule
from simstudy.engine.worker import Piece, run_piece


def run(**keys):
    return fits(simstudy.run(report=False, **keys).path)


def test_workers_and_the_order_of_the_grid_change_nothing():
    common = {"model": ["mixture", "tobit"], "replicates": 150}
    alone = run(n=[100, 1000], jobs=1, **common)
    pooled = run(n=[1000, 100, 50], jobs=2, **common)
    assert_same(pooled[pooled.n != 50], alone)


def test_more_replicates_leave_the_first_ones_unchanged():
    more = run(model="mixture", n=100, replicates=100)
    assert_same(more[more.replicate < 50], run(model="mixture", n=100, replicates=50))


def test_two_seeds_share_no_data_set():
    one, two = (run(model="exponential", n=5000, replicates=60, seed=seed) for seed in (1, 2))
    assert len({*one.estimate, *two.estimate}) == 120


def test_estimators_that_raise_fail_alike_in_either_order():
    def mean(y):
        if y[0] > 1:
            raise ValueError("too large")
        return {"mu": y.mean()}

    def median(y):
        return {"mu": mean(y) and np.median(y)}

    def first(y):
        return {"mu": y[0]}

    one = run(model="normal", n=9, replicates=200, estimator=[mean, median, first])
    assert_same(run(model="normal", n=9, replicates=200, estimator=[first, median, mean]), one)
    by_name = {name: rows.reset_index() for name, rows in one.groupby("estimator")}
    should_fail = by_name["first"].estimate > 1
    assert 0 < should_fail.sum() < 200
    for rows in (by_name["mean"], by_name["median"]):
        assert rows.status.eq("error").equals(should_fail)
        assert rows.estimate.isna().equals(should_fail)
        assert set(rows.message.dropna()) == {"ValueError: too large"}


def test_each_cell_is_judged_against_its_own_truth():
    study = simstudy.run("model.sigma=1,20", model="normal", n=2000, replicates=200, report=False)
    bias = study.summary.query("parameter == 'sigma' and measure == 'bias'")
    assert list(bias["model.sigma"]) == [1, 20]
    assert (bias.value.abs() < 4 * bias.mcse).all()


def test_the_last_replicate_needs_none_before_it(monkeypatch):
    [cell] = plan("model=poisson n=1000 replicates=2e7").cells
    record, sizes = describe(cell), []
    sample = type(cell.scenario.model).sample

    def counting(self, rng, theta, size):
        sizes.append(size[0])
        return sample(self, rng, theta, size)

    monkeypatch.setattr(type(cell.scenario.model), "sample", counting)
    found = run_piece(Piece(cell, record, range(10**7, 10**7 + 1))).fits
    assert list(found.replicate) == [10**7]
    assert 0 < sum(sizes) < 1000


@pytest.mark.parametrize(("fixed", "each"), [(1e-3, 1e-7), (0.5, 1e-5), (0, 0.05), (0, 20)])
def test_tasks_cover_the_work_once_and_are_sized_by_time(fixed, each):
    cells = plan("model=poisson n=10,20,30 replicates=3000").cells
    schedule = Schedule(Piece(cell, describe(cell), range(5, 3000)) for cell in cells)
    done, times = [], []
    while schedule:
        task = schedule.take()
        times.append(sum(fixed + each * len(piece.replicates) for piece in task))
        for piece in task:
            schedule.note(piece, fixed + each * len(piece.replicates))
            done += [(piece.cell.n, replicate) for replicate in piece.replicates]
    assert sorted(done) == [(n, replicate) for n in (10, 20, 30) for replicate in range(5, 3000)]
    assert max(times[1:]) <= max(3 * TASK_SECONDS, each)
    assert len(times) <= 30 + 2 * each * len(done) / TASK_SECONDS


@pytest.mark.parametrize("fixed", [1, 2, 6])
def test_a_batch_that_is_slow_at_any_size_is_not_cut_smaller(fixed):
    (cell,) = plan("model=poisson n=10 replicates=20000").cells
    schedule, times = Schedule([Piece(cell, describe(cell), range(20000))]), []
    while schedule:
        (piece,) = schedule.take()
        times.append(fixed + 1e-3 * len(piece.replicates))
        schedule.note(piece, times[-1])
    assert len(times) < 25
    assert max(times) < 10 * fixed  # growing stops soon after the fixed cost no longer counts


@pytest.mark.parametrize("each", [2e-3, 0.05, 3])
def test_cells_advance_together_however_unlike_their_speeds(each):
    cells = plan("model=poisson n=10,20,40,80 replicates=3000").cells
    schedule = Schedule(Piece(cell, describe(cell), range(3000)) for cell in cells)
    done = dict.fromkeys((10, 20, 40, 80), 0)
    while schedule:
        for piece in schedule.take():
            schedule.note(piece, each * piece.cell.n / 40 * len(piece.replicates))
            done[piece.cell.n] += len(piece.replicates)
        assert max(done.values()) <= 2 * min(done.values()) + 300


def test_a_fixed_design_is_kept_in_the_folder():
    pd.DataFrame({"x0": np.linspace(0, 3, 30)}).to_parquet("rows.parquet")
    assert cli("model=tobit design=rows.parquet n=30 replicates=20 report=false out=a") == 0
    Path("rows.parquet").unlink()
    assert cli("resume a replicates=30") == 0
    assert cli("verify a --all") == 0
    assert not np.allclose(fits("a").estimate, run(model="tobit", n=30, replicates=30).estimate)


NOTEBOOK = f"""{WAITING}
import os, signal, sys, warnings
import simstudy

def elsewhere(y, main=os.getpid()):
    return float(os.getpid() != main)

common = dict(model=Waiting, n=20, replicates=50, report=False)
alone = simstudy.run(**common)
assert "joblib" not in sys.modules, "a tiny study started a pool"

from hydra.core.singleton import Singleton
state = lambda: (dict(Singleton._instances), list(warnings.filters), list(sys.path),
                 signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM))
import joblib
before = state()
pooled = simstudy.run(**common, estimator=["mle", elsewhere], jobs=2).replicates
assert state() == before
assert list(pooled.estimate[pooled.estimator == "mle"]) == list(alone.replicates.estimate)
assert set(pooled.estimate[pooled.estimator != "mle"]) == {{1}}
print(alone.path)
"""


def test_classes_of_a_notebook_reach_workers_and_load_anywhere(capsys):
    done = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    folder = done.stdout.strip()
    assert set(simstudy.load(folder).summary.model) == {"Waiting"}
    assert cli(f"resume {folder}") == 2
    assert "simstudy.resume" in capsys.readouterr().err


def test_help_and_errors_load_no_heavy_library():
    write(
        "look.py",
        """
import sys
from simstudy.cli import main
assert main(["--help"]) == 0 and not {"numpy", "hydra"} & set(sys.modules)
assert main(["model=mixtur"]) == 2 and "numpy" not in sys.modules
assert main(["list"]) == 0 and main(["model=mixture", "model.weight=2"]) == 2
assert not {"pandas", "pyarrow", "matplotlib", "joblib", "scipy.stats", "numba"} & set(sys.modules)
""",
    )
    done = subprocess.run([sys.executable, "look.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "neyman_scott" in done.stdout


def test_a_dry_run_lists_cells_and_writes_nothing(capsys):
    assert cli("-m model=poisson n=10,20 replicates=50 --dry-run") == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["model=poisson estimator=mle n=10", "model=poisson estimator=mle n=20"]
    assert lines[2] == "Derivatives of Poisson: They come from the model's own formulas."
    assert lines[3].startswith("2 cells of 50 replicates. Fitting takes about")
    assert not list(Path().iterdir())


def test_output_is_utf_8_whatever_the_locale():
    process = launch("--help", env=os.environ | {"PYTHONIOENCODING": "ascii"}, encoding="utf-8")
    assert "N(θ, I⁻¹/n)" in process.communicate()[0]


def test_what_a_users_estimator_calls_singular_is_no_estimate():
    class Doubtful(simstudy.Estimator):
        def fit(self, likelihood, data):
            mean = data.y.mean(axis=1)
            status = np.where(mean > 3, simstudy.Status.SINGULAR, simstudy.Status.CONVERGED)
            return simstudy.Fits(mean, status=status)

    study = simstudy.run(model="poisson", estimator=Doubtful, n=5, replicates=99, report=False)
    used = study.summary.query("measure == 'bias'").used.item()
    assert 0 < used == study.statuses.converged.item() < 99
