"""Functions that don't ask their arguments what to do, such as `np.asarray` and `norm.logpdf`.

While a formula is traced their names lead to stand-ins. A call without a traced array, as from
another thread, goes on to the function itself.
"""

import sys
from collections.abc import Callable, Iterable, MutableMapping
from contextlib import ExitStack
from functools import partial, wraps
from math import factorial
from typing import Any

import numpy as np
from scipy import special

from simstudy.compiler import matrices  # noqa: F401 (it registers its stand-ins)
from simstudy.compiler.functions import take
from simstudy.compiler.graph import Untraceable, make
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
        found = False
        for namespace in namespaces:
            for name, value in list(namespace.items()):
                if id(value) in self._by_function:
                    namespace[name], found = self._by_function[id(value)], True
                    self.callback(namespace.__setitem__, name, value)
        return found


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
        (special, "factorial", lambda k: np.where(k < 0, 0, special.gamma(k + 1))),
        (special, "comb", lambda n, k: np.where((k <= n) & (k >= 0), special.binom(n, k), 0)),
        (own, "log_factorial", lambda counts: special.gammaln(counts + 1.0)),
    ]
    if stats := sys.modules.get("scipy.stats"):  # slow to import, and in use only if it is there
        for kind in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf"):
            found.append((stats.rv_continuous, kind, partial(_continuous, kind)))
        for kind in ("pmf", "logpmf", "cdf", "logcdf", "sf", "logsf"):
            found.append((stats.rv_discrete, kind, partial(_discrete, kind)))
        # These would first ask for the median, to choose a tail.
        found.append((stats.rv_continuous, "_logsf", lambda law, *at: np.log(law._sf(*at))))
        found.append((stats.rv_continuous, "_logcdf", lambda law, *at: np.log(law._cdf(*at))))
        families = sys.modules[type(stats.norm).__module__]
        found.append((families, "_log_gauss_mass", _log_normal_mass))
        found.append((getattr(families, "xpx", None), "apply_where", _apply_where))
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


def _log_normal_mass(low: Any, high: Any) -> Any:
    """Between two points, from the nearer tail."""
    far, near = (special.log_ndtr(np.where(low > 0, -a, b)) for a, b in ((high, low), (low, high)))
    return near + np.log(-np.expm1(far - near))


def _apply_where(
    condition: Any, args: Any, chosen: Any, otherwise: Any = None, *, fill_value: Any = None
) -> Any:
    args = args if isinstance(args, tuple) else (args,)
    return np.where(condition, chosen(*args), otherwise(*args) if otherwise else fill_value)


# A family's public methods select the valid entries and pass them to its own formulas, those that
# a subclass of `rv_continuous` overrides. Here the formulas get every entry.


def _continuous(kind: str, family: Any, x: Any, *args: Any, **options: Any) -> Any:
    shapes, loc, scale = family._parse_args(*args, **options)
    z, shapes = traced((x - loc) / scale), [traced(shape) for shape in shapes]
    value, (low, high) = getattr(family, f"_{kind}")(z, *shapes), family._get_support(*shapes)
    if kind.endswith("pdf"):
        value = value - np.log(scale) if kind == "logpdf" else value / scale
        value = np.where(family._support_mask(z, *shapes), value, _as(kind, 0))
    else:
        value = _between(kind, value, z <= low, z >= high)
    return np.where(
        np.logical_and(family._argcheck(*shapes), (scale > 0) & (z == z)), value, np.nan
    )


def _discrete(kind: str, family: Any, k: Any, *args: Any, **options: Any) -> Any:
    shapes, loc, _ = family._parse_args(*args, **options)
    k, shapes = traced(k - loc), [traced(shape) for shape in shapes]
    value, (low, high) = getattr(family, f"_{kind}")(k, *shapes), family._get_support(*shapes)
    if kind.endswith("pmf"):
        possible = (k >= low) & (k <= high) & family._nonzero(k, *shapes)
        value = np.where(possible, value, _as(kind, 0))
    else:
        value = _between(kind, value, k < low, k >= high)
    return np.where(np.logical_and(family._argcheck(*shapes), k == k), value, np.nan)


def _between(kind: str, value: Any, below: Any, above: Any) -> Any:
    rises = kind.endswith("cdf")
    return np.where(below, _as(kind, not rises), np.where(above, _as(kind, rises), value))


def _as(kind: str, probability: float) -> float:
    return float(np.log(float(probability)) if kind.startswith("log") else probability)
