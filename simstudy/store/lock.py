"""Holding a folder against other writers."""

import errno
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

from simstudy.errors import InputError, StudyError

LOCK, LEASE = ".lock", ".lease"
LEASE_SECONDS = 10.0

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
_leases: dict[Path, str] = {}  # the token of each that this process holds, by its file


class Busy(InputError):
    """Another process holds the folder."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The operating system drops the lock when its process dies, so it is never stale."""
    with ExitStack() as stack:
        try:
            try:
                stack.enter_context(FileLock(path / LOCK, blocking=False, fallback_to_soft=False))
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
                stack.enter_context(_leased(path.absolute() / LEASE))
        except Timeout:
            raise Busy(f"Another process is writing to {path}. Wait for it to end.") from None
        except OSError as error:
            raise InputError(f"Can't write to {path}: {error.strerror}.") from None
        yield


def refuse_lapsed(path: Path) -> None:
    """A process that was suspended for long may wake to find that another has its folder."""
    for file, token in _leases.items():
        if path.absolute().is_relative_to(file.parent):
            with suppress(FileNotFoundError):
                if token in file.read_text(encoding="utf-8"):
                    continue
            raise StudyError(f"Another process has taken over {file.parent}, so this one stops.")


@contextmanager
def _leased(file: Path) -> Iterator[None]:
    """For file systems without locks: a file that lapses unless its holder keeps touching it."""
    lease = SoftFileLease(file, lease_duration=LEASE_SECONDS)
    try:
        held = lease.acquire(blocking=False)
    except Timeout:
        print(f"Seeing whether the last writer of {file.parent} is alive …", file=sys.stderr)
        held = lease.acquire(timeout=1.2 * LEASE_SECONDS)
    with held:
        _leases[file] = str(lease.token)
        try:
            yield
        finally:
            del _leases[file]
