"""A file's `defaults:` list, which names what the file builds on, as in Hydra."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simstudy.errors import InputError

SELF = "_self_"
MAX_INCLUDES = 50


@dataclass(frozen=True)
class Include:
    group: str
    name: Any  # SELF for the file's own keys; None for no choice, and a list for a sweep
    optional: bool = False


def includes(path: Path, defaults: Any, own_group: str) -> list[Include]:
    """Lowest first. The file's own keys come last unless the list places them."""
    found = []
    for entry in defaults if isinstance(defaults, list) else [defaults] if defaults else []:
        if isinstance(entry, dict):
            found += [_include(written, name) for written, name in entry.items()]
        elif isinstance(entry, str) and entry.strip():
            *words, place = entry.split(" ") if entry.startswith("optional ") else [entry]
            place = place.removesuffix("@_global_").removesuffix("@_here_")
            group, _, name = place[1:].partition("/") if place[0] == "/" else (own_group, "", place)
            found.append(Include(group, name, optional=bool(words)))
        else:
            raise InputError(f"{path}: defaults lists names and `group: name`, not {entry!r:.60}.")
    own = Include(own_group, SELF)
    return found if own in found else [*found, own]


def merged(lower: Any, upper: Any) -> Any:
    """Mappings merge key by key. Any other value replaces what is under it."""
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {key: merged(lower.get(key), value) for key, value in upper.items()}


def note_included(path: Path, within: tuple[Path, ...], read: list[Path]) -> None:
    """`within` are the files that lead to this one, and `read` all those read so far."""
    read.append(path)
    if path.resolve() in map(Path.resolve, within):
        raise InputError(f"{path} includes itself, through `defaults`.")
    if len(read) > MAX_INCLUDES:
        raise InputError(f"{read[0]} includes over {MAX_INCLUDES} files.")


def _include(written: str, name: Any) -> Include:
    *words, place = written.split() or [""]
    group, _, package = place.strip("/").partition("@")
    return Include(
        group if package.startswith("_") else package or group, name, "optional" in words
    )
