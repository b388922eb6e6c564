"""Plain values in R's own format, version 2 in the machine's byte order (R Internals, 1.8)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from struct import Struct, unpack_from
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.errors import WrongForm
from simstudy.generators.datasets import DataSet

_SYMBOL, _PAIR, _CALL, _CHARS, _LOGICAL, _INTEGER, _REAL, _TEXT = 1, 2, 6, 9, 10, 13, 14, 16
_LIST, _RAW, _NULL = 19, 24, 254
_IS_OBJECT, _HAS_ATTRIBUTES, _HAS_TAG, _IS_UTF8 = 1 << 8, 1 << 9, 1 << 10, 1 << 15
_NA = -(2**31)
_NA_REAL = np.uint64(0x7FF00000000007A2).view(float)

_ONE, _TWO = Struct("=i"), Struct("=ii")
_HEADER = b"B\n" + Struct("=iii").pack(2, 0x040000, 0x020300)
_END = _ONE.pack(_NULL)
_LONE_NAMED = _TWO.pack(_LIST, 1) + _ONE.pack(_REAL | _HAS_ATTRIBUTES)


class NamedVector(dict[str, Any]):
    """Unlike those of a list, its names may have stuck to it by accident."""


@dataclass(frozen=True)
class Matrix:
    values: Array
    rows: Sequence[str] | None
    columns: Sequence[str] | None


class Encoded(bytes):
    """A value that is in R's format already."""


def dumps(value: Any) -> bytes:
    return _HEADER + _encoded(value)


def loads(content: bytes) -> Any:
    """Numbers and flags become floats, with NaN for NA. A vector of one becomes its element."""
    if content.startswith(_LONE_NAMED, len(_HEADER)):  # the usual answer of a quick function
        start = len(_HEADER) + len(_LONE_NAMED) + 4
        count = _ONE.unpack_from(content, start - 4)[0]
        if names := _names_in(count, content[start + 8 * count :]):
            return [NamedVector(zip(names, unpack_from(f"={count}d", content, start), strict=True))]
    return _Reader(content).value()


@lru_cache(maxsize=64)
def _names_in(count: int, attributes: bytes) -> Sequence[str]:
    [found] = _Reader(
        _HEADER + _LONE_NAMED + _ONE.pack(count) + bytes(8 * count) + attributes
    ).value()
    return list(found) if isinstance(found, NamedVector) else []


def request(function: str, arguments: Mapping[str, Any], seed: int) -> Encoded:
    """The list of a call, the values of its arguments, and a seed."""
    start, end = _around_arguments(function, tuple(arguments))
    return Encoded(b"".join([start, *map(_encoded, arguments.values()), end, _ONE.pack(seed)]))


@lru_cache(maxsize=256)
def _around_arguments(function: str, names: tuple[str, ...]) -> tuple[bytes, bytes]:
    """The call is `f(a = a, b = b)`. With the values in it, R would deparse whole data sets."""
    call = _ONE.pack(_CALL) + _symbol(function) + _pairs({name: _symbol(name) for name in names})
    start = _TWO.pack(_LIST, 3) + call + _TWO.pack(_LIST | _HAS_ATTRIBUTES, len(names))
    return start, _pairs({"names": _text(names)}) + _TWO.pack(_INTEGER, 1)


def _encoded(value: Any) -> bytes:
    if isinstance(value, Encoded):
        return value
    if isinstance(value, np.ndarray):
        is_plain = type(value) is np.ndarray and value.ndim == 1 and value.dtype == float
        if is_plain and not np.count_nonzero(value != value):
            return _TWO.pack(_REAL, len(value)) + value.tobytes()
        return _array(value)
    if isinstance(value, DataSet):
        return _frame(value.columns)
    if value is None:
        return _END
    if isinstance(value, Mapping):
        return _list(map(_encoded, value.values()), names=_names(tuple(map(str, value))))
    if isinstance(value, list | tuple):
        kinds = {float if type(item) is int else type(item) for item in value}
        if kinds == {float}:  # R's integers overflow, and its users write 2 rather than 2L
            return _array(np.array(value, float))
        return _array(np.array(value)) if kinds in ({str}, {bool}) else _list(map(_encoded, value))
    if isinstance(value, bool | int | float | str):
        return _encoded([value.item() if isinstance(value, np.generic) else value])
    if hasattr(value, "columns"):
        return _frame(value)
    return _pandas(getattr(value, "array", value)) if hasattr(value, "isna") else _other(value)


def _other(value: Any) -> bytes:
    if not isinstance(value, np.generic):
        raise WrongForm(f"A {type(value).__name__} can't be passed to R.")
    return _array(np.array([value]))


def _array(array: Array, missing: Array | None = None) -> bytes:
    kind, flat = array.dtype.kind, array.ravel("F")
    if isinstance(flat, np.ma.MaskedArray):
        flat, missing = flat.data, np.ma.getmaskarray(flat)
    shape = {"dim": _array(np.array(array.shape))} if array.ndim > 1 else {}
    if kind == "O":
        return _objects(flat)
    if kind == "b" or (kind in "iu" and (not flat.size or _NA < flat.min() <= flat.max() < -_NA)):
        whole = (flat if missing is None else np.where(missing, np.int32(_NA), flat)).astype("i4")
        return _vector(_LOGICAL if kind == "b" else _INTEGER, flat.size, whole.tobytes(), shape)
    if kind in "fiu":
        gaps = flat != flat if missing is None else missing | (flat != flat)
        real = np.where(gaps, _NA_REAL, flat) if np.count_nonzero(gaps) else flat
        return _vector(_REAL, flat.size, real.astype(float, copy=False).tobytes(), shape)
    if kind in "UT":
        return _text((flat if missing is None else np.where(missing, None, flat)).tolist(), shape)  # type: ignore[call-overload]
    raise WrongForm(f"Values of type {array.dtype} can't be passed to R. Give numbers or text.")


def _objects(flat: Array) -> bytes:
    """Text, flags or numbers, with None, NaN or pandas' NA among them."""
    items = flat.tolist()
    missing = np.array([x is None or x != x for x in map(_comparable, items)], bool)
    present = np.array(flat[~missing].tolist())
    if present.dtype.kind not in "biuf":
        return _text([None if gap else str(x) for x, gap in zip(items, missing, strict=True)])
    filled = np.zeros(len(items), present.dtype)
    filled[~missing] = present
    return _array(filled, missing)


def _comparable(item: Any) -> Any:
    return None if type(item).__name__ == "NAType" else item


def _pandas(array: Any) -> bytes:
    if not hasattr(array, "categories"):
        plain = getattr(array.dtype, "numpy_dtype", np.dtype(object))
        if plain.kind not in "biuf":
            return _array(np.asarray(array))
        return _array(array.to_numpy(plain, na_value=plain.type(0)), np.asarray(array.isna()))
    codes = array.codes.astype("i4")
    attributes = {
        "levels": _names(tuple(map(str, array.categories.tolist()))),
        "class": _names(("ordered", "factor") if array.ordered else ("factor",)),
    }
    return _vector(_INTEGER, len(codes), np.where(codes < 0, _NA, codes + 1).tobytes(), attributes)


def _frame(given: Any) -> bytes:
    """An array with columns becomes x0, x1, … Arrays of several lengths make a plain list."""
    arrays = dict(given.items())
    lengths = {len(values) for values in arrays.values() if getattr(values, "ndim", 0)}
    if len(lengths) != 1:
        return _encoded(arrays)
    rows, columns = lengths.pop(), dict[str, Any]()
    for name, values in arrays.items():
        if (rank := getattr(values, "ndim", 0)) > 1:
            columns |= {f"{name}{j}": own for j, own in enumerate(values.reshape(rows, -1).T)}
        else:
            columns[name] = values if rank else np.full(rows, values)
    body = b"".join(map(_encoded, columns.values()))
    start = _TWO.pack(_LIST | _IS_OBJECT | _HAS_ATTRIBUTES, len(columns))
    return start + body + _frame_attributes(tuple(columns), rows)


@lru_cache(maxsize=256)
def _frame_attributes(names: tuple[str, ...], rows: int) -> bytes:
    numbered = _vector(_INTEGER, 2, _TWO.pack(_NA, -rows), {})
    return _pairs({"names": _text(names), "class": _text(["data.frame"]), "row.names": numbered})


def _vector(kind: int, length: int, body: bytes, attributes: Mapping[str, bytes]) -> bytes:
    if not attributes:
        return _TWO.pack(kind, length) + body
    flags = kind | _HAS_ATTRIBUTES | (_IS_OBJECT if "class" in attributes else 0)
    return _TWO.pack(flags, length) + body + _pairs(attributes)


def _list(items: Iterable[bytes], **attributes: bytes) -> bytes:
    parts = list(items)
    return _vector(_LIST, len(parts), b"".join(parts), attributes)


def _text(items: Sequence[str | None], attributes: Mapping[str, bytes] | None = None) -> bytes:
    return _vector(_TEXT, len(items), b"".join(map(_chars, items)), attributes or {})


_names = lru_cache(maxsize=256)(_text)


@lru_cache(maxsize=1024)
def _chars(text: str | None) -> bytes:
    if text is None:
        return _TWO.pack(_CHARS, -1)
    content = text.encode(errors="surrogateescape")
    return _TWO.pack(_CHARS | _IS_UTF8, len(content)) + content


def _symbol(name: str) -> bytes:
    return _ONE.pack(_SYMBOL) + _chars(name)


def _pairs(pairs: Mapping[str, bytes]) -> bytes:
    start = _ONE.pack(_PAIR | _HAS_TAG)
    return b"".join([start + _symbol(name) + value for name, value in pairs.items()]) + _END


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, len(_HEADER)
        self._symbols: list[str] = []

    def value(self) -> Any:
        items, attributes, kind = self._item()
        if items is None or kind == _RAW:
            return items
        if "dim" in attributes and kind != _LIST:
            shape = [int(size) for size in attributes["dim"]]
            labels = [_listed(own) for own in attributes.get("dimnames", [None] * len(shape))]
            if len(shape) > 1:
                return Matrix(np.reshape(items, shape, order="F"), labels[0], labels[1])
            attributes["names"] = labels[0]
        if (names := attributes.get("names")) and any(names):
            named = (dict if kind == _LIST else NamedVector)(zip(names, items, strict=True))
            if len(named) == len(items):
                return named
            if kind == _LIST or not all(name in ("", names[0]) for name in names):
                raise WrongForm(f"The R function's result repeats a name: {', '.join(names)}.")
        return items[0] if len(items) == 1 and kind != _LIST else items

    def _item(self) -> tuple[Any, dict[str, Any], int]:
        flags = self._whole()
        if (kind := flags & 0xFF) == _NULL:
            return None, {}, kind
        length = self._whole()
        items: Any
        if kind == _REAL:
            items = list(unpack_from(f"={length}d", self._content, self._at))
            self._at += 8 * length
        elif kind == _LIST:
            items = [self.value() for _ in range(length)]
        elif kind == _TEXT:
            items = [self._chars() for _ in range(length)]
        elif kind == _RAW:
            items = self._bytes(length)
        else:
            whole = unpack_from(f"={length}i", self._bytes(4 * length))
            items = [np.nan if number == _NA else float(number) for number in whole]
        attributes = {}
        while flags & _HAS_ATTRIBUTES and self._whole() != _NULL:
            if (tag := self._whole()) == _SYMBOL:
                self._symbols.append(self._chars())
            name = self._symbols[-1 if tag == _SYMBOL else (tag >> 8) - 1]
            attributes[name] = self._item()[0]
        return items, attributes, kind

    def _whole(self) -> int:
        self._at += 4
        number: int = _ONE.unpack_from(self._content, self._at - 4)[0]
        return number

    def _bytes(self, count: int) -> bytes:
        self._at += count
        return self._content[self._at - count : self._at]

    def _chars(self) -> str:
        length = _TWO.unpack_from(self._content, self._at)[1]
        self._at += 8
        return "NA" if length < 0 else self._bytes(length).decode(errors="replace")


def _listed(labels: Any) -> list[str] | None:
    return [labels] if isinstance(labels, str) else labels


def strings(value: Any) -> list[str]:
    """A character vector of any length, as it was loaded."""
    return _listed(value) or []
