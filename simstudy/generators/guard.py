"""Calling users' code so that whatever it does costs one replicate, and happens again on replay."""

import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from typing import Any, Final, TypeVar

import numpy as np

from simstudy.arrays import Array
from simstudy.errors import WrongForm
from simstudy.generators import pulse
from simstudy.generators.streams import digest, numbered_streams, stream
from simstudy.records import Status

T = TypeVar("T")

GENERATOR, ESTIMAND, ESTIMATOR = pulse.ROLES
_ODD = 0x9E3779B1  # so that no two replicates of a cell share a seed
_LONGEST_MESSAGE = 2000
_TRIAL_CALLS = 4  # that show whether a function draws from `random`
# Python hides these by default, and they come with a first import rather than with a fit.
_NOT_ABOUT_A_FIT = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


class Failed(Enum):
    """In place of a result, which may itself be None."""

    FAILED = "failed"


FAILED: Final = Failed.FAILED


class Guard:
    """Keeps the failures and warnings of one cell's replicates. `key` names their data.

    Without user code it catches nothing: an exception is then a bug of ours.
    """

    def __init__(self, key: tuple[str | int, ...], active: bool, strict: bool = False) -> None:
        self.active = active
        self.failures: dict[int, pulse.Loss] = {}
        self.warnings: dict[int, dict[str, None]] = {}
        self._key = key
        self._strict = strict  # in a trial, a result of the wrong form refuses the study
        self._stride = 1  # so many numbers belong to each replicate
        self._caught: list[warnings.WarningMessage] = []
        self._calls = dict.fromkeys(pulse.ROLES, 0)
        # It keeps step with the generator of `random`, until users' code draws from that.
        self._shadow: random.Random | None = random.Random(0) if active else None
        self._seeds = {
            role: int.from_bytes(digest(role, *key)[:4], "little") for role in pulse.ROLES
        }

    @contextmanager
    def on_duty(self) -> Iterator["Guard"]:
        """Our own code tries points that overflow, so NumPy is silent outside `loudly`."""
        states = (np.random.get_state(legacy=False), random.getstate()) if self.active else None  # noqa: NPY002
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(record=True) as self._caught:
                warnings.simplefilter("always" if self.active else "ignore")
                for category in _NOT_ABOUT_A_FIT:
                    warnings.simplefilter("ignore", category)
                yield self
        finally:
            if states:
                np.random.set_state(states[0])  # noqa: NPY002
                random.setstate(states[1])

    def for_resamples(self, stride: int) -> "Guard":
        """Keeps their failures and warnings apart. A crash is still their replicate's."""
        inner = Guard((*self._key, "resamples"), self.active)
        inner._stride, inner._caught = stride, self._caught
        return inner

    @staticmethod
    def loudly() -> np.errstate:
        """NumPy's own defaults, for a user's function."""
        return np.errstate(all="warn", under="ignore")

    def stream(self, role: str, replicate: int) -> np.random.Generator:
        """Random numbers for a function that wants them, apart from those of the data."""
        return stream(role, *self._key, replicate)

    def streams(self, role: str) -> Callable[[int], np.random.Generator]:
        """The same by replicate, where their cost matters."""
        return numbered_streams(role, *self._key)

    def seed(self, role: str, replicate: int) -> int:
        """Of the global generators, for that call."""
        return (self._seeds[role] + _ODD * replicate) & 0xFFFFFFFF

    def is_lost(self, role: str, replicate: int) -> bool:
        """Whether that call is known to crash or hang, and so won't be made."""
        return (role, replicate // self._stride) in pulse.lost

    def call(
        self,
        role: str,
        replicate: int,
        function: Callable[..., T],
        *arguments: Any,
        seeds: bool = True,
    ) -> T | Failed:
        """The result for one replicate, or FAILED. Unless it `seeds`, the function does so."""
        owner = replicate // self._stride
        if pulse.lost and (role, owner) in pulse.lost:
            self.failures[replicate] = pulse.lost[role, owner]
            return FAILED
        is_seeded = not seeds or self._seed_if_used(role, replicate)
        failure: BaseException | None = None
        result: T | Failed = FAILED
        pulse.begin(role, owner)
        try:
            result = function(*arguments)
        except (Exception, SystemExit) as error:
            failure = error
        finally:
            pulse.end()
        if seeds and self._shadow and random.random() != self._shadow.random():
            self._shadow = None
            if not is_seeded:
                self._caught.clear()
                return self.call(role, replicate, function, *arguments)
        if self._caught:
            lines = (_about(role, line) for line in self.heard())
            self.warnings.setdefault(replicate, {}).update(dict.fromkeys(lines))
            self._caught.clear()
        if failure is not None:
            self.fail(role, replicate, failure)
            del failure  # its traceback holds this frame, and the fit's arrays
        return result

    def _seed_if_used(self, role: str, replicate: int) -> bool:
        """Seeding `random` takes longer than a small fit, and few functions draw from it.

        So it is left out after a few calls. One that draws from it after all is made again.
        """
        seed, shadow = self.seed(role, replicate), self._shadow
        np.random.seed(seed)  # noqa: NPY002
        self._calls[role] += 1
        if shadow and self._calls[role] > _TRIAL_CALLS and random.random() == shadow.random():
            return False
        random.seed(seed)
        if shadow:
            shadow.seed(seed)
        return True

    def heard(self) -> list[str]:
        """The warnings of the call that is under way."""
        return [
            f"{caught.category.__name__}: {' '.join(str(caught.message).split())}"
            for caught in self._caught
        ]

    def fail(self, role: str, replicate: int, error: BaseException) -> None:
        is_form = isinstance(error, WrongForm)
        if is_form and self._strict:
            raise error
        message = str(error) if is_form else _about(role, f"{type(error).__name__}: {error}")
        self.failures[replicate] = Status.ERROR, message

    def together(
        self, role: str, replicates: Array, function: Callable[[], T], watched: bool = False
    ) -> T | Failed:
        """One call for several replicates, or FAILED if they have to be taken apart.

        If it is `watched`, that is so too when it warns or draws from a global generator.
        """
        if not self.active:
            return function()
        owners = replicates // self._stride
        if any(own == role and replicate in owners for own, replicate in pulse.lost):
            return FAILED
        first = int(replicates[0])
        if watched:
            self._seed_globals(role, first)
            untouched = _next_globals()
        self._seed_globals(role, first)
        pulse.begin(role, int(owners[0]), int(owners[-1] - owners[0]) + 1)
        try:
            result = function()
            is_clean = not (watched and (self._caught or _next_globals() != untouched))
            return result if is_clean else FAILED
        except (Exception, SystemExit):
            return FAILED
        finally:
            pulse.end()
            self._caught.clear()

    def in_halves(
        self, replicates: Array, fit: Callable[[slice], T], watched: bool = False
    ) -> Iterator[T]:
        """Fit a batch, halving it until each trouble belongs to one replicate."""
        parts = [slice(0, len(replicates))]
        while parts:
            rows = parts.pop()
            own, call, middle = replicates[rows], partial(fit, rows), (rows.start + rows.stop) // 2
            if len(own) == 1 and self.active:
                result = self.call(ESTIMATOR, int(own[0]), call if watched else self._mute(call))
            else:
                result = self.together(ESTIMATOR, own, call, watched)
            if result is not FAILED:
                yield result
            elif len(own) > 1:
                parts += [slice(middle, rows.stop), slice(rows.start, middle)]

    def _mute(self, function: Callable[[], T]) -> Callable[[], T]:
        def muted() -> T:
            try:
                return function()
            finally:
                self._caught.clear()

        return muted

    def _seed_globals(self, role: str, replicate: int) -> None:
        seed = self.seed(role, replicate)
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)


def _next_globals() -> tuple[float, float]:
    return np.random.random(), random.random()  # noqa: NPY002


def _about(role: str, message: str) -> str:
    return pulse.about(role, message)[:_LONGEST_MESSAGE]
