"""Which assumptions of the theorem a scenario breaks: as its model says, and as draws show."""

import numpy as np

from simstudy.arrays import shape_of
from simstudy.likelihood.core import Likelihood
from simstudy.records import Assumption
from simstudy.simulation.pilot import long_pilot, remembered
from simstudy.simulation.scenario import Scenario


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
        elif not broken and not model.offers("hessian") and not model.offers("derivatives"):
            broken = _seen_in_draws(scenario)
    return broken


def likelihood_of(scenario: Scenario) -> Likelihood:
    """The likelihood that an estimator is given: it learns the model's kind, not its truth."""
    broken = broken_assumptions(scenario)
    return Likelihood(
        scenario.model,
        scenario.space,
        smooth=Assumption.SMOOTHNESS not in broken,
        fixed_support=Assumption.FIXED_SUPPORT not in broken,
    )


def _seen_in_draws(scenario: Scenario) -> dict[Assumption, str]:
    """Move each parameter a little, and see what that does to the density of many draws."""
    likelihood, space = Likelihood(scenario.model, scenario.space), scenario.space
    data = long_pilot(scenario, 1 << 14)
    u = space.unconstrain(scenario.theta[None])
    centre = likelihood.logpdf(data, scenario.theta[None])[0]
    if not np.isfinite(centre).all() or len(centre) != shape_of(data)[1]:
        return {}
    broken = {}
    for name, axis, bounded in zip(space.names, np.eye(space.size), space.bounded, strict=True):
        # The step that changes a typical observation's log density by about 0.02.
        step = 1e-3
        for _ in range(12):
            up, down = (
                likelihood.logpdf(data, space.constrain(u + sign * step * axis))[0] - centre
                for sign in (1, -1)
            )
            change = np.nan_to_num(np.abs(np.r_[up, down]), nan=np.inf, posinf=np.inf)
            factor = np.clip(0.02 / np.minimum(change, 1).mean(), 1e-3, 1e3)
            if 0.5 < factor < 2 or (bounded and step >= 0.3):
                break
            step = min(step * factor, 0.3) if bounded else step * factor
        lost = np.isinf(change).reshape(2, -1).mean(axis=1)
        if ((lost > 0) & (lost < 1)).any():
            broken[Assumption.FIXED_SUPPORT] = f"The support of the data depends on {name}."
        elif not lost.any():
            # A smooth function's second difference falls 16-fold with a quarter of the step.
            near = sum(
                likelihood.logpdf(data, space.constrain(u + sign * step / 4 * axis))[0] - centre
                for sign in (1, -1)
            )
            wide = up + down
            if np.abs(wide - 16 * near).sum() > 0.25 * np.abs(wide).sum() + 1e-7 * len(wide):
                broken[Assumption.SMOOTHNESS] = f"The density has a kink or a jump in {name}."
    return broken
