"""Adding to a stored study, without ever mixing unlike results."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from simstudy.errors import InputError
from simstudy.spec.arms import Arm
from simstudy.spec.code import UserCode
from simstudy.spec.compose import Config
from simstudy.spec.options import Option, shown

_FIXED = ("seed", "level", "design")


def extend(stored: Config, asked: Config) -> Config:
    """The stored study with the replicates, sizes and estimators of `asked` added."""
    code = stored.code
    unlike = list(
        _differences({k: stored.keys[k] for k in _FIXED}, {k: asked.keys[k] for k in _FIXED})
    )
    arms = list(stored.arms)
    for new in asked.arms:
        candidates = [
            (list(_differences(_models(old, code), _models(new, code))), place)
            for place, old in enumerate(arms)
            if old.label == new.label
        ]
        differences, place = min(
            candidates or [([f"the scenario '{new.label}' is new"], 0)], key=lambda c: len(c[0])
        )
        unlike += differences
        if differences:
            continue
        estimators = {option.label: option for option in arms[place].estimators}
        for option in new.estimators:
            old = estimators.setdefault(option.label, option)
            unlike += _differences(_keys("estimator", old, code), _keys("estimator", option, code))
        sizes = list(dict.fromkeys([*arms[place].n, *new.n]))
        arms[place] = replace(arms[place], estimators=list(estimators.values()), n=sizes)
    if unlike:
        raise InputError(
            "Resuming would mix unlike results:",
            *(f"  {difference}" for difference in unlike),
            "Only replicates, n and estimators can be added. For the rest, start a new study.",
        )
    if asked.keys["replicates"] < stored.keys["replicates"]:
        raise InputError(
            f"The study has {stored.keys['replicates']:,} replicates, and resume drops none: "
            f"ask for a larger total than that, not {asked.keys['replicates']:,}."
        )
    reference = asked.keys["reference"] or stored.keys["reference"]
    return replace(stored, arms=arms, keys={**asked.keys, "reference": reference})


def _models(arm: Arm, code: UserCode) -> dict[str, Any]:
    return _keys("model", arm.model, code) | _keys("assume", arm.assume, code)


def _keys(group: str, option: Option | None, code: UserCode) -> dict[str, Any]:
    if option is None:
        return {group: None}
    values = {f"{group}.{key}": ",".join(map(shown, v)) for key, v in option.values.items()}
    return {group: code.stored_name(option.name)} | values


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    for key in changed:
        # Another model has other keys too, which goes without saying.
        if "." not in key or key.partition(".")[0] not in changed:
            yield f"{key} was {shown(old.get(key))} and is now {shown(new.get(key))}"
