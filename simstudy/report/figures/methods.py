"""Bias, error and coverage of each method, along a key."""

from collections.abc import Iterator

from simstudy.analysis.grid import Analysis
from simstudy.analysis.standings import Standings
from simstudy.report.figures.panels import MOST_ROWS, left_out
from simstudy.report.figures.rivalry import BARS, Rivalry, Value
from simstudy.report.figures.style import INK, Plate, fitted, grid, legend
from simstudy.report.tables import MAIN_MEASURES

VALUES: dict[str, Value] = {
    "bias": lambda entry: entry.of_estimates("bias"),
    "rmse": lambda entry: entry.of_estimates("rmse"),
    "coverage": lambda entry: entry.of_kind("coverage"),
}


def suits(analysis: Analysis) -> bool:
    """Where there is a law, the figures along n compare the estimators, though not their kinds."""
    if analysis.has_theory:
        return any(entry.kind for contest in analysis.contests for entry in contest.entries)
    return analysis.compares or analysis.is_simulated


def draw(analysis: Analysis) -> Iterator[Plate]:
    if not suits(analysis):
        return
    rivalry = Rivalry(Standings(analysis))
    having = {name: found for name, value in VALUES.items() if (found := rivalry.having(value))}
    if not having:
        return
    contests = list(dict.fromkeys(contest for found in having.values() for contest in found))
    key = rivalry.best_key(contests)
    groups = rivalry.along(contests, key)
    shown = groups[: MOST_ROWS + 2]
    figure, panels = grid(len(shown) * len(having), len(having))
    cells = ((title, group, name) for title, group in shown for name in having)
    for axes, (title, group, name) in zip(panels, cells, strict=True):
        table = rivalry.table(group, VALUES[name], key)
        if table.empty:
            axes.set_axis_off()
            continue
        rivalry.draw(axes, table, key)
        if name == "bias":
            axes.axhline(0, color=INK, lw=1, ls="--", zorder=1)
        elif name == "coverage":
            rivalry.nominal(axes, name)
        axes.set(title=fitted(title, 30, 3), ylabel=MAIN_MEASURES[name])
    rivalry.name_methods(panels[0])
    legend(figure)
    caption = BARS + left_out(len(shown), len(groups), "rows") + rivalry.note
    yield Plate("methods", "Performance", caption, figure)
