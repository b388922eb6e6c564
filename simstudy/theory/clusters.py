"""The law of a formula's estimates on grouped data, where the independent unit is the cluster.

Many data sets of the cell's size are fitted as one. That gives the limit, and the clusters'
influence on it the sandwich.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.base import Estimator
from simstudy.estimators.coefficients import FitsCoefficients
from simstudy.estimators.mixed import MixedModel
from simstudy.estimators.mle import MLE
from simstudy.estimators.reml import REML
from simstudy.formulas.clusters import Clusters, cluster_codes
from simstudy.formulas.parsing import INTERCEPT, term_key
from simstudy.formulas.reading import MAIN
from simstudy.generators.pilot import observation_width, remembered
from simstudy.generators.scenario import Scenario
from simstudy.generators.streams import law_key, stream
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.scores import AtValues, Values
from simstudy.models.composed.covariates import Arms, Cycle
from simstudy.models.composed.families import Normal
from simstudy.models.composed.fitting import Fitting
from simstudy.models.composed.mixed import SD
from simstudy.models.regression import Regression
from simstudy.records import Assumption, Status
from simstudy.theory.coefficients import unmet_assumptions
from simstudy.theory.fitted import scenario_of
from simstudy.theory.intercepts import pooled_fit
from simstudy.theory.law import Law
from simstudy.theory.regression import FitLaw
from simstudy.theory.regularity import likelihood_of
from simstudy.theory.sandwich import ROUGHEST, SINGULAR, mcse_of
from simstudy.theory.terms import departures, holds_the_truth, true_fitting, true_values

MOST_CLUSTERS, MOST_VALUES = 1 << 15, 1 << 21
OTHER_GROUPS = "The groups of the formula are not those that n counts."
GROWING = {Assumption.FIXED_DIMENSION: "Each further cluster brings a coefficient of its own."}
PARTS = 4  # independent sets of designs, whose differences tell the error
ON_THE_EDGE = (
    "A random effect has an SD of 0, or two have a correlation of ±1. The coefficients keep their "
    "normal law, but the variances lose theirs."
)
NO_LIMIT = "The fit has no regular limit as the clusters multiply, or none that can be computed."


@dataclass(frozen=True)
class Pooled:
    """Some data sets of n clusters each, as one."""

    columns: dict[str, Array]  # (1, N)
    clusters: Clusters
    n: int

    def prepared(self, fitting: Fitting) -> Named:
        return fitting.reader.prepared(self.columns)


@dataclass(frozen=True)
class Solved:
    """The fit of the pooled data."""

    theta: Array  # (p,)
    influence: Array  # (p, G): how far each cluster moves it
    believed: Array  # (p, p): its covariance, if the fitted model were right


def law_over_clusters(generating: Scenario, fitting: Fitting, estimator: Estimator) -> FitLaw:
    """Its variances are for one cluster."""
    claimed = true_values(generating, names := fitting.names())
    unknown, group = np.full(len(names), np.nan), generating.groups and generating.groups.column
    if for_each_group(generating, fitting):
        return _lawless(names, claimed, dict(GROWING), GROWING[Assumption.FIXED_DIMENSION])
    if fitting.family is None:
        wrong = unmet_assumptions(generating, fitting)
    else:
        wrong = "" if holds_the_truth(generating, fitting) else departures(generating, fitting)
    is_right, broken = not wrong, {Assumption.RIGHT_MODEL: wrong} if wrong else {}
    if not group or fitting.reader.group not in (None, group):
        return _lawless(names, claimed, broken, OTHER_GROUPS)
    mixed = MixedModel.of(REML(), fitting)  # all its estimators share one law
    if mixed and is_right:
        return _by_information(generating, fitting, mixed, claimed)
    if is_right and fitting.reader.effects and SD in names and not claimed[names.index(SD)]:
        broken[Assumption.INTERIOR] = ON_THE_EDGE
    solver = _solver(fitting, estimator, mixed, claimed if is_right else None)
    with np.errstate(all="ignore"):
        solved = solver(pooled := pooled_data(generating))
    if solved is None or not np.isfinite(solved.influence).all(axis=1).any():
        return _lawless(names, claimed, broken, NO_LIMIT)

    count = pooled.clusters.count
    has_law = np.isfinite(solved.influence).all(axis=1)
    influence, df = _varying(np.nan_to_num(solved.influence) * count, generating, pooled)
    covariance, believed = influence @ influence.T / df, solved.believed * count
    variance = np.diag(covariance)
    relative_mcse = float(
        (np.square(influence[has_law]).std(axis=1) / variance[has_law]).max() / df**0.5
    )
    theta, mcse = solved.theta, np.sqrt(variance / count)
    # What can't be told from a true 0 is that. Linear fits are unbiased whatever the covariance.
    is_it = is_right | ((claimed == 0) & (np.abs(theta) < 4 * mcse))
    is_it |= np.isin(names, _unbiased(generating, fitting))
    theta, mcse = np.where(is_it, claimed, theta), np.where(is_it, 0, mcse)
    if not relative_mcse < ROUGHEST:
        law = Law(theta, broken, no_law="The clusters are too large to simulate enough of them.")
        return FitLaw(law, names, unknown, unknown, mcse)
    law = Law(theta, broken, covariance, believed, relative_mcse=relative_mcse)
    if is_right:
        law, variance = replace(law, covariance=believed), np.diag(believed)
    found = FitLaw(law, names, variance, np.diag(believed), mcse)
    return without_law_of(found, np.array(names)[~has_law].tolist())


def _lawless(names: list[str], theta: Array, broken: dict[Assumption, str], why: str) -> FitLaw:
    return FitLaw(Law(theta, broken, no_law=why), names, np.nan * theta, np.nan * theta, 0 * theta)


def without_law_of(found: FitLaw, names: Sequence[str]) -> FitLaw:
    """Where these estimates have no normal law, or another, and the rest keep theirs."""
    if not (lost := np.isin(found.names, names)).any():
        return found
    law = replace(found.law, covariance=None, model_covariance=None)
    return replace(found, law=law, variance=np.where(lost, np.nan, found.variance))


@np.errstate(all="ignore")
def _by_information(
    generating: Scenario, fitting: Fitting, mixed: MixedModel, theta: Array
) -> FitLaw:
    """Of a right linear mixed model. It is exact given a design, so only designs are simulated."""
    names, fits = fitting.names(), []
    for part in range(PARTS):
        pooled = _pooled(generating, part, 1 / PARTS**2)
        [(_, design)] = mixed.designs(pooled.prepared(fitting))
        fits.append(MixedFit.at_values(design, Values.of(design, theta)))
    each = np.array([fit.covariance[0] * fit.design.clusters.count for fit in fits])
    covariance, variances = each.mean(axis=0), each.diagonal(0, 1, 2)
    variance, size = np.diag(covariance), fits[0].coefficients.shape[1]
    if not (all(fit.is_identified[0] for fit in fits) and (variance[:size] > 0).all()):
        broken = {Assumption.IDENTIFIABILITY: "The design can't tell the parameters apart."}
        return _lawless(names, theta, broken, SINGULAR)
    error = float(np.nanmax(mcse_of(variances) / variance))
    law = Law(theta, {}, covariance, covariance, relative_mcse=error * (error > 1e-9))
    if fits[0].is_interior.all():
        return FitLaw(law, names, variance, variance, 0 * theta)
    law = replace(law, broken={Assumption.INTERIOR: ON_THE_EDGE})
    return without_law_of(FitLaw(law, names, variance, variance, 0 * theta), names[size:])


def for_each_group(generating: Scenario, fitting: Fitting) -> list[str]:
    """The fit's coefficients that belong to single groups, and so have no true value."""
    reader, group = fitting.reader, generating.groups and generating.groups.column
    factors = [f for f in reader.factors if group in f.value.columns and f.name in reader.levels]
    parts = reader.designs[MAIN].parts
    own = [name for name, (_, each) in parts.items() if any(p.factor in factors for p in each)]
    return [INTERCEPT, *own] if own else []


def _pooled(generating: Scenario, part: int = 0, share: float = 1) -> Pooled:
    groups, n = generating.groups, generating.n
    assert groups is not None
    assert n is not None
    most = int(share * min(MOST_CLUSTERS, MOST_VALUES // observation_width(generating)))
    rng, parts, first = stream("clusters", law_key(generating), part), [], 0
    for _, data in generating.samples(rng, (max(1, most // n), n)).stacks():
        codes = cluster_codes(vars(data)[groups.column])
        labels = first + codes + n * np.arange(len(codes))[:, None]
        parts.append(vars(data) | {groups.column: labels})
        first += n * len(codes)
    columns = {k: np.concatenate([part[k].ravel() for part in parts])[None] for k in parts[0]}
    return Pooled(columns, Clusters(columns[groups.column]), n)


pooled_data = remembered(_pooled, most=2)


def _varying(influence: Array, generating: Scenario, pooled: Pooled) -> tuple[Array, int]:
    """Without what the design holds fixed, which adds no variance; and its degrees of freedom."""
    model, groups, count = generating.model, generating.groups, pooled.clusters.count
    assert isinstance(model, Regression)
    assert groups is not None
    places = np.arange(count) % pooled.n
    if generating.design is None or count == pooled.n:
        places %= len(groups.sizes.values) if isinstance(groups.sizes, Cycle) else 1
    shares = [
        pooled.clusters.sums(1.0 * (pooled.columns[name] == level))[0]
        / (pooled.clusters.sizes[0] if own.per else 1)
        for own in model.covariates
        for name in own.columns
        if isinstance(own.law, Arms) and (own.per or not groups.vary)
        for level in np.unique(pooled.columns[name])[1:]
    ]
    both = np.vstack([influence, *shares])
    both -= np.array([np.bincount(places, row) / np.bincount(places) for row in both])[:, places]
    own, fixed = both[: len(influence)], both[len(influence) :]
    own = own - np.linalg.lstsq(fixed.T, own.T)[0].T @ fixed if shares else own
    return own, max(count - int(places.max()) - 1 - len(fixed), 1)


def _unbiased(generating: Scenario, fitting: Fitting) -> list[str]:
    true, reader = true_fitting(generating), fitting.reader
    main = reader.coefficients[MAIN]
    is_linear = type(fitting.family) is Normal or (fitting.family, fitting.scale) == (
        None,
        "identity",
    )
    is_alike = (
        true.scale == "identity"
        and "event" not in (*true.reader.roles, *reader.roles)
        and (reader.response, reader.formulas[MAIN].offsets)
        == (true.reader.response, true.reader.formulas[MAIN].offsets)
        and all(term.scale == 1 for r in (reader, true.reader) for term in r.formulas[MAIN].terms)
    )
    lacking = {term_key(n) for n in true.reader.coefficients[MAIN] if generating.truth.get(n)}
    return main if is_linear and is_alike and lacking <= set(map(term_key, main)) else []


def _solver(
    fitting: Fitting, estimator: Estimator, mixed: MixedModel | None, truth: Array | None
) -> Callable[[Pooled], Solved | None]:
    def by_coefficients(pooled: Pooled) -> Solved | None:
        assert isinstance(estimator, FitsCoefficients)
        solution = estimator.solve(pooled.prepared(fitting))
        if not solution.has_estimate.all():
            return None
        influence = pooled.clusters.sums(solution.influence(solution.coefficients))[0]
        return Solved(
            solution.estimate[0], influence, solution.covariance(solution.coefficients)[0]
        )

    def by_rows(pooled: Pooled) -> Solved | None:
        fitted, data = scenario_of(fitting), pooled.prepared(fitting)
        assert fitted is not None
        likelihood = replace(likelihood_of(fitted), one_mode=True)
        fits = MLE().fit(likelihood, data)
        if fits.status is None or fits.status[0] != Status.CONVERGED or not likelihood.regular:
            return None
        bread = np.linalg.pinv(-likelihood.derivatives(data, fits.estimate)[2][0], hermitian=True)
        scores = np.stack(likelihood.scores(data, fits.estimate), axis=1)
        return Solved(fits.estimate[0], bread @ pooled.clusters.sums(scores)[0], bread)

    def by_clusters(pooled: Pooled) -> Solved | None:
        assert mixed is not None
        [(_, design)] = mixed.designs(pooled.prepared(fitting))
        fit = MixedFit.maximum(design, restricted=False)
        if fit.status[0] > Status.BOUNDARY:
            return None
        theta, influence = np.nan_to_num(fit.estimate[0]), fit.influences()[0]
        if fit.status[0] == Status.BOUNDARY:
            influence[fit.coefficients.shape[1] :] = np.nan
            return Solved(theta, influence, fit.covariance[0])

        def at(values: Array) -> AtValues:
            return AtValues(design, Values.of(design, values))

        # In a wrong model the slope of the score is not the expected information.
        steps = np.diag(1e-3 * fit.se[0])
        rises = np.array([(at(theta - step).score - at(theta + step).score)[0] for step in steps])
        scores = at(theta).cluster_scores[0]
        return Solved(
            theta, np.linalg.solve(rises.T / (2 * steps.diagonal()), scores), fit.covariance[0]
        )

    def by_quadrature(pooled: Pooled) -> Solved | None:
        fitted = scenario_of(fitting)
        found = fitted and pooled_fit(fitted, estimator, pooled.prepared(fitting), truth)
        return Solved(*found) if found else None

    if fitting.reader.group:
        return by_clusters if mixed else by_quadrature
    return by_rows if fitting.family else by_coefficients
