"""Whether recomputed fits are the stored ones."""

from enum import IntEnum

import numpy as np

from simstudy.arrays import Array
from simstudy.records import CellRecord, ProbeRecord, Replicates, Status

# Far below any Monte Carlo error, and above what another CPU does to a numerical derivative.
_TOLERANCE = 1e-4
_IN_ESTIMATES_UNITS = ("estimate", "low", "high", "linear_error")
_MAY_CHANGE_WITH_ROUNDING = ("iterations", "modes", "message", "warning")


class Match(IntEnum):
    IDENTICAL = 0
    EQUAL_UP_TO_ROUNDING = 1
    DIFFERENT = 2

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


def compare_fits(stored: Replicates, again: Replicates) -> tuple[Match, str]:
    """How well they match and, if they differ, where first."""
    match = Match.IDENTICAL
    # Whether a fit beats the clock depends on the machine.
    in_time = (stored.status != Status.TIMEOUT) & (again.status != Status.TIMEOUT)
    stored = stored.take(in_time)
    both = Replicates.join([stored, again.take(in_time)])
    for name, values in both.columns.items():
        old, new = np.split(values, 2)
        same = (old == new) | ((old != old) & (new != new))
        if same.all():
            continue
        match = Match.EQUAL_UP_TO_ROUNDING
        if old.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                same |= np.abs(old - new) <= _tolerance(name, old, stored.se)
        if name == "on_other_mode" and both.modes is not None:  # it may rest on the one more found
            same |= np.not_equal(*np.split(both.modes, 2))
        if name not in _MAY_CHANGE_WITH_ROUNDING and not same.all():
            at = tuple(np.argwhere(~same)[0])
            then, now = (
                Status(v).name.lower() if name == "status" else v for v in (old[at], new[at])
            )
            return Match.DIFFERENT, (
                f"replicate {stored.replicate[at[0]]} has {name} {then} in the folder and {now} now"
            )
    return match, ""


def compare_theory(stored: CellRecord, again: CellRecord) -> tuple[Match, str]:
    if [e.name for e in stored.estimands] != [e.name for e in again.estimands]:
        return Match.DIFFERENT, "the parameters are not the same"
    match = Match.IDENTICAL
    for old, new in zip(stored.estimands, again.estimands, strict=True):
        spread = np.sqrt(old.variance or 0) or abs(old.target)
        # What was simulated may be integrated now, or simulated otherwise, as its error then shows.
        is_new = old.variance_mcse and not np.isclose(old.variance_mcse, new.variance_mcse, 1e-6, 0)
        noise = 5 * np.hypot(old.variance_mcse, new.variance_mcse) if is_new else 0
        for name, scale, slack in (("target", spread, 0), ("variance", old.variance or 0, noise)):
            before, now = getattr(old, name), getattr(new, name)
            if before == now or (before != before and now != now):
                continue
            if None in (before, now) or not abs(before - now) <= _TOLERANCE * scale + slack:
                return (
                    Match.DIFFERENT,
                    f"{old.name} has {name} {before} in theory.json and {now} now",
                )
            match = Match.EQUAL_UP_TO_ROUNDING
    return match, ""


def compare_probes(stored: ProbeRecord, again: ProbeRecord) -> tuple[Match, str]:
    if len(stored.rows) != len(again.rows):
        return (
            Match.DIFFERENT,
            f"it has {len(stored.rows):,} rows stored and {len(again.rows):,} now",
        )
    old, new = (np.array([row["value"] for row in record.rows]) for record in (stored, again))
    if not (same := np.isclose(old, new, _TOLERANCE, 1e-7, equal_nan=True)).all():
        at = int(same.argmin())
        return (
            Match.DIFFERENT,
            f"{stored.rows[at]['quantity']} is {old[at]} stored and {new[at]} now",
        )
    return Match.IDENTICAL if np.array_equal(old, new, True) else Match.EQUAL_UP_TO_ROUNDING, ""


def _tolerance(name: str, values: Array, se: Array | None) -> Array:
    """Relative for a standard error; for the rest, a share of the spread between replicates."""
    size = np.where(np.isfinite(values), np.abs(values), 0)
    if name.endswith("se"):
        return _TOLERANCE * size
    columns = (column[np.isfinite(column)] for column in values.reshape(len(values), -1).T)
    spread = np.array([np.median(np.abs(c - np.median(c))) if len(c) else 0 for c in columns])
    # A replicate that is compared on its own has no spread, and a flat likelihood a wide one.
    if se is not None and se.shape == values.shape and name.endswith(_IN_ESTIMATES_UNITS):
        spread = np.maximum(spread, np.nan_to_num(se, posinf=0))
    elif name.endswith("_statistic"):
        spread = np.maximum(spread, 1)
    share = _TOLERANCE if name.endswith("p_value") else 1e-7  # a far tail magnifies any change
    tolerance: Array = _TOLERANCE * spread + share * size
    return tolerance
