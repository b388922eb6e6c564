"""Which assumptions of the theorem a scenario breaks: as its model says, and as draws show."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import shape_of
from simstudy.generators.pilot import first_call, long_pilot, remembered
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.brinks import brinks
from simstudy.likelihood.core import Likelihood
from simstudy.models.base import Model
from simstudy.models.composed.mixed import Mixed
from simstudy.models.regression import Regression
from simstudy.numerics.space import Space
from simstudy.records import Assumption
from simstudy.theory.roughness import Roughness, roughness

BROKEN_BY = {
    Roughness.KINK: Assumption.SMOOTHNESS,
    Roughness.JUMP: Assumption.SMOOTHNESS,
    Roughness.MOVING_EDGE: Assumption.FIXED_SUPPORT,
}


@remembered
def broken_assumptions(scenario: Scenario) -> dict[Assumption, str]:
    """Each with a sentence on how. Identifiability is left to the information matrix."""
    model, space = scenario.model, scenario.space
    with np.errstate(all="ignore"):
        broken = dict(model.breaks(space.single(scenario.theta), space.names))
        on_edge = space.on_closed_edge(space.unconstrain(scenario.theta[None]))[0]
        if on_edge.any():
            names = " and ".join(np.array(space.names)[on_edge])
            broken[Assumption.INTERIOR] = f"The true {names} lies on the edge of its domain."
            return broken
    for kind, assumption in BROKEN_BY.items():
        if names := " and ".join(name for name, found in _seen(scenario).items() if found is kind):
            broken[assumption] = kind.value.format(names)
    return broken


def of_rows(scenario: Scenario) -> Scenario:
    """Without its random effects, if it has any, so that it has a density to probe."""
    if not isinstance(scenario.model, Mixed):
        return scenario
    model, effects = scenario.model.conditional, scenario.model.effects.parameters
    truth = {name: scenario.truth[name] for name in model.parameters}
    known = [name for name in scenario.known if name not in effects]
    return replace(scenario, model=model, truth=truth, known=known)


def likelihood_of(scenario: Scenario) -> Likelihood:
    """The likelihood that an estimator is given: it learns the model's kind, not its truth."""
    if (rows := of_rows(scenario)) is not scenario:
        own = likelihood_of(rows)
        space = scenario.space.with_brinks([brink for _, brink in own.space.brinks])
        return replace(own, model=scenario.model, space=space)
    broken = broken_assumptions(scenario)
    jumps = Assumption.SMOOTHNESS in broken and Roughness.JUMP in _seen(scenario).values()
    kinked: list[str] = []
    if Assumption.SMOOTHNESS in broken:
        seen = _seen(scenario)
        kinked = [name for name in scenario.space.names if seen.get(name) is not Roughness.SMOOTH]
    return Likelihood(
        scenario.model,
        _space_with_brinks(scenario),
        smooth=Assumption.SMOOTHNESS not in broken,
        fixed_support=not (jumps or Assumption.FIXED_SUPPORT in broken),
        kinked=tuple(kinked),
    )


def _needs_no_probe(model: Model) -> bool:
    """Rows that share random effects have no density each; a fit to them probes its own family."""
    is_dependent = isinstance(model, Regression) and model.fitting.reader.effects is not None
    return is_dependent or model.guaranteed("regular")


@remembered
def _space_with_brinks(scenario: Scenario) -> Space:
    model, space = scenario.model, scenario.space
    if _needs_no_probe(model) or not space.closed:
        return space
    data = long_pilot(scenario, 256)
    return space.with_brinks(brinks(Likelihood(model, space), data, scenario.theta))


@remembered
def _seen(scenario: Scenario) -> dict[str, Roughness]:
    """By parameter. A model that says what it breaks, or that it is regular, is believed."""
    scenario = of_rows(scenario)
    model, space = scenario.model, scenario.space
    with np.errstate(all="ignore"):
        declared = model.breaks(space.single(scenario.theta), space.names)
        if declared or _needs_no_probe(model):
            return {}
        likelihood, data = Likelihood(model, space), long_pilot(scenario, 1 << 15)
        with first_call(scenario, "logpdf", "data, theta"):
            centre = likelihood.logpdf(data, scenario.theta[None])[0]
        if not np.isfinite(centre).all() or len(centre) != shape_of(data)[1]:
            return {}
        u = space.unconstrain(scenario.theta[None])
        return {name: roughness(likelihood, data, u, j) for j, name in enumerate(space.names)}
