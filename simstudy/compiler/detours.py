"""Functions that don't ask their arguments what to do, such as `np.asarray` and `norm.logpdf`.

While a formula is traced their names lead to stand-ins. A call without a traced array, as from
another thread, goes on to the function itself.
"""

import sys
from collections.abc import Callable, Iterable, MutableMapping
from contextlib import ExitStack
from functools import partial, wraps
from math import factorial
from types import FrameType
from typing import Any

import numpy as np
from scipy import special

from simstudy.compiler import laws, matrices  # noqa: F401 (the last registers its stand-ins)
from simstudy.compiler.functions import take
from simstudy.compiler.graph import Untraceable, make
from simstudy.compiler.namespaces import lenient, tables_of
from simstudy.compiler.traced import Traced, each, holds_traced, traced
from simstudy.numerics import special as own


class Detours(ExitStack):
    """All are undone on exit."""

    def __init__(self) -> None:
        super().__init__()
        self._by_function: dict[int, Callable[..., Any]] = {}

    def widen(self, namespaces: Iterable[MutableMapping[str, Any]]) -> bool:
        """Lay detours in the libraries, or else where they were imported by name. False if none."""
        if not self._by_function:
            for owner, name, stand_in in _stand_ins():
                function = getattr(owner, name)
                detour = self._by_function[id(function)] = _detour(function, stand_in)
                setattr(owner, name, detour)
                self.callback(setattr, owner, name, function)
            return True
        found = [
            self._replace(own, lambda x: self._by_function.get(id(x), x)) for own in namespaces
        ]
        return any(found)

    def enter(self, frames: Iterable[FrameType]) -> bool:
        """Lay the last resorts in these functions' modules, and in their `self`. False if none."""
        found = False
        for frame in frames:
            found |= self._replace(frame.f_globals, lenient)
            owner = frame.f_locals.get("self")
            if isinstance(own := getattr(owner, "__dict__", None), dict):
                # All of it is put back, as the formula may keep a traced array there.
                self.callback(_put_back, own, dict(own))
                tables = tables_of(owner)
                own |= tables
                found |= bool(tables)
        return found

    def _replace(self, namespace: MutableMapping[str, Any], new: Callable[[Any], Any]) -> bool:
        changes = {k: other for k, x in list(namespace.items()) if (other := new(x)) is not x}
        self.callback(namespace.update, {name: namespace[name] for name in changes})
        namespace.update(changes)
        return bool(changes)


def _put_back(namespace: dict[str, Any], before: dict[str, Any]) -> None:
    for name in namespace.keys() - before.keys():
        del namespace[name]
    namespace.update(before)


def _detour(function: Callable[..., Any], stand_in: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def either(*args: Any, **options: Any) -> Any:
        is_traced = holds_traced([*args, *options.values()])
        return (stand_in if is_traced else function)(*args, **options)

    return either


def _stand_ins() -> list[tuple[Any, str, Callable[..., Any]]]:
    conversions = ("array", "asarray", "asanyarray", "ascontiguousarray")
    found: list[tuple[Any, str, Callable[..., Any]]] = [
        *((np, name, _converted) for name in conversions),
        (np, "full", _full),
        (np, "zeros", lambda shape, dtype=float: _full(shape, 0, dtype)),
        (np, "empty", lambda shape, dtype=float: _full(shape, 0, dtype)),
        (np, "ones", lambda shape, dtype=float: _full(shape, 1, dtype)),
        (np, "take", take),
        (special, "logsumexp", _logsumexp),
        (special, "log_softmax", _log_softmax),
        (special, "softmax", lambda x, axis=None: np.exp(_log_softmax(x, axis))),
        (special, "polygamma", _polygamma),
        (special, "zeta", _zeta),
        (special, "factorial", lambda k, exact=False: np.where(k < 0, 0, special.gamma(k + 1))),
        (special, "comb", _combinations),
        (special, "perm", lambda n, k: _combinations(n, k) * special.gamma(abs(k) + 1)),
        (own, "log_factorial", lambda counts: special.gammaln(counts + 1.0)),
    ]
    if stats := sys.modules.get("scipy.stats"):  # slow to import, and in use only if it is there
        found += laws.stand_ins(stats)
    return [(owner, name, stand_in) for owner, name, stand_in in found if hasattr(owner, name)]


def _converted(value: Any, dtype: Any = None, **options: Any) -> Traced:
    array = traced(value)
    return array.astype(dtype or array.dtype)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Traced:
    array = traced(fill_value)
    return Traced(np.broadcast_to(array.nodes, shape), array.dtype).astype(dtype or array.dtype)


def _logsumexp(a: Any, axis: Any = None, b: Any = 1, keepdims: bool = False) -> Any:
    logaddexp: np.ufunc = np.logaddexp
    return logaddexp.reduce(traced(a) + np.log(b), axis=axis, keepdims=keepdims)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    return traced(x) - _logsumexp(x, axis, keepdims=True)


def _polygamma(order: int, x: Traced) -> Traced:
    return Traced(each(partial(make, "polygamma", detail=int(order)), x.nodes))


def _zeta(x: Any, q: Any = None) -> Any:
    if holds_traced(x) or np.ndim(x) or x % 1 or x < 2:
        raise Untraceable("`zeta` is compiled only for a fixed, whole exponent")
    return _polygamma(x - 1, q) * (-1) ** x / factorial(int(x) - 1)


def _combinations(n: Any, k: Any, exact: bool = False) -> Any:
    return np.where((k <= n) & (k >= 0), special.binom(n, k), 0)
