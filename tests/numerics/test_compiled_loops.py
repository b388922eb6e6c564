"""Compiled functions do what Python does with the same source."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
from as_python import functions_named

from simstudy.native.loops import LARGEST_FIXED, Size, compiled

WEIGHTS, STEP = (0.5, -2.0, 3.0), 3


def horner(x):
    total = 0.0
    for weight in WEIGHTS:
        total = total * x + weight
    return total, x


@compiled
def scalars(x, k, flags, limit, out):
    n = len(x)
    for i in range(n - 1, -1, -1):
        if flags[i] and not x[i] > limit:
            continue
        if i + 1 < n and (x[i + 1] != x[i + 1] or k[i] == 2):
            out[i, 0] = 1 if k[i] > 0 else x[i]
        else:
            out[i, 0], out[i, 1] = horner(x[i])
        out[i, 2] = min(x[i], 1) - max(k[i], -1) / 3 + np.sqrt(abs(x[i])) * np.exp(-x[i])
        out[i, 5] = np.log1p(x[i]) + np.expm1(x[i]) if np.isfinite(x[i]) else np.copysign(3, k[i])
        whole = int(abs(k[i]))
        out[i, 3] = ((whole // 2 + whole % 3) << 2 ^ whole >> 1 | 1) - 2 * k[i] + np.log(x[i])
        while whole < 100:
            whole = 2 * whole + 1
            if whole & 16:
                break
        out[i, 4] = -float(whole)


@compiled
def rows(columns, out):
    work, places = np.empty((2, 3, out.shape[2])), np.empty(2, int)
    for r in range(len(out)):
        for j in range(len(columns)):
            column, n = columns[j][r], out.shape[2]
            out[r, j] = 2 * column - np.sqrt(abs(column))
            for start in range(0, n, STEP):
                out[r, j, start : start + STEP] -= column[start : start + STEP].sum() * column[0]
            out[r, j, :1] += (column * column) @ columns[0][r]
            work[1, 2], places[1] = 1 + abs(column), 2
            np.exp(column, out=work[0, 1])
            out[r, j] += np.log(work[1, places[1]], out=work[1, 2]) * work[0, 1]


@compiled
def squared(size, matrices, out):
    own = np.empty((size, size))
    for r in range(len(out)):
        for i in range(size):
            for j in range(size):
                own[i, j] = matrices[r, j, i]
        for i in range(size):
            for j in range(size):
                out[r, i, j] = matrices[r, i] @ own[j]


@pytest.mark.parametrize("size", [1, 3, LARGEST_FIXED, LARGEST_FIXED + 1, 9])
def test_each_size_gets_code_for_that_size(size):
    matrices = np.random.default_rng(size).integers(-9, 9, (5, size, size)).astype(float)
    squared(Size(size), matrices, out := np.empty_like(matrices))
    np.testing.assert_array_equal(out, matrices @ matrices)


@pytest.mark.parametrize("dtype", [np.int64, np.int8])
def test_numbers_and_branches(dtype):
    rng = np.random.default_rng(1)
    x, k, flags = (
        rng.normal(size=300),
        rng.integers(-9, 9, 300).astype(dtype),
        rng.random(300) < 0.3,
    )
    x[::17], x[5::31] = np.nan, np.inf
    ours, pythons = np.zeros((2, 300, 6))
    scalars(x, k, flags, 0.2, ours)
    with np.errstate(all="ignore"):
        scalars.__wrapped__(x, k, flags, 0.2, pythons)
    assert np.allclose(ours, pythons, 1e-13, 1e-13, equal_nan=True)


@pytest.mark.parametrize("n", [1, 7, 8, 33, 200])
def test_rows_wherever_they_lie(n):
    block = np.random.default_rng(n).normal(size=(4, 2, n + 3))
    columns = (block[:, 0, 1:-2], block[::-1, 1, :n], np.broadcast_to(block[0, 0, :n], (4, n)))
    ours, pythons, moved = np.zeros((3, 4, 3, n))
    rows(columns, ours)
    rows.__wrapped__(columns, pythons)
    rows(tuple(column.copy(order="C") for column in columns), moved)
    assert np.allclose(ours, pythons, 1e-12, 1e-12)
    assert np.array_equal(ours, moved)


@compiled
def keeps_a_row(x):
    double = 2 * x
    x[:] = double


@compiled
def changes_a_type(x):
    total = 0
    total += x[0]


def test_what_would_differ_from_python_is_refused():
    with pytest.raises(NotImplementedError, match="double"):
        keeps_a_row(np.ones(3))
    with pytest.raises(TypeError, match="whole number"):
        changes_a_type(np.ones(3))
    with pytest.raises(ValueError, match="one piece"):
        rows((np.ones((2, 6))[:, ::2],), np.zeros((2, 1, 3)))


def test_every_compiled_function_runs_as_python_in_some_test():
    root = Path(__file__).parents[2]
    tests = "".join(path.read_text("utf-8") for path in (root / "tests").rglob("test_*.py"))
    marks = re.findall(r"mark\.loops\((.*?)\)", tests, re.DOTALL)
    modules = [
        ".".join(path.relative_to(root / "simstudy").with_suffix("").parts)
        for path in (root / "simstudy").rglob("*.py")
        if "\n@compiled" in path.read_text("utf-8")
    ]
    tested = functions_named(name for own in marks for name in ast.literal_eval(f"[{own}]"))
    assert [f"{f.__module__}:{f.__name__}" for f in functions_named(modules) - tested] == []
