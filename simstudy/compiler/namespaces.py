"""The last resort of a trace: a formula's plain arrays and its names for NumPy learn of tracing.

`table[data.y]`, `np.sum([a, b], axis=0)` and `np.zeros((rows, n, 2))` never ask a traced array what
to do. On plain numbers, as from another thread, these replacements act as what they replace.
"""

from inspect import getattr_static, ismodule, isroutine
from itertools import pairwise
from typing import Any

import numpy as np

from simstudy.compiler.graph import Untraceable
from simstudy.compiler.traced import SIZE, Shape, holds_traced, picked, traced


class Table(np.ndarray):
    """A plain array that traced numbers may index."""

    def __getitem__(self, index: Any) -> Any:
        found = picked(self, index)
        return super().__getitem__(index) if found is None else found

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(Table)


class _Lenient:
    """A part of NumPy or SciPy that takes lists of traced arrays, and gives tables."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._own, name)
        return (
            _Lenient(value)
            if isinstance(self._own, np.ufunc) and isroutine(value)
            else lenient(value)
        )

    def __call__(self, *args: Any, **options: Any) -> Any:
        args = tuple(Shape(arg) if _is_batch_shape(arg) else arg for arg in args)
        try:
            return lenient(self._own(*args, **options))
        except Untraceable:
            stacked = (traced(a) if type(a) is not Shape and holds_traced(a) else a for a in args)
            return self._own(*stacked, **options)


def tables_of(owner: Any) -> dict[str, Table]:
    """For the plain arrays of an object and of its class."""
    values = {name: getattr_static(owner, name, None) for name in dir(owner)}
    return {name: value.view(Table) for name, value in values.items() if type(value) is np.ndarray}


def lenient(value: Any) -> Any:
    """The value itself, unless it is a plain array or a part of NumPy or SciPy."""
    if type(value) is np.ndarray:
        return value.view(Table)
    if isinstance(value, np.ufunc):
        return _Lenient(value)
    if ismodule(value) or isroutine(value):
        home = value.__name__ if ismodule(value) else getattr(value, "__module__", None)
        return _Lenient(value) if str(home).split(".")[0] in ("numpy", "scipy") else value
    return value


def _is_batch_shape(value: Any) -> bool:
    if type(value) not in (tuple, list) or not all(type(length) is int for length in value):
        return False
    return SIZE in pairwise(value) or tuple(value[:2]) == (SIZE[0], 1)
