"""From what the user asked for to a whole study, with every default filled in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.spec.arms import Arm, ArmBuilder
from simstudy.spec.code import UserCode, is_code, short_name
from simstudy.spec.groups import Catalogue
from simstudy.spec.keys import (
    BY_NAME,
    GROUPS,
    MACHINE,
    NESTED,
    checked,
    replicates_for,
    root_defaults,
)
from simstudy.spec.layers import Layer, LayerReader
from simstudy.spec.options import dotted_keys
from simstudy.spec.overrides import REMOVED, RemovedIf, key_path
from simstudy.spec.problems import SHOWN, Problems, spelled, unknown_key
from simstudy.spec.studyfile import StudyFile, find_study_file, read_study_file, with_path

DESIGN_FILE = "design.parquet"
_ARM_KEYS = (*GROUPS, "estimators", "scenarios", "n")


@dataclass(frozen=True)
class Request:
    overrides: Mapping[str, Any]  # by dotted key, from the command line or from Python
    config_dirs: Sequence[Path] = ()
    trust_code: bool = False


@dataclass(frozen=True)
class Config:
    arms: Sequence[Arm]
    keys: Mapping[str, Any]  # all the others
    code: UserCode = field(compare=False)
    name: str = ""  # of the experiment, or else of the models
    overridden: frozenset[str] = frozenset()  # the keys that were changed from the study file's
    named: Sequence[str] = ()  # the file's scenarios and models, before any override

    def document(self, rename: Callable[[str], str] = str) -> dict[str, Any]:
        """A study file that gives this study again. What all arms share stands at the top."""
        arms = [_arm_document(arm, rename) for arm in self.arms]
        shared = {
            key: value
            for key, value in (arms[0] if arms else {}).items()
            if all(key in arm and arm[key] == value for arm in arms)
        }
        rests = [{key: arm[key] for key in arm if key not in shared} for arm in arms]
        labels = [arm.label for arm in self.arms]
        scenarios: Any = None
        if all(labels) and len(set(labels)) == len(labels):
            scenarios = dict(zip(labels, rests, strict=True))
        elif len(arms) > 1:
            scenarios = [
                ({"label": label} if label else {}) | rest
                for label, rest in zip(labels, rests, strict=True)
            ]
        keys = dict(self.keys)
        keys["probes"] = keys["probes"] and {
            label: entry | {"name": rename(entry["name"])}
            for label, entry in keys["probes"].items()
        }
        keys["measures"] = keys["measures"] and list(map(rename, keys["measures"]))
        keys["estimands"] = keys["estimands"] and {
            name: rename(truth) if isinstance(truth, str) else truth
            for name, truth in keys["estimands"].items()
        }
        return shared | ({"scenarios": scenarios} if scenarios else {}) | keys

    def stored_document(self) -> dict[str, Any]:
        """As `document`, but pointing at the folder's own copies and at no machine."""
        document = self.document(self.code.stored_name)
        document["design"] = document["design"] and DESIGN_FILE
        return {key: value for key, value in document.items() if key not in MACHINE}


def composed(
    request: Request,
    code: UserCode | None = None,
    stored: tuple[Path, Mapping[str, Any]] | None = None,
) -> Config:
    """As `compose`, for those who have no further problems to look for."""
    config = compose(request, problems := Problems(), code, stored)
    problems.raise_any()
    return config


def compose(
    request: Request,
    problems: Problems,
    code: UserCode | None = None,
    stored: tuple[Path, Mapping[str, Any]] | None = None,
) -> Config:
    """Problems that leave the rest readable are only noted, so that more can be found.

    `stored` is a study file's path and content, to take the place of `experiment=`.
    """
    code = code or UserCode(request.trust_code)
    request = _with_removals_confirmed(request, code, stored)
    overrides = dict(request.overrides)
    experiment = overrides.pop(spelled("experiment", overrides) or "experiment", None)
    path, document, study = None, {}, StudyFile(())
    if stored:
        if experiment:
            raise InputError("A stored study can't be given another experiment.")
        path, document = stored[0], dict(stored[1])
    elif experiment not in (None, REMOVED):
        path = find_study_file(str(experiment), request.config_dirs)
        study = read_study_file(path, request.config_dirs)
        document = study.document

    here = [Path.cwd()]
    nested = {key: overrides.pop(key) for key in list(overrides) if _is_nested(key)}
    for key in [key for key in nested if key_path(key)[0] in overrides]:
        with problems.gathering():
            overrides = _with_key(overrides, key, nested.pop(key))
    unknown: list[str] = []
    reader = LayerReader(code, problems, request.config_dirs, here, trusted=True, unknown=unknown)
    typed = reader.read(overrides)
    dotted = {key: document.pop(key) for key in list(document) if _is_nested(key)}
    for key, value in (dotted | _located(nested, code)).items():
        with problems.gathering():
            document = _with_key(document, key, value)
    bases = (
        [stored[0].parent]
        if stored
        else [*(p.parent for p in study.paths), *request.config_dirs, *here]
    )
    file = replace(reader, bases=bases, trusted=False).read(document)
    if file.keys.get("scheduler") and not (request.trust_code or "scheduler" in typed.keys):
        problems.add(
            f"{path} names a scheduler, which could run code here. Give scheduler= yourself."
        )

    keys = _keys(file, typed, problems)
    for name in [*(keys["estimands"] or {}).values(), *(keys["measures"] or ())]:
        with problems.gathering():
            if is_code(str(name)) and not callable(code.load(name)):
                raise InputError(f"{name} must be a function.")
    if keys["solve"] is not None:
        _open_search(keys, typed)
    arms = ArmBuilder(Catalogue(request.config_dirs, code), problems).build(file, typed)
    own_keys = list(dict.fromkeys(key for arm in arms for key in arm.dotted_keys))
    known = [*root_defaults(), "experiment", *own_keys, *dotted_keys("bands", keys["bands"])]
    problems.add(*(unknown_key(key, known) for key in unknown[: 10 * SHOWN]))
    if not (arms or problems):
        raise InputError("Name a model, as in model=mixture, or an experiment. See: simstudy list")
    models = "-".join(dict.fromkeys(arm.model.label for arm in arms))
    name = path.stem if path and path.stem != "config" else models
    overridden = _overridden(request.overrides) if path else frozenset()
    overridden |= _overridden(dict.fromkeys(study.changed)) | (
        {"scenarios"} if "model" in study.changed else set()
    )
    return Config(arms, keys, code, name, overridden, _named_in(file))


def _with_removals_confirmed(
    request: Request, code: UserCode, stored: tuple[Path, Mapping[str, Any]] | None
) -> Request:
    """Each ~key=value as ~key, once the study without it is seen to have that value."""
    removals = {k: v for k, v in request.overrides.items() if isinstance(v, RemovedIf)}
    if not removals:
        return request
    others = {key: value for key, value in request.overrides.items() if key not in removals}
    before = composed(replace(request, overrides=others), code, stored)
    whole = before.document()
    documents = [whole | _arm_document(arm, str) for arm in before.arms]
    for key, removal in removals.items():
        found: list[Any] = documents
        for step in key_path(key):
            found = [tree[step] for tree in found if isinstance(tree, dict) and step in tree]
        others[key] = removal.confirm(key, found)
    return replace(request, overrides=others)


def _open_search(keys: dict[str, Any], typed: Layer) -> None:
    """The key to solve for gets one value, as if typed: so it is checked, and sweeps no more."""
    from simstudy.analysis.goal import read_goal

    goal = read_goal(keys["solve"])
    assert goal is not None
    if goal.key == "n":
        typed.keys["n"] = checked("n", list(goal.between))[:1]
    else:
        typed.values.setdefault("model", {})[goal.key.removeprefix("model.")] = goal.between[0]


def _named_in(file: Layer) -> list[str]:
    labels, layers = zip(("", file), *(file.scenarios or ()), strict=True)
    models = (choice.name for layer in layers for choice in layer.choices.get("model", ()))
    return [name for name in (*labels, *map(short_name, models)) if name]


def _overridden(overrides: Mapping[str, Any]) -> frozenset[str]:
    """Dotted keys, in lower case. Any change to the scenarios counts as one of them all."""
    keys = {key.lower().removesuffix(".name") for key in overrides}
    keys |= {"scenarios" for key in keys if key.startswith("scenarios.")}
    removed = {key.lower() for key, value in overrides.items() if value is REMOVED}
    return frozenset(keys | {"probes" for key in removed if key.startswith("probes.")})


def _is_nested(key: str) -> bool:
    head, dot, _ = key.partition(".")
    return bool(dot) and (head in NESTED or head.lower() in BY_NAME)


def _with_key(document: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    path, null_value = key_path(key), document.get("null_value")
    if path[0] == "null_value" and null_value and not isinstance(null_value, dict):
        raise InputError(f"{key}: null_value is {null_value} for all. Give each estimand its own.")
    return dict(with_path(document, path, value))


def _located(value: Any, code: UserCode) -> Any:
    """Typed values that go into the study file keep their folder, and their trust."""
    if isinstance(value, dict):
        return {key: _located(item, code) for key, item in value.items()}
    if isinstance(value, list):
        return type(value)(_located(item, code) for item in value)
    return code.locate(value, [Path.cwd()], trusted=True) if isinstance(value, str) else value


def _keys(file: Layer, typed: Layer, problems: Problems) -> dict[str, Any]:
    keys = root_defaults() | file.keys | typed.keys
    if "estimator" in typed.choices and "reference" not in typed.keys:
        named = {choice.label or choice.name for choice in typed.choices["estimator"]}
        keys["reference"] = keys["reference"] if keys["reference"] in named else None
    # Of `replicates` and `precision`, the one given last decides.
    last = typed if {"replicates", "precision"} & set(typed.keys) else file
    if "replicates" in last.keys and not last.keys.get("precision"):
        keys["precision"] = None
    if keys["precision"]:
        with problems.gathering():
            needed = replicates_for(keys["precision"], keys["level"])
            if last.keys.get("replicates", needed) != needed:
                raise InputError("Give replicates or precision, not both.")
            keys["replicates"] = needed
    if keys["scheduler"]:
        keys["backend"] = "dask"
    return {key: value for key, value in keys.items() if key not in _ARM_KEYS}


def _arm_document(arm: Arm, rename: Callable[[str], str]) -> dict[str, Any]:
    document: dict[str, Any] = {"model": arm.model.document(rename)}
    document["assume"] = arm.assume and arm.assume.document(rename)
    estimators = {option.label: option.document(rename) for option in arm.estimators}
    if len(estimators) == 1 and not arm.estimators[0].has_own_label:
        [document["estimator"]] = estimators.values()
    else:
        document["estimators"] = estimators
    return document | {"n": None if None in arm.n else list(arm.n)}
