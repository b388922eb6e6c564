"""Special functions that keep their accuracy where the plain formula fails."""

import numpy as np
from scipy.special import erfcx, gammaln, hyp0f1, ive

from simstudy.arrays import Array

LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))


def log_normal_density(z: Array) -> Array:
    return -0.5 * z * z - LOG_ROOT_TWO_PI


def normal_hazard(z: Array) -> Array:
    """φ(z) / (1 − Φ(z)), the mean of a standard normal above z."""
    hazard: Array = np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2))
    return hazard


def log_factorial(counts: Array) -> Array:
    """log(k!), from a table where that is quicker."""
    if counts.dtype.kind == "i" and counts.size and 0 <= counts.min() <= counts.max() < counts.size:
        return gammaln(np.arange(counts.max() + 1) + 1.0).take(counts)
    return gammaln(counts + 1.0)


def log_hyp0f1(b: float, z: Array) -> Array:
    """log ₀F₁(; b; z) for z ≥ 0, by way of the Bessel function I of order b − 1."""
    order, x = b - 1, 2 * np.sqrt(z)
    if order < 50:
        large = gammaln(b) - order * np.log(x / 2) + np.log(ive(order, x)) + x
        return np.where(x < 50, np.log(hyp0f1(b, np.minimum(z, 625))), large)

    # Debye's expansion for a large order (DLMF 10.41), less its value at z = 0.
    def series(t: Array | float) -> Array:
        first = (3 * t - 5 * t**3) / 24
        second = (81 * t**2 - 462 * t**4 + 385 * t**6) / 1152
        third = (30375 * t**3 - 369603 * t**5 + 765765 * t**7 - 425425 * t**9) / 414720
        return np.asarray(np.log1p((first + (second + third / order) / order) / order))

    squared = (x / order) ** 2
    excess = squared / (1 + np.sqrt(1 + squared))
    leading: Array = order * (excess - np.log1p(excess / 2)) - np.log1p(excess) / 2
    return np.asarray(leading + series(1 / (1 + excess)) - series(1.0))


def normal_nodes(centre: Array | float = 0, width: Array | float = 1) -> tuple[Array, Array]:
    """Nodes and weights for an expectation over N(0, 1), closest within `width` of `centre`."""
    low, high = (np.arcsinh((end - centre) / width) for end in (-9, 9))
    stretched = low + (high - low) * np.linspace(0, 1, 721)
    nodes = centre + width * np.sinh(stretched)
    weights = np.exp(log_normal_density(nodes)) * np.cosh(stretched)
    return nodes, weights / weights.sum(axis=-1, keepdims=True)
