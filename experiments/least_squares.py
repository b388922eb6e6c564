"""Least squares for censored responses, which takes the zeros for ordinary values."""

import numpy as np

from simstudy import Estimator, Fits


class LeastSquares(Estimator):
    """Ordinary least squares of y on x, with the zeros left in."""

    def refusal(self, likelihood):
        names = likelihood.space.all_names
        is_regression = names[0] == "beta0" and names[-1] == "sigma" and not likelihood.space.known
        return None if is_regression else "it needs a regression with no known parameters"

    def fit(self, likelihood, data):
        x = np.concatenate([np.ones((*data.y.shape, 1)), data.x], axis=2)
        beta = np.linalg.pinv(x.mT @ x) @ (x.mT @ data.y[:, :, None])
        residuals = data.y - (x @ beta)[:, :, 0]
        return Fits(np.column_stack([beta[:, :, 0], residuals.std(axis=1)]))
