"""A user's file of R, and its functions as callables that can be sent to other processes."""

import inspect
import os
import random
import re
import threading
import uuid
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from simstudy.provenance import recording
from simstudy.provenance.places import file_digest, temporary_folder
from simstudy.rlang.serialization import strings
from simstudy.rlang.session import RDied, RError, Session

MOST_SESSIONS = 16  # in one process

_scratch = cache(temporary_folder)


class RWarning(UserWarning):
    """What R's `warning` said."""


@dataclass(frozen=True)
class Script:
    """Each process that calls its functions runs it in an R process of its own."""

    name: str
    source: str
    loaded: dict[str, str | None] = field(default_factory=dict)  # what it read when first run
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
    scratch: str = field(default_factory=lambda: str(_scratch()))

    def definitions(self) -> Any:
        """Runs it, and notes what it uses."""
        session = Session(self.scratch)
        try:
            return _result(self.load(session, describe=True), ())
        finally:
            session.close()

    def load(self, session: Session, describe: bool = False) -> list[Any]:
        arguments = {"source": self.source, "name": self.name, "describe": describe}
        return session.call(".simstudy_load", arguments, untimed=True)


class RFunction:
    """An argument such as `na.rm` is called `na_rm`, since a dot in a key means a part of it."""

    takes_data_sets = True

    def __init__(
        self,
        script: Script,
        name: str,
        arguments: Mapping[str, Sequence[Any]],
        packages: Sequence[str],
        reaches: Iterable[str],
    ) -> None:
        self.__name__, self.__module__, self.__doc__ = name, script.name, f"The R function {name}."
        self._script, self._packages, self._reaches = script, list(packages), set(reaches)
        self._spellings = {re.sub(r"\W|^(?=\d)", "_", own): own for own in arguments}
        self._defaults = [_default(*default) for default in arguments.values()]

    @property
    def __signature__(self) -> inspect.Signature:
        # Only this kind of argument may be called `lambda`.
        kind, names = inspect.Parameter.POSITIONAL_ONLY, self._spellings
        arguments = [
            inspect.Parameter(name, kind, default=default)
            for name, default in zip(names, self._defaults, strict=True)
        ]
        return inspect.Signature(arguments, __validate_parameters__=False)

    def __call__(self, /, *leading: Any, **named: Any) -> Any:
        """R's seed comes from Python's global generator, which is seeded for each fit."""
        arguments = dict(zip(self._spellings.values(), leading, strict=False))
        arguments |= {self._spellings[name]: value for name, value in named.items()}
        seed = random.getrandbits(31)
        try:
            answer = self._session().call(self.__name__, arguments, seed)
        except RDied:  # one death proves nothing: another program may have taken the memory
            answer = self._session().call(self.__name__, arguments, seed)
        return _result(answer, self._reaches)

    def _session(self) -> Session:
        script, key = self._script, (self._script.identity, os.getpid(), threading.get_ident())
        if not ((running := _running.get(key)) and running.session.close.alive):
            running = _started(script)
            _running[key] = running
            if len(_running) > MOST_SESSIONS:
                del _running[next(iter(_running))]
        for path in running.changed:
            recording.report("changed", path)
        if running.error:
            raise RError(f"{script.name}: {running.error}")
        if self.__name__ not in running.prepared:
            # Loading a package would count towards the time of the fit that first needs it.
            running.session.call(".simstudy_prepare", {"packages": self._packages}, untimed=True)
            running.prepared.add(self.__name__)
        return running.session


@dataclass
class _Running:
    session: Session
    error: str | None
    changed: list[str]  # the files that it loaded, where they are not as they were at first
    prepared: set[str] = field(default_factory=set)


_running: dict[tuple[str, int, int], _Running] = {}


def _started(script: Script) -> _Running:
    session = Session(script.scratch)
    _, error, *_ = *script.load(session), None
    changed = [path for path, hash_ in script.loaded.items() if file_digest(Path(path)) != hash_]
    return _Running(session, error, changed)


def _result(answer: list[Any], readers: Iterable[str]) -> Any:
    if len(answer) == 1:
        return answer[0]
    value, error, heard, used = answer
    uses = iter(strings(used))
    for use, name, directory in dict.fromkeys(zip(uses, uses, uses, strict=True)):
        is_elsewhere = directory and Path(directory) != Path.cwd()
        recording.report(use, str(Path(directory, name)) if is_elsewhere else name, readers)
    for message in strings(heard):
        warnings.warn(message, RWarning, stacklevel=1)
    if error is not None:
        raise RError(error)
    return value


def _default(value: Any = inspect.Parameter.empty, is_flag: float = 0) -> Any:
    if isinstance(value, list):
        return [_default(item, is_flag) for item in value]
    if is_flag:
        return bool(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
