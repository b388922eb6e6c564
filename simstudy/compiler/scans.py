"""Running sums as machine code, in a fifth of the time of NumPy's and with the same bits."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from simstudy.arrays import Array
from simstudy.compiler.machine import CAN_COMPILE, linked

# An addition waits for the one before it, so the loop takes two rows along at once.
_SOURCE = """
define void @kernel(i64 %rows, i64 %n, i64 %way, ptr %values, ptr %sums) {
entry:
  %last = sub i64 %rows, 1
  br label %pair
pair:
  %a = phi i64 [0, %entry], [%a.next, %paired]
  %b.wanted = add i64 %a, 1
  %b = call i64 @llvm.smin.i64(i64 %b.wanted, i64 %last)
  %a.start = mul i64 %a, %n
  %b.start = mul i64 %b, %n
  %a.values = getelementptr double, ptr %values, i64 %a.start
  %b.values = getelementptr double, ptr %values, i64 %b.start
  %a.sums = getelementptr double, ptr %sums, i64 %a.start
  %b.sums = getelementptr double, ptr %sums, i64 %b.start
  %end = mul i64 %n, %way
  br label %add
add:
  %i = phi i64 [0, %pair], [%i.next, %add]
  %a.before = phi double [-0.0, %pair], [%a.sum, %add]
  %b.before = phi double [-0.0, %pair], [%b.sum, %add]
  %a.from = getelementptr double, ptr %a.values, i64 %i
  %b.from = getelementptr double, ptr %b.values, i64 %i
  %a.value = load double, ptr %a.from
  %b.value = load double, ptr %b.from
  %a.sum = fadd double %a.before, %a.value
  %b.sum = fadd double %b.before, %b.value
  %a.to = getelementptr double, ptr %a.sums, i64 %i
  %b.to = getelementptr double, ptr %b.sums, i64 %i
  store double %a.sum, ptr %a.to
  store double %b.sum, ptr %b.to
  %i.next = add i64 %i, %way
  %ended = icmp eq i64 %i.next, %end
  br i1 %ended, label %paired, label %add
paired:
  %a.next = add i64 %a, 2
  %more = icmp slt i64 %a.next, %rows
  br i1 %more, label %pair, label %done
done:
  ret void
}
declare i64 @llvm.smin.i64(i64, i64)
"""


def running_sums(values: Array, backward: bool = False) -> Array:
    """Along the last axis."""
    values, way = np.ascontiguousarray(values, float), -1 if backward else 1
    if not (CAN_COMPILE and values.size):
        return np.ascontiguousarray(values[..., ::way].cumsum(axis=-1)[..., ::way])
    sums, n = np.empty(values.shape), values.shape[-1]
    first = (n - 1) * sums.itemsize if backward else 0
    _function()(values.size // n, n, way, values.ctypes.data + first, sums.ctypes.data + first)
    return sums


@cache
def _function() -> Callable[..., None]:
    return linked(_SOURCE, lambda: _SOURCE, [*[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 2], {})
