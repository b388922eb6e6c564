"""What pooled clusters tell of a fit with a random intercept."""

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.base import Estimator
from simstudy.estimators.mle import MLE
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.integrated import NODES
from simstudy.models.composed.mixed import SD
from simstudy.numerics.linalg import inverse
from simstudy.records import Status
from simstudy.theory.regularity import likelihood_of

CLEAR_OF_ZERO = 8  # standard errors of an SD, which are 4 of its square


def pooled_fit(
    fitted: Scenario, estimator: Estimator, data: Named, truth: Array | None
) -> tuple[Array, Array, Array] | None:
    """The limit (p,), each cluster's influence (p, G) and the inverse information (p, p).

    A right model gives its `truth`, and gets the law of the exact maximum. An SD of 0 has no
    influence, but NaN.
    """
    nodes = getattr(estimator, "nodes", None) or NODES
    mle = MLE(nodes=nodes if truth is None else max(nodes, NODES))
    if mle.refusal(likelihood := likelihood_of(fitted)):
        return None
    likelihood, space = mle.likelihood(likelihood), fitted.space
    if truth is None:
        fits = mle.fit(likelihood, data)
        if fits.status is None or fits.status[0] > Status.BOUNDARY:
            return None
    theta = (fits.estimate[0] if truth is None else truth).copy()
    is_sd, on_edge = (
        np.array(space.names) == SD,
        space.on_closed_edge(space.unconstrain(theta[None])),
    )
    if (on_edge[0] & ~is_sd).any():
        return None
    scores = np.concatenate(likelihood.scores(data, theta[None]))
    information, products = -likelihood.derivatives(data, theta[None])[2][0], scores @ scores.T
    if truth is not None:  # for a small SD the Hessian is mostly noise
        information = np.where(is_sd | is_sd[:, None], products, information)
        is_zero = on_edge[0]
    else:
        variances = inverse(information[None])[0][0].diagonal()
        is_zero = is_sd & ~(theta > CLEAR_OF_ZERO * np.sqrt(variances))
    apart = np.where(is_zero | is_zero[:, None], np.eye(space.size), information)
    [bread], [pivot] = inverse(apart[None])
    theta[is_zero], influence = 0, np.where(is_zero[:, None], np.nan, bread @ scores)
    return (theta, influence, bread) if pivot > 0 else None
