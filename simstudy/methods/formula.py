"""A method that is given a formula's prepared data, in place of a data set's named columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array, take
from simstudy.errors import InputError
from simstudy.formulas.reading import Stack, flat_columns
from simstudy.generators.datasets import Batch, Stacked
from simstudy.generators.guard import Guard
from simstudy.generators.scenario import Scenario
from simstudy.methods.base import EVERY, Answers, Method, Offer, Question
from simstudy.methods.naming import Naming
from simstudy.models.composed.families import Ordinal
from simstudy.models.composed.fitting import Fitting
from simstudy.records import Replicates, Status
from simstudy.theory.fitted import scenario_of


@dataclass(frozen=True, eq=False)
class FormulaMethod:
    """A data set that lacks a level, or has an aliased term, is fitted without what it can't tell.

    Such a fit has the status `singular`, and keeps the estimates that still mean what they did.
    """

    fitting: Fitting
    method_for: Callable[[Scenario | None], Method]  # given the model to fit, if there is a family
    naming: Naming
    suits: bool = False  # whether the family is known to be able to give the data

    def offer(self, question: Question) -> Offer | None:
        fitting = self.fitting.with_levels(question.levels)
        return self.method_for(scenario_of(fitting)).offer(question)

    def answer(self, batch: Batch, question: Question, guard: Guard) -> Iterator[Answers]:
        for replicates, data in batch.stacks():
            try:
                usual = self.fitting.with_levels(question.levels).among(flat_columns(vars(data)))
                stacks = list(usual.reader.stacks(data))
            except InputError as error:
                yield _failed(replicates, Status.ERROR, str(error))
                continue
            for stack in stacks:
                yield from self._answer(usual, stack, replicates[stack.rows], question, guard)

    def _answer(
        self, usual: Fitting, stack: Stack, replicates: Array, question: Question, guard: Guard
    ) -> Iterator[Answers]:
        try:
            fitting, data = usual.reading(stack.reader), stack.data
            if stack.problem:
                raise InputError(stack.problem)
        except InputError as error:
            yield _failed(replicates, Status.ERROR, str(error))
            return
        if problems := {} if self.suits else fitting.problems(data):
            yield _failed(replicates[list(problems)], Status.ERROR, list(problems.values()))
            kept = np.delete(np.arange(len(replicates)), list(problems))
            replicates, data = replicates[kept], take(data, kept)
        if not len(replicates):
            return
        if isinstance(fitting.family, Ordinal) and not fitting.family.cuts:
            yield _failed(replicates, Status.NO_MAXIMUM, "the response has only one level")
            return
        names = fitting.names(stack.aliasing)
        lost = [n for n in usual.names() if n not in names or n in stack.aliasing.lost]
        message = f"these data can't tell {', '.join(lost)}"
        if len(lost) == len(usual.names()):
            yield _failed(replicates, Status.SINGULAR, message)
            return
        if lost or names != usual.names():
            question = _without(question, lost)
        method = self.method_for(scenario_of(fitting, stack.aliasing))
        for answers in method.answer(Stacked(replicates, data), question, guard):
            yield self._less(answers, lost, Status.SINGULAR, message) if lost else answers

    def _less(self, answers: Answers, lost: list[str], status: Status, message: str) -> Answers:
        """Without these estimates. The fits that had gone well get the status and the message."""
        gone = self.naming.matches(lost)
        names = [name for name in answers.names if name not in gone]
        fits = answers.of(names)
        is_well = fits.status <= Status.BOUNDARY
        said = np.full(len(is_well), None, object) if fits.message is None else fits.message
        fits = replace(
            fits,
            status=np.where(is_well, status, fits.status).astype(np.int8),
            message=np.where(is_well, message, said),
        )
        return replace(answers, names=names, fits=fits)


def _without(question: Question, lost: list[str]) -> Question:
    """For other parameters than those of the cell's law."""
    kept = {label: own for label, own in question.hypotheses.items() if not set(own) & set(lost)}
    return replace(question, hypotheses=kept, record=None)


def _failed(replicates: Array, status: Status, message: str | list[str]) -> Answers:
    count = len(replicates)
    fits = Replicates(
        replicates,
        np.full(count, status, np.int8),
        np.full((count, 1), np.nan),
        message=np.full(count, message, object),
    )
    return Answers([EVERY], fits)
