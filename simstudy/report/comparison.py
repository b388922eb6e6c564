"""A comparison in sentences: which methods keep their level, and which is best."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from simstudy.analysis.checks import MOST_FAILURES, TOO_MANY_FAILURES, Check, Level, Verdict
from simstudy.analysis.contests import Contest, Entry
from simstudy.analysis.grid import grouped
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.standings import Ranking, Standings
from simstudy.analysis.wording import counted, listed, percent, rounded, sentence, short, with_mcse
from simstudy.report.answers import Command, Statement

MOST_OUTCOMES = 3  # of one ranking that are told one by one
MOST_METHODS = 6


@dataclass(frozen=True)
class _Claimed:
    """A level that methods claim."""

    check: str
    measure: str
    subject: str  # begins a statement
    quantity: str
    settings: str  # in which it is checked


@dataclass(frozen=True)
class _Merit:
    """A measure by which methods are ranked."""

    measure: str
    subject: str
    best: str  # completes "X …"
    worded: Callable[[Measured], str]


@dataclass(frozen=True)
class _Case:
    contest: Contest
    entry: Entry
    check: Check


SIZE = _Claimed("size", "rejection_rate", "Tests", "type I error", "null ")
COVERAGE = _Claimed("coverage", "coverage", "Intervals", "coverage", "")
ACCURACY = _Merit("rmse", "Accuracy", "has the smallest RMSE", with_mcse)
WIDTH = _Merit("width", "Width", "has the narrowest intervals", with_mcse)
POWER = _Merit("rejection_rate", "Power", "is the most powerful", percent)
LEVELS = {  # for one method, for several, and the colour
    Level.EXCEEDED: ("doesn't keep its level", "don't keep their level", Verdict.DIFFERS),
    Level.UNDECIDED: ("may keep its level", "may keep their level", Verdict.UNDECIDED),
    Level.CONSERVATIVE: (
        "keeps its level, and is conservative",
        "keep their level, and are conservative",
        Verdict.AGREES,
    ),
    Level.KEPT: ("keeps its level", "keep their level", Verdict.AGREES),
}


def statements(standings: Standings) -> list[Statement]:
    """Nothing for a study of one method. Tests come first where some method is only that."""
    if not standings.analysis.compares:
        return []
    estimates = [*_bias(standings), *_best(standings, ACCURACY)]
    estimates += [*_levels(standings, COVERAGE), *_best(standings, WIDTH)]
    tests = []
    if standings.is_about_tests:
        tests = [*_levels(standings, SIZE), *_unchecked(standings), *_best(standings, POWER)]
    if all(entry.estimand.estimated for entry in standings.entries):
        return [*estimates, *tests]
    return [*tests, *estimates]


def _bias(standings: Standings) -> Iterator[Statement]:
    cases = [
        _Case(contest, entry, check)
        for contest in standings.contests
        for entry in contest.entries
        if entry.is_first_kind
        and (check := entry.cell.check(entry.estimand.name, "bias"))
        and check.verdict is not Verdict.NOT_APPLICABLE
    ]
    methods = grouped(cases, lambda case: case.entry.estimator)
    if not methods[1:]:
        return
    details, biased = [], []
    for own in methods:
        if differing := [case for case in own if case.check.verdict is Verdict.DIFFERS]:
            worst = max(differing, key=lambda case: abs(case.check.measured.value))
            bias, ses = worst.entry.of_estimates("bias") or Measured(), worst.check.measured
            biased.append(worst.entry.estimator)
            details.append(
                f"For {biased[-1]}{_share(standings, len(differing), len(own), '')}, it "
                f"{'reaches' if differing[1:] else 'is'} {with_mcse(bias)}, or "
                f"{rounded(abs(ses.value), ses.mcse)} SEs{_at(standings, [worst.contest])}."
            )
    target = (
        " about the pseudo-true values" if any(c.entry.estimand.pseudo_true for c in cases) else ""
    )
    if biased:
        text = f"Bias{target}: {listed(biased)} {'are' if biased[1:] else 'is'} biased."
        yield Statement(Verdict.DIFFERS, text, " ".join(details[:MOST_METHODS]))
    elif all(case.check.verdict is Verdict.AGREES for case in cases):
        yield Statement(Verdict.AGREES, f"Bias{target}: it is negligible for every method.")
    else:
        yield Statement(Verdict.UNDECIDED, f"Bias{target}: no method is shown to be biased.")


def _levels(standings: Standings, claimed: _Claimed) -> Iterator[Statement]:
    """Each method is told under its worst level."""
    cases = [
        _Case(contest, entry, check)
        for contest in standings.contests
        for entry in contest.entries
        if (check := entry.check(claimed.check))
    ]
    methods = grouped(cases, lambda case: standings.method(case.entry))
    for level in reversed(Level):
        such = [own for own in methods if Level.worst(c.check.level for c in own) is level]
        if not such:
            continue
        one, several, verdict = LEVELS[level]
        names = listed((standings.method(own[0].entry) for own in such), most=10)
        nominal = such[0][0].entry.cell.record.level
        nominal = 1 - nominal if claimed is SIZE else nominal
        text = (
            f"{claimed.subject} at {short(100 * nominal)}%: {names} {several if such[1:] else one}"
        )
        details = [_evidence(standings, claimed, level, own) for own in such[:MOST_METHODS]]
        commands = []
        if level is Level.UNDECIDED:
            text += ", but the evidence is too thin"
            unsure = [case for own in such for case in own if case.check.level is level]
            if any(case.check.reason == TOO_MANY_FAILURES for case in unsure):
                details.append(TOO_MANY_FAILURES)
            needed = max(case.check.replicates_needed or 0 for case in unsure)
            if standings.analysis.is_simulated and needed > unsure[0].entry.cell.record.replicates:
                commands = [Command("To decide it", "resume", [f"replicates={needed}"])]
        yield Statement(verdict, f"{text}.", " ".join(details), commands)


def _evidence(standings: Standings, claimed: _Claimed, level: Level, cases: Sequence[_Case]) -> str:
    def value(case: _Case) -> Measured:
        return case.entry.of_kind(claimed.measure) or Measured()

    method = standings.method(cases[0].entry)
    if level is Level.KEPT:
        ordered = sorted(map(value, cases), key=lambda measured: measured.value)
        span = " to ".join(dict.fromkeys([percent(ordered[0]), percent(ordered[-1])]))
        return f"For {method} the {claimed.quantity} is {span}."
    such = [case for case in cases if case.check.level is level]
    extreme = min if level is Level.CONSERVATIVE else max
    worst = extreme(such, key=lambda case: case.check.measured.value)
    return (
        f"For {method}{_share(standings, len(such), len(cases), claimed.settings)}, the "
        f"{claimed.quantity} {'reaches' if such[1:] else 'is'} {percent(value(worst))}"
        f"{_at(standings, [worst.contest])}."
    )


def _unchecked(standings: Standings) -> Iterator[Statement]:
    tests = [entry for entry in standings.entries if entry.of_kind("rejection_rate")]
    methods = grouped(tests, standings.method)
    names = [standings.method(own[0]) for own in methods if not any(e.is_null for e in own)]
    if names:
        yield Statement(
            Verdict.UNDECIDED,
            f"Tests: the level of {listed(names)} is not checked.",
            "No setting is known to have a true null hypothesis. If one has, name it with "
            "null_when, as in null_when.model.effect=0."
            if standings.analysis.is_simulated
            else "In no setting is the truth the null value.",
        )


def _best(standings: Standings, merit: _Merit) -> Iterator[Statement]:
    rankings = standings.rankings(merit.measure)

    def names(entries: Sequence[Entry]) -> list[str]:
        return [e.estimator if merit is ACCURACY else standings.method(e) for e in entries]

    outcomes = grouped(rankings, lambda r: (frozenset(names(r.best)), bool(r.behind or r.barred)))
    if len(outcomes) > MOST_OUTCOMES:
        wins = Counter(name for ranking in rankings for name in names(ranking.best))
        for name in names([e for ranking in rankings for e in (*ranking.behind, *ranking.barred)]):
            wins.setdefault(name, 0)
        (_, most), *_ = counts = wins.most_common()
        leaders = [name for name, count in counts if count == most]
        others = [f"{name} in {count:,}" for name, count in counts if count < most]
        who = f"each of {listed(leaders)}" if leaders[1:] else leaders[0]
        text = (
            f"{merit.subject}: {who} {merit.best}, or is within Monte Carlo error of it, in "
            f"{most:,} of {_cases(standings, len(rankings), '')}."
        )
        details = [f"That is so of {listed(others, most=10)}." if others else ""]
        details += _caveats(standings, merit, rankings)
        yield Statement(Verdict.NOT_APPLICABLE, text, " ".join(filter(None, details)))
        return
    for same in outcomes:
        first, best = same[0], names(same[0].best)
        if not best:
            text = "no method can be ranked"
        elif not (first.behind or first.barred):
            text = "the methods don't differ by more than Monte Carlo error"
        elif best[1:]:
            text = f"{listed(best, most=10)} are best, within Monte Carlo error of each other"
        else:
            text = f"{best[0]} {merit.best}"
        if best and any(ranking.barred for ranking in same):
            text = f"of the methods that can be ranked, {text}"
        where = _at(standings, [ranking.contest for ranking in same])
        if not outcomes[1:] and same[1:]:
            where = f" in all {_cases(standings, len(same), '')}"
        details = [_example(standings, merit, same, names), *_caveats(standings, merit, same)]
        detail = " ".join(filter(None, details))
        yield Statement(Verdict.NOT_APPLICABLE, f"{merit.subject}: {text}{where}.", detail)


def _example(
    standings: Standings,
    merit: _Merit,
    rankings: Sequence[Ranking],
    names: Callable[[Sequence[Entry]], list[str]],
) -> str:
    """The values where the lead over the next method is largest."""

    def value(entry: Entry) -> Measured:
        return entry.ranked_by(merit.measure) or Measured()

    def lead(ranking: Ranking) -> float:
        first, second = value(ranking.best[0]).value, value(ranking.behind[0]).value
        return abs(first - second) / (1 if merit is POWER else second or 1)

    if not (decided := [ranking for ranking in rankings if ranking.best and ranking.behind]):
        return ""
    clearest = max(decided, key=lead)
    pair = [clearest.best[0], clearest.behind[0]]
    values = (
        f"{merit.worded(value(e))} for {name}" for e, name in zip(pair, names(pair), strict=True)
    )
    opening = (
        f"the lead is largest{_at(standings, [clearest.contest])}:" if rankings[1:] else "it is"
    )
    return sentence(f"{opening} {', against '.join(values)}")


def _caveats(standings: Standings, merit: _Merit, rankings: Sequence[Ranking]) -> list[str]:
    """Who was not ranked, and which winners rest on an unsure level or on fewer fits."""

    def methods(entries: Sequence[Entry], holds: Callable[[Entry], object]) -> str:
        return listed(dict.fromkeys(standings.method(e) for e in entries if holds(e)))

    def level(entry: Entry) -> Level | None:
        return standings.level(merit.measure, entry)

    barred = [entry for ranking in rankings for entry in ranking.barred]
    best = [e for ranking in rankings if ranking.behind or ranking.barred for e in ranking.best]
    found = {
        "Not ranked where it doesn't keep its level: {}.": methods(
            barred, lambda entry: level(entry) is Level.EXCEEDED
        ),
        "Not ranked where it has infinite intervals: {}.": methods(
            barred, lambda entry: level(entry) is not Level.EXCEEDED
        ),
        "That assumes that the level is kept, which is not shown for {}.": methods(
            best, lambda entry: merit is not ACCURACY and level(entry) in (Level.UNDECIDED, None)
        ),
        "Over 1% of the replicates of {} are left out, for failed fits.": methods(
            best, lambda entry: entry.cell.left_out[entry.estimand.name] > MOST_FAILURES
        ),
    }
    return [text.format(names) for text, names in found.items() if names]


def _cases(standings: Standings, count: int, adjective: str) -> str:
    return counted(count, f"{adjective}{'case' if standings.has_many_topics else 'setting'}")


def _share(standings: Standings, count: int, total: int, adjective: str) -> str:
    if total == 1:
        return ""
    return (
        f", in {'all' if count == total else f'{count:,} of'} {_cases(standings, total, adjective)}"
    )


def _at(standings: Standings, contests: Sequence[Contest]) -> str:
    places = [place for contest in contests if (place := standings.place(contest))]
    if len(places) > 3:
        return f" in {_cases(standings, len(places), '')}, such as {places[0]}"
    return f" at {'; '.join(places)}" if places else ""
