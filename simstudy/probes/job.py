"""One probe on one scenario: checked before any work, then run to rows."""

import inspect
import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.analysis.montecarlo import Z99, Measured
from simstudy.engine.refusals import MOST_VALUES
from simstudy.errors import InputError
from simstudy.generators.pilot import observation_width
from simstudy.generators.scenario import Scenario
from simstudy.generators.streams import law_key, stream
from simstudy.probes.base import SUPPLIED, Declaration, call_by_name
from simstudy.records import PROBE_NUMBERS, ProbeRecord
from simstudy.settings import converted, unknown_key
from simstudy.theory.sizing import at_size
from simstudy.validation import plain

MOST_ROWS = 200_000


@dataclass(frozen=True)
class ProbeJob:
    label: str
    function: Callable[..., Any]
    options: Mapping[str, Any]
    keys: Mapping[str, Any]  # of the setting
    scenario: Scenario
    assumed: Scenario | None
    sizes: Sequence[int]
    replicates: int
    seed: int
    level: float

    @property
    def declaration(self) -> Declaration | None:
        return getattr(self.function, "declaration", None)

    @property
    def name(self) -> str:
        return f"The probe '{self.label}' for {self.keys.get('scenario') or self.keys['model']}"

    @property
    def code(self) -> list[Any]:
        return [self.function, *(type(law.model) for law in (self.scenario, self.assumed) if law)]

    def takes(self, argument: str) -> bool:
        return argument in inspect.signature(self.function).parameters

    def identity(self) -> str:
        """All that its rows depend on, other than code."""
        laws = [s and (law_key(s), s.known) for s in (self.scenario, self.assumed)]
        name = getattr(self.function, "__name__", "")
        given = [self.label, name, self.options, self.keys, list(self.sizes)]
        return json.dumps([*given, laws, self.replicates, self.seed, self.level], default=str)

    def refusal(self) -> str | None:
        if self.takes("n") and max(self.sizes) * observation_width(self.scenario) > MOST_VALUES:
            return f"One data set would hold over {MOST_VALUES:,} numbers, which is the limit."
        for need in self.declaration.needs if self.declaration else ():
            try:
                with np.errstate(all="ignore"):
                    reason = call_by_name(need, self._arguments(max(self.sizes)))
            except InputError as error:
                reason = str(error)
            if reason:
                return str(reason)
        return None

    def run(self) -> ProbeRecord:
        rows: list[dict[str, Any]] = []
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for n in self.sizes if self.takes("n") else [0]:
                for row in self._called(n):
                    rows.append(({"n": n} if n else {}) | row)
                    if len(rows) > MOST_ROWS:
                        raise InputError(f"{self.name} gives over {MOST_ROWS:,} rows, the limit.")
        summary = (inspect.getdoc(self.function) or "").partition("\n\n")[0].replace("\n", " ")
        values = plain({**self.scenario.truth, **self.scenario.model.settings()})
        return ProbeRecord(self.label, summary, self.keys, values, rows)

    def _arguments(self, n: int) -> dict[str, Any]:
        return {
            "scenario": at_size(self.scenario, n or max(self.sizes)),
            "assumed": self.assumed,
            "rng": stream("probe", self.seed, law_key(self.scenario), n),
            "n": n,
            "sizes": self.sizes,
            "replicates": self.replicates,
            "level": self.level,
            **self.options,
        }

    def _called(self, n: int) -> Iterator[dict[str, Any]]:
        try:
            for row in call_by_name(self.function, self._arguments(n)):
                yield from self._tidy(row)
        except Exception as error:
            modules = (self.function.__module__, type(self.scenario.model).__module__)
            if isinstance(error, InputError):
                raise InputError(f"{self.name}: {error}") from error
            if all(module.startswith("simstudy.") for module in modules):
                raise  # a bug of ours
            raise InputError(f"{self.name} raised {type(error).__name__}: {error}") from error

    def _tidy(self, row: Any) -> Iterator[dict[str, Any]]:
        """Plain rows with every number filled in, from one whose entries may be arrays."""
        if not (isinstance(row, Mapping) and {"quantity", "value"} <= set(row)):
            raise InputError(f"A row must be a dict with `quantity` and `value`, not {row!r:.60}.")
        if clash := [key for key in row if key in ("probe", *self.keys)]:
            raise InputError(f"A row can't have the key '{clash[0]}', which the study uses.")
        if isinstance(found := row["value"], Measured):
            row = {**row, **{name: getattr(found, name) for name in PROBE_NUMBERS}}
        value, mcse = np.asarray(row["value"], float), np.asarray(row.get("mcse", 0), float)
        if (mcse < 0).any():
            raise InputError("An MCSE can't be negative.")
        simulated = "mcse" in row and self.takes("replicates")
        filled = {
            "low": value - Z99 * mcse,
            "high": value + Z99 * mcse,
            "theory": np.nan,
            "used": self.replicates if simulated else np.nan,
            **row,
            "mcse": mcse,
        }
        arrays = [np.asarray(v, float if k in PROBE_NUMBERS else None) for k, v in filled.items()]
        if any(array.dtype.kind not in "biufU" for array in arrays):
            raise InputError("The keys of a row must be numbers or text.")
        columns = [array.ravel().tolist() for array in np.broadcast_arrays(*arrays)]
        for values in zip(*columns, strict=True):
            yield dict(zip(map(str, filled), values, strict=True))


def checked_options(
    function: Callable[..., Any], given: Mapping[str, Any], prefix: str
) -> dict[str, Any]:
    """Every option of a probe: as given and checked against its annotation, or its default."""
    arguments = inspect.signature(function).parameters
    own = {name: argument for name, argument in arguments.items() if name not in SUPPLIED}
    choices = [*own, "name", "where", "unless", "n"]
    if unknown := [key for key in given if key not in own]:
        raise InputError(*(unknown_key(prefix, key, choices) for key in unknown))
    options = {}
    for name, argument in own.items():
        if name in given:
            options[name] = converted(given[name], argument.annotation, f"{prefix}.{name}")
        elif argument.default is not argument.empty:
            options[name] = argument.default
        else:
            raise InputError(
                f"{prefix}.{name} needs a value. A probe is given only {', '.join(SUPPLIED)}."
            )
    return options
