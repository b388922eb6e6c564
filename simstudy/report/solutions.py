"""The solutions of `solve` in sentences, and as the rows of solutions.csv."""

from collections.abc import Sequence
from math import ceil, floor, isfinite

import pandas as pd

from simstudy.analysis.checks import MOST_FAILURES, Verdict
from simstudy.analysis.crossing import Z95, Crossing, Ending
from simstudy.analysis.frames import keyed_frame
from simstudy.analysis.grid import Analysis
from simstudy.analysis.solutions import Solution
from simstudy.analysis.wording import rounded, sentence, short, with_mcse
from simstudy.phrases import key_text, listed
from simstudy.report.answers import Command, Statement
from simstudy.report.tables import measure_title

COLUMNS = (
    "parameter",
    "value",
    "low",
    "high",
    "theory",
    "replicates",
    "status",
    "monotone",
    "note",
)
VERDICTS = {
    Ending.SOLVED: Verdict.AGREES,
    Ending.NONE: Verdict.DIFFERS,
    Ending.SEVERAL: Verdict.DIFFERS,
}


def solutions_frame(solutions: Sequence[Solution]) -> pd.DataFrame:
    def row(solution: Solution) -> tuple[object, ...]:
        crossing = solution.crossing
        return (
            *(solution.parameter, *solution.interval, crossing.theory, crossing.replicates),
            *(crossing.ending.value, crossing.is_monotone, " ".join(_words(solution))),
        )

    keys = list(dict.fromkeys(key for solution in solutions for key in solution.keys))
    return keyed_frame(keys, COLUMNS, ((own.keys, [row(own)]) for own in solutions))


def statements(solutions: Sequence[Solution], analysis: Analysis, most: int) -> list[Statement]:
    said = []
    for solution, label in list(zip(solutions, labels(solutions, analysis), strict=True))[:most]:
        crossing, (text, *details) = solution.crossing, _words(solution)
        commands = []
        if crossing.ending is Ending.IMPRECISE and crossing.replicates > crossing.goal.budget / 2:
            commands = [Command("To go on", "resume", [f"solve.budget={4 * crossing.goal.budget}"])]
        verdict = VERDICTS.get(crossing.ending, Verdict.UNDECIDED)
        said.append(
            Statement(verdict, f"{label}: {text}" if label else text, " ".join(details), commands)
        )
    if solutions[most:]:
        text = f"These are the first {most} of {len(solutions):,}; solutions.csv has them all."
        said.append(Statement(Verdict.NOT_APPLICABLE, text))
    return said


def labels(solutions: Sequence[Solution], analysis: Analysis) -> list[str]:
    is_named = any(own.parameter != solutions[0].parameter for own in solutions)
    return [
        ", ".join(filter(None, [analysis.label(own.keys), own.parameter if is_named else ""]))
        for own in solutions
    ]


def _words(solution: Solution) -> list[str]:
    """The answer, then what qualifies it."""
    crossing, goal = solution.crossing, solution.crossing.goal
    title = measure_title(goal.measure)
    measure = f"the {title if title.isupper() else title[0].lower() + title[1:]}"
    key, equals = goal.key.removeprefix("model."), short(goal.equals)
    within = f"for {key} from {' to '.join(map(key_text, goal.between))}"
    if not crossing.points:
        return [
            f"There is no solution: no cell has a value of {goal.measure} for {solution.parameter}."
        ]
    if solution.is_found and crossing.ending is Ending.SEVERAL:
        (_, low, high), last = _rounded(crossing), crossing.interval[2]
        words = [
            f"{measure} is a saw in {key}, and every crossing of {equals} lies between {low} and "
            f"{high} (95% interval)"
        ]
        if last > goal.between[1]:
            words.append("that reaches past the range, where nothing was tried")
        elif goal.key == "n":
            words.append(f"to be past them all, take n = {ceil(last):,}")
    elif solution.is_found:
        words = [f"{measure} is {equals} at {key} = {_interval(crossing)}{_whole(crossing)}"]
        if isfinite(crossing.theory):
            words.append(f"large-sample theory gives {short(crossing.theory, 3)}")
        if crossing.ending is Ending.IMPRECISE:
            words.append(f"that is not within the tolerance of ±{short(100 * goal.tolerance)}%")
            if crossing.is_rough:
                words.append(f"{measure} doesn't follow a smooth curve there")
    elif crossing.ending is Ending.SEVERAL:
        places = listed(f"between {key_text(a)} and {key_text(b)}" for a, b in crossing.brackets)
        words = [f"there is more than one solution {within}", f"it crosses {equals} {places}"]
    elif crossing.ending is Ending.NONE:
        nearest = min(crossing.points, key=lambda point: abs(point.measured.value - goal.equals))
        words = [
            f"there is no solution {within}",
            f"of the {len(crossing.points)} values tried, {measure} is nearest to {equals} at "
            f"{key} = {key_text(nearest.x)}, where it is {with_mcse(nearest.measured)}",
        ]
        if crossing.unsure:
            words.append(f"it seems to cross at the edge, at {_interval(crossing)}")
    else:
        places = listed(key_text(point.x) for point in crossing.unsure)
        words = [
            f"no solution could be located {within}",
            f"{measure} can't be told from {equals} at {key} = {places}",
        ]
    if not crossing.is_monotone:
        caution = ", so there may be other solutions" if crossing.ending is Ending.SOLVED else ""
        why = f": the method is discrete, with teeth of about {short(crossing.tooth, 1)}"
        words.insert(
            1, f"{measure} is not monotone in {key}{why if crossing.tooth else ''}{caution}"
        )
    heaviest = max(solution.cells, key=lambda cell: cell.stored)
    if (lost := heaviest.left_out.get(solution.parameter, 0)) > MOST_FAILURES:
        at = f"{key} = {key_text(heaviest.record.keys[goal.key])}"
        words.append(f"at {at}, {lost:.0%} of fits failed and don't count")
    return [*map(sentence, words), f"This rests on {crossing.replicates:,} replicates."]


def _interval(crossing: Crossing) -> str:
    return "{} (95% interval {} to {})".format(*_rounded(crossing))


def _rounded(crossing: Crossing) -> list[str]:
    _, low, high = crossing.interval
    mcse = min((high - low) / (2 * Z95), 0.5 if crossing.goal.is_whole else high - low)
    return [rounded(number, mcse) for number in crossing.interval]


def _whole(crossing: Crossing) -> str:
    """The whole number to take, where more of the measure is the aim or n is the means."""
    goal, value = crossing.goal, crossing.interval[0]
    if goal.key == "n":
        return f", which rounds up to {ceil(value):,}"
    return f", between {floor(value):,} and {floor(value) + 1:,}" if goal.is_whole else ""
