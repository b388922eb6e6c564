"""Which cells a study has: a full grid or, with `solve`, the values that its search has tried."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import product
from typing import Any

from simstudy.analysis.crossing import Crossing
from simstudy.analysis.goal import Goal, read_goal
from simstudy.design.planned import Setting
from simstudy.generators.streams import key_of
from simstudy.spec.arms import Arm
from simstudy.spec.compose import Config
from simstudy.spec.overrides import key_path
from simstudy.spec.studyfile import with_path

Values = dict[str, Any]
Settings = Iterator[tuple[Values, Values, str]]  # of the model, of `assume`, and a search's name
Cells = Iterator[tuple[str, Any, int, str]]  # the estimator, n, the replicates and the trail


@dataclass(frozen=True)
class Grid:
    replicates: int

    def settings(self, arm: Arm) -> Settings:
        return ((values, changes, "") for values, changes in _crossed(arm))

    def cells(self, setting: Setting, estimators: Iterable[str]) -> Cells:
        return ((label, n, self.replicates, "") for label in estimators for n in setting.arm.n)


@dataclass(frozen=True)
class Search:
    """Each setting, n and estimator has a trail of its own, named by all that sets it apart."""

    goal: Goal
    together: bool  # whether a setting's estimators need the same data sets

    def settings(self, arm: Arm) -> Settings:
        about = [self.goal.key, arm.label, arm.model.label, arm.assume and arm.assume.label]
        named = {
            sha256(key_of([*about, self._at(values, None), changes]).encode()).hexdigest()[:8]: (
                values,
                changes,
            )
            for values, changes in _crossed(arm)
        }
        for name, (values, changes) in named.items():
            points = self._points(self._trails.get(name, ()))
            for x in [None] if self.goal.key == "n" else points:
                yield self._at(values, x), changes, name

    def cells(self, setting: Setting, estimators: Iterable[str]) -> Cells:
        is_of_n, trails = self.goal.key == "n", self._trails.get(setting.search, ())
        for label, n in product(estimators, [None] if is_of_n else setting.arm.n):
            place = f"{setting.search} {n or '-'} "
            trail, rivals = place + label, [own for own in trails if own.startswith(place)]
            for x, count in self._points(rivals if self.together else [trail]).items():
                if self._at(setting.values, x) == setting.values:
                    yield label, int(x) if is_of_n else n, count, trail

    @cached_property
    def _trails(self) -> dict[str, list[str]]:
        """By setting."""
        trails: dict[str, list[str]] = {}
        for trail in self.goal.tried:
            trails.setdefault(trail.partition(" ")[0], []).append(trail)
        return trails

    def _points(self, trails: Iterable[str]) -> dict[float, int]:
        """The first values and those tried since, each with its most replicates."""
        low, high = self.goal.between
        tried = (point for trail in trails for point in self.goal.tried.get(trail, ()))
        return {x: count for x, count in sorted([*self._first, *tried]) if low <= x <= high}

    @cached_property
    def _first(self) -> list[tuple[float, int]]:
        return list(Crossing(self.goal, ()).first_step().items())

    def _at(self, values: Mapping[str, Any], x: float | None) -> Values:
        if self.goal.key == "n":
            return dict(values)
        _, head, *path = key_path(self.goal.key)
        return (
            {**values, head: with_path(values[head], path, x)} if head in values else dict(values)
        )


def search_of(config: Config) -> Grid | Search:
    goal = read_goal(config.keys["solve"])
    return (
        Search(goal, config.keys["failures"] != "each") if goal else Grid(config.keys["replicates"])
    )


def _crossed(arm: Arm) -> Iterator[tuple[Values, Values]]:
    return product(arm.model.settings(), arm.assume.settings() if arm.assume else [{}])
