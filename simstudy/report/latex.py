"""A table as LaTeX that fits an `article` of 10 to 12 points, and needs only booktabs.

One that is too wide or too long is cut into blocks, between which a page can break. Each repeats
the headings and the rows' labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, takewhile
from math import ceil
from operator import eq

from simstudy.report.table import Table, one_line
from simstudy.report.tex_text import FOREIGN_MACRO, tex, width, wrapped

LINE = 38.5  # in ems of \footnotesize, as are the next three
GAP = 1.0  # between columns
NARROWEST = 5.0  # to which a heading is wrapped
LABELS = 0.62 * LINE  # what the labels may take of a table that doesn't fit
PAGE = 40  # lines, which leaves room for a caption and the note
LONGEST = 120  # characters of one text


def latex(table: Table) -> str:
    table = replace(
        table,
        header=_cleaned(table.header),
        rows=list(map(_cleaned, table.rows)),
        above=list(map(_cleaned, table.above)),
    )
    table, widths = _with_widths(table)
    blocks = [
        block
        for columns in _panels(table, widths)
        for block in _blocks(_part(table, columns), [widths[at] for at in columns])
    ]
    lines = map(tex, wrapped(one_line(table.note), LINE))
    note = [r"\par\nopagebreak\smallskip", *lines] if table.note else []
    body = "\n".join(["\n\\par\\medskip\n".join(blocks), *note])
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\par\medskip\begingroup\footnotesize\centering\frenchspacing",
            rf"\setlength{{\tabcolsep}}{{{GAP / 2}em}}",
            *([FOREIGN_MACRO] if r"\simstudytext" in body else []),
            body,
            "\\par\\endgroup\\medskip\n",
        ]
    )


def _cleaned(row: Sequence[str]) -> list[str]:
    texts, half = map(one_line, row), LONGEST // 2
    return [text if len(text) <= LONGEST else f"{text[:half]}…{text[-half:]}" for text in texts]


def _with_widths(table: Table) -> tuple[Table, list[float]]:
    """Headings wrap to their columns. Labels wrap if they must, or at last share one column."""
    widths = [
        max(min(width(title), max([NARROWEST, *map(width, title.split())])), *map(width, texts), 1)
        for title, *texts in zip(table.header, *table.rows, [""] * len(table.header), strict=True)
    ]
    labels = widths[: table.labels]
    numbers = [min(own, LINE - LABELS - GAP) for own in widths[table.labels :]]
    room = max(LINE - sum(numbers) - GAP * len(numbers), LABELS)
    widest = max(labels, default=0)
    caps = [widest, *(half / 2 for half in range(int(2 * widest), int(2 * NARROWEST) - 1, -1))]
    options = [
        [*capped, *numbers]
        for cap in caps
        if sum(capped := [min(own, cap) for own in labels]) + GAP * (len(labels) - 1) <= room
    ]
    if not options:
        return _with_widths(_with_one_label(table))
    # Narrower labels are worth a line or two more if they save a good share of the panels.
    options = [
        own for own in options if max(own[: table.labels], default=0) >= widest / 2
    ] or options[:1]
    enough = 1.25 * len(_panels(table, options[-1]))
    return table, next(own for own in options if len(_panels(table, own)) <= enough)


def _with_one_label(table: Table) -> Table:
    count = table.labels

    def joined(row: Sequence[str]) -> list[str]:
        return ["; ".join(filter(None, row[:count])), *row[count:]]

    rows, above = (list(map(joined, lines)) for lines in (table.rows, table.above))
    return Table(joined(table.header), rows, 1, table.note, above=above)


def _panels(table: Table, widths: Sequence[float]) -> list[list[int]]:
    """The columns of each panel: as few panels as fit, alike in width, and not across headings."""
    labels, numbers = list(range(table.labels)), range(table.labels, len(widths))

    def span(columns: Sequence[int]) -> float:
        return sum(widths[at] + GAP for at in columns)

    def packed(units: Sequence[list[int]], room: float) -> list[list[int]]:
        panels: list[list[int]] = [[]]
        for unit in units:
            if panels[-1] and span([*panels[-1], *unit]) > room:
                panels.append([])
            panels[-1] += unit
        return panels

    def evenly(units: Sequence[list[int]]) -> list[list[int]]:
        room = LINE + GAP - span(labels)
        fewest = len(packed(units, room))
        while fewest > 1 and room > 0 and len(packed(units, room - 1)) == fewest:
            room -= 1
        return packed(units, room)

    runs = groupby(numbers, lambda at: table.above[0][at] if table.above else at)
    units = [unit for _, run in runs for unit in evenly([[at] for at in run])]
    return [[*labels, *own] for own in evenly(units)]


def _part(table: Table, columns: Sequence[int]) -> Table:
    header, *lines = (
        [row[at] for at in columns] for row in (table.header, *table.above, *table.rows)
    )
    return replace(
        table, header=header, above=lines[: len(table.above)], rows=lines[len(table.above) :]
    )


def _blocks(table: Table, widths: Sequence[float]) -> Iterator[str]:
    sides = ["l" if at < table.labels else "r" for at in range(len(widths))]
    head, head_height = _head(table, widths, sides)
    bodies: list[list[str]] = [[]]
    room = max(PAGE - head_height, PAGE / 4)
    groups = [row[: table.grouped] for row in table.rows]

    def height(row: Sequence[str]) -> int:
        return max(len(wrapped(*own)) for own in zip(row, widths, strict=True))

    def without_repeats(at: int) -> list[str]:
        repeats = sum(takewhile(bool, map(eq, groups[at], groups[at - 1]))) if at else 0
        return [*[""] * repeats, *table.rows[at][repeats:]]

    rows = list(map(without_repeats, range(len(groups))))
    # Blocks of like length, so that the last is no stub.
    total = sum(map(height, rows)) + len(list(groupby(groups))) / 2
    even, used = total / max(ceil(total / room), 1), 0.0
    for at, row in enumerate(rows):
        is_first = at > 0 and groups[at] != groups[at - 1]
        is_full = used >= even and (is_first or not table.grouped)
        if used and (is_full or used + height(row) > room):
            bodies.append([])
            used = 0
        if used and is_first:
            bodies[-1].append(r"\addlinespace")
            used += 0.5
        shown = row if used else table.rows[at]
        bodies[-1].append(_line(shown, widths, sides, "t"))
        used += height(shown)
    begin = rf"\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}"
    for body in bodies:
        yield "\n".join(
            [begin, r"\toprule", *head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        )


def _head(table: Table, widths: Sequence[float], sides: Sequence[str]) -> tuple[list[str], float]:
    """Its lines of LaTeX, and its height."""
    lines, height = [], 0.0
    for spans in table.spans:
        cells, rules, tallest = [], [], 1
        for (text, count), end in zip(spans, accumulate(count for _, count in spans), strict=True):
            own = wrapped(text, sum(widths[end - count : end]) + GAP * (count - 1))
            shape = f"{'' if end > count else '@{}'}c{'' if end < len(widths) else '@{}'}"
            cells.append(rf"\multicolumn{{{count}}}{{{shape}}}{{{_stack(own, 'c', 'b')}}}")
            trim = "lr" if end < len(widths) else "l"
            rules += [rf"\cmidrule({trim}){{{end - count + 1}-{end}}}"] if text else []
            tallest = max(tallest, len(own))
        lines += [" & ".join(cells) + r" \\", "".join(rules)]
        height += tallest + 0.5
    height += max(len(wrapped(*own)) for own in zip(table.header, widths, strict=True))
    return [*filter(None, lines), _line(table.header, widths, sides, "b")], height


def _line(row: Sequence[str], widths: Sequence[float], sides: Sequence[str], anchor: str) -> str:
    cells = zip(row, widths, sides, strict=True)
    return (
        " & ".join(_stack(wrapped(text, most), side, anchor) for text, most, side in cells) + r" \\"
    )


def _stack(lines: Sequence[str], side: str, anchor: str) -> str:
    if len(lines) == 1:
        return tex(lines[0])
    body = r"\\".join(map(tex, lines))
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{body}\end{{tabular}}"
