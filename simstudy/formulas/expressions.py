"""The arithmetic inside a formula. It is interpreted from a fixed list, and never run as Python."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from scipy import special

from simstudy.arrays import Array
from simstudy.errors import InputError, unknown_name

Columns = Mapping[str, Array]  # (R, n) by name
Basis = dict[Any, Array]  # the columns of a spline or polynomial, by label
QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""

_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: partial(np.add, dtype=float),
    ast.Sub: partial(np.subtract, dtype=float),
    ast.Mult: partial(np.multiply, dtype=float),
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.USub: partial(np.negative, dtype=float),
    ast.UAdd: partial(np.positive, dtype=float),
    **dict.fromkeys([ast.BitAnd, ast.And], np.logical_and),
    **dict.fromkeys([ast.BitOr, ast.Or], np.logical_or),
    **dict.fromkeys([ast.Invert, ast.Not], np.logical_not),
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.In: np.isin,
    ast.NotIn: partial(np.isin, invert=True),
}
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}


def _summary(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, ddof=None: function(
        np.ascontiguousarray(x), axis=-1, keepdims=True, **({"ddof": ddof} if ddof else {})
    )


def _scale(x: Array, center: Any = True, scale: Any = True, ddof: float = 1) -> Array:
    x = x - (_summary(np.mean)(x) if center is True else float(center))
    if scale is True:
        scale = np.sqrt(_summary(np.sum)(x * x) / (x.shape[-1] - ddof))
    return x / (1 if scale is False else scale)


def _basis(name: str, x: Array, *arguments: Any, **options: Any) -> Basis:
    """By formulaic, one data set at a time, as its knots come from the data."""
    from formulaic.transforms import TRANSFORMS

    def whole(value: Any) -> Any:
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return value

    arguments = tuple(map(whole, arguments))
    options = {key: whole(value) for key, value in options.items()}
    sizes = (*arguments, options.get("df"), options.get("degree"))
    if any(isinstance(size, int) and size > 100 for size in sizes):
        raise ValueError(f"{name} can have at most 100 columns")
    bases: list[Basis] = []
    for row, values in enumerate(x.astype(float)):
        if row and np.array_equal(values, x[row - 1]):
            bases.append(bases[-1])
            continue
        made = TRANSFORMS[name](values, *arguments, **options)
        plain = getattr(made, "__wrapped__", made)
        bases.append(plain if isinstance(plain, dict) else dict(enumerate(plain.T, 1)))
    return {label: np.stack([basis[label] for basis in bases]) for label in bases[0]}


def _elementwise(ufunc: np.ufunc) -> Callable[..., Array]:
    def applied(*arguments: Any) -> Array:
        if len(arguments) != ufunc.nin:  # a further one would be written to
            raise TypeError(f"{ufunc.__name__} takes {ufunc.nin}, not {len(arguments)} arguments")
        return np.asarray(ufunc(*(np.asarray(argument, float) for argument in arguments)))

    return applied


_NUMPY: dict[str, Callable[..., Any]] = {
    **{
        name: _elementwise(ufunc)
        for name, ufunc in vars(np).items()
        if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and not ufunc.signature
    },
    "where": lambda condition, x, y: np.where(condition, x, y),
    "clip": lambda x, low, high: np.clip(x, low, high),
    "round": lambda x, decimals=0: np.round(x, int(decimals)),
}
_SUMMARIES = {name: _summary(getattr(np, name)) for name in ("mean", "median", "std", "min", "max")}
_BASES = {name: partial(_basis, name) for name in ("poly", "bs", "cr", "cs", "cc")}
# These give a row a value that depends on the other rows of its data set.
_POOLING: dict[str, Callable[..., Any]] = {
    "center": lambda x: _scale(x, scale=False),
    "scale": _scale,
    "standardize": lambda x, center=True, rescale=True, ddof=0: _scale(x, center, rescale, ddof),
    **_SUMMARIES,
    **_BASES,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    **{name: _elementwise(getattr(special, name)) for name in ("logit", "expit", "exp10")},
    **_POOLING,
    **_NUMPY,
}


@dataclass(frozen=True)
class Expression:
    text: str
    tree: ast.expr = field(compare=False, repr=False)

    @classmethod
    def of_column(cls, name: str) -> Self:
        return cls(name, ast.Name(name))

    @classmethod
    def checked(cls, text: str, tree: ast.expr) -> Self:
        list(_columns(tree))
        return cls(text, tree)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(_columns(self.tree)))

    @property
    def is_column(self) -> bool:
        return isinstance(self.tree, ast.Name)

    @property
    def pools_rows(self) -> bool:
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return any(_callee(call)[0] in _POOLING for call in calls)

    def __call__(self, columns: Columns) -> Any:
        """(R, n) numbers or labels, or a `Basis`."""
        if isinstance(self.tree, ast.Name):
            return columns[self.tree.id]
        try:
            with np.errstate(all="ignore"):
                value = _value(self.tree, columns)
        except (TypeError, ValueError, ArithmeticError, AttributeError, RuntimeError) as error:
            labels = [name for name in self.columns if columns[name].dtype.kind == "U"]
            reason = f"'{labels[0]}' holds labels" if labels else str(error).rstrip(".")
            raise InputError(f"Can't work out {self.text}: {reason}.") from None
        shape = next(iter(columns.values())).shape
        if isinstance(value, dict) or np.shape(value) == shape:
            return value
        if np.ndim(value) == 1:
            raise InputError(f"Can't work out {self.text}: it has no value for each row.")
        return np.broadcast_to(value, shape)


def syntax_of(text: str) -> ast.expr:
    """The tree of some Python, in which `a name` or Q("a name") may name a column."""
    names: dict[str, str] = {}

    def plain(match: re.Match[str]) -> str:
        if match[0][0] != "`":
            return match[0]
        names[alias := f"_column_{len(names)}_"] = match[0][1:-1]
        return alias

    class Naming(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.Name:
            return ast.Name(names.get(node.id, node.id))

        def visit_Call(self, node: ast.Call) -> ast.AST:
            match node:
                case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                    return ast.Name(name)
            return self.generic_visit(node)

    tree: ast.expr = Naming().visit(ast.parse(re.sub(QUOTED, plain, text), mode="eval").body)
    return tree


def dotted(node: ast.expr) -> str:
    """As in `np.log`, or a column such as `Sepal.Length`. Empty for anything else."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, name) if dotted(owner):
            return f"{dotted(owner)}.{name}"
    return ""


def _callee(call: ast.Call) -> tuple[str, list[ast.expr]]:
    """`x.mean()` is `mean(x)`."""
    name = re.sub(r"^(np|numpy)\.", "", dotted(call.func))
    if name not in _FUNCTIONS and isinstance(call.func, ast.Attribute):
        if call.func.attr == "std" and not (call.args or call.keywords):  # as in pandas
            return "std", [call.func.value, ast.Constant(1)]
        if call.func.attr in _SUMMARIES:
            return call.func.attr, [call.func.value, *call.args]
    return name, call.args


def _columns(node: ast.expr) -> Iterator[str]:
    """Also refuses all that `_value` doesn't know."""
    parts: list[ast.expr] = []
    match node:
        case ast.Name() | ast.Attribute() if dotted(node):
            yield from {dotted(node)} - _CONSTANTS.keys()
        case ast.Constant(str() | int() | float() | None):
            pass
        case ast.List(items) | ast.Tuple(items) if not any(c for i in items for c in _columns(i)):
            pass
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            parts = [left, right]
        case ast.UnaryOp(_, operand):
            parts = [operand]
        case ast.BoolOp(_, operands):
            parts = operands
        case ast.Compare(left, operators, others) if all(type(o) in _OPERATORS for o in operators):
            parts = [left, *others]
        case ast.Call(keywords=keywords) if dotted(node.func) or _callee(node)[0]:
            name, arguments = _callee(node)
            if name not in _FUNCTIONS or not all(keyword.arg for keyword in keywords):
                usual = ["log", "exp", "sqrt", "abs", "I", "C", "offset", *_POOLING]
                raise InputError(f"{unknown_name('function', name, usual)} {_NO_CODE}")
            parts = [*arguments, *(keyword.value for keyword in keywords)]
        case _:
            raise InputError(f"Can't use {ast.unparse(node)[:60]}. {_NO_CODE}")
    for part in parts:
        yield from _columns(part)


_NO_CODE = "A formula runs no code: it holds columns, arithmetic and NumPy's elementwise functions."


def _value(node: ast.expr, columns: Columns) -> Any:
    def values(nodes: list[ast.expr]) -> list[Any]:
        return [_value(each, columns) for each in nodes]

    match node:
        case ast.Constant(value):
            return float(value) if type(value) is int else value
        case ast.List(items) | ast.Tuple(items):
            return values(items)
        case ast.BinOp(left, operator, right):
            return _OPERATORS[type(operator)](*values([left, right]))
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_value(operand, columns))
        case ast.BoolOp(joint, operands):
            return reduce(_OPERATORS[type(joint)], values(operands))
        case ast.Compare(left, comparisons, others):
            sides = values([left, *others])
            pairs = zip(comparisons, sides, sides[1:], strict=False)
            return reduce(np.logical_and, (_OPERATORS[type(how)](a, b) for how, a, b in pairs))
        case ast.Call(keywords=keywords):
            name, arguments = _callee(node)
            options = {str(keyword.arg): _value(keyword.value, columns) for keyword in keywords}
            return _FUNCTIONS[name](*values(arguments), **options)
    name = dotted(node)
    return _CONSTANTS[name] if name in _CONSTANTS else columns[name]
