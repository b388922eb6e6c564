"""One more replicate with profile intervals or a correction, beside its rival or its plain fit.

It needs `pip install firthmodels`, and R with SimDesign on the path.
"""

import tempfile
from functools import partial

import numpy as np
from contests import in_r
from firthmodels import FirthLogisticRegression
from scipy.special import expit
from timers import quickest, timed
from user_models import Logistic, Weibull

import simstudy

N, ROUNDS = 200, 3
BETA = Logistic.parameters["beta"].default
SLOPES = [f"x{j}" for j in range(5)]
REGRESSION = {
    "name": "regression",
    "family": "bernoulli",
    "formula": f"y ~ {' + '.join(SLOPES)}",
    "covariates": {"x": {"name": "norm", "columns": 5}},
    "beta": dict(zip(["Intercept", *SLOPES], BETA, strict=True)),
}


def study(model, n, name, kind, replicates):
    estimator = {"name": name, "inference": [kind]}
    with tempfile.TemporaryDirectory() as out:
        keys = {"replicates": replicates, "jobs": 1, "report": False, "out": out}
        simstudy.run(model=model, n=n, estimator=estimator, **keys)


def firthmodels(method, replicates):
    rng = np.random.default_rng(1)
    for _ in range(replicates):
        x = rng.standard_normal((N, len(SLOPES)))
        y = rng.random(N) < expit(BETA[0] + x @ BETA[1:])
        FirthLogisticRegression().fit(x, y).conf_int(method=method)


def microseconds(work, replicates):
    """From a long run less a short one."""
    few = replicates // 10
    work(2)
    timers = {count: partial(timed, work, count) for count in (few, few + replicates)}
    short, long = quickest(timers, ROUNDS).values()
    return 1e6 * (long - short) / replicates


def against(title, rival, theirs, name, kind, replicates):
    for label, model in (("regression", REGRESSION), ("a user's model", Logistic)):
        own = microseconds(partial(study, model, N, name, kind), replicates)
        print(f"{title}, {label}: {own:,.0f} µs; {rival} {theirs:,.0f} µs; {theirs / own:.1f}×")


if __name__ == "__main__":
    against("Profile", "confint(glm)", 1e6 * in_r("confint.R")[0], "mle", "profile", 2000)
    rival = microseconds(partial(firthmodels, "wald"), 400)
    against("Firth", "firthmodels", rival, "firth", "wald", 8000)
    rival = microseconds(partial(firthmodels, "pl"), 200)
    against("Firth with profiles", "firthmodels", rival, "firth", "profile", 600)
    for n in (20, 100):
        plain = microseconds(partial(study, Weibull, n, "mle", "wald"), 50_000)
        for kind in ("bartlett", "rstar"):
            own = microseconds(partial(study, Weibull, n, "mle", kind), 5000)
            print(f"Weibull, n = {n}, {kind}: {own:,.0f} µs; {own / plain:.0f}× the plain fit")
