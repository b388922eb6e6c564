"""The model that a formula's estimator fits, as a scenario whose draws serve to probe it."""

import numpy as np

from simstudy.formulas.aliasing import Aliasing
from simstudy.generators.pilot import long_pilot, remembered
from simstudy.generators.scenario import Scenario
from simstudy.models.composed.fitting import Fitting
from simstudy.models.composed.predicted import from_predictor
from simstudy.theory.terms import true_fitting


def scenario_of(fitting: Fitting, aliasing: Aliasing | None = None) -> Scenario | None:
    """None without a family. Its true values only serve as its known ones."""
    if fitting.family is None:
        return None
    model, truth = fitting.model(aliasing), {}
    for name, domain in model.parameters.items():
        usual = from_predictor(domain, 0.0) if domain.default is None else domain.default
        typical = usual if name in model.cuts else fitting.typical.get(name, usual)
        truth[name] = np.asarray(fitting.known.get(name, typical), float).tolist()
    return _first(Scenario(model, truth, [name for name in truth if name in fitting.known], {}))


def surveyed_on(generating: Scenario, fitting: Fitting) -> Fitting:
    """With the levels in a regression's data. Refuses a fit that those can't have."""
    true = true_fitting(generating)
    response = true.reader.response.name
    levels = {name: own for name, own in true.reader.levels.items() if name != response}
    declared = {**true.declared}
    if fitting.reader.ordinal and response in true.reader.levels:
        declared[response] = true.reader.levels[response]
    with np.errstate(all="ignore"):
        return fitting.surveyed([vars(long_pilot(generating, 1 << 14))], declared, levels)


def suits_the_data(generating: Scenario, fitting: Fitting) -> bool:
    """Whether every data set surely lies in the fitted family's support."""
    true = true_fitting(generating)
    ours, theirs = fitting.reader, true.reader
    is_same = (ours.response, ours.roles) == (theirs.response, theirs.roles)
    return is_same and (fitting.family is None or type(fitting.family) is type(true.family))


@remembered
def _first(scenario: Scenario) -> Scenario:
    """One object for equal ones, as what is compiled for a model lives as long as that does."""
    return scenario
