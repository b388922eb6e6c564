"""The errors that users see as one plain message."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input, with every problem found. The command line exits with 2."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*dict.fromkeys(problems))

    def __str__(self) -> str:
        return "\n".join(self.args)


class WrongForm(InputError):
    """User code gave something of the wrong shape. In a trial that refuses the study."""


class NotApplicable(WrongForm):
    """A method has no meaning for this model, as only its data could show."""


class StudyError(RuntimeError):
    """The input was valid but the work could not finish. The command line exits with 1."""


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and give the nearest choice or else all of them."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(name.lower(), by_lower, n=1)
    if nearest:
        return f"Unknown {kind} '{name}'. Did you mean '{by_lower[nearest[0]]}'?"
    return f"Unknown {kind} '{name}'. Choose from: {', '.join(by_lower.values()) or 'none'}."
