"""From LLVM source to a function in this process."""

import ctypes
import gc
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

from simstudy.native.cache import cached

CAN_COMPILE = find_spec("llvmlite") is not None  # it has no wheels for a few platforms

_linking = Lock()
_linked: dict[str, tuple[Callable[..., None], object]] = {}  # with the engine that owns its memory


def linked(
    content: str,
    source: Callable[[], str],
    arguments: Sequence[Any],
    calls: Mapping[str, int] = {},
    optimised: bool = False,
    unrolled: bool = False,
    hasty: bool = False,
) -> Callable[..., None]:
    """The function `kernel` of the source that `content` stands for. It `calls` these addresses.

    `hasty` code takes a tenth of the time to make. If it is long, it runs at most 1.6 times slower.
    """
    from llvmlite import binding as llvm

    def build() -> bytes:
        module, machine = llvm.parse_assembly(_uncollected(source)), _machine(hasty)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        if optimised:
            module.verify()
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            options.loop_vectorization, options.loop_unrolling = not unrolled, unrolled
            passes = llvm.create_pass_builder(machine, options)
            passes.getModulePassManager().run(module, passes)
        return bytes(machine.emit_object(module))

    key = sha256((_toolchain() + content).encode()).hexdigest()
    with _linking:
        if key not in _linked:
            code = cached(key, build)
            for name, address in calls.items():
                llvm.add_symbol(name, address)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            signature = ctypes.CFUNCTYPE(None, *arguments)
            _linked[key] = signature(engine.get_function_address("kernel")), engine
    return _linked[key][0]


@cache
def version_of(package: Path) -> str:
    return sha256(b"".join(path.read_bytes() for path in sorted(package.glob("*.py")))).hexdigest()


def _uncollected(source: Callable[[], str]) -> str:
    """The garbage collector would search its many objects again and again: half of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return source()
    finally:
        if was_enabled:
            gc.enable()


def _machine(hasty: bool = False) -> Any:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
        0 if hasty else 2,
        jit=True,
    )


@cache
def _toolchain() -> str:
    """All else that machine code depends on: the processor, LLVM, and this package."""
    from llvmlite import binding as llvm

    host = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    return repr((host, llvm.llvm_version_info, version_of(Path(__file__).parent)))
