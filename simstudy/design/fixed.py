"""Fixed covariates from a Parquet file: the columns x0, x1, … make the array x."""

import re
from pathlib import Path

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError


def read_design(path: Path) -> tuple[Named, bytes]:
    """The arrays, and the bytes that they were read from."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        content = path.read_bytes()
        table = pq.ParquetFile(pa.BufferReader(content)).read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Can't read design={path} as Parquet: {error}") from None
    arrays: dict[str, Array] = {}
    numbered: dict[str, dict[int, Array]] = {}
    for name in table.column_names:
        values = table[name].to_numpy()
        if values.dtype.kind not in "biuf" or not len(values) or np.isnan(values).any():
            raise InputError(f"design={path}: the column '{name}' must hold a number in every row.")
        match = re.fullmatch(r"(.*\D)(\d+)", name)
        if match and f"{match[1]}0" in table.column_names:  # x1 and x2 alone are arrays themselves
            numbered.setdefault(match[1], {})[int(match[2])] = values
        else:
            arrays[name] = values
    for name, columns in numbered.items():
        if sorted(columns) != list(range(len(columns))):
            raise InputError(f"design={path}: number the columns {name}0, {name}1, … without gaps.")
        arrays[name] = np.column_stack([columns[number] for number in sorted(columns)])
    return Named(**arrays), content
