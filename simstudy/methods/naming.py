"""Which estimand each part of a result is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from simstudy.errors import WrongForm


@dataclass(frozen=True)
class Naming:
    names: Sequence[str]  # all that an estimate can be matched to
    order: Sequence[str]  # what estimates without labels stand for
    declared: bool = False  # by `estimands`, and not by the model
    vectors: Mapping[str, Sequence[str]] = field(default_factory=dict)  # beta → beta0, beta1
    open_ended: Sequence[str] = ()  # the vectors that may come with a last element to spare
    aliases: Mapping[str, str] = field(default_factory=dict)  # estimand → the setting that it is

    def knows(self, label: object) -> bool:
        return label in self._known

    @cached_property
    def _known(self) -> set[str]:
        stems = (name.removesuffix("0") for name in self.names)
        return {*self.names, *stems, *self.vectors, *self.aliases.values()}

    def elements(self, label: str, size: int) -> Sequence[str]:
        """The labels of each number in a labelled value."""
        if label not in self.vectors:
            if size != 1 and label in self.names:
                raise WrongForm(
                    f"The estimator gave {size} values of {label}, which is one number."
                )
            return [label] if size == 1 else [f"{label}{j}" for j in range(size)]
        own = self.vectors[label]
        if not (size == len(own) or (size == len(own) + 1 and label in self.open_ended)):
            raise WrongForm(f"The estimator gave {size} values of {label}, for {', '.join(own)}.")
        return own

    def matches(self, labels: Sequence[str]) -> dict[str, str]:
        """The label of each estimand that has an estimate."""
        found = {name: name if name in labels else self.aliases.get(name) for name in self.names}
        return {name: label for name, label in found.items() if label and label in labels}

    @property
    def wording(self) -> str:
        """What could have been estimated, to end a sentence."""
        if self.order:
            kind = "estimands" if self.declared else "parameters"
            return f"the {kind} are {', '.join(self.order)}"
        settings = f"the model's settings are {', '.join(self.names)}"
        return f"no estimand is declared, and {settings if self.names else 'the model has none'}"
