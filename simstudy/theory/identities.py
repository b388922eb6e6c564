"""Simulated information with a fraction of the draws, by Bartlett's identities.

The score has mean 0, and so has its outer product plus the Hessian. As control variates they
explain most of the outer product's noise.
"""

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.providers.exact import Exact

GROUP = 16  # observations that a kernel sums as one data set
MOST_PARAMETERS = 12  # the controls grow as their square
CHANCE = 6  # Monte Carlo SEs by which a control's mean may miss 0


def controlled_products(likelihood: Likelihood, data: Named, theta: Array) -> Array | None:
    """(G, p, p): terms whose mean is the information, from one long data set.

    None if the identities can't be had cheaply, or don't hold.
    """
    size, count = likelihood.space.size, shape_of(data)[1] // GROUP
    if size > MOST_PARAMETERS or not likelihood.compilation(data).program:
        return None
    arrays = {name: array[0, : count * GROUP] for name, array in vars(data).items()}
    groups = Named(**{k: a.reshape(count, GROUP, *a.shape[1:]) for k, a in arrays.items()})
    if not isinstance(provider := likelihood.provider(groups), Exact):
        return None
    points, (i, j) = np.tile(theta, (count, 1)), np.triu_indices(size)
    _, score, hessian = provider.hessian(groups, points)
    products = provider.products(groups, points, None)[:, i, j]
    gaps = products + hessian[:, i, j]
    is_rounding = gaps.std(axis=0) <= 1e-8 * products.std(axis=0)  # of a density linear in theta
    controls = np.hstack([score, gaps[:, ~is_rounding]])
    controls /= controls.std(axis=0)
    if not (np.abs(controls.mean(axis=0)) < CHANCE / np.sqrt(count)).all():
        return None
    found, half = np.empty((count, size, size)), count // 2
    # Slopes from the other half leave no bias.
    for own, other in ((np.s_[:half], np.s_[half:]), (np.s_[half:], np.s_[:half])):
        x = controls[other] - controls[other].mean(axis=0)
        slopes = np.linalg.pinv(x.T @ x, 1e-9, hermitian=True) @ (x.T @ products[other])
        found[own, i, j] = found[own, j, i] = products[own] - controls[own] @ slopes
    return found / GROUP
