"""`np.linalg` on traced stacks of small matrices.

No rows are exchanged, which is safe for a covariance matrix and its triangular factors. Where a
pivot is always 0, the check against the formula fails.
"""

from typing import Any

import numpy as np

from simstudy.compiler.graph import Untraceable
from simstudy.compiler.traced import STAND_INS, Traced, traced

MOST_ROWS = 6  # the Hessian's graph grows as their seventh power


def _rows(matrices: Any) -> list[Traced]:
    matrices = traced(matrices)
    if matrices.nodes.shape[-2] > MOST_ROWS:
        raise Untraceable(f"a matrix has more than {MOST_ROWS} rows")
    return [matrices[..., i, :] for i in range(matrices.nodes.shape[-2])]


def _eliminated(matrices: Any) -> tuple[list[Any], dict[tuple[int, int], Any]]:
    """The rows of U, and the entries of L by row and column, where LU is the matrix."""
    rows, shares = _rows(matrices), {}
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            shares[i, k] = rows[i][..., k, None] / rows[k][..., k, None]
            rows[i] = rows[i] - shares[i, k] * rows[k]
    return rows, shares


def _solve(a: Any, b: Any) -> Any:
    if traced(b).ndim == 1:
        return _solve(a, traced(b)[:, None])[..., 0]
    (rows, shares), found = _eliminated(a), _rows(b)
    for (i, k), share in shares.items():
        found[i] = found[i] - share * found[k]
    for i in reversed(range(len(rows))):
        known = sum(rows[i][..., j, None] * found[j] for j in range(i + 1, len(rows)))
        found[i] = (found[i] - known) / rows[i][..., i, None]
    return np.stack(np.broadcast_arrays(*found), axis=-2)


def _pivots(matrices: Any) -> Any:
    return np.stack([row[..., k] for k, row in enumerate(_eliminated(matrices)[0])], axis=-1)


def _slogdet(matrices: Any) -> Any:
    pivots, result = _pivots(matrices), type(np.linalg.slogdet(np.eye(1)))
    return result(np.sign(pivots).prod(axis=-1), np.log(pivots * pivots).sum(axis=-1) / 2)


def _cholesky(matrices: Any) -> Any:
    rows = _eliminated(traced(matrices).mT)[0]
    columns = [row / np.sqrt(row[..., k, None]) for k, row in enumerate(rows)]
    return np.where(np.tri(len(rows), dtype=bool), np.stack(columns, axis=-1), 0)


STAND_INS |= {
    np.linalg.solve: _solve,
    np.linalg.inv: lambda matrices: _solve(matrices, np.eye(matrices.nodes.shape[-1])),
    np.linalg.det: lambda matrices: _pivots(matrices).prod(axis=-1),
    np.linalg.slogdet: _slogdet,
    np.linalg.cholesky: _cholesky,
}
