"""The same work as simstudy's, as people write it without: a loop over replicates.

Each `fit` takes one data set and its starts, and gives the estimates and their standard errors.
"""

import numpy as np
from scipy.optimize import minimize
from sklearn.mixture import GaussianMixture

WEIGHT = 0.3


def draw_mixture(rng, size):
    return rng.standard_normal(size) + 2.5 * (rng.random(size) >= WEIGHT)


def fit_mixture(y, starts):
    """Textbook EM until a step is under 1e-8, and the observed information at the best end."""
    log_prior_odds, total, n, ends = np.log((1 - WEIGHT) / WEIGHT), y.sum(), len(y), []
    for mu0, mu1 in starts:
        for _ in range(50_000):
            first = 1 / (1 + np.exp(log_prior_odds + (mu1 - mu0) * (y - (mu0 + mu1) / 2)))
            count, weighted = first.sum(), first @ y
            old0, old1, mu0, mu1 = mu0, mu1, weighted / count, (total - weighted) / (n - count)
            if max(abs(mu0 - old0), abs(mu1 - old1)) < 1e-8:
                break
        z0, z1 = y - mu0, y - mu1
        density = WEIGHT * np.exp(-z0 * z0 / 2) + (1 - WEIGHT) * np.exp(-z1 * z1 / 2)
        ends.append((np.log(density).sum(), [mu0, mu1], first, z0, z1))
    _, estimate, first, z0, z1 = max(ends, key=lambda end: end[0])
    gaps = np.array([z0, -z1])
    information = np.diag([first.sum(), n - first.sum()]) - (gaps * first * (1 - first)) @ gaps.T
    return estimate, np.sqrt(np.diag(np.linalg.inv(information)))


def draw_poisson(rng, size):
    return rng.poisson(3, size)


def fit_poisson(y, starts):
    return [y.mean()], [np.sqrt(y.mean() / len(y))]


def draw_free_mixture(rng, size):
    return rng.standard_normal(size) + 4 * (rng.random(size) >= WEIGHT)


def fit_free_mixture(y, starts):
    """scikit-learn gives no standard errors, and is not charged for any."""
    fits = [
        GaussianMixture(
            2,
            covariance_type="spherical",
            tol=1e-10,
            reg_covar=0,
            max_iter=50_000,
            init_params="random_from_data",  # the cheapest; the starts then replace its result
            weights_init=[weight, 1 - weight],
            means_init=[[mu0], [mu1]],
            precisions_init=[sigma0**-2, sigma1**-2],
        ).fit(y[:, None])
        for weight, mu0, mu1, sigma0, sigma1 in starts
    ]
    best = max(fits, key=lambda fit: fit.lower_bound_)
    order = np.argsort(best.means_[:, 0])
    weights, means, sds = (
        best.weights_[order],
        best.means_[order, 0],
        best.covariances_[order] ** 0.5,
    )
    return [weights[0], *means, *sds], None


def weibull_logpdf(y, shape, scale):
    z = y / scale
    return np.log(shape / scale) + (shape - 1) * np.log(z) - z**shape


def draw_weibull(rng, size):
    return 2 * rng.weibull(1.5, size)


def fit_weibull(y, starts):
    """BFGS on the log scale, and a Hessian by differences at the best end."""

    def cost(u):
        return -weibull_logpdf(y, *np.exp(u)).sum()

    u = min((minimize(cost, np.log(start)) for start in starts), key=lambda end: end.fun).x
    steps = 1e-4 * np.eye(2)
    hessian = [
        [(cost(u + a + b) - cost(u + a - b) - cost(u - a + b) + cost(u - a - b)) for a in steps]
        for b in steps
    ]
    return np.exp(u), np.exp(u) * np.sqrt(4e-8 * np.diag(np.linalg.inv(hessian)))
