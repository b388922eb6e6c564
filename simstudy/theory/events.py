"""How much a regression's data sets hold: their events, and the share that is censored."""

from simstudy.formulas.parsing import INTERCEPT
from simstudy.formulas.reading import MAIN
from simstudy.generators.pilot import remembered
from simstudy.generators.scenario import Scenario
from simstudy.models.composed.families import Bernoulli, Binomial, Poisson
from simstudy.models.composed.fitting import Fitting
from simstudy.theory.population import population_of
from simstudy.theory.terms import true_fitting


def events_in(generating: Scenario, fitting: Fitting, n: int) -> dict[str, float] | None:
    """None where the fit's response is not the model's, or has nothing to call an event."""
    true = true_fitting(generating)
    if fitting.reader.response != true.reader.response or generating.groups:
        return None
    if not (true.limit or isinstance(true.family, Bernoulli | Binomial | Poisson)):
        return None
    each = _events_of_one(generating)
    terms = [name for name in fitting.reader.coefficients[MAIN] if name != INTERCEPT]
    return {"expected": n * each, "terms": len(terms), "censored": 1 - each if true.limit else 0.0}


@remembered
def _events_of_one(generating: Scenario) -> float:
    """Of two outcomes, the rarer counts."""
    true, population = true_fitting(generating), population_of(generating, False)
    data, weights = population.prepared(true.reader), population.weights
    events = float(((data.event if true.limit else data.y) * weights).sum())
    if isinstance(true.family, Bernoulli | Binomial):
        return min(events, float((vars(data).get("trials", 1) * weights).sum()) - events)
    return events
