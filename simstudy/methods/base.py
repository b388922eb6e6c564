"""The contract between a method and the engine."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.solution import Solution
from simstudy.generators.datasets import Batch
from simstudy.generators.guard import Guard
from simstudy.methods.maxima import Maxima
from simstudy.methods.naming import Naming
from simstudy.mixed.fit import MixedFit
from simstudy.records import CellRecord, Replicates

EVERY = ""  # names what a fit says of itself, such as an extra, and of no estimand in particular


@dataclass(frozen=True)
class Question:
    """What is asked of every data set."""

    level: float
    null_values: Mapping[str, float]  # an estimand without one gets no p-value from its SE
    hypotheses: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # In a study: the law that a maximum is compared with afterwards. No estimator is given it.
    record: CellRecord | None = None
    levels: Mapping[str, Sequence[Any]] | None = None  # of a formula's factors, as in the record

    def answered_by(
        self, names: Sequence[str], parameters: Sequence[str], naming: Naming
    ) -> dict[str, str]:
        """Each estimand's estimate among `names`. Refuses hypotheses on other than `parameters`."""
        matches = naming.matches(names)
        if not matches and (naming.order or not self.hypotheses):  # else it is only a test
            raise InputError(
                f"The estimator estimates {', '.join(names)}, but {naming.wording}. Give an "
                "estimand the name of its estimate, as in "
                f"estimands.{names[0]}=VALUE: a number, setting or function."
            )
        for label, terms in self.hypotheses.items():
            if label in names:
                raise InputError(
                    f"The hypothesis '{label}' needs another label than a parameter's."
                )
            if unknown := [term for term in terms if term not in parameters]:
                raise InputError(
                    unknown_name(f"term in hypotheses.{label}", unknown[0], parameters)
                )
        return matches


@dataclass(frozen=True)
class Answers:
    """Some replicates' fits, with a column for each of `names`."""

    names: Sequence[str]
    fits: Replicates
    lacks: Mapping[str, Collection[str]] = field(default_factory=dict)  # columns, by name
    # What came as a bare pair, and so may be something else than (estimate, se).
    pairs: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    maxima: Maxima | None = None  # of a likelihood, for whoever looks at one fit closely
    solution: Solution | None = None  # likewise, of `ols` or `cox`
    mixed: MixedFit | None = None  # and of a linear mixed model
    prepared: Named | None = None  # the data of that

    def of(self, names: Sequence[str]) -> Replicates:
        """With these columns instead, empty where there is no answer."""
        if list(names) == list(self.names):
            return self.fits
        places = {name: place for place, name in enumerate(self.names)}
        chosen = [places.get(name, places.get(EVERY, -1)) for name in names]
        empty = np.full((len(self.fits.status), 1), np.nan)
        return Replicates.of(
            {
                name: np.hstack([values, empty])[:, chosen] if values.ndim == 2 else values
                for name, values in self.fits.columns.items()
            }
        )


@dataclass(frozen=True)
class Offer:
    """What a method's answers will hold."""

    lacks: Mapping[str, Collection[str]]  # every name, in order, with the columns that it lacks
    kinds: Sequence[str] = ()
    extras: Sequence[str] = ()
    notices: Sequence[str] = ()


class Method(Protocol):
    """An estimator with the model that it fits and its kinds of inference."""

    def answer(self, batch: Batch, question: Question, guard: Guard) -> Iterator[Answers]:
        """In any order. A replicate that user code fails on goes to the guard instead."""

    def offer(self, question: Question) -> Offer | None:
        """None if only trial fits can tell."""
