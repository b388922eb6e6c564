"""Size and power along a key, and the size alone on a scale that shows it."""

from collections.abc import Iterator, Sequence

from simstudy.analysis.contests import Contest, Entry
from simstudy.analysis.grid import Analysis
from simstudy.analysis.montecarlo import Measured
from simstudy.report.figures.panels import left_out
from simstudy.report.figures.rivalry import Rivalry, Value, columns_for
from simstudy.report.figures.style import INK, Plate, fitted, grid, legend

MOST_PANELS = 12
BARS = "Bars are 99% Monte Carlo intervals."


def draw(analysis: Analysis) -> Iterator[Plate]:
    rivalry = Rivalry(analysis)
    if not rivalry.standings.is_about_tests or not (contests := rivalry.having(_rate)):
        return
    nulls = rivalry.having(_size)
    if len(nulls) < len(contests):
        key = rivalry.best_key(contests, lambda key: _leaves_the_null(rivalry, contests, key))
        title = "Size and power" if nulls else "Rejection rates"
        yield _plate(rivalry, "rejection", title, contests, key, _rate)
    if nulls:
        yield _plate(rivalry, "size", "Type I error", nulls, rivalry.best_key(nulls), _size)


def _rate(entry: Entry) -> Measured | None:
    return entry.of_kind("rejection_rate")


def _size(entry: Entry) -> Measured | None:
    return _rate(entry) if entry.is_null else None


def _leaves_the_null(rivalry: Rivalry, contests: Sequence[Contest], key: str) -> bool:
    """Whether a change in this key alone makes a true hypothesis false."""
    return any(
        len({any(entry.is_null for entry in contest.entries) for contest in group}) == 2
        for _, group in rivalry.along(contests, key)
    )


def _plate(
    rivalry: Rivalry, name: str, title: str, contests: Sequence[Contest], key: str, value: Value
) -> Plate:
    groups = rivalry.along(contests, key)
    shown, standings = groups[:MOST_PANELS], rivalry.standings
    figure, panels = grid(len(shown), columns_for(len(shown)), 4.2, 3.1)
    for axes, (label, group) in zip(panels, shown, strict=True):
        table = rivalry.table(group, value, key)
        if not table.empty:
            rivalry.draw(axes, table, key)
        rivalry.name_methods(axes, list(table["method"]))
        rivalry.nominal(axes, "rejection_rate")
        axes.set(
            title=fitted(label, 34), ylabel="Type I error" if value is _size else "Rejection rate"
        )
        axes.set_ylim(0, None if value is _size else 1.03)
        entries = (entry for contest in group for entry in contest.entries if value is _rate)
        liberal = (e for e in entries if (level := standings.test_level(e)) and level.is_liberal)
        if names := ", ".join(dict.fromkeys(map(standings.method, liberal))):
            text = fitted(f"too liberal: {names}", 32)
            axes.text(0.02, 0.99, text, va="top", color=INK, fontsize=9.5, transform=axes.transAxes)
    legend(figure)
    meaning = "The share of replicates in which each test rejects"
    if value is _size:
        meaning += " a true hypothesis. It keeps its level if it lies in the grey band, or below"
    caption = f"{meaning}. {BARS}{left_out(len(shown), len(groups), 'panels')}{rivalry.note}"
    return Plate(name, title, caption, figure)
