"""What user code prints and warns of: all of it in a log, and on screen each message once."""

from collections import Counter
from pathlib import Path

from simstudy.engine.worker import Outcome, Piece
from simstudy.errors import StudyError

SHOWN = 10
MOST_DISTINCT = 10_000  # a line that holds an estimate is new in every fit
WIDTH = 200


class Messages:
    def __init__(self, log: Path) -> None:
        self._log = log
        self._counts: Counter[str] = Counter()
        self._total = 0

    def add(self, piece: Piece, outcome: Outcome) -> None:
        lines = outcome.printed.splitlines()
        if outcome.fits.warning is not None:
            lines += [
                line for text in filter(None, outcome.fits.warning) for line in text.splitlines()
            ]
        if not lines:
            return
        try:
            with self._log.open("a", encoding="utf-8") as file:
                file.write("\n".join([f"## {piece}", *lines, ""]))
        except OSError as error:
            raise StudyError(f"Can't write {self._log}: {error.strerror}.") from None
        for line, count in Counter(filter(None, map(str.strip, lines))).items():
            self._total += count
            if line in self._counts or len(self._counts) < MOST_DISTINCT:
                self._counts[line] += count

    def summary(self) -> str:
        if not self._total:
            return ""
        shown = self._counts.most_common(SHOWN)
        lines = [f"{count:>9,} × {_harmless(line)}" for line, count in shown]
        if others := self._total - sum(count for _, count in shown):
            lines.append(f"{others:>9,} other lines")
        return "\n".join([f"Your code printed or warned (all of it is in {self._log}):", *lines])


def _harmless(line: str) -> str:
    """Control characters would steer the terminal."""
    text = "".join(letter if letter.isprintable() else " " for letter in line[: WIDTH + 1])
    return text if len(text) <= WIDTH else f"{text[:WIDTH]}…"
