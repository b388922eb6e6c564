"""Shared by the tests of configuration, running and storage."""

import shlex
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil

from simstudy.cli import main
from simstudy.design.prepare import prepare
from simstudy.spec.compose import Request
from simstudy.spec.overrides import parse_overrides

WAITING = '''
import numpy as np
from simstudy import Model, Positive


class Waiting(Model):
    """Exponential waiting times."""

    parameters = {"rate": Positive(2)}

    def sample(self, rng, theta, size):
        return rng.exponential(1 / theta.rate, size)

    def logpdf(self, data, theta):
        return np.log(theta.rate) - theta.rate * data.y

    def mle(self, data):
        return {"rate": 1 / data.y.mean(axis=1)}
'''


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def plan(line, config_dirs=(), trust_code=False):
    directories = [Path(directory).absolute() for directory in config_dirs]
    return prepare(Request(parse_overrides(shlex.split(line)), directories, trust_code))


def cli(line):
    """The command line, in this process."""
    return main(shlex.split(line))


def launch(line, **options):
    """The command line, in a process and a process group of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "simstudy", *shlex.split(line)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


def fits(folder):
    """Every stored column, read without simstudy."""
    frame = pd.read_parquet(Path(folder, "replicates"))
    keys = list(frame.columns[: frame.columns.get_loc("parameter") + 1])
    return frame.sort_values(keys, ignore_index=True)


def assert_same(one, other):
    assert len(one)
    pd.testing.assert_frame_equal(
        one.reset_index(drop=True), other.reset_index(drop=True), check_exact=True
    )


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
