"""How far a run is: a bar in a terminal or a notebook, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer
from typing import Self

from tqdm import tqdm

from simstudy.engine.sandbox import NO_FORKING

FIRST_LINE_SECONDS = 5
LONGEST_GAP_SECONDS = 300


def say(text: str) -> None:
    """Print above the bar, from any thread."""
    with NO_FORKING:
        tqdm.write(text, file=sys.stderr)
        sys.stderr.flush()


@contextmanager
def saying_if_slow(text: str) -> Iterator[None]:
    """For work that has no steps to count."""
    timer = Timer(2 * FIRST_LINE_SECONDS, say, [text])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


class Progress:
    def __init__(self, total: int) -> None:
        # A notebook's stream is no terminal, but it does redraw a line.
        redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = (
            tqdm(total=total, unit=" fits", unit_scale=True, leave=False) if redraws else None
        )
        self._total, self._done = total, 0
        self._first: tuple[float, int] | None = None  # the first fits also pay for compiling
        self._started, self._next_line = time.monotonic(), float(FIRST_LINE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def add(self, fits: int) -> None:
        self._done += fits
        seconds = time.monotonic() - self._started
        since, before = self._first = self._first or (seconds, fits)
        if self._bar is not None:
            self._bar.update(fits)
        elif seconds >= self._next_line and 0 < self._done < self._total:
            self._next_line = seconds + min(seconds, LONGEST_GAP_SECONDS)
            line = (
                f"{self._done:,} of {self._total:,} fits ({100 * self._done // self._total}%) in "
                f"{tqdm.format_interval(seconds)}"
            )
            if since < seconds / 2 and self._done > before:
                left = (seconds - since) * (self._total - self._done) / (self._done - before)
                line += f"; about {tqdm.format_interval(left)} to go"
            say(f"{line}.")
