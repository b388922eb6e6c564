"""The sample mean with Student's t interval, for experiments on the bootstrap."""

from simstudy import Estimator, Result


class SampleMean(Estimator):
    """The sample mean. Its own interval is Student's."""

    def fit(self, likelihood, data):
        n = data.y.shape[1]
        return Result(data.y.mean(axis=1), data.y.std(axis=1, ddof=1) / n**0.5, df=n - 1)
