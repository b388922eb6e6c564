"""Cells and fits without configuration or files, for the tests of models and estimators."""

import numpy as np

from simstudy.arrays import Named
from simstudy.design.describe import describe
from simstudy.engine.cell import Cell
from simstudy.engine.replicates import simulate
from simstudy.estimators.catalogue import build_estimator, builtin_estimator
from simstudy.generators.model import ModelGenerator
from simstudy.generators.scenario import build_scenario
from simstudy.likelihood.inference import infer
from simstudy.models.catalogue import builtin_model
from simstudy.spec.locations import option_files
from simstudy.theory.regularity import likelihood_of
from simstudy.yamlfile import read_yaml

MODELS = sorted(option_files("model"))


def scenario(model, /, **values):
    """A built-in model by name, with the defaults of its YAML file, or a class."""
    if isinstance(model, str):
        defaults = read_yaml(option_files("model")[model])["model"]
        model, values = builtin_model(defaults.pop("name")), defaults | values
    return build_scenario(model, values)


def estimator(method="mle", **settings):
    return build_estimator(
        builtin_estimator(method) if isinstance(method, str) else method, settings
    )


def cell(truth, n, replicates, method="mle", assumed=None, seed=1, **settings):
    return Cell(
        ModelGenerator(truth), estimator(method, **settings), n, replicates, seed, assumed=assumed
    )


def run(one):
    return simulate(one, describe(one), 0, one.replicates)


def fit(truth, method="mle", settings=None, **arrays):
    """Fit one data set. The result has the estimate, se, loglik and status."""
    data = Named(**{name: np.asarray(array)[None] for name, array in arrays.items()})
    chosen = estimator(method, **settings or {})
    likelihood = chosen.likelihood(likelihood_of(truth))
    with np.errstate(all="ignore"):
        fits = chosen.fit(likelihood, data)
        found = infer(likelihood, data, fits.estimate, fits.status)
    return Named(
        estimate=found.estimate[0],
        se=None if found.se is None else found.se[0],
        loglik=found.loglik[0],
        status=fits.status[0],
        fits=fits,
    )


def assert_mean(values, expected, expected_mcse=0.0):
    """The mean of each column lies within four Monte Carlo SEs."""
    values = np.asarray(values, float)
    mcse = np.hypot(values.std(axis=0, ddof=1) / np.sqrt(len(values)), expected_mcse)
    assert np.all(np.abs(values.mean(axis=0) - expected) <= 4 * mcse), (values.mean(axis=0), mcse)
