"""Finds exchanges of parameters that leave every law as it is, as of a mixture's components."""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations, islice

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.domains import Simplex
from simstudy.numerics.linalg import dot
from simstudy.numerics.space import Space

MOST_MOVES = 4  # in one exchange: weights, locations, scales and shapes
MOST_TRIED = 4000
OBSERVATIONS = 8


def symmetries(likelihood: Likelihood, data: Named, theta: Array) -> Array:
    """(K, p + 1, p + 1): affine maps of (theta, 1), tried near theta (p,) on a few observations."""
    space = likelihood.space
    maps = exchanges(space, MOST_TRIED)
    if not len(maps):
        return maps
    # Theta itself may be symmetric, where every exchange would pass.
    u = space.unconstrain(theta[None])
    u = np.where(np.abs(u) < space.edge, u, 0)
    size = np.where(space.bounded | (u == 0), 1, np.abs(u))
    point = space.constrain(u + 1e-3 * size * np.cos(np.arange(space.size) + 1))
    points = np.vstack([point, (maps @ np.append(point, 1))[:, :-1]])
    few = Named(
        **{k: np.repeat(a[:1, :OBSERVATIONS], len(points), axis=0) for k, a in vars(data).items()}
    )
    terms = likelihood.logpdf(few, points)
    return np.asarray(maps[np.isclose(terms[1:], terms[0], rtol=1e-9, atol=1e-9).all(axis=1)])


def exchanges(space: Space, most: int) -> Array:
    """(K, p + 1, p + 1): the simplest maps that might be symmetries."""
    return np.array(list(islice(_exchanges(space), most)))


def mapped(affine: Array, theta: Array) -> Array:
    return np.asarray(dot(affine[:-1, :-1], theta[:, None]) + affine[:-1, -1])


def _exchanges(space: Space) -> Iterator[Array]:
    """Sets of moves that share no parameter, the smallest sets first."""
    moves = list(_moves(space))
    for count in range(1, min(MOST_MOVES, space.size) + 1):
        for chosen in islice(combinations(moves, count), 20 * MOST_TRIED):
            touched = [j for columns, _ in chosen for j in columns]
            if len(set(touched)) == len(touched):
                yield reduce(np.matmul, (matrix for _, matrix in chosen))


def _moves(space: Space) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Two parameters of one domain swap, or one is turned round within its own. So do vectors."""
    identity = np.eye(space.size + 1)
    shares = [space.elements[k] for k, domain in space.domains.items() if type(domain) is Simplex]
    vectors = [
        tuple(map(space.names.index, names))
        for names in space.elements.values()
        if len(names) > 1 and names not in shares and set(names) <= set(space.names)
    ]

    def turned(places: tuple[int, ...]) -> Array:
        matrix = identity.copy()
        for j in places:
            # A share of a simplex swaps with the last one, which is what the others leave.
            group = next((names for names in shares if space.names[j] in names), [space.names[j]])
            matrix[j, :-1] = -1.0 * np.isin(space.names, group)
            matrix[j, -1] = space.low[j] + space.high[j] if space.bounded[j] else 0
        return matrix

    for groups in ([(j,) for j in range(space.size)], vectors):
        for a, b in combinations(groups, 2):
            i, j = a[0], b[0]
            if (len(a), space.low[i], space.high[i]) == (len(b), space.low[j], space.high[j]):
                matrix = identity.copy()
                matrix[[*a, *b]] = identity[[*b, *a]]
                yield a + b, matrix
                if len(a) > 1 and not space.half_line[i]:  # as sensitivities and specificities do
                    yield a + b, matrix @ turned(a + b)
        yield from ((own, turned(own)) for own in groups if not space.half_line[own[0]])
