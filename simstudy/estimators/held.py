"""How a profile likelihood is maximised over the parameters that it doesn't hold."""

from simstudy.arrays import Array, Named
from simstudy.estimators.mle import MLE
from simstudy.estimators.newton import Newton
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends
from simstudy.models.composed.mixed import Mixed


def climb_held(likelihood: Likelihood, data: Named, rows: Array, start: Array) -> Ends:
    """Never by EM, as an M step need not be right for every choice of known parameters."""
    is_plain = likelihood.regular and not isinstance(likelihood.model, Mixed)
    return (Newton() if is_plain else MLE()).climb(likelihood, data, rows, start)
