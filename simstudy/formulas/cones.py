"""Directions in which a likelihood rises for ever, as under separation.

Each column d of a matrix asks that v·d ≥ 0. Is there a v that meets them all, and some strictly?
"""

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.basis import basis_of
from simstudy.numerics.linalg import product

CLEAR = 1e-4  # a margin that a direction surely widens, in units of the linear predictor


def diverging(demands: Array, guess: Array) -> Array:
    """(R, p): the coefficients that such directions move. All false where there is none.

    `demands` is (R, p, m). `guess` (R, p) is a late step of Newton's method. It usually proves the
    answer at once, and a linear programme settles the rest.
    """
    margins = product(guess[:, None], demands)[:, 0]
    strict = margins > CLEAR
    whole, rest = basis_of(demands), basis_of(demands * ~strict[:, None])
    # The direction nearest to the guess that leaves the other margins at 0 exactly.
    free = basis_of(product(rest.null, demands) * strict[:, None]).vectors
    widened = product(np.vecdot(free, margins[:, None])[:, None], free)[:, 0]
    is_proved = strict.any(axis=1) & (widened >= margins / 2).all(axis=1, where=strict)
    is_proved &= (margins > -CLEAR).all(axis=1)  # else the guess has not settled
    if len(rows := np.flatnonzero(~is_proved)):
        strict[rows] = [_strict(whole.vectors[row]) for row in rows]
        rest = basis_of(demands * ~strict[:, None])
    lost = whole.estimable & ~rest.estimable
    # Where only a combination of repeated columns diverges, they are all named.
    unnamed = (rest.rank < whole.rank) & ~lost.any(axis=1)
    return np.asarray(lost | (unnamed[:, None] & ~whole.estimable))


def _strict(demands: Array) -> Array:
    """(m,): every demand that some direction meets strictly."""
    from scipy.optimize import linprog  # slow to import, and seldom needed

    lengths = np.linalg.norm(demands, axis=0)
    units = (demands / np.where(lengths > 1e-12, lengths, np.inf)).T
    strict, distinct = np.zeros(len(units), bool), np.unique(units, axis=0)
    while True:
        gain = units[~strict].sum(axis=0)
        best = linprog(-gain, -distinct, np.zeros(len(distinct)), bounds=(-1, 1)).x
        if best is None or not (found := ~strict & (units @ best > 1e-6)).any():
            return strict
        strict |= found
