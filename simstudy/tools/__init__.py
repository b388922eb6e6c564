"""Likelihood tools for any model that has the parts. Each takes a `simstudy.scenario(...)`."""

from simstudy.tools.curves import kl_divergence, loglik
from simstudy.tools.fisher import information, information_in, score_and_hessian
from simstudy.tools.inputs import sample
from simstudy.tools.iterates import missing_information, q_function, trace
from simstudy.tools.testing import wald_score_ratio

__all__ = [
    "information",
    "information_in",
    "kl_divergence",
    "loglik",
    "missing_information",
    "q_function",
    "sample",
    "score_and_hessian",
    "trace",
    "wald_score_ratio",
]
