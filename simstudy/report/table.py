"""A table as text, which the page, Markdown and LaTeX all set."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int  # the leading columns that name a row; the others are aligned as numbers
    note: str = ""  # without which its numbers would be misread
    grouped: int = 0  # the leading columns by which rows belong together
    above: Sequence[Sequence[str]] = ()  # lines of headings over `header`, one for each column

    @property
    def titles(self) -> list[str]:
        """Each column's headings in one."""
        return [", ".join(filter(None, own)) for own in zip(*self.above, self.header, strict=True)]

    @property
    def spans(self) -> list[list[tuple[str, int]]]:
        """The lines `above`, as each heading with the number of columns that it stands over."""
        columns = list(zip(*self.above, strict=True))
        return [
            [(path[-1], len(list(run))) for path, run in groupby(own[:depth] for own in columns)]
            for depth in range(1, len(self.above) + 1)
        ]


def markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", one_line(text))

    def line(row: Sequence[str]) -> str:
        return f"| {' | '.join(map(escaped, row))} |"

    rule = "|" + ":--|" * table.labels + "--:|" * (len(table.header) - table.labels)
    foot = ["", escaped(table.note)] if table.note else []
    return "\n".join([line(table.titles), rule, *map(line, table.rows), *foot, ""])


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
