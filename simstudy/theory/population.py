"""The law of a regression's data, as weighted nodes over which to take expectations."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.formulas.reading import LIMIT, Reader
from simstudy.generators.pilot import remembered
from simstudy.generators.scenario import Scenario
from simstudy.models.composed.covariates import Covariate, EachOwn
from simstudy.models.composed.population import Points, covariate_points, response_nodes
from simstudy.models.regression import Regression

DRAWN_LIMIT = "censoring time"


@dataclass(frozen=True)
class Population:
    """K responses at each of M points of the covariates."""

    points: Points
    responses: dict[str, Array]  # (K, M): the response by its name, and `event` if it is censored
    chances: Array  # (K, M): of each response, given its point

    @property
    def weights(self) -> Array:
        """(K, M), adding up to 1."""
        return np.asarray(self.chances * self.points.weights)

    def prepared(self, reader: Reader) -> Named:
        """As K data sets of M rows, which share the memory of their design."""
        shape, points = self.chances.shape, self.points.columns
        columns = self.responses | {k: np.broadcast_to(a, shape) for k, a in points.items()}
        if any(name in self.responses for f in reader.formulas.values() for name in f.covariates):
            return reader.prepared(columns)
        design = vars(reader.design_arrays(points, (1, shape[1])))
        arrays = vars(replace(reader, formulas=reader.without_terms).prepared(columns))
        return Named(**arrays | {k: np.broadcast_to(a, shape) for k, a in design.items()})


@partial(remembered, most=2)
@np.errstate(all="ignore")
def population_of(generating: Scenario, equal_weights: bool = False) -> Population:
    """A formula that pools rows, as `center` does, needs points of `equal_weights`."""
    model = generating.model
    assert isinstance(model, Regression)
    reader, limit, given = model.fitting.reader, model.fitting.limit, generating.design
    drawn = [c for c in model.covariates if not (given and set(c.columns) <= set(vars(given)))]
    drawn += [Covariate((DRAWN_LIMIT,), limit)] if limit and limit != EachOwn() else []
    points = covariate_points(drawn, given, generating.n, equal_weights or reader.pools_rows)
    design = reader.design_arrays(points.columns, (1, len(points.weights)))
    theta = model.predicted.linked(design, generating.space.single(generating.theta))
    limits = vars(design).get(LIMIT, points.columns.get(DRAWN_LIMIT))
    nodes, chances = response_nodes(model.predicted.family, theta, design, limits)
    responses = {model.response: nodes.y} | ({"event": nodes.event} if limit else {})
    return Population(points, responses, chances)
