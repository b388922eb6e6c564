"""The loop over data sets and observations around a graph, as an LLVM module.

Each data set is summed on its own and in a fixed order, so its result depends on no other.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from itertools import chain
from typing import Any

from llvmlite import ir

from simstudy.compiler.elementary import RESCALED
from simstudy.compiler.graph import TOTALS, Node, make, ordered
from simstudy.compiler.instructions import REALS, SHORT, WHOLES
from simstudy.compiler.lowering import lowered
from simstudy.compiler.plan import WIDTH, Plan
from simstudy.compiler.repeats import Repeats
from simstudy.compiler.stages import in_stages
from simstudy.native.values import BYTE, REAL, WHOLE

RUN = 16 * WIDTH  # observations that go through each stage together
AHEAD = 2  # data sets, whose memory is asked for early


def module_for(plan: Plan) -> ir.Module:
    settings = {
        node: Node("entries", (), places) if node.span else Node("setting", (), places[0])
        for node, places in plan.settings.items()
    }
    writer = _Loops(plan)
    writer.write(lowered(plan.outputs, settings, plan.careful))
    return writer.module


class _Loops(Repeats):
    def write(self, outputs: Sequence[Node]) -> None:
        code, nodes = self.code, ordered(outputs)
        self.padded = code.select(code.icmp_signed("<", self.n, WHOLE(WIDTH)), WHOLE(WIDTH), self.n)
        self.overlap = code.and_(code.neg(self.n), WHOLE(WIDTH - 1))
        passes: dict[Node, int] = {}  # over the observations, before a node is known
        for node in nodes:
            for arg in node.args:
                self.users[arg].append(node)
            passes[node] = max((passes[arg] for arg in node.args), default=0) + (node.op in TOTALS)
        early = {
            n: None for n in nodes if n.args and n.parameters and not (passes[n] or n.has_data)
        }
        rest = ordered(outputs, early)
        with self._over_points(early, {*outputs, *(arg for node in rest for arg in node.args)}):
            later = self._least(code.add(self.point, WHOLE(AHEAD)), code.sub(self.count, WHOLE(1)))
            self.starts, self.later_starts = self._starts(self.point), self._starts(later)
            for done in range(max(passes.values()) + 1):
                ready = [node for node in rest if passes[node] == done and not node.has_data]
                if totals := [node for node in ready if node.op in TOTALS]:
                    self._accumulate(totals)
                for node in self._around_series([n for n in ready if n not in self.values]):
                    self.values[node] = self._computed(node)
            first = code.mul(self.point, WHOLE(len(outputs)))
            places = defaultdict(list)
            for j, node in enumerate(outputs):
                places[node].append(place := code.add(first, WHOLE(j)))
                if self.plan.summed:
                    self._store(code.extract_element(self._real(node), SHORT(0)), place)
            if not self.plan.summed:
                with self._over_observations(list(places)) as (_, at, computed, _):
                    for node in computed:
                        for place in places[node]:
                            start = code.add(code.mul(place, self.padded), at)
                            self._store(self._real(node), start)
        self._finish()

    @contextmanager
    def _over_points(self, early: Collection[Node], later: Set[Node]) -> Iterator[None]:
        """What needs no data, such as log Γ(shape), is computed for a point in each lane."""
        code, last = self.code, self.code.sub(self.count, WHOLE(1))
        with self._loop(WHOLE(0), self.count, WIDTH) as (first, _):
            self.points = [self._least(code.add(first, WHOLE(k)), last) for k in range(WIDTH)]
            kept = {node: self._buffer(WIDTH) for node in early if node in later and not node.span}
            for node in self._around_series(ordered(early)):
                self.values[node] = self._computed(node)
                if node in kept:
                    self._store(self._real(node), WHOLE(0), kept[node])
            stored = {node: self.values[node] for node in early if node in later and node.span}
            self.values = {node: own for node, own in self.values.items() if not node.parameters}
            with self._loop(first, code.add(self.points[-1], WHOLE(1)), 1) as (self.point, _):
                self.points, lane = [self.point], code.sub(self.point, first)
                self.values |= {
                    n: self._spread(self._load(at, lane, REAL)) for n, at in kept.items()
                }
                self.values |= {node: own._replace(lane=lane) for node, own in stored.items()}
                yield

    def _starts(self, point: Any) -> dict[str, Any]:
        code, row = self.code, self._load(self.rows, point, WHOLE)
        return {
            name: code.gep(view.start, [code.mul(row, view.strides[0])], source_etype=BYTE)
            for name, view in self.arrays.items()
        }

    def _accumulate(self, totals: Sequence[Node]) -> None:
        """One pass over a data set. Each lane keeps totals of its own."""
        code = self.code
        counters = {node: make("rescalings", node) for node in totals if node.op == "lane_product"}
        zeros = dict.fromkeys([*totals, *counters.values()], REALS(0.0))
        with self._over_observations(totals, zeros) as (i, _, ready, kept):
            for node in ready:
                old, factors = kept[node], [self._real(arg) for arg in node.args]
                new = code.fadd(*factors, old) if len(factors) == 1 else self._fma(*factors, old)
                kept[node] = self._fma(old, *factors, new) if node in counters else new
            begins_run, usual = (
                code.icmp_signed("==", code.urem(i, WHOLE(RUN)), WHOLE(0)),
                code.block,
            )
            with code.if_then(begins_run, likely=False):
                tidied, rare = self._tidied(kept, counters, i), code.block
            for node, value in list(kept.items()):
                kept[node] = code.phi(REALS)
                kept[node].add_incoming(value, usual)
                kept[node].add_incoming(tidied[node], rare)
        self.values |= kept

    def _tidied(
        self, totals: Mapping[Node, Any], counters: Mapping[Node, Node], i: Any
    ) -> dict[Node, Any]:
        """Without what the second load will bring again, and with room for products to grow."""
        code = self.code
        ends = self._spread(code.sub(code.add(i, WHOLE(WIDTH)), self.overlap))
        fresh = code.icmp_signed("<", WHOLES(list(range(WIDTH))), ends)
        tidied = {node: code.select(fresh, value, REALS(0.0)) for node, value in totals.items()}
        for node, count in counters.items():
            # Even divided, it is so large that the 1 which it lacks doesn't count.
            large = code.fcmp_ordered(">", tidied[node], REALS(RESCALED * 2**100))
            factor = code.select(large, REALS(1 / RESCALED), REALS(1.0))
            tidied[node] = code.fmul(tidied[node], factor)
            tidied[count] = code.fadd(tidied[count], code.select(large, REALS(1.0), REALS(0.0)))
        return tidied

    @contextmanager
    def _over_observations(
        self, wanted: Sequence[Node], initial: Mapping[Node, Any] = {}
    ) -> Iterator[tuple[Any, Any, Iterator[Node], dict[Node, Any]]]:
        """As `_loop`. Also yields where the lanes begin, and the wanted nodes as they are ready."""
        code, shared = self.code, {k: v for k, v in self.values.items() if not k.has_data}
        *early, last = in_stages(ordered(wanted, shared))
        kept: dict[Node, Any] = {}  # where an early stage leaves its results

        def computed(stage: Sequence[Node], i: Any, at: Any, wanted: Set[Node]) -> Iterator[Node]:
            """Each is yielded as soon as it is there, so that few wait in registers."""
            self.values = dict(shared)
            for node in dict.fromkeys(chain(*(node.args for node in stage), wanted)):
                if node in kept:
                    self.values[node] = self._load(kept[node], code.sub(i, first), REAL, WIDTH)
            yield from [node for node in wanted if node in self.values]
            for node in self._around_series(stage):
                if node.op == "datum":
                    self.values[node] = self._datum(at, *node.detail)
                elif node.op not in TOTALS:
                    self.values[node] = self._computed(node)
                if node in wanted:
                    yield node

        with self._loop(WHOLE(0), self.n, RUN, initial) as (first, carried):
            stop = self._least(code.add(first, WHOLE(RUN)), self.n)
            for place, stage in enumerate(early):
                later = {
                    *wanted,
                    *(arg for n in chain(*early[place + 1 :], last) for arg in n.args),
                }
                results = dict.fromkeys(node for node in stage if node in later)
                with self._loop(first, stop, WIDTH) as (i, _):
                    for node in computed(stage, i, self._start(i), results.keys()):
                        kept[node] = self._buffer(RUN)
                        self._store(self._real(node), code.sub(i, first), kept[node])
            with self._loop(first, stop, WIDTH, carried) as (i, updated):
                at = self._start(i)
                yield i, at, computed(last, i, at, dict.fromkeys(wanted).keys()), updated
            carried |= updated

    def _start(self, i: Any) -> Any:
        """A data set's second load overlaps the first, so that its last ends with it."""
        return self.code.sub(i, self._least(i, self.overlap))

    def _least(self, a: Any, b: Any) -> Any:
        return self.code.select(self.code.icmp_signed("<", a, b), a, b)
