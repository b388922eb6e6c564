"""The report's tables as rounded text."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import Verdict, overall
from simstudy.analysis.factors import MOST_FURTHER, is_built_in
from simstudy.analysis.grid import Analysis
from simstudy.analysis.measures import EXTRA
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.standings import Standings
from simstudy.analysis.vocabulary import BY_KIND, FIT_NAMES
from simstudy.analysis.wording import NO_VALUE, rounded, short, with_mcse
from simstudy.phrases import key_text, listed
from simstudy.records import Status
from simstudy.report.table import Table
from simstudy.validation import is_number

MAIN_MEASURES = {
    "bias": "Bias",
    "emp_se": "Empirical SE",
    "model_se": "Model SE",
    "rmse": "RMSE",
    "variance_ratio": "Variance ratio",
    "coverage": "Coverage",
    "sandwich_coverage": "Sandwich coverage",
    "profile_coverage": "Profile coverage",
    "width": "Width",
    "rejection_rate": "Rejection rate",
}
DIFFERENCES = {
    "bias": "Bias",
    "mse": "MSE",
    "coverage": "Coverage",
    "relative_precision": "Gain in precision, %",
    "width": "Width",
    "rejection_rate": "Rejection rate",
}
ROBUST = re.compile(r"(hc|cr)\d|sandwich")  # kinds whose SEs are not those of `model_se`
TITLES = MAIN_MEASURES | {
    "mse": "MSE",
    "relative_se_error": "Error in the SE, %",
    "ks_distance": "Kolmogorov distance",
    "lr_coverage": "LR coverage",
    "size": "Type I error",
}


def measure_title(name: str) -> str:
    """A user's measure keeps its name."""
    words = name.replace("_", " ").capitalize()
    return TITLES.get(name, words if name in FIT_NAMES["measure"] else name)


def pseudo_true_note(analysis: Analysis, cells: Iterable[CellAnalysis]) -> str:
    """For every table that holds such a target."""
    cells = list(cells)
    pairs = [(c, e.name) for c in cells for e in c.record.estimands if e.pseudo_true]
    if not pairs:
        return ""
    names = listed(dict.fromkeys(name for _, name in pairs))
    where = ""
    if len({cell for cell, _ in pairs}) < len(cells):
        labels = [*dict.fromkeys(analysis.label({**c.record.keys, "n": None}) for c, _ in pairs)]
        where = f", for {'; '.join([*labels[:4], '…'] if labels[4:] else labels)}"
    return (
        f"The target of {names} is pseudo-true{where}: what the fit of a wrong model tends to, "
        "and no true value."
    )


def caveats(analysis: Analysis, cells: Sequence[CellAnalysis], measures: Collection[str]) -> str:
    """For a table of these measures, which has only each estimator's first kind of inference."""
    estimators = {cell.record.keys["estimator"]: cell for cell in cells}
    firsts = {
        name: own[0] for name, cell in estimators.items() for own in cell.kinds.values() if own[0]
    }
    kinds = [*dict.fromkeys(firsts.values())]
    if kinds[1:] or len(firsts) < len(estimators):
        kinds = [f"{kind} for {estimator}" for estimator, kind in firsts.items()]
    notes = []
    if kinds and any(name in measures for name in BY_KIND["measure"]):
        notes.append(f"Intervals and tests are of the kind {listed(kinds)}.")
    is_robust = any(ROBUST.fullmatch(kind) for cell in cells for kind in cell.record.kinds)
    if is_robust and any(name in measures for name in ("model_se", "relative_se_error")):
        notes.append("Model SEs are not the robust ones.")
    return " ".join([*notes, pseudo_true_note(analysis, cells)]).strip()


def measured_names(analysis: Analysis) -> list[str]:
    """The measures that have a value somewhere."""
    every = (own for cell in analysis.cells for own in cell.measures.values())
    return list(dict.fromkeys(name for own in every for name, value in own.items() if value.used))


def further_measures(analysis: Analysis, own: Iterable[str]) -> dict[str, str]:
    """The first few of the users' measures and the extras, with their titles."""
    extras = (name for name in measured_names(analysis) if name.startswith(EXTRA))
    extras = (name for name in extras if not is_built_in(name))
    return {name: name for name in list(dict.fromkeys([*own, *extras]))[:MOST_FURTHER]}


def main_measures(analysis: Analysis) -> dict[str, str]:
    """The columns of the main table that this study has values for."""
    shown = set(measured_names(analysis))
    if any(e.estimated for cell in analysis.cells for e in cell.main):
        shown.add("bias")
    if not any(cell.record.misspecified for cell in analysis.cells):
        shown.discard("sandwich_coverage")
    if analysis.has_theory:
        shown.discard("width")  # which the model SE tells
    if not Standings(analysis).is_about_tests:
        shown.discard("rejection_rate")
    shown |= {analysis.rules.solve.get("measure", "")}
    return {name: title for name, title in MAIN_MEASURES.items() if name in shown}


def main_row(cell: CellAnalysis, parameter: str, columns: Mapping[str, str]) -> dict[str, str]:
    """By title."""
    measures = cell.measures[parameter]
    verdict = overall(c for c in cell.checks if c.parameter == parameter and cell.decides(c))
    return {
        "Parameter": parameter,
        **{title: with_mcse(measures.get(name, Measured())) for name, title in columns.items()},
        "Failed": f"{cell.failed[parameter]:,}",
        "Verdict": verdict.replace("_", " ")
        + (" (own limit)" if "limit_distance" in measures else ""),
    }


def main_table(analysis: Analysis, cells: Sequence[CellAnalysis], own: Iterable[str] = ()) -> Table:
    columns = main_measures(analysis) | further_measures(analysis, own)
    table = _keyed_table(
        analysis,
        cells,
        ["Parameter", *columns.values(), "Failed", "Verdict"],
        lambda cell: [[*main_row(cell, name, columns).values()] for name in cell.measures],
    )
    return replace(table, note=caveats(analysis, cells, columns))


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
    header = ["Setting", *(f"n = {key_text(n)}" if n else "Verdict" for n in sizes)]
    return Table(header, rows, 1, pseudo_true_note(analysis, analysis.cells))


def status_table(analysis: Analysis, cells: Sequence[CellAnalysis]) -> Table:
    statuses = shown_statuses(analysis)

    def rows(cell: CellAnalysis) -> list[list[str]]:
        counts = [cell.stored, round(cell.failure_share * cell.stored)]
        counts += [cell.statuses[status] for status in statuses]
        return [[f"{count:,}" for count in counts]]

    names = (status.name.replace("_", " ").capitalize() for status in statuses)
    return replace(_keyed_table(analysis, cells, ["Fits", "Failed", *names], rows, 0), note="")


def shown_statuses(analysis: Analysis) -> list[Status]:
    """Those that occur and, where a likelihood is maximised, every way in which that can end."""
    maximises = any(cell.record.maximises_likelihood for cell in analysis.cells)
    return [
        status
        for status in Status
        if status in (Status.CONVERGED, Status.ERROR)
        or (maximises and status is not Status.TIMEOUT)
        or any(cell.statuses[status] for cell in analysis.cells)
    ]


def checks_table(analysis: Analysis, cells: Sequence[CellAnalysis]) -> Table:
    def rows(cell: CellAnalysis) -> list[list[str]]:
        return [
            [
                check.parameter,
                f"{check.name} (tails)" if check.of_tails else check.name,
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


def main_differences(analysis: Analysis) -> dict[str, str]:
    """Those of `DIFFERENCES` that the study has, and is about."""
    found = {name for cell in analysis.cells for own in cell.comparisons.values() for name in own}
    found -= {"width", "rejection_rate"} - set(main_measures(analysis))
    return {name: title for name, title in DIFFERENCES.items() if name in found}


def comparison_row(
    cell: CellAnalysis, parameter: str, columns: Mapping[str, str]
) -> dict[str, str]:
    differences = cell.comparisons[parameter]
    return {
        "Parameter": parameter,
        **{title: with_mcse(differences.get(name, Measured())) for name, title in columns.items()},
        "Pairs": f"{max(measured.used for measured in differences.values()):,}",
    }


def comparisons_table(analysis: Analysis, cells: Sequence[CellAnalysis]) -> Table:
    columns = main_differences(analysis)

    def rows(cell: CellAnalysis) -> list[list[str]]:
        return [
            [cell.reference, *comparison_row(cell, parameter, columns).values()]
            for parameter in cell.comparisons
        ]

    header = ["Reference", "Parameter", *columns.values(), "Pairs"]
    return _keyed_table(analysis, cells, header, rows, labels=2)


def measures_table(analysis: Analysis, cells: Sequence[CellAnalysis]) -> Table:
    def rows(cell: CellAnalysis) -> list[list[str]]:
        return [
            [parameter, name, with_mcse(measured), short(measured.theory), f"{measured.used:,}"]
            for parameter, measures in cell.every_measure
            for name, measured in measures.items()
        ]

    header = ["Parameter", "Measure", "Value", "Theory", "Used"]
    table = _keyed_table(analysis, cells, header, rows, labels=2)
    if analysis.has_theory:
        return table
    header, *body = ([*row[:-2], row[-1]] for row in [table.header, *table.rows])
    return replace(table, header=header, rows=body)


def _keyed_table(
    analysis: Analysis,
    cells: Sequence[CellAnalysis],
    header: Sequence[str],
    rows_of: Callable[[CellAnalysis], Sequence[Sequence[str]]],
    labels: int = 1,
) -> Table:
    """Each cell's rows, after the keys that tell cells apart."""
    keys = key_titles(analysis)
    rows = [
        [*(key_cell(cell.record.keys.get(name)) for name in keys), *row]
        for cell in cells
        for row in rows_of(cell)
    ]
    note = pseudo_true_note(analysis, cells)
    return Table([*keys.values(), *header], rows, len(keys) + labels, note)


def key_titles(analysis: Analysis) -> dict[str, str]:
    """The keys that tell cells apart, then any n, each with the title of its column."""
    names = [name for name in analysis.varying_keys if not name.startswith("estimator.")]
    names = [name for name in names if name != "n"]
    if any(cell.n for cell in analysis.cells):
        names.append("n")
    titles = [name.removeprefix("model.") for name in names]
    return dict(zip(names, titles if len(set(titles)) == len(titles) else names, strict=True))


def levels_of(values: Iterable[Any]) -> list[str]:
    """A key's values as text, each once. Numbers rise, and names keep their order."""
    every = list(values)
    return list(
        dict.fromkeys(map(key_text, sorted(every) if all(map(is_number, every)) else every))
    )


def key_cell(value: object) -> str:
    return NO_VALUE if value is None else key_text(value)


def _interval(measured: Measured) -> str:
    low, high = (rounded(end, measured.mcse) for end in (measured.low, measured.high))
    return NO_VALUE if low == NO_VALUE else f"{low} to {high}"
