"""`ols` or `cox` with its kinds of inference, as a method on a formula's prepared data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, take
from simstudy.estimators.coefficients import FitsCoefficients
from simstudy.estimators.solution import Solution
from simstudy.generators.datasets import Batch
from simstudy.generators.guard import Guard
from simstudy.methods.base import Answers, Offer, Question
from simstudy.methods.coefficient_kinds import KINDS
from simstudy.methods.naming import Naming
from simstudy.models.composed.fitting import Fitting
from simstudy.records import INFERENCE, Replicates, kind_columns

CHUNK_VALUES = 1 << 20  # of the design matrices that are solved together


@dataclass(frozen=True, eq=False)
class CoefficientMethod:
    estimator: FitsCoefficients
    fitting: Fitting
    naming: Naming
    kinds: Sequence[str]

    def offer(self, question: Question) -> Offer:
        names = self.fitting.with_levels(question.levels).names()
        matches = question.answered_by(names, names, self.naming)
        columns = [*INFERENCE, *(column for kind in self.kinds for column in kind_columns(kind))]
        of_estimates = ["estimate", "se", *(c for c in columns if not c.endswith("p_value"))]
        lacks = dict.fromkeys(matches, ()) | dict.fromkeys(question.hypotheses, tuple(of_estimates))
        return Offer(lacks, self.kinds)

    def answer(self, batch: Batch, question: Question, guard: Guard) -> Iterator[Answers]:
        for replicates, data in batch.stacks():
            # Many coefficients need some data sets together, to share the cost of their algebra.
            columns = len(vars(data))
            step = max(1, CHUNK_VALUES * (1 + columns // 12) // (data.y[0].size * columns))
            for start in range(0, len(replicates), step):
                rows = slice(start, start + step)
                solution = self.estimator.solve(take(data, rows))
                yield self._answers(solution, replicates[rows], question)

    @np.errstate(all="ignore")
    def _answers(self, solution: Solution, replicates: Array, question: Question) -> Answers:
        names, has_estimate = list(solution.names), solution.has_estimate
        matches = self.naming.matches(names)
        places = [names.index(label) for label in matches.values()]
        nulls = np.array([question.null_values.get(name, np.nan) for name in matches])
        tests = {
            label: ([names.index(t) for t in own], np.array([question.null_values[t] for t in own]))
            for label, own in question.hypotheses.items()
        }
        joints = [has_estimate[:, own].all(axis=1) for own, _ in tests.values()]
        is_known = np.column_stack([has_estimate[:, places], *joints])

        def table(singles: Array, joint: Sequence[Array] = ()) -> Array:
            if tests:
                empty = np.full((len(replicates), len(tests) - len(joint)), np.nan)
                singles = np.column_stack([singles, *joint, empty])
            return singles if is_known.all() else np.where(is_known, singles, np.nan)

        columns = {
            "replicate": replicates,
            "status": solution.status.astype(np.int8),
            "estimate": table(solution.estimate[:, places]),
            "se": table(solution.se[:, places]),
            "loglik": solution.loglik,
            "iterations": solution.iterations,
            "message": solution.message,
        }
        for kind in self.kinds:
            low, high, p_value = KINDS[kind].single(solution, places, nulls, question.level)
            joint = [KINDS[kind].joint(solution, *test) for test in tests.values()]
            own = table(low), table(high), table(p_value, joint)
            columns |= zip(kind_columns(kind), own, strict=True)
            if kind == self.kinds[0]:
                columns |= zip(INFERENCE, own, strict=True)
        fits = Replicates.of({name: own for name, own in columns.items() if own is not None})
        return Answers([*matches, *tests], fits, solution=solution)
