"""Who wins each contest. A method that doesn't keep its level wins none."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from simstudy.analysis.checks import KIND_CHECKS, Level
from simstudy.analysis.contests import Contest, Entry
from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.wording import key_text

_Method = tuple[str, str, str, int | None]
_Keys = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Ranking:
    contest: Contest
    best: Sequence[Entry]  # within Monte Carlo error of each other
    behind: Sequence[Entry]
    barred: Sequence[Entry]  # for a level in doubt, or for intervals without an end

    @property
    def has_a_winner(self) -> bool:
        """False where all are tied."""
        return bool(self.best and (self.behind or self.barred))


class Standings:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.contests = analysis.contests
        self.entries = [entry for contest in self.contests for entry in contest.entries]
        self.tests = [entry for entry in self.entries if entry.of_kind("rejection_rate")]
        self._one_estimator = len({entry.estimator for entry in self.entries}) == 1
        self._topics = {contest.topic for contest in self.contests}

    def method(self, entry: Entry) -> str:
        if not entry.kind:
            return entry.estimator
        return entry.kind if self._one_estimator else f"{entry.estimator} ({entry.kind})"

    @property
    def has_many_topics(self) -> bool:
        return len(self._topics) > 1

    def place(self, contest: Contest) -> str:
        """A short name for a contest; empty if the study has no other."""
        topic = contest.topic if self.has_many_topics else ""
        return ", ".join(filter(None, [topic, self.analysis.label(contest.keys)]))

    @cached_property
    def is_about_tests(self) -> bool:
        """Any likelihood gives p-values, but few studies of its estimates are made for them."""
        return self.leads_with_tests or not all(entry.cell.has_theory for entry in self.tests)

    @cached_property
    def leads_with_tests(self) -> bool:
        """Whether some method is only a test, or the study runs from the null to other values."""
        if self.analysis.rules.null_when or not all(e.estimand.estimated for e in self.tests):
            return bool(self.tests)
        by_name = grouped(self.tests, lambda entry: entry.estimand.name)
        return any(len({entry.is_null for entry in own}) == 2 for own in by_name)

    def test_level(self, entry: Entry) -> Level | None:
        """The worst in the null settings of the same n that differ in the fewest keys."""
        keys, nulls = _key_texts(entry), self._nulls.get(_method_at_n(entry), [])
        distances = [len(own - keys) for own, _ in nulls]
        fewest = min(distances, default=0)
        nearest = {level for (_, level), d in zip(nulls, distances, strict=True) if d == fewest}
        return Level.worst(nearest) if nearest else None

    def interval_level(self, entry: Entry) -> Level | None:
        return check.level if (check := entry.check("coverage")) else None

    def level(self, name: str, entry: Entry) -> Level | None:
        """That which a method must keep to win by a measure."""
        if name == "rmse":
            return None
        return self.interval_level(entry) if name == "width" else self.test_level(entry)

    def is_in_doubt(self, name: str, entry: Entry) -> bool:
        """A method that errs too often elsewhere at this n must show that here it does not."""
        level = self.level(name, entry)
        if level is Level.UNDECIDED:
            return (
                "coverage" if name == "width" else "size",
                _method_at_n(entry),
            ) in self._exceeded
        return level is not None and level.is_liberal

    def ranking(self, contest: Contest, name: str) -> Ranking | None:
        """By `rmse`, `width` or `rejection_rate`, if at least two methods compete in it."""
        ranked = contest.ranked(name)
        is_test = name == "rejection_rate"
        if not ranked[1:] or (
            any(e.is_null for e in ranked) if is_test else not contest.has_one_target
        ):
            return None
        barred = [
            entry
            for entry in ranked
            if self.is_in_doubt(name, entry) or (name == "width" and entry.of_kind("infinite_rate"))
        ]
        best = contest.best(name, [entry for entry in ranked if entry not in barred])
        return Ranking(contest, best, [e for e in ranked if e not in (*best, *barred)], barred)

    def rankings(self, name: str) -> list[Ranking]:
        return [found for contest in self.contests if (found := self.ranking(contest, name))]

    @cached_property
    def _nulls(self) -> dict[_Method, list[tuple[_Keys, Level]]]:
        nulls: dict[_Method, list[tuple[_Keys, Level]]] = {}
        for entry in self.entries:
            if check := entry.check("size"):
                nulls.setdefault(_method_at_n(entry), []).append((_key_texts(entry), check.level))
        return nulls

    @cached_property
    def _exceeded(self) -> set[tuple[str, _Method]]:
        return {
            (name, _method_at_n(entry))
            for entry in self.entries
            for name in KIND_CHECKS
            if (check := entry.check(name)) and check.level is Level.EXCEEDED
        }


def _method_at_n(entry: Entry) -> _Method:
    return entry.estimator, entry.kind, entry.estimand.name, entry.cell.n


def _key_texts(entry: Entry) -> _Keys:
    return frozenset((name, key_text(value)) for name, value in entry.cell.record.keys.items())
