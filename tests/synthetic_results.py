"""Results with known laws, for tests of analysis and report that need no model."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from simstudy.records import CellRecord, Estimand, Replicates, Status


@dataclass
class Results:
    pairs: list
    path: Path = Path()
    config: dict = field(default_factory=dict)
    manifest: dict = field(default_factory=lambda: {"seed": 1, "versions": {"simstudy": "0"}})

    @property
    def cells(self):
        return [record for record, _ in self.pairs]

    def read(self, cell):
        return next(fits for record, fits in self.pairs if record is cell)


def cell(estimate, target=0.0, variance=1.0, n=100, keys=(), estimand=(), record=(), **fields):
    """A record and its fits. Every column has the same target and variance."""
    estimate = np.asarray(estimate, float)
    estimate = estimate[:, None] if estimate.ndim == 1 else estimate
    count, width = estimate.shape
    names = ["theta"] if width == 1 else [f"theta{index}" for index in range(width)]
    described = CellRecord(
        keys={"model": "toy", "estimator": "mle", "n": n, **dict(keys)},
        estimands=[Estimand(name, target, variance, **dict(estimand)) for name in names],
        replicates=count,
        covariance=None if variance is None else (variance * np.eye(width)).tolist(),
    )
    for name in {"se", "low", "high", "sandwich_se", "linear_error"} & set(fields):
        column = np.asarray(fields[name], float)
        fields[name] = np.broadcast_to(
            column[:, None] if column.ndim == 1 else column, (count, width)
        )
    fitted = np.isfinite(estimate).any(axis=1)
    fields.setdefault("status", np.where(fitted, Status.CONVERGED, Status.ERROR).astype(np.int8))
    fields.setdefault("replicate", np.arange(count))
    return replace(described, **dict(record)), Replicates(estimate=estimate, **fields)


def normal_cell(rng, n=100, count=10_000, width=1, shift=0.0, spread=1.0, **settings):
    """Estimates of 0 from N(shift, spread²/n), whose law and SEs say N(0, 1/n)."""
    estimate = shift + spread * rng.standard_normal((count, width)) / np.sqrt(n)
    return cell(estimate, **{"variance": 1 / n, "n": n, "se": n**-0.5, **settings})


def two_mode_cell(rng, n, share, count=10_000):
    """Two parameters, with a share of fits ten SEs away."""
    other = rng.random(count) < share
    estimate = (rng.standard_normal((count, 2)) + np.outer(other, [13, -12])) / np.sqrt(n)
    record = {"other_mode": "have their means exchanged"}
    return cell(estimate, variance=1 / n, n=n, se=n**-0.5, on_other_mode=other, record=record)
