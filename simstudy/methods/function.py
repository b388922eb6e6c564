"""A user's function of one data set, as a method."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import tee
from typing import Any

import numpy as np

from simstudy.errors import WrongForm
from simstudy.estimators.function import FunctionEstimator
from simstudy.generators.calls import DataCall, arguments_of, name_of
from simstudy.generators.datasets import Batch, DataSet, form_of
from simstudy.generators.guard import ESTIMATOR, FAILED, Guard
from simstudy.methods.base import Answers, Question
from simstudy.methods.foreign import Context
from simstudy.methods.from_r import FORMS_IN_R, from_r
from simstudy.methods.naming import Naming
from simstudy.methods.reading import Reading, read
from simstudy.methods.tabulation import tabulate
from simstudy.rlang.script import Queue, RFunction

_NUMBERS = (float, int, np.floating, np.integer, np.bool_)

_FORMS = (
    "a number, a pair (estimate, se), a simstudy.Result, a dict of those by estimand, or a result "
    "of statsmodels, lifelines or SciPy"
)

Row = tuple[int, Reading]


@dataclass(frozen=True, eq=False)
class FunctionMethod:
    estimator: FunctionEstimator
    naming: Naming

    def offer(self, question: Question) -> None:
        return None

    def answer(self, batch: Batch, question: Question, guard: Guard) -> Iterator[Answers]:
        function, options = self.estimator.function, dict(self.estimator.options)
        if any(argument.name == "level" for argument in arguments_of(function)):
            options["level"] = question.level
        call, context = DataCall(function, options), Context(question, self.naming, guard.heard)

        queue, data_sets = None, batch.each()
        if isinstance(function, RFunction):
            data_sets, ahead = tee(data_sets)
            queue = Queue(
                function,
                (
                    (guard.seed(ESTIMATOR, replicate), partial(call.arguments, data))
                    for replicate, data in ahead
                    if not guard.is_lost(ESTIMATOR, replicate)
                ),
            )

        def fit(replicate: int, data: DataSet) -> tuple[tuple[Any, ...], Reading]:
            if queue:
                returned = queue.next_result()
            elif call.takes_rng:
                returned = call(data, rng=guard.stream(ESTIMATOR, replicate))
            else:
                returned = call(data)
            return self._form_and_reading(returned, context, in_r)

        # Results of one form are completed together, as arrays.
        alike: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
        in_r = queue is not None
        with guard.loudly():
            for replicate, data in data_sets:
                found = guard.call(ESTIMATOR, replicate, fit, replicate, data, seeds=not in_r)
                if found is not FAILED:
                    alike[found[0]].append((replicate, found[1]))
        for rows in alike.values():
            yield from self._tabulated(rows, question, guard)

    def _form_and_reading(
        self, returned: Any, context: Context, in_r: bool
    ) -> tuple[tuple[Any, ...], Reading]:
        try:
            if in_r:
                returned = from_r(returned, context)
            reading = read(returned, context)
            sizes = []
            for key, value in reading.items():
                if not isinstance(value, _NUMBERS):
                    array = _as_numbers(value)
                    reading[key] = array.item() if array.size == 1 else array
                    sizes += [(key, array.size)] if array.size != 1 else []
        except WrongForm:
            raise
        except (TypeError, ValueError) as error:
            raise WrongForm(
                f"{self._name} returned {'something' if in_r else form_of(returned)}, which can't "
                f"be read ({error}). Return {FORMS_IN_R if in_r else _FORMS}."
            ) from None
        return (*reading, *sizes), reading

    def _tabulated(
        self, rows: Sequence[Row], question: Question, guard: Guard
    ) -> Iterator[Answers]:
        replicates = np.array([replicate for replicate, _ in rows])
        readings = {
            key: np.array([reading[key] for _, reading in rows], float).reshape(len(rows), -1)
            for key in rows[0][1]
        }
        try:
            yield tabulate(readings, replicates, question, self.naming, self._name)
        except WrongForm as error:
            if len(rows) == 1:
                guard.fail(ESTIMATOR, rows[0][0], error)
                return
            for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
                yield from self._tabulated(half, question, guard)

    @property
    def _name(self) -> str:
        return name_of(self.estimator.function)


def _as_numbers(value: Any) -> Any:
    array = np.asarray(np.nan if value is None else value)
    if array.dtype.kind not in "biufO" or not array.size or sum(k > 1 for k in array.shape) > 1:
        raise TypeError(f"it holds {form_of(value)} in place of a number")
    return array.astype(float).ravel()
