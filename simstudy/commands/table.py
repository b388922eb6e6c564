"""`simstudy table DIR rows=…` and `simstudy.table`: a table from a stored study's fits."""

import sys
from typing import TYPE_CHECKING, Any

from simstudy.commands.arguments import Parser, StrPath, full_path, shown_path
from simstudy.commands.report import load
from simstudy.errors import InputError
from simstudy.spec.overrides import parse_overrides
from simstudy.store.lock import locked
from simstudy.store.tables import TABLES, read_index, write_tables
from simstudy.validation import plain

if TYPE_CHECKING:
    from simstudy.report.chosen import ChosenTable


def table(path: StrPath, *overrides: str, **keys: Any) -> "ChosenTable":
    """Write tables/NAME.tex, .md and .csv in a study's folder, and return the table.

    The keys are `name` and those of an entry of `tables`: `rows`, `columns`, `measures`, `where`,
    `unless` and `title`. `resume` and `report` keep the files up to date.
    """
    given: dict[str, Any] = {}
    for key, value in (parse_overrides(overrides) | plain(keys)).items():
        head, _, rest = key.partition(".")
        given[head] = {**(given.get(head) or {}), rest: value} if rest else value
    name, study = str(given.pop("name", "table")), load(path)
    if name.lower() in map(str.lower, study.folder.config.get("tables") or ()):
        raise InputError(f"config.yaml has a table called {name}. Give this one another name=.")
    made = study.table(name, **given)
    with locked(study.path):
        write_tables(study.path, {name: made.files()}, read_index(study.path) | {name: given})
    return made


def main(arguments: list[str], trust_code: bool) -> int:
    from simstudy.report.terminal import say

    given = Parser(folder=True).parse_intermixed_args(arguments)
    made = table(given.folder, *given.overrides)
    say((line, "") for line in repr(made).splitlines())
    place = shown_path(full_path(given.folder) / TABLES / made.layout.name)
    print(f"Written to {place}.tex, .md and .csv.", file=sys.stderr)
    return 0
