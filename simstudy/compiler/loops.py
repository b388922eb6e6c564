"""The loop over data sets and observations around a graph, as an LLVM module.

Each data set is summed on its own and in a fixed order, so its result depends on no other.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from simstudy.compiler.elementary import RESCALED, lowered
from simstudy.compiler.graph import ONE, TOTALS, Node, make, ordered
from simstudy.compiler.library import C_NAMES
from simstudy.compiler.plan import WIDTH, Plan

REAL, WHOLE, SHORT, POINTER = ir.DoubleType(), ir.IntType(64), ir.IntType(32), ir.PointerType()
REALS, WHOLES = ir.VectorType(REAL, WIDTH), ir.VectorType(WHOLE, WIDTH)
ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
INTRINSICS = {"absolute": "fabs", "fma": "fmuladd"}
ORDERS = {"less": "<", "less_equal": "<=", "equal": "=="}
LONGEST_BLOCK = 400  # instructions
MOST_SHUFFLED = 8  # entries of an observation that are loaded as a block, and then sorted out


def module_for(plan: Plan) -> ir.Module:
    """Its function `kernel` takes the arguments that `Kernel` passes."""
    simple = {node: Node("setting", (), place) for place, node in enumerate(plan.settings)}
    for node in ordered(plan.outputs, simple):
        args = [simple[arg] for arg in node.args]
        simple[node] = lowered(node, args, plan.careful) if args else node
    writer = _Writer(plan)
    writer.write([simple[node] for node in plan.outputs])
    return writer.module


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.module = plan, ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [WHOLE] * 3 + [POINTER] * 5)
        function = ir.Function(self.module, signature, "kernel")
        self.count, self.n, self.parameters, *pointers = function.args
        self.rows, self.theta, self.settings, self.arrays, self.out = pointers
        self.code = ir.IRBuilder(function.append_basic_block())
        self.values: dict[Node, Any] = {}

    def write(self, outputs: Sequence[Node]) -> None:
        code, nodes = self.code, ordered(outputs)
        self.padded = code.select(code.icmp_signed("<", self.n, WHOLE(WIDTH)), WHOLE(WIDTH), self.n)
        passes: dict[Node, int] = {}  # over the observations, before a node is known
        for node in nodes:
            passes[node] = max((passes[arg] for arg in node.args), default=0) + (node.op in TOTALS)
        with self._loop(self.count, 1) as (self.point, _):
            row, self.starts = self._load(self.rows, self.point, WHOLE), {}
            for j, name in enumerate(self.plan.arrays):
                address, stride = (self._load(self.arrays, WHOLE(2 * j + k), WHOLE) for k in (0, 1))
                self.starts[name] = code.inttoptr(code.add(address, code.mul(row, stride)), POINTER)
            for done in range(max(passes.values()) + 1):
                ready = [node for node in nodes if passes[node] == done and not node.has_data]
                if totals := [node for node in ready if node.op in TOTALS]:
                    self._accumulate(totals)
                for node in ready:
                    if node not in self.values:
                        self.values[node] = self._computed(node)
            first = code.mul(self.point, WHOLE(len(outputs)))
            places = defaultdict(list)
            for j, node in enumerate(outputs):
                places[node].append(place := code.add(first, WHOLE(j)))
                if self.plan.summed:
                    self._store(code.extract_element(self._real(node), SHORT(0)), place)
            if not self.plan.summed:
                with self._loop(self.n, WIDTH) as (i, _):
                    at = self._start(i)
                    for node in self._at_observations(list(places), at):
                        for place in places[node]:
                            start = code.add(code.mul(place, self.padded), at)
                            self._store(self._real(node), start)
        code.ret_void()

    def _accumulate(self, totals: Sequence[Node]) -> None:
        """One pass over a data set. Each lane keeps totals of its own."""
        code, by_term = self.code, defaultdict(list)
        for node in totals:
            by_term[node.args[0]].append(node)
        counters = {node: make("rescalings", node) for node in totals if node.op == "lane_product"}
        zeros = dict.fromkeys([*totals, *counters.values()], REALS(0.0))
        with self._loop(self.n, WIDTH, zeros) as (i, kept):
            at = self._start(i)
            places = code.add(self._spread(at), WHOLES(list(range(WIDTH))))
            fresh = code.and_(
                code.icmp_signed(">=", places, self._spread(i)),
                code.icmp_signed("<", places, self._spread(self.n)),
            )
            for term in self._at_observations(list(by_term), at):
                for node in by_term[term]:
                    old = kept[node]
                    new = self._added(old, term)
                    if node in counters:
                        new = self._fma(old, self._real(term), new)
                    kept[node] = new = code.select(fresh, new, old)
                    if node in counters:
                        # Even divided, it is so large that the 1 which it lacks doesn't count.
                        large = code.fcmp_ordered(">", new, REALS(RESCALED * 2**100))
                        count = counters[node]
                        kept[node] = code.select(large, code.fmul(new, REALS(1 / RESCALED)), new)
                        more = code.fadd(kept[count], REALS(1.0))
                        kept[count] = code.select(large, more, kept[count])
        self.values |= kept

    def _start(self, i: Any) -> Any:
        """A data set's last load overlaps the one before."""
        last = self.code.sub(self.padded, WHOLE(WIDTH))
        return self.code.select(self.code.icmp_signed("<", i, last), i, last)

    def _at_observations(self, wanted: Sequence[Node], at: Any) -> Iterator[Node]:
        """Compute them, yielding each as soon as it is there, so that few wait in registers."""
        self.values = {node: value for node, value in self.values.items() if not node.has_data}
        asked = set(wanted)
        yield from [node for node in wanted if node in self.values]
        for node in ordered(wanted, self.values):
            is_datum = node.op == "datum"
            self.values[node] = self._datum(at, *node.detail) if is_datum else self._computed(node)
            if node in asked:
                yield node

    @contextmanager
    def _loop(
        self, stop: Any, step: int, initial: Mapping[Node, Any] = {}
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
        for phi, at_first, later in [(counter, WHOLE(0), following), *sources]:
            phi.add_incoming(at_first, before)
            phi.add_incoming(later, code.block)
        code.cbranch(code.icmp_signed("<", following, stop), body, after)
        code.position_at_end(after)

    def _computed(self, node: Node) -> Any:
        self._shorten_block()
        code, op, args = self.code, node.op, node.args
        match op:
            case "constant":
                return REALS(node.detail)
            case "setting":
                return self._spread(self._load(self.settings, WHOLE(node.detail), REAL))
            case "parameter":
                place = code.add(code.mul(self.point, self.parameters), WHOLE(node.detail))
                return self._spread(self._load(self.theta, place, REAL))
            case "where":
                return code.select(self._truth(args[0]), *map(self._real, args[1:]))
            case "logical_and" | "logical_or":
                return (code.and_ if op == "logical_and" else code.or_)(*map(self._truth, args))
            case "logical_not":
                return code.not_(self._truth(args[0]))
            case "count":
                return self._spread(code.sitofp(self.n, REAL))
            case "across":
                return self._spread(self._across(self._real(args[0])))
            case "call":
                return self._called(node)
        reals = [self._real(arg) for arg in args]
        if op in ARITHMETIC:
            return getattr(code, ARITHMETIC[op])(*reals)
        if op in ORDERS:
            return code.fcmp_ordered(ORDERS[op], *reals)
        match op:
            case "not_equal":
                return code.fcmp_unordered("!=", *reals)
            case "negative":
                return code.fneg(*reals)
            case "bits":
                instruction, whole = node.detail
                bits = getattr(code, instruction)(code.bitcast(*reals, WHOLES), WHOLES(whole))
                return code.bitcast(bits, REALS)
        return self._call(f"llvm.{INTRINSICS.get(op, op)}.v{WIDTH}f64", REALS, reals)

    def _added(self, total: Any, node: Node) -> Any:
        if node.op != "multiply":
            return self.code.fadd(total, self._real(node))
        return self._fma(*map(self._real, node.args), total)

    def _fma(self, *operands: Any) -> Any:
        return self._call(f"llvm.fmuladd.v{WIDTH}f64", REALS, operands)

    def _called(self, node: Node) -> Any:
        """A library's function, lane by lane, and only if some lane needs it."""
        code, (needed, *args), name = self.code, node.args, node.detail
        reals, before = [self._real(arg) for arg in args], code.block
        mask = code.bitcast(self._truth(needed), ir.IntType(WIDTH))
        with code.if_then(code.icmp_unsigned("!=", mask, mask.type(0)), likely=needed is ONE):
            result = REALS(0.0)
            for lane in map(SHORT, range(WIDTH if node.has_data else 1)):
                numbers = [code.extract_element(real, lane) for real in reals]
                if name in C_NAMES:
                    number = self._call(C_NAMES[name], REAL, numbers)
                else:
                    number = self._call(f"scipy.{name}", REAL, [*numbers, SHORT(0)])
                result = code.insert_element(result, number, lane)
            result, inside = result if node.has_data else self._spread(number), code.block
        merged = code.phi(REALS)
        merged.add_incoming(REALS(0.0), before)
        merged.add_incoming(result, inside)
        return merged

    def _datum(self, at: Any, array: str, place: int) -> Any:
        code, (dtype, entries), start = self.code, self.plan.arrays[array], self.starts[array]
        kind = REAL if np.dtype(dtype).kind == "f" else ir.IntType(8 * np.dtype(dtype).itemsize)
        first = code.mul(at, WHOLE(entries))
        places = range(place, WIDTH * entries, entries)
        if entries <= MOST_SHUFFLED:
            block = self._load(start, first, kind, WIDTH * entries)
            lanes = code.shuffle_vector(block, block, ir.VectorType(SHORT, WIDTH)(list(places)))
        else:
            lanes = ir.VectorType(kind, WIDTH)(None)
            for lane, offset in enumerate(places):
                entry = self._load(start, code.add(first, WHOLE(offset)), kind)
                lanes = code.insert_element(lanes, entry, SHORT(lane))
        if kind is REAL:
            return lanes
        return (code.sitofp if np.dtype(dtype).kind == "i" else code.uitofp)(lanes, REALS)

    def _real(self, node: Node) -> Any:
        value = self.values[node]
        return value if value.type == REALS else self.code.select(value, REALS(1.0), REALS(0.0))

    def _truth(self, node: Node) -> Any:
        value = self.values[node]
        return self.code.fcmp_unordered("!=", value, REALS(0.0)) if value.type == REALS else value

    def _spread(self, number: Any) -> Any:
        lanes = self.code.insert_element(ir.VectorType(number.type, WIDTH)(None), number, SHORT(0))
        return self.code.shuffle_vector(lanes, lanes, ir.VectorType(SHORT, WIDTH)(None))

    def _across(self, lanes: Any) -> Any:
        total = self._call(f"llvm.vector.reduce.fadd.v{WIDTH}f64", REAL, [REAL(-0.0), lanes])
        total.fastmath.add("reassoc")
        return total

    def _load(self, start: Any, place: Any, kind: Any, count: int | None = None) -> Any:
        address = self.code.gep(start, [place], source_etype=kind)
        return self.code.load(address, align=1, typ=ir.VectorType(kind, count) if count else kind)

    def _shorten_block(self) -> None:
        """LLVM's time grows faster than a block's length, so a test that never holds ends it."""
        if len(self.code.block.instructions) > LONGEST_BLOCK:
            with self.code.if_then(self.code.icmp_signed("<", self.n, WHOLE(0)), likely=False):
                self.code.ret_void()

    def _store(self, value: Any, place: Any) -> None:
        self._shorten_block()
        self.code.store(value, self.code.gep(self.out, [place], source_etype=REAL), align=8)

    def _call(self, name: str, result: Any, args: Sequence[Any]) -> Any:
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, [arg.type for arg in args]), name)
        return self.code.call(self.module.globals[name], args)
