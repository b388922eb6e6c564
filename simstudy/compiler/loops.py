"""The loop over data sets and observations around a graph, as an LLVM module.

Each data set is summed on its own and in a fixed order, so its result depends on no other.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from simstudy.compiler.elementary import lowered
from simstudy.compiler.graph import ONE, Node, ordered
from simstudy.compiler.kernel import WIDTH, Plan
from simstudy.compiler.library import C_NAMES

REAL, WHOLE, SHORT, POINTER = ir.DoubleType(), ir.IntType(64), ir.IntType(32), ir.PointerType()
REALS, WHOLES = ir.VectorType(REAL, WIDTH), ir.VectorType(WHOLE, WIDTH)
ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
INTRINSICS = {"absolute": "fabs", "fma": "fmuladd"}
ORDERS = {"less": "<", "less_equal": "<=", "equal": "=="}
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
        padded = code.select(code.icmp_signed("<", self.n, WHOLE(WIDTH)), WHOLE(WIDTH), self.n)
        with self._loop(self.count, 1) as (self.point, _):
            row = self._load(self.rows, self.point, WHOLE)
            starts = {}
            for j, name in enumerate(self.plan.arrays):
                address, stride = (self._load(self.arrays, WHOLE(2 * j + k), WHOLE) for k in (0, 1))
                starts[name] = code.inttoptr(code.add(address, code.mul(row, stride)), POINTER)
            for node in nodes:
                if not node.has_data:
                    self.values[node] = self._computed(node)
            first = code.mul(self.point, WHOLE(len(outputs)))
            summed = dict.fromkeys(outputs if self.plan.summed else (), REALS(0.0))
            with self._loop(self.n, WIDTH, summed) as (i, sums):
                # A row's last load overlaps the one before, and only its fresh lanes count.
                last = code.sub(padded, WHOLE(WIDTH))
                at = code.select(code.icmp_signed("<", i, last), i, last)
                places = code.add(self._spread(at), WHOLES(list(range(WIDTH))))
                fresh = code.and_(
                    code.icmp_signed(">=", places, self._spread(i)),
                    code.icmp_signed("<", places, self._spread(self.n)),
                )
                for node in nodes:
                    if node.op == "datum":
                        self.values[node] = self._datum(starts[node.detail[0]], at, *node.detail)
                    elif node.has_data:
                        self.values[node] = self._computed(node)
                    if node in sums:
                        sums[node] = code.select(fresh, self._added(sums[node], node), sums[node])
                for j, node in enumerate(() if self.plan.summed else outputs):
                    place = code.add(code.mul(code.add(first, WHOLE(j)), padded), at)
                    self._store(self._real(node), place)
            totals = {node: self._across(lanes) for node, lanes in sums.items()}
            for j, node in enumerate(outputs if self.plan.summed else ()):
                self._store(totals[node], code.add(first, WHOLE(j)))
        code.ret_void()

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
        return self._call(f"llvm.fmuladd.v{WIDTH}f64", REALS, [*map(self._real, node.args), total])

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

    def _datum(self, start: Any, at: Any, array: str, place: int) -> Any:
        code, (dtype, entries) = self.code, self.plan.arrays[array]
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
        width = WIDTH
        while width := width // 2:
            halves = (ir.VectorType(SHORT, width)(list(range(k, k + width))) for k in (0, width))
            lanes = self.code.fadd(*(self.code.shuffle_vector(lanes, lanes, h) for h in halves))
        return lanes

    def _load(self, start: Any, place: Any, kind: Any, count: int | None = None) -> Any:
        address = self.code.gep(start, [place], source_etype=kind)
        return self.code.load(address, align=1, typ=ir.VectorType(kind, count) if count else kind)

    def _store(self, value: Any, place: Any) -> None:
        self.code.store(value, self.code.gep(self.out, [place], source_etype=REAL), align=8)

    def _call(self, name: str, result: Any, args: Sequence[Any]) -> Any:
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, [arg.type for arg in args]), name)
        return self.code.call(self.module.globals[name], args)
