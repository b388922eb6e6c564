"""Loops in LLVM: one that carries values along, and that over the terms of series."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf
from typing import Any, NamedTuple

from llvmlite import ir

from simstudy.compiler.graph import Node, ordered
from simstudy.compiler.instructions import REALS, SHORT, Instructions
from simstudy.compiler.plan import WIDTH, Plan
from simstudy.native.values import POINTER, REAL, WHOLE


class Stored(NamedTuple):
    """A part of a series' term, for each of its terms, that a later loop needs."""

    buffer: Any
    lane: Any = None  # the only one that counts, if each holds another point


class Repeats(Instructions):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.users: dict[Node, list[Node]] = defaultdict(list)
        self.allocated: list[Any] = []

    def _around_series(self, nodes: Sequence[Node]) -> Iterator[Node]:
        """The nodes that are no part of a term. A series is summed before it comes.

        All series of one length share a loop, unless one needs the other's result.
        """
        depth: dict[Node, int] = {}
        for node in nodes:
            before = max((depth.get(arg, 0) for arg in node.args), default=0)
            depth[node] = before + (node.op == "series")
        for level in range(max(depth.values(), default=0) + 1):
            ends = defaultdict(list)  # by length
            for node in nodes:
                if node.op == "series" and depth[node] == level + 1:
                    ends[node.args[0].span].append(node)
                elif depth[node] == level and not node.span:
                    yield node
                elif depth[node] == level and node.args and self._is_needed_beyond(node, depth):
                    ends[node.span].append(node)
            for span, own in ends.items():
                self._over_terms(span, own)

    def _over_terms(self, span: int, ends: Sequence[Node]) -> None:
        code, outside, body = self.code, self.values, dict.fromkeys(ordered(ends, self.values))
        initial = {n: REALS(0.0 if n.detail == "add" else -inf) for n in ends if not n.span}
        stored, self.values = {}, dict(outside)
        with self._loop(WHOLE(0), WHOLE(span), 1, initial) as (k, carried):
            first = code.mul(k, WHOLE(WIDTH))
            for node in body:
                for arg in node.args:
                    if isinstance(own := self.values[arg], Stored):
                        self.values[arg] = self._restored(own, first)
                if node.op == "series":
                    carried[node] = self._with_term(node, carried[node])
                elif node.op == "entries":
                    place = code.add(k, WHOLE(node.detail[0]))
                    self.values[node] = self._spread(self._load(self.settings, place, REAL))
                else:
                    self.values[node] = self._computed(node)
                    if self._is_needed_beyond(node, body):
                        stored[node] = Stored(self._on_heap(span * WIDTH))
                        self._store(self._real(node), first, stored[node].buffer)
        self.values = outside | stored | carried

    def _is_needed_beyond(self, node: Node, nodes: Mapping[Node, Any]) -> bool:
        return any(user not in nodes for user in self.users[node])

    def _restored(self, stored: Stored, first: Any) -> Any:
        if stored.lane is None:
            return self._load(stored.buffer, first, REAL, WIDTH)
        return self._spread(self._load(stored.buffer, self.code.add(first, stored.lane), REAL))

    def _with_term(self, series: Node, old: Any) -> Any:
        code, term = self.code, self._real(series.args[0])
        if series.detail == "add":
            return code.fadd(old, term)
        wins = code.or_(code.fcmp_ordered("<", old, term), code.fcmp_unordered("!=", term, term))
        return code.select(wins, term, old)

    def _on_heap(self, length: int) -> Any:
        """A buffer that may be too large for the stack. `_finish` frees it."""
        with self.code.goto_entry_block():
            self.allocated.append(self.call("malloc", POINTER, [WHOLE(8 * length)]))
        return self.allocated[-1]

    def _finish(self) -> None:
        for buffer in self.allocated:
            self.call("free", ir.VoidType(), [buffer])
        self.code.ret_void()

    def _buffer(self, length: int) -> Any:
        with self.code.goto_entry_block():
            buffer = self.code.alloca(REALS, SHORT(length // WIDTH))
        return self.code.bitcast(buffer, POINTER)

    @contextmanager
    def _loop(
        self, start: Any, stop: Any, step: int, initial: Mapping[Node, Any] = {}
    ) -> Iterator[tuple[Any, dict[Node, Any]]]:
        """Runs at least once. Yields its counter, and the values that the body updates."""
        code, before, body = self.code, self.code.block, self.code.append_basic_block()
        code.branch(body)
        code.position_at_end(body)
        counter, phis = code.phi(WHOLE), {key: code.phi(REALS) for key in initial}
        carried = dict(phis)
        yield counter, carried
        following, after = code.add(counter, WHOLE(step)), code.append_basic_block()
        sources = [(phi, initial[key], carried[key]) for key, phi in phis.items()]
        for phi, at_first, later in [(counter, start, following), *sources]:
            phi.add_incoming(at_first, before)
            phi.add_incoming(later, code.block)
        code.cbranch(code.icmp_signed("<", following, stop), body, after)
        code.position_at_end(after)
