"""Graphs as machine code that runs over a batch of data sets."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from importlib.util import find_spec
from math import isfinite, prod
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.compiler.cache import cached
from simstudy.compiler.graph import Node, ordered
from simstudy.compiler.library import C_NAMES, scipy_address

CAN_COMPILE = find_spec("llvmlite") is not None  # it has no wheels for a few platforms
WIDTH = 8  # observations at a time
LITERAL = (0, 1, -1, 2, 0.5)

Layout = tuple[tuple[str, str, tuple[int, ...]], ...]  # each array's name, dtype and further axes

_linking = Lock()
_linked: dict[str, tuple[Callable[..., None], object]] = {}  # with the engine that owns its memory


def layout_of(data: Named) -> Layout:
    """The arrays that have numbers for each observation, as a kernel reads them."""
    size = shape_of(data)
    return tuple(
        (name, "d" if array.dtype.kind == "f" else array.dtype.char, array.shape[2:])
        for name, array in vars(data).items()
        if array.dtype.kind in "biuf" and array.shape[:2] == size
    )


@dataclass(frozen=True, eq=False)
class Plan:
    """What a kernel computes."""

    outputs: Sequence[Node]
    layout: Layout
    summed: bool  # if so, each output is one number for a data set, and free of single observations
    careful: bool = False  # whether zero times infinity is zero

    @cached_property
    def nodes(self) -> list[Node]:
        return ordered(self.outputs)

    @cached_property
    def settings(self) -> list[Node]:
        """Constants that are passed in, so that a sweep over a model's settings compiles once."""
        constants = (node for node in self.nodes if node.op == "constant")
        return [node for node in constants if isfinite(node.detail) and node.detail not in LITERAL]

    @cached_property
    def arrays(self) -> Mapping[str, tuple[str, int]]:
        """The dtype of each array in use, and its number of entries for an observation."""
        used = {node.detail[0] for node in self.nodes if node.op == "datum"}
        return {name: (dtype, prod(axes)) for name, dtype, axes in self.layout if name in used}

    @property
    def content(self) -> str:
        places, settings = {node: j for j, node in enumerate(self.nodes)}, set(self.settings)
        steps = [
            None if node in settings else (node.op, node.detail, [places[a] for a in node.args])
            for node in self.nodes
        ]
        outputs = [places[node] for node in self.outputs]
        return repr((steps, outputs, self.arrays, self.summed, self.careful))


class Kernel:
    """Gives (R, outputs) if its plan is summed, and otherwise (R, outputs, n)."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._function = plan, _function_for(plan)
        self._settings = np.array([node.detail for node in plan.settings], float)

    def __call__(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        """`theta` has a row for each point, and `rows` tells its data set."""
        plan, (sets, n) = self._plan, shape_of(data)
        if rows is None:
            (count,) = np.broadcast_shapes((sets,), (len(theta),))
            rows = np.arange(count) if count == sets else np.zeros(count, np.int64)
        else:
            rows = np.arange(sets)[rows]  # checks them, as machine code doesn't
        if len(theta) != len(rows):
            theta = np.broadcast_to(theta, (len(rows), theta.shape[1]))
        theta, shape = np.ascontiguousarray(theta, float), (len(rows), len(plan.outputs))
        if not (len(rows) and n):
            return np.zeros(shape if plan.summed else (*shape, n))
        arrays = [_readable(vars(data)[name], dtype) for name, (dtype, _) in plan.arrays.items()]
        places = np.array([(array.ctypes.data, array.strides[0]) for array in arrays], np.int64)
        out = np.empty(shape if plan.summed else (*shape, max(n, WIDTH)))
        pointers = (array.ctypes.data for array in (rows, theta, self._settings, places, out))
        self._function(len(rows), n, theta.shape[1], *pointers)
        return out if plan.summed else out[:, :, :n]


def _readable(array: Array, dtype: str) -> Array:
    """With each data set in one piece, and long enough for one load."""
    if array.shape[1] < WIDTH:
        array = array.take(np.arange(WIDTH), axis=1, mode="clip")
    in_place = array.dtype == dtype and array[0].flags.c_contiguous
    return array if in_place else np.ascontiguousarray(array, dtype)


def _function_for(plan: Plan) -> Callable[..., None]:
    from llvmlite import binding as llvm

    def build() -> bytes:
        from simstudy.compiler.loops import module_for

        module = llvm.parse_assembly(str(module_for(plan)))
        module.triple = llvm.get_process_triple()
        return bytes(_machine().emit_object(module))

    key = sha256((_toolchain() + plan.content).encode()).hexdigest()
    with _linking:
        if key not in _linked:
            code = cached(key, build)
            for name, arity in _scipy_functions(plan).items():
                llvm.add_symbol(f"scipy.{name}", scipy_address(name, arity))
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 5)
            _linked[key] = signature(engine.get_function_address("kernel")), engine
    return _linked[key][0]


def _scipy_functions(plan: Plan) -> dict[str, int]:
    from simstudy.compiler.elementary import FORMULAS, NATIVE

    ours = {*FORMULAS, *NATIVE, *C_NAMES} - {"gammaln"}
    calls = {node.op: len(node.args) for node in plan.nodes if node.args and node.op not in ours}
    return calls | ({"psi": 1} if any(node.op == "polygamma" for node in plan.nodes) else {})


def _machine() -> Any:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
    )


@cache
def _toolchain() -> str:
    """All else that machine code depends on: the processor, LLVM, and this package."""
    from llvmlite import binding as llvm

    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    host = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    return repr((host, llvm.llvm_version_info, sha256(sources).hexdigest()))
