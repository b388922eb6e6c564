"""Any method, with intervals and tests from refitting resamples of each data set."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated, Any, Literal, Self

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError, WrongForm, unknown_name
from simstudy.estimators.base import Estimator
from simstudy.generators.calls import arguments_of
from simstudy.generators.datasets import Batch, DataSet, Stacked
from simstudy.generators.guard import Guard
from simstudy.generators.resamples import CHUNK_VALUES, Merged, Units, chunks, row_by_row
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.outcomes import EVENT
from simstudy.methods.base import Answers, Method, Offer, Question
from simstudy.models.composed.wrappers import Censored
from simstudy.numerics.bootstrap import BOOTSTRAPS, Resampled
from simstudy.numerics.domains import Interval
from simstudy.records import INFERENCE, Replicates, kind_columns
from simstudy.settings import Configurable

FAILED_RESAMPLES = "failed_resamples"  # an extra of every fit
STRIDE = 16_777_259  # between the numbers of two replicates' resamples; odd, so seeds differ too


@dataclass(frozen=True)
class Resampling(Configurable):
    """The keys that every estimator has for its bootstraps."""

    inference: tuple[str, ...] = ()  # all its kinds, in order
    resamples: Annotated[int, Interval(2, 1e6)] = 999
    resample: Literal["rows", "clusters", "model"] | None = None  # clusters, if there are any
    cluster: str | None = None

    def among(self, group: str | None) -> Self:
        """For data that the model or the formula puts in groups by this column, if any."""
        cluster = self.cluster or group
        resample = self.resample or ("clusters" if cluster else "rows")
        if resample == "clusters" and not cluster:
            raise InputError(
                "resample=clusters needs the column of labels: estimator.cluster=NAME."
            )
        return replace(self, resample=resample, cluster=cluster if resample == "clusters" else None)

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in self.inference if kind in BOOTSTRAPS]


def apart_from_resampling(
    method: Any, values: Mapping[str, Any]
) -> tuple[dict[str, Any], Resampling | None]:
    """An estimator's own settings, and its bootstraps. A key that it has itself stays its own."""
    is_class = isinstance(method, type) and issubclass(method, Estimator)
    own = list(method.setting_fields()) if is_class else [a.name for a in arguments_of(method)]
    keys = {key: value for key, value in values.items() if key in Resampling.setting_fields()}
    settings = {key: value for key, value in values.items() if key in own or key not in keys}
    listed = keys.get("inference") if is_class or "inference" not in own else None
    listed = list(map(str, listed)) if isinstance(listed, list | tuple) else []
    others = [kind for kind in listed if kind not in BOOTSTRAPS]
    if "inference" not in own and (unknown := [kind for kind in others if kind != "wald"]):
        kinds = [*BOOTSTRAPS, "wald"]
        raise InputError(unknown_name("kind in estimator.inference", str(unknown[0]), kinds))
    if others == listed:
        if idle := [key for key in keys if key not in (*own, "inference")]:
            raise InputError(
                f"estimator.{idle[0]} would go unused: estimator.inference lists no bootstrap."
            )
        return settings, None
    if "inference" in own:
        settings["inference"] = others or None
    shared = {k: v for k, v in keys.items() if k not in own or k in ("inference", "cluster")}
    resampling = Resampling.from_settings(shared, "estimator")
    return settings, resampling


@dataclass(frozen=True, eq=False)
class BootstrapMethod:
    method: Method
    refit: Method  # the same estimator, with no more inference than a standard error
    resampling: Resampling
    model: Scenario | None  # the fitted family, for resample=model
    weights_count: bool = False  # whether a row's weight says how often it was observed

    def offer(self, question: Question) -> Offer | None:
        if (offer := self.method.offer(question)) is None:
            return None
        lacks = {name: self._lacks(name, own, question) for name, own in offer.lacks.items()}
        kinds = list(self.resampling.inference)
        return replace(offer, lacks=lacks, kinds=kinds, extras=[*offer.extras, FAILED_RESAMPLES])

    def answer(self, batch: Batch, question: Question, guard: Guard) -> Iterator[Answers]:
        data_sets = dict(batch.each())
        if self.weights_count and self.resampling.resample != "clusters":
            data_sets = {number: row_by_row(data) for number, data in data_sets.items()}
        for answers in self.method.answer(batch, question, guard):
            fits = answers.fits
            if (
                "studentized" in self.resampling.kinds
                and fits.se is None
                and fits.has_estimate.any()
            ):
                raise WrongForm("The kind `studentized` needs an estimator that gives its SE.")
            wanted = [column for kind in self.resampling.kinds for column in kind_columns(kind)]
            found = {
                name: np.full(fits.estimate.shape, np.nan) for name in (*wanted, FAILED_RESAMPLES)
            }
            rows = np.flatnonzero(fits.has_estimate.any(axis=1))
            for group in chunks(rows, len(answers.names) * self.resampling.resamples):
                own = [data_sets[replicate] for replicate in fits.replicate[group].tolist()]
                for name, values in self._limits(answers, group, own, question, guard).items():
                    found[name][group] = values
            lacks = {n: self._lacks(n, answers.lacks.get(n, ()), question) for n in answers.names}
            yield replace(answers, fits=self._with_kinds(fits, found), lacks=lacks)

    def _limits(
        self,
        answers: Answers,
        rows: Array,
        data_sets: Sequence[DataSet],
        question: Question,
        guard: Guard,
    ) -> dict[str, Array]:
        fits, count, kinds = answers.fits, self.resampling.resamples, self.resampling.kinds
        by_cluster = self.resampling.resample == "clusters"
        units = [Units(data, self.resampling.cluster if by_cluster else None) for data in data_sets]
        counts = [own.left_out_counts() if "bca" in kinds else [] for own in units]
        replicates, streams = fits.replicate[rows], guard.streams("resamples")

        def parts() -> Iterator[Batch]:
            for row, data, own in zip(rows.tolist(), data_sets, units, strict=True):
                first = int(fits.replicate[row]) * STRIDE
                rng, numbers = streams(first // STRIDE), first + np.arange(count)
                if self.resampling.resample == "model":
                    yield from self._simulated(answers, row, data, rng, numbers)
                else:
                    yield from own.resamples(rng, numbers)
                if "bca" in kinds:
                    yield from own.left_out(first + count)

        shape = (len(rows), len(answers.names), count + max(map(sum, counts)))
        again = np.full(shape, np.nan)
        errors = again.copy() if "studentized" in kinds else again
        inner = guard.for_resamples(STRIDE)
        for merged in _merged(parts(), data_sets[0].size * count):
            for refitted in self.refit.answer(
                merged, Question(question.level, {}, {}, question.record), inner
            ):
                refits = refitted.of(answers.names)
                owner, place = np.divmod(refits.replicate, STRIDE)
                at = np.searchsorted(replicates, owner), slice(None), place
                again[at] = np.where(refits.has_estimate, refits.estimate, np.nan)
                if "studentized" in kinds and refits.se is not None:
                    errors[at] = refits.se
        counted = Replicates(replicates, fits.status[rows], fits.estimate[rows]).has_estimate
        resampled = Resampled(
            np.where(counted, fits.estimate[rows], np.nan),
            again[..., :count],
            None if fits.se is None else fits.se[rows],
            errors[..., :count],
            _by_sample(again[..., count:], counts),
        )
        nulls = [question.null_values.get(name, np.nan) for name in answers.names]
        null = np.broadcast_to(nulls, resampled.estimate.shape)
        failed = np.isnan(resampled.again).sum(axis=-1)
        found = {FAILED_RESAMPLES: np.where(np.isnan(resampled.estimate), np.nan, failed)}
        for kind in kinds:
            limits = BOOTSTRAPS[kind](resampled, question.level, null)
            found |= zip(kind_columns(kind), limits, strict=True)
        return found

    def _simulated(
        self, answers: Answers, row: int, data: DataSet, rng: np.random.Generator, numbers: Array
    ) -> Iterator[Batch]:
        """Data sets from the fitted law, at this one's own covariates."""
        assert self.model is not None
        names, model = self.model.space.names, self.model.model
        if answers.maxima:
            theta = answers.maxima.theta[row]
        elif answers.mixed:  # beside an SD of 0, any correlation will do
            theta = np.nan_to_num(answers.mixed.estimate[row])
        elif set(names) <= set(answers.names):
            theta = answers.of(names).estimate[row]
        else:
            raise WrongForm(f"resample=model needs an estimate of each of {', '.join(names)}.")
        design = {name: data.array(name) for name in model.design if name in data.names}
        fitted = replace(self.model.at(theta), design=Named(**design) if design else None)
        n = len(data.columns[data.names[0]])
        for own in chunks(numbers, data.size) if np.isfinite(theta).all() else ():
            drawn = fitted.sample(rng, (len(own), n))
            if EVENT in data.names and Censored in model.classes() and EVENT not in vars(drawn):
                raise WrongForm(
                    "resample=model needs the law of the censoring, which is not known. Resample "
                    "rows or clusters."
                )
            yield Stacked(own, drawn)

    def _with_kinds(self, fits: Replicates, found: dict[str, Array]) -> Replicates:
        """The first kind fills the plain names. `wald` is what the estimator gives by itself."""
        columns, listed = fits.columns, self.resampling.inference
        for own, plain in zip(kind_columns("wald"), INFERENCE, strict=True):
            if "wald" not in listed:
                columns.pop(own, None)
            elif plain in columns:
                columns.setdefault(own, columns[plain])
        columns |= found
        for own, plain in zip(kind_columns(listed[0]), INFERENCE, strict=True):
            if own in columns:
                # A test that comes with no estimate keeps its own p-value.
                is_test = np.isnan(fits.estimate).all(axis=0) & (plain in columns)
                columns[plain] = np.where(is_test, columns.get(plain, np.nan), columns[own])
        ordered = [own for kind in listed for own in kind_columns(kind) if own in columns]
        return Replicates.of({name: columns[name] for name in (*ordered, *columns)})

    def _lacks(self, name: str, before: Iterable[str], question: Question) -> list[str]:
        own = [column for kind in self.resampling.kinds for column in kind_columns(kind)]
        if "estimate" in before:
            return [*before, *own, FAILED_RESAMPLES]
        if self.resampling.inference[0] in BOOTSTRAPS:
            before, own = [c for c in before if c not in INFERENCE], [*own, *INFERENCE]
        untested = [] if name in question.null_values else own
        return [*before, *(column for column in untested if column.endswith("p_value"))]


def _merged(parts: Iterator[Batch], values_each: int) -> Iterator[Batch]:
    """Small data sets' resamples share a call, and large ones' go a chunk at a time."""
    count = max(1, 3 * CHUNK_VALUES // values_each)
    while own := list(islice(parts, count)):
        yield Merged(own)


def _by_sample(left_out: Array, counts: Sequence[Sequence[int]]) -> list[Array]:
    """Each independent sample's part of the jackknife, with NaN in the place of the others."""
    samples = max(map(len, counts))
    ends = np.cumsum([[0, *own, *[0] * (samples - len(own))] for own in counts], axis=1)
    places, ends = np.arange(left_out.shape[-1]), ends[:, :, None, None]
    return [
        np.where((ends[:, k] <= places) & (places < ends[:, k + 1]), left_out, np.nan)
        for k in range(samples)
    ]
