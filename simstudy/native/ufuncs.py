"""NumPy's own vectorised loops, for machine code to call on a row."""

import ctypes
from functools import cache

import numpy as np

ON_ROWS = (np.exp, np.log)  # whose loops need no data of their own


class _Ufunc(ctypes.Structure):
    """The beginning of NumPy's public `PyUFuncObject`."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
    )


def symbol_of(ufunc: np.ufunc) -> str:
    return f"numpy.{ufunc.__name__}"


@cache
def addresses() -> dict[str, int]:
    """Each takes pointers to its arrays, to their length and to their strides, and a null one."""
    return {
        symbol_of(ufunc): _Ufunc.from_address(id(ufunc)).functions[ufunc.types.index("d->d")]
        for ufunc in ON_ROWS
    }
