"""`simstudy.scenario`: a model with its true values, for the likelihood tools."""

from typing import TYPE_CHECKING, Any

from simstudy.design.prepare import prepare
from simstudy.errors import InputError
from simstudy.spec.compose import Request
from simstudy.validation import plain

if TYPE_CHECKING:
    from simstudy.generators.scenario import Scenario


def scenario(model: Any, /, **values: Any) -> "Scenario":
    """A model by name, class or instance, with values as its `model.*` keys take them.

    For example `scenario("normal", sigma=2, known=["mu"])`.
    """
    keys = {"model": model} | {f"model.{key}": value for key, value in values.items()}
    settings = prepare(Request(plain(keys))).settings
    if len(settings) > 1:
        raise InputError("A scenario has one model with one value of each key, not a sweep.")
    return settings[0].scenario
