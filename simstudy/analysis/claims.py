"""Deciding claims. One is met only if the 99% Monte Carlo interval of every row bears it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from math import isnan

from simstudy.analysis.checks import Verdict
from simstudy.analysis.grid import NAMING_KEYS
from simstudy.analysis.rows import Row, Rows, is_extreme, keys_of, split, telling_keys
from simstudy.analysis.vocabulary import Claim, Filter
from simstudy.analysis.wording import STEADY, short, with_mcse
from simstudy.phrases import counted, key_text, listed


class Outcome(StrEnum):
    """In order of precedence, when several rows are summed up in one."""

    FALSE = "not met"
    UNDECIDED = "undecided"
    MET = "met"


@dataclass(frozen=True)
class Decision:
    claim: str
    expected: str
    found: str
    outcome: Outcome

    @property
    def met(self) -> bool:
        return self.outcome is Outcome.MET


Case = tuple[Outcome, Sequence[Row]]  # one row, or two that should be in order


def decide(claim: Claim, rows: Rows) -> Decision:
    expected = _expected(claim)
    if gap := rows.gap(claim.selection):
        outcome, found = Outcome.UNDECIDED, f"no rows. {gap}"
    else:
        outcome, found = _judged(claim, rows.select(claim.selection))
    found = f"undecided: {found}" if outcome is Outcome.UNDECIDED else found
    return Decision(claim.text or expected, expected, found, outcome)


def _judged(claim: Claim, rows: Sequence[Row]) -> tuple[Outcome, str]:
    runs = _runs(claim, rows) if claim.along else []
    if any(len({key_text(row.get(claim.along)) for row in run}) < max(len(run), 2) for run in runs):
        return Outcome.UNDECIDED, f"it takes rows that differ in {claim.along} and nothing else"
    cases: list[Case] = [(_in_order(claim, *pair), pair) for run in runs for pair in pairwise(run)]
    cases = cases or [(_tested(claim, row), [row]) for row in rows]
    outcome = next(o for o in Outcome if any(case[0] is o for case in cases))
    if outcome is Outcome.MET:
        return outcome, _summary(claim, rows, runs)
    such = [involved for own, involved in cases if own is outcome]
    keys = telling_keys(rows, keys_of(rows))
    first = " and ".join(_described(claim, row, keys) for row in such[0])
    if len(cases) > 1:
        first = f"{len(such):,} of {len(cases):,}, as {first}"
    doubt = next((row.doubt for row in such[0] if row.doubt), "")
    return outcome, f"{first}. {doubt}" if doubt else first


def _tested(claim: Claim, row: Row) -> Outcome:
    if claim.test == "verdict":
        undecided = row.verdict is Verdict.UNDECIDED
        return _outcome(row.verdict == claim.operand, not undecided)
    if row.doubt:
        return Outcome.UNDECIDED
    low, high = row.measured.low, row.measured.high
    if claim.test == "above":
        return _outcome(low > claim.operand, high <= claim.operand)
    if claim.test == "below":
        return _outcome(high < claim.operand, low >= claim.operand)
    first, last = claim.operand
    inside, outside = first <= low and high <= last, high < first or low > last
    return _outcome(inside, outside) if claim.test == "between" else _outcome(outside, inside)


def _in_order(claim: Claim, earlier: Row, later: Row) -> Outcome:
    """Intervals that don't overlap decide it, however their errors are correlated."""
    if earlier.doubt or later.doubt:
        return Outcome.UNDECIDED
    lower, upper = earlier.measured, later.measured
    if claim.test == "falls_with":
        lower, upper = upper, lower
    return _outcome(lower.high < upper.low, lower.low >= upper.high)


def _outcome(true: bool, false: bool) -> Outcome:
    return Outcome.MET if true else Outcome.FALSE if false else Outcome.UNDECIDED


def _runs(claim: Claim, rows: Sequence[Row]) -> list[list[Row]]:
    """Rows that differ only in the ordering key: as the claim lists them, or else by number."""
    along, selection = claim.along, claim.selection
    follows = {"scenario": "model.", "model": "model.", "statistic": "probe", "quantity": "probe"}
    others = [
        key
        for key in keys_of(rows)
        if key != along and not f"{key}.".startswith(follows.get(along, "\0"))
    ]
    given = [name for _, name in selection.names] if along == "quantity" else ()
    order = [key_text(v) for v in given or selection.where.get(along, ()) if not is_extreme(v)]

    def rank(row: Row) -> float:
        value = row.get(along)
        if key_text(value) in order:
            return order.index(key_text(value))
        return value if isinstance(value, int | float) else 0  # names stay in the study's order

    return [sorted(run, key=rank) for run in split(rows, others)]


def _summary(claim: Claim, rows: Sequence[Row], runs: Sequence[Sequence[Row]]) -> str:
    among = f" in {len(rows):,} rows" if rows[1:] else ""
    if claim.test == "verdict":
        return f"{claim.operand}{among}"
    if runs:
        shown = runs[0] if len(runs[0]) <= 4 else [runs[0][0], runs[0][-1]]
        sign = " < " if claim.test == "rises_with" else " > "
        chain = (sign if shown is runs[0] else f"{sign}…{sign}").join(map(_value, shown))
        return f"{chain}, and {counted(len(runs) - 1, 'more run')} in order" if runs[1:] else chain
    ordered = sorted(rows, key=lambda row: row.measured.value)
    span = " to ".join(dict.fromkeys([_value(ordered[0]), _value(ordered[-1])]))
    return span + among


def _value(row: Row) -> str:
    measured = row.measured
    if isnan(measured.value):
        return "no value"
    exact = not measured.mcse > STEADY * abs(measured.value)
    return short(measured.value) if exact and abs(measured.value) < 1e308 else with_mcse(measured)


def _described(claim: Claim, row: Row, keys: Sequence[str]) -> str:
    text = _value(row)
    if claim.test == "verdict":
        text = f"{row.verdict}" if isnan(row.measured.value) else f"{row.verdict} at {text}"
    place = _place({key: [row.get(key)] for key in keys if row.get(key) is not None})
    return f"{text} for {place}" if place else text


def _place(keys: Filter) -> str:
    def phrase(key: str, values: Sequence[object]) -> str:
        text = " or ".join(short(v) if isinstance(v, float) else key_text(v) for v in values)
        if is_extreme(values[0]):
            return f"the {text} {key}"
        named = key in (*NAMING_KEYS, "quantity", "parameter", "probe")
        return text if named else f"{key} = {text}"

    return ", ".join(phrase(key, values) for key, values in keys.items())


def _expected(claim: Claim) -> str:
    selection, operand = claim.selection, claim.operand
    forms = {"comparison": "paired difference in {}", "check": "{} check"}
    subject = listed((forms.get(s, "{}").format(name) for s, name in selection.names), most=10)
    if selection.minus:
        subject += f" − {selection.minus}"
    if selection.per:
        subject = f"({subject})" if selection.minus else subject
        subject += f" / {selection.per}"
    if claim.test in ("between", "outside"):
        opening = "from" if claim.test == "between" else "outside"
        test = f"{opening} {short(operand[0], 12)} to {short(operand[1], 12)}"
    elif claim.test == "verdict":
        test = operand
    else:
        test = f"{claim.test.replace('_', ' ')} {claim.along or short(operand, 12)}"
    others = dict(selection.where)
    if order := others.pop(claim.along, None):
        test += f" in the order {', '.join(map(key_text, order))}"
    where = f", for {_place(others)}" if others else ""
    unless = f", except for {_place(selection.unless)}" if selection.unless else ""
    return f"{subject}: {test}{where}{unless}"
