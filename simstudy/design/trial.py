"""A few fits before the study: what a user's code gives, and whether that can be read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from simstudy.engine.cell import Cell
from simstudy.engine.replicates import answer
from simstudy.engine.routes import method_of
from simstudy.errors import InputError
from simstudy.formulas.design import Levels
from simstudy.generators.calls import name_of
from simstudy.generators.datasets import DataSet
from simstudy.generators.guard import Guard
from simstudy.generators.pilot import pilot
from simstudy.methods.base import EVERY, Answers, Offer
from simstudy.methods.kinds import takes_expectations
from simstudy.numerics.wald import wald_p_value
from simstudy.records import WHOLE_VECTOR, Replicates, Status

MOST_TRIALS = 20
FOR_NAMES, FOR_PAIRS = 3, 12  # fits that must succeed, unless the first leaves no doubt


def offer_of(cell: Cell, targets: Mapping[str, float], levels: Levels | None = None) -> Offer:
    """Code of the wrong form is refused here. Its exceptions are left for the study to count."""
    question = replace(cell.question(), levels=levels)
    promised = method_of(cell).offer(question)
    is_open = takes_expectations(cell.estimator) or any(truth.varies for truth in cell.truths)
    if promised and cell.has_theory and not is_open:
        return promised
    found: list[Answers] = []
    with cell.guard(strict=True).on_duty() as guard:
        if not cell.has_theory:
            _try_the_generator(cell)
        for replicate in range(MOST_TRIALS):
            for answers in answer(cell, question, range(replicate, replicate + 1), guard, {}):
                if answers.fits.status[0] != Status.ERROR and list(answers.names) != [EVERY]:
                    found.append(answers)
            if found and (promised or len(found) >= _needed(found[0], cell)):
                break
    if promised:
        maxima = found[0].maxima if found and takes_expectations(cell.estimator) else None
        with np.errstate(all="ignore"):
            notes = maxima.notes_on_expectations() if maxima else []
        return replace(promised, notices=[*promised.notices, *notes])
    if not found:
        return Offer(dict.fromkeys(cell.naming.order or [WHOLE_VECTOR], ()))
    given = [name for answers in found for name in answers.names if name != EVERY]
    names = list(dict.fromkeys([*(name for name in cell.naming.names if name in given), *given]))
    fits = Replicates.join([answers.of(names) for answers in found])
    lacks = {name: _lacking(name, found, fits) for name in names}
    source = name_of(cell.estimator.code)
    doubts = (_doubt(source, name, found, targets.get(name, np.nan)) for name in names)
    untested = (
        f"{source} gives no test of hypotheses.{label}. That takes a fit of statsmodels or "
        f"lifelines with those terms, or {{'{label}': simstudy.Result(p_value=…)}}."
        for label in question.hypotheses
        if label not in names
    )
    return Offer(lacks, fits.kinds, fits.extras, [*filter(None, doubts), *untested])


def _needed(first: Answers, cell: Cell) -> int:
    if first.pairs:
        return FOR_PAIRS
    return 1 if set(cell.naming.order) <= set(first.names) else FOR_NAMES


def _lacking(name: str, found: Sequence[Answers], fits: Replicates) -> list[str]:
    own = [answers for answers in found if name in answers.names]
    return [
        column
        for column, values in fits.columns.items()
        if values.ndim == 2
        and all(column not in one.fits.columns or column in one.lacks[name] for one in own)
    ]


def _try_the_generator(cell: Cell) -> None:
    guard, name = cell.guard(strict=True), name_of(cell.generator.code)
    with guard.on_duty():
        data, again = (_first_data(cell, guard) for _ in range(2))
    if data is None:
        raise InputError(
            f"The model {name} failed in each of its first {MOST_TRIALS} replicates. "
            f"{guard.failures[0][1]}"
        )
    if again is None or _numbers(data) != _numbers(again):
        raise InputError(
            f"The model {name} gave other data when one replicate was drawn twice, so estimators "
            "wouldn't share their data, and workers might repeat each other's. Draw from its "
            "argument `rng` alone; SciPy and pandas take it as `random_state=rng`."
        )
    if cell.assumed and not cell.fitting and cell.estimator.maximises_likelihood:
        for role, needed in vars(pilot(cell.assumed, (1, 2))).items():
            array = np.asarray(data.columns[role]) if role in data.names else None
            if (
                array is None
                or array.shape[1:] != needed.shape[2:]
                or array.dtype.kind not in "biuf"
            ):
                shape = ", ".join(map(str, ("n", *needed.shape[2:])))
                raise InputError(
                    f"The assumed model needs numbers `{role}` of shape ({shape}), which {name} "
                    f"doesn't give. It gives {', '.join(data.names)}."
                )


def _first_data(cell: Cell, guard: Guard) -> DataSet | None:
    batches = cell.generator.batches(cell.seed, cell.n, range(MOST_TRIALS), 1, guard)
    return next((data for batch in batches for _, data in batch.each()), None)


def _numbers(data: DataSet) -> list[bytes]:
    arrays = (np.asarray(data.columns[name]) for name in data.names)
    return [array.tobytes() for array in arrays if array.dtype.kind != "O"]


def _doubt(source: str, name: str, found: Sequence[Answers], target: float) -> str:
    """Other pairs than (estimate, se) are easily returned: SciPy's (loc, scale), or limits."""
    pairs = [np.concatenate(answers.pairs[name]) for answers in found if name in answers.pairs]
    first, second = np.reshape(pairs, (-1, 2)).T

    def advice(doubt: str) -> str:
        return (
            f"{source} returns a pair, which is read as (estimate, se), but {doubt}. Say what it "
            f"is: {{'{name}': estimate}}, simstudy.Result(estimate=…, se=…) or "
            "simstudy.Result(interval=(low, high))."
        )

    if (second < 0).any():
        raise InputError(advice("its second number is negative"))
    if len(first) < FOR_PAIRS:
        return ""
    if np.ptp(first) == 0 and len(np.unique(second)) > FOR_PAIRS / 2:
        raise InputError(advice(f"its first number is always {first[0]:g}"))
    if np.ptp(first) and np.allclose(second, wald_p_value(first, np.ones_like(first), 0), 1e-6, 0):
        raise InputError(advice("it is a z statistic and its p-value, for Result(p_value=…)"))
    if ((first < target) & (target < second)).mean() > 0.7:
        return advice(f"its numbers lie on either side of the true {name}, as limits would")
    return ""
