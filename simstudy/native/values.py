"""Numbers, arrays and rows as LLVM instructions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import mul
from typing import Any

from llvmlite import ir

REAL, WHOLE, TRUTH, BYTE = ir.DoubleType(), ir.IntType(64), ir.IntType(1), ir.IntType(8)
POINTER = ir.PointerType()
OF_REALS = {"Add": "fadd", "Sub": "fsub", "Mult": "fmul", "Div": "fdiv"}
OF_WHOLES = {"Add": "add", "Sub": "sub", "Mult": "mul", "FloorDiv": "udiv", "Mod": "urem"}
OF_WHOLES |= {"BitAnd": "and_", "BitOr": "or_", "BitXor": "xor", "LShift": "shl", "RShift": "lshr"}
ORDERS = {"Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">=", "Eq": "==", "NotEq": "!="}


@dataclass(frozen=True)
class View:
    """An array or a part of one. Without axes it is the place of one number."""

    start: Any
    kind: Any  # of the numbers, as they are stored
    is_signed: bool = True
    shape: tuple[Any, ...] = ()
    strides: tuple[Any, ...] = ()  # in bytes, of all axes but the last


@dataclass(frozen=True)
class Row:
    """Numbers that are computed only in the loop that uses them."""

    shape: tuple[Any]
    at: Callable[[Any], Any]


class Values:
    def __init__(self, function: Any) -> None:
        self.module, self.code = function.module, ir.IRBuilder(function.append_basic_block())
        self.exits: list[tuple[Any, Any]] = []  # of each open loop: to go on, and to leave
        self.borrowed: list[Any] = []  # from malloc

    def field(self, address: Any, offset: int, place: Any, kind: Any) -> Any:
        """Of the 8-byte fields that begin at this offset."""
        first = self.code.gep(address, [WHOLE(offset)], source_etype=BYTE)
        return self.code.load(self.code.gep(first, [place], source_etype=WHOLE), typ=kind)

    def view(self, array: Any, kind: str, size: int, axes: int, start: Any = None) -> View:
        """From NumPy's own struct, which has the data, the rank, the shape and the strides."""
        fields = [self.field(array, object.__basicsize__, WHOLE(j), POINTER) for j in (0, 2, 3)]
        shape, strides = (
            tuple(self.field(each, 0, WHOLE(j), WHOLE) for j in range(axes)) for each in fields[1:]
        )
        stored = {("f", 8): REAL}[kind, size] if kind not in "biu" else ir.IntType(8 * size)
        return View(start or fields[0], stored, kind == "i", shape, strides[:-1])

    def part(self, view: View, index: Any) -> View:
        """Along the first axis."""
        if view.strides:
            start = self.code.gep(
                view.start, [self.code.mul(index, view.strides[0])], True, "", BYTE
            )
        else:
            start = self.code.gep(view.start, [index], True, "", view.kind)
        return replace(view, start=start, shape=view.shape[1:], strides=view.strides[1:])

    def variable(self, first: Any) -> View:
        with self.code.goto_entry_block():
            self.code.position_at_start(self.code.block)
            place = View(self.code.alloca(first.type), first.type)
        self.code.store(first, place.start)
        return place

    def loaded(self, value: Any) -> Any:
        if not isinstance(value, View) or value.shape:
            return value
        number = self.code.load(value.start, typ=value.kind)
        if value.kind in (REAL, WHOLE, TRUTH):
            return number
        return (self.code.sext if value.is_signed else self.code.zext)(number, WHOLE)

    def store(self, view: View, value: Any) -> None:
        if view.shape:
            with self.loop(WHOLE(0), view.shape[0]) as i:
                self.store(self.part(view, i), self.element(value, i))
        elif view.kind in (REAL, TRUTH):
            self.code.store((self.real if view.kind == REAL else self.truth)(value), view.start)
        else:
            self.code.store(self.code.trunc(self.whole(value), view.kind), view.start)

    def element(self, value: Any, i: Any) -> Any:
        if isinstance(value, View):
            return self.loaded(self.part(value, i))
        return value.at(i) if isinstance(value, Row) else value

    def each(self, operation: Callable[..., Any], *operands: Any) -> Any:
        """Of numbers, or along the rows among them."""
        for row in operands:
            if isinstance(row, View | Row):
                (n,) = row.shape
                return Row((n,), lambda i: operation(*(self.element(x, i) for x in operands)))
        return operation(*operands)

    def total(self, row: Any, factor: Any) -> Any:
        total = self.variable(REAL(0.0))
        with self.loop(WHOLE(0), row.shape[0]) as i:
            more = self.fused(self.element(row, i), self.element(factor, i), self.loaded(total))
            more.fastmath.add("reassoc")
            self.store(total, more)
        return self.loaded(total)

    def real(self, x: Any) -> Any:
        return x if x.type == REAL else self.code.sitofp(self.whole(x), REAL)

    def whole(self, x: Any) -> Any:
        if x.type == REAL:
            raise TypeError("a float stands where a whole number belongs")
        return self.code.zext(x, WHOLE)

    def truth(self, x: Any) -> Any:
        return x if x.type == TRUTH else self.operated("NotEq", x, WHOLE(0))

    def alike(self, a: Any, b: Any) -> Sequence[Any]:
        convert = self.real if REAL in (a.type, b.type) else self.whole
        return (a, b) if a.type == b.type else (convert(a), convert(b))

    def operated(self, name: str, a: Any, b: Any) -> Any:
        code = self.code
        if name == "Div" or REAL in (a.type, b.type):
            a, b = self.real(a), self.real(b)
            compare = code.fcmp_unordered if name == "NotEq" else code.fcmp_ordered
            return (
                compare(ORDERS[name], a, b)
                if name in ORDERS
                else getattr(code, OF_REALS[name])(a, b)
            )
        a, b = self.alike(a, b) if name.startswith("Bit") else (self.whole(a), self.whole(b))
        return (
            code.icmp_signed(ORDERS[name], a, b)
            if name in ORDERS
            else getattr(code, OF_WHOLES[name])(a, b)
        )

    def negative(self, x: Any) -> Any:
        return self.code.fneg(x) if x.type == REAL else self.code.neg(self.whole(x))

    def fused(self, a: Any, b: Any, c: Any) -> Any:
        """a·b + c, which rounds alike in a loop's vectorised part and in its rest."""
        if REAL in (a.type, b.type):
            return self.intrinsic("fmuladd", a, b, c)
        return self.operated("Add", self.operated("Mult", a, b), c)

    def intrinsic(self, name: str, *operands: Any) -> Any:
        return self.call(f"llvm.{name}.f64", REAL, list(map(self.real, operands)))

    def call(self, name: str, result: Any, args: Sequence[Any]) -> Any:
        """Of a function outside the module."""
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, [arg.type for arg in args]), name)
        return self.code.call(self.module.globals[name], args)

    def by_numpy(self, symbol: str, row: View, out: View) -> View:
        (n,), eight = out.shape, WHOLE(8)
        if {row.kind, out.kind} != {REAL}:
            raise TypeError(f"{symbol} needs rows of floats")
        pairs = []
        for first, second in ((row.start, out.start), (n, n), (eight, eight)):
            pair = ir.ArrayType(first.type, 2)(None)
            pair = self.code.insert_value(self.code.insert_value(pair, first, 0), second, 1)
            pairs.append(self.code.bitcast(self.variable(pair).start, POINTER))
        self.call(symbol, ir.VoidType(), [*pairs, POINTER(None)])
        return out

    def scratch(self, shape: tuple[Any, ...], kind: Any) -> View:
        """Each row begins a line of the cache, unless the shape is fixed."""
        code, line = self.code, WHOLE(64)
        if all(isinstance(length, ir.Constant) for length in shape):
            *steps, count = accumulate((length.constant for length in shape[::-1]), mul)
            with code.goto_entry_block():
                code.position_at_start(code.block)
                start = code.alloca(kind, count)
            return View(start, kind, True, shape, tuple(WHOLE(8 * step) for step in steps[::-1]))
        strides = [code.and_(code.add(code.mul(shape[-1], WHOLE(8)), WHOLE(63)), WHOLE(-64))]
        for length in shape[-2::-1]:
            strides.insert(0, code.mul(strides[0], length))
        self.borrowed.append(block := self.call("malloc", POINTER, [code.add(strides[0], line)]))
        gap = code.urem(code.neg(code.ptrtoint(block, WHOLE)), line)
        return View(code.gep(block, [gap], True, "", BYTE), kind, True, shape, tuple(strides[1:]))

    def finish(self) -> None:
        for block in self.borrowed:
            self.call("free", ir.VoidType(), [block])
        self.code.ret_void()

    @contextmanager
    def repeated(self, condition: Callable[[], Any]) -> Iterator[None]:
        test, body, after = (self.code.append_basic_block() for _ in range(3))
        self.code.branch(test)
        self.code.position_at_end(test)
        self.code.cbranch(self.truth(condition()), body, after)
        self.code.position_at_end(body)
        self.exits.append((test, after))
        yield
        self.code.branch(self.exits.pop()[0])
        self.code.position_at_end(after)

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        counter, order = self.variable(start), "Lt" if step > 0 else "Gt"
        with self.repeated(lambda: self.operated(order, self.loaded(counter), stop)):
            i = self.loaded(counter)
            self.store(counter, self.code.add(i, WHOLE(step), flags=["nsw"]))
            yield i
