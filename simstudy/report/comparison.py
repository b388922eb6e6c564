"""A comparison in sentences: which methods keep their level, and which is best."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median_high

from scipy import special

from simstudy.analysis.checks import MOST_FAILURES, TOO_MANY_FAILURES, Check, Level, Verdict
from simstudy.analysis.contests import Contest, Entry
from simstudy.analysis.grid import grouped
from simstudy.analysis.measures import sharpest_bias
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.standings import Ranking, Standings
from simstudy.analysis.wording import percent, sentence, short, with_mcse
from simstudy.phrases import counted, listed
from simstudy.report.answers import Command, Statement

MOST_OUTCOMES = 3  # of one ranking that are told one by one
MOST_METHODS = 6  # whose values are told
MOST_OF_A_GRID = 3  # the same, where each needs a long name for its setting
Names = Callable[[Sequence[Entry]], list[str]]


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
LEVELS = {  # for one method, for several, and the colour; in the order in which they are told
    Level.KEPT: ("{} keeps its level", "{} keep their level", Verdict.AGREES),
    Level.CONSERVATIVE: (
        "{} keeps its level, and is conservative",
        "{} keep their level, and are conservative",
        Verdict.AGREES,
    ),
    Level.EXCEEDED: ("{} doesn't keep its level", "{} don't keep their level", Verdict.DIFFERS),
    Level.DOUBTFUL: (
        "{} probably doesn't keep its level",
        "{} probably don't keep their level",
        Verdict.UNDECIDED,
    ),
    Level.UNDECIDED: (
        "it is undecided whether {} keeps its level",
        "it is undecided whether {} keep their level",
        Verdict.UNDECIDED,
    ),
}


def statements(standings: Standings) -> list[Statement]:
    """Nothing for a study of one method."""
    if not standings.analysis.compares:
        return []
    about = standings.of_estimates
    estimates = [*_bias(about), *_best(about, ACCURACY)]
    estimates += [*_levels(about, COVERAGE), *_best(about, WIDTH)]
    tests = []
    if standings.is_about_tests:
        about = standings.of_tests
        tests = [*_levels(about, SIZE), *_unchecked(about), *_best(about, POWER)]
    said = [*tests, *estimates] if standings.leads_with_tests else [*estimates, *tests]
    advised = next((statement for statement in said if statement.commands), None)
    return [each if each is advised else replace(each, commands=()) for each in said]


def _subject(standings: Standings, subject: str) -> str:
    """With its parameters, if the study has others."""
    is_whole = len(standings.contests) == len(standings.analysis.contests)
    return subject if is_whole else f"{subject} for {listed(standings.topics)}"


def _most_told(standings: Standings) -> int:
    return MOST_OF_A_GRID if standings.analysis.varying_keys[3:] else MOST_METHODS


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
    for own in sorted(methods, key=lambda own: -max(abs(c.check.measured.value) for c in own)):
        if differing := [case for case in own if case.check.verdict is Verdict.DIFFERS]:
            worst = max(differing, key=lambda case: abs(case.check.measured.value))
            measures = worst.entry.cell.measures[worst.entry.estimand.name]
            bias, ses = sharpest_bias(measures), worst.check.measured  # as the check has it
            biased.append(worst.entry.estimator)
            details.append(
                f"For {biased[-1]}{_share(standings, differing, own, '')} the bias "
                f"{'reaches' if differing[1:] else 'is'} {with_mcse(bias)}, or "
                f"{short(abs(ses.value), 2)} SEs{_at(standings, [worst.contest])}."
            )
    pseudo_true = {case.entry.estimand.pseudo_true for case in cases}
    target = " about the pseudo-true values" if True in pseudo_true else ""
    if len(pseudo_true) > 1:
        target = " about each method's own target"
    subject = _subject(standings, "Bias") + target
    if biased:
        text = f"{subject}: {listed(biased)} {'are' if biased[1:] else 'is'} biased."
        yield Statement(Verdict.DIFFERS, text, " ".join(details[: _most_told(standings)]))
    elif all(case.check.verdict is Verdict.AGREES for case in cases):
        yield Statement(Verdict.AGREES, f"{subject}: it is negligible for every method.")
    else:
        yield Statement(Verdict.UNDECIDED, f"{subject}: no method is shown to be biased.")


def _levels(standings: Standings, claimed: _Claimed) -> Iterator[Statement]:
    """Each method is told under its worst level."""
    cases = [
        _Case(contest, entry, check)
        for contest in standings.contests
        for entry in contest.entries
        if (check := entry.check(claimed.check))
    ]
    methods = grouped(cases, lambda case: standings.method(case.entry))
    confidence = standings.analysis.cells[0].record.level
    nominal = short(100 * (1 - confidence if claimed is SIZE else confidence))
    for level, (one, several, verdict) in LEVELS.items():
        such = [own for own in methods if _overall(own) is level]
        if not such:
            continue
        names = listed((standings.method(own[0].entry) for own in such), most=10)
        subject = _subject(standings, f"{claimed.subject} at {nominal}%")
        text = f"{subject}: {(several if such[1:] else one).format(names)}."
        most = _most_told(standings)
        if such[most:]:  # the worst must not be among those left out
            such.sort(key=lambda own: -max(case.check.measured.value for case in own))
        details = [_evidence(standings, claimed, level, own) for own in such[:most]]
        unsure = [case for own in such for case in _told_under(level, own)]
        commands = []
        if verdict is Verdict.UNDECIDED:
            if any(case.check.reason == TOO_MANY_FAILURES for case in unsure):
                details.append(TOO_MANY_FAILURES)
            # The median, since a value on the very edge of the band would take for ever.
            needed = median_high(case.check.replicates_needed or 0 for case in unsure)
            if standings.analysis.is_simulated and needed > unsure[0].entry.cell.record.replicates:
                commands = [Command("For a sharper answer", "resume", [f"replicates={needed}"])]
        yield Statement(verdict, text, " ".join(details), commands)


def _overall(cases: Sequence[_Case]) -> Level:
    """The worst level, unless among so many settings an exact method might show it by chance."""
    worst = Level.worst(case.check.level for case in cases)
    if not (worst.is_liberal and cases[1:]):
        return worst
    alpha = 1 - cases[0].entry.cell.record.level
    ratios = [case.check.measured for case in cases if case.check.level.is_liberal]
    chances = (special.bdtrc(round(r.value * alpha * r.used) - 1, r.used, alpha) for r in ratios)
    return worst if min(chances) * len(cases) < 0.01 else Level.UNDECIDED


def _told_under(level: Level, cases: Sequence[_Case]) -> list[_Case]:
    """Those at that level, or worse by what may be chance."""
    return [case for case in cases if Level.worst([case.check.level, level]) is case.check.level]


def _evidence(standings: Standings, claimed: _Claimed, level: Level, cases: Sequence[_Case]) -> str:
    def value(case: _Case) -> Measured:
        return case.entry.of_kind(claimed.measure) or Measured()

    method = standings.method(cases[0].entry)
    if level is Level.KEPT:
        ordered = sorted(map(value, cases), key=lambda measured: measured.value)
        span = " to ".join(dict.fromkeys([percent(ordered[0]), percent(ordered[-1])]))
        return f"For {method} the {claimed.quantity} is {span}."
    such = _told_under(level, cases)
    extreme = min if level is Level.CONSERVATIVE else max
    worst = extreme(such, key=lambda case: case.check.measured.value)
    found = percent(value(worst))
    if such[1:]:
        found = f"{'highest' if (claimed is SIZE) == (extreme is max) else 'lowest'}, {found},"
    place = _at(standings, [worst.contest])
    return (
        f"For {method}{_share(standings, such, cases, claimed.settings)} the "
        f"{claimed.quantity} is {found}{place}."
    )


def _unchecked(standings: Standings) -> Iterator[Statement]:
    methods = grouped(standings.tests, standings.method)
    names = [standings.method(own[0]) for own in methods if not any(e.is_null for e in own)]
    if names and standings.leads_with_tests:
        yield Statement(
            Verdict.UNDECIDED,
            f"Tests: the level of {listed(names)} is not checked.",
            "No setting is known to have a true null hypothesis. If one has, name it with "
            "null_when, as in null_when.model.effect=0."
            if standings.analysis.is_simulated
            else "In no setting is the truth the null value.",
        )


def _best(standings: Standings, merit: _Merit) -> Iterator[Statement]:
    def names(entries: Sequence[Entry]) -> list[str]:
        return [e.estimator if merit is ACCURACY else standings.method(e) for e in entries]

    rankings = standings.rankings(merit.measure)
    outcomes = grouped(rankings, lambda ranking: _outcome(merit, ranking, names))
    every = [ranking.contest for ranking in rankings]
    scattered = [
        own[3:] and not _trait(standings, [r.contest for r in own], every) for own in outcomes
    ]
    if len(outcomes) > (1 if any(scattered) else MOST_OUTCOMES):
        said = [_tally(standings, merit, rankings, names)]
    else:
        said = []
        for same in outcomes:
            where = _at(standings, [r.contest for r in same], every)
            if same[1:] and not outcomes[1:]:
                where = f", in {_all(standings, len(same), '')}" if same[0].best else " anywhere"
            text = _outcome(merit, same[0], names) + where
            said.append((text, _example(standings, merit, same, names)))
    subject = _subject(standings, merit.subject)
    for number, (text, detail) in enumerate(said, 1):
        caveats = _caveats(standings, merit, rankings) if number == len(said) else []
        detail = " ".join(filter(None, [detail, *caveats]))
        yield Statement(Verdict.NOT_APPLICABLE, f"{subject}: {text}.", detail)


def _outcome(merit: _Merit, ranking: Ranking, names: Names) -> str:
    best = listed(names([e for e in ranking.contest.entries if e in ranking.best]), most=10)
    if not ranking.best:
        return "no method can be ranked"
    if not (ranking.behind or ranking.barred):
        return "the methods are within Monte Carlo error of each other"
    if not (ranking.behind or ranking.best[1:]):
        return f"only {best} can be ranked"
    among = "of the methods that can be ranked, " if ranking.barred else ""
    if ranking.best[1:]:
        return f"{among}{best} tie for best (within Monte Carlo error)"
    return f"{among}{best} {merit.best}"


def _tally(
    standings: Standings, merit: _Merit, rankings: Sequence[Ranking], names: Names
) -> tuple[str, str]:
    """How often each method is among the best, as a statement and its detail."""
    wins = Counter(dict.fromkeys(names([e for r in rankings for e in (*r.behind, *r.barred)]), 0))
    wins.update(name for ranking in rankings for name in names(ranking.best))
    most = max(wins.values())
    leaders = [name for name, count in wins.items() if count == most]

    def where(name: str) -> str:
        won = [ranking.contest for ranking in rankings if name in names(ranking.best)]
        trait = _trait(standings, won, [ranking.contest for ranking in rankings])
        return f" (those of {trait})" if trait else ""

    others = [f"{name} in {n:,}{where(name)}" for name, n in wins.most_common() if n < most]
    who = f"each of {listed(leaders)}" if leaders[1:] else leaders[0]
    among = "of the methods that can be ranked, " if any(r.barred for r in rankings) else ""
    text = (
        f"{among}{who} {merit.best}, alone or in a tie, in {most:,} of "
        f"{_cases(standings, len(rankings), '')}"
    )
    details = [
        f"That is so of {listed(others, most=10)}." if others else "",
        _example(standings, merit, rankings, names),
    ]
    return text, " ".join(filter(None, details))


def _example(
    standings: Standings,
    merit: _Merit,
    rankings: Sequence[Ranking],
    names: Names,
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
    less = "" if merit is POWER else f", so {short(100 * lead(clearest), 2)}% less"
    return sentence(f"{opening} {', against '.join(values)}{less}")


def _caveats(standings: Standings, merit: _Merit, rankings: Sequence[Ranking]) -> list[str]:
    """Who was not ranked, and which winners rest on an unsure level or on fewer fits."""

    def methods(entries: Sequence[Entry], holds: Callable[[Entry], object]) -> str:
        return listed(dict.fromkeys(standings.method(e) for e in entries if holds(e)))

    def level(entry: Entry) -> Level | None:
        return standings.level(merit.measure, entry)

    barred = [entry for ranking in rankings for entry in ranking.barred]
    best = [e for ranking in rankings if ranking.has_a_winner for e in ranking.best]
    found = {
        "Left unranked where its level is not kept, or in doubt: {}.": methods(
            barred, lambda entry: standings.is_in_doubt(merit.measure, entry)
        ),
        "Left unranked where some intervals are infinite: {}.": methods(
            barred, lambda entry: not standings.is_in_doubt(merit.measure, entry)
        ),
        "Not confirmed to keep its level everywhere that it ranks first: {}.": methods(
            best, lambda entry: merit is not ACCURACY and level(entry) in (Level.UNDECIDED, None)
        ),
        "Over 1% of the replicates of {} are left out, for failed fits.": methods(
            best, lambda entry: entry.cell.left_out[entry.estimand.name] > MOST_FAILURES
        ),
    }
    return [text.format(names) for text, names in found.items() if names]


def _cases(standings: Standings, count: int, adjective: str) -> str:
    return counted(count, f"{adjective}{'case' if standings.has_many_topics else 'setting'}")


def _all(standings: Standings, count: int, adjective: str) -> str:
    return f"all {_cases(standings, count, adjective)}".replace("all 2 ", "both ")


def _share(
    standings: Standings, some: Sequence[_Case], every: Sequence[_Case], adjective: str
) -> str:
    if not every[1:]:
        return ""
    total = _cases(standings, len(every), adjective)
    if len(some) == len(every):
        return f" that is so in {_all(standings, len(every), adjective)};"
    trait = _trait(standings, [case.contest for case in some], [case.contest for case in every])
    return f" that is so in {len(some):,} of {total}{f' (those of {trait})' if trait else ''};"


def _at(standings: Standings, contests: Sequence[Contest], among: Sequence[Contest] = ()) -> str:
    places = [place for contest in contests if (place := standings.place(contest))]
    if trait := _trait(standings, contests, among):
        return f" in the {_cases(standings, len(places), '')} of {trait}"
    if len(places) > 3:
        return f" in {_cases(standings, len(places), '')}, such as {places[0]}"
    at = " for " if standings.has_many_topics else " at "
    joint = f"; and{at}" if any("," in place for place in places) else f" and{at}"
    return at + joint.join(places) if places else ""


def _trait(standings: Standings, some: Sequence[Contest], among: Sequence[Contest]) -> str:
    """What several contests share with each other and with none of the rest, as in "sd = 3"."""
    if not (some[1:] and among):
        return ""
    first = some[0]
    keys = {k: v for k, v in first.keys.items() if all(c.keys.get(k) == v for c in some)}
    topic = first.topic if all(contest.topic == first.topic for contest in some) else ""
    alike = [c for c in among if keys.items() <= c.keys.items() and topic in ("", c.topic)]
    if len(alike) != len(some):
        return ""
    topic = topic if standings.has_many_topics else ""
    return ", ".join(filter(None, [topic, standings.analysis.label(keys)]))
