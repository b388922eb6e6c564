"""Finds kinks, jumps and moving edges of a density, from what small moves do to many draws."""

from enum import Enum

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.core import Likelihood

TYPICAL_CHANGE = 0.02  # of an observation's log density, in the first move
SUSPECTS = 9
FIRST_ZOOMS, MEASURED_ZOOMS = 4, 6


class Roughness(Enum):
    """Each with a sentence that the parameter's name completes."""

    SMOOTH = ""
    KINK = "The density has a kink in {}."
    JUMP = "The density has a jump or a sharp cusp that moves with {}."
    MOVING_EDGE = "The support of the data depends on {}."


def roughness(likelihood: Likelihood, data: Named, u: Array, j: int) -> Roughness:
    """Along coordinate j at the point u (1, p), for one long data set."""
    space, axis = likelihood.space, np.eye(u.shape[1])[j]

    def at(shift: float) -> Array:
        return np.asarray(likelihood.logpdf(data, space.constrain(u + shift * axis))[0])

    centre, step, longest = at(0), 1e-3, 0.3 if space.bounded[j] else np.inf
    for _ in range(12):
        up, down, tried = at(step) - centre, at(-step) - centre, step
        change = np.nan_to_num(np.abs([up, down]), nan=np.inf, posinf=np.inf)
        factor = np.clip(TYPICAL_CHANGE / np.minimum(change, 1).mean(), 1e-3, 1e3)
        if 0.5 < factor < 2 or step == longest:
            break
        step = min(step * factor, longest)
    lost = np.isinf(change).mean(axis=1)
    if lost.any():
        return Roughness.MOVING_EDGE if ((lost > 0) & (lost < 1)).any() else Roughness.SMOOTH

    # A smooth function's second difference falls 16-fold with a quarter of the step.
    wide, near = up + down, at(tried / 4) + at(-tried / 4) - 2 * centre
    excess = np.abs(wide - 16 * near) - 0.2 * (np.abs(wide) + np.median(np.abs(wide))) - 1e-7
    suspects = np.argsort(-excess)[:SUSPECTS]
    if not len(suspects := suspects[excess[suspects] > 0]):
        return Roughness.SMOOTH
    alone = Named(**{name: array[0, suspects, None] for name, array in vars(data).items()})
    power = np.median(_powers(likelihood, alone, u, tried * axis))
    # The information of a cusp like |x|^power is finite only past ½.
    return Roughness.JUMP if power < 0.55 else Roughness.KINK if power < 1.7 else Roughness.SMOOTH


def _powers(likelihood: Likelihood, alone: Named, u: Array, move: Array) -> Array:
    """Zoom in on where each observation's log density bends most, and see how the bend shrinks.

    It goes as the width to the power 2 if the density is smooth, 1 at a kink, and 0 at a jump.
    """
    rows, objective = np.arange(len(next(iter(vars(alone).values())))), likelihood.objective(alone)
    middle, bends, lowest = np.zeros(len(rows)), [], []
    for zoom in range(1 + FIRST_ZOOMS + MEASURED_ZOOMS):
        places = middle + np.linspace(-1, 1, 5)[:, None] / 2**zoom
        values = np.array([objective(rows, u + place[:, None] * move) for place in places])
        second = np.abs(np.diff(values, 2, axis=0))
        middle = places[1 + second.argmax(axis=0), rows]
        bends.append(second.max(axis=0))
        lowest.append(values.min(axis=0))
    power = np.log2(bends[FIRST_ZOOMS] / bends[-1]) / MEASURED_ZOOMS
    # Where a density falls to 0 its logarithm has a pole, but draws hardly come there.
    power = np.where(lowest[-1] < lowest[FIRST_ZOOMS] - 1, 1, power)
    return np.where(bends[-1] > 1e-12 * (1 + np.abs(lowest[-1])), power, 2)
