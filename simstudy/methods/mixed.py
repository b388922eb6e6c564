"""A linear mixed model or a meta-analysis with its kinds of inference, on prepared data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array, take
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.mixed import MixedModel
from simstudy.generators.datasets import Batch
from simstudy.generators.guard import Guard
from simstudy.methods.base import Answers, Offer, Question
from simstudy.methods.mixed_kinds import KINDS
from simstudy.methods.naming import Naming
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.scores import AtValues, Values
from simstudy.numerics.linalg import dot
from simstudy.numerics.wald import wald_statistic
from simstudy.records import INFERENCE, CellRecord, Replicates, Status, kind_columns

CHUNK_VALUES = 1 << 22  # of the data that are fitted together
MESSAGES = {
    Status.SINGULAR: "too few clusters, or too few rows in each, to tell the variances apart",
    Status.NO_MAXIMUM: "the data leave no residual variation, or no degrees of freedom",
}


@dataclass(frozen=True, eq=False)
class MixedMethod:
    model: MixedModel
    names: Sequence[str]  # of the estimates: the coefficients, and then those of the variances
    naming: Naming
    kinds: Sequence[str]

    @property
    def coefficients(self) -> list[str]:
        effects = self.model.effects
        others = ["sigma", *effects.parameters] if effects else ["tau2"]
        return [name for name in self.names if name not in others]

    def offer(self, question: Question) -> Offer:
        self._refuse_kinds()
        matches = question.answered_by(self.names, self.coefficients, self.naming)
        columns = {kind: [*kind_columns(kind), *_extras(kind)] for kind in self.kinds}
        columns[self.kinds[0]] += INFERENCE
        every = [column for own in columns.values() for column in own]
        narrow = [
            c for kind, own in columns.items() if not KINDS[kind].serves_variances for c in own
        ]
        if not self.model.maximises:
            narrow += ["sandwich_se", *columns.get("sandwich", ())]
        tests = [column for column in every if column.endswith("p_value")]
        by_se = [c for k, own in columns.items() if k != "profile" for c in own if c in tests]
        lacks = {
            name: [
                *([] if label in self.coefficients else narrow),
                *([] if name in question.null_values else tests),
                *(by_se if self._is_on_edge(label, question.null_values.get(name)) else []),
            ]
            for name, label in matches.items()
        }
        of_estimates = ["estimate", "se", "sandwich_se", *(c for c in every if c not in tests)]
        lacks |= dict.fromkeys(question.hypotheses, of_estimates)
        return Offer(lacks, self.kinds, [extra for kind in self.kinds for extra in _extras(kind)])

    def _is_on_edge(self, label: str, null: float | None) -> bool:
        """If so, an estimate over its SE is not normal, and only `profile` gives a test."""
        return null == 0 and label not in self.coefficients and not label.startswith("cor_")

    def _refuse_kinds(self) -> None:
        unfit = ["hartung_knapp"] if self.model.effects else []
        unfit += ["satterthwaite", "kenward_roger"] if not self.model.maximises else []
        choices = [kind for kind in KINDS if kind not in unfit]
        if unknown := [kind for kind in self.kinds if kind not in choices]:
            raise InputError(unknown_name("kind of inference for this model", unknown[0], choices))

    def answer(self, batch: Batch, question: Question, guard: Guard) -> Iterator[Answers]:
        # A study has a record. `fit` and a study's trial have none.
        recurs, uneven = bool(question.record), bool(question.record and question.record.uneven)
        for replicates, data in batch.stacks():
            step = max(1, CHUNK_VALUES // (data.y[0].size * len(vars(data))))
            for chunk in (slice(start, start + step) for start in range(0, len(replicates), step)):
                for rows, design in self.model.designs(own := take(data, chunk), recurs, uneven):
                    with np.errstate(all="ignore"):
                        found = self._answers(
                            self.model.solve(design), replicates[chunk][rows], question
                        )
                    yield replace(found, prepared=take(own, rows))

    def _answers(self, fit: MixedFit, replicates: Array, question: Question) -> Answers:
        matches, status = self.naming.matches(self.names), fit.status
        places = np.array([self.names.index(label) for label in matches.values()], int)
        nulls = np.array([question.null_values.get(name, np.nan) for name in matches])
        is_on_edge = list(map(self._is_on_edge, matches.values(), nulls))
        is_solved, every = fit.ended <= Status.BOUNDARY, np.arange(len(places))

        def table(values: Array, own: Array = every) -> Array:
            full = np.full((len(status), len(places) + len(question.hypotheses)), np.nan)
            full[:, own], full[~is_solved] = values, np.nan
            return full

        columns = {
            "replicate": replicates,
            "status": status,
            "estimate": table(fit.estimate[:, places]),
            "se": table(fit.se[:, places]),
            "loglik": np.where(is_solved, fit.loglik, np.nan),
        }
        if fit.iterations is not None:
            columns["iterations"] = fit.iterations
        if (status > Status.ITERATION_LIMIT).any():
            columns["message"] = np.array([MESSAGES.get(own) for own in status.tolist()], object)
        record = question.record
        if record and record.centre is not None and not self.naming.declared:
            found = _against_the_law(fit, record, self.model)
            columns |= {k: table(a[:, places]) if a.ndim > 1 else a for k, a in found.items()}
        for name in self.kinds:
            kind = KINDS[name]
            own = np.flatnonzero(kind.serves_variances | (places < len(self.coefficients)))
            tested = (nulls if name == "profile" else np.where(is_on_edge, np.nan, nulls))[own]
            found = (
                kind.single(fit, places[own].tolist(), tested, question.level) if len(own) else {}
            )
            for part in (*INFERENCE, *kind.extras):
                columns[f"{name}_{part}"] = table(found.get(part, np.nan), own)  # type: ignore[arg-type]
            for column, terms in enumerate(question.hypotheses.values(), len(places)):
                held = np.array([question.null_values[term] for term in terms])
                p_value = kind.joint(fit, [self.names.index(term) for term in terms], held)
                columns[f"{name}_p_value"][is_solved, column] = p_value[is_solved]
        columns |= {part: columns[f"{self.kinds[0]}_{part}"] for part in INFERENCE}
        return Answers([*matches, *question.hypotheses], Replicates.of(columns), mixed=fit)


def _extras(kind: str) -> list[str]:
    return [f"{kind}_{part}" for part in KINDS[kind].extras]


def _against_the_law(fit: MixedFit, record: CellRecord, model: MixedModel) -> dict[str, Array]:
    """Columns of `Replicates`, with the clusters as the units. None of this reaches an estimate."""
    columns, target = {"sandwich_se": fit.sandwich_se}, np.array(record.centre)
    if record.misspecified:
        return columns
    there = AtValues(fit.design, Values.of(fit.design, target, model.known.get("tau2", 0.0)))
    has_estimate = fit.status <= Status.BOUNDARY
    if not (fit.restricted or fit.moment_se is not None):
        ratio = np.maximum(2 * (fit.loglik - there.loglik), 0)
        columns["lr_statistic"] = np.where(has_estimate, ratio, np.nan)
        columns["wald_statistic"] = wald_statistic(fit.estimate - target, fit.covariance)
    if (
        record.covariance is not None
        and len(record.covariance) == len(target)
        and not record.broken
    ):
        step = dot(np.array(record.covariance), (score := there.score)[:, None])
        columns |= {"linear_error": step, "score_statistic": dot(step, score)}
    return columns
