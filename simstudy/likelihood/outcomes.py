"""What an observation could have been, given its covariates: found once for each model."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import finalize

import numpy as np

from simstudy.arrays import Array, Named, by_name, shape_of, take, widest_like
from simstudy.compiler.plan import layout_of
from simstudy.errors import NotApplicable
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.starts import observation_scale, starts
from simstudy.numerics.domains import Interval, Real

PILOT = 2000  # draws at each trial point
TRIAL_POINTS = (0.0, 0.6, -0.6)  # of every coordinate of u, with alternating signs
MOST_ATOMS = 4
LONGEST_TABLE = 2048  # as the widest lattice
EVENT, WEIGHTS = "event", "weights"

_found: dict[int, dict[Any, "Outcomes"]] = {}  # by a model's identity, as it need not be hashable


@dataclass(frozen=True)
class Support(Interval):
    atoms: Sequence[float] = field(default=(), kw_only=True)  # values with a probability


@dataclass(frozen=True)
class Outcomes:
    responses: Sequence[str]  # the arrays that the model describes; the others are covariates
    covariates: Sequence[str]
    supports: Sequence[Support]  # of a lone scalar response, the likeliest first; else empty
    can_draw: bool  # given the covariates
    weighted: bool = False  # the array WEIGHTS multiplies each term
    canonical: bool = False  # the Hessian is the same whatever the responses
    takes_floats: bool = False  # even for counts, as it indexes no table with them
    obstacle: str = ""  # why no expectation can be taken


def irregularity(likelihood: Likelihood) -> str:
    """Why the expansions behind corrections fail for this likelihood, if they do."""
    if not likelihood.smooth:
        return "the density is not smooth in its parameters"
    if not likelihood.fixed_support:
        return "the support moves with a parameter"
    if likelihood.model.no_law or likelihood.model.offers("without_nuisance"):
        return "the usual normal law doesn't hold for this model, even for large n"
    return ""


def outcomes_of(likelihood: Likelihood, data: Named) -> Outcomes:
    """The same for all data with arrays like these."""
    model, space = likelihood.model, likelihood.space
    if id(model) not in _found:
        _found[id(model)] = {}
        finalize(model, _found.pop, id(model), None)
    known, key = _found[id(model)], (layout_of(data), *space.names, *space.known.values())
    if key not in known:
        with np.errstate(all="ignore"):
            first = centred(likelihood, take(data, slice(1))).data
            known[key] = _with_the_density(likelihood, first, _from_draws(likelihood, first))
    return known[key]


def require_expectations(likelihood: Likelihood, data: Named, purpose: str) -> Outcomes:
    if reason := irregularity(likelihood) or outcomes_of(likelihood, data).obstacle:
        raise NotApplicable(f"{purpose} doesn't apply here: {reason}.")
    return outcomes_of(likelihood, data)


def draws(
    likelihood: Likelihood, theta: Array, covariates: Mapping[str, Array], count: int
) -> dict[str, Array]:
    """`count` draws for each of n rows of covariates, as (count, n); (count, 1) without any.

    The random numbers are always the same.
    """
    model, rng = likelihood.model, np.random.Generator(np.random.SFC64(0))
    named = likelihood.space.single(theta)
    if covariates:
        design = {name: np.repeat(array[None], count, 0) for name, array in covariates.items()}
        return by_name(model.sample_given(rng, named, Named(**design)))
    drawn = by_name(model.sample(rng, named, (1, count)))
    return {name: array.swapaxes(0, 1) for name, array in drawn.items()}


def _pilots(likelihood: Likelihood, covariates: Mapping[str, Array]) -> list[dict[str, Array]]:
    """Draws at made-up values, from the same random numbers. A sampler may refuse some."""
    space, pilots = likelihood.space, []
    count = PILOT // len(next(iter(covariates.values()), [0])) + 1
    for theta in space.constrain(np.outer(TRIAL_POINTS, (-1.0) ** np.arange(space.size))):
        with suppress(Exception):
            pilots.append(draws(likelihood, theta, covariates, count))
    return pilots


def _from_draws(likelihood: Likelihood, data: Named) -> Outcomes:
    model, arrays = likelihood.model, vars(data)
    given = {name: array[0] for name, array in arrays.items() if name in model.design}
    at_design = _pilots(likelihood, given) if given and model.offers("sample_given") else []
    pilots = _pilots(likelihood, {}) or at_design
    covariates = list(given)
    if not model.design and len(arrays) > 1 and len(pilots) > 1:
        # What a sampler draws in the same way whatever the parameters is a covariate.
        steady = [
            name
            for name in pilots[0]
            if all(np.array_equal(pilots[0][name], other[name]) for other in pilots[1:])
        ]
        covariates = [name for name in arrays if name in steady and name not in ("y", EVENT)]
    responses = [name for name in arrays if name not in covariates]
    can_draw = not covariates or (bool(given) and model.offers("sample_given"))
    can_draw &= all(name in pilot for pilot in at_design or pilots for name in responses)
    if len(responses) == 1 and arrays[responses[0]].ndim == 2:
        drawn = [pilot[responses[0]].ravel() for pilot in pilots if responses[0] in pilot]
        return Outcomes(responses, covariates, _supports(model.support, drawn), can_draw)
    obstacle = (
        f"the model can't draw {' and '.join(responses)} at the data's own covariates. Give it "
        "`design` and `sample_given`"
    )
    if EVENT in responses and (model.offers("sample_given") or not covariates):
        obstacle = "the law of the censoring is not known"
    return Outcomes(responses, covariates, (), can_draw, obstacle="" if can_draw else obstacle)


def _supports(declared: Interval | None, drawn: Sequence[Array]) -> list[Support]:
    """Guesses will do, as every rule on them is checked when it is used."""
    y = np.concatenate([[], *drawn])
    y, widest = y[np.isfinite(y)], declared or Real()
    low, high = widest.low, widest.high
    if not len(y) or widest.whole:
        return [Support(low, high, whole=widest.whole)]
    if (y == np.round(y)).all():
        low = y.min() if 0 <= y.min() <= 1 else 0 if y.min() > 0 else low
        ends = [y.max(), high] if (y == y.max()).mean() > 0.01 else [high]
        return [Support(low, end, whole=True) for end in dict.fromkeys(ends)]
    values, counts = np.unique(y, return_counts=True)
    # Draws also pile up where they are rounded, just short of an end.
    is_rounded = np.isclose(values[:, None], [low, high], atol=1e-9, rtol=1e-9).any(axis=1)
    is_atom = (counts > 2 * len(TRIAL_POINTS)) & (~is_rounded | np.isin(values, [low, high]))
    atoms = tuple(values[is_atom][:MOST_ATOMS].tolist())
    ends = [end for end in (low, high) if atoms and np.isfinite(end)]
    others = [Support(low, high, atoms=tuple(sorted({*atoms, *ends}))), Support(low, high)]
    if not declared and y.min() >= 0:
        low, high = np.floor(y.min()), 1 if y.max() <= 1 else high
    low, high = y.min() if y.min() in atoms else low, y.max() if y.max() in atoms else high
    return list(dict.fromkeys([Support(low, high, atoms=atoms), *others]))


def _with_the_density(likelihood: Likelihood, data: Named, outcomes: Outcomes) -> Outcomes:
    """How the terms of one data set answer to changes of it."""
    arrays, space, n = vars(data), likelihood.space, shape_of(data)[1]
    u = starts(likelihood, data, 1)[0]
    u = u + 0.1 * observation_scale(likelihood, data, u) * np.cos(np.arange(space.size))
    theta = space.constrain(u)
    terms = likelihood.logpdf(data, theta)

    def gives(changed: Mapping[str, Array], expected: Array) -> bool:
        found = likelihood.logpdf(Named(**arrays | dict(changed)), theta)
        return found.shape == expected.shape and np.allclose(found, expected, equal_nan=True)

    order = np.r_[n - 1 : -1 : -1, 0]
    with suppress(IndexError, ValueError):  # it knows its own n
        if gives({name: array[:, order] for name, array in arrays.items()}, terms[:, order]):
            weighted = WEIGHTS in arrays and gives({WEIGHTS: 2 * data.weights}, 2 * terms)
            outcomes = replace(outcomes, weighted=weighted)
            with suppress(Exception):
                floats = {name: arrays[name].astype(float) for name in outcomes.responses}
                outcomes = replace(outcomes, takes_floats=gives(floats, terms))
            outcomes = _within_table(likelihood, data, theta, outcomes)
            return _with_derivatives(likelihood, data, theta, outcomes)
    obstacle = "each term of `logpdf` depends on its place, or on other observations"
    return replace(outcomes, obstacle=obstacle)


def _within_table(
    likelihood: Likelihood, data: Named, theta: Array, outcomes: Outcomes
) -> Outcomes:
    """Whole values end where `logpdf` runs off the end of a table, which draws may never reach."""
    if not (outcomes.supports and (first := outcomes.supports[0]).whole and first.low > -np.inf):
        return outcomes
    (name,), one = outcomes.responses, {key: array[:, :1] for key, array in vars(data).items()}

    def is_past(value: int) -> bool:
        try:
            likelihood.logpdf(
                Named(**one | {name: widest_like(np.array([[value]]), one[name])}), theta
            )
        except (IndexError, ValueError):
            return True
        return False

    values = range(int(first.low), int(first.low) + LONGEST_TABLE)
    if is_past(values[0]) or not is_past(values[-1]):
        return outcomes
    last = values[bisect(values, False, key=is_past) - 1]
    return replace(outcomes, supports=[Support(first.low, last, whole=True)])


def _with_derivatives(
    likelihood: Likelihood, data: Named, theta: Array, outcomes: Outcomes
) -> Outcomes:
    if not outcomes.supports:
        return outcomes
    arrays = vars(data)
    others = {name: _another(arrays[name], outcomes.supports[0]) for name in outcomes.responses}
    try:
        both = [
            likelihood.terms(own, theta, 2, outcomes.responses)
            for own in (data, Named(**arrays | others))
        ]
    except (IndexError, ValueError):  # a table or a check in `logpdf`
        return outcomes
    bends = [each.by_theta(2) if likelihood.space.known else each.by[1] for each in both]
    tolerance = 1e-9 if likelihood.compilation(data).program else 1e-4
    size = np.abs(bends[0]).max(axis=-1, keepdims=True)
    canonical = bool((np.abs(bends[0] - bends[1]) <= tolerance * size).all())
    return replace(outcomes, canonical=canonical)


def _another(y: Array, support: Interval) -> Array:
    """Other values for a response, in its support if that is known."""
    if support.whole:
        return np.where(y > support.low, y - 1.0, y + 1.0).astype(y.dtype)
    higher = np.minimum(y + 1 + np.abs(y), support.high)
    return np.where(y < support.high, (y + higher) / 2, y - 0.1)
