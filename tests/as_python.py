"""Machine code checks no index, so each `@compiled` function also runs as Python in some test."""

import importlib
import sys
from functools import wraps

import numpy as np

from simstudy.native import loops


class Strict(np.ndarray):
    """Refuses the negative indices that only Python would count from the end."""

    def __getitem__(self, index):
        return super().__getitem__(from_zero(index))

    def __setitem__(self, index, value):
        super().__setitem__(from_zero(index), value)


def from_zero(index):
    for part in index if isinstance(index, tuple) else [index]:
        for end in (part.start, part.stop) if isinstance(part, slice) else [part]:
            assert end is None or end >= 0, f"the index {index} is negative"
    return index


def strict(argument):
    if isinstance(argument, tuple):
        return tuple(map(strict, argument))
    return argument.view(Strict) if isinstance(argument, np.ndarray) else argument


def compiled_in(module):
    return {
        name: thing
        for name, thing in vars(module).items()
        if getattr(thing, "__globals__", None) is vars(loops) and hasattr(thing, "__wrapped__")
    }


def functions_named(names):
    """From "formulas.basis" for all of a module's, or "formulas.basis:function" for one."""
    found = set()
    for path, _, only in (name.partition(":") for name in names):
        own = compiled_in(importlib.import_module(f"simstudy.{path}"))
        found |= {own[only]} if only else set(own.values())
    return found


def interpret(functions, monkeypatch):
    """Has these run as Python. Gives the set of those that haven't run yet."""
    idle = set(functions)

    def interpreted(function):
        @wraps(function.__wrapped__)
        @np.errstate(all="ignore")
        def call(*arguments):
            idle.discard(function)
            function.__wrapped__(*map(strict, arguments))

        return call

    for module in [own for name, own in sys.modules.items() if name.startswith("simstudy.")]:
        for name, function in compiled_in(module).items():
            if function in functions:
                monkeypatch.setattr(module, name, interpreted(function))
    return idle
