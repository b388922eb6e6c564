"""From a plan to machine code in this process."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

from simstudy.compiler.cache import cached
from simstudy.compiler.elementary import FOR_AWKWARD_ARGUMENTS, FORMULAS, NATIVE
from simstudy.compiler.library import C_NAMES, scipy_address
from simstudy.compiler.plan import Plan

CAN_COMPILE = find_spec("llvmlite") is not None  # it has no wheels for a few platforms

_linking = Lock()
_linked: dict[str, tuple[Callable[..., None], object]] = {}  # with the engine that owns its memory


def function_for(plan: Plan) -> Callable[..., None]:
    def source() -> str:
        from simstudy.compiler.loops import module_for

        return str(module_for(plan))

    arguments = [*[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 5]
    return linked(plan.content, source, arguments, _scipy_functions(plan))


def linked(
    content: str, source: Callable[[], str], arguments: Sequence[Any], calls: Mapping[str, int]
) -> Callable[..., None]:
    """The function `kernel` of the LLVM source that `content` stands for. It `calls` SciPy's."""
    from llvmlite import binding as llvm

    def build() -> bytes:
        module = llvm.parse_assembly(source())
        module.triple = llvm.get_process_triple()
        return bytes(_machine().emit_object(module))

    key = sha256((_toolchain() + content).encode()).hexdigest()
    with _linking:
        if key not in _linked:
            code = cached(key, build)
            for name, arity in calls.items():
                llvm.add_symbol(f"scipy.{name}", scipy_address(name, arity))
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            signature = ctypes.CFUNCTYPE(None, *arguments)
            _linked[key] = signature(engine.get_function_address("kernel")), engine
    return _linked[key][0]


def _scipy_functions(plan: Plan) -> dict[str, int]:
    ours, ops = {*FORMULAS, *NATIVE, *C_NAMES}, {node.op for node in plan.nodes}
    calls = {node.op: len(node.args) for node in plan.nodes if node.args and node.op not in ours}
    return calls | (FOR_AWKWARD_ARGUMENTS if ops & {"gammaln", "betaln", "polygamma"} else {})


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
