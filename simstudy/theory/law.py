"""The law that theory gives to the maximum of a likelihood, on data from a generator."""

from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array
from simstudy.errors import InputError
from simstudy.generators.scenario import Scenario
from simstudy.generators.streams import law_key
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import derived_names, estimand_slopes, estimand_values
from simstudy.records import Assumption, Estimand
from simstudy.theory.identification import has_ridge
from simstudy.theory.information import information
from simstudy.theory.misspecification import pseudo_truth
from simstudy.theory.regularity import broken_assumptions, likelihood_of
from simstudy.theory.sizing import at_size

RIDGE = {Assumption.IDENTIFIABILITY: "Other values of the parameters give the same law."}
FLAT_START = {
    Assumption.NONSINGULAR: "The parameters are locally identified, but some change of them leaves "
    "the law the same to first order."
}


@dataclass(frozen=True)
class Law:
    """N(theta, covariance/n), or why there is none."""

    theta: Array
    broken: dict[Assumption, str]
    covariance: Array | None = None
    model_covariance: Array | None = None
    no_law: str = ""
    relative_mcse: float = 0.0
    draws: float = np.inf

    def describing(
        self, estimand: Estimand, n: int, variance: float, believed: float, target_mcse: float
    ) -> Estimand:
        """With its variances for one observation, unless the law has nothing to say of it."""
        if not 0 < variance < np.inf:
            return estimand
        return replace(
            estimand,
            variance=variance / n,
            variance_mcse=self.relative_mcse * variance / n,
            target_mcse=target_mcse,
            model_variance=believed / n,
        )


def law_of(generating: Scenario, fitted: Scenario, likelihood: Likelihood, n: int) -> Law:
    """`likelihood` is the one that the estimator maximises, to which the information belongs."""
    maximised = replace(fitted, model=likelihood.model)
    with np.errstate(all="ignore"):
        if law_key(fitted) != law_key(generating) and not _contains(fitted, generating):
            return _sandwich_law(generating, maximised)
        truth = maximised.space.flatten(generating.truth, 1)[0]
        return _information_law(at_size(maximised.at(truth), n))


def _contains(fitted: Scenario, true: Scenario) -> bool:
    """Whether the assumed family is the model's own, with the right known values."""
    if (
        type(true.model) is not type(fitted.model)
        or true.model.settings() != fitted.model.settings()
    ):
        return False
    return replace(true, known=fitted.known).space.known == fitted.space.known


def _information_law(scenario: Scenario) -> Law:
    theta, broken = scenario.theta, dict(broken_assumptions(scenario))
    if scenario.model.no_law:
        return Law(theta, broken, no_law=scenario.model.no_law)
    if Assumption.FIXED_SUPPORT in broken:
        reason = "The support has a sharp edge that moves with a parameter, so there is no I."
        return Law(theta, broken, no_law=reason)
    if not likelihood_of(scenario).fixed_support:
        return Law(theta, broken, no_law="The Fisher information is not finite.")
    found = information(scenario, likelihood_of(scenario).smooth)
    if not np.isfinite(found.matrix).all():
        reason = "The Fisher information is not finite, or rests on values too extreme to compute."
        return Law(theta, broken, no_law=reason)
    if (covariance := found.inverse) is None:
        if Assumption.IDENTIFIABILITY not in broken:
            broken |= RIDGE if has_ridge(scenario, found.matrix) else FLAT_START
        return Law(theta, broken, no_law="The information matrix is singular.")
    return Law(theta, broken, covariance, covariance, relative_mcse=found.relative_mcse)


def _sandwich_law(generating: Scenario, assumed: Scenario) -> Law:
    if assumed.model.no_law or assumed.model.offers("without_nuisance"):
        raise InputError("A model with nuisance parameters can't be assumed for another's data.")
    closest = pseudo_truth(generating, assumed)
    if closest.is_the_law:
        return _information_law(assumed.at(closest.theta))
    broken = dict(broken_assumptions(assumed.at(closest.theta)))
    broken[Assumption.RIGHT_MODEL] = (
        "The data come from another family than the fitted one, so the estimates tend to its "
        "closest member in Kullback-Leibler divergence."
    )
    return Law(
        closest.theta,
        broken,
        closest.sandwich,
        closest.model_covariance,
        closest.no_law,
        closest.relative_mcse,
        closest.draws,
    )


@np.errstate(all="ignore")
def estimands_of(likelihood: Likelihood, law: Law, n: int) -> list[Estimand]:
    space, theta = likelihood.space, law.theta[None]
    names = [*space.names, *derived_names(likelihood)]
    if clash := [name for name in names[space.size :] if name in ("all", *space.names)]:
        raise InputError(f"The derived quantity '{clash[0]}' needs another name.")
    limits = likelihood.model.limits(space.single(law.theta))
    estimands = [
        Estimand(name, float(target), derived=index >= space.size, limit=limits.get(name))
        for index, (name, target) in enumerate(
            zip(names, estimand_values(likelihood, theta)[0], strict=True)
        )
    ]
    if law.covariance is None or law.model_covariance is None:
        return estimands
    slopes = estimand_slopes(likelihood, law.theta, law.covariance)
    variances, believed = (
        np.diag(slopes @ covariance @ slopes.T).tolist()
        for covariance in (law.covariance, law.model_covariance)
    )
    return [
        law.describing(estimand, n, variance, model_variance, (variance / law.draws) ** 0.5)
        for estimand, variance, model_variance in zip(estimands, variances, believed, strict=True)
    ]
