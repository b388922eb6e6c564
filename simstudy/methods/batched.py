"""An estimator that fits many data sets at once and makes its own inference, as a method."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.errors import WrongForm
from simstudy.estimators.base import Estimator, Fits
from simstudy.estimators.result import Result
from simstudy.generators.datasets import Batch, form_of
from simstudy.generators.guard import Guard
from simstudy.likelihood.core import Likelihood
from simstudy.methods.base import Answers, Question
from simstudy.methods.foreign import Context
from simstudy.methods.naming import Naming
from simstudy.methods.reading import Label, read
from simstudy.methods.tabulation import tabulate


@dataclass(frozen=True, eq=False)
class BatchedMethod:
    estimator: Estimator
    likelihood: Likelihood | None
    naming: Naming

    def offer(self, question: Question) -> None:
        return None

    def answer(self, batch: Batch, question: Question, guard: Guard) -> Iterator[Answers]:
        for replicates, data in batch.stacks():
            fit = partial(self._answers, replicates, data, question, guard)
            yield from guard.in_halves(replicates, fit, watched=True)

    def _answers(
        self, numbers: Array, data: Named, question: Question, guard: Guard, rows: slice
    ) -> Answers:
        replicates, source = numbers[rows], f"{type(self.estimator).__name__}.fit"
        # A copy, since the batch may have to be fitted again in parts.
        own = Named(**{name: array.copy() for name, array in vars(take(data, rows)).items()})
        returned: Any = self.estimator.fit(self.likelihood, own)  # type: ignore[arg-type]
        names, per_fit = None, {}
        if isinstance(returned, Fits):
            names = returned.names
            if names is None and self.likelihood and np.size(returned.estimate):
                parameters = self.likelihood.space.names
                names = parameters if self.naming.matches(parameters) else None
            per_fit = _per_fit(returned)
            given = {each.name: getattr(returned, each.name) for each in fields(Result)}
            returned = Result(**given | ({} if np.size(returned.estimate) else {"estimate": None}))
        elif not isinstance(returned, Result | dict):
            raise WrongForm(
                f"{source} must return simstudy.Fits, a simstudy.Result of arrays or a dict of "
                f"them, not {form_of(returned)}."
            )
        readings: dict[tuple[Label, str], Array] = {}
        context = Context(question, self.naming, guard.heard)
        for (label, column), values in read(returned, context).items():
            table = _shaped(values, len(replicates), names, column, source)
            for j, name in enumerate(names or ()):
                readings[name, column] = table[:, [min(j, table.shape[1] - 1)]]
            if not names:
                readings[label, column] = table
        return tabulate(readings, replicates, question, self.naming, source, **per_fit)


def _per_fit(fits: Fits) -> dict[str, Any]:
    iterations = None if fits.iterations is None else np.asarray(fits.iterations, np.int32)
    loglik = None if fits.loglik is None else np.asarray(fits.loglik, float)
    return dict(status=fits.status, loglik=loglik, iterations=iterations, message=fits.message)  # noqa: C408


def _shaped(values: Any, count: int, names: Any, column: str, source: str) -> Array:
    """(R, k). One number serves all the data sets only where that is natural, as for `df`."""
    array = np.asarray(values, float)
    if not array.ndim and (count == 1 or column not in ("estimate", "p_value")):
        array = np.full(count, array)
    widths = {len(names), *([] if column in ("estimate", "se") else [1])} if names else None
    if 0 < array.ndim <= 2 and len(array) == count:
        table = array.reshape(count, -1)
        if widths is None or table.shape[1] in widths:
            return table
    each = f", and a column for each of {', '.join(names)}" if names else ""
    raise WrongForm(
        f"{source} gave an array of shape {array.shape} for {count} data sets; it needs a row for "
        f"each{each}."
    )
