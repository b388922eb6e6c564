"""The errors of each estimator as box plots, where there is no law to draw them against."""

from collections.abc import Iterator

import numpy as np

from simstudy.analysis.grid import Analysis
from simstudy.analysis.standings import Standings
from simstudy.report.figures.panels import left_out
from simstudy.report.figures.rivalry import Rivalry
from simstudy.report.figures.style import (
    INK,
    Plate,
    columns_for,
    fitted,
    grid,
    legend,
    thinned,
    view,
)

MOST_PANELS = 9
MOST_FITS = 5000
CAPTION = (
    f"Letter-value plots of up to {MOST_FITS:,} fits: the widest box holds the middle half, and "
    "each next one half of what is left. The diamond is the mean of all fits."
)


def draw(analysis: Analysis) -> Iterator[Plate]:
    rivalry = Rivalry(Standings(analysis))
    contests = rivalry.having(lambda entry: entry.of_estimates("bias"))
    if analysis.has_theory or not (contests and (analysis.is_simulated or analysis.compares)):
        return
    import seaborn

    shown = contests[:MOST_PANELS]
    most = min(max(len(contest.entries) for contest in shown), len(rivalry.methods))
    figure, panels = grid(len(shown), columns_for(len(shown)), 4.2, 1.2 + 0.5 * most)
    for axes, contest in zip(panels, shown, strict=True):
        errors, means, colours = {}, [], []
        for entry in contest.entries:
            colour = rivalry.palette.get(rivalry.standings.method(entry))
            if colour and (bias := entry.of_estimates("bias")) and bias.used:
                error = analysis.samples(entry.cell)[entry.estimand.name].error
                errors[entry.estimator] = error[thinned(len(error), MOST_FITS)]
                means.append(bias.value)
                colours.append(colour)
        if not errors:
            continue
        limits = view(np.concatenate(list(errors.values())), 0, reach=1)
        # Far outliers pile up at the edge.
        clipped = [np.clip(error, *limits) for error in errors.values()]
        seaborn.boxenplot(clipped, orient="y", palette=colours, flier_kws={"s": 8}, ax=axes)
        axes.plot(
            np.clip(means, *limits), range(len(means)), "D", color="white", mec=INK, label="mean"
        )
        axes.axvline(0, color=INK, lw=1, ls="--", label="target")
        axes.set_yticks(range(len(errors)), [fitted(name, 14) for name in errors])
        axes.set(title=fitted(rivalry.standings.place(contest), 32, 3), xlabel="estimate − target")
    legend(figure)
    caption = CAPTION + left_out(len(shown), len(contests), "panels") + rivalry.note
    yield Plate("estimates", "Errors of the estimates", caption, figure)
