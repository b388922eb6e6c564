"""A user's file of R, and its functions as callables that can be sent to other processes."""

import hashlib
import inspect
import os
import random
import re
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from simstudy.provenance import recording
from simstudy.provenance.places import file_digest, temporary_folder
from simstudy.rlang.serialization import Encoded, request, strings
from simstudy.rlang.session import RDied, RError, Session

MOST_SESSIONS = 16  # in one process
MOST_CALLS, MOST_BYTES = 256, 2**20  # sent at once

Arguments = Callable[[], tuple[Sequence[Any], Mapping[str, Any]]]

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
        return session.set_up(
            ".simstudy_load", source=self.source, name=self.name, describe=describe
        )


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
        self._script, self._packages, self.reaches = script, list(packages), set(reaches)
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
        """R's seed comes from Python's global generator, which is seeded for each call."""
        return Queue(self, [(random.getrandbits(32), lambda: (leading, named))]).next_result()

    def request(self, seed: int, leading: Sequence[Any], named: Mapping[str, Any]) -> Encoded:
        arguments = dict(zip(self._spellings.values(), leading, strict=False))
        arguments |= {self._spellings[name]: value for name, value in named.items()}
        # R fills its generator linearly from the seed, and those of neighbours are linear too.
        scrambled = hashlib.blake2s(seed.to_bytes(4), digest_size=4).digest()
        return request(self.__name__, arguments, int.from_bytes(scrambled) >> 1)

    def session(self) -> Session:
        """This process's own, which is started if need be."""
        script, key = self._script, (self._script.identity, os.getpid(), threading.get_ident())
        if not ((running := _running.get(key)) and running.session.is_ready):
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
            running.session.set_up(".simstudy_prepare", packages=self._packages)
            running.prepared.add(self.__name__)
        return running.session


class Queue:
    """Calls of one function, sent to R many at a time so that neither process waits for the other.

    Each is a seed, and something that gives the arguments by position and by name.
    """

    def __init__(self, function: RFunction, calls: Iterable[tuple[int, Arguments]]) -> None:
        self._function, self._calls = function, iter(calls)
        self._waiting: deque[Encoded] = deque()  # the first is the one that R is busy with
        self._refusal: Exception | None = None  # of the call after those
        self._session: Session | None = None  # that has been sent them

    def next_result(self) -> Any:
        if not (self._waiting or self._refusal):
            self._take_more()
        if self._refusal and not self._waiting:
            refusal, self._refusal = self._refusal, None
            raise refusal
        try:
            try:
                answer = self._answer()
            except RDied:  # one death proves nothing: another program may have taken the memory
                answer = self._answer()
        finally:
            self._waiting.popleft()
        return _result(answer, self._function.reaches)

    def _take_more(self) -> None:
        self._session, size = None, 0
        for seed, arguments in islice(self._calls, MOST_CALLS):
            try:
                self._waiting.append(self._function.request(seed, *arguments()))
            except Exception as error:
                self._refusal = error
                return
            if (size := size + len(self._waiting[-1])) > MOST_BYTES:
                return

    def _answer(self) -> list[Any]:
        if not (self._session and self._session.close.alive):
            self._session = self._function.session()
            self._session.send(self._waiting)
        return self._session.receive()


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
