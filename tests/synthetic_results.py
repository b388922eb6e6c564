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


def method(name, keys=(), estimand=(), count=None, **columns):
    """A cell of a study without theory: one estimand, and any columns of its fits, each (R,).

    Without `estimate` it is a test, unless `estimand` gives it a name and a target.
    """
    count = count or len(next(iter(columns.values())))
    estimated = "estimate" in columns
    about = {"name": "delta", "target": 0.0, "null_value": 0.0} if estimated else {}
    about = {"name": "all", "target": np.nan, "estimated": estimated} | about | dict(estimand)
    whole = {key: columns.pop(key) for key in ("status", "warning", "message") if key in columns}
    whole.setdefault("status", np.zeros(count, np.int8))
    arrays = {
        key: np.broadcast_to(np.asarray(values, float), count)[:, None]
        for key, values in {"estimate": np.nan, **columns}.items()
    }
    record = CellRecord(
        keys={"model": "trial", "estimator": name, "n": None, **dict(keys)},
        estimands=[Estimand(**about)],
        replicates=count,
        maximises_likelihood=False,
        estimator_summary="A function.",
    )
    return record, Replicates.of({"replicate": np.arange(count), **whole, **arrays})
