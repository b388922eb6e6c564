"""A hash of all that a function or class can reach: code, defaults, closures and globals.

Comments, docstrings, line numbers and whatever it doesn't refer to are no part of it. The code of
libraries counts only by name.
"""

import copyreg
import dis
import hashlib
import inspect
import io
import os
import re
import sys
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.util import resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from simstudy.provenance.places import file_digest, is_users, is_users_namespace, under_marked

# Code that uses one of these may reach any global.
DYNAMIC = frozenset({"eval", "exec", "globals", "__globals__", "modules"})
_ATOMS = (type(None), bool, int, float, complex, type(...), type(NotImplemented))
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_STORES = ("STORE_GLOBAL", "STORE_ATTR")
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_LAYOUT = ("NOP", "EXTENDED_ARG")
_KINDS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR
_BOOKKEEPING = re.compile(
    "_abc_impl|__(doc|module|dict|weakref|firstlineno|static_attributes|slotnames|annotat.*|"
    "dataclass_fields|orig_bases|parameters|name|file|cached|spec|loader|path|package|builtins|"
    "warningregistry)__"
)


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    names: frozenset[str]  # every name that its code mentions, and the libraries that it uses
    texts: frozenset[str]  # every short string that it holds
    functions: frozenset[str]  # the user's functions that it reaches
    remembers: bool  # whether it could carry a file's content from one call to the next


def fingerprint(
    thing: Any, folders: Mapping[str, str] | None = None, opaque: str | None = None
) -> Fingerprint:
    """Paths under the marked `folders` count from there, so that a project can move.

    `opaque` stands for an object that can't be looked into: a hash of all that went into making
    it. Without one, such an object is never taken for unchanged.
    """
    walk = _Walk(folders or {}, opaque or uuid.uuid4().hex)
    try:
        walk.add(file_digest(thing) if isinstance(thing, Path) else thing)
    except Exception:  # users' objects may raise anything, or be nested without end
        walk.note(uuid.uuid4())
    names, texts, functions = map(frozenset, (walk.names, walk.texts, walk.functions))
    return Fingerprint(walk.hash.hexdigest()[:32], names, texts, functions, walk.remembers)


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\W\d]\w*", text)


class _Walk:
    def __init__(self, folders: Mapping[str, str], opaque: str) -> None:
        self._opaque = opaque
        self.hash = hashlib.sha256()
        self.names: set[str] = set()
        self.texts: set[str] = set()
        self.functions: set[str] = set()
        self.remembers = False
        self._folders = folders
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each, so that no id is used again

    def note(self, *facts: Any) -> None:
        self.hash.update(ascii(facts).encode())

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind in _ATOMS:
            self.note(value)
        elif kind is str or isinstance(value, PurePath):
            self._text(str(value))
        elif kind in (bytes, bytearray):
            self.note(len(value))
            self.hash.update(value)
        elif kind is tuple:
            self._all(value)
        elif kind in (set, frozenset):
            self._set(value)
        elif id(value) in self._seen:
            self.note("again", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._compound(value)

    def _compound(self, value: Any) -> None:
        kind = type(value)
        if kind in (list, dict, MappingProxyType):
            self.remembers = True
            self.note(kind.__name__)
            self._all(value if kind is list else value.items())
        elif (kind.__module__, kind.__name__) == ("numpy", "ndarray"):
            self.note(value.dtype.descr, value.shape)
            self.add(value.tolist() if value.dtype.hasobject else value.tobytes())
        elif isinstance(value, ModuleType):
            self._module(value)
        elif isinstance(value, type):
            self._class(value)
        elif kind is FunctionType:
            self._function(value)
        elif kind is MethodType:
            self._all([value.__func__, value.__self__])
        elif isinstance(value, staticmethod | classmethod):
            self._all([kind, value.__func__])
        elif isinstance(value, property):
            self._all([value.fget, value.fset])
        elif isinstance(value, cached_property):
            self.add(value.func)
        else:
            self._instance(value)

    def _all(self, values: Iterable[Any]) -> None:
        self.note("(")
        for value in values:
            self.add(value)
        self.note(")")

    def _set(self, values: Iterable[Any]) -> None:
        """Its order differs from one process to the next."""
        whole, parts = self.hash, []
        for value in values:
            self.hash = hashlib.sha256()
            self.add(value)
            parts.append(self.hash.digest())
        self.hash = whole
        self.note("set", sorted(parts))

    def _text(self, text: str) -> None:
        if len(text) < 300:
            self.texts.add(text)
        if self._folders and Path(text).is_absolute():
            text = str(under_marked(Path(text), self._folders) or text)
        self.note(text)

    def _module(self, module: ModuleType) -> None:
        if not is_users(module):
            self._library(module.__name__)
        elif (file := vars(module).get("__file__")) and not file.endswith(".py"):
            self.note(file_digest(Path(file)))
        else:
            self._namespace(vars(module))

    def _library(self, module: str) -> None:
        self.names.add(module.partition(".")[0])
        self.note(module)

    def _namespace(self, names: Mapping[str, Any]) -> None:
        self._all((name, names[name]) for name in sorted(names) if not _BOOKKEEPING.fullmatch(name))

    def _class(self, kind: type) -> None:
        # The name of a model's class is in the key of its random stream.
        self.note("class", kind.__name__)
        if is_users_namespace(_namespace_of(kind)):
            self.remembers = True
            self._all(kind.__bases__)
            self._namespace(vars(kind))
        else:
            self._library(kind.__module__)

    def _function(self, function: FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        enclosed = {name: cell.cell_contents for name, cell in cells.items() if _is_filled(cell)}
        if not is_users_namespace(namespace):
            self._library(str(namespace.get("__name__")))
            self.note(function.__qualname__)
            if "<locals>" in code.co_qualname and not _is_importable(function):
                self._all(enclosed.values())  # as a decorator's wrapper holds the user's function
            return
        self._all([function.__defaults__, tuple((function.__kwdefaults__ or {}).items())])
        self._namespace(vars(function))
        for inner in _nested(code):
            steps = [step for step in dis.get_instructions(inner) if step.opname not in _LAYOUT]
            self._code(inner, steps)
            for at, step in enumerate(steps):
                scope = enclosed if step.opname.endswith("DEREF") else namespace
                if step.opname in _LOADS and step.argval in scope:
                    self._reached(scope[step.argval], steps[at + 1 :])
                elif step.opname in _STORES or (
                    step.opname == "STORE_DEREF" and step.argval in cells
                ):
                    self.remembers = True
                elif step.opname == "IMPORT_NAME":
                    name = "." * steps[at - 2].argval + step.argval
                    self._imported(resolve_name(name, namespace.get("__package__") or "_"))
            self._by_name(inner, namespace)

    def _code(self, code: CodeType, steps: list[dis.Instruction]) -> None:
        self.names.update(code.co_names)
        self.functions.add(code.co_qualname)
        arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
        self.note(arguments, code.co_varnames, code.co_flags & _KINDS, code.co_exceptiontable)
        for step in steps:
            self.note(step.opname)
            if step.opcode in dis.hasconst:
                constant = code.co_consts[step.arg or 0]
                self.add(None if isinstance(constant, CodeType) else constant)
            else:
                self.note(step.argval, step.argrepr)

    def _reached(self, value: Any, later: list[dis.Instruction]) -> None:
        """Of a user's module only the attribute counts, if that is all that is taken from it."""
        for step in later:
            is_part = isinstance(value, ModuleType) and step.opname in _ATTRIBUTES
            if not (is_part and is_users(value) and step.argval in vars(value)):
                break
            value = vars(value)[step.argval]
        self.add(value)

    def _imported(self, name: str) -> None:
        """A module that is loaded already is not read again, so no recording would show it."""
        for loaded in dict.fromkeys([name, name.partition(".")[0]]):
            if (module := sys.modules.get(loaded)) and is_users(module):
                self.add(module)

    def _by_name(self, code: CodeType, namespace: dict[str, Any]) -> None:
        """What text can refer to: a formula's functions, a query's @names, a module."""
        texts = [constant for constant in code.co_consts if isinstance(constant, str)]
        loaded = {step.argval for step in dis.get_instructions(code) if step.opname in _LOADS}
        if DYNAMIC & loaded or (DYNAMIC - {"eval", "exec"}) & set(code.co_names):
            self.note("every global")
            self._namespace(namespace)
        for text in texts:
            if {"import_module", "__import__"} & set(code.co_names):
                self._imported(text)
            if "\n" not in text and ("~" in text or "@" in text):
                self._all(namespace[word] for word in words_in(text) if word in namespace)

    def _instance(self, value: Any) -> None:
        kind = type(value)
        own = getattr(value, "__dict__", {})
        if _is_global_generator(value):
            self.note("a global generator, which is seeded for each fit")
        elif value is os.environ or isinstance(value, _LOCKS) or _is_output(value):
            self.note("nothing that a fit is made from")
        elif kind.__name__ == "_tuplegetter":
            self.note("a named tuple's field")
        elif "__wrapped__" in own and not is_users_namespace(_namespace_of(kind)):
            self._wrapper(value)
        else:
            self.remembers |= bool(own)
            reducer = copyreg.dispatch_table.get(kind)
            try:
                parts = reducer(value) if reducer else value.__reduce_ex__(4)
            except Exception:
                parts = self._opaque
            if isinstance(parts, str):
                self.note(parts, getattr(value, "__module__", None))
            else:
                self._all(tuple(part) if isinstance(part, Iterator) else part for part in parts)

    def _wrapper(self, value: Any) -> None:
        """A cached, vectorised or compiled function."""
        self.note(type(value).__name__)
        self.add(value.__wrapped__)
        self._all(vars(value).get(name) for name in ("otypes", "signature", "targetoptions"))
        if hasattr(value, "cache_clear") and is_users_namespace(_namespace_of(value)):
            value.cache_clear()  # or the files behind its answers would not be read again
            self.remembers = True


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _namespace_of(thing: Any) -> Mapping[str, Any]:
    return getattr(sys.modules.get(thing.__module__), "__dict__", {})


def _is_output(value: Any) -> bool:
    is_file = isinstance(value, io.IOBase) and not value.closed
    return value is sys.stdout or value is sys.stderr or (is_file and not value.readable())


def _is_global_generator(value: Any) -> bool:
    methods = (
        getattr(sys.modules.get(name), "shuffle", None) for name in ("random", "numpy.random")
    )
    return any(value is method.__self__ for method in methods if method)


def _is_importable(function: FunctionType) -> bool:
    namespace = _namespace_of(function)
    return namespace.get(function.__name__) is function and not is_users_namespace(namespace)


def _is_filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is cell.cell_contents
    except ValueError:
        return False
