"""`simstudy check` and `check_model`: do a model's sampler, density and formulas agree?"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from simstudy.commands.arguments import Parser
from simstudy.design.prepare import prepare
from simstudy.errors import StudyError
from simstudy.spec.compose import Request
from simstudy.spec.overrides import parse_overrides
from simstudy.validation import plain

if TYPE_CHECKING:
    from simstudy.conformance.suite import Finding
    from simstudy.design.planned import Plan, Setting
    from simstudy.generators.scenario import Scenario

_NO_FITS: dict[str, Any] = {"estimators": {}}


def check_model(model: Any, /, **values: Any) -> None:
    """Raise AssertionError unless the model passes every check at the given true values.

    `model` is a class, an instance, a built-in name or "file.py:Class". It suits pytest:
    `def test_weibull(): check_model(Weibull, shape=0.7)`.
    """
    overrides = {"model": model} | {f"model.{key}": value for key, value in values.items()}
    failures = [
        f"{_name(setting)}: {_line(finding)}"
        for setting in prepare(Request(plain(overrides) | _NO_FITS)).settings
        for finding in _check(setting.scenario)
        if not finding.passed
    ]
    if failures:
        raise AssertionError("\n".join(failures))


def main(arguments: list[str], trust_code: bool) -> int:
    given = Parser().parse_intermixed_args(arguments)
    overrides = parse_overrides(given.overrides) | _NO_FITS
    failed = 0
    for setting in prepare(Request(overrides, given.config_dir, trust_code)).settings:
        print(_name(setting))
        for finding in _check(setting.scenario):
            print(f"  {'ok    ' if finding.passed else 'FAILED'}  {_line(finding)}")
            failed += not finding.passed
    print(f"{failed} failed." if failed else "All checks passed.")
    return int(failed > 0)


def check_users_models(plan: "Plan") -> None:
    """Before a study, so that a faulty model isn't reported as a failing theorem."""
    from simstudy.design.apart import run_apart

    unchecked = unchecked_in(plan)
    models = [kind for own in unchecked for kind in own[0].model.classes()]
    run_apart(plan.config, "Checking the model", partial(refuse_faulty, unchecked), models)


def unchecked_in(plan: "Plan") -> list[list["Scenario"]]:
    """The scenarios of each of the user's models, and of each family of theirs that draws."""
    from simstudy.generators.model import with_density

    given = [with_density(setting.generator) for setting in plan.settings]
    given += [setting.assumed for setting in plan.settings] + [cell.assumed for cell in plan.cells]
    scenarios: dict[tuple[type, ...], list[Scenario]] = {}
    for scenario in dict.fromkeys(filter(None, given)):
        scenarios.setdefault(scenario.model.classes(), []).append(scenario)
    drawing = {law.model.classes() for law in given[: len(plan.settings)] if law}
    return [
        own
        for classes, own in scenarios.items()
        if not own[0].model.guaranteed("checked")
        or (classes in drawing and any(map(plan.config.code.ledger.code_of, classes[1:])))
    ]


def refuse_faulty(models: Sequence[Sequence["Scenario"]]) -> None:
    for alike in models:
        # A fault can hide at one value, as a rate taken for a scale does at 1.
        for index in sorted({0, len(alike) // 2, len(alike) - 1}):
            failures = [f"  {_line(f)}" for f in _check(alike[index], quick=True) if not f.passed]
            if failures:
                model_name = alike[index].model.classes()[-1].__name__
                heading = f"The model {model_name} fails its checks, so nothing was fitted:"
                raise StudyError("\n".join([heading, *failures]))


def _check(scenario: "Scenario", quick: bool = False) -> Sequence["Finding"]:
    from simstudy.conformance.suite import check_scenario

    return check_scenario(scenario, quick=quick)


def _name(setting: "Setting") -> str:
    return " ".join(f"{key}={value}" for key, value in setting.keys.items() if value is not None)


def _line(finding: "Finding") -> str:
    return f"{finding.check}: {finding.detail}" if finding.detail else finding.check
