"""Cutting work into tasks by measured time: long enough to be cheap, short enough to save often."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, TypeAlias

from simstudy.engine.blocks import block_size
from simstudy.engine.cell import Cell
from simstudy.engine.worker import Piece
from simstudy.estimators.function import FunctionEstimator

TASK_SECONDS = 1.5
SHORTEST_TASK_SECONDS, LONGEST_TASK_SECONDS = 0.1, 20
PAYS = 0.75  # the share of a replicate's time under which a larger batch must bring it
TASK_ROWS = 2**16
FIRST_SIZE = 2
MAX_GROWTH = 32
FIRST_SHARE = 1 / 16  # of a cell, before the others have had their turn
AT_ONCE_SECONDS = 5  # nobody looks at a part of so short a study

Kind: TypeAlias = tuple[Any, ...]


def kind_of(cell: Cell) -> Kind:
    """Cells of a kind cost about the same for each observation."""
    return tuple(cell.keys.get(key) for key in ("model", "assume", "estimator"))


@dataclass(frozen=True)
class _Pace:
    n: int
    size: int
    seconds: float
    least: int = 0  # the largest size that proved much cheaper, for each, than a smaller one

    def then(self, new: "_Pace") -> "_Pace":
        """What the two show together, at the same n."""
        small, large = sorted((self, new), key=lambda pace: pace.size)
        paid = large.size >= 1.5 * small.size and large.each(self.n) < PAYS * small.each(self.n)
        least = max(self.least, large.size if paid and large.seconds < LONGEST_TASK_SECONDS else 0)
        # A cell's short last piece says little.
        is_scrap = new.size < self.size and new.seconds <= self.seconds
        pace = self if is_scrap and new.each(self.n) >= self.each(self.n) else new
        return replace(pace, least=least if pace.seconds < 2 * LONGEST_TASK_SECONDS else 0)

    def each(self, n: int) -> float:
        """Seconds for one replicate, erring on the long side."""
        return self.seconds / self.size * max(1, n / self.n)

    def next_size(self, n: int) -> float:
        if n != self.n:
            return min(self.size * MAX_GROWTH, TASK_SECONDS / self.each(n))
        # The time may be a fixed cost, as of a batch's longest climb, that more would share.
        is_shared = self.size == self.least
        if self.seconds <= TASK_SECONDS:
            growth = max(TASK_SECONDS / self.seconds, 3 if is_shared else 2)
            return max(self.size * min(growth, MAX_GROWTH), self.least)
        if is_shared:
            return 2 * self.size
        if self.seconds > 3 * TASK_SECONDS:
            return max(2 * TASK_SECONDS / self.each(n), self.least)
        return 1 if self.size == FIRST_SIZE else max(self.size, self.least)  # 1 shows a fixed cost


class Schedule:
    """The cell that is least far along goes next, so that a partial study has some of each."""

    def __init__(self, pieces: Iterable[Piece], timeout: float | None = None) -> None:
        # A user's batch that outlasts the timeout would have to be done again in parts.
        self._batch_seconds = max((timeout or math.inf) / 3, SHORTEST_TASK_SECONDS)
        self._waiting: list[tuple[float, int, Piece]] = []  # a heap
        self._arrivals = count()
        self._left: Counter[tuple[Kind, int]] = Counter()
        self._paces: dict[tuple[Kind, int | None], _Pace] = {}
        self.put_back(pieces)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def put_back(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            along = piece.replicates.start / piece.record.replicates
            heapq.heappush(self._waiting, (along, next(self._arrivals), piece))
            self._left[kind_of(piece.cell), piece.cell.n] += len(piece.replicates)

    def take(self, seconds: float = math.inf) -> list[Piece]:
        """The next task: part of a large cell, or many small ones. `seconds` caps its time."""
        task: list[Piece] = []
        room, rows = min(seconds, TASK_SECONDS), 0
        in_turns = len(self._waiting) > 1 and self.seconds_left() > AT_ONCE_SECONDS
        while self._waiting and room > 0 and rows < TASK_ROWS:
            whole = self._waiting[0][-1]
            kind, n = kind_of(whole.cell), whole.cell.n
            pace = self._pace(kind, n)
            size = min(pace.next_size(n), seconds / pace.each(n)) if pace else FIRST_SIZE
            if pace and _is_users_batch(whole.cell):
                size = min(size, self._batch_seconds / pace.each(n))
            if pace and in_turns:
                size = min(size, _turn(whole, pace.each(n)))
            size = min(size, TASK_ROWS / len(whole.record.estimands))
            taken = _to_block_edge(whole, max(1, int(size)))
            room -= pace.each(n) * taken if pace else math.inf
            if task and room < 0:
                break
            heapq.heappop(self._waiting)
            task.append(replace(whole, replicates=whole.replicates[:taken]))
            rows += taken * len(whole.record.estimands)
            self._left[kind, n] -= len(whole.replicates)
            if taken < len(whole.replicates):
                self.put_back([replace(whole, replicates=whole.replicates[taken:])])
                break
        return task

    def note(self, piece: Piece, seconds: float) -> None:
        kind, n = kind_of(piece.cell), piece.cell.n
        new, old = _Pace(n, len(piece.replicates), max(seconds, 1e-6)), self._paces.get((kind, n))
        pace = old.then(new) if old else new
        self._paces[kind, n] = self._paces[kind, None] = self._paces[(), None] = pace

    def seconds_left(self) -> float:
        """For one core, of the work not yet taken."""
        return sum(
            left * pace.each(n)
            for (kind, n), left in self._left.items()
            if left and (pace := self._pace(kind, n) or self._paces.get(((), None)))
        )

    def _pace(self, kind: Kind, n: int) -> _Pace | None:
        return self._paces.get((kind, n)) or self._paces.get((kind, None))


def _is_users_batch(cell: Cell) -> bool:
    return cell.runs_user_code and not isinstance(cell.estimator, FunctionEstimator)


def _turn(whole: Piece, each: float) -> float:
    """Enough to double a cell's fits, so that few turns pay a batch's fixed costs."""
    first = FIRST_SHARE * whole.record.replicates
    return max(whole.replicates.start, first, SHORTEST_TASK_SECONDS / each)


def _to_block_edge(whole: Piece, size: int) -> int:
    """A block is always drawn whole, so a piece that ends inside one wastes draws."""
    if size >= len(whole.replicates):
        return len(whole.replicates)
    if whole.cell.runs_user_code:  # only a call of the sampler would tell the block's size
        return size
    surplus = (whole.replicates.start + size) % block_size(whole.cell)
    return size - surplus if surplus < size else size
