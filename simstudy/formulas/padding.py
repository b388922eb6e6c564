"""Data sets that differ in their number of rows, filled up to a few widths so as to share a stack.

A data set's width and filling depend on nothing but itself, so the way work is cut changes no bit.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.formulas.expressions import Columns
from simstudy.formulas.reading import Reader, flat_columns

OWNER = "place in the batch"


@dataclass(frozen=True)
class Padded:
    replicates: Array
    data: Named
    is_real: Array | None = None  # (R, width): false in the rows that only repeat another


def width_for(counts: Array) -> Array:
    """8, 12, 16, 24, 32, 48, …"""
    unit = np.maximum(2 ** np.frexp(counts - 1)[1].astype(int) // 4, 4)
    return np.asarray(np.maximum(-(-counts // unit) * unit, 8))


def padded(reader: Reader, stacks: Iterable[tuple[Array, Named]]) -> Iterator[Padded]:
    """The complete rows of the columns that the reader takes. Faulty data sets stay as they are."""
    alike: dict[tuple[Any, ...], list[tuple[Array, Columns]]] = defaultdict(list)
    wanted = dict.fromkeys([*reader.columns, *reader.usual_roles])
    for replicates, data in stacks:
        columns = flat_columns(vars(data))
        own = {name: columns[name] for name in wanted if name in columns}
        if own.keys() >= {*reader.columns} and len({a.shape for a in own.values()}) == 1:
            form = tuple((name, array.dtype.kind) for name, array in own.items())
            if all(kind in "biufUOST" for _, kind in form):
                alike[form].append((replicates, own))
                continue
        yield Padded(replicates, data)
    for form, members in alike.items():
        numbers, parts = zip(*members, strict=True)
        counts = np.repeat([part[form[0][0]].shape[1] for part in parts], list(map(len, numbers)))
        rows = {name: np.concatenate([part[name] for part in parts], None) for name, _ in form}
        yield from end_to_end(reader, np.concatenate(numbers), counts, rows)


def end_to_end(
    reader: Reader, replicates: Array, counts: Array, columns: Columns
) -> Iterator[Padded]:
    """Of data sets that lie one after another in each column, with these `counts` of rows."""
    reader, owners = reader.among(list(columns)), np.arange(len(counts)).repeat(counts)
    numbered = replace(reader, roles={**reader.roles, OWNER: OWNER})
    [(_, whole)] = numbered.complete({k: a[None] for k, a in {**columns, OWNER: owners}.items()})
    columns = {name: array[0] for name, array in whole.items()}
    if len(kept := columns.pop(OWNER)) < len(owners):
        counts = np.bincount(kept, minlength=len(counts))
    firsts, widths = counts.cumsum() - counts, np.where(counts, width_for(counts), 0)
    for width in np.unique(widths).tolist():
        own = np.flatnonzero(widths == width)
        sizes, which = np.unique(counts[own], return_inverse=True)
        # The repeats are spread evenly, so that the order and the look of the data stay.
        places = np.arange(width) * sizes[:, None] // max(width, 1)
        rows = places[which] + firsts[own, None]
        data = Named(**{name: array.take(rows) for name, array in columns.items()})
        yield Padded(replicates[own], data, (np.diff(places, prepend=-1) > 0)[which])
