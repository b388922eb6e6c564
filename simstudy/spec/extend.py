"""What overrides do to a stored study: they add to its sweeps, and take nothing away unasked."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from simstudy.errors import InputError, unknown_name
from simstudy.spec.arms import Arm
from simstudy.spec.code import UserCode, short_name
from simstudy.spec.compose import DESIGN_FILE, Config, Request, composed
from simstudy.spec.keys import GROUPS
from simstudy.spec.options import Option, shown
from simstudy.spec.overrides import REMOVED, RemovedIf, key_path
from simstudy.spec.problems import spelled
from simstudy.spec.studyfile import among


def extend(path: Path, document: Mapping[str, Any], request: Request, code: UserCode) -> Config:
    """The study of a folder's config.yaml, with what the request adds and drops."""
    document, overrides = _with_estimators(document, request.overrides)
    removals = {key: value for key, value in overrides.items() if _removes(value)}
    if swept := [key for key in removals if key_path(key)[0].lower() in (*GROUPS, "n")]:
        raise InputError(
            f"resume adds to {swept[0]}, and can't remove it. To drop cells, edit {path}; to drop "
            "an estimator, give '~estimators.NAME'."
        )
    asked, stored = (  # files that are named again must be known first
        composed(replace(request, overrides=own), code, (path, document))
        for own in (overrides, removals)
    )
    arms = _merged_arms(stored.arms, asked.arms)
    reference = asked.keys["reference"] or stored.keys["reference"]
    if "reference" not in overrides:
        reference = _followed(reference, arms)
    dropped = {"estimators"} if overrides.keys() != request.overrides.keys() else set()
    keys = {**asked.keys, "reference": reference}
    return replace(stored, arms=arms, keys=keys, overridden=stored.overridden | dropped)


def without_dropped(document: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The code of an estimator that is dropped or replaced may be gone, so it must not load."""
    document = deepcopy(dict(document))
    for _, holder in _holders(document):
        for key, value in overrides.items():
            if not key.startswith("estimators."):
                continue
            if label := spelled(key.removeprefix("estimators."), holder["estimators"]):
                entry = holder["estimators"][label]
                if _removes(value) or _name_of(value) not in ("", _name_of(entry)):
                    del holder["estimators"][label]
    labels = {label for _, holder in _holders(document) for label in holder["estimators"]}
    if str(document.get("reference")).partition("(")[0] not in labels:
        document["reference"] = None
    return document


def refuse_unlike(planned: Mapping[str, Any], config: Config, folder: Path) -> None:
    """These belong to every fit, so another value makes another study."""
    before = {key: planned.get(key) for key in ("seed", "level")}
    before["design"] = planned.get("design") and str(folder / planned.get("design", DESIGN_FILE))
    if unlike := [key for key in before if before[key] != config.keys[key]]:
        raise InputError(
            "Resuming would mix unlike results:",
            *(
                f"  {key} was {shown(before[key])} and is now {shown(config.keys[key])}"
                for key in unlike
            ),
            "Start a new study for that: it would keep none of these fits.",
        )
    if config.keys["replicates"] < planned["replicates"]:
        raise InputError(
            f"The study has {planned['replicates']:,} replicates, and resume drops none: "
            f"ask for a larger total than that, not {config.keys['replicates']:,}."
        )


def _with_estimators(
    document: Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Apply `estimators.LABEL…` wherever the document lists estimators."""
    labels = {label for _, own in _holders(deepcopy(dict(document))) for label in own["estimators"]}
    reference = document.get("reference")
    remaining, placed = without_dropped(document, overrides), {}
    for key, value in overrides.items():
        head, *steps = key_path(key)
        if head != "estimators" or not steps:
            placed[key] = value
            continue
        steps = among(steps, labels)
        is_new = len(steps) == 1 and not _removes(value)
        if not (is_new or spelled(steps[0], labels)):
            raise InputError(unknown_name("estimator", steps[0], sorted(labels)))
        for prefix, holder in _holders(remaining) if is_new or steps[1:] else ():
            if is_new or steps[0] in holder["estimators"]:
                placed[prefix + key] = value
        if is_new and steps[0] == reference:
            remaining["reference"] = reference
    return remaining, placed


def _holders(document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The document or its scenarios, where they name estimators, which then stand under labels."""
    scenarios = document.get("scenarios") or {}
    entries = scenarios.items() if isinstance(scenarios, dict) else enumerate(scenarios)
    for prefix, own in [("", document), *((f"scenarios.{at}.", own) for at, own in entries)]:
        if not isinstance(own, dict):
            continue
        if own.get("estimators") is None and _name_of(own.get("estimator")):
            entry = own.pop("estimator")
            own["estimators"] = {_name_of(entry): entry}
        if isinstance(own.get("estimators"), dict):
            yield prefix, own


def _removes(value: Any) -> bool:
    return value is REMOVED or isinstance(value, RemovedIf)


def _name_of(entry: Any) -> str:
    name = entry.get("name") if isinstance(entry, dict) else entry
    return short_name(name) if isinstance(name, str) else getattr(name, "__name__", "")


def _merged_arms(stored: Sequence[Arm], asked: Sequence[Arm]) -> list[Arm]:
    arms = list(stored)
    for at, new in enumerate(asked):
        alike = [place for place, old in enumerate(stored) if _subject(old) == _subject(new)]
        if not alike:
            arms.append(new)
            continue
        old = arms[place := at if at in alike else alike[0]]
        arms[place] = replace(
            old,
            model=_merged(old.model, new.model),
            assume=old.assume and new.assume and _merged(old.assume, new.assume),
            estimators=_merged_estimators(old.estimators, new.estimators),
            n=list(dict.fromkeys([*old.n, *new.n])),
        )
    return arms


def _subject(arm: Arm) -> tuple[Any, ...]:
    return arm.label, arm.model.label, _assumption(arm.assume)


def _assumption(assume: Option | None) -> Any:
    """Without a name, a key that it leaves out has the model's value and no default."""
    return assume and (assume.label or sorted(assume.values))


def _merged_estimators(stored: Sequence[Option], asked: Sequence[Option]) -> list[Option]:
    options = {option.label: option for option in stored}
    for new in asked:
        if not new.has_own_label and any(replace(old, label=new.label) == new for old in stored):
            continue  # it is only named again
        old = options.get(new.label)
        if old and _assumption(old.assume) != _assumption(new.assume):
            assumed = new.assume and (new.assume.label or ", ".join(new.assume.values))
            new = replace(new, label=f"{new.label}(assume={assumed or 'null'})")
            old = options.get(new.label)
        options[new.label] = _merged(old, new) if old else new
    return list(options.values())


def _merged(old: Option, new: Option) -> Option:
    """With the values of both. The same name in another file takes the old one's place."""
    if short_name(old.name) != short_name(new.name):
        return new
    values = {}
    for key in dict.fromkeys([*new.defaults, *new.values]):
        if key in old.values or key in new.values:
            both = [v for own in (old, new) for v in own.values.get(key, [new.defaults.get(key)])]
            values[key] = [value for at, value in enumerate(both) if value not in both[:at]]
    assume = old.assume and new.assume and _merged(old.assume, new.assume)
    return replace(new, values=values, assume=assume)


def _followed(reference: str | None, arms: Sequence[Arm]) -> str | None:
    """An estimator's label takes in the keys that it sweeps, and the first values are the old."""
    for option in (option for arm in arms for option in arm.estimators):
        if reference and reference != option.label and not reference.startswith(f"{option.label}("):
            continue
        labels = [label for label, _, _ in option.variants()]
        if reference and reference not in labels:
            details = set(reference[len(option.label) + 1 : -1].split(", ")) - {""}
            parts = (set(label[len(option.label) + 1 : -1].split(", ")) for label in labels)
            return next(
                (label for label, own in zip(labels, parts, strict=True) if details <= own),
                reference,
            )
    return reference
