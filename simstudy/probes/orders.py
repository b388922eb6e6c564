"""The exact errors of estimates and intervals, where a gamma-distributed sum is sufficient.

Such errors soon fall below what a simulation can resolve. Here the methods are applied to one data
set for each of many values of the sum, whose law is known.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from simstudy.arrays import Array, Named
from simstudy.estimators.catalogue import builtin_estimator
from simstudy.generators.pilot import pilot
from simstudy.generators.scenario import Scenario
from simstudy.methods.kinds import KINDS
from simstudy.methods.maxima import maximise
from simstudy.probes.base import Rows, probe, row
from simstudy.probes.needs import one_number_each, one_parameter, smooth
from simstudy.theory.regularity import likelihood_of

SCORES = np.linspace(-7, 7, 141)  # of the sum, on the normal scale
ESTIMATORS = ("mle", "cox_snell", "firth")
INTERVALS = ("wald", "profile", "bartlett", "rstar")


def _gamma_law(scenario: Scenario) -> tuple[float, float] | None:
    """The shape and rate of an observation, if the parameter moves only the rate of a gamma law."""
    likelihood, y = likelihood_of(scenario), pilot(scenario, (1, 20)).y
    if not (y > 0).all():
        return None
    u = likelihood.space.unconstrain(scenario.theta[None]) + np.array([[0], [0.1]])
    terms = likelihood.logpdf(Named(y=y.repeat(2, axis=0)), likelihood.space.constrain(u)).T
    basis = np.column_stack([np.log(y[0]), -y[0], np.ones(y.size)])
    powers, rates, _ = found = np.linalg.lstsq(basis, np.nan_to_num(terms))[0]
    is_gamma = np.allclose(basis @ found, terms) and np.isclose(powers[0], powers[1])
    return (powers[0] + 1, rates[0]) if is_gamma else None


def _gamma_sum(scenario: Scenario) -> str | None:
    return None if _gamma_law(scenario) else "The data must be gamma with a known shape."


@probe(
    ["bias", "level_error", "one_sided_error", "bias_order", "level_order", "one_sided_order"],
    ["n"],
    [one_parameter, one_number_each, smooth, _gamma_sum],
    method=(*ESTIMATORS, *INTERVALS),
)
def exact_errors(scenario: Scenario, sizes: Sequence[int], level: float) -> Rows:
    """The size of each method's exact error, and the power of 1/n by which it falls."""
    sizes = sorted(sizes)
    found = [_errors(scenario, n, level) for n in sizes]
    for quantity, method in found[0]:
        errors = np.abs([each[quantity, method] for each in found])
        orders = -np.diff(np.log(errors)) / np.diff(np.log(sizes))
        yield row(quantity, errors, n=sizes, method=method)
        yield row(f"{quantity.removesuffix('_error')}_order", orders, n=sizes[1:], method=method)


def _errors(scenario: Scenario, n: int, level: float) -> dict[tuple[str, str], float]:
    from scipy.interpolate import CubicSpline  # slow to import

    law, likelihood, truth = _gamma_law(scenario), likelihood_of(scenario), scenario.theta[0]
    assert law is not None
    sums = special.gammainccinv(n * law[0], special.ndtr(-SCORES)) / law[1]
    data = Named(y=np.outer(sums, special.softmax(np.linspace(-1.5, 1.5, n))))
    chances = special.softmax(-(SCORES**2) / 2)
    fits = {e: maximise(builtin_estimator(e)(), likelihood, data, None) for e in ESTIMATORS}
    errors = {("bias", e): float(chances @ fit.theta[:, 0] - truth) for e, fit in fits.items()}

    def share_above(limits: Array) -> float:
        roots = CubicSpline(SCORES, limits[:, 0] - truth).roots(extrapolate=False)
        below = special.ndtr(roots[0]) if len(roots) else 1.0
        return float(below if limits[0, 0] > truth else 1 - below)

    for kind in INTERVALS:
        low, high, _ = KINDS[kind].single(fits["mle"], level, np.array([np.nan]))
        misses = np.array([share_above(low), 1 - share_above(high)]) - (1 - level) / 2
        errors["level_error", kind] = float(misses.sum())
        errors["one_sided_error", kind] = float(np.abs(misses).mean())
    return errors
