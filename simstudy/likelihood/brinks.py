"""Finds the closed edges next to which a density is lost in rounding.

A negative binomial written in its dispersion α is exact at 0 and at 10⁻⁵, and noise at 10⁻¹⁵.
"""

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.chunks import in_chunks
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.domains import Simplex
from simstudy.numerics.space import Brink

DEPTHS = np.arange(0.0, 60)  # towards the edge, in logs or logits
SETTLED, ASTRAY = 1e-4, 1e-2  # changes in the log density of an observation


def brinks(likelihood: Likelihood, data: Named, theta: Array) -> list[Brink]:
    """As one data set shows them, on the way from theta (p,) to each closed edge."""
    space = likelihood.space
    shares = [space.elements[k] for k, domain in space.domains.items() if type(domain) is Simplex]
    u = space.unconstrain(theta[None])[0]
    u = np.where(np.abs(u) < space.edge, u, 0)
    with np.errstate(all="ignore"):
        return [
            brink
            for side, closed in ((-1, space.closed_below), (1, space.closed_above))
            for j in np.flatnonzero(closed).tolist()
            if not any(space.names[j] in names for names in shares)
            and (brink := _brink(likelihood, data, u, j, side))
        ]


def _brink(likelihood: Likelihood, data: Named, u: Array, j: int, side: int) -> Brink | None:
    """Most observations' log densities first settle on their limits, and then leave them again."""
    space = likelihood.space
    # From the middle of an interval, and from well inside a half-line, so that the settling shows.
    begin = 0 if space.closed_above[j] else max(u[j], 0)
    u = np.where(np.arange(space.size) == j, begin, u)
    places = np.append(space.clip(u + side * DEPTHS[:, None])[:, j], side * space.edge[j])
    points = np.tile(u, (len(places) + 1, 1))
    points[:, j] = [*places, side * np.inf]
    rows = np.zeros(len(points), int)
    (terms,) = in_chunks(
        lambda data, named: [likelihood.model.logpdf(data, named)],
        data,
        space.named(space.constrain(points)),
        rows,
    )
    changes = np.nan_to_num(np.abs(np.diff(terms[:-1], axis=0)), nan=np.inf, posinf=np.inf)
    typical = np.median(changes, axis=1)
    turns = np.flatnonzero((typical[:-1] < SETTLED) & (typical[1:] > 0.7 * typical[:-1]))
    # On a plateau far from the edge the changes are small too, but they have not been fading.
    ratios = typical[1:] / typical[:-1]
    fading = np.convolve((ratios > 0.1) & (ratios < 0.5), np.ones(3))[: len(ratios)] == 3
    if not len(turns := turns[np.cumsum(fading)[turns] > 0]):
        return None
    turn = turns[0]  # from here on the noise is as large as what is left of the slope

    def strays(values: Array) -> Array:
        return np.asarray((~(np.abs(values - terms[turn]) < ASTRAY)).mean(axis=-1) > 0.5)

    if not strays(terms[turn:-1]).any():
        return None
    # Where the edge itself has no value, a point that is still free of noise stands in for it.
    clean = float(places[max(turn - 4, 0)])
    if strays(terms[-1]):
        return Brink(space.names[j], side, clean, clean)
    return Brink(space.names[j], side, float(places[max(turn - 2, 0)]), side * np.inf)
