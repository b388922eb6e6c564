"""Whatever user code does, it costs one fit, and the process that writes never runs it."""

import ctypes
import importlib
import os
import random
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
import pytest
from running.tools import assert_same, cli, fits, is_gone, launch, wait_until, write

import simstudy
from simstudy.engine import pools, progress, supervisor

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these faults are made with signals")

STUDY = {"model": "normal", "n": 5, "replicates": 120, "report": False}


def run(**keys):
    return fits(simstudy.run(**STUDY | keys).path)


def firsts():
    """Each replicate's first observation, by which an estimator can tell which it has."""
    return run(estimator=lambda y: {"mu": y[0]}).estimate.to_numpy()


def troubled(**troubles):
    """The mean, but for the replicates on which it first does something else."""
    first = firsts()
    actions = {first[replicate]: action for replicate, action in troubles.values()}

    def shaky(y):
        actions.get(y[0], int)()
        return {"mu": y.mean()}

    return shaky


def failures(rows):
    failed = rows[rows.status != "converged"]
    return dict(zip(failed.replicate, failed.status, strict=True))


@pytest.mark.parametrize(
    "machines", [{"jobs": 1}, {"jobs": 2}, {"jobs": 2, "backend": "dask"}], ids=str
)
def test_a_hang_an_abort_and_an_exit_cost_one_fit_each(machines):
    def steady(y):
        return {"mu": y.mean()}

    shaky = troubled(
        hang=(41, lambda: time.sleep(600)), abort=(0, os.abort), exit=(119, lambda: os._exit(0))
    )
    rows = run(estimator=[shaky, steady, "mle"], timeout=1, **machines)
    own, others = rows[rows.estimator == "shaky"], rows[rows.estimator == "steady"]
    assert failures(own) == {0: "error", 41: "timeout", 119: "error"}
    assert list(own.message.dropna()) == [
        "the process was killed by SIGABRT",
        "the call was stopped after timeout=1 seconds",
        "the process exited with code 0",
    ]
    assert not failures(rows[rows.estimator != "shaky"])
    assert list(own.replicate) == list(others.replicate) == list(range(120))
    kept = np.delete(others.estimate, [0, 41, 119])
    assert np.array_equal(own.estimate.dropna(), kept)


def test_a_batch_loses_only_the_fits_that_crash_or_hang():
    crash, hang = firsts()[[17, 90]]

    class Batched(simstudy.Estimator):
        def fit(self, likelihood, data):
            if crash in data.y[:, 0]:
                ctypes.string_at(0)
            if hang in data.y[:, 0]:
                ctypes.PyDLL(None).sleep(600)  # holds the interpreter's lock
            return simstudy.Fits(data.y.mean(axis=1), names=["mu"])

    rows = run(estimator=Batched, timeout=0.3)
    assert failures(rows) == {17: "error", 90: "timeout"}
    assert "SIGSEGV" in rows.message[17]


def test_a_generator_that_runs_out_of_memory_costs_its_replicate():
    def draw(rng, n, mu=0.0):
        y = rng.normal(mu, size=n)
        if y[0] > 1.5 and Path("fragile").exists():
            os.kill(os.getpid(), signal.SIGKILL)  # what the kernel does then
        return y

    study = {"model": draw, "estimator": lambda y: {"mu": y[0]}}
    whole = run(**study)
    write("fragile", "")
    rows = run(**study)
    assert failures(rows) == dict.fromkeys(whole.replicate[whole.estimate > 1.5], "error") != {}
    assert all("memory" in message for message in rows.message.dropna())
    assert_same(rows.estimate.dropna().to_frame(), whole[whole.estimate <= 1.5][["estimate"]])


def test_a_task_that_trouble_draws_out_is_handed_back_without_loss(monkeypatch):
    monkeypatch.setattr(supervisor, "HAND_BACK_SECONDS", 0)
    rows = run(estimator=lambda y: os._exit(3) if y[0] > 1.2 else {"mu": y[0]})
    assert list(rows.replicate) == list(range(120))
    assert np.array_equal(rows.estimate, np.where((y := firsts()) > 1.2, np.nan, y), True)


def test_lost_fits_are_replayed_and_verified():
    hang, crash = firsts()[[3, 7]].tolist()
    write(
        "shaky.py",
        f"import os, time\ndef f(y):\n    if y[0] == {hang!r}: time.sleep(600)\n"
        f"    if y[0] == {crash!r}: os.abort()\n    return {{'mu': y.mean()}}",
    )
    run(estimator="shaky.py:f", timeout=0.3, out="a")
    for replicate, cause in ((3, "timeout=0.3"), (7, "SIGABRT"), (8, "converged")):
        replayed = simstudy.replay("a", replicate, trust_code=True)
        assert cause in str(replayed)
        assert "identical" in str(replayed)
        assert len(replayed.data) == 5
    assert cli("verify a --all --trust-code") == 0


class Noting(simstudy.Model):
    parameters = {"mu": simstudy.Real(0)}

    def sample(self, rng, theta, size):
        Path(f"pid-{os.getpid()}").touch()
        return rng.normal(theta.mu, 1, size)

    def logpdf(self, data, theta):
        return -((data.y - theta.mu) ** 2 + np.log(2 * np.pi)) / 2


def noting(rng, n, mu=0.0):
    Path(f"pid-{os.getpid()}").touch()
    return rng.normal(mu, size=n)


@pytest.mark.parametrize("model", [noting, Noting])
@pytest.mark.parametrize("isolate", [True, False])
def test_user_code_runs_here_only_when_asked(model, isolate):
    held = threading.Lock()  # which no pickle could carry

    def mean(y):
        with held:
            Path(f"pid-{os.getpid()}").touch()
        return {"mu": y.mean()}

    if isolate and sys.platform != "linux":
        pytest.skip("only a fork carries what can't be pickled")
    keys = {"isolate": isolate, "objects": [mean, model]}
    simstudy.resume(
        simstudy.run(**STUDY | {"model": model}, estimator=mean, isolate=isolate).path,
        replicates=130,
        **keys,
    )
    pids = {int(path.name[4:]) for path in Path().glob("pid-*")}
    assert pids
    assert (os.getpid() not in pids) if isolate else (pids == {os.getpid()})
    assert not isolate or not any(map(psutil.pid_exists, pids))


@pytest.mark.parametrize("fork", [True, False])
def test_only_the_new_code_runs_after_a_reload(fork, monkeypatch, tmp_path):
    if not fork:
        monkeypatch.setattr(pools, "can_fork", lambda: False)
    monkeypatch.syspath_prepend(tmp_path)
    write("edited.py", "def f(y):\n    return {'mu': 1.0}")
    import edited

    try:
        assert set(run(estimator=edited.f, jobs=2).estimate) == {1}
        write("edited.py", "def f(y):\n    return {'mu': 22.0}")
        importlib.reload(edited)
        assert set(run(estimator=edited.f, jobs=2).estimate) == {22}
    finally:
        del sys.modules["edited"]


def test_cached_functions_reach_a_new_interpreter(monkeypatch):
    monkeypatch.setattr(pools, "can_fork", lambda: False)
    cached = "from functools import cache\n@cache\ndef steps(k): return k and 1 + steps(k - 1)\n"
    write("helper.py", cached)
    write(
        "mine.py", f"import helper\n{cached}def f(y): return {{'mu': steps(2) + helper.steps(3)}}"
    )
    assert set(run(estimator="mine.py:f").estimate) == {5}


def test_a_first_import_does_not_count_towards_the_timeout(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    for number in range(6):
        write(f"heavy{number}.py", "import time\ntime.sleep(0.1)")

    def importing(y):
        for number in range(6):
            importlib.import_module(f"heavy{number}")
        return {"mu": y.mean()}

    assert not failures(run(estimator=importing, timeout=0.4, jobs=1, replicates=2))


def test_global_generators_are_seeded_for_each_fit_and_left_as_they_were():
    def resampling(y):
        return {"mu": np.random.normal(), "sigma": random.random()}  # noqa: NPY002

    before = random.getstate()
    alone = run(estimator=resampling, isolate=False)
    assert random.getstate() == before
    assert_same(run(estimator=resampling, jobs=2), alone)
    assert alone.estimate.is_unique
    assert not {*alone.estimate} & {*run(estimator=resampling, seed=2).estimate}


def test_a_model_with_a_generator_of_its_own_is_refused():
    own = np.random.default_rng(1)  # every worker would start from this state

    def draw(rng, n, mu=0.0):
        return own.normal(mu, size=n)

    with pytest.raises(simstudy.InputError, match="drawn twice"):
        run(model=draw, estimator=lambda y: {"mu": y.mean()})


def test_each_message_is_shown_once_with_its_count(capfd):
    def chatty(y):
        print("fitting")
        ctypes.CDLL(None).printf(b"from C\n")
        if y[0] > 0:
            warnings.warn("a positive start", stacklevel=1)
            print(f"\x1b[2Jstart {y[0]}", file=sys.stderr)
        return {"mu": y.mean()}

    positive = (firsts() > 0).sum()
    run(estimator=chatty, jobs=2, out="a")
    shown = capfd.readouterr()
    lines = [line.strip() for line in shown.err.splitlines()]
    assert shown.out == ""
    assert {"120 × fitting", "120 × from C", f"{positive} × UserWarning: a positive start"} < {
        *lines
    }
    assert lines[-1] == f"{positive - 7} other lines"
    assert "\x1b" not in shown.err
    log = Path("a/output.log").read_text()
    assert (log.count("fitting\n"), log.count("from C\n"), log.count("Jstart")) == (
        120,
        120,
        positive,
    )


def test_a_fit_far_slower_than_its_peers_is_named(monkeypatch, capsys):
    monkeypatch.setattr(supervisor, "SLOW_SECONDS", 0.5)
    assert not failures(run(estimator=troubled(slow=(77, lambda: time.sleep(1.5)))))
    [notice] = [line for line in capsys.readouterr().err.splitlines() if "has run for" in line]
    assert "estimator=shaky n=5: replicate 77 " in notice
    assert "timeout=" in notice


def test_progress_is_lines_in_a_log_and_a_bar_in_a_notebook(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0)
    run()
    logged = capsys.readouterr().err
    assert "2 of 120 fits (1%)" in logged
    assert "\r" not in logged
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    run()
    assert "\r  0%|" in capsys.readouterr().err


def test_slow_work_without_steps_is_named_and_quick_work_is_not(monkeypatch, capsys):
    with progress.saying_if_slow("Quick."):
        pass
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0)
    with progress.saying_if_slow("Slow."):
        time.sleep(0.5)
    assert capsys.readouterr().err == "Slow.\n"


def test_a_killed_study_leaves_no_process_even_if_it_hangs_in_c():
    write(
        "stuck.py",
        "import ctypes, subprocess\ndef f(y):\n    subprocess.Popen(['sleep', '600'])\n"
        "    open('stuck', 'w').close()\n    ctypes.PyDLL(None).sleep(600)",
    )
    with launch("model=normal n=5 estimator=stuck.py:f") as process:
        try:
            wait_until(Path("stuck").exists)
            children = psutil.Process(process.pid).children(recursive=True)
            assert "sleep" in [child.name() for child in children]
        finally:
            process.kill()
    wait_until(lambda: all(map(is_gone, children)), 20)
