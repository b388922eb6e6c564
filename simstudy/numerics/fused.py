"""Sums of a formula along each row, compiled to one pass over the data.

NumPy makes a pass and a temporary array for each operation. Here the formula runs once on `Lanes`,
which write it down as LLVM code for eight observations at a time. Each row is summed on its own,
in a fixed order, so its result depends on no other row.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.numerics.lanes import REALS, WHOLES, WIDTH, Lanes

Formula = Callable[..., Sequence[Any]]

CAN_COMPILE = find_spec("llvmlite") is not None  # it has no wheels for a few platforms


def row_sums(formula: Formula, y: Array, *columns: Array) -> Array:
    """(terms, R): the terms of `formula(y, *columns)` summed over (R, n) data, the first as logs.

    A column is (R, 1). The formula may use the operations that `Lanes` has, and its first term
    must lie within 1e±307: a running product then spares a logarithm for each observation.
    A formula that has no use for that gives 1.
    """
    if not CAN_COMPILE or y.shape[1] < WIDTH:
        factor, *terms = formula(y, *columns)
        return np.array([term.sum(axis=1) for term in np.broadcast_arrays(np.log(factor), *terms)])
    kernel, count, _ = _compiled(formula, len(columns))
    y, inputs = np.ascontiguousarray(y, float), np.empty((len(columns), len(y), 1))
    for place, column in enumerate(columns):
        inputs[place] = column
    sums = np.empty((count + 1, len(y)))
    if len(y):
        kernel(*y.shape, y.ctypes.data, inputs.ctypes.data, sums.ctypes.data)
    sums[0] = sums[0] * np.log(2) + np.log(sums[-1])
    return sums[:-1]


@cache
def _compiled(formula: Formula, columns: int) -> tuple[Callable[..., None], int, object]:
    """The kernel, its number of terms, and the engine, which owns its memory."""
    from llvmlite import binding as llvm

    body: list[str] = []
    inputs = ["%y", *(f"%column{j}" for j in range(columns))]
    factor, *terms = formula(*(Lanes(body, name) for name in inputs))
    product = Lanes(body, f"%total{len(terms) + 1}")
    product, power = (product * factor).split() if isinstance(factor, Lanes) else (product, 0)
    totals = [Lanes(body, f"%total{j}") + term for j, term in enumerate([power, *terms])]
    module = llvm.parse_assembly(_kernel(body, columns, [new.name for new in (*totals, product)]))
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
    )
    engine = llvm.create_mcjit_compiler(module, machine)
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 2, *[ctypes.c_void_p] * 3)
    return signature(engine.get_function_address("kernel")), len(totals), engine


def _kernel(body: list[str], columns: int, updated: list[str]) -> str:
    """The loops around the body, which updates running sums and, last of all, a product."""
    totals = [{"j": j, "new": new, "by": "fadd", "neutral": "0.0"} for j, new in enumerate(updated)]
    totals[-1] |= {"by": "fmul", "neutral": "1.0"}

    def each_total(lines: str) -> str:
        return "\n".join(lines.format(REALS=REALS, WIDTH=WIDTH, **total) for total in totals)

    return _LOOPS.format(
        REALS=REALS,
        WHOLES=WHOLES,
        WIDTH=WIDTH,
        lane_numbers=", ".join(f"i64 {lane}" for lane in range(WIDTH)),
        load="\n".join(_LOAD.format(REALS=REALS, WIDTH=WIDTH, j=j) for j in range(columns)),
        carry=each_total(_CARRY),
        body="\n".join(body),
        keep=each_total(_KEEP),
        store=each_total(_STORE),
    )


_LOOPS = """
define void @kernel(i64 %rows, i64 %n, ptr %data, ptr %columns, ptr %sums) {{
entry:
    %last = sub i64 %n, {WIDTH}
    br label %next_row
next_row:
    %row = phi i64 [0, %entry], [%row.after, %row_done]
    %row.start = mul i64 %row, %n
    {load}
    br label %next_values
next_values:
    %i = phi i64 [0, %next_row], [%i.after, %next_values]
    {carry}
    ; A row's last load overlaps the one before, and only its fresh lanes count.
    %from = call i64 @llvm.smin(i64 %i, i64 %last)
    %seen = sub i64 %i, %from
    %seen.first = insertelement {WHOLES} poison, i64 %seen, i64 0
    %seen.all = shufflevector {WHOLES} %seen.first, {WHOLES} poison, <{WIDTH} x i32> zeroinitializer
    %fresh = icmp sle {WHOLES} %seen.all, <{lane_numbers}>
    %y.index = add i64 %row.start, %from
    %y.at = getelementptr double, ptr %data, i64 %y.index
    %y = load {REALS}, ptr %y.at, align 8
    {body}
    {keep}
    %i.after = add i64 %i, {WIDTH}
    %values_left = icmp slt i64 %i.after, %n
    br i1 %values_left, label %next_values, label %row_done
row_done:
    {store}
    %row.after = add i64 %row, 1
    %rows_left = icmp slt i64 %row.after, %rows
    br i1 %rows_left, label %next_row, label %done
done:
    ret void
}}
"""
_LOAD = """
    %in{j}.start = mul i64 %rows, {j}
    %in{j}.index = add i64 %in{j}.start, %row
    %in{j}.at = getelementptr double, ptr %columns, i64 %in{j}.index
    %in{j} = load double, ptr %in{j}.at
    %in{j}.first = insertelement {REALS} poison, double %in{j}, i64 0
    %column{j} = shufflevector {REALS} %in{j}.first, {REALS} poison, <{WIDTH} x i32> zeroinitializer
"""
_CARRY = "%total{j} = phi {REALS} [splat (double {neutral}), %next_row], [%kept{j}, %next_values]"
_KEEP = "%kept{j} = select <{WIDTH} x i1> %fresh, {REALS} {new}, {REALS} %total{j}"
_STORE = """
    %out{j} = call reassoc double @llvm.vector.reduce.{by}(double {neutral}, {REALS} %kept{j})
    %out{j}.start = mul i64 %rows, {j}
    %out{j}.index = add i64 %out{j}.start, %row
    %out{j}.at = getelementptr double, ptr %sums, i64 %out{j}.index
    store double %out{j}, ptr %out{j}.at
"""
