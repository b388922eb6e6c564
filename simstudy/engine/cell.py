"""One cell of a study: a scenario, what is fitted to it, an estimator and a sample size."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from simstudy.estimators.base import Estimator
from simstudy.generators.pilot import observation_width, pilot
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.domains import Interval
from simstudy.theory.modality import has_one_mode
from simstudy.theory.regularity import likelihood_of
from simstudy.theory.sizing import at_size

MOST_VALUES = 10**8  # in one data set


@dataclass(frozen=True, eq=False)
class Cell:
    scenario: Scenario
    estimator: Estimator
    n: int
    replicates: int
    seed: int
    level: float = 0.95
    assumed: Scenario | None = None  # its true values only serve as its known ones
    keys: Mapping[str, Any] = field(default_factory=dict)
    real_data: bool = False  # if so, the scenario's draws say nothing about what is fitted

    def __post_init__(self) -> None:
        object.__setattr__(self, "scenario", at_size(self.scenario, self.n))

    @property
    def fitted(self) -> Scenario:
        return self.assumed or self.scenario

    @property
    def likelihood(self) -> Likelihood:
        """What the estimator is given."""
        searches = self.estimator.maximises_likelihood and not self.real_data
        one_mode = searches and has_one_mode(self.scenario, self.fitted)
        return self.estimator.likelihood(replace(likelihood_of(self.fitted), one_mode=one_mode))

    def refusal(self) -> str | None:
        """Why this cell makes no sense, if it doesn't."""
        if (values := self.n * observation_width(self.scenario)) > MOST_VALUES:
            return f"one data set would hold {values:,} numbers, and the limit is {MOST_VALUES:,}"
        if self.assumed and (reason := mismatch(self.scenario, self.assumed)):
            return reason
        return self.estimator.refusal(likelihood_of(self.fitted))


def mismatch(generating: Scenario, assumed: Scenario) -> str | None:
    drawn, needed = (vars(pilot(scenario, (1, 1000))) for scenario in (generating, assumed))
    for name, array in needed.items():
        if name not in drawn or drawn[name].shape != array.shape:
            return f"the assumed model needs data `{name}` of a kind that the model doesn't draw"
    if not likelihood_of(assumed).fixed_support:
        return "the assumed model's support moves with its parameters, so it has no sandwich law"
    inner, outer = generating.model.support, assumed.model.support
    # A density puts no mass on an end, and an atom there shows in the draws.
    if (
        inner
        and outer
        and not outer.covers(Interval(inner.low, inner.high, closed=inner.whole, whole=inner.whole))
    ):
        return f"the supports don't fit: the model draws {inner}, and the assumed one needs {outer}"
    if outer and not outer.holds(drawn["y"]).all():
        return f"the supports don't fit: the assumed model needs {outer}"
    counts = [(arrays["y"] % 1 == 0).all() for arrays in (drawn, needed) if "y" in arrays]
    if counts == [False, True]:
        return "the supports don't fit: the assumed model needs whole numbers"
    return None
