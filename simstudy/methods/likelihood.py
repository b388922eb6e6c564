"""An estimator that maximises a likelihood, with the inference that follows, as a method."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtrc

from simstudy.arrays import Array, Named, take
from simstudy.compiler.hoisting import unchanging
from simstudy.errors import InputError, NotApplicable, unknown_name
from simstudy.estimators.base import Estimator
from simstudy.estimators.correction import Correction
from simstudy.estimators.intercepts import is_test_of_no_effects
from simstudy.generators.datasets import Batch
from simstudy.generators.guard import Guard
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.nodes import most_together
from simstudy.likelihood.outcomes import irregularity, require_expectations
from simstudy.methods.base import Answers, Offer, Question
from simstudy.methods.diagnostics import against_the_law
from simstudy.methods.kinds import KINDS, Kind, Need, profile_deviances
from simstudy.methods.maxima import Maxima, maximise, reported_names
from simstudy.methods.naming import Naming
from simstudy.numerics.wald import Limits
from simstudy.records import INFERENCE, Replicates, kind_columns


@dataclass(frozen=True, eq=False)
class LikelihoodMethod:
    estimator: Estimator
    likelihood: Likelihood
    naming: Naming
    kinds: Sequence[str]
    unseen_data: bool = False  # no check has shown that the model can give them

    def offer(self, question: Question) -> Offer:
        names, parameters = reported_names(self.likelihood), self.likelihood.space.names
        if unknown := [kind for kind in self.kinds if kind not in KINDS]:
            raise InputError(unknown_name("kind in estimator.inference", unknown[0], KINDS))
        self._refuse_kinds()
        matches = question.answered_by(names, parameters, self.naming)
        all_columns = {kind: kind_columns(kind) for kind in self.kinds}
        all_columns[self.kinds[0]] += INFERENCE
        narrow = [
            c for kind, own in all_columns.items() if not KINDS[kind].serves_derived for c in own
        ]
        tests = [c for own in all_columns.values() for c in own if c.endswith("p_value")]
        limits = [c for own in all_columns.values() for c in own if c not in tests]
        by_se = [
            c for kind, own in all_columns.items() if kind != "profile" for c in own if c in tests
        ]
        lacks = {
            name: [
                *([] if label in parameters else narrow),
                *([] if name in question.null_values else tests),
                *(
                    by_se
                    if is_test_of_no_effects(self.likelihood, label, question.null_values.get(name))
                    else []
                ),
            ]
            for name, label in matches.items()
        }
        limits += [c for kind, own in all_columns.items() if not KINDS[kind].joint for c in own]
        lacks |= {
            label: ["estimate", "se", "sandwich_se", *limits] for label in question.hypotheses
        }
        return Offer(lacks, self.kinds)

    def _refuse_kinds(self) -> None:
        for kind in self.kinds:
            needs = KINDS[kind].needs
            if isinstance(self.estimator, Correction) and needs >= Need.MAXIMUM:
                raise InputError(
                    f"The kind {kind} rests on the maximum of the likelihood, so it goes with "
                    "estimator=mle and not with a corrected estimate."
                )
            if needs >= Need.DERIVATIVES and (reason := irregularity(self.likelihood)):
                raise InputError(f"The kind {kind} doesn't apply here: {reason}.")

    def _kinds_for(self, maxima: Maxima) -> Sequence[str]:
        for kind in self.kinds:
            if KINDS[kind].needs is Need.EXPECTATIONS:
                require_expectations(self.likelihood, maxima.data, f"The kind {kind}")
        if maxima.objective is not None or "profile" not in self.kinds:
            return self.kinds
        if "profile" in (getattr(self.estimator, "inference", None) or ()):
            raise NotApplicable(
                "The kind profile doesn't apply here: this corrected estimate maximises no "
                "penalised likelihood. Only firth's does, for the natural parameters of an "
                "exponential family, as in logistic and Poisson regression."
            )
        return [kind for kind in self.kinds if kind != "profile"]

    def answer(self, batch: Batch, question: Question, guard: Guard) -> Iterator[Answers]:
        for replicates, data in batch.stacks():
            step = len(replicates)
            if any(KINDS[kind].needs is Need.EXPECTATIONS for kind in self.kinds):
                step = most_together(self.likelihood, data)
            for part in (slice(k, k + step) for k in range(0, len(replicates), step)):
                fit = partial(self._fit, replicates[part], take(data, part), question)
                yield from guard.in_halves(replicates[part], fit)

    def _maximise(self, data: Named, question: Question) -> Maxima:
        support = self.likelihood.model.support
        if self.unseen_data and support and not support.holds(data.y).all():
            raise ValueError(f"the assumed model needs every y to be {support}")
        centre = question.record.centre if question.record else None
        like = None if centre is None else np.array(centre)
        return maximise(self.estimator, self.likelihood, data, like)

    def _answers(self, maxima: Maxima, replicates: Array, question: Question) -> Answers:
        found, fits, record = maxima.inference, maxima.fits, question.record
        matches, kinds = self.naming.matches(maxima.names), self._kinds_for(maxima)
        nulls = {label: question.null_values.get(name, np.nan) for name, label in matches.items()}
        columns = {
            "replicate": replicates,
            "status": maxima.status,
            "estimate": found.estimate,
            "se": found.se,
            "sandwich_se": found.sandwich_se,
            "loglik": found.loglik,
            "iterations": None if fits.iterations is None else fits.iterations.astype(np.int32),
            "message": fits.message,
        }
        if fits.peak_loglik is not None:
            modes = np.isfinite(fits.peak_loglik).sum(axis=0)
            columns["modes"] = modes.clip(max=127).astype(np.int8)
        if fits.rejected_loglik is not None:
            columns["peak_rejected"] = np.isfinite(fits.rejected_loglik)
        if record and record.centre is not None and not self.naming.declared:
            columns |= against_the_law(maxima, record)
            can_profile = found.covariance is not None and maxima.objective is not None
            wants_profile = (
                getattr(self.estimator, "profile", False) and "profile" not in self.kinds
            )
            if wants_profile and can_profile:
                columns["profile_statistic"] = profile_deviances(maxima, np.array(record.centre))
        given = {name: values for name, values in columns.items() if values is not None}
        if found.se is not None:
            null_values = np.array([nulls.get(name, np.nan) for name in maxima.names])
            wanted = 3 if np.isfinite(null_values).any() or question.hypotheses else 2
            for kind in kinds:
                limits = _limits(KINDS[kind], maxima, question, null_values, matches)
                given |= zip(kind_columns(kind)[:wanted], limits, strict=False)
        answers = Answers(maxima.names, Replicates.of(given))
        own = answers.of([*matches.values(), *question.hypotheses]).columns
        if found.se is not None:
            _add_joint_tests(own, len(matches), kinds, maxima, question)
            first = zip(INFERENCE, kind_columns(self.kinds[0]), strict=True)
            own |= {plain: own[column] for plain, column in first if column in own}
        return Answers([*matches, *question.hypotheses], Replicates.of(own), maxima=maxima)

    def _fit(self, numbers: Array, data: Named, question: Question, rows: slice) -> Answers:
        with unchanging(data := take(data, rows)):
            return self._answers(self._maximise(data, question), numbers[rows], question)


def _limits(
    kind: Kind, maxima: Maxima, question: Question, nulls: Array, matches: Mapping[str, str]
) -> Limits:
    """Where only coverage counts, an interval is the whole line, or missing if it would miss."""
    record = question.record
    if kind.holds and record and record.coverage_only:
        targets = {matches[e.name]: e.target for e in record.estimands if e.name in matches}
        if np.isfinite(list(targets.values())).all():
            values = np.array([targets.get(name, np.nan) for name in maxima.names])
            reach = np.where(kind.holds(maxima, question.level, values), np.inf, np.nan)
            return -reach, reach, reach * np.nan
    low, high, p_value = kind.single(maxima, question.level, nulls)
    for j, name in enumerate(maxima.names):
        if is_test_of_no_effects(maxima.likelihood, name, nulls[j]):  # half of the ratios are 0
            halved = np.where(maxima.theta[:, j] == 0, 1, p_value[:, j] / 2)
            p_value[:, j] = halved if kind is KINDS["profile"] else np.nan
    return low, high, p_value


def _add_joint_tests(
    columns: dict[str, Array], first: int, kinds: Sequence[str], maxima: Maxima, question: Question
) -> None:
    for column, terms in enumerate(question.hypotheses.values(), first):
        places = [maxima.names.index(term) for term in terms]
        nulls = np.array([question.null_values[term] for term in terms])
        for kind in kinds:
            if joint := KINDS[kind].joint:
                statistic = joint(maxima, places, nulls)
                columns[kind_columns(kind)[2]][:, column] = chdtrc(len(terms), statistic)
