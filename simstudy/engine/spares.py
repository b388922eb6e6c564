"""Sandboxes that outlast their work, for a study that comes in rounds."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from simstudy.engine.pickling import inheriting, pickled, pickled_for_copy
from simstudy.engine.sandbox import Sandbox


class Spares:
    def __init__(self) -> None:
        self.idle: list[Sandbox] = []

    def take(self, work: Callable[..., Any]) -> Sandbox | None:
        """One that now does `work`; None if there is none, or only a new copy can hold that."""
        with suppress(IndexError):
            sandbox = self.idle.pop()
            try:
                sent = pickled_for_copy(work) if sandbox.is_copy else pickled(work)
                pickle.loads(sent)
            except Exception:  # users' objects may raise anything
                sandbox.close()
                return None
            sandbox.assign(sent)
            return sandbox
        return None


current: ContextVar[Spares | None] = ContextVar("spares", default=None)


@contextmanager
def keeping_sandboxes(code: Iterable[Any]) -> Iterator[None]:
    """`code` has the user's classes, functions and modules, which stay as they are in the block."""
    if current.get():
        yield
        return
    token = current.set(spares := Spares())
    try:
        with inheriting(code):
            yield
    finally:
        current.reset(token)
        for sandbox in spares.idle:
            sandbox.close()
