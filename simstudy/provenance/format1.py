"""What format 1 knew of a class or function that was passed from Python."""

import inspect
from typing import Any

from simstudy.provenance.places import digest


def bytecode_digest(thing: Any) -> str:
    return digest(repr(_bytecode(thing)).encode())


def _bytecode(thing: Any) -> Any:
    thing = getattr(thing, "__func__", thing)
    if inspect.isclass(thing):
        methods = [(name, getattr(value, "__func__", value)) for name, value in vars(thing).items()]
        return [
            (name, _bytecode(method))
            for name, method in methods
            if inspect.isfunction(method) and not name.startswith("__")
        ]
    if inspect.isfunction(thing):
        return _bytecode(thing.__code__)
    if inspect.iscode(thing):
        return thing.co_code, thing.co_names, [_bytecode(value) for value in thing.co_consts]
    return thing if isinstance(thing, int | float | str | None) else type(thing).__name__
