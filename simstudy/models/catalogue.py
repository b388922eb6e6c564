"""Finds a built-in model by its name, which is also its file's."""

from simstudy.models.base import Model
from simstudy.settings import class_in


def builtin_model(name: str) -> type[Model]:
    """The first model that `simstudy/models/NAME.py` defines."""
    return class_in(f"simstudy.models.{name}", Model)
