"""A method that is given a formula's prepared data, in place of a data set's named columns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.errors import InputError
from simstudy.formulas.aliasing import Aliasing
from simstudy.formulas.padding import Padded, end_to_end, padded
from simstudy.formulas.reading import Stack, flat_columns
from simstudy.generators.datasets import Batch, Stacked
from simstudy.generators.guard import Guard
from simstudy.generators.scenario import Scenario
from simstudy.generators.uneven import Uneven
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import ROUGHLY, same_height
from simstudy.methods.base import EVERY, Answers, Method, Offer, Question
from simstudy.methods.coefficients import CoefficientMethod
from simstudy.methods.likelihood import LikelihoodMethod
from simstudy.methods.maxima import Maxima
from simstudy.methods.mixed import MixedMethod
from simstudy.methods.naming import Naming
from simstudy.models.composed.families import Family, Ordinal
from simstudy.models.composed.fitting import Fitting
from simstudy.records import Replicates, Status
from simstudy.theory.fitted import scenario_of

UNFINISHED = (Status.ITERATION_LIMIT, Status.SINGULAR, Status.NO_MAXIMUM)
NEARLY_INFINITE = 1e7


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
        fitting = self.fitting.with_levels(question.levels)
        parts: Iterable[Padded] = starmap(Padded, batch.stacks())
        if question.record and question.record.uneven and self._can_pad(fitting):
            if isinstance(batch, Uneven):
                parts = end_to_end(fitting.reader, batch.replicates, batch.counts, batch.columns)
            else:
                parts = padded(fitting.reader, batch.stacks())
        for part in parts:
            try:
                usual = fitting.among(flat_columns(vars(part.data)))
                stacks = list(usual.reader.stacks(part.data))
            except InputError as error:
                yield _failed(part.replicates, Status.ERROR, str(error))
                continue
            for stack in stacks:
                yield from self._answer(usual, stack, part, question, guard)

    def _can_pad(self, fitting: Fitting) -> bool:
        """Whether further rows of weight 0 leave every answer as it is."""
        if not fitting.is_surveyed or fitting.reader.pools_rows:
            return False
        method = self.method_for(scenario_of(fitting))
        is_regular = isinstance(method, LikelihoodMethod) and method.likelihood.regular
        return is_regular or isinstance(method, CoefficientMethod | MixedMethod)

    def _answer(
        self, usual: Fitting, stack: Stack, part: Padded, question: Question, guard: Guard
    ) -> Iterator[Answers]:
        rows = stack.rows
        replicates = part.replicates[rows]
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
            replicates, rows, data = replicates[kept], rows[kept], take(data, kept)
        if not len(replicates):
            return
        if part.is_real is not None:
            reader = replace(fitting.reader, roles={"weights": 1.0, **fitting.reader.roles})
            weights = vars(data).get("weights", 1.0) * part.is_real[rows]
            fitting, data = (
                replace(fitting, reader=reader),
                Named(**vars(data) | {"weights": weights}),
            )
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
        for answers in self._fits(
            fitting, stack.aliasing, Stacked(replicates, data), question, guard
        ):
            yield self._less(answers, lost, Status.SINGULAR, message) if lost else answers

    def _fits(
        self, fitting: Fitting, aliasing: Aliasing, batch: Stacked, question: Question, guard: Guard
    ) -> Iterator[Answers]:
        """Where the best fit is a family's limit, as Poisson's is, that gives the coefficients."""
        limit = _limit_of(fitting)
        for answers in self.method_for(scenario_of(fitting, aliasing)).answer(
            batch, question, guard
        ):
            fits, full = answers.fits, answers.maxima
            failed = fits.replicate[np.isin(fits.status, UNFINISHED)]
            if not (limit and full and len(failed)) or (heights := full.fits.loglik) is None:
                yield answers
                continue
            (name, simpler), rows = limit, np.flatnonzero(np.isin(batch.replicates, failed))
            rest, kept = Stacked(failed, take(batch.data, rows)), np.ones(len(fits.status), bool)
            method = self.method_for(scenario_of(simpler, aliasing))
            for found in method.answer(rest, _without(question, [name]), guard):
                reached = heights[np.isin(fits.replicate, found.fits.replicate)]
                if (
                    found.maxima
                    and (best := _is_best(found.maxima, full.likelihood, name, reached)).any()
                ):
                    found = replace(found, fits=found.fits.take(best))
                    kept &= ~np.isin(fits.replicate, found.fits.replicate)
                    yield self._less(found, [name], Status.BOUNDARY, f"{name} is infinite")
            if kept.any():
                yield replace(answers, fits=fits.take(kept), maxima=full if kept.all() else None)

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


def _limit_of(fitting: Fitting) -> tuple[str, Fitting] | None:
    """A parameter that may grow without bound, and the fit of the family that then remains."""
    if not (isinstance(fitting.family, Family) and fitting.family.limit):
        return None
    name, family = fitting.family.limit
    is_plain = name not in (*fitting.known, *fitting.reader.formulas)
    return (name, replace(fitting, family=family())) if is_plain else None


def _is_best(limit: Maxima, full: Likelihood, name: str, reached: Array) -> Array:
    """(R,): whether the likelihood falls as a parameter comes in from infinity, or barely rises."""
    theta = np.insert(limit.theta, full.space.names.index(name), NEARLY_INFINITE, axis=1)
    height = limit.inference.loglik
    falls = full.loglik(limit.data, theta) < height
    return np.asarray(limit.has_estimate & (falls | same_height(reached, height, ROUGHLY)))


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
