"""Who wins each contest. A method that doesn't keep its level wins none."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from simstudy.analysis.checks import KIND_CHECKS, Level
from simstudy.analysis.contests import Contest, Entry
from simstudy.analysis.grid import Analysis
from simstudy.phrases import key_text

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
    def __init__(self, analysis: Analysis, contests: Sequence[Contest] | None = None) -> None:
        self.analysis = analysis
        self.contests = analysis.contests if contests is None else contests
        self.entries = [entry for contest in self.contests for entry in contest.entries]
        self.tests = [entry for entry in self.entries if entry.of_kind("rejection_rate")]
        self._one_estimator = len({cell.record.keys["estimator"] for cell in analysis.cells}) == 1
        self._levels: dict[Entry, Level | None] = {}

    @cached_property
    def topics(self) -> list[str]:
        """First those that the study moves from their null value, and an intercept last."""
        every = dict.fromkeys(contest.topic for contest in self.contests)
        return sorted(every, key=lambda topic: (topic not in self._moved, topic == "Intercept"))

    @cached_property
    def of_estimates(self) -> "Standings":
        """Topic by topic. What one method alone estimates is left to the verdicts, if any."""
        shared = [c for c in self.contests if c.entries[1:] and self.analysis.has_theory]
        rank = {topic: at for at, topic in enumerate(self.topics)}
        ordered = sorted(shared or self.contests, key=lambda contest: rank[contest.topic])
        return Standings(self.analysis, ordered)

    @cached_property
    def of_tests(self) -> "Standings":
        """A likelihood tests every parameter, but a study is about those that it moves."""
        if not (self._moved and self.analysis.has_theory):
            return self.of_estimates
        asked = [
            contest
            for contest in self.contests
            if contest.topic in self._moved or not contest.entries[0].estimand.estimated
        ]
        return Standings(self.analysis, asked)

    @cached_property
    def _moved(self) -> set[str]:
        """The topics that are tested both where their hypothesis is true and where it is false."""
        states = {
            (contest.topic, entry.is_null)
            for contest in self.contests
            for entry in contest.entries
            if entry.of_kind("rejection_rate")
        }
        return {topic for topic, is_null in states if (topic, not is_null) in states}

    def method(self, entry: Entry) -> str:
        if not entry.kind:
            return entry.estimator
        return entry.kind if self._one_estimator else f"{entry.estimator} ({entry.kind})"

    @property
    def has_many_topics(self) -> bool:
        return len(self.topics) > 1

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
        return bool(self._moved)

    def test_level(self, entry: Entry) -> Level | None:
        """The worst in the null settings of the same n that differ in the fewest keys."""
        if entry not in self._levels:
            keys, nulls = _key_texts(entry), self._nulls.get(_method_at_n(entry), [])
            distances = [len(own - keys) for own, _ in nulls]
            fewest = min(distances, default=0)
            nearest = {level for (_, level), d in zip(nulls, distances, strict=True) if d == fewest}
            self._levels[entry] = Level.worst(nearest) if nearest else None
        return self._levels[entry]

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
