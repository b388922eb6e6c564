"""Fits as a long table: a row for each replicate and parameter, alike in every file."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa

from simstudy.arrays import Array
from simstudy.records import CellRecord, Replicates, Status

PER_PARAMETER = (
    "estimate",
    "se",
    "low",
    "high",
    "sandwich_se",
    "linear_error",
    "profile_statistic",
)
TEXT = pa.dictionary(pa.int32(), pa.string())
_STATUS_NAMES = [status.name.lower() for status in Status]
_TYPES = {
    "replicate": pa.int64(),
    "status": TEXT,
    "iterations": pa.int32(),
    "modes": pa.int8(),
    "on_other_mode": pa.bool_(),
    "message": pa.string(),
}
_KEY_TYPES = (({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64()))
_FIELDS = [field.name for field in fields(Replicates)]


def schema_of(cells: Sequence[CellRecord]) -> pa.Schema:
    columns = {}
    for key in cells[0].keys if cells else ():
        kinds = {type(cell.keys[key]) for cell in cells} - {type(None)}
        columns[key] = next((type_ for allowed, type_ in _KEY_TYPES if kinds <= allowed), TEXT)
    columns |= {"replicate": pa.int64(), "parameter": TEXT}
    return pa.schema(columns | {name: _TYPES.get(name, pa.float64()) for name in _FIELDS})


def given_fields(fits: Replicates) -> list[str]:
    return [name for name in _FIELDS if getattr(fits, name) is not None]


def to_table(cell: CellRecord, fits: Replicates, schema: pa.Schema) -> pa.Table:
    count, width = fits.estimate.shape
    rows = count * width
    names = [estimand.name for estimand in cell.estimands]
    columns = {"parameter": _text(np.tile(np.arange(width, dtype=np.int32), count), names)}
    for key, value in cell.keys.items():
        type_ = schema.field(key).type
        if value is not None and type_ == TEXT:
            columns[key] = _text(np.zeros(rows, np.int32), [str(value)])
        elif value is not None:
            columns[key] = pa.repeat(pa.scalar(value, type_), rows)
    for name in given_fields(fits):
        values = getattr(fits, name)
        values = values.ravel() if name in PER_PARAMETER else values.repeat(width)
        type_ = schema.field(name).type
        columns[name] = _text(values, _STATUS_NAMES) if type_ == TEXT else pa.array(values, type_)
    return pa.table(
        [columns[f.name] if f.name in columns else pa.nulls(rows, f.type) for f in schema],
        schema=schema,
    )


def from_table(table: pa.Table, width: int) -> dict[str, Array]:
    """The fields of `Replicates` that the table has columns for, as views where possible."""
    arrays = {}
    for name in table.column_names:
        column = table[name].combine_chunks()
        if name == "status":
            codes = [_STATUS_NAMES.index(status) for status in column.dictionary.to_pylist()]
            values = np.array(codes, np.int8)[column.indices.to_numpy()]
        else:
            values = column.to_numpy(zero_copy_only=False)
        arrays[name] = values.reshape(-1, width) if name in PER_PARAMETER else values[::width]
    return arrays


def _text(codes: Array, names: list[str]) -> Any:
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32()), names, safe=False)
