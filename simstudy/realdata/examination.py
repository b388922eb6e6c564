"""One data set, fitted by a study's own code and then looked at more closely than a study can."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import nan, prod
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.engine.cell import Cell
from simstudy.engine.refusals import refusal_of
from simstudy.engine.replicates import Truths, assembled
from simstudy.engine.routes import method_of
from simstudy.engine.worker import one_thread
from simstudy.errors import InputError
from simstudy.estimators.correction import Correction
from simstudy.estimators.multistart import Maximiser
from simstudy.estimators.solution import Solution
from simstudy.generators.datasets import Batch, Stacked
from simstudy.generators.guard import Guard
from simstudy.generators.model import ModelGenerator
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.integrated import Integrated
from simstudy.likelihood.maxima import ROUGHLY, same_height
from simstudy.likelihood.profile import ProfileInterval
from simstudy.methods.base import EVERY, Answers
from simstudy.methods.maxima import Maxima, reported_names
from simstudy.mixed.fit import MixedFit
from simstudy.numerics.wald import critical_value
from simstudy.records import CellRecord, Replicates, Status
from simstudy.theory.fitted import scenario_of


@contextmanager
def as_in_a_worker() -> Iterator[None]:
    """One thread, for the same bits, and no warnings from points that a climb only tries."""
    with one_thread(), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


@dataclass(frozen=True, eq=False)
class Examination:
    """For q reported quantities and p parameters. NaN stands for a value that the fit lacks."""

    cell: Cell
    data: Named  # a batch of one
    names: Sequence[str]
    fit: Replicates  # of one replicate, with a column for each of `names`
    target: Array | None = None  # (p,) of a replicate; real data have none
    maxima: Maxima | None = None
    loglik: float = nan
    other_modes: Sequence[tuple[Array, float]] = ()  # with their log-likelihoods, highest first
    solution: Solution | None = None  # of `ols` or `cox`
    mixed: MixedFit | None = None  # of a linear mixed model
    terms: Named | None = None  # the prepared data of that
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # their names, by array

    @property
    def meanings(self) -> Mapping[str, str]:
        """Labels for parameters, from the names of the columns."""
        return self.likelihood.model.meanings(self.columns) if self.columns else {}

    @property
    def prepared(self) -> Named:
        """The data as the estimator got them, which for a formula are its terms."""
        fitted = self.maxima or self.solution
        return fitted.data if fitted else self.terms or self.data

    def column(self, name: str) -> Array:
        """(q,): such as `p_value` or `profile_low`."""
        values = self.fit.columns.get(name)
        return np.full(len(self.names), nan) if values is None else values[0]

    @property
    def status(self) -> Status:
        return Status(self.fit.status[0])

    @property
    def estimate(self) -> Array:
        return self.column("estimate")

    @property
    def se(self) -> Array:
        return self.column("se")

    @property
    def iterations(self) -> int | None:
        return None if self.fit.iterations is None else int(self.fit.iterations[0])

    @property
    def message(self) -> str:
        """What user code raised."""
        return "" if self.fit.message is None else self.fit.message[0] or ""

    @property
    def covariance(self) -> Array | None:
        """(p, p); None where the likelihood gives no intervals."""
        covariance = self.maxima.inference.covariance if self.maxima else None
        return None if covariance is None else covariance[0]

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.maxima.likelihood if self.maxima else self.cell.likelihood

    @cached_property
    def theta(self) -> Array | None:
        """(p,): the estimate, if there is one of every parameter."""
        if not self.cell.has_likelihood or self.solution or self.cell.mixed:
            return None
        by_name = dict(zip(self.names, self.estimate, strict=True))
        theta = np.array([by_name.get(name, nan) for name in self.likelihood.space.names])
        return theta if self.status <= Status.BOUNDARY and np.isfinite(theta).all() else None

    @property
    def fitted_scenario(self) -> Scenario:
        """The model at the estimate. It draws covariates of its own, so far ones are centred."""
        assert self.theta is not None
        with as_in_a_worker():
            theta = centred(self.likelihood, self.prepared).inward(self.theta[None])[0]
        if (fitted := self.cell.fitted).space.size == len(theta):
            return fitted.at(theta)
        model = self.likelihood.model  # the limit of the family, which has a parameter less
        truth = {name: fitted.truth[name] for name in model.parameters}
        return replace(fitted, model=model, truth=truth).at(theta)

    @property
    def z(self) -> float:
        return float(critical_value(self.cell.level))

    @cached_property
    def profiles(self) -> dict[str, ProfileInterval]:
        """By parameter; empty without a maximum, or where the deviance is not χ²."""
        is_unwanted = self.cell.real_data and "profile" not in self.fit.kinds
        if self.maxima is None or self.theta is None or self.covariance is None or is_unwanted:
            return {}
        if self.maxima.objective is None:
            return {}
        with as_in_a_worker():
            return {
                name: self.maxima.profile_intervals(j, self.z).of_row(0)
                for j, name in enumerate(self.likelihood.space.names)
            }

    @cached_property
    def paths(self) -> list[Named]:
        """The climb from each start, as `Maximiser.paths` gives it; the winner comes first."""
        estimator, iterations = self.cell.estimator, self.iterations
        if not isinstance(estimator, Maximiser) or isinstance(estimator, Correction):
            return []
        if iterations is None or (self.cell.fitting and not self.maxima):
            return []
        if isinstance(self.likelihood, Integrated):  # it starts from a fit of independent rows
            return []
        with as_in_a_worker():
            paths = estimator.paths(self.likelihood, self.prepared)
            for number, path in enumerate(paths):
                path.theta = self.likelihood.relabelled(path.theta, self.target)
                vars(path)["start"] = number

        def unlike_the_fit(path: Named) -> tuple[Any, ...]:
            other_height = not same_height(path.loglik[-1], self.loglik)
            more_steps = len(path.loglik) - 1 - iterations  # the last may be a finishing touch
            return path.status != self.status, other_height, more_steps not in (0, 1)

        return sorted(paths, key=unlike_the_fit)

    @property
    def has_winning_path(self) -> bool:
        """False if the fit came from a further start, which the maxima so far suggested."""
        heights = self.maxima.fits.loglik if self.maxima else None
        if heights is None or self.paths[0].status == self.status > Status.BOUNDARY:
            return True
        return bool(same_height(self.paths[0].loglik[-1], heights[0], ROUGHLY))


def columns_of(data: Named, given: Mapping[str, Sequence[str]]) -> dict[str, Array]:
    """Of a batch of one, by the names `given` for each array, or else as x0, x1, …"""
    columns: dict[str, Array] = {}
    for role, [array] in vars(data).items():
        array = np.atleast_1d(array)
        block = np.reshape(array, (len(array), prod(array.shape[1:])))
        numbered = [f"{role}{j}" for j in range(block.shape[1])]
        names = given.get(role) or ([role] if array.ndim == 1 else numbered)
        columns |= zip(names, block.T, strict=True)
    return columns


def examine(cell: Cell, data: Named) -> Examination:
    """Fit real data as the cell's study would."""
    return _examined(cell, None, lambda _: [Stacked(np.zeros(1, int), data)])


def examine_replicate(cell: Cell, record: CellRecord, replicate: int) -> Examination:
    """Draw and fit one replicate of a study."""
    wanted = range(replicate, replicate + 1)
    return _examined(cell, record, partial(cell.generator.batches, cell.seed, cell.n, wanted, 1))


def examine_real_data(cell: Cell, data: Named) -> Examination:
    """Whether a family is regular may depend on its values, and here only the estimates count."""
    found = examine(cell, data)
    if found.theta is None or found.status is not Status.CONVERGED:
        return found
    try:
        there = replace(cell, generator=ModelGenerator(found.fitted_scenario))
        unlike = there.likelihood.regular != cell.likelihood.regular and not refusal_of(there)
    except InputError:  # the model can't draw, as when the data don't tell its censoring
        return found
    return examine(there, data) if unlike else found


def _examined(
    cell: Cell, record: CellRecord | None, draw: Callable[[Guard], Iterable[Batch]]
) -> Examination:
    unpadded = record and replace(record, uneven=False)  # as pictures show every row
    method, question = method_of(cell), cell.question(unpadded)
    names, data, truths = list(cell.naming.order), Named(), Truths()
    if cell.estimator.maximises_likelihood:  # all its parameters, whichever are the estimands
        method.offer(question)
        # Only the record knows the levels of the factors in a function's data.
        fitted = cell.fitting and scenario_of(cell.fitting.with_levels(question.levels))
        names = reported_names(cell.likelihood_for(fitted or cell.fitted))
        labels = cell.naming.matches(names)
        nulls = {labels.get(name, name): null for name, null in question.null_values.items()}
        method = method_of(cell, replace(cell.naming, names=names))
        question = replace(question, null_values=nulls)
    elif record:
        names = [estimand.name for estimand in record.estimands]
    found: list[Answers] = []
    with one_thread(), cell.guard(strict=record is None).on_duty() as guard:
        for batch in draw(guard):
            data = next((stack for _, stack in batch.stacks()), data)
            truths |= {t.name: t.each(batch, guard) for t in cell.truths if t.varies}
            found += method.answer(batch, question, guard)
    maxima = found[0].maxima if found and not guard.failures else None
    solution = found[0].solution if found and not guard.failures else None
    if cell.fitting and cell.real_data:  # a term that can't be estimated keeps its row
        names = [*cell.naming.order, *question.hypotheses]
    elif found and (maxima or found[0].mixed or not record):
        names = [name for name in found[0].names if name != EVERY] or names
    fit = assembled([answers.of(names) for answers in found], names, guard, truths)
    target = None
    if record and cell.has_theory:
        targets = {estimand.name: estimand.target for estimand in record.estimands}
        target = np.array(record.centre or [targets.get(n, nan) for n in cell.fitted.space.names])
    examination = Examination(cell, data, names, fit, target, maxima, solution=solution)
    if solution:
        return replace(examination, loglik=float(solution.loglik[0]))
    if found and found[0].mixed and fit.loglik is not None:
        own = found[0]
        return replace(
            examination, mixed=own.mixed, terms=own.prepared, loglik=float(fit.loglik[0])
        )
    if maxima:
        with as_in_a_worker():
            modes = maxima.other_modes(0)
        return replace(examination, loglik=float(maxima.inference.loglik[0]), other_modes=modes)
    if examination.theta is None or not cell.has_theory or cell.fitting:
        return examination
    with as_in_a_worker():
        loglik = examination.likelihood.loglik(data, examination.theta[None])
    return replace(examination, loglik=float(loglik[0]))
