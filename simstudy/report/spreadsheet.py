"""CSV in which a spreadsheet takes users' names as text, never as formulas."""

import re
from typing import Any

import pandas as pd

COUNTS = ("n", "replicates_needed")  # whole, though an empty cell makes pandas hold them as floats
_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*\Z)(\s*[=+\-@]|[\t\r])")


def to_csv(frame: pd.DataFrame) -> str:
    """Numbers keep full precision. Text that starts like a formula gets a leading apostrophe."""
    safe = frame.copy(deep=False)
    for name in frame:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            changed = {old: _inert(old) for old in frame[name].dropna().unique()}
            if any(new is not old for old, new in changed.items()):
                safe[name] = frame[name].map(changed)
        elif name in COUNTS and (frame[name].dropna() % 1 == 0).all():
            safe[name] = frame[name].astype("Int64")
    text: str = safe.rename(columns=_inert).to_csv(index=False, lineterminator="\n")
    return text


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
