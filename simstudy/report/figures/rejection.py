"""Size and power along a key, and the size alone on a scale that shows it."""

from collections.abc import Iterator, Sequence

from simstudy.analysis.contests import Contest, Entry
from simstudy.analysis.grid import Analysis
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.standings import Standings
from simstudy.phrases import key_text, listed
from simstudy.report.figures.panels import left_out
from simstudy.report.figures.rivalry import BARS, Rivalry, Value
from simstudy.report.figures.style import INK, Plate, columns_for, fitted, grid, legend

MOST_PANELS = 12


def draw(analysis: Analysis) -> Iterator[Plate]:
    whole = Standings(analysis)
    rivalry = Rivalry(whole, whole.of_tests)
    if not whole.is_about_tests or not (contests := rivalry.having(_rate)):
        return
    nulls = rivalry.having(_size)
    if len(nulls) < len(contests):
        key = rivalry.best_key(contests, lambda key: _leaves_the_null(rivalry, contests, key))
        title = "Size and power" if nulls else "Rejection rates"
        others = [contest for contest in contests if contest not in nulls]
        if nulls and _count(contests, key) <= 2 < _count(others, along := rivalry.best_key(others)):
            contests, key, title = others, along, "Power"  # a curve tells more than two points
        yield _plate(rivalry, "rejection", title, contests, key, _rate)
    if nulls:
        yield _plate(rivalry, "size", "Type I error", nulls, rivalry.best_key(nulls), _size)


def _count(contests: Sequence[Contest], key: str) -> int:
    return len({key_text(contest.keys.get(key)) for contest in contests})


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
        rivalry.nominal(axes, "rejection_rate")
        axes.set(
            title=fitted(label, 34, 3),
            ylabel="Type I error" if value is _size else "Rejection rate",
        )
        axes.set_ylim(0, None if value is _size else 1.05)
        entries = (entry for contest in group for entry in contest.entries if value is _rate)
        liberal = (e for e in entries if (level := standings.test_level(e)) and level.is_liberal)
        if names := ", ".join(dict.fromkeys(map(standings.method, liberal))):
            text = fitted(f"too liberal: {names}", 32)
            axes.text(0.02, 0.99, text, va="top", color=INK, fontsize=9.5, transform=axes.transAxes)
    rivalry.name_methods(panels[0])
    legend(figure)
    meaning = "The share of replicates in which each test rejects"
    if len(standings.contests) < len(rivalry.analysis.contests):
        title += f" for {listed(standings.topics)}"
    if value is _size:
        meaning += " a true hypothesis. It keeps its level if it lies in the grey band, or below"
    caption = f"{meaning}. {BARS}{left_out(len(shown), len(groups), 'panels')}{rivalry.note}"
    return Plate(name, title, caption, figure)
