"""A linear mixed model's likelihood from its definition, with the whole covariance matrix."""

import numpy as np
from scipy.optimize import minimize


def deviance(y, x, z, labels, sigma, sds, correlation):
    """Of the full likelihood at the best coefficients, for one or two effects."""
    correlations = np.where(np.eye(len(sds)), 1, correlation)
    covariance = z @ (np.outer(sds, sds) * correlations) @ z.T * (labels[:, None] == labels)
    root = np.linalg.cholesky(covariance + sigma**2 * np.eye(len(y)))
    white = np.linalg.solve(root, np.column_stack([x, y]))
    residuals = white[:, -1] - white[:, :-1] @ np.linalg.lstsq(white[:, :-1], white[:, -1])[0]
    return len(y) * np.log(2 * np.pi) + 2 * np.log(root.diagonal()).sum() + residuals @ residuals


def least_deviance(y, x, z, labels, known):
    """With some of sigma, two SDs and their correlation held, by their places."""
    free = [place for place in range(4) if place not in known]

    def at(point):
        values = dict(zip(free, point, strict=True)) | known
        return deviance(y, x, z, labels, values[0], [values[1], values[2]], values[3])

    bounds = np.array([(0.1, 9), (0, 9), (0, 9), (-1, 1)])[free]
    starts = (np.array([1, 1, 0.5, correlation])[free] for correlation in (-0.7, 0.7))
    return min(minimize(at, start, bounds=bounds, tol=1e-11).fun for start in starts)
