"""Which of a factor's levels each value is. NumPy compares text slowly, and once for each level."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_, eq
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.expressions import Columns
from simstudy.formulas.parsing import Factor


def numbered_name(column: str, levels: Sequence[Any]) -> str:
    """Under this name, whoever knows a column's level numbers may put them beside it."""
    return f"{column} among {list(levels)}"


def level_numbers(factor: Factor, levels: Sequence[Any], data: Columns) -> tuple[str, Array]:
    """With their name. They count from 1, and are 0 for any other value."""
    name = numbered_name(factor.value.columns[0] if factor.value.is_column else factor.name, levels)
    return name, data[name] if name in data else _numbers(factor.value(data), levels)


def _numbers(values: Array, levels: Sequence[Any]) -> Array:
    numbers = np.zeros(values.shape, np.min_scalar_type(len(levels)))
    are_texts = values.dtype.kind == "U" and all(isinstance(level, str) for level in levels)
    if are_texts and values.size and len(levels):
        words, keys = _as_words(values, levels)
        matches = (reduce(and_, map(eq, words, key)) for key in zip(*keys, strict=True))
    else:
        matches = (values == level for level in levels)
    for number, match in enumerate(matches, 1):
        numbers += match.view(np.uint8) * numbers.dtype.type(number)
    return numbers


def _as_words(*texts: Any) -> Iterator[list[Array]]:
    """Each array of texts as arrays of 64-bit words, in as few bytes a letter as all need."""
    width = max(np.asarray(own).itemsize // 4 for own in texts)
    arrays = [np.ascontiguousarray(own, f"U{width}") for own in texts]
    kind = np.min_scalar_type(max(array.view(np.uint32).max() for array in arrays))
    size = width * kind.itemsize
    masks = np.frombuffer(b"\xff" * size + bytes(-size % 8), np.uint64)
    for array in arrays:
        letters = np.empty(array.size * width + 8, kind)  # the last word may reach past the end
        letters[:-8] = array.view(np.uint32).ravel()
        words = np.ndarray((len(masks), array.size), np.uint64, letters, strides=(8, size))
        yield [(row & mask).reshape(array.shape) for row, mask in zip(words, masks, strict=True)]
