"""Fits as a long table: a row for each replicate and parameter, alike in every file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from simstudy.arrays import Array
from simstudy.records import FIT_FIELDS, INFERENCE, CellRecord, Replicates, Status, kind_columns

TEXT = pa.dictionary(pa.int32(), pa.string())
_STATUS_NAMES = [status.name.lower() for status in Status]
_TYPES = {
    "replicate": pa.int64(),
    "status": TEXT,
    "iterations": pa.int32(),
    "modes": pa.int8(),
    "on_other_mode": pa.bool_(),
    "peak_rejected": pa.bool_(),
    "message": pa.string(),
    "warning": pa.string(),
}
PER_FIT = {*_TYPES, "loglik", "wald_statistic", "lr_statistic", "score_statistic"}
_KEY_TYPES = (({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64()))


def schema_of(cells: Sequence[CellRecord]) -> pa.Schema:
    columns = {}
    for key in cells[0].keys if cells else ():
        kinds = {type(cell.keys[key]) for cell in cells} - {type(None)}
        columns[key] = next((type_ for allowed, type_ in _KEY_TYPES if kinds <= allowed), TEXT)
    columns |= {"replicate": pa.int64(), "parameter": TEXT}
    further = [
        name
        for cell in cells
        for names in (*map(kind_columns, () if _is_lone(cell) else cell.kinds), cell.extras)
        for name in names
    ]
    return with_columns(pa.schema(columns), [*FIT_FIELDS, *further])


def with_columns(schema: pa.Schema, names: Iterable[str]) -> pa.Schema:
    for name in dict.fromkeys(names):
        if name not in schema.names:
            schema = schema.append(pa.field(name, _TYPES.get(name, pa.float64())))
    return schema


def stored_columns(cell: CellRecord, fits: Replicates) -> dict[str, Array]:
    """A lone kind of inference is stored once, under the plain names."""
    columns = fits.columns
    doubled = _doubled(cell, columns)
    return {name: values for name, values in columns.items() if name not in doubled}


def _is_lone(cell: CellRecord) -> bool:
    """A user's function may give plain limits beside those of its one kind."""
    return len(cell.kinds) == 1 and cell.maximises_likelihood


def _doubled(cell: CellRecord, columns: Mapping[str, Array]) -> dict[str, Array]:
    if not _is_lone(cell):
        return {}
    names = zip(kind_columns(cell.kinds[0]), INFERENCE, strict=True)
    return {name: columns[plain] for name, plain in names if plain in columns}


def to_table(cell: CellRecord, fits: Mapping[str, Array], schema: pa.Schema) -> pa.Table:
    count, width = fits["estimate"].shape
    rows = count * width
    names = [estimand.name for estimand in cell.estimands]
    columns = {"parameter": _text(np.tile(np.arange(width, dtype=np.int32), count), names)}
    columns |= key_columns(cell, rows, schema)
    for name, values in fits.items():
        values = values.repeat(width) if name in PER_FIT else values.ravel()
        type_ = schema.field(name).type
        columns[name] = _text(values, _STATUS_NAMES) if type_ == TEXT else pa.array(values, type_)
    return filled(columns, schema)


def key_columns(cell: CellRecord, rows: int, schema: pa.Schema) -> dict[str, Any]:
    columns = {}
    for key, value in cell.keys.items():
        type_ = schema.field(key).type
        if value is not None and type_ == TEXT:
            columns[key] = _text(np.zeros(rows, np.int32), [str(value)])
        elif value is not None:
            columns[key] = pa.repeat(pa.scalar(value, type_), rows)
    return columns


def filled(columns: Mapping[str, Any], schema: pa.Schema) -> pa.Table:
    rows = len(columns["parameter"])
    nulls = {
        kind: pa.nulls(rows, kind) for kind in {f.type for f in schema if f.name not in columns}
    }
    return pa.table([columns.get(f.name, nulls.get(f.type)) for f in schema], schema=schema)


def from_table(cell: CellRecord, replicates: range, table: pa.Table) -> Replicates:
    """With views of the table's columns where possible."""
    arrays, width = {"replicate": np.arange(replicates.start, replicates.stop)}, len(cell.estimands)
    for name in table.column_names:
        column = table[name]
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if name == "status":
            codes = [_STATUS_NAMES.index(status) for status in column.dictionary.to_pylist()]
            values = np.array(codes, np.int8)[column.indices.to_numpy()]
        else:
            values = column.to_numpy(zero_copy_only=False)
        arrays[name] = values[::width] if name in PER_FIT else values.reshape(-1, width)
    return Replicates.of(arrays)


def with_lone_kind(cell: CellRecord, fits: Replicates) -> Replicates:
    """Its columns are the plain ones, and share their memory."""
    return replace(fits, further={**_doubled(cell, fits.columns), **fits.further})


def _text(codes: Array, names: list[str]) -> Any:
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32()), names, safe=False)
