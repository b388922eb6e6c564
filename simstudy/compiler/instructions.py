"""Single nodes as LLVM instructions on vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from simstudy.compiler.graph import ONE, Node
from simstudy.compiler.library import C_NAMES
from simstudy.compiler.plan import WIDTH, Plan
from simstudy.native.values import POINTER, REAL, WHOLE, Values

SHORT, ITEMS = ir.IntType(32), tuple.__basicsize__  # where a tuple's items begin
REALS, WHOLES = ir.VectorType(REAL, WIDTH), ir.VectorType(WHOLE, WIDTH)
ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
INTRINSICS = {"absolute": "fabs", "fma": "fmuladd"}
ORDERS = {"less": "<", "less_equal": "<=", "equal": "=="}
MANTISSA = 0b1111  # asks for one between 3/4 and 3/2, and for NaN if the number is negative
LONGEST_BLOCK = 400  # instructions
MOST_SHUFFLED = 8  # entries of an observation that are loaded as a block, and then sorted out


class Instructions(Values):
    """Writes into one function, `kernel`, which takes the arguments that `Kernel` passes."""

    def __init__(self, plan: Plan) -> None:
        signature = ir.FunctionType(ir.VoidType(), [WHOLE] * 3 + [POINTER] * 5)
        function = ir.Function(ir.Module(), signature, "kernel")
        super().__init__(function)
        self.plan = plan
        self.count, self.n, self.parameters, rows, theta, settings, arrays, out = function.args
        self.rows, self.theta, self.settings, self.out = (
            self.view(array, "f", 8, 1).start for array in (rows, theta, settings, out)
        )
        self.arrays = {
            name: self.view(self.field(arrays, ITEMS, WHOLE(j), POINTER), "f", 8, 2)
            for j, name in enumerate(plan.arrays)
        }
        self.values: dict[Node, Any] = {}
        self.point: Any = None  # the counter of the loop over points
        self.points: list[Any] = []  # that alone, or one for each lane
        self.starts: dict[str, Any] = {}  # of the arrays of that point's data set
        self.later_starts: dict[str, Any] = {}  # the same for a point soon to come

    def _computed(self, node: Node) -> Any:
        self._shorten_block()
        code, op, args = self.code, node.op, node.args
        match op:
            case "constant":
                return REALS(node.detail)
            case "setting":
                return self._spread(self._load(self.settings, WHOLE(node.detail), REAL))
            case "parameter":
                firsts = (code.mul(point, self.parameters) for point in self.points)
                places = (code.add(first, WHOLE(node.detail)) for first in firsts)
                return self._in_lanes([self._load(self.theta, place, REAL) for place in places])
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
            case "series":
                return self.values[node]  # its loop has run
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
            case "getexp" | "getmant" | "scalef":  # in all lanes, with the current rounding
                operands = [*reals, SHORT(MANTISSA)] if op == "getmant" else reals
                operands = [*operands, reals[0], ir.IntType(WIDTH)(-1), SHORT(4)]
                return self.call(f"llvm.x86.avx512.mask.{op}.pd.512", REALS, operands)
        return self.call(f"llvm.{INTRINSICS.get(op, op)}.v{WIDTH}f64", REALS, reals)

    def _fma(self, *operands: Any) -> Any:
        return self.call(f"llvm.fmuladd.v{WIDTH}f64", REALS, operands)

    def _called(self, node: Node) -> Any:
        """A library's function, lane by lane, and only if some lane needs it."""
        code, (needed, *args), name = self.code, node.args, node.detail
        reals, before = [self._real(arg) for arg in args], code.block
        mask = code.bitcast(self._truth(needed), ir.IntType(WIDTH))
        with code.if_then(code.icmp_unsigned("!=", mask, mask.type(0)), likely=needed is ONE):
            results = []
            for lane in map(SHORT, range(WIDTH if node.has_data else len(self.points))):
                numbers = [code.extract_element(real, lane) for real in reals]
                if name in C_NAMES:
                    results.append(self.call(C_NAMES[name], REAL, numbers))
                else:
                    results.append(self.call(f"scipy.{name}", REAL, [*numbers, SHORT(0)]))
            result, inside = self._in_lanes(results), code.block
        merged = code.phi(REALS)
        merged.add_incoming(REALS(0.0), before)
        merged.add_incoming(result, inside)
        return merged

    def _datum(self, at: Any, array: str, place: int) -> Any:
        code, (dtype, entries), start = self.code, self.plan.arrays[array], self.starts[array]
        kind = REAL if np.dtype(dtype).kind == "f" else ir.IntType(8 * np.dtype(dtype).itemsize)
        first = code.mul(at, WHOLE(entries))
        places = range(place, WIDTH * entries, entries)
        later = code.gep(
            self.later_starts[array], [code.add(first, WHOLE(place * WIDTH))], source_etype=kind
        )
        self.call("llvm.prefetch.p0", ir.VoidType(), [later, SHORT(0), SHORT(3), SHORT(1)])
        if entries <= MOST_SHUFFLED:
            block = self._load(start, first, kind, WIDTH * entries)
            lanes = code.shuffle_vector(block, block, ir.VectorType(SHORT, WIDTH)(list(places)))
        else:
            lanes = self._in_lanes(
                [self._load(start, code.add(first, WHOLE(k)), kind) for k in places]
            )
        if kind is REAL:
            return lanes
        return (code.sitofp if np.dtype(dtype).kind == "i" else code.uitofp)(lanes, REALS)

    def _real(self, node: Node) -> Any:
        value = self.values[node]
        return value if value.type == REALS else self.code.select(value, REALS(1.0), REALS(0.0))

    def _truth(self, node: Node) -> Any:
        value = self.values[node]
        return self.code.fcmp_unordered("!=", value, REALS(0.0)) if value.type == REALS else value

    def _in_lanes(self, numbers: Sequence[Any]) -> Any:
        """One for each, or one for all."""
        lanes = ir.VectorType(numbers[0].type, WIDTH)(None)
        for lane, number in enumerate(numbers):
            lanes = self.code.insert_element(lanes, number, SHORT(lane))
        if len(numbers) > 1:
            return lanes
        return self.code.shuffle_vector(lanes, lanes, ir.VectorType(SHORT, WIDTH)(None))

    def _spread(self, number: Any) -> Any:
        return self._in_lanes([number])

    def _across(self, lanes: Any) -> Any:
        total = self.call(f"llvm.vector.reduce.fadd.v{WIDTH}f64", REAL, [REAL(-0.0), lanes])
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

    def _store(self, value: Any, place: Any, start: Any = None) -> None:
        self._shorten_block()
        self.code.store(
            value, self.code.gep(start or self.out, [place], source_etype=REAL), align=8
        )
