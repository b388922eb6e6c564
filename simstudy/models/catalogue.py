"""Finds a built-in model by its name, which is also its file's."""

from importlib import import_module

from simstudy.models.base import Model


def builtin_model(name: str) -> type[Model]:
    """The first model that `simstudy/models/NAME.py` defines."""
    module = import_module(f"simstudy.models.{name}")
    return next(
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Model)
        if value.__module__ == module.__name__
    )
