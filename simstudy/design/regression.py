"""A regression's scenario from a study's keys, which may name a user's family and a design."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from simstudy.design.fixed import DesignFile
from simstudy.generators.scenario import Scenario, build_scenario
from simstudy.models.composed.building import GIVEN, keys_of
from simstudy.models.composed.keys import family_class
from simstudy.models.meta_analysis import MetaAnalysis
from simstudy.models.regression import Regression
from simstudy.spec.code import UserCode, is_code
from simstudy.spec.compose import Config
from simstudy.spec.options import FAMILY, Option


def regression_scenario(
    option: Option, values: Mapping[str, Any], code: UserCode, design: DesignFile | None
) -> Scenario:
    """In a sweep over families, a key such as `shape` need suit only one of them."""
    values = with_family(values, code)
    kind, keys = family_class(values.get(FAMILY, "normal"), "model.family"), list(values)
    swept = (with_family({FAMILY: name}, code)[FAMILY] for name in option.values.get(FAMILY, ()))
    others = {key for own in swept for key in keys_of(family_class(own, "model.family"), keys)}
    others -= {"link", *keys_of(kind, keys)}
    values = {key: value for key, value in values.items() if key not in others}
    values["known"] = values.get("known") or list(kind.known)
    model = MetaAnalysis if option.name == "meta_analysis" else Regression
    scenario = build_scenario(model, values | ({GIVEN: design.given} if design else {}))
    assert isinstance(scenario.model, Regression)
    return replace(scenario, design=scenario.model.given)


def sized_by(design: DesignFile, config: Config) -> Config:
    """Unless n is given, a regression takes all the rows, or groups, of its design."""
    arms = list(config.arms)
    for place, arm in enumerate(arms):
        if arm.has_usual_n and arm.model.name in ("regression", "meta_analysis"):
            scenario = regression_scenario(
                arm.model, next(arm.model.settings()), config.code, design
            )
            if scenario.design:
                columns, groups = vars(scenario.design), scenario.groups
                units = (
                    set(columns[groups.column].tolist()) if groups else next(iter(columns.values()))
                )
                arms[place] = replace(arm, n=[len(units)])
    return replace(config, arms=arms)


def with_family(values: Mapping[str, Any], code: UserCode) -> dict[str, Any]:
    """With the class in place of file.py:Class."""
    name = str(values.get(FAMILY))
    return {**values, FAMILY: code.load(name)} if is_code(name) else dict(values)
