"""The verdicts in sentences, for the top of the report and for the terminal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import FEWEST_ESTIMATES, Check, Level, Verdict, overall, severity
from simstudy.analysis.explanations import Explanation
from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.montecarlo import Z99
from simstudy.analysis.sample import is_simulated
from simstudy.analysis.series import Series
from simstudy.analysis.wording import percent, rounded, sentence, short, with_mcse
from simstudy.phrases import counted, key_text, listed
from simstudy.report.trends import background, trends

MOST_VALUES = 4
LAW_CHECKS = ("bias", "variance", "normality", "limit")
LAW = {Verdict.DIFFERS: "fails", Verdict.UNDECIDED: "is undecided", Verdict.AGREES: "holds"}
INTERVALS = {
    Verdict.DIFFERS: "don't cover as claimed",
    Verdict.UNDECIDED: "are undecided",
    Verdict.AGREES: "cover as claimed",
}
BIAS = {
    Verdict.DIFFERS: "the estimates are biased",
    Verdict.UNDECIDED: "the bias is undecided",
    Verdict.AGREES: "the bias is negligible",
}
TEST = {
    Level.EXCEEDED: "the test doesn't keep its level",
    Level.DOUBTFUL: "the test probably doesn't keep its level",
    Level.UNDECIDED: "the test's level is undecided",
    Level.CONSERVATIVE: "the test is conservative",
    Level.KEPT: "the test keeps its level",
}


@dataclass(frozen=True)
class Command:
    purpose: str
    word: str
    arguments: Sequence[str] = ()


@dataclass(frozen=True)
class Statement:
    verdict: Verdict
    text: str
    detail: str = ""
    commands: Sequence[Command] = ()


@dataclass(frozen=True)
class Answer:
    """What the study says about one series."""

    label: str
    statements: Sequence[Statement]  # one for each outcome among its cells
    remarks: Sequence[str]  # on the series as a whole


def answers(analysis: Analysis, most: int) -> list[Answer]:
    return [
        Answer(
            analysis.label(series.keys),
            [
                *(
                    _statement(analysis, series, cells)
                    for cells in grouped(series.cells, partial(_story, series))
                ),
                *_missed_maxima(analysis, series),
                *_rejected_peaks(series),
            ],
            [*trends(series), *background(series), *_limits(series), *_derived(series)],
        )
        for series in analysis.series[:most]
    ]


def tally(analysis: Analysis) -> str:
    """How many cells have each verdict."""
    phrases = {
        Verdict.AGREES: "all checks agree in {:,}",
        Verdict.DIFFERS: "some check differs in {:,}",
        Verdict.UNDECIDED: "the evidence is too thin in {:,}",
        Verdict.NOT_APPLICABLE: "no check applies in {:,}",
    }
    verdicts = [cell.verdict for cell in analysis.cells]
    parts = (text.format(verdicts.count(v)) for v, text in phrases.items() if v in verdicts)
    text = f"Of {counted(len(verdicts), 'cell')}, {listed(parts)}."
    if missed := sum(cell.missed_maxima is not None for cell in analysis.cells):
        text += f" In {missed:,}, some fits missed the highest maximum."
    return text


def partial_notice(analysis: Analysis) -> Statement | None:
    stored = sum(cell.stored for cell in analysis.cells)
    planned = sum(cell.record.replicates for cell in analysis.cells)
    if stored >= planned:
        return None
    text = f"This study is partial: it holds {stored:,} of the {planned:,} fits planned."
    return Statement(Verdict.UNDECIDED, text, commands=[Command("To finish it", "resume")])


def _outcome(cell: CellAnalysis) -> str:
    """Completes "At n = 100 …"."""

    def verdict(*names: str) -> Verdict:
        return overall(check for check in cell.main_checks if check.name in names)

    if cell.verdict is Verdict.UNDECIDED and cell.failures:
        return "nothing can be confirmed"
    law, parts = verdict(*_law_checks(cell)), []
    if law in LAW:
        parts.append((law, f"{_law_name(cell)} {LAW[law]}"))
    if "bias" not in _law_checks(cell) and verdict("bias") in BIAS:
        parts.append((verdict("bias"), BIAS[verdict("bias")]))
    is_wald = cell.record.misspecified and next(iter(cell.record.kinds), "wald") == "wald"
    wald = "Wald intervals" if is_wald else "the intervals"
    for name, subject in {"coverage": wald, "sandwich_coverage": "sandwich intervals"}.items():
        if law is not Verdict.DIFFERS and verdict(name) in INTERVALS:
            parts.append((verdict(name), f"{subject} {INTERVALS[verdict(name)]}"))
    if verdict("size") is not Verdict.NOT_APPLICABLE:
        worst = Level.worst(check.level for check in cell.main_checks if check.name == "size")
        parts.append((verdict("size"), TEST[worst]))
    if not parts and (power := _power(cell)):
        return f"the test rejects in {power} of replicates"
    if not parts:
        return "no check applies" if cell.stored else "no fit is stored yet"
    good = listed(text for verdict, text in parts if verdict is Verdict.AGREES)
    other = listed(text for verdict, text in parts if verdict is cell.verdict != Verdict.AGREES)
    if cell.verdict is Verdict.UNDECIDED and not good and other not in TEST.values():
        return "the evidence is too thin for a verdict"
    return ", but ".join(filter(None, [good, other]))


def _law_checks(cell: CellAnalysis) -> Sequence[str]:
    """The bias stands apart where no law is claimed, or where the law centres off the target."""
    has_law = cell.has_theory or not is_simulated(cell.record)
    return LAW_CHECKS if has_law and all(e.tends_to is None for e in cell.main) else LAW_CHECKS[1:]


def _power(cell: CellAnalysis) -> str:
    rates = {e.name: cell.measures[e.name].get("rejection_rate") for e in cell.main}
    return listed(
        (_of(cell, percent(rate), name) for name, rate in rates.items() if rate and rate.used),
        MOST_VALUES,
    )


def _of(cell: CellAnalysis, value: str, parameter: str) -> str:
    return f"{value} for {parameter}" if len(cell.main) > 1 else value


def _story(series: Series, cell: CellAnalysis) -> tuple[str, str]:
    """Cells with the same outcome for the same reason share a statement."""
    reason = _reason(series, cell)
    return _outcome(cell), reason.kind if reason else ""


def _reason(series: Series, cell: CellAnalysis) -> Explanation | None:
    """What may follow "because": the cause that accounts for most of what the outcome names."""
    if cell.verdict is Verdict.NOT_APPLICABLE and _power(cell):
        return None  # a power is a fact, and failed fits are not its cause
    if cell.verdict is not Verdict.DIFFERS:
        return cell.failures  # they keep a cell from agreeing, but prove nothing more
    named = _named_checks(cell)
    causes = [*cell.explanations, series.small_sample_bias(cell)]
    best = max(causes, key=lambda cause: severity(cause.accounts_for & {*named}))
    return best if best.accounts_for & {*named} else None


def _named_checks(cell: CellAnalysis) -> list[Check]:
    """The checks that differ and that the outcome speaks of: those of the law come first."""
    differing = [check for check in cell.main_checks if check.verdict is Verdict.DIFFERS]
    return [check for check in differing if check.name in _law_checks(cell)] or differing


def _law_name(cell: CellAnalysis) -> str:
    if not cell.record.maximises_likelihood:
        return "normality about the target"
    if any(estimand.limit for estimand in cell.main):
        return "there is no normal law, and the model's own limit law"
    return "the sandwich law" if cell.record.misspecified else "the normal law"


def _statement(analysis: Analysis, series: Series, cells: Sequence[CellAnalysis]) -> Statement:
    """The outcome that these cells share, with the details of the largest."""
    cell = cells[-1]
    text = _outcome(cell)
    if cell.n:
        text = f"at n = {listed(key_text(each.n) for each in cells)} {text}"
    reason, details = _reason(series, cell), _symptoms(cell)
    others = [cause for cause in (*cell.explanations, cell.failures) if cause and cause != reason]
    if reason:
        named = {*_named_checks(cell)}
        partly = bool(named) and 2 * severity(named & reason.accounts_for) <= severity(named)
        because = f"{'partly because' if partly else 'because'} {reason.clause}"
        if len(cells) == 1:
            text += f", {because}" if partly else f" {because}"
        else:
            details.insert(0, f"that is {because}")
        details.append(reason.evidence)
    for cause in others:
        details += [f"also, {cause.clause}", cause.evidence]
    coverage = overall(check for check in cell.main_checks if check.name.endswith("coverage"))
    if coverage is Verdict.AGREES and "intervals" not in _outcome(cell):
        there = f"at n = {key_text(cell.n)} " if cells[1:] else ""
        details.append(f"{there}the intervals cover as claimed all the same")
    if cell.verdict is not Verdict.NOT_APPLICABLE and not (
        cell.has_theory or any(cell.null.values())
    ):
        details.append(
            f"the test rejects in {power} of replicates" if (power := _power(cell)) else ""
        )
    commands = list(_replay(analysis, cell, [reason, *others] if reason else others))
    if cell.verdict is Verdict.UNDECIDED and not cell.failures:
        open_checks = [check for check in cell.main_checks if check.verdict is Verdict.UNDECIDED]
        hardest = max(open_checks, key=lambda check: check.replicates_needed or 0)
        if hardest.measured.used >= FEWEST_ESTIMATES:
            details.append(_open_question(hardest))
        details.append(hardest.reason)
        if (needed := hardest.replicates_needed or 0) > cell.record.replicates:
            commands.append(Command("To run them", "resume", [f"replicates={needed}"]))
    details = [detail for detail in details if detail]
    if details and len(cells) > 1:
        details[0] = f"at n = {key_text(cell.n)}, {details[0][0].lower()}{details[0][1:]}"
    detail = " ".join(map(sentence, details))
    return Statement(
        cell.verdict, sentence(text), detail, commands if analysis.is_simulated else ()
    )


def _missed_maxima(analysis: Analysis, series: Series) -> Iterator[Statement]:
    """Whatever the verdict, it is then not about the maximum likelihood estimator."""
    found = [(cell, cell.missed_maxima) for cell in series.cells if cell.missed_maxima]
    if found:
        cell, missed = found[-1]
        others = listed(key_text(each.n) for each, _ in found[:-1])
        details = [
            missed.evidence,
            f"It also happened at n = {others}." if others else "",
            "To study the global maximum, use more starts, as with estimator.starts=50.",
        ]
        yield Statement(
            Verdict.UNDECIDED,
            sentence(f"at n = {key_text(cell.n)} {missed.clause}"),
            " ".join(filter(None, details)),
            list(_replay(analysis, cell, [missed])),
        )


def _rejected_peaks(series: Series) -> Iterator[Statement]:
    counts = [
        f"{cell.rejected_peaks:,} of {cell.stored:,} fits at n = {key_text(cell.n)}"
        for cell in series.cells
        if cell.rejected_peaks
    ]
    if counts:
        yield Statement(
            Verdict.NOT_APPLICABLE,
            f"In {listed(counts)}, a higher peak of the likelihood was set aside as spurious.",
            "It had a collapsed component, so the estimate is the highest of the other peaks.",
        )


def _symptoms(cell: CellAnalysis) -> list[str]:
    """For each kind of check that differs, its values."""
    spread = "asymptotic" if cell.record.maximises_likelihood else "empirical"
    level = f"{short(100 * cell.record.level)}%"
    phrases = {
        "bias": f"the bias, in {spread} SEs, is {{}}",
        "variance": "the ratio of the variance to the asymptotic one is {}",
        "coverage": f"coverage of {level} intervals is {{}}",
        "sandwich_coverage": f"coverage of {level} sandwich intervals is {{}}",
        "size": f"the type I error is {{}}, against {short(100 - 100 * cell.record.level)}%",
        "normality": "the Kolmogorov distance from the normal law is {}",
        "tails": "the share beyond 3.29 SDs, in multiples of the normal law's, is {}",
        "limit": "the Kolmogorov distance from the limit law is {}",
    }

    def value(check: Check) -> str:
        text = rounded(check.measured.value, check.measured.mcse)
        if check.name.endswith("coverage"):
            text = percent(cell.measures[check.parameter][check.name])
        elif check.name == "size":
            text = percent(cell.measures[check.parameter]["rejection_rate"])
        return _of(cell, text, check.parameter)

    differing = [check for check in cell.main_checks if check.verdict is Verdict.DIFFERS]
    if len(cell.main) > MOST_VALUES:  # the worst must not be among those left out
        differing.sort(key=lambda check: -check.severity)
    return [
        phrase.format(listed(values, MOST_VALUES))
        for name, phrase in phrases.items()
        if (values := [value(check) for check in differing if check.quantity == name])
    ]


def _open_question(check: Check) -> str:
    measured = check.measured
    low, high = (rounded(end, measured.mcse) for end in (measured.low, measured.high))
    return (
        f"the {check.quantity.replace('_', ' ')} check of {check.parameter} gives {low} to {high}, "
        f"against a band of {short(check.band[0])} to {short(check.band[1])}"
    )


def _replay(
    analysis: Analysis, cell: CellAnalysis, causes: Sequence[Explanation]
) -> Iterator[Command]:
    replicate = next((cause.replicate for cause in causes if cause.replicate is not None), None)
    if replicate is not None:
        keys = {**analysis.telling_keys(cell.record.keys), "n": cell.n, "replicate": replicate}
        arguments = [f"{name}={_override_value(x)}" for name, x in keys.items() if x is not None]
        yield Command(f"Replicate {replicate} shows it", "replay", arguments)


def _override_value(value: object) -> str:
    if isinstance(value, str) and not re.fullmatch(r"[\w./:-]+", value, re.ASCII):
        return '"' + value.replace('"', '\\"') + '"'
    return key_text(value)


def _limits(series: Series) -> Iterator[str]:
    """Where theory says that the estimates settle beside a declared truth."""
    last = series.cells[-1]
    for estimand in last.main[:MOST_VALUES]:
        if estimand.tends_to is None:
            continue
        measures, mcse = last.measures[estimand.name], estimand.target_mcse
        if abs(measures["bias"].theory) <= max(Z99 * mcse, 1e-3 * measures["emp_se"].value):
            continue  # it is the truth, as far as can be told
        predicted = f"a bias of {rounded(measures['bias'].theory, mcse)}"
        found = with_mcse(measures["bias"])
        if (covered := measures.get("coverage")) and covered.theory >= 0:
            predicted += f" and a coverage of {short(100 * covered.theory, 3)}%"
            found += f" and {percent(covered)}"
        yield (
            f"Under the fitted model the estimates of {estimand.name} tend to "
            f"{rounded(estimand.tends_to, mcse)}, where the truth is "
            f"{short(last.targets[estimand.name])}. At n = {key_text(last.n)} that predicts "
            f"{predicted}; the simulation gives {found}."
        )


def _derived(series: Series) -> Iterator[str]:
    """Derived quantities get a word only where they fare worse or better than the parameters."""
    last = series.cells[-1]
    estimable = [estimand.name for estimand in last.main if estimand.derived]
    if estimable and not last.record.estimands[0].derived:
        yield f"Only {listed(estimable)} can be estimated, as a function of the parameters."
    worse: dict[str, list[str]] = {}
    for cell in series.cells:
        checks = filter(cell.decides, cell.checks)
        differing = (check.parameter for check in checks if check.verdict is Verdict.DIFFERS)
        if cell.verdict is not Verdict.DIFFERS:
            for name in dict.fromkeys(differing):
                worse.setdefault(name, []).append(key_text(cell.n))
    if worse:
        where = (f"{name} at n = {listed(sizes)}" for name, sizes in worse.items())
        yield f"Among derived quantities, a check differs for {'; '.join(where)}."
