"""What a check reports, and what the checks share."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from simstudy.arrays import Array, Named, shape_of
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.core import Likelihood
from simstudy.theory.regularity import likelihood_of

FALSE_ALARM = 1e-8  # of each statistical comparison
CRITICAL = float(-ndtri(FALSE_ALARM / 2))
BATCH = (9, 40)  # no axis as long as another, or as a short vector


@dataclass(frozen=True)
class Finding:
    check: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.check}: {self.detail}" if self.detail else self.check


def finding(check: str, passed: object, if_passed: str, if_failed: str) -> Finding:
    return Finding(check, bool(passed), if_passed if passed else if_failed)


def at_truth(scenario: Scenario, data: Named) -> Array:
    return np.tile(scenario.theta, (shape_of(data)[0], 1))


def numerical_route(scenario: Scenario) -> Likelihood:
    return replace(likelihood_of(scenario), use_formulas=False)
