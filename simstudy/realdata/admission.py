"""Whether the model could have drawn these data. If not, the error names the row."""

import numpy as np

from simstudy.arrays import Array, Named, widest_like
from simstudy.errors import InputError
from simstudy.generators.pilot import pilot
from simstudy.likelihood.starts import starts
from simstudy.numerics.domains import Interval
from simstudy.phrases import counted, listed
from simstudy.realdata.examination import Examination, as_in_a_worker
from simstudy.realdata.observations import SHORT_KEYS
from simstudy.realdata.subject import Subject

DRAWS = 1 << 15
SURELY_SEEN = 30  # a stretch that expects so many draws is never left empty by chance


def admit(subject: Subject) -> Named:
    """The observations as a batch of one, in the shapes and types that the model draws."""
    observations, scenario, name = subject.observations, subject.cell.scenario, subject.model_name
    drawn = vars(pilot(scenario, (1, 1000)))
    given = {**{k: np.empty((observations.n, 0)) for k in drawn}, **observations.arrays}
    if problems := [
        p for role, array in given.items() if (p := _misfit(subject, role, array, drawn))
    ]:
        raise InputError(*problems)

    for role, like in drawn.items():
        if like.dtype.kind != "f" or not np.isinf(like).any():
            problem = f"but model={name} draws no infinite values"
            observations.refuse(role, np.isinf(given[role]), problem)
    if "event" in given:
        event = given["event"]
        observations.refuse("event", (event != 0) & (event != 1), event_advice(event))
    support = scenario.model.support
    if support is None and "y" in drawn and (drawn["y"] % 1 == 0).all():
        support = Interval(-np.inf, np.inf, whole=True)
    if observations.cells:
        _check_cells(observations.cells, support, name)
    if support and "y" in given:
        observations.refuse("y", ~support.holds(given["y"]), f"but model={name} needs {support}")

    data = {}
    for role, like in drawn.items():
        array = given[role].reshape(1, observations.n, *like.shape[2:])
        kind = {"i": int, "u": int, "b": bool}.get(like.dtype.kind, float)
        with np.errstate(invalid="ignore"):
            data[role] = array.astype(kind) if (array.astype(kind) == array).all() else array
    return Named(**data)


def refuse_impossible(subject: Subject, found: Examination) -> None:
    """For a model that declares no support: what its density or its sampler rules out."""
    scenario, name = subject.cell.scenario, subject.model_name
    if scenario.model.support or np.ndim(vars(found.data).get("y", ())) != 2:
        return
    problem = f"which lies outside the support of model={name}"
    with as_in_a_worker():
        if found.theta is not None and np.isfinite(found.loglik):
            if len(vars(found.data)) == 1:
                subject.observations.refuse("y", _never_drawn(found, found.theta), problem)
        elif not found.message:
            likelihood = found.likelihood
            tried = likelihood.space.constrain(starts(likelihood, found.data, 5)[:, 0])
            points = [scenario.theta, *tried[int(likelihood.fixed_support) :]]
            terms = [likelihood.logpdf(found.data, point[None]) for point in points]
            subject.observations.refuse("y", np.asarray(~np.isfinite(terms).any(0)), problem)


def _never_drawn(found: Examination, theta: Array) -> Array:
    """A formula such as log(rate) − rate·y gives a number even for a negative y.

    Such a value lies past all draws, although by its density many should have come that far.
    """
    y = found.data.y.astype(float)
    draws = pilot(found.cell.scenario.at(theta), (1, DRAWS)).y
    nearest = np.clip(y, draws.min(), draws.max())
    heights = [
        found.likelihood.logpdf(Named(y=widest_like(point, found.data.y)), theta[None])
        for point in (y, nearest, (y + nearest) / 2)
    ]
    return np.asarray(DRAWS * np.abs(y - nearest) * np.exp(np.min(heights, axis=0)) > SURELY_SEEN)


def _misfit(subject: Subject, role: str, array: Array, drawn: dict[str, Array]) -> str:
    model, key = f"model={subject.model_name}", _key(role)
    if role not in drawn:
        return f"{model} has no use for {key}. It takes {listed(map(_key, drawn))}."
    needed, width = drawn[role][0, 0].size, array.shape[1]
    if needed == width:
        return ""
    if not width:
        meaning = ": 1 where y was seen, and 0 where it is censored" if role == "event" else ""
        return f"{model} needs {counted(needed, 'column')} in {key}{meaning}."
    return (
        f"{key} has {counted(width, 'column')}, but with its present settings and parameters "
        f"{model} takes {needed}."
    )


def _key(role: str) -> str:
    return f"{role}=" if role in SHORT_KEYS else f"columns.{role}="


def event_advice(event: Array) -> str:
    advice = "but event= must be 1 where y was seen and 0 where it is censored"
    if set(np.unique(event)) <= {1, 2}:
        advice += ". The column is coded 1 and 2, and which of them means seen varies: recode it"
    return advice


def _check_cells(cells: int, support: Interval | None, name: str) -> None:
    if not (support and support.whole):
        raise InputError(f"counts= counts the values 0, 1, 2, …, and model={name} draws others.")
    if np.isfinite(support.high) and cells != support.high + 1:
        raise InputError(
            f"counts= has {counted(cells, 'count')}, but model={name} needs {support.high + 1:g}: "
            f"one for each value from 0 to {support.high:g}."
        )
