"""The built-in laws of a response, by name."""

from collections.abc import Mapping

from simstudy.models.composed.families.base import Family
from simstudy.models.composed.families.categories import Bernoulli, Binomial, Ordinal
from simstudy.models.composed.families.continuous import Beta, Gamma, Normal, Student, Studies
from simstudy.models.composed.families.counts import NegativeBinomial, Poisson, ZeroInflatedPoisson
from simstudy.models.composed.families.survival import Exponential, Lognormal, Weibull

__all__ = [
    "FAMILIES",
    "Bernoulli",
    "Binomial",
    "Exponential",
    "Family",
    "Lognormal",
    "Normal",
    "Ordinal",
    "Poisson",
    "Studies",
]

FAMILIES: Mapping[str, type[Family]] = {
    "normal": Normal,
    "student": Student,
    "bernoulli": Bernoulli,
    "binomial": Binomial,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "zero_inflated_poisson": ZeroInflatedPoisson,
    "gamma": Gamma,
    "beta": Beta,
    "ordinal": Ordinal,
    "exponential": Exponential,
    "weibull": Weibull,
    "lognormal": Lognormal,
}
