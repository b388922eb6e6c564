"""The report's tables as rounded text, and that text as LaTeX and Markdown."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import Verdict, overall
from simstudy.analysis.grid import Analysis
from simstudy.analysis.measures import WHOLE_VECTOR
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.wording import NO_VALUE, key_text, rounded, short, with_mcse
from simstudy.records import Status

MAIN_MEASURES = {
    "bias": "Bias",
    "emp_se": "Empirical SE",
    "model_se": "Model SE",
    "rmse": "RMSE",
    "variance_ratio": "Variance ratio",
    "coverage": "Coverage",
    "sandwich_coverage": "Sandwich coverage",
    "profile_coverage": "Profile coverage",
}
DIFFERENCES = {
    "bias": "Bias",
    "mse": "MSE",
    "coverage": "Coverage",
    "relative_precision": "Gain in precision, %",
}
LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # or they would bind to a \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "–": "--",
}


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int  # the leading columns that name a row; the others are aligned as numbers

    def latex(self) -> str:
        def line(row: Sequence[str]) -> str:
            return " & ".join(_one_line(text).translate(escapes) for text in row) + r" \\"

        escapes = str.maketrans(LATEX)
        alignment = "l" * self.labels + "r" * (len(self.header) - self.labels)
        head = [r"\begin{tabular}{" + alignment + "}", r"\toprule", line(self.header), r"\midrule"]
        note = r"% Needs \usepackage{booktabs}. Monte Carlo SEs are in parentheses."
        return "\n".join([note, *head, *map(line, self.rows), r"\bottomrule", r"\end{tabular}", ""])

    def markdown(self) -> str:
        def line(row: Sequence[str]) -> str:
            texts = (re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", _one_line(text)) for text in row)
            return f"| {' | '.join(texts)} |"

        rule = "|" + ":--|" * self.labels + "--:|" * (len(self.header) - self.labels)
        return "\n".join([line(self.header), rule, *map(line, self.rows), ""])


def main_measures(analysis: Analysis) -> dict[str, str]:
    """The columns of the main table that this study has values for."""
    measured = {
        name
        for cell in analysis.cells
        for measures in cell.measures.values()
        for name, value in measures.items()
        if value.used and (name != "sandwich_coverage" or cell.record.misspecified)
    }
    return {name: title for name, title in MAIN_MEASURES.items() if name in {*measured, "bias"}}


def main_row(cell: CellAnalysis, parameter: str, names: Sequence[str]) -> list[str]:
    measures = cell.measures[parameter]
    verdict = overall(check for check in cell.checks if check.parameter == parameter)
    return [
        parameter,
        *(with_mcse(measures.get(name, Measured())) for name in names),
        f"{cell.stored - measures['bias'].used:,}",
        verdict.replace("_", " ") + " (own limit)" * ("limit_distance" in measures),
    ]


def main_table(analysis: Analysis, cells: Sequence[CellAnalysis]) -> Table:
    columns = main_measures(analysis)
    return _keyed_table(
        analysis,
        cells,
        ["Parameter", *columns.values(), "Failed", "Verdict"],
        lambda cell: [main_row(cell, name, list(columns)) for name in cell.measures],
    )


def verdict_table(analysis: Analysis, most: int) -> Table:
    """A row for each series and a column for each n, naming the checks that differ."""
    sizes = sorted({cell.n or 0 for cell in analysis.cells})

    def verdict(cell: CellAnalysis) -> str:
        differing = (check.name for check in cell.main_checks if check.verdict is Verdict.DIFFERS)
        text = ": ".join(filter(None, [cell.verdict, ", ".join(dict.fromkeys(differing))]))
        return text.replace("_", " ")

    rows = []
    for series in analysis.series[:most]:
        by_size = {cell.n or 0: verdict(cell) for cell in series.cells}
        rows.append([analysis.label(series.keys), *(by_size.get(n, "") for n in sizes)])
    return Table(["Setting", *(f"n = {key_text(n)}" if n else "Verdict" for n in sizes)], rows, 1)


def status_table(analysis: Analysis, cells: Sequence[CellAnalysis]) -> Table:
    def rows(cell: CellAnalysis) -> list[list[str]]:
        failed = round(cell.failure_share * cell.stored)
        return [[f"{count:,}" for count in (cell.stored, failed, *cell.statuses.values())]]

    names = (status.name.replace("_", " ").capitalize() for status in Status)
    return _keyed_table(analysis, cells, ["Fits", "Failed", *names], rows, labels=0)


def checks_table(analysis: Analysis, cells: Sequence[CellAnalysis]) -> Table:
    def rows(cell: CellAnalysis) -> list[list[str]]:
        return [
            [
                check.parameter,
                check.name,
                rounded(check.measured.value, check.measured.mcse),
                _interval(check.measured),
                f"{short(check.band[0])} to {short(check.band[1])}",
                check.verdict.replace("_", " "),
                f"{check.replicates_needed:,}" if check.replicates_needed else "",
            ]
            for check in cell.checks
        ]

    header = ["Parameter", "Check", "Value", "99% interval", "Band", "Verdict", "Replicates needed"]
    return _keyed_table(analysis, cells, header, rows, labels=2)


def comparison_row(cell: CellAnalysis, parameter: str, names: Iterable[str]) -> list[str]:
    differences = cell.comparisons[parameter]
    values = (with_mcse(differences.get(name, Measured())) for name in names)
    return [parameter, *values, f"{differences['bias'].used:,}"]


def comparisons_table(analysis: Analysis, cells: Sequence[CellAnalysis]) -> Table:
    def rows(cell: CellAnalysis) -> list[list[str]]:
        return [
            [cell.reference, *comparison_row(cell, parameter, DIFFERENCES)]
            for parameter in cell.comparisons
        ]

    header = ["Reference", "Parameter", *DIFFERENCES.values(), "Pairs"]
    return _keyed_table(analysis, cells, header, rows, labels=2)


def measures_table(analysis: Analysis, cells: Sequence[CellAnalysis]) -> Table:
    def rows(cell: CellAnalysis) -> list[list[str]]:
        return [
            [parameter, name, with_mcse(measured), short(measured.theory), f"{measured.used:,}"]
            for parameter, measures in [*cell.measures.items(), (WHOLE_VECTOR, cell.whole_vector)]
            for name, measured in measures.items()
        ]

    header = ["Parameter", "Measure", "Value", "Theory", "Used"]
    table = _keyed_table(analysis, cells, header, rows, labels=2)
    if analysis.has_model:
        return table
    header, *body = ([*row[:-2], row[-1]] for row in [table.header, *table.rows])
    return Table(header, body, table.labels)


def _keyed_table(
    analysis: Analysis,
    cells: Sequence[CellAnalysis],
    header: Sequence[str],
    rows_of: Callable[[CellAnalysis], Sequence[Sequence[str]]],
    labels: int = 1,
) -> Table:
    """Each cell's rows, after the keys that tell cells apart."""
    names = [key for key in analysis.keys if key in analysis.varying_keys or key == "n"]
    names = [name for name in names if not name.startswith("estimator.")]
    names.sort(key=lambda name: name == "n")
    rows = [
        [*(_key_cell(cell.record.keys.get(name)) for name in names), *row]
        for cell in cells
        for row in rows_of(cell)
    ]
    titles = [name.removeprefix("model.") for name in names]
    distinct = len(set(titles)) == len(titles)
    return Table([*(titles if distinct else names), *header], rows, len(names) + labels)


def _key_cell(value: object) -> str:
    return NO_VALUE if value is None else key_text(value)


def _interval(measured: Measured) -> str:
    low, high = (rounded(end, measured.mcse) for end in (measured.low, measured.high))
    return NO_VALUE if low == NO_VALUE else f"{low} to {high}"


def _one_line(text: str) -> str:
    return " ".join(text.split())
