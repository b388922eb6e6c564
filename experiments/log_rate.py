"""On this scale no correction is exact, as Cox and Snell's and Firth's are for the rate itself."""

import numpy as np

from simstudy import Model, Real


class LogRate(Model):
    """Exponential waiting times, by the logarithm of their rate."""

    parameters = {"log_rate": Real(0)}

    def sample(self, rng, theta, size):
        return rng.exponential(np.exp(-theta.log_rate), size)

    def logpdf(self, data, theta):
        return theta.log_rate - np.exp(theta.log_rate) * data.y
