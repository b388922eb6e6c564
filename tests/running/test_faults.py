"""Real processes and real signals. Whatever happens, `resume` ends as an unbroken run does."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from running.tools import WAITING, assert_same, cli, fits, is_gone, launch, wait_until, write

from simstudy.store.folder import StudyFolder

resource = pytest.importorskip("resource", reason="these faults are made with POSIX signals")

# Files in the working folder steer the estimator without changing its numbers.
STEERED = """
import os, signal, time

def mean(y):
    if os.path.exists("slow"):
        open(f"worker-{os.getpid()}", "w").close()
        time.sleep(0.01)
    if y.mean() > 0.85 and os.path.exists("die"):
        os.remove("die")
        os.kill(os.getpid(), signal.SIGKILL)
    return 1 / y.mean()
"""
STUDY = "model=exponential estimator=steered.py:mean n=10 replicates=3000 report=false"


@pytest.fixture(autouse=True)
def _steered_estimator(_in_empty_folder):
    write("steered.py", STEERED)


@pytest.fixture
def started():
    """Launches processes, and leaves none of them behind."""
    processes = []
    yield processes
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def assert_as_unbroken(folder, study=STUDY):
    assert cli(f"{study} jobs=1 out=unbroken") == 0
    assert_same(fits(folder), fits("unbroken"))


@pytest.mark.parametrize(
    ("stop", "jobs", "code"),
    [(signal.SIGINT, 2, 130), (signal.SIGTERM, 1, 130), (signal.SIGKILL, 2, -signal.SIGKILL)],
)
def test_a_stopped_study_resumes(stop, jobs, code, started, capsys):
    write("slow", "")
    process = launch(f"{STUDY} jobs={jobs} out=a")
    started.append(process)
    wait_until(lambda: list(Path().glob("a/replicates/*.parquet")))
    assert cli("resume a --trust-code") == 2
    assert "Another process is writing" in capsys.readouterr().err
    assert cli("report a") == 0
    assert "This study is partial" in capsys.readouterr().out
    assert not Path("a/summary.csv").exists()
    children = psutil.Process(process.pid).children(recursive=True)
    assert len(children) >= 2 * (jobs - 1)

    # A terminal sends Ctrl-C to the workers too.
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    message = process.communicate(timeout=60)[1]
    assert process.returncode == code
    wait_until(lambda: all(map(is_gone, children)))
    if code == 130:
        assert "Traceback" not in message
        assert f"resume {Path('a').absolute()} jobs={jobs} --trust-code" in message

    kept = {part: part.read_bytes() for part in Path().glob("a/replicates/*.parquet")}
    assert 0 < len(fits("a")) < 3000
    Path("slow").unlink()
    assert cli("resume a --trust-code jobs=1") == 0
    assert all(part.read_bytes() == content for part, content in kept.items())
    assert_as_unbroken("a")


def test_a_dead_workers_tasks_are_tried_again(started):
    write("die", "")
    started.append(launch(f"{STUDY} jobs=2 out=a"))
    assert started[0].wait(90) == 0
    assert not Path("die").exists()
    assert_as_unbroken("a")


def test_a_full_disk_loses_nothing_that_was_saved(started):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    study = "model=poisson n=10 replicates=5000 report=false"
    assert cli(f"{study} replicates=100 out=a") == 0
    started.append(launch("resume a replicates=5000", preexec_fn=small_disk))
    message = started[0].communicate(timeout=60)[1]
    assert started[0].returncode == 1
    assert "Can't write" in message
    assert "Traceback" not in message
    assert not StudyFolder("a").damaged
    assert len(fits("a")) == 100
    assert cli("resume a") == 0
    assert_as_unbroken("a", study)


def test_a_cluster_gives_the_same_bits_and_survives_a_dead_worker(started, tmp_path):
    distributed = pytest.importorskip("distributed")
    write("mine.py", WAITING)
    study = f"{STUDY} model=mine.py:Waiting replicates=6000"
    write("node/slow", "")  # the workers' folder holds none of the study's files
    cluster = distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
    )
    with cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1"]
        started.append(launch(f"{study} backend=dask scheduler={cluster.scheduler_address} out=a"))
        for count in (1, 2):  # as from a batch queue; the first must get work while it is alone
            started.append(
                subprocess.Popen(
                    command, cwd="node", stderr=subprocess.DEVNULL, start_new_session=True
                )
            )
            wait_until(lambda count=count: len(list(tmp_path.glob("node/worker-*"))) == count)
        assert started[0].poll() is None
        started[1].kill()
        Path("node/slow").unlink()
        message = started[0].communicate(timeout=120)[1]
    assert started[0].returncode == 0, message
    assert "scheduler" not in Path("a/config.yaml").read_text()
    assert_as_unbroken("a", study)


def test_dask_alone_starts_a_local_cluster_without_running_the_script_again():
    pytest.importorskip("distributed")
    study = "model=poisson n=10 replicates=200 report=false"
    arguments = f"{study} backend=dask jobs=1 out=a".split()
    write("script.py", f"import simstudy\nprint('started')\nsimstudy.run(*{arguments})")
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "started\n", "")
    assert_as_unbroken("a", study)


def test_a_late_worker_with_another_version_is_refused(started):
    distributed = pytest.importorskip("distributed")
    write("node/scipy-0.1.dist-info/METADATA", "Name: scipy\nVersion: 0.1\n")
    cluster = distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
    )
    with cluster:
        address = cluster.scheduler_address
        started.append(launch(f"model=poisson n=10 scheduler={address} out=a"))
        assert "Waiting for the first worker" in started[0].stderr.readline()
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address]
        command += ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1"]
        started.append(
            subprocess.Popen(command, cwd="node", stderr=subprocess.DEVNULL, start_new_session=True)
        )
        assert started[0].wait(60) == 1
    assert "has scipy 0.1 where this machine has" in started[0].stderr.read()
    assert not list(Path().glob("a/replicates/*.parquet"))
