"""`@compiled` makes machine code of a Python function that loops over arrays and fills some in.

The function stays valid Python, and runs as such where there is no llvmlite. It may use:

- numbers, arrays, and tuples of alike arrays. An array's last axis lies in one piece, and one that
  is written overlaps no other argument. Indices count from 0, and nothing checks them;
- assignment, `for` over a `range` with a fixed step or over a global tuple, `while`, `if`, `break`
  and `continue`. A name keeps the type of its first value;
- arithmetic, comparisons, `len`, `.shape`, `abs`, `min`, `max`, `int`, `float`, and NumPy's `sqrt`,
  `exp`, `expm1`, `log`, `log1p`, `floor`, `copysign` and `isfinite`.
  `//`, `%` and `>>` are for numbers that aren't negative;
- the same on whole rows and their slices, as in `x[j] -= share * x[k, :n]`. `a @ b` and `a.sum()`
  add in any order, and so are vectorised. All other sums keep theirs;
- `np.exp(a, out=b)` and `np.log(a, out=b)` on rows, several times as quick as without `out`;
- `np.empty(shape)` and `np.empty(shape, int)` for scratch arrays, outside all loops and branches;
- a `Size` for the length of its short loops and scratch arrays, which then stay in registers;
- global constants, and other such functions. One without the decorator may end with `return`.

No bit of a result depends on where the arrays lie.
"""

import ctypes
from collections.abc import Callable
from functools import wraps
from inspect import unwrap
from types import FunctionType
from typing import Any, ParamSpec

import numpy as np

from simstudy.native.linking import CAN_COMPILE, linked
from simstudy.native.ufuncs import addresses

P = ParamSpec("P")
# "number", "size", "array" or "arrays"; the dtype's kind; its bytes, or the size; how many axes
Form = tuple[str, str, int, int]

_NUMBERS: dict[str, Any] = {"f": ctypes.c_double, "i": ctypes.c_int64}
LARGEST_FIXED = 4  # a larger size takes long to compile, and gains less


class Size(int):
    """A small one is a constant in the machine code, so each value of it is compiled apart."""


def compiled(function: Callable[P, None]) -> Callable[P, None]:
    """It is compiled once for each set of types, and takes its arguments by position."""
    versions: dict[tuple[Form, ...], Callable[..., None]] = {}

    @wraps(function)
    def call(*arguments: Any) -> None:
        forms = tuple(map(_form, arguments))
        if not CAN_COMPILE:
            with np.errstate(all="ignore"):
                return function(*arguments)  # type: ignore[call-arg]
        if forms not in versions:
            versions[forms] = _machine_code(function, forms)
        return versions[forms](*arguments)

    return call  # type: ignore[return-value]


def _form(argument: Any) -> Form:
    if isinstance(argument, np.ndarray):
        dtype = argument.dtype
        if argument.strides[-1] != dtype.itemsize and argument.size and argument.shape[-1] > 1:
            raise ValueError("A compiled function needs each array's last axis in one piece.")
        if not dtype.isnative:
            raise ValueError("A compiled function needs numbers in this machine's byte order.")
        return "array", dtype.kind, dtype.itemsize, argument.ndim
    if isinstance(argument, tuple):
        (form,) = set(map(_form, argument))
        if len({array.shape for array in argument}) > 1:
            raise ValueError("A compiled function needs a tuple's arrays in one shape.")
        return "arrays", *form[1:]
    if isinstance(argument, Size) and argument <= LARGEST_FIXED:
        return "size", "i", int(argument), 0
    return "number", "f" if isinstance(argument, float) else "i", 8, 0


def _machine_code(function: Any, forms: tuple[Form, ...]) -> Callable[..., None]:
    def source() -> str:
        from simstudy.native.translation import module_for

        return str(module_for(function, forms))

    types = [ctypes.py_object if axes else _NUMBERS[kind] for _, kind, _, axes in forms]
    layout = object.__basicsize__, tuple.__basicsize__
    content, has_size = (_content(function), forms, layout), any(f[0] == "size" for f in forms)
    return linked(repr(content), source, types, addresses(), optimised=True, unrolled=has_size)


def _content(thing: Any) -> Any:
    """A function with all that it names."""
    if not isinstance(thing, FunctionType):
        return thing if isinstance(thing, int | float | tuple) else None
    function = unwrap(thing)
    code = function.__code__
    named = [(name, _content(function.__globals__.get(name))) for name in code.co_names]
    return code.co_code, code.co_consts, named
