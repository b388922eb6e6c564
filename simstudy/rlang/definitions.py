"""What a file of R defines, and the fingerprint of all that one of its functions can reach."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.provenance.fingerprint import Fingerprint, fingerprint
from simstudy.provenance.places import digest
from simstudy.provenance.recording import Trace, recording, report
from simstudy.provenance.surroundings import Surroundings
from simstudy.rlang.script import RFunction, Script
from simstudy.rlang.serialization import strings
from simstudy.rlang.session import RError

_WORD = re.compile(r"[\w.]+")
_REMEMBERING = {"<<-", "assign", "new.env", "environment", "memoise", "delayedAssign"}


@dataclass(frozen=True)
class _Definition:
    own: Fingerprint  # without the globals that it mentions
    mentioned: set[str]
    packages: list[str]
    is_dynamic: bool
    is_method: bool
    arguments: Mapping[str, Any] | None  # None unless it is a function


class Definitions:
    def __init__(self, script: Script, found: Any, marks: Mapping[str, str], opaque: str) -> None:
        """`found` comes from definitions.R. `marks` and `opaque` are as for `fingerprint`."""

        def definition(entry: Mapping[str, Any]) -> _Definition:
            own = fingerprint((entry["parts"], opaque if entry["is_opaque"] else None), marks)
            arguments = entry["arguments"]
            return _Definition(
                own,
                {*strings(entry["mentioned"]), *_words(_texts(entry["parts"]))},
                strings(entry["packages"]),
                bool(entry["is_dynamic"]),
                bool(entry["is_method"]),
                None if arguments is None else dict(arguments),
            )

        self.installation = digest(found["installation"].encode())[:16]
        self._script = script
        self._globals = {name: definition(own) for name, own in dict(found["globals"]).items()}
        self._globals[""] = replace(definition(found["state"]), is_method=True)
        self.functions = {
            name: RFunction(script, name, own.arguments, *self._needs(name))
            for name, own in self._globals.items()
            if own.arguments is not None
        }

    def _fingerprint(self, name: str) -> Fingerprint:
        reached = {own: self._globals[own] for own in sorted(self._reached(name))}
        content = [name, *((own, found.own.digest) for own, found in reached.items())]
        mentioned = {word for found in reached.values() for word in found.mentioned}
        return Fingerprint(
            digest(ascii(content).encode())[:32],
            frozenset({"R"}),
            frozenset(text for found in reached.values() for text in found.own.texts),
            frozenset(reached.keys() - {""}),
            remembers=bool(mentioned & _REMEMBERING),
        )

    @cached_property
    def fingerprints(self) -> dict[str, Fingerprint]:
        """Of each function, with all that it can reach."""
        return {name: self._fingerprint(name) for name in self.functions}

    def _needs(self, name: str) -> tuple[list[str], set[str]]:
        reached = self._reached(name) - {""}
        return sorted({own for each in reached for own in self._globals[each].packages}), reached

    def _reached(self, name: str) -> set[str]:
        reached: set[str] = set()
        fresh = {name, *(own for own, found in self._globals.items() if found.is_method)}
        while fresh:
            reached |= fresh
            if any(self._globals[own].is_dynamic for own in fresh):
                return set(self._globals)
            words = {word for own in fresh for word in self._globals[own].mentioned}
            fresh = (words & self._globals.keys()) - reached
        return reached


def load(
    path: Path, source: bytes, surroundings: Surroundings, marks: Mapping[str, str]
) -> tuple[Definitions, Trace]:
    """Runs the file, with the trace of what it used."""
    try:
        text = source.decode("utf-8-sig")
    except UnicodeDecodeError:  # as R before 4.2 saved it on Windows
        text = source.decode("cp1252", errors="replace")
    script, started = Script(path.name, text), time.time()
    try:
        with recording(surroundings) as trace:
            found = script.definitions()
            # A package may have read them from compiled code, and then the folder needs copies.
            for name in strings(found["files"]):
                if Path(name).is_file() and Path(name).stat().st_mtime < started:  # not an output
                    report("open", name)
    except RError as error:
        raise InputError(f"{path}: {error}") from None
    script.loaded.update(trace.reads)
    whole = digest(ascii([text, *sorted(map(str, trace.reads.values()))]).encode())
    for sourced in [name for name in trace.reads if name.lower().endswith(".r")]:
        trace.imports[sourced] = trace.reads.pop(sourced)  # code is copied whatever its size
    return Definitions(script, found, marks, whole), trace


def _texts(parts: Iterable[Any]) -> Iterator[str]:
    """The strings that code or data hold. definitions.R gives them as vectors of two or more."""
    return (text for part in parts if isinstance(part, list) for text in part)


def _words(texts: Iterable[str]) -> set[str]:
    """A string may name a function, or hold a formula that does."""
    return {word for text in texts for word in (_WORD.findall(text) if "~" in text else [text])}
