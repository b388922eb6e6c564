"""Every kind of figure, in the order of the report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from simstudy.analysis import vocabulary
from simstudy.analysis.grid import Analysis, all_keys
from simstudy.analysis.rows import Rows, chosen
from simstudy.analysis.solutions import Solution
from simstudy.analysis.standings import Standings
from simstudy.phrases import key_text
from simstudy.report.figures import (
    along_n,
    error_rate,
    estimates,
    factors,
    histograms,
    joint,
    methods,
    nested_loop,
    quantiles,
    rejection,
    solutions,
    standard_errors,
    width,
    zip_plot,
)
from simstudy.report.figures.plots.layout import draw_plots
from simstudy.report.figures.style import Plate, house_style

Kind = Callable[[Analysis], Iterable[Plate]]  # it yields nothing for a study that it doesn't suit

# `factors` has a section of its own. The next figure stands with the comparison or the verdicts.
KINDS: dict[str, Kind] = {
    "factors": factors.draw,
    "methods": methods.draw,
    "rejection": rejection.draw,
    "nested_loop": nested_loop.draw,
    "histograms": histograms.draw,
    "performance": along_n.draw,
    "width": width.draw,
    "estimates": estimates.draw,
    "error_rate": error_rate.draw,
    "quantiles": quantiles.draw,
    "joint": joint.draw,
    "zip_plot": zip_plot.draw,
    "standard_errors": standard_errors.draw,
}
OF_ANY_SIZE = ("nested_loop", "width", "histograms", "zip_plot")  # all cells, or the worst
MOST_SLICES = 12


def draw_all(analysis: Analysis, solved: Sequence[Solution] = ()) -> list[Plate]:
    with house_style():
        if solved:  # whose cells are no grid for the other figures
            return list(solutions.draw(solved, analysis))
        if not analysis.cells:
            return []
        plates = list(factors.draw(analysis))
        names = [name for name in KINDS if name != "factors"]
        if plates and _is_too_large_to_slice(analysis):
            names = [name for name in names if name in OF_ANY_SIZE]
        if analysis.has_theory and not (analysis.compares or analysis.rules.null_when):
            names.sort(key=lambda name: name == "rejection")
        elif Standings(analysis).leads_with_tests:
            names.sort(key=lambda name: name != "rejection")
        return [*plates, *(plate for name in names for plate in KINDS[name](analysis))]


def _is_too_large_to_slice(analysis: Analysis) -> bool:
    """Whether figures along one key would show only an arbitrary few of the others' values."""
    settings = {key_text(contest.keys): contest.keys for contest in analysis.contests}.values()
    longest = max(len({key_text(keys.get(key)) for keys in settings}) for key in analysis.keys)
    return len(settings) > MOST_SLICES * longest


def draw_listed(figures: Sequence[vocabulary.Figure], rows: Rows) -> list[Plate]:
    """The figures that a study file asks for."""
    with house_style():
        return [plate for figure in figures for plate in _plates(figure, rows)]


def _plates(figure: vocabulary.Figure, rows: Rows) -> Iterator[Plate]:
    plot = figure.plots[0]
    if plot.kind not in KINDS:
        yield draw_plots(figure, rows)
        return
    part = _part(rows.analysis, plot.selection)
    for number, plate in enumerate(KINDS[plot.kind](part) if part.cells else (), 1):
        name = f"{figure.name}-{number}" if number > 1 else figure.name
        caption = f"{figure.caption} {plate.caption}".strip()
        yield Plate(name, figure.title or plate.title, caption, plate.figure)


def _part(analysis: Analysis, selection: vocabulary.Selection) -> Analysis:
    """The analysis of only the cells and parameters that are selected."""
    subjects = [
        all_keys(cell.record.keys, cell.record.model_values) | {"parameter": e.name, "": cell}
        for cell in analysis.cells
        for e in cell.main
    ]
    names: dict[object, list[str]] = {}
    for subject in chosen(subjects, selection.where, selection.unless):
        names.setdefault(subject[""], []).append(subject["parameter"])
    cells = {
        cell: replace(cell, main=[e for e in cell.main if e.name in names[cell]])
        for cell in analysis.cells
        if cell in names
    }
    series = [replace(s, cells=[cells[c] for c in s.cells if c in cells]) for s in analysis.series]
    contests = [
        replace(contest, entries=entries)
        for contest in analysis.contests
        if (entries := [e for e in contest.entries if e.estimand.name in names.get(e.cell, ())])
    ]
    series = [each for each in series if each.cells]
    return replace(analysis, cells=list(cells.values()), series=series, contests=contests)
