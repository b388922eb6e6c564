"""Normal draws by inversion, which when compiled takes half the time of NumPy's ziggurat."""

from functools import cache, reduce
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.compiler.kernel import Kernel
from simstudy.compiler.plan import Plan
from simstudy.compiler.tracing import followed_term, trace
from simstudy.native.linking import CAN_COMPILE
from simstudy.numerics.space import Space

# Wichura's algorithm AS 241: a numerator and a denominator for each range, highest power first.
CENTRE = (
    (
        2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
        13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665,
    ),
    (
        5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
        5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0,
    ),
)  # fmt: skip
TAIL = (
    (
        0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
        3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835,
    ),
    (
        1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
        0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0,
    ),
)  # fmt: skip
FAR_TAIL = (
    (
        2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
        0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103,
    ),
    (
        2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05,
        0.0007868691311456133, 0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0,
    ),
)  # fmt: skip


def standard_normals(rng: np.random.Generator, size: tuple[int, ...]) -> Array:
    uniform = Named(u=rng.random(size).reshape(1, -1))
    draws = _kernel()(uniform, np.empty((1, 0))) if CAN_COMPILE else normal_quantile(uniform.u)
    return np.reshape(draws, size)


def normal_quantile(u: Array) -> Array:
    """At the middle of each step of 2⁻⁵³, so that a draw of 0 is finite too."""
    q = u - 0.5 + 2.0**-54
    r = np.sqrt(-np.log(0.5 - np.abs(q)))
    ranges = ((CENTRE, 0.180625 - q * q), (TAIL, r - 1.6), (FAR_TAIL, r - 5))
    is_central = np.abs(q) <= 0.425

    def polynomial(side: int) -> Array:
        centre, tail, far = (_polynomial(own[side], x) for own, x in ranges)
        return np.asarray(np.where(is_central, centre, np.where(r <= 5, tail, far)))

    return np.asarray(np.where(is_central, q, np.sign(q)) * polynomial(0) / polynomial(1))


def _polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    return reduce(lambda total, coefficient: total * x + coefficient, coefficients)


@cache
def _kernel() -> Kernel:
    layout = (("u", "d", ()),)
    term = trace(lambda data, _: followed_term(normal_quantile(data.u)), layout, Space({}, {}))
    return Kernel(Plan([term], layout, summed=False))
