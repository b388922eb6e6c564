"""The maxima that a fit from the user's own starts did not look for."""

from dataclasses import replace

from simstudy.estimators.multistart import Maximiser
from simstudy.likelihood.maxima import ROUGHLY, same_height
from simstudy.realdata.examination import Examination, examine


def with_rival_maxima(found: Examination) -> Examination:
    """The fit stands as it was asked for. What the usual search finds joins its other maxima."""
    estimator = found.cell.estimator
    if not isinstance(estimator, Maximiser) or estimator.start is estimator.starts is None:
        return found
    usual = replace(estimator, start=None, starts=None)
    searched = examine(replace(found.cell, estimator=usual), found.data)
    best = [] if searched.theta is None else [(searched.theta, searched.loglik)]
    modes = list(found.other_modes)
    for theta, loglik in [*best, *searched.other_modes]:
        heights = [found.loglik, *(height for _, height in modes)]
        if not any(same_height(loglik, height, ROUGHLY) for height in heights):
            modes.append((theta, loglik))
    return replace(found, other_modes=sorted(modes, key=lambda mode: -mode[1]))
