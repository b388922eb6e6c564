"""Student's t for many degrees of freedom at once: as exact as SciPy's, and far quicker."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate, chebval
from scipy import special

from simstudy.arrays import Array
from simstudy.native.loops import compiled

AS_NORMAL = 1e30  # degrees of freedom
SHIFT = 8  # of df/2, after which the expansion holds for any t and df
COUNTDOWN = tuple(range(SHIFT - 1, 0, -1))
# (sinh(w/2) / (w/2))^(−1/2) in powers of w², after the leading 1.
SERIES = (
    *(-0.020833333333333332, 0.000390625, -7.879670965608466e-06),
    *(1.6967665791721782e-07, -3.805064191721906e-09, 8.748377596315407e-11),
    *(-2.044523359411974e-12, 4.833351797967704e-14, -1.152434101767386e-15),
    *(2.76605204359937e-17, -6.67428195089166e-19, 1.61745507718158e-20),
)
FEWEST_INTERPOLATED = 2.0  # degrees of freedom
DEGREE = 32  # of the interpolating polynomials
DEGREES = tuple(range(DEGREE, 0, -1))  # a loop over a tuple is unrolled, and so vectorised
BEND = 3.75  # with it Shepherd and Laframboise (1981) map a half-line to (−1, 1)


def two_tails(t: Array, df: Array | float) -> Array:
    """P(|T| > |t|), to a relative error that is only that of rounding t."""
    shape = np.broadcast_shapes(np.shape(t), np.shape(df))
    halves, tails = np.empty(shape), np.empty(shape)
    halves[...] = np.where(np.greater(df, 0), np.minimum(df, AS_NORMAL) / 2, np.nan)
    with np.errstate(all="ignore"):
        ratio, half = np.ravel(np.square(t) / (2 * halves)), halves.ravel()
        w = np.log1p(ratio)
        _incomplete_beta(half, ratio, w, np.exp(-half * w), _scaled_erfc(), tails.ravel())
    return tails


@compiled
def _incomplete_beta(
    half: Array, ratio: Array, w: Array, power: Array, erfc: Array, out: Array
) -> None:
    """I_x(a, ½) for a = `half` and x = 1 / (1 + `ratio`) = exp(−w), given `power` = x^a.

    It is SHIFT terms of the power series, and then I_x(a + SHIFT, ½) by its expansion in incomplete
    gamma functions (DiDonato and Morris, 1992).
    """
    for i in range(len(out)):
        a, x, gap = half[i], 1 / (1 + ratio[i]), min(w[i], 100.0)
        rate = a + (SHIFT - 0.25)
        z, shrink = rate * gap, 1 / (rate * rate)
        root = np.sqrt(z)
        gamma = partial = _chebyshev(erfc, (root - BEND) / (root + BEND)) / (1 + 2 * root)
        complete = whole = 1.0
        edge, order = root / np.sqrt(np.pi), 0.5
        for coefficient in SERIES:
            gamma = (order * (order + 1) * gamma + (z + order + 1) * edge) * shrink
            complete = order * (order + 1) * complete * shrink
            partial += coefficient * gamma
            whole += coefficient * complete
            edge, order = edge * gap * gap, order + 2
        term = series = np.sqrt(rate / np.pi) / (rate - 0.25)
        decay = np.sqrt(x * np.sqrt(x))
        for j in COUNTDOWN:
            term *= (a + j) / (a + j - 0.5)
            series, decay = series * x + term, decay * x
        tails = power[i] * (decay * partial + series / np.sqrt(1 + 1 / ratio[i])) / whole
        out[i] = 1.0 if z == 0 else min(tails, 1.0)


def quantile(share: float, df: Array | float) -> Array:
    """For a share above ½. Its logarithm is all but a polynomial in 1 / df."""
    every = np.ravel(df).astype(float)
    found = np.empty(len(every))
    _interpolate(_log_quantiles(share), every, found)
    few = np.flatnonzero(every < FEWEST_INTERPOLATED)
    found[few] = 0
    np.exp(found, out=found)
    found[few] = special.stdtrit(every[few], share)
    return found.reshape(np.shape(df))


@cache
def _log_quantiles(share: float) -> Array:
    def at(x: Array) -> Array:
        return np.asarray(np.log(-special.stdtrit(2 * FEWEST_INTERPOLATED / (x + 1), 1 - share)))

    return _interpolant(at)


@cache
def _scaled_erfc() -> Array:
    def at(x: Array) -> Array:
        root = BEND * (1 + x) / (1 - x)
        return np.asarray((1 + 2 * root) * special.erfcx(root))

    return _interpolant(at)


def _interpolant(function: Callable[[Array], Array]) -> Array:
    fit: Callable[..., Array] = chebinterpolate
    rough = fit(function, DEGREE)  # whose rounding errors a second go takes away
    return np.asarray(rough + fit(lambda x: function(x) - chebval(x, rough), DEGREE))


@compiled
def _interpolate(coefficients: Array, df: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = _chebyshev(coefficients, 2 * FEWEST_INTERPOLATED / df[i] - 1)


def _chebyshev(coefficients: Array, x: float) -> float:
    last = before = 0.0
    for k in DEGREES:
        last, before = coefficients[k] - before + 2 * x * last, last
    return float(coefficients[0] - before + x * last)
