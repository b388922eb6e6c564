"""The `solve` of a study file: at which value of a key should a measure equal what?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Annotated, Any

from simstudy.errors import InputError
from simstudy.hints import Band, Finite, Flag, Names, Words
from simstudy.validation import Rule, is_finite, validated_fields

FIRST_VALUES = 7  # spread over the range
FEWEST_REPLICATES = 100
_SHARES = ("coverage", "_rate", "power", "miss_below", "miss_above")  # how their names end
_Count = Annotated[int, Rule("a whole number from 1 to 20,000,000", lambda r: 0 < r <= 2 * 10**7)]
_Number = Annotated[Any, Rule("a number", is_finite)]
_HINTS = {
    "for": Annotated[
        str,
        Rule("n or a key of the model, as model.effect", lambda k: k == "n" or k[:6] == "model."),
    ],
    "between": Band,
    "measure": Words,
    "equals": Finite,
    "parameter": Names,
    "tolerance": Annotated[float, Rule("a share of the solution, as 0.02", lambda t: 0 < t < 1)],
    "budget": _Count,
    "whole": Flag,
    "tried": dict[str, list[tuple[_Number, _Count]]],
}
_NEEDED = ("for", "between", "measure", "equals")


@dataclass(frozen=True)
class Goal:
    key: str
    between: Sequence[float]
    measure: str
    equals: float
    parameter: Sequence[str] = ()  # none: each main one
    tolerance: float = 0.02
    budget: int = 1_000_000  # replicates, for each solution
    whole: bool | None = None  # whether the key takes only whole numbers; None if not yet known
    # By search, each value of the key with its replicates. The study's cells follow from it.
    tried: Mapping[str, Sequence[tuple[float, int]]] = field(default_factory=dict)

    @property
    def is_share(self) -> bool:
        return self.measure.endswith(_SHARES)

    @property
    def first_replicates(self) -> int:
        """For each of the first values: enough to see some of the rarer outcome."""
        rarer = min(self.equals, 1 - self.equals) if self.is_share else 1
        wanted = max(FEWEST_REPLICATES, ceil(round(10 / rarer, 6)))
        return min(wanted, max(self.budget // FIRST_VALUES, 1))

    @property
    def is_whole(self) -> bool:
        return self.key == "n" or bool(self.whole)

    @property
    def may_be_whole(self) -> bool:
        return self.whole is None and self.key != "n" and self.has_whole_ends

    @property
    def has_whole_ends(self) -> bool:
        return all(end % 1 == 0 for end in self.between)


def read_goal(value: Any) -> Goal | None:
    if value is None:
        return None
    given = validated_fields(value, _HINTS, "solve")
    if lacking := [key for key in _NEEDED if key not in given]:
        raise InputError(
            f"solve needs {', '.join(lacking)}, as in "
            "{for: n, between: [10, 400], measure: rejection_rate, equals: 0.8}."
        )
    goal = Goal(given.pop("for"), **given)
    if goal.is_share and not 0 < goal.equals < 1:
        raise InputError(
            f"solve.equals is {goal.equals:g}; for {goal.measure} it must lie between 0 and 1."
        )
    if goal.is_whole and not goal.has_whole_ends:
        raise InputError(f"solve.between must be whole numbers, as {goal.key} is one.")
    return goal
