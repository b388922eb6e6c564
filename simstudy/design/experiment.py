"""Planning a study's probes, and holding its claims and figures against what it will give.

An entry about a model, size or estimator that an override has removed is left out, and listed. One
about something that the study never had is a mistake.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from simstudy.analysis.grid import all_keys
from simstudy.analysis.rows import chosen
from simstudy.analysis.vocabulary import (
    FIT_NAMES,
    STANDARD_KINDS,
    Filter,
    Plot,
    Selection,
    could_be_given,
    read_claims,
    read_figures,
    read_filter,
)
from simstudy.design.apart import run_apart
from simstudy.design.planned import Plan
from simstudy.design.scope import STUDY_KEYS, LeftOut, Scope, Subject, calls_of
from simstudy.errors import InputError, unknown_name
from simstudy.phrases import key_text
from simstudy.probes.catalogue import PROBES
from simstudy.probes.job import ProbeJob, checked_options
from simstudy.spec.code import is_code
from simstudy.spec.keys import checked
from simstudy.spec.problems import Problems

_NEEDED_KEYS = {"matrices": ("row", "column"), "surface": ("at",)}


def with_experiment(plan: Plan) -> Plan:
    planner, keys = _Planner(plan, Scope(plan)), dict(plan.config.keys)
    keys["probes"] = planner.probes(keys["probes"] or {})
    planner.problems.raise_any()
    with planner.problems.gathering():
        keys["claims"] = planner.claims(keys["claims"])
    with planner.problems.gathering():
        keys["figures"] = planner.figures(keys["figures"])
    planner.problems.raise_any()
    if plan.config.keys["claims"] and not keys["claims"]:
        raise InputError(
            "The overrides leave no claim to check: each is about another model, size or "
            "estimator. To run the study without claims, add claims=null."
        )
    config = replace(plan.config, keys=keys)
    copies = {**plan.copies, **config.code.copies}
    return replace(
        plan, config=config, probes=planner.scope.jobs, left_out=planner.left_out, copies=copies
    )


@dataclass
class _Planner:
    plan: Plan
    scope: Scope
    problems: Problems = field(default_factory=Problems)
    left_out: list[str] = field(default_factory=list)

    def probes(self, entries: Mapping[str, Mapping[str, Any]]) -> dict[str, Any] | None:
        self.scope.absent_probes = "probes" in self.plan.config.overridden
        kept = {}
        for label, entry in entries.items():
            with self.problems.gathering():
                try:
                    kept[label] = self._probe(label, entry)
                except LeftOut:
                    self.scope.absent_probes = True
        return kept or None

    def _probe(self, label: str, entry: Mapping[str, Any]) -> dict[str, Any]:
        place, name, keys = f"probes.{label}", entry["name"], self.plan.config.keys
        where, unless = (read_filter(f"{place}.{k}", entry.get(k)) for k in ("where", "unless"))
        settings = {
            id(subject := all_keys(s.keys, s.generator.values)): (subject, s)
            for s in self.plan.settings
        }
        subjects: list[Subject] = [subject for subject, _ in settings.values()]
        if stray := [
            key for key in (*where, *unless) if key.partition(".")[0] not in STUDY_KEYS[:3]
        ]:
            raise InputError(f"{place}: {unknown_name('key', stray[0], subjects[0])}")
        where, unless = self.scope.narrowed(place, where, unless, subjects)
        subjects = self.scope.some(place, chosen(subjects, where, unless))
        if not (is_code(name) or name in PROBES):
            raise InputError(f"{place}: {unknown_name('probe', name, PROBES)}")
        function = self.plan.config.code.load(name) if is_code(name) else PROBES[name]
        if isinstance(function, type) or not callable(function):
            raise InputError(f"{place}: {name} must be a function.")
        given = {k: v for k, v in entry.items() if k not in ("name", "where", "unless", "n")}
        options = checked_options(function, given, place)
        for _, setting in (settings[id(subject)] for subject in subjects):
            sizes = checked("n", entry["n"]) if entry.get("n") is not None else setting.arm.n
            job = ProbeJob(
                *(label, function, options, setting.keys, setting.scenario, setting.assumed),
                *(sizes, keys["replicates"], keys["seed"], keys["level"]),
            )
            if reason := run_apart(self.plan.config, job.name, job.refusal, job.code[1:]):
                self.problems.add(
                    f"{job.name} doesn't apply. {reason[0].upper()}{reason[1:].rstrip('.')}."
                )
            self.scope.jobs.append(job)
        return _with_filters(entry, where, unless)

    def claims(self, entries: Any) -> list[Any] | None:
        kept = []
        for index, (entry, claim) in enumerate(
            zip(entries or (), read_claims(entries), strict=True)
        ):
            place = f"claims.{index}"
            with self.problems.gathering():
                try:
                    kept.append(
                        self._entry(place, entry, claim.selection, [claim.along], claim.along)
                    )
                except LeftOut:
                    self.left_out.append(claim.text or place)
        return kept or None

    def figures(self, entries: Any) -> dict[str, Any] | None:
        kept = {}
        for figure in read_figures(entries):
            entry, plots = entries[figure.name], []
            for own, plot in zip(entry.get("plots", [entry]), figure.plots, strict=True):
                with self.problems.gathering():
                    plots += self._plot(f"figures.{figure.name}", own, plot)
            if plots:
                kept[figure.name] = {**entry, "plots": plots} if "plots" in entry else plots[0]
        return kept or None

    def _plot(self, place: str, entry: Mapping[str, Any], plot: Plot) -> list[dict[str, Any]]:
        selection = plot.selection
        keys = [*_NEEDED_KEYS.get(plot.kind, [plot.x]), plot.colour, *plot.panels]
        if plot.kind in STANDARD_KINDS:
            selection, keys = replace(selection, names=[("measure", "bias")]), []
        try:
            return [self._entry(place, entry, selection, keys)]
        except LeftOut:
            return []

    def _entry(
        self,
        place: str,
        entry: Mapping[str, Any],
        selection: Selection,
        other_keys: Sequence[str],
        along: str = "",
    ) -> dict[str, Any]:
        """The claim or plot, without the values that overrides have removed."""
        names = selection.names
        for source, name in names:
            is_own = source == "measure" and self.plan.config.keys["measures"]  # of any name
            if source in FIT_NAMES and not (is_own or could_be_given(source, name)):
                raise InputError(f"{place}: {unknown_name(source, name, FIT_NAMES[source])}")
        jobs = [job for source, name in names for job in self._giving(place, source, name)]
        fits = any(source != "quantity" for source, _ in names)
        where, unless = self.scope.narrowed(
            place,
            selection.where,
            selection.unless,
            [*self.scope.fits(), *calls_of(self.scope.jobs)],
        )
        operands = [name for name in (selection.minus, selection.per) if name and name != "theory"]
        if all(job.declaration for job in jobs):
            choices = self.scope.keys(jobs, fits)
            for key in filter(None, [*where, *unless, *other_keys]):
                if key not in choices:
                    raise InputError(f"{place}: {unknown_name('key', key, choices)}")
            for key, values in [*where.items(), *unless.items()]:
                if choices[key] and (lost := [v for v in values if v not in choices[key]]):
                    raise InputError(f"{place}: {unknown_name(key, str(lost[0]), choices[key])}")
            for operand in (name for name in operands if name not in choices):
                self._giving(place, "quantity", operand, also=["theory", *choices])
        for source, name in names:
            subjects = list(
                self.scope.fits(source)
                if source != "quantity"
                else calls_of(self._giving(place, source, name))
            )
            if not subjects and not self.scope.excuses("estimator"):
                lacking = "two estimators" if source == "comparison" else "an estimator"
                raise InputError(f"{place}: a {source} needs {lacking}.")
            known = {key for subject in subjects for key in subject}
            own, other = ({k: v for k, v in f.items() if k in known} for f in (where, unless))
            subjects = self.scope.some(
                place, chosen(subjects, own, other if other == unless else {})
            )
            if along in known and len({key_text(s.get(along)) for s in subjects}) < 2:
                if self.scope.excuses(along):
                    raise LeftOut
                raise InputError(f"{place}: an order needs at least two values of {along}.")
        return _with_filters(entry, where, unless)

    def _giving(
        self, place: str, source: str, name: str, also: Sequence[str] = ()
    ) -> list[ProbeJob]:
        """The probes that may give a quantity. One that declares nothing may give any."""
        if source != "quantity":
            return []
        jobs = [
            job for job in self.scope.jobs if not job.declaration or name in job.declaration.gives
        ]
        if not jobs:
            every = {name for probe in PROBES.values() for name in vars(probe)["declaration"].gives}
            if self.scope.absent_probes and name in every:
                raise LeftOut
            gives = [
                name for job in self.scope.jobs if job.declaration for name in job.declaration.gives
            ]
            raise InputError(f"{place}: {unknown_name('quantity', name, [*gives, *also])}")
        return jobs


def _with_filters(entry: Mapping[str, Any], where: Filter, unless: Filter) -> dict[str, Any]:
    """A vector stays inside its list of one, or it would read as several values."""
    written = {
        name: {k: v[0] if len(v) == 1 and not isinstance(v[0], list) else v for k, v in f.items()}
        for name, f in (("where", where), ("unless", unless))
    }
    return {
        key: value for key, value in {**entry, **written}.items() if value or key not in written
    }
