"""From a plan to machine code in this process."""

import ctypes
from collections.abc import Callable
from pathlib import Path

from simstudy.compiler.library import C_NAMES, scipy_address
from simstudy.compiler.lowering import FOR_AWKWARD_ARGUMENTS, FORMULAS, NATIVE
from simstudy.compiler.plan import Plan
from simstudy.native.linking import linked, version_of


def function_for(plan: Plan) -> Callable[..., None]:
    def source() -> str:
        from simstudy.compiler.loops import module_for

        return str(module_for(plan))

    arguments = [*[ctypes.c_int64] * 3, *[ctypes.py_object] * 5]
    calls = {f"scipy.{name}": scipy_address(name, k) for name, k in _scipy_functions(plan).items()}
    return linked(
        version_of(Path(__file__).parent) + plan.content,
        source,
        arguments,
        calls,
        hasty=plan.is_hasty,
    )


def _scipy_functions(plan: Plan) -> dict[str, int]:
    arities = {
        node.detail[0] if node.op == "by_shapes" else node.op: len(node.args)
        for node in plan.nodes
        if node.args
    }
    calls = {
        op: k for op, k in arities.items() if op not in (*FORMULAS, *NATIVE, *C_NAMES, "series")
    }
    return calls | {k: v for op in arities for k, v in FOR_AWKWARD_ARGUMENTS.get(op, {}).items()}
