"""NumPy's and SciPy's ufuncs on single nodes."""

from collections.abc import Callable
from functools import partial
from math import inf, log, pi, sqrt

import numpy as np

from simstudy.compiler.graph import (
    ONE,
    Node,
    Untraceable,
    as_node,
    equal,
    make,
    numpy_function,
    where,
)
from simstudy.compiler.library import C_NAMES, scipy_address
from simstudy.compiler.lowering import FORMULAS, NATIVE
from simstudy.compiler.rules import beta_density

MOST_MULTIPLIED = 16  # the largest exponent that is written out as a product


def _power(x: Node, y: Node) -> Node:
    if y.op != "constant" or abs(y.detail) > MOST_MULTIPLIED or (2 * y.detail) % 1 != 0:
        return make("power", x, y)
    if y.detail % 1:
        return make("sqrt", x) if y.detail == 0.5 else make("power", x, y)
    result = ONE
    for digit in f"{abs(int(y.detail)):b}":
        result = result * result * (x if digit == "1" else ONE)
    return 1 / result if y.detail < 0 else result


def _remainder(x: Node, y: Node) -> Node:
    return x - y * make("floor", x / y)


def _boxcox(logarithm: Node, power: Node) -> Node:
    return where(equal(power, 0), logarithm, make("expm1", power * logarithm) / power)


def _binom(n: Node, k: Node) -> Node:
    """For n > k − 1."""
    return make("exp", -make("betaln", k + 1, n - k + 1)) / (n + 1)


def _trials(successes: Node, failures: Node, p: Node, log_orders: Node) -> Node:
    return make("exp", log_orders + make("xlogy", successes, p) + make("xlog1py", failures, -p))


def _log_binom(n: Node, k: Node) -> Node:
    return make("gammaln", n + 1) - make("gammaln", k + 1) - make("gammaln", n - k + 1)


def _inverse_boxcox(y: Node, power: Node) -> Node:
    """Its logarithm."""
    return where(equal(power, 0), y, make("log1p", power * y) / power)


def _is_nan(x: Node) -> Node:
    return make("not_equal", x, x)


IN_OTHER_TERMS: dict[str, Callable[..., Node]] = {
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "fabs": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "power": _power,
    "float_power": _power,
    "ceil": lambda x: -make("floor", -x),
    "floor_divide": lambda x, y: make("floor", x / y),
    "remainder": _remainder,
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: make("less_equal", b, a),
    "logical_xor": lambda a, b: make("not_equal", equal(a, 0), equal(b, 0)),
    "isnan": _is_nan,
    "isinf": lambda x: equal(abs(x), inf),
    "isfinite": lambda x: abs(x) < inf,
    "fmax": lambda a, b: where((a > b) | _is_nan(b), a, b),
    "fmin": lambda a, b: where((a < b) | _is_nan(b), a, b),
    "heaviside": lambda x, at_zero: where(equal(x, 0), at_zero, (1 + make("sign", x)) * 0.5),
    "exp2": lambda x: make("power", 2, x),
    "exp10": lambda x: make("power", 10, x),
    "log2": lambda x: make("log", x) / log(2),
    "log10": lambda x: make("log", x) / log(10),
    "deg2rad": lambda x: x * (pi / 180),
    "radians": lambda x: x * (pi / 180),
    "cosm1": lambda x: -2 * _power(make("sin", 0.5 * x), as_node(2)),
    "log_expit": lambda x: -make("logaddexp", 0, -x),
    "logit": lambda p: make("log", p) - make("log1p", -p),
    "erfc": lambda x: 2 * make("ndtr", -sqrt(2) * x),
    "psi": lambda x: make("polygamma", x, detail=0),
    "loggamma": lambda x: where(x < 0, np.nan, make("gammaln", x)),
    "exprel": lambda x: where(equal(x, 0), 1, make("expm1", x) / x),
    "entr": lambda x: where(x < 0, -inf, -make("xlogy", x, x)),
    "binom": lambda n, k: (
        make("binom", n, k) if not (n.parameters or k.parameters) else _binom(n, k)
    ),
    "rgamma": lambda x: 1 / make("gamma", x),
    "boxcox": lambda x, power: _boxcox(make("log", x), power),
    "boxcox1p": lambda x, power: _boxcox(make("log1p", x), power),
    "powm1": lambda x, y: make("expm1", make("xlogy", y, x)),
    "chdtrc": lambda df, x: make("gammaincc", 0.5 * df, 0.5 * x),
    "chdtr": lambda df, x: make("gammainc", 0.5 * df, 0.5 * x),
    "chdtri": lambda df, q: 2 * make("gammainccinv", 0.5 * df, q),
    "erfcinv": lambda q: make("ndtri", 0.5 * q) / -sqrt(2),
    "pdtr": lambda k, rate: make("gammaincc", make("floor", k) + 1, rate),
    "pdtrc": lambda k, rate: make("gammainc", make("floor", k) + 1, rate),
    "inv_boxcox": lambda y, power: make("exp", _inverse_boxcox(y, power)),
    "inv_boxcox1p": lambda y, power: make("expm1", _inverse_boxcox(y, power)),
    "betaincc": lambda a, b, x: make("betainc", b, a, 1 - x),
    "fdtr": lambda m, n, x: make("betainc", 0.5 * m, 0.5 * n, m * x / (m * x + n)),
    "fdtrc": lambda m, n, x: make("betainc", 0.5 * n, 0.5 * m, n / (m * x + n)),
    # Those that only `scipy.stats` calls, with arguments inside the support.
    "_beta_pdf": lambda x, a, b: beta_density(a, b, x),
    "_beta_ppf": lambda q, a, b: make("betaincinv", a, b, q),
    "_binom_pmf": lambda k, n, p: _trials(k, n - k, p, _log_binom(n, k)),
    "_binom_cdf": lambda k, n, p: make("betainc", n - k, k + 1, 1 - p),
    "_binom_sf": lambda k, n, p: make("betainc", k + 1, n - k, p),
    "_nbinom_pmf": lambda k, n, p: _trials(n, k, p, -make("betaln", n, k + 1) - make("log", n + k)),
    "_nbinom_cdf": lambda k, n, p: make("betainc", n, k + 1, p),
    "_nbinom_sf": lambda k, n, p: make("betainc", k + 1, n, 1 - p),
}
ON_BOOLEANS = {
    "add": "logical_or",
    "multiply": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_and": "logical_and",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}


def on_nodes(ufunc: np.ufunc, boolean: bool) -> Callable[..., Node]:
    """The ufunc as a function of nodes. `boolean` tells whether its result is of that type."""
    name = ON_BOOLEANS.get(ufunc.__name__, ufunc.__name__) if boolean else ufunc.__name__
    if name in IN_OTHER_TERMS:
        return IN_OTHER_TERMS[name]
    if name not in (*NATIVE, *FORMULAS, *C_NAMES):
        if numpy_function(name) is None:
            raise Untraceable(f"`{name}` is not among the functions that can be compiled")
        scipy_address(name, ufunc.nin)
    return partial(make, name)
