"""From the syntax of a `@compiled` function to an LLVM module."""

import ast
import builtins
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir

from simstudy.native.ufuncs import ON_ROWS, symbol_of
from simstudy.native.values import POINTER, REAL, TRUTH, WHOLE, Row, Values, View

Forms = Sequence[tuple[str, str, int, int]]
INTRINSICS: dict[Any, str] = {np.sqrt: "sqrt", np.exp: "exp", np.log: "log", abs: "fabs"}
INTRINSICS |= {np.floor: "floor", np.copysign: "copysign"}


@dataclass(frozen=True)
class Arrays:
    shape: tuple[Any]
    at: Callable[[Any], View]


class _Fixed(ir.Constant):  # type: ignore[misc]
    """A size, which needs no variable."""


def module_for(function: FunctionType, forms: Forms) -> ir.Module:
    """`kernel` passes the arrays' data on, as only an argument can be said to overlap no other."""
    module, count = ir.Module(), len(forms)
    types = [POINTER if axes else REAL if kind == "f" else WHOLE for _, kind, _, axes in forms]
    kernel = ir.Function(module, ir.FunctionType(ir.VoidType(), types), "kernel")
    body = ir.Function(module, ir.FunctionType(ir.VoidType(), types + [POINTER] * count), "body")
    body.linkage = "internal"
    outer, inner = Values(kernel), Values(body)
    starts, arguments = [], []
    for j, whole in enumerate(forms):
        sort, form, given, start = whole[0], whole[1:], body.args[j], body.args[count + j]
        start.add_attribute("noalias")
        starts.append(outer.view(kernel.args[j], *form).start if sort == "array" else POINTER(None))
        if sort == "array":
            given = inner.view(given, *form, start)
        elif sort == "size":
            given = _Fixed(WHOLE, whole[2])
        arguments.append(_arrays(inner, given, form) if sort == "arrays" else given)
    outer.code.call(body, [*kernel.args, *starts])
    _Call(inner, function).result(arguments)
    for each in (outer, inner):
        each.finish()
    return module


def _arrays(values: Values, own: Any, form: Sequence[Any]) -> Arrays:
    def at(j: Any) -> View:
        return values.view(values.field(own, tuple.__basicsize__, j, POINTER), *form)

    return Arrays((values.field(own, object.__basicsize__, WHOLE(0), WHOLE),), at)


class _Call:
    """A function's body, written out where it is called."""

    def __init__(self, values: Values, function: FunctionType) -> None:
        self.values, self.code, self.function = values, values.code, function
        self.names: dict[str, Any] = {}

    def result(self, arguments: Sequence[Any]) -> Any:
        definition: Any = ast.parse(inspect.getsource(self.function)).body[0]
        for parameter, value in zip(definition.args.args, arguments, strict=True):
            self._assign(ast.Name(parameter.arg), value)
        *body, last = definition.body
        self._run(body)
        if isinstance(last, ast.Return) and last.value:
            return self._value(last.value)
        return self._run([last])

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        """The name of an array ends with the block that gives it. Those of numbers live on."""
        before = set(self.names)
        self._run(statements)
        for name in self.names.keys() - before:
            if not isinstance(self.names[name], View) or self.names[name].shape:
                del self.names[name]

    def _run(self, statements: Sequence[ast.stmt]) -> None:
        values = self.values
        for statement in statements:
            match statement:
                case ast.Assign(targets, value):
                    found = self._value(value)
                    for target in targets:
                        self._assign(target, found)
                case ast.AugAssign(target, operator, value):
                    values.store(
                        self._place(target), self._value(ast.BinOp(target, operator, value))
                    )
                case ast.For(target, ast.Call(ast.Name("range"), limits), body, []):
                    start, stop = (WHOLE(0), *map(self._value, limits[:2]))[-2:]
                    with values.loop(start, stop, *map(self._constant, limits[2:])) as i:
                        self._assign(target, i)
                        self._block(body)
                case ast.For(target, items, body, []):
                    for item in self._value(items):
                        self._assign(target, item)
                        self._block(body)
                case ast.While(test, body, []):
                    with values.repeated(partial(self._value, test)):
                        self._block(body)
                case ast.If(test, body, otherwise):
                    with self.code.if_else(values.truth(self._value(test))) as branches:
                        for branch, own in zip(branches, (body, otherwise), strict=True):
                            with branch:
                                self._block(own)
                case ast.Break() | ast.Continue():
                    self.code.branch(values.exits[-1][isinstance(statement, ast.Break)])
                    self.code.position_at_end(self.code.append_basic_block())
                case ast.Expr(value):
                    self._value(value)
                case _:
                    raise self._refusal(statement)

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Tuple(targets):
                for own, item in zip(targets, value, strict=True):
                    self._assign(own, item)
            case ast.Name(name) if isinstance(value, _Fixed) and name not in self.names:
                self.names[name] = value
            case ast.Name(name) if isinstance(value, ir.Value) and name not in self.names:
                self.names[name] = self.values.variable(value)
            case ast.Name(name) if not isinstance(value, ir.Value):
                # A row would be computed too late, and a second array be taken in both branches.
                if isinstance(value, Row) or name in self.names:
                    raise self._refusal(target)
                self.names[name] = value
            case _:
                self.values.store(self._place(target), value)

    def _value(self, node: ast.expr) -> Any:
        return self.values.loaded(self._place(node))

    def _place(self, node: ast.expr) -> Any:
        """As `_value`, but a number that is stored somewhere is not yet loaded."""
        values, each = self.values, self.values.each
        match node:
            case ast.Name(name) if name in self.names:
                return self.names[name]
            case ast.Attribute(owner, "shape"):
                return self._value(owner).shape
            case ast.Name() | ast.Constant() | ast.Attribute():
                return _literal(self._constant(node))
            case ast.Tuple(items):
                return tuple(map(self._value, items))
            case ast.Subscript(owner, index):
                found = self._value(owner)
                for own in index.elts if isinstance(index, ast.Tuple) else [index]:
                    found = self._indexed(found, own)
                return found
            case ast.BinOp(a, ast.MatMult(), b):
                return values.total(self._value(a), self._value(b))
            case ast.BinOp(c, ast.Sub(), ast.BinOp(a, ast.Mult(), b)):
                return each(values.fused, *map(self._value, (ast.UnaryOp(ast.USub(), a), b, c)))
            case ast.BinOp(c, ast.Add(), ast.BinOp(a, ast.Mult(), b)) | ast.BinOp(
                ast.BinOp(a, ast.Mult(), b), ast.Add(), c
            ):
                return each(values.fused, *map(self._value, (a, b, c)))
            case ast.BinOp(a, operator, b) | ast.Compare(a, [operator], [b]):
                operation = partial(values.operated, type(operator).__name__)
                return each(operation, self._value(a), self._value(b))
            case ast.UnaryOp(ast.USub(), a):
                return each(values.negative, self._value(a))
            case ast.UnaryOp(ast.Not(), a):
                return self.code.not_(values.truth(self._value(a)))
            case ast.BoolOp(operator, [a, *others]):
                rest = ast.BoolOp(operator, others) if len(others) > 1 else others[0]
                if isinstance(operator, ast.And):
                    return values.truth(self._either(a, rest, ast.Constant(False)))
                return values.truth(self._either(a, ast.Constant(True), rest))
            case ast.IfExp(test, a, b):
                return self._either(test, a, b)
            case ast.Call(ast.Attribute(row, "sum"), [], []):
                return values.total(self._value(row), REAL(1.0))
            case ast.Call(function, [row], [ast.keyword("out", out)]):
                if (ufunc := self._constant(function)) in ON_ROWS:
                    return values.by_numpy(symbol_of(ufunc), self._value(row), self._value(out))
            case ast.Call(function, arguments, []):
                return self._called(node, self._constant(function), *map(self._value, arguments))
        raise self._refusal(node)

    def _indexed(self, owner: Any, index: ast.expr) -> Any:
        if isinstance(owner, tuple):
            return owner[self._constant(index)]
        if isinstance(owner, Arrays):
            return owner.at(self._value(index))
        if not isinstance(index, ast.Slice):
            return self.values.part(owner, self.values.whole(self._value(index)))
        if index.step or len(owner.shape) != 1:
            raise self._refusal(index)
        start = self._value(index.lower) if index.lower else WHOLE(0)
        stop = self._value(index.upper) if index.upper else owner.shape[0]
        length = self.code.sub(self._extreme("Lt", stop, owner.shape[0]), start)
        return replace(self.values.part(owner, start), shape=(length,))

    def _either(self, test: ast.expr, first: ast.expr, second: ast.expr) -> Any:
        """Only the one that is chosen is computed."""
        holds, found = self.values.truth(self._value(test)), []
        with self.code.if_else(holds) as branches:
            for branch, own in zip(branches, (first, second), strict=True):
                with branch:
                    found.append((self._value(own), self.code.block))
        phis = [self.code.phi(value.type) for value, _ in found]
        for phi, (value, source) in zip(phis, found, strict=True):
            for _, block in found:
                phi.add_incoming(value if block is source else value.type(0), block)
        return self.code.select(holds, *self.values.alike(*phis))

    def _extreme(self, order: str, a: Any, b: Any) -> Any:
        return self.code.select(self.values.operated(order, b, a), *self.values.alike(b, a))

    def _called(self, node: ast.expr, function: Any, *arguments: Any) -> Any:
        if isinstance(function, FunctionType):
            return _Call(self.values, inspect.unwrap(function)).result(arguments)
        if function in INTRINSICS:
            return self.values.each(
                partial(self.values.intrinsic, INTRINSICS[function]), *arguments
            )
        if function in (np.log1p, np.expm1):
            call, real = partial(self.values.call, function.__name__, REAL), self.values.real
            return self.values.each(lambda x: call([real(x)]), *arguments)
        if function is np.isfinite:
            size = self.values.intrinsic("fabs", *arguments)
            return self.values.operated("Lt", size, REAL(np.inf))
        if function in (min, max):
            return self._extreme("Lt" if function is min else "Gt", *arguments)
        if function is np.empty and not self.values.exits:
            shape, dtype = (*arguments, float)[:2]
            kind = {float: REAL, int: WHOLE}[dtype]
            return self.values.scratch(shape if isinstance(shape, tuple) else (shape,), kind)
        if function is len:
            return arguments[0].shape[0]
        if function in (int, float):
            (x,) = arguments
            if function is float:
                return self.values.real(x)
            return self.code.fptosi(x, WHOLE) if x.type == REAL else self.values.whole(x)
        raise self._refusal(node)

    def _constant(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name not in self.names:
                return (vars(builtins) | self.function.__globals__)[name]
            case ast.Attribute(owner, name):
                return getattr(self._constant(owner), name)
        return ast.literal_eval(node)

    def _refusal(self, node: ast.AST) -> Exception:
        return NotImplementedError(f"{self.function.__name__} can't compile `{ast.unparse(node)}`.")


def _literal(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_literal, value))
    kind = {bool: TRUTH, int: WHOLE, float: REAL}.get(type(value))
    return kind(value) if kind else value
