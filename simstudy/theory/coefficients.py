"""The law of `ols` and `cox` on the data of a regression.

The estimator itself solves the population's nodes, weighted by their chances. That gives its limit,
and its rows' influence the sandwich.
"""

from dataclasses import replace
from math import ceil

import numpy as np

from simstudy.arrays import Named
from simstudy.estimators.coefficients import FitsCoefficients
from simstudy.formulas.parsing import INTERCEPT
from simstudy.formulas.reading import MAIN
from simstudy.generators.pilot import remembered
from simstudy.generators.scenario import Scenario
from simstudy.models.composed.families import Exponential, Normal
from simstudy.models.composed.fitting import Fitting
from simstudy.records import Assumption
from simstudy.theory.law import Law
from simstudy.theory.population import Population, population_of
from simstudy.theory.regression import FitLaw
from simstudy.theory.sandwich import SINGULAR, mcse_of, sandwich_over, settled
from simstudy.theory.terms import omitted, omitted_effects, true_fitting, true_values

MOST_VALUES = 1 << 21  # nodes × coefficients


@remembered
@np.errstate(all="ignore")
def law_of_coefficients(
    generating: Scenario, fitting: Fitting, estimator: FitsCoefficients
) -> FitLaw:
    names = fitting.names()
    population = _thinned(population_of(generating, fitting.reader.pools_rows), len(names))
    arrays, chances = vars(population.prepared(fitting.reader)), population.weights
    arrays = arrays | {"weights": chances * arrays.get("weights", 1)}
    solution = estimator.solve(Named(**{k: a.reshape(1, -1) for k, a in arrays.items()}))

    claimed = true_values(generating, names)
    ways, known = unmet_assumptions(generating, fitting), solution.has_estimate[0]
    broken = {}
    if ways:
        broken[Assumption.RIGHT_MODEL] = ways
    if lost := [
        name for name, own in zip(names, solution.basis.estimable[0], strict=True) if not own
    ]:
        broken[Assumption.IDENTIFIABILITY] = f"The design can't tell {', '.join(lost)}."
    limit = np.where(known & bool(ways), solution.estimate[0], claimed)
    variance, believed, mcse = np.full(len(names), np.nan), np.full(len(names), np.nan), 0 * limit
    if not known.any():
        reason = SINGULAR if lost else "The estimates have no finite limit."
        return FitLaw(Law(limit, broken, no_law=reason), names, variance, believed, mcse)

    contrasts = solution.coefficients[:, known]
    influence = solution.influence(contrasts)[0].reshape(-1, *chances.shape) / chances
    found = sandwich_over(population, influence.swapaxes(0, 1), lambda: np.eye(known.sum()))
    if found.covariance is None or found.errors is None:
        return FitLaw(Law(limit, broken, no_law=found.no_law), names, variance, believed, mcse)
    # The nodes' weights add up to 1, where those of rows add up to about the degrees of freedom.
    own = solution.covariance(contrasts)[0] * (1 if solution.df is None else solution.df[0])
    covariance = found.covariance if ways else own
    variance[known], believed[known] = np.diag(covariance), np.diag(own)
    if ways:
        mcse[known] = mcse_of(found.errors)
        limit, mcse = settled(limit, mcse, variance, claimed, is_right=False)
    law = Law(limit, broken, covariance, own, relative_mcse=found.relative_mcse)
    if lost:
        law = replace(law, covariance=None, model_covariance=None, no_law=SINGULAR)
    return FitLaw(law, names, variance, believed, mcse)


def _thinned(population: Population, size: int) -> Population:
    """Every few responses of each point, from a random first one."""
    count, points = population.chances.shape
    step = min(count, ceil(count * points * size / MOST_VALUES))
    if step == 1:
        return population
    rows = np.arange(0, count, step)[:, None] + np.random.default_rng(0).integers(step, size=points)
    kept = rows.clip(max=count - 1), np.arange(points)
    responses = {name: own[kept] for name, own in population.responses.items()}
    return Population(
        population.points, responses, population.chances[kept] * step * (rows < count)
    )


def unmet_assumptions(generating: Scenario, fitting: Fitting) -> str:
    """A sentence on how the data break what the estimator assumes, if they do."""
    true = true_fitting(generating)
    ours, theirs = fitting.reader, true.reader
    lacking = omitted(generating, fitting)
    main = [name for name in lacking if name in theirs.coefficients[MAIN]]
    others = [name for name in lacking if name not in main and not name.endswith(INTERCEPT)]
    others += [key for key, formula in theirs.formulas.items() if key != MAIN and formula.offsets]
    if generating.truth.get(INTERCEPT) and INTERCEPT not in ours.coefficients[MAIN]:
        main.insert(0, INTERCEPT)
    strata = ours.roles.get("strata")
    main = [name for name in main if not (name.partition("[")[0] == strata and ":" not in name)]
    is_cox = fitting.scale == "hazard"
    is_its_family = isinstance(true.family, Exponential) if is_cox else type(true.family) is Normal
    ways = {
        f"leaves out {', '.join(main[:5])}": main,
        "has another response": ours.response != theirs.response,
        "has another offset": ours.formulas[MAIN].offsets != theirs.formulas[MAIN].offsets,
        "scales its terms": any(
            t.scale != 1 for r in (ours, theirs) for t in r.formulas[MAIN].terms
        ),
        "ignores the censoring": ours.roles.get("event") != theirs.roles.get("event"),
        "ignores the random effects": omitted_effects(generating, fitting),
        "is weighted": "weights" in ours.roles,
        f"takes the {'hazards as proportional' if is_cox else 'errors as normal and alike'}": (
            others or not is_its_family
        ),
    }
    found = " and ".join(way for way, holds in ways.items() if holds)
    return found and (
        f"The fit {found}, so the estimates tend to the root of its expected estimating "
        "equations, with a sandwich variance."
    )
