"""Every kind of figure, in the order of the report."""

from collections.abc import Callable, Iterable

from simstudy.analysis.grid import Analysis
from simstudy.report.figures import (
    along_n,
    error_rate,
    histograms,
    joint,
    nested_loop,
    quantiles,
    standard_errors,
    zip_plot,
)
from simstudy.report.figures.style import Plate, finish, house_style
from simstudy.report.picture import Picture

Kind = Callable[[Analysis], Iterable[Plate]]  # it yields nothing for a study that it doesn't suit

# The first figure that is drawn stands with the verdicts.
KINDS: list[Kind] = [
    nested_loop.draw,
    histograms.draw,
    along_n.draw,
    error_rate.draw,
    quantiles.draw,
    joint.draw,
    zip_plot.draw,
    standard_errors.draw,
]


def draw_all(analysis: Analysis) -> list[Picture]:
    with house_style():
        return [finish(plate) for kind in KINDS for plate in kind(analysis)]
