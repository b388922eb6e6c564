"""What a formula's estimator fits: the columns that it reads, and the model that it makes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from simstudy.arrays import Named
from simstudy.errors import InputError
from simstudy.formulas.aliasing import Aliasing
from simstudy.formulas.design import Levels
from simstudy.formulas.expressions import Columns
from simstudy.formulas.parsing import INTERCEPT
from simstudy.formulas.prepared import CLUSTER
from simstudy.formulas.reading import MAIN, Reader
from simstudy.models.base import Model
from simstudy.models.composed.covariates import Law
from simstudy.models.composed.families import Bernoulli, Family, Normal, Ordinal, Studies
from simstudy.models.composed.mixed import Mixed
from simstudy.models.composed.predicted import Predicted
from simstudy.models.composed.wrappers import Censored, Weighted
from simstudy.numerics.domains import COUNTS, Interval, NonNegative, Positive

ROLE_DOMAINS = {
    "event": Interval(0, 1, whole=True),
    "weights": NonNegative(),
    "trials": COUNTS,
    "variance": Positive(),
}


@dataclass(frozen=True, eq=False)
class Fitting:
    reader: Reader
    family: Model | None = None  # None for a method without a likelihood
    known: Mapping[str, float] = field(default_factory=dict)
    # Where the data's model is a regression: the law of its censoring, and values of the family's
    # other parameters at which to probe the density.
    limit: Law | None = None
    typical: Mapping[str, Any] = field(default_factory=dict)
    # Of a regression's own: the names of all its covariates, and the levels of those with labels.
    covariates: Sequence[str] | None = None
    declared: Levels = field(default_factory=dict)
    is_surveyed: bool = False  # whether the reader has its levels
    # Without a family: the scale of the coefficients, and the columns that don't get one.
    own_scale: str = ""
    absorbed: tuple[str, ...] = ()

    @property
    def key(self) -> Hashable:
        """Equal for two that fit alike."""
        family, reader = self.family, self.reader
        settings = repr([family and family.settings(), reader.roles, reader.levels, self.known])
        return family and family.classes(), *reader.formulas.items(), settings

    @property
    def is_linear_mixed(self) -> bool:
        return bool(self.reader.group) and self._is_plain(Normal)

    @property
    def is_meta_analysis(self) -> bool:
        return self._is_plain(Studies) and not (self.reader.group or "weights" in self.reader.roles)

    def _is_plain(self, family: type[Family]) -> bool:
        is_alone = len(self.reader.formulas) == 1 and self.reader.roles.get("event", 1) == 1
        return is_alone and type(self.family) is family

    def resampled_by(self, cluster: str | None) -> Self:
        """With the labels of the clusters that a bootstrap draws, if it does."""
        if cluster is None:
            return self
        if self.reader.group not in (None, cluster):
            raise InputError(f"Resample the formula's own groups, {self.reader.group}.")
        roles = {CLUSTER: cluster, **self.reader.roles}
        return replace(self, reader=replace(self.reader, roles=roles))

    def surveyed(self, samples: Sequence[Columns], declared: Levels, own: Levels) -> Self:
        """For data like these, of which one must suit it. Factors keep their `own` levels."""
        reader = self.reader.surveyed(samples, declared)
        levels = {name: own.get(name, found) for name, found in reader.levels.items()}
        fitting, problems = replace(self, reader=reader).with_levels(levels), []
        for sample in samples:
            for stack in fitting.reader.stacks(Named(**sample)):
                if not (problem := stack.problem or fitting.problems(stack.data).get(0)):
                    return fitting
                problems.append(problem)
        raise InputError(f"{problems[0]}.")

    def with_levels(self, levels: Levels | None) -> Self:
        if levels is None:
            return self
        surveyed = replace(self, reader=replace(self.reader, levels=levels), is_surveyed=True)
        fitting = surveyed.reading(surveyed.reader)
        if not fitting.names():
            raise InputError("The formula has no term, which leaves nothing to estimate.")
        return fitting

    def among(self, columns: Columns) -> Self:
        """For a batch with these columns. Unless it has levels, it takes those of the batch."""
        if self.is_surveyed:
            return self.reading(self.reader.among(list(columns)))
        reader = self.reader.surveyed([columns], {})
        return replace(self, reader=reader).with_levels(reader.levels)

    def names(self, aliasing: Aliasing | None = None) -> list[str]:
        """What is estimated."""
        if self.family is None:
            dropped = (*self.absorbed, *(aliasing.dropped if aliasing else ()))
            return [name for name in self.reader.coefficients[MAIN] if name not in dropped]
        return [name for name in self.model(aliasing).parameters if name not in self.known]

    @property
    def scale(self) -> str:
        """Two fits' coefficients can be compared if they have the same."""
        if self.family is None:
            return self.own_scale
        return self.family.scale if isinstance(self.family, Family) else type(self.family).__name__

    def reading(self, reader: Reader) -> Self:
        """With the columns and levels of some data."""
        family, levels = self.family, reader.levels.get(reader.response.name)
        if family and "event" in reader.roles and not family.offers("logsf"):
            raise InputError(f"The data are censored, so {type(family).__name__} needs `logsf`.")
        roles = (*reader.roles, *reader.usual_roles)
        if family and (absent := [role for role in family.design if role not in roles]):
            raise InputError(f"This family needs `{absent[0]}`: a number, or a column's name.")
        if levels is not None and isinstance(family, Ordinal):
            # A cut keeps its name if it still lies between the same two levels.
            usual = list(self.reader.levels.get(reader.response.name, levels))
            pairs = {tuple(usual[j : j + 2]): f"cut{j}" for j in range(len(usual))}
            between = (tuple(levels[j : j + 2]) for j in range(len(levels) - 1))
            cuts = tuple(pairs.get(pair, f"cut above {pair[0]}") for pair in between)
            family = replace(family, cuts=cuts)
        elif levels is not None and not (isinstance(family, Bernoulli) and len(levels) <= 2):
            shown = ", ".join(map(repr, levels[:5]))
            raise InputError(
                f"The response {reader.response.name} holds labels ({shown}), which only the "
                "families bernoulli, with two, and ordinal can take."
            )
        return replace(self, reader=reader, family=family)

    def model(self, aliasing: Aliasing | None = None) -> Predicted:
        """On prepared data."""
        assert self.family is not None
        reader, aliasing = self.reader, aliasing or Aliasing()
        inner = Censored(self.family, self.limit) if "event" in reader.roles else self.family
        absent = {*aliasing.dropped, *([INTERCEPT] if isinstance(self.family, Ordinal) else [])}
        coefficients = {
            key: tuple(name for name in names if name not in absent)
            for key, names in reader.coefficients.items()
        }
        effects = reader.effects
        others = [*list(self.family.parameters)[1:], *(effects.parameters if effects else ())]
        if clash := [name for name in (*others, "all", "known") if name in coefficients[MAIN]]:
            raise InputError(
                f"The term {clash[0]} has a name with another use. Write I({clash[0]}) in the "
                "formula."
            )
        return (partial(Mixed, effects=effects) if effects else Predicted)(
            Weighted(inner) if "weights" in reader.roles else inner,
            coefficients,
            tuple(key for key, formula in reader.formulas.items() if formula.offsets),
            aliasing.ill_conditioned,
        )

    def problems(self, data: Named) -> dict[int, str]:
        """By row, what is wrong with prepared data sets that the family can't give."""
        roles, response = self.reader.roles, self.reader.response.name
        rules = [
            (role, str(roles[role]), own) for role, own in ROLE_DOMAINS.items() if role in roles
        ]
        if self.family and self.family.support:
            rules.append(("y", f"for this family the response {response}", self.family.support))
        found = {}
        for role, label, domain in (rule for rule in rules if rule[0] in vars(data)):
            values = vars(data)[role]
            bad = ~domain.holds(values) if values.dtype.kind != "U" else np.ones(values.shape, bool)
            for row in np.flatnonzero(bad.any(axis=1)).tolist():
                found[row] = f"{label} must be {domain}, not {values[row, bad[row]][0].item()!r}"
        if {"y", "trials"} <= vars(data).keys() and data.trials.dtype.kind != "U":
            for row in np.flatnonzero((data.y > data.trials).any(axis=1)).tolist():
                found.setdefault(row, f"{response} is above the number of trials")
        return found
