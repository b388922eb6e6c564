"""Data and parameter values as the tools take them."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.errors import InputError, unknown_name
from simstudy.generators.pilot import observation_width, pilot
from simstudy.generators.scenario import Scenario
from simstudy.generators.streams import law_key, stream
from simstudy.numerics.domains import Interval
from simstudy.numerics.space import Space
from simstudy.settings import converted

BATCH_VALUES = 1 << 19


def sample(scenario: Scenario, n: int, replicates: int = 1, seed: int = 0) -> Named:
    """Data sets from the scenario's law: `data.y` is (replicates, n)."""
    n, replicates, seed = whole_numbers(n, replicates, seed)
    return scenario.sample(stream("sample", seed, law_key(scenario), n), (replicates, n))


def whole_numbers(n: Any, replicates: Any, seed: Any) -> tuple[int, int, int]:
    """As Python's own, which is what a stream's key holds."""
    size = Annotated[int, Interval(1, np.inf)]
    return (
        converted(n, size, "n"),
        converted(replicates, size, "replicates"),
        converted(seed, int, "seed"),
    )


def batches(
    scenario: Scenario, rng: np.random.Generator, n: int, replicates: int
) -> Iterator[Named]:
    """So many data sets, a few at a time, to bound memory."""
    size = max(1, BATCH_VALUES // (n * observation_width(scenario)))
    for start in range(0, replicates, size):
        yield scenario.sample(rng, (min(size, replicates - start), n))


def data_sets(scenario: Scenario, data: Any) -> Named:
    """What `sample` gives, or one data set: the values of y, or a mapping of arrays by name."""
    if isinstance(data, Named):
        return data
    drawn = vars(pilot(scenario, (1, 2)))
    by_name = isinstance(data, Mapping) or (hasattr(data, "keys") and np.ndim(data) != 1)
    given = data if by_name else {next(iter(drawn)): data}
    arrays = {}
    for name, like in drawn.items():
        if name not in given:
            raise InputError(f"The model needs data with the arrays {', '.join(drawn)}.")
        try:
            array = np.asarray(given[name], float)
            arrays[name] = array.reshape(1, len(array), *like.shape[2:])
        except (TypeError, ValueError):
            raise InputError(
                f"The data's {name} must hold {like[0, 0].size} number(s) for each observation."
            ) from None
        if not (array.size and np.isfinite(array).all()):
            raise InputError(f"The data's {name} is empty, or has missing values.")
    if len({array.shape[1] for array in arrays.values()}) > 1:
        raise InputError(f"The data's arrays {', '.join(drawn)} differ in length.")
    support = scenario.model.support
    if support and "y" in arrays and not support.holds(arrays["y"]).all():
        raise InputError(f"Each value of y must be {support}.")
    return Named(**arrays)


def one_data_set(scenario: Scenario, data: Any) -> Named:
    found = data_sets(scenario, data)
    if shape_of(found)[0] != 1:
        raise InputError(f"This takes one data set, not {shape_of(found)[0]}.")
    return found


def points(scenario: Scenario, values: Mapping[str, Any]) -> tuple[Array, tuple[int, ...]]:
    """(m, p) from values by parameter, and the shape that those broadcast to.

    A parameter that is not given keeps its true value.
    """
    names = scenario.space.names
    if unknown := [name for name in values if name not in names]:
        raise InputError(unknown_name("estimated parameter", unknown[0], names))
    columns = np.broadcast_arrays(
        *(np.asarray(values.get(n, t), float) for n, t in zip(names, scenario.theta, strict=True))
    )
    return np.column_stack([column.ravel() for column in columns]), columns[0].shape


def inside(space: Space, theta: Array) -> Array:
    """(m,): which points belong to the parameter space."""
    u = space.unconstrain(theta)
    on_open_edge = (np.abs(u) >= space.edge) & ~space.on_closed_edge(u)
    back = np.isclose(space.snapped(u), theta, rtol=1e-9, atol=1e-12)
    return np.asarray((back & ~on_open_edge).all(axis=1))


def point(scenario: Scenario, values: Mapping[str, float]) -> Array:
    """(p,): one point of the parameter space."""
    theta, shape = points(scenario, values)
    if shape or not inside(scenario.space, theta)[0]:
        raise InputError(f"{dict(values)} is not one point of the parameter space.")
    return np.asarray(theta[0])
