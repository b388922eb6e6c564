"""What a study holds for claims, figures and probes to be about, and what overrides removed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from simstudy.analysis.grid import all_keys
from simstudy.analysis.rows import is_extreme
from simstudy.analysis.vocabulary import EXTREMES, Filter
from simstudy.design.planned import Plan
from simstudy.errors import InputError, unknown_name
from simstudy.generators.model import ModelGenerator, with_density
from simstudy.methods.maxima import reported_names
from simstudy.phrases import key_text
from simstudy.probes.catalogue import PROBES
from simstudy.probes.job import ProbeJob
from simstudy.records import WHOLE_VECTOR
from simstudy.theory.regularity import likelihood_of

Subject = Mapping[str, Any]  # the study's own keys, for one cell or one call of a probe
STUDY_KEYS = ("scenario", "model", "assume", "estimator", "n", "probe")


class LeftOut(Exception):
    """An override has removed what the entry is about."""


@dataclass
class Scope:
    plan: Plan
    jobs: list[ProbeJob] = field(default_factory=list)
    absent_probes: bool = False  # whether an override has removed one

    def fits(self, source: str = "") -> Iterator[Subject]:
        compared = len({cell.keys["estimator"] for cell in self.plan.cells}) > 1
        for cell in self.plan.cells if compared or source != "comparison" else ():
            yield all_keys(cell.keys, cell.generator.values)

    def keys(self, jobs: Sequence[ProbeJob], fits: bool) -> dict[str, Sequence[str]]:
        """What rows can be selected by, each with its values if they are a few fixed names."""
        subjects = [*(self.fits() if fits else ()), *calls_of(jobs)]
        own = ["quantity", "value", *(["parameter", "derived"] if fits else [])]
        keys: dict[str, Sequence[str]] = dict.fromkeys(
            [*(k for s in subjects for k in s), *own], ()
        )
        for declared in (job.declaration.keys for job in jobs if job.declaration):
            keys |= {k: () if keys.get(k, v) != v else v for k, v in declared.items()}
        return keys

    def narrowed(
        self, place: str, where: Filter, unless: Filter, subjects: Sequence[Subject]
    ) -> tuple[Filter, Filter]:
        """The filters without the values that overrides have removed."""

        def remaining(key: str, values: Sequence[Any]) -> list[Any]:
            # A user's probe may have parameters of its own.
            if key == "parameter" and all(job.function in PROBES.values() for job in self.jobs):
                present = self._parameters()
            elif key.partition(".")[0] in STUDY_KEYS:
                present = [key_text(s[key]) for s in subjects if s.get(key) is not None]
            else:
                return list(values)
            lost = [
                v for v in values if key_text(v) not in present and not (is_extreme(v) and present)
            ]
            for value in map(key_text, lost):
                self._refuse_unless_removed(place, key, value, present, subjects)
            return [value for value in values if value not in lost]

        where, unless = ({k: remaining(k, v) for k, v in f.items()} for f in (where, unless))
        if not all(where.values()):
            raise LeftOut
        return where, unless if all(unless.values()) else {}

    def _refuse_unless_removed(
        self, place: str, key: str, value: str, present: list[str], subjects: Sequence[Subject]
    ) -> None:
        config, removed = self.plan.config, self.excuses(key)
        if key in ("scenario", "model") and "scenarios" not in config.overridden:
            removed, present = removed and value in config.named, [*present, *config.named]
        if removed:
            return
        if not present:
            raise InputError(
                f"{place}: {unknown_name('key', key, (k for s in subjects for k in s))}"
            )
        choices = [*list(dict.fromkeys(present))[:50], *(EXTREMES if key == "n" else ())]
        raise InputError(f"{place}: {unknown_name(key, value, (c for c in choices if c != value))}")

    def _parameters(self) -> list[str]:
        models = ((with_density(s.generator), s.assumed) for s in self.plan.settings)
        names = [reported_names(likelihood_of(s)) for pair in models for s in pair if s]
        names += [[*cell.naming.names, *cell.aims.hypotheses] for cell in self.plan.cells]
        return [*(name for own in names for name in own), WHOLE_VECTOR]

    def some(self, place: str, subjects: list[Subject]) -> list[Subject]:
        if not subjects:
            if any(map(self.excuses, STUDY_KEYS)) or self.excuses("parameter"):
                raise LeftOut
            raise InputError(f"{place}: nothing in the study has all those keys.")
        return subjects

    def excuses(self, key: str) -> bool:
        """Whether an override may have removed values of this key."""
        overridden = self.plan.config.overridden
        causes = {
            "estimator": [name for name in overridden if name.startswith("estimator")],
            "parameter": [name for name in overridden if name.startswith(("model.", "assume"))],
            "probe": self.absent_probes,
        }
        return bool(overridden & {"model", "scenarios", key.lower()} or causes.get(key))


def calls_of(jobs: Iterable[ProbeJob]) -> Iterator[Subject]:
    for job in jobs:
        subject = {**all_keys(job.keys, ModelGenerator(job.scenario).values), "probe": job.label}
        sized = job.takes("n") or (job.declaration and "n" in job.declaration.keys)
        yield from ([{**subject, "n": n} for n in job.sizes] if sized else [subject])
