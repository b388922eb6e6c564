"""One more replicate of a BCa interval for a mean, beside a loop over `scipy.stats.bootstrap`."""

import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

import simstudy

RESAMPLES, ROUNDS = 999, 3


class Mean(simstudy.Estimator):
    def fit(self, likelihood, data):
        return simstudy.Fits(data.y.mean(axis=1))


def ours(n, replicates):
    estimator = {"name": Mean, "inference": ["bca"], "resamples": RESAMPLES}
    keys = {"estimands": {"mean": 0.5}, "report": False, "jobs": 1, "isolate": False}
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "study")
        simstudy.run(
            model="exponential", estimator=estimator, n=n, replicates=replicates, out=out, **keys
        )


def scipys(n, replicates):
    rng = np.random.default_rng(1)
    for _ in range(replicates):
        stats.bootstrap([rng.exponential(0.5, n)], np.mean, n_resamples=RESAMPLES, rng=rng)


def microseconds(function, n, replicates):
    def seconds(count):
        started = time.process_time()
        function(n, count)
        return time.process_time() - started

    short, long = (min(seconds(count) for _ in range(ROUNDS)) for count in (10, 10 + replicates))
    return 1e6 * (long - short) / replicates


if __name__ == "__main__":
    for n, replicates in ((30, 1500), (300, 300)):
        own, rival = (microseconds(function, n, replicates) for function in (ours, scipys))
        print(f"BCa, n = {n}: {own:,.0f} µs; SciPy {rival:,.0f} µs; {rival / own:.1f}× as quick")
