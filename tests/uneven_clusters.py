"""1,000 awkward data sets. Run it in clusters/ to write lme4's criterion for each to lme4.csv."""

import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import simstudy

DESIGNS = {"few": [1, 2, 3, 8, 4, 12], "lopsided": [1, 2, 2, 3, 25] * 3}
FORMULAS = {"intercept": "y ~ x + arm + (1 | g)", "slope": "y ~ x + arm + (1 + x | g)"}
CASES = list(product(DESIGNS, FORMULAS, ("reml", "mle")))
EACH = 125
SCRIPT = """
suppressMessages(library(lme4))
sets <- read.csv(commandArgs(TRUE)[1])
fit <- function(d) suppressMessages(suppressWarnings(
  logLik(lmer(as.formula(d$formula[1]), d, REML = d$estimator[1] == "reml"))))
writeLines(c("loglik", sprintf("%.9f", sapply(split(sets, sets$number), fit))), "lme4.csv")
"""


def uneven(rng, design):
    g = rng.permutation(np.repeat(np.arange(len(DESIGNS[design])), DESIGNS[design]))
    x = rng.normal(size=len(g)) + rng.normal(size=g.max() + 1)[g]
    a, b = rng.choice([0, 0.3, 1, 3], (2, 1)) * rng.normal(size=(2, g.max() + 1))
    return {"y": a[g] + b[g] * x + rng.normal(size=len(g)), "x": x, "arm": g % 2, "g": g}


def study(number, estimator, **keys):
    model = {"name": uneven, "design": CASES[number][0]}
    keys |= {"estimands": {"arm": 0}, "replicates": EACH, "seed": number, "report": False}
    return simstudy.run(model=model, estimator=estimator, jobs=1, isolate=False, **keys)


if __name__ == "__main__":
    import pandas as pd

    frames = {}

    def keep(data):
        frames[data.y.sum()] = data
        return data.y.sum()

    with tempfile.TemporaryDirectory() as folder:
        sets = []
        for number, (_, effects, estimator) in enumerate(CASES):
            for key in study(number, keep, out=f"{folder}/{number}").replicates.estimate:
                about = {"number": len(sets), "formula": FORMULAS[effects], "estimator": estimator}
                sets.append(frames[key].assign(**about))
        pd.concat(sets).to_csv(path := Path(folder, "sets.csv"))
        (script := Path(folder, "fit.R")).write_text(SCRIPT)
        subprocess.run([(sys.argv[1:] or ["Rscript"])[0], script, path], check=True)
