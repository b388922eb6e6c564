"""The laws of `scipy.stats` on traced arrays."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from simstudy.compiler.traced import traced


def stand_ins(stats: Any) -> list[tuple[Any, str, Callable[..., Any]]]:
    """Each after the owner and the name of what it stands for."""
    found: list[tuple[Any, str, Callable[..., Any]]] = []
    for kind in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf"):
        found.append((stats.rv_continuous, kind, partial(_continuous, kind)))
    for kind in ("pmf", "logpmf", "cdf", "logcdf", "sf", "logsf"):
        found.append((stats.rv_discrete, kind, partial(_discrete, kind)))
    families = sys.modules[type(stats.norm).__module__]
    return [
        *found,
        *((stats.rv_continuous, kind, partial(_quantile, kind)) for kind in ("ppf", "isf")),
        # These would first ask for the median, to choose a tail.
        (stats.rv_continuous, "_logsf", lambda law, *at: np.log(law._sf(*at))),
        (stats.rv_continuous, "_logcdf", lambda law, *at: np.log(law._cdf(*at))),
        (families, "_log_gauss_mass", _log_normal_mass),
        (getattr(families, "xpx", None), "apply_where", _apply_where),
        (type(stats.multinomial), "logpmf", _multinomial),
        (type(stats.dirichlet_multinomial), "logpmf", _dirichlet_multinomial),
        (type(stats.multivariate_normal), "logpdf", _multivariate_normal),
        (
            type(stats.multivariate_normal),
            "pdf",
            lambda *a, **k: np.exp(_multivariate_normal(*a, **k)),
        ),
    ]


def _multinomial(_: Any, x: Any, n: Any, p: Any) -> Any:
    terms = np.sum(special.xlogy(x, p) - special.gammaln(x + 1), axis=-1) + special.gammaln(n + 1)
    is_possible = np.all((x >= 0) & (x == np.floor(x)), axis=-1) & (np.sum(x, axis=-1) == n)
    is_invalid = np.any((p < 0) | (p > 1), axis=-1)
    return np.where(is_invalid, np.nan, np.where(is_possible, terms, -np.inf))


def _dirichlet_multinomial(_: Any, x: Any, alpha: Any, n: Any) -> Any:
    def log_ways(count: Any, weight: Any) -> Any:
        return (
            special.gammaln(count + weight) - special.gammaln(count + 1) - special.gammaln(weight)
        )

    terms = np.sum(log_ways(x, alpha), axis=-1) - log_ways(n, np.sum(alpha, axis=-1))
    return np.where(np.sum(x, axis=-1) == n, terms, -np.inf)


def _multivariate_normal(_: Any, x: Any, mean: Any = None, cov: Any = 1) -> Any:
    """SciPy takes one mean and one covariance matrix, so neither can hold a parameter."""
    size = x.nodes.shape[-1]
    factor = np.linalg.cholesky(cov if np.ndim(cov) == 2 else np.eye(size) * cov)
    white = (x if mean is None else x - mean) @ np.linalg.inv(factor).T
    return -np.sum(white * white, axis=-1) / 2 - np.log(np.diag(factor) * np.sqrt(2 * np.pi)).sum()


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


def _quantile(kind: str, family: Any, q: Any, *args: Any, **options: Any) -> Any:
    shapes, loc, scale = family._parse_args(*args, **options)
    q, shapes = traced(q), [traced(shape) for shape in shapes]
    first, last = family._get_support(*shapes)[:: 1 if kind == "ppf" else -1]
    z = np.where(q == 0, first, np.where(q == 1, last, getattr(family, f"_{kind}")(q, *shapes)))
    is_valid = np.logical_and(family._argcheck(*shapes), (scale > 0) & (q >= 0) & (q <= 1))
    return np.where(is_valid, loc + scale * z, np.nan)


def _between(kind: str, value: Any, below: Any, above: Any) -> Any:
    rises = kind.endswith("cdf")
    return np.where(below, _as(kind, not rises), np.where(above, _as(kind, rises), value))


def _as(kind: str, probability: float) -> float:
    return float(np.log(float(probability)) if kind.startswith("log") else probability)
