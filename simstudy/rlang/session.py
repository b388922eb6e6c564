"""One R process, which evaluates calls until its connection closes."""

import os
import secrets
import shutil
import socket
import subprocess
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from select import select
from struct import Struct
from typing import Any

from simstudy.errors import InputError
from simstudy.generators import pulse
from simstudy.rlang.serialization import call_of, dumps, loads

_START = Struct("=ii")  # of a request: its length, and the seed
_LENGTH = Struct("=i")
_LOOK_SECONDS = 0.005


class RError(Exception):
    """What R's `stop` said."""


class RDied(RError):
    """The process ended during a call."""


def rscript() -> str:
    home = os.environ.get("R_HOME")
    if not (
        found := (home and shutil.which(Path(home, "bin", "Rscript"))) or shutil.which("Rscript")
    ):
        raise InputError(
            "A function in R needs R, and there is no Rscript on the PATH. Install R from "
            "https://cran.r-project.org or with `conda install -c conda-forge r-base`. If it is "
            "installed, add its bin folder to the PATH, or set R_HOME."
        )
    return found


class Session:
    """R shares this process's output and process group, so a sandbox catches and ends both."""

    def __init__(self, scratch: str) -> None:
        """R's temporary files go under `scratch`, since it can't remove them when it is killed."""
        password = secrets.token_hex(16)
        # A socket is the one binary channel that R has on every platform.
        with socket.create_server(("127.0.0.1", 0)) as server:
            here = Path(__file__).parent
            self._process = subprocess.Popen(
                [rscript(), "--no-init-file", str(here / "server.R")],
                stdin=subprocess.DEVNULL,
                env=os.environ
                | {"SIMSTUDY_R": f"{server.getsockname()[1]} {password} {here}"}
                | ({"TMPDIR": scratch} if Path(scratch).is_dir() else {})
                | dict.fromkeys(
                    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
                ),
            )
            self.close = weakref.finalize(self, _end, self._process, os.getpid())
            while not self._greeted(server, password):
                pass

    def call(
        self, function: str, arguments: Mapping[str, Any], seed: int = 0, untimed: bool = False
    ) -> list[Any]:
        """The result or None; then, if there are any, the error, warnings and things used."""
        request = dumps([call_of(function, tuple(arguments)), arguments])
        try:
            self._socket.sendall(_START.pack(len(request), seed) + request)
            if untimed:
                self._await(self._socket)
            reply = self._read(_LENGTH.unpack(self._read(_LENGTH.size))[0])
        except ConnectionError:
            raise self._death() from None
        except BaseException:  # its answer would be taken for that of the next call
            self.close()
            raise
        answer: list[Any] = loads(reply)
        return answer

    def _greeted(self, server: socket.socket, password: str) -> bool:
        self._await(server)
        self._socket = server.accept()[0]
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")
        weakref.finalize(self, _hang_up, self._replies, self._socket)
        return secrets.compare_digest(self._replies.read(len(password)), password.encode())

    def _await(self, channel: socket.socket) -> None:
        """Starting is no part of a fit's time, or every fit might be the first and time out."""
        while not select([channel], [], [], _LOOK_SECONDS)[0]:
            pulse.restart_clock()
            if self._process.poll() is not None:
                raise self._death()

    def _read(self, count: int) -> bytes:
        if len(content := self._replies.read(count)) < count:
            raise ConnectionError
        return content

    def _death(self) -> RDied:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self.close()
        return RDied(f"the R process {pulse.ending(self._process.returncode)}")


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:  # and not a process that was forked from it
        process.kill()
        process.wait()


def _hang_up(*channels: Any) -> None:
    for channel in channels:
        channel.close()
