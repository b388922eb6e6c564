"""One R process, which evaluates calls until its connection closes."""

import os
import secrets
import shutil
import socket
import subprocess
import time
import weakref
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from select import select
from struct import Struct
from typing import Any

from simstudy.errors import InputError
from simstudy.generators import pulse
from simstudy.rlang.serialization import Encoded, dumps, loads, request

_LENGTH = Struct("<i")
_LOOK_SECONDS = 0.002
_FEW = 16  # answers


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
        self._unread, self._replies = 0, bytearray()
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

    @property
    def is_ready(self) -> bool:
        """If answers are left unread, as after Ctrl-C, they would be taken for later ones."""
        return self.close.alive and not self._unread

    def send(self, requests: Collection[Encoded]) -> None:
        """R reads them all, and then answers each as soon as it can."""
        content, self._unread = dumps(list(requests)), len(requests)
        with suppress(ConnectionError):  # the wait for an answer finds out how it died
            self._socket.sendall(_LENGTH.pack(len(content)) + content)

    def receive(self) -> list[Any]:
        """The result or None; then, if there are any, the error, warnings and things used."""
        if self._unread > _FEW and not self._replies:
            time.sleep(_LOOK_SECONDS)  # waking for each answer would cost more than a small fit
        try:
            reply = self._read(_LENGTH.unpack(self._read(_LENGTH.size))[0])
        except ConnectionError:
            raise self._death() from None
        self._unread -= 1
        answer: list[Any] = loads(reply)
        return answer

    def set_up(self, function: str, **arguments: Any) -> list[Any]:
        """The answer of one of server.R's own functions, whose time no fit is charged with."""
        self.send([request(function, arguments, seed=0)])
        self._await(self._socket)
        return self.receive()

    def _greeted(self, server: socket.socket, password: str) -> bool:
        self._await(server)
        self._socket = server.accept()[0]
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        weakref.finalize(self, self._socket.close)
        greeting = self._socket.recv(len(password), socket.MSG_WAITALL)
        return secrets.compare_digest(greeting, password.encode())

    def _await(self, channel: socket.socket) -> None:
        """Starting is no part of a fit's time, or every fit might be the first and time out."""
        while not select([channel], [], [], _LOOK_SECONDS)[0]:
            pulse.restart_clock()
            if self._process.poll() is not None:
                raise self._death()

    def _read(self, count: int) -> bytes:
        while len(self._replies) < count:
            if not (more := self._socket.recv(2**16)):
                raise ConnectionError
            self._replies += more
        content = bytes(self._replies[:count])
        del self._replies[:count]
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
