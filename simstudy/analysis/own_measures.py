"""Users' measures: functions of one cell's fits, with a Monte Carlo SE by the bootstrap.

Reading a study runs no code, so values are stored, each under a mark of the fits that gave it.
"""

import warnings
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import astuple
from hashlib import sha256
from math import nan
from numbers import Real
from reprlib import repr as brief
from typing import Any

import numpy as np
import pandas as pd

from simstudy.analysis.frames import counted_fits
from simstudy.analysis.grid import Rules, rivals_in
from simstudy.analysis.measures import measure_sample
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.rivals import FAILURE_RULES
from simstudy.analysis.sample import Sample
from simstudy.analysis.vocabulary import FIT_NAMES
from simstudy.phrases import key_text
from simstudy.records import Results

RESAMPLES = 200
Function = Callable[[pd.DataFrame], Any]
Stored = dict[str, dict[str, Any]]  # by mark: the `values` by name, and the `problems`


def compute(results: Results, config: Mapping[str, Any], label: str, function: Function) -> Stored:
    """Under every rule for failed fits, so that the rule can change with no code run."""
    stored: Stored = {}
    for rule in FAILURE_RULES:
        for rivals in rivals_in(results, Rules.of({**config, "failures": rule})):
            for sample in (s for record in rivals.records for s in rivals.samples(record)):
                if sample.kept.any() and (mark := _mark(sample)) not in stored:
                    stored[mark] = _apply(label, function, sample, config["seed"])
    return stored


def joined(measures: Sequence[tuple[str, Stored]]) -> Stored:
    """Those of several functions, each with its label."""
    whole: Stored = {}
    for label, stored in measures:
        for mark, own in stored.items():
            so_far = whole.setdefault(mark, {"values": {}, "problems": []})
            added = _untaken(label, own["values"], so_far["values"])
            so_far["values"] |= added["values"]
            so_far["problems"] += own["problems"] + added["problems"]
    return whole


class StoredMeasures:
    """Gives a sample the values that were made from its very fits, and notes what is amiss."""

    def __init__(self, stored: Stored | None) -> None:
        self._stored = stored  # None if the study has no measures of its own
        self.names: dict[str, None] = {}
        self.problems: dict[str, None] = {}
        self.is_stale = False

    def __call__(self, sample: Sample) -> dict[str, Measured]:
        if self._stored is None or not sample.kept.any():
            return {}
        if (found := self._stored.get(_mark(sample))) is None:
            self.is_stale = True
            return {}
        self.names |= dict.fromkeys(found["values"])
        self.problems |= dict.fromkeys(found["problems"])
        return {name: Measured(*numbers) for name, numbers in found["values"].items()}


def _mark(sample: Sample) -> str:
    about = key_text([sample.cell.keys, sample.estimand.name, sample.estimand.target])
    mark = sha256(about.encode())
    for name, values in sorted(sample.fits.take(sample.kept).columns.items()):
        mark.update(name.encode())
        mark.update(repr(values.tolist()).encode() if values.dtype == object else values.tobytes())
    return mark.hexdigest()


def _apply(label: str, function: Function, sample: Sample, seed: int) -> dict[str, Any]:
    try:
        found = _bootstrapped(label, function, counted_fits(sample), seed)
    except (Exception, SystemExit) as error:  # users' code
        problem = f"The measure {label} failed: {type(error).__name__}: {error}"
        return {"values": {}, "problems": [problem]}
    with np.errstate(all="ignore"):
        taken = {*FIT_NAMES["measure"], *measure_sample(sample)}
    return _untaken(label, {name: astuple(own) for name, own in found.items()}, taken)


def _untaken(label: str, values: Mapping[str, Any], taken: Container[str]) -> dict[str, Any]:
    clash = "The measure {} must not be called {}, as another is."
    return {
        "values": {name: own for name, own in values.items() if name not in taken},
        "problems": [clash.format(label, name) for name in values if name in taken],
    }


def _bootstrapped(
    label: str, function: Function, fits: pd.DataFrame, seed: int
) -> dict[str, Measured]:
    values, count = _numbers(label, function(fits.copy())), len(fits)
    rng = np.random.default_rng(seed)
    resampled = []
    for _ in range(RESAMPLES if values else 0):
        resample = fits.take(rng.integers(count, size=count)).reset_index(drop=True)
        try:
            with warnings.catch_warnings(action="ignore"):  # the fits themselves have shown them
                resampled.append(_numbers(label, function(resample)))
        except Exception:  # as when a rare event is missing from the resample
            resampled.append({})

    def mcse(name: str) -> float:
        draws = np.array([each.get(name, nan) for each in resampled])
        draws = draws[np.isfinite(draws)]
        return float(draws.std(ddof=1)) if count > 1 and len(draws) >= 0.9 * RESAMPLES else nan

    return {name: Measured.around(value, mcse(name), count) for name, value in values.items()}


def _numbers(label: str, answer: Any) -> dict[str, float]:
    """None gives no row, as for a parameter that the measure is not about."""
    named = dict(answer.items()) if isinstance(answer, Mapping | pd.Series) else {label: answer}
    numbers = {str(name): np.asarray(x)[()] for name, x in named.items() if x is not None}
    if not all(isinstance(x, Real | np.bool_) for x in numbers.values()):
        raise TypeError(f"it must give a number or a dict of numbers, not {brief(answer)}")
    return {name: float(x) for name, x in numbers.items()}
