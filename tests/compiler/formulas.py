"""Models made from a bare formula."""

import numpy as np

from simstudy import Model, Real
from simstudy.arrays import Named
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.space import Space


def likelihood_for(logpdf, lengths=None, known=None, **domains):
    """Its parameters are a and b unless others are given."""
    domains = domains or {"a": Real(), "b": Real()}
    members = {"parameters": domains, "logpdf": staticmethod(logpdf)}
    return Likelihood(type("Formula", (Model,), members)(), Space(domains, lengths or {}, known))


def compiled(logpdf, data, **keys):
    likelihood = likelihood_for(logpdf, **keys)
    assert likelihood.compilation(data).obstacle == ""
    return likelihood


def one_each(**arrays):
    """A data set for each value."""
    return Named(**{name: np.array(values, float)[:, None] for name, values in arrays.items()})
