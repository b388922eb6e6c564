"""Regression studies without a folder: their cells, records and fits."""

import numpy as np
import pandas as pd

from simstudy.design.describe import describe
from simstudy.design.prepare import prepare
from simstudy.engine.replicates import simulate
from simstudy.records import Status
from simstudy.spec.compose import Request
from simstudy.spec.overrides import parse_overrides
from simstudy.validation import plain


def cells(*overrides, **keys):
    keys = plain({"isolate": False} | keys)
    return prepare(Request(parse_overrides(overrides) | keys, [], False)).cells


def cell(n=100, estimator="mle", keys=None, **model):
    [one] = cells(model={"name": "regression"} | model, n=n, estimator=estimator, **keys or {})
    return one


def estimands(one):
    return {estimand.name: estimand for estimand in describe(one).estimands}


def run(one, replicates):
    return simulate(one, describe(one), 0, replicates)


def drawn(one, replicates):
    """The first data sets, as (R, n) columns by name."""
    batches = one.generator.batches(one.seed, one.n, range(replicates), replicates, one.guard())
    parts = [vars(batch.data) for batch in batches]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def fitted(data, names, hypotheses=None, **settings):
    """One data set's fit: a table by name, with its `status`, `message` and `loglik` in attrs."""
    [one] = cells(
        model=lambda rng: data,
        estimands=dict.fromkeys(names, 0),
        hypotheses=hypotheses,
        estimator={"name": "mle"} | settings,
    )
    record = describe(one)
    fits = simulate(one, record, 0, 1)
    columns = {name: values[0] for name, values in fits.columns.items()}
    table = pd.DataFrame(
        {name: values for name, values in columns.items() if np.ndim(values)},
        index=[estimand.name for estimand in record.estimands],
    )
    table.attrs = {key: columns.get(key) for key in ("message", "loglik")}
    table.attrs["status"] = Status(fits.status[0])
    return table
