"""The answer to "can these intervals be trusted?", in words and numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import sqrt

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import MOST_FAILURES, Check, Verdict, judge, miss_ratio, overall
from simstudy.analysis.grid import Analysis
from simstudy.analysis.montecarlo import Z99, Measured
from simstudy.analysis.wording import NO_VALUE, percent, short, with_mcse
from simstudy.phrases import key_text, listed
from simstudy.realdata.words import BLANK, kind_title, table
from simstudy.report.terminal import COLOURS, Line, wrapped

PLAIN_WORDS = ("profile", "score", "sandwich", "percentile", "basic", "studentized")  # of kinds
MOST_DOUBLINGS = 6
LARGEST_N = 10_000  # that is tried unasked


@dataclass(frozen=True)
class Coverage:
    """How one kind of interval fares at one n."""

    cell: CellAnalysis
    shares: dict[str, Measured]  # by parameter
    checks: Sequence[Check]

    @property
    def verdict(self) -> Verdict:
        return overall(self.checks)

    @property
    def worst(self) -> str:
        level = self.cell.record.level
        return max(self.shares, key=lambda name: abs(self.shares[name].value - level))


def coverages(analysis: Analysis) -> dict[str, list[Coverage]]:
    """For each kind of interval that the estimator gives, by rising n."""
    found: dict[str, list[Coverage]] = {}
    for cell in analysis.cells_by_series:
        first, *others = cell.record.kinds or ["wald"]
        kinds: dict[str, dict[str, Measured]] = {kind: {} for kind in (first, "profile", *others)}
        for estimand in cell.main:
            plain = "wald" if "low" in estimand.lacks else first  # as for an SD by Kenward-Roger
            for kind in dict.fromkeys([plain, "profile", *others]):
                measure = "coverage" if kind == plain else f"{kind}_coverage"
                if (share := cell.measures[estimand.name].get(measure)) and share.used:
                    kinds.setdefault(kind, {})[estimand.name] = share
        for own_kind, shares in kinds.items():
            kind = own_kind if own_kind in PLAIN_WORDS else kind_title(own_kind)
            if shares:
                ratios = {k: miss_ratio(v, cell.record.level) for k, v in shares.items()}
                checks = [
                    judge(name, "coverage", ratio, analysis.bands, cell.failure_share)
                    for name, ratio in ratios.items()
                ]
                found.setdefault(kind, []).append(Coverage(cell, shares, checks))
    return found


def next_size(analysis: Analysis) -> int | None:
    """Twice the largest n, as long as that may show from where the intervals cover."""
    last = analysis.cells_by_series[-1]
    n, level = last.record.keys["n"], last.record.level
    if len(analysis.cells) > MOST_DOUBLINGS or 2 * n > LARGEST_N:
        return None
    low, high = analysis.bands["coverage"]
    # With few replicates even exact intervals are undecided, and a larger n wouldn't help.
    is_sharp = Z99 * sqrt(level / (1 - level) / last.stored) < (high - low) / 4
    unsettled = {Verdict.DIFFERS}
    if is_sharp or last.failure_share > MOST_FAILURES:
        unsettled.add(Verdict.UNDECIDED)
    verdicts = {sizes[-1].verdict for sizes in coverages(analysis).values()}
    return 2 * n if verdicts & unsettled else None


def trust_lines(analysis: Analysis, n: int) -> Iterator[Line]:
    kinds = coverages(analysis)
    if not kinds:
        yield "The fits give no intervals to check. The report has their bias and their law.", ""
        return
    for kind, sizes in kinds.items():
        own = next((size for size in sizes if size.cell.n == n), None)
        if own is None:
            yield from wrapped(f"At n = {n} no simulated fit has a {kind} interval.")
            continue
        yield from wrapped(_verdict(kind, own), "", COLOURS[own.verdict])
        yield from wrapped(f"{_evidence(own)} {_outlook(sizes, own)}".strip(), "  ")
    yield BLANK
    yield from _table(analysis, kinds, n)


def _verdict(kind: str, own: Coverage) -> str:
    intervals = f"At n = {own.cell.n}, the {short(100 * own.cell.record.level)}% {kind} intervals"
    if own.verdict is Verdict.UNDECIDED and own.cell.failure_share > MOST_FAILURES:
        return f"{intervals} can't be relied on, because too many fits fail."
    return {
        Verdict.AGREES: f"{intervals} cover as claimed.",
        Verdict.DIFFERS: f"{intervals} don't cover as claimed.",
        Verdict.UNDECIDED: f"{intervals} can be neither confirmed nor faulted.",
    }[own.verdict]


def _evidence(own: Coverage) -> str:
    names = [check.parameter for check in own.checks if check.verdict is own.verdict]
    shares = listed((f"{percent(own.shares[name])} for {name}" for name in names), 8)
    text = f"Their coverage is {shares}."
    if own.cell.failure_share > MOST_FAILURES:
        failed = f"{own.cell.failure_share:.1%}"
        return f"{text} That is among the fits with an estimate: {failed} had none."
    return f"{text} {_open_question(own)}".strip()


def _open_question(size: Coverage) -> str:
    if size.verdict is not Verdict.UNDECIDED:
        return ""
    undecided = [check for check in size.checks if check.verdict is Verdict.UNDECIDED]
    return max(undecided, key=lambda check: check.replicates_needed or float("inf")).reason


def _outlook(sizes: Sequence[Coverage], own: Coverage) -> str:
    """From what n on the intervals cover, among those tried."""
    larger = sizes[sizes.index(own) + 1 :]
    if not larger:
        return ""
    if own.verdict is Verdict.AGREES:
        worse = listed(key_text(size.cell.n) for size in larger if size.verdict is Verdict.DIFFERS)
        return f"At n = {worse} they don't." if worse else ""
    for index, size in enumerate(larger):
        later = {each.verdict for each in larger[index:]}
        if size.verdict is Verdict.AGREES and Verdict.DIFFERS not in later:
            is_open = takewhile(lambda s: s.verdict is Verdict.UNDECIDED, larger[:index][::-1])
            sooner = [f", and perhaps from n = {each.cell.n}" for each in is_open][-1:]
            sure = f"from n = {size.cell.n}"
            return f"Of the sizes tried, they would cover as claimed {sure}{''.join(sooner)}."
    last = larger[-1]
    if last.verdict is Verdict.DIFFERS:
        return f"They still don't at n = {last.cell.n}, the largest size tried."
    return f"At n = {last.cell.n}, the largest size tried, it is open. {_open_question(last)}"


def _table(analysis: Analysis, kinds: dict[str, list[Coverage]], n: int) -> Iterator[Line]:
    """Every parameter at the data's n, and the worst one at each other size."""
    rows = [
        [
            "n",
            *(text for kind in kinds for text in (f"Coverage, {kind}", "Of", "Verdict")),
            "Failed",
        ]
    ]
    for cell in analysis.cells_by_series:
        sizes = [next((s for s in own if s.cell is cell), None) for own in kinds.values()]
        for name in [estimand.name for estimand in cell.main] if cell.n == n else [None]:
            entries = (text for size in sizes for text in _entry(size, name))
            rows.append([key_text(cell.n), *entries, f"{cell.failure_share:.1%}"])
    yield from table(rows)
    low, high = (1 - (1 - analysis.cells[0].record.level) * b for b in analysis.bands["coverage"])
    others = "Other sizes show their worst parameter. " if len(analysis.cells) > 1 else ""
    yield from wrapped(
        f"{others}Monte Carlo SEs are in parentheses. A coverage agrees if it surely lies between "
        f"{short(high)} and {short(low)}."
    )


def _entry(size: Coverage | None, name: str | None) -> list[str]:
    if size is None or (name and name not in size.shares):
        return [NO_VALUE, "", ""]
    checks = {check.parameter: check.verdict for check in size.checks}
    shown = name or size.worst
    return [with_mcse(size.shares[shown]), shown, checks[name] if name else size.verdict]
