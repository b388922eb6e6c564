"""The `probes` of a study in one normal form: by label, each with its `name` and options."""

from collections.abc import Callable
from reprlib import repr as brief
from typing import Any

from simstudy.errors import InputError
from simstudy.spec.code import UserCode, short_name


def labelled_probes(
    value: Any, code: UserCode, locate: Callable[[str], str]
) -> dict[str, dict[str, Any]] | None:
    """From a name, a list of names, or a mapping by label. From Python a name may be a function."""

    def normal(label: str, entry: Any) -> dict[str, Any]:
        entry = dict(entry) if isinstance(entry, dict) else {"name": entry}
        name = entry.pop("name", None) or label
        if callable(name):
            builtin = name.__module__.startswith("simstudy.probes")
            return {"name": name.__name__ if builtin else code.admit_object(name), **entry}
        if not (isinstance(name, str) and name):
            raise InputError(f"probes: give each a name or file.py:function, not {brief(name)}.")
        return {"name": locate(name.strip()), **entry}

    if isinstance(value, dict):
        return {label: normal(label, entry) for label, entry in value.items()} or None
    entries = [normal("", entry) for entry in (value if isinstance(value, list) else [value])]
    labelled = {short_name(entry["name"]): entry for entry in entries}
    if len(labelled) < len(entries):
        raise InputError("Two probes share a name. Label them: `probes: {label: {name: …}}`.")
    return labelled or None
