"""The C functions that a kernel may call, one number at a time."""

import ctypes
from functools import cache

from scipy import LowLevelCallable

from simstudy.compiler.graph import Untraceable

# The process has these already, and the linker finds them.
C_NAMES = {
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt", "hypot")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{"power": "pow", "fmod": "fmod"},
}


@cache
def scipy_address(name: str, arity: int) -> int:
    """Of a function in `scipy.special.cython_special`, which takes a last argument of 0."""
    from scipy.special import cython_special

    wanted = f"double ({'double, ' * arity}int __pyx_skip_dispatch)"
    exported = vars(cython_special)["__pyx_capi__"]
    for variant in (name, *(f"__pyx_fuse_{kind}{name}" for kind in ("0", "1", "0_1", "1_1"))):
        if variant in exported and LowLevelCallable(exported[variant]).signature == wanted:
            signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
            return int(pointer(exported[variant], wanted.encode()))
    raise Untraceable(f"`{name}` is not among the functions that can be compiled")
