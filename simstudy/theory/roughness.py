"""Finds kinks, jumps and moving edges of a density, from what small moves do to many draws."""

from enum import Enum

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.quadrature import last_inside

TYPICAL_CHANGE = 0.02  # of an observation's log density, in the first move
SUSPECTS = 9
EDGE_REACH = 3  # in first moves: enough to meet any edge at which the density doesn't fade
CROWD = 8
FIRST_ZOOMS, MEASURED_ZOOMS = 4, 6


class Roughness(Enum):
    """Each with a sentence that the parameter's name completes."""

    SMOOTH = ""
    KINK = "The density has a kink in {}."
    JUMP = "The density has a jump or a sharp cusp that moves with {}."
    MOVING_EDGE = "The support depends on {}, and the density fades too slowly at its edge."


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
    kept = np.ones(len(centre), bool)
    for reach in (EDGE_REACH * tried, -EDGE_REACH * tried):
        lost = ~np.isfinite(at(reach))
        if lost.all():  # the parameter has left its domain, and may have met an edge on the way
            reach /= EDGE_REACH
            lost = ~np.isfinite(at(reach))
        if lost.any() and not lost.all():
            near = Named(**{name: array[:, lost] for name, array in vars(data).items()})
            if _is_abrupt(likelihood, near, u, reach * axis):
                return Roughness.MOVING_EDGE
        kept &= ~lost
    if not kept.any():
        return Roughness.SMOOTH

    # A smooth function's second difference falls 16-fold with a quarter of the step.
    wide = np.where(kept, up + down, 0)
    narrow = np.where(kept, at(tried / 4) + at(-tried / 4) - 2 * centre, 0)
    excess = np.abs(wide - 16 * narrow) - 0.2 * (np.abs(wide) + np.median(np.abs(wide))) - 1e-7
    suspects = np.argsort(-excess)[:SUSPECTS]
    if not len(suspects := suspects[excess[suspects] > 0]):
        return Roughness.SMOOTH
    alone = Named(**{name: array[0, suspects, None] for name, array in vars(data).items()})
    power = np.median(_powers(likelihood, alone, u, tried * axis))
    # The information of a cusp like |x|^power is finite only past ½.
    return Roughness.JUMP if power < 0.55 else Roughness.KINK if power < 1.7 else Roughness.SMOOTH


def _is_abrupt(likelihood: Likelihood, near: Named, u: Array, move: Array) -> bool:
    """Whether the edge that the move takes past these observations breaks the theorem.

    It doesn't if the density falls faster than the distance to it (Smith, 1985).
    """

    def at(share: float) -> Array:
        return np.asarray(likelihood.logpdf(near, likelihood.space.constrain(u + share * move))[0])

    edge = last_inside(lambda share: bool(np.isfinite(at(share)).all()), 0, 1)
    if edge < 1e-9:  # an atom sits on it
        return True
    # A crowd right behind the first shows a gap between the draws and the edge.
    if (~np.isfinite(at(1.2 * edge))).sum() >= CROWD:
        return False
    first = np.isfinite(at(edge * (1 + 1e-6))).argmin()
    start, nearer, nearest = (at(edge * (1 - rest))[first] for rest in (1, 2**-8, 2**-12))
    underflows = nearest < -100 and nearest < start - 50
    return not (underflows or (nearer - nearest) / np.log(2**4) > 1.01)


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
