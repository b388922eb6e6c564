"""How the parameters follow a change of the data's unit or zero, as `logpdf` itself shows.

Where a model is closed under such a change, the slope of each term along it is one and the same
combination of the term's scores. Least squares on made-up data finds that combination.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.compiler.plan import Layout
from simstudy.compiler.program import Program
from simstudy.numerics.space import Space

TRIALS, SPARE = 200, 10  # observations beyond the unknowns: made up, and of those possible
STEP, TOLERANCE, HUGE = 1e-5, 1e-6, 1e6


class Units(NamedTuple):
    """How each coordinate of u follows an array, near u = 0. Each is (p,)."""

    powers: Array  # what it gains for each log of a factor
    shifts: Array  # what it gains for each unit that is added
    is_free: Array  # a factor is made up for, and without its help


@np.errstate(all="ignore")
def units_of(program: Program, layout: Layout, space: Space) -> Mapping[str, Units]:
    """For those arrays with one real number in an observation that some parameter follows."""
    reals = [name for name, dtype, axes in layout if dtype == "d" and not axes]
    if not (reals and space.size):
        return {}
    rng = np.random.default_rng(0)
    count = TRIALS + space.size + len(layout)
    arrays = {name: _made_up(rng, count, dtype, axes) for name, dtype, axes in layout}
    u = 0.03 * np.cos(np.arange(space.size) + 0.5)

    def terms(u: Array, **changed: Array) -> Array:
        return program.value(Named(**arrays | changed), space.constrain(u[None]))

    def along(name: str, way: Array | float) -> Array:
        up, down = (terms(u, **{name: arrays[name] + step * way}) for step in (STEP, -STEP))
        return np.asarray((up - down) / (2 * STEP))

    scores = [(terms(u + move) - terms(u - move)) / (2 * STEP) for move in STEP * np.eye(len(u))]
    columns = {name: own[:, 0] for name, own in arrays.items() if own.ndim == 2}
    found = {}
    for name in reals:
        # A change of unit also adds its logarithm to each term that is a density.
        others = [np.ones(count), *(own for other, own in columns.items() if other != name)]
        gains = _undoing(along(name, arrays[name]), scores, others)
        # What is left in the second decimal belongs to the trial point.
        powers, shifts = gains.round(1), _undoing(along(name, 1), scores, []).round(1)
        shifts *= not shifts[space.bounded].any()  # a logarithm can follow only a little way
        if powers.any() or shifts.any():
            found[name] = Units(powers, shifts, (np.abs(gains) < 1e-4) & powers.any())
    return found


def _made_up(rng: np.random.Generator, count: int, dtype: str, axes: tuple[int, ...]) -> Array:
    """(count, 1, …). A matrix begins with an intercept's column."""
    shape = (count, 1, *axes)
    if dtype == "d":
        array: Array = rng.uniform(0.3, 3, shape) * rng.choice([1, 1, 1, -1], shape)
    else:
        array = rng.choice([0, 0, 1, 1, 2, 3, 5], shape)
    if axes:
        array[..., :1] = 1
    return array.astype(dtype)


def _undoing(slope: Array, scores: list[Array], others: list[Array]) -> Array:
    """The weights of the scores that cancel this slope, or zeros if none do."""
    design = np.column_stack([*scores, *others])
    is_known = (np.abs(np.column_stack([design, slope])) < HUGE).all(axis=1)
    if is_known.sum() >= design.shape[1] + SPARE:
        design, slope = design[is_known], slope[is_known]
        weights = np.linalg.lstsq(design, -slope, rcond=1e-8)[0]
        if np.abs(design @ weights + slope).max() < TOLERANCE * np.abs(slope).max():
            return np.asarray(weights[: len(scores)])
    return np.zeros(len(scores))
