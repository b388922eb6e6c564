"""A table of chosen rows, columns and measures: as text for a paper, and as numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan

import pandas as pd

from simstudy.analysis.checks import Verdict
from simstudy.analysis.grid import NAMING_KEYS, Analysis
from simstudy.analysis.layouts import OWN_KEYS, Layout, Value, laid_out
from simstudy.analysis.vocabulary import BY_KIND
from simstudy.analysis.wording import NO_VALUE, with_mcse
from simstudy.errors import InputError
from simstudy.phrases import key_text
from simstudy.report import tables
from simstudy.report.encoding import printable
from simstudy.report.latex import latex
from simstudy.report.spreadsheet import to_csv
from simstudy.report.table import Table, markdown

MOST_PLACES = 10**6
MEANINGS = {
    "!": "a value outside its tolerance band",
    "?": "a value that may be outside its band only by Monte Carlo error",
}
WORDS = (*NAMING_KEYS, *OWN_KEYS)  # whose values need no "key =" before them
_Place = tuple[str, ...]


@dataclass(frozen=True, repr=False)
class ChosenTable:
    """`frame` has its numbers at full precision; `latex()` and `markdown()` have them rounded."""

    layout: Layout
    values: Sequence[Value]
    note: str

    @classmethod
    def of(cls, layout: Layout, analysis: Analysis, own: Iterable[str]) -> "ChosenTable":
        if not layout.measures:
            usual = tables.main_measures(analysis) | tables.further_measures(analysis, own)
            layout = replace(layout, measures=list(usual))
        layout, values = laid_out(layout, analysis)
        cells = list(dict.fromkeys(value.cell for value in values))
        by_kind = BY_KIND["measure"] if any(value.get("kind") for value in values) else ()
        plain = [name for name in layout.measures if name not in by_kind]
        table = cls(layout, values, tables.caveats(analysis, cells, plain))
        if (places := len(table._rows) * len(table._columns)) > MOST_PLACES:
            raise InputError(
                f"tables.{layout.name} would have {places:,} places; the limit is {MOST_PLACES:,}."
            )
        return table

    @cached_property
    def text(self) -> Table:
        rows, columns = self.layout.rows, self.layout.columns
        headings = [[self._heading(key, own) for key in columns] for own in self._columns.values()]
        *above, header = ([*line] for line in zip(*headings, strict=True))
        body = [
            [*(self._label(key, first) for key in rows), *map(_number, self._along(row))]
            for row, first in self._rows.items()
        ]
        # Groups of single rows would only spread the table out.
        grouped = next((k for k in range(len(rows) - 1, 0, -1) if _repeats(self._rows, k)), 0)
        above = [[*[""] * len(rows), *line] for line in above]
        return Table(
            [*map(self._title, rows), *header], body, len(rows), self._legend, grouped, above
        )

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Each column of values is followed by one of their Monte Carlo SEs."""
        rows = self.layout.rows
        names = [
            ", ".join(_name(key, first) for key in self.layout.columns)
            for first in self._columns.values()
        ]
        lines = [
            [
                *(key_text(v) if isinstance(v := first.get(key), list) else v for key in rows),
                *(number for value in self._along(row) for number in _numbers(value)),
            ]
            for row, first in self._rows.items()
        ]
        return pd.DataFrame(lines, columns=[*rows, *(x for n in names for x in (n, f"{n} mcse"))])

    def latex(self) -> str:
        return latex(self.text)

    def markdown(self) -> str:
        return markdown(self.text)

    def files(self) -> dict[str, str]:
        """By suffix."""
        return {"tex": self.latex(), "md": self.markdown(), "csv": to_csv(self.frame)}

    def __repr__(self) -> str:
        lines = [self.text.titles, *self.text.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        sides = ["<" if at < self.text.labels else ">" for at in range(len(widths))]
        texts = ("  ".join(map("{:{}{}}".format, line, sides, widths)) for line in lines)
        return printable("\n".join([*texts, self.text.note]))

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _title(self, key: str) -> str:
        short = key.removeprefix("model.")
        usual = key.capitalize() if key in WORDS else short
        return self.layout.labels.get(key, self.layout.labels.get(short, usual))

    def _label(self, key: str, value: Value) -> str:
        text = tables.key_cell(value.get(key))
        usual = tables.measure_title(text) if key == "measure" else text
        return self._own_label(key, text) or self.layout.labels.get(text, usual)

    def _own_label(self, key: str, text: str) -> str | None:
        """That for one key's value, as in `n=10: ten`."""
        names = (f"{name}={text}" for name in (key, key.removeprefix("model.")))
        return next(filter(None, map(self.layout.labels.get, names)), None)

    def _heading(self, key: str, value: Value) -> str:
        label = self._label(key, value)
        stands_alone = key in WORDS or self._own_label(key, tables.key_cell(value.get(key)))
        return label if stands_alone else f"{self._title(key)} = {label}"

    @property
    def _legend(self) -> str:
        used = set(map(_mark, self.values))
        marks = [f"{mark} marks {meaning}" for mark, meaning in MEANINGS.items() if mark in used]
        first = self.values[0]
        shared = [
            self._heading(key, first)
            for key in ("measure", *self.layout.where)
            if key not in (*self.layout.rows, *self.layout.columns)
        ]
        subject = f"{'; '.join(shared)}. " if shared else ""
        legend = "; ".join(["Monte Carlo SEs are in parentheses", *marks])
        return f"{subject}{legend}. {self.note}".strip()

    @cached_property
    def _rows(self) -> dict[_Place, Value]:
        return self._places(self.layout.rows)

    @cached_property
    def _columns(self) -> dict[_Place, Value]:
        return self._places(self.layout.columns)

    @cached_property
    def _by_place(self) -> dict[_Place, Value]:
        keys = [*self.layout.rows, *self.layout.columns]
        return {value.place(keys): value for value in self.values}

    def _along(self, row: _Place) -> list[Value | None]:
        return [self._by_place.get((*row, *column)) for column in self._columns]

    def _places(self, keys: Sequence[str]) -> dict[_Place, Value]:
        """In order, with a value of each."""
        orders = []
        for key in keys:
            levels = self.layout.measures if key == "measure" else [v.get(key) for v in self.values]
            orders.append({text: at for at, text in enumerate(tables.levels_of(levels))})
        places = {value.place(keys): value for value in self.values}
        ranked = sorted(places, key=lambda place: list(map(dict.get, orders, place)))
        return {place: places[place] for place in ranked}


def _repeats(places: Iterable[_Place], depth: int) -> bool:
    heads = [place[:depth] for place in places]
    return len(set(heads)) < len(heads)


def _name(key: str, value: Value) -> str:
    """Of a column in the CSV file, which labels don't change."""
    text = tables.key_cell(value.get(key))
    return text if key in WORDS else f"{key.removeprefix('model.')} = {text}"


def _mark(value: Value) -> str:
    if (check := value.check) is None or check.verdict is Verdict.NOT_APPLICABLE:
        return ""
    if check.verdict is Verdict.DIFFERS:
        return "!"
    found, (low, high) = round(check.measured.value, 9), check.band
    return "?" if found < low or found > high else ""


def _number(value: Value | None) -> str:
    return f"{_mark(value)} {with_mcse(value.measured)}".strip() if value else NO_VALUE


def _numbers(value: Value | None) -> tuple[float, float]:
    return (value.measured.value, value.measured.mcse) if value else (nan, nan)
