"""File systems without locks, and files that another program holds open."""

import errno
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from simstudy.errors import StudyError
from simstudy.store import lock
from simstudy.store.files import write_atomically

fcntl = pytest.importorskip("fcntl")

KILLED = """
import os, sys
from filelock import SoftFileLease
lease = SoftFileLease(sys.argv[1], lease_duration=0.6)
lease.acquire()
os._exit(1)
"""


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def folder(request, monkeypatch, tmp_path):
    def flock(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.6)
    return tmp_path


def test_a_living_writer_keeps_its_folder(folder):
    with lock.locked(folder):
        with pytest.raises(lock.Busy), lock.locked(folder):
            pass
        write_atomically(folder / "file", b"mine")
    with lock.locked(folder):
        assert (folder / "file").read_bytes() == b"mine"


def test_the_folder_of_a_writer_killed_on_another_node_is_taken_over(folder):
    lease = folder / lock.LEASE
    subprocess.run([sys.executable, "-c", KILLED, lease], check=False)
    assert socket.gethostname() in lease.read_text()
    lease.write_text(lease.read_text().replace(socket.gethostname(), "another-node"))
    with lock.locked(folder):
        assert "another-node" not in lease.read_text()


def test_a_writer_that_has_lost_its_folder_writes_nothing(folder):
    with lock.locked(folder):
        (folder / lock.LEASE).unlink()
        (folder / lock.LEASE).write_text("another's")
        with pytest.raises(StudyError, match="taken over"):
            write_atomically(folder / "replicates" / "part", b"late")
    assert not (folder / "replicates").exists()


def test_a_file_is_replaced_once_its_reader_has_closed_it(monkeypatch, tmp_path):
    replace, refusals = Path.replace, [PermissionError(), PermissionError()]

    def as_on_windows(self, target):
        if refusals:
            raise refusals.pop()
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    write_atomically(tmp_path / "summary.csv", b"new")
    assert (tmp_path / "summary.csv").read_bytes() == b"new"
