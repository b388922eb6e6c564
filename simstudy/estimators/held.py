"""How a profile likelihood is maximised over the parameters that it doesn't hold."""

from simstudy.arrays import Array, Named
from simstudy.estimators.mle import MLE
from simstudy.estimators.newton import Newton
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends


def climb_held(likelihood: Likelihood, data: Named, rows: Array, start: Array) -> Ends:
    """Never by EM, as an M step need not be right for every choice of known parameters."""
    return (Newton() if likelihood.regular else MLE()).climb(likelihood, data, rows, start)
