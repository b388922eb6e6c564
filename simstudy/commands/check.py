"""`simstudy check` and `check_model`: do a model's sampler, density and formulas agree?"""

from typing import Any

from simstudy.commands.arguments import Parser
from simstudy.conformance.suite import check_scenario
from simstudy.design.planned import Setting
from simstudy.design.prepare import prepare
from simstudy.spec.compose import Request
from simstudy.spec.overrides import parse_overrides
from simstudy.validation import plain

_NO_FITS: dict[str, Any] = {"estimators": {}}


def check_model(model: Any, /, **values: Any) -> None:
    """Raise AssertionError unless the model passes every check at the given true values.

    `model` is a class, an instance, a built-in name or "file.py:Class". It suits pytest:
    `def test_weibull(): check_model(Weibull, shape=0.7)`.
    """
    overrides = {"model": model} | {f"model.{key}": value for key, value in values.items()}
    failures = [
        f"{_name(setting)}: {finding}"
        for setting in prepare(Request(plain(overrides) | _NO_FITS)).settings
        for finding in check_scenario(setting.scenario)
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
        for finding in check_scenario(setting.scenario):
            print(f"  {'ok    ' if finding.passed else 'FAILED'}  {finding}")
            failed += not finding.passed
    print(f"{failed} failed." if failed else "All checks passed.")
    return int(failed > 0)


def _name(setting: Setting) -> str:
    return " ".join(f"{key}={value}" for key, value in setting.keys.items() if value is not None)
