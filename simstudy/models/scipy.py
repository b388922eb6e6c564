"""Any family of scipy.stats, by the numerical route.

The keys of `params` are the parameters; `loc` and `scale` keep SciPy's defaults unless named.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError, unknown_name
from simstudy.models.base import Known, Model, Size, Values
from simstudy.numerics.domains import Interval, Positive

CIRCULAR = ("vonmises",)  # its period is 2π, which a scale would change
WRAPPED = ("vonmises_line", "wrapcauchy")  # `rvs` folds into one turn, wherever the density lies


@dataclass(frozen=True)
class ScipyFamily(Model):
    """A family of scipy.stats, continuous or discrete."""

    distribution: str
    names: tuple[str, ...] = ()  # the keys of `params`

    guarantees = ("checked",)

    def __post_init__(self) -> None:
        domains = domains_of(self.distribution)
        kind = f"parameter of scipy.stats.{self.distribution}"
        missing = [name for name in domains if name not in ("loc", "scale", *self.names)]
        if missing or not self.names:
            wanted = ", ".join(f"{name}: …" for name in missing or domains)
            raise InputError(f"{self.distribution} needs model.params={{{wanted}}}.")
        if unknown := [name for name in self.names if name not in domains]:
            raise InputError(*(unknown_name(kind, name, domains) for name in unknown))

    @classmethod
    def split_values(cls, values: Values) -> tuple[dict[str, Any], dict[str, Any]]:
        if unknown := sorted(set(values) - {"distribution", "params"}):
            raise InputError(unknown_name("key", unknown[0], ["distribution", "params", "known"]))
        params = values.get("params")
        if not isinstance(params, Mapping):
            raise InputError("model.params must be a mapping, such as {c: 1.5, scale: 2}.")
        return {"distribution": values.get("distribution"), "names": sorted(params)}, dict(params)

    @property
    def parameters(self) -> Mapping[str, Interval]:
        return {k: domain for k, domain in domains_of(self.distribution).items() if k in self.names}

    @property
    def _family(self) -> Any:
        return _families()[self.distribution]

    @property
    def support(self) -> Interval | None:
        return Interval(-np.inf, np.inf, whole=True) if hasattr(self._family, "pmf") else None

    def constants(self) -> Known:
        unnamed = domains_of(self.distribution).keys() - self.names
        return {name: value for name, value in (("loc", 0), ("scale", 1)) if name in unnamed}

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        arguments, draw = self._arguments(theta), partial(self._family.rvs, size=size)
        if self.distribution in WRAPPED:
            loc, scale = arguments.pop("loc", 0), arguments.pop("scale", 1)
            return np.asarray(loc + scale * draw(random_state=rng, **arguments))
        return np.asarray(draw(random_state=rng, **arguments))

    def logpdf(self, data: Named, theta: Named) -> Array:
        log_density = getattr(self._family, "logpmf", None) or self._family.logpdf
        # Beside data outside the support, some families fail on a lone value that has axes.
        lone = {
            k: v.item() for k, v in vars(theta).items() if type(v) is np.ndarray and v.size == 1
        }
        return np.asarray(log_density(data.y, **vars(theta) | lone))

    def problems(self, theta: Named, free: Collection[str]) -> Sequence[str]:
        if np.isnan(self._family.support(**vars(theta))).any():
            return [f"scipy.stats.{self.distribution} doesn't allow these model.params together."]
        if self.distribution in CIRCULAR and ("scale" in free or vars(theta).get("scale", 1) != 1):
            return [
                f"{self.distribution} is a law of angles, whose period is 2π. Leave out `scale`, "
                "or take vonmises_line."
            ]
        return []

    def _arguments(self, theta: Named) -> dict[str, Any]:
        whole = {name for name, domain in self.parameters.items() if domain.whole}
        return {k: int(value) if k in whole else value for k, value in vars(theta).items()}


@cache
def _families() -> dict[str, Any]:
    from scipy import stats  # slow to import, and no other model needs it

    kinds = (stats.rv_continuous, stats.rv_discrete)
    return {name: family for name, family in vars(stats).items() if isinstance(family, kinds)}


@cache
def domains_of(distribution: str, others: tuple[str, ...] = ()) -> dict[str, Interval]:
    """A mistyped name may also have meant one of the `others`."""
    if distribution not in _families():
        choices = [*_families(), *others]
        raise InputError(unknown_name("scipy.stats distribution", distribution, choices))
    # SciPy has no public list of domains; `scipy.stats.fit` reads this one.
    domains = {
        info.name: Interval(
            *info.endpoints,
            closed=all(
                included or np.isinf(end)
                for included, end in zip(info.inclusive, info.endpoints, strict=True)
            ),
            whole=info.integrality,
        )
        for info in _families()[distribution]._param_info()
    }
    # It lists the size of `nbinom` as whole, though the family takes any positive one.
    return domains | {"n": Positive()} if distribution == "nbinom" else domains
