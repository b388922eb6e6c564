"""A nested-loop plot (Rücker and Schwarzer, 2014): every setting of a large grid on one axis."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simstudy.analysis.checks import KIND_CHECKS, SHARED_BANDS, Verdict
from simstudy.analysis.contests import Contest, Entry
from simstudy.analysis.factors import Term, factors_of
from simstudy.analysis.grid import Analysis
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.standings import Standings
from simstudy.arrays import Array
from simstudy.phrases import key_text, listed
from simstudy.report.figures.panels import left_out
from simstudy.report.figures.rivalry import Rivalry
from simstudy.report.figures.style import (
    BAND,
    COLOURS,
    DPI,
    GREY,
    INK,
    Plate,
    fitted,
    legend,
    points,
    view,
)
from simstudy.report.tables import levels_of

QUANTITIES = {
    "bias": "Bias / SE",
    "variance": "Variance ratio",
    "coverage": "Miss rate /\nnominal",
    "size": "Type I error /\nnominal",
    "normality": "Kolmogorov\ndistance",
}
CAPTION = (
    "The quantity behind each check in every setting, with its tolerance band in grey. Dots mark "
    "the checks that differ; elsewhere a value outside the band may be Monte Carlo error. The "
    "steps at the bottom show the value of each swept key, rising in the order listed."
)


def draw(analysis: Analysis) -> Iterator[Plate]:
    """Only for grids that the other figures can't show whole."""
    swept = [name for name in analysis.varying_keys if name.partition(".")[0] != "estimator"]
    if len(analysis.series) <= (3 if len(swept) > 1 else len(COLOURS)) or not swept:
        return
    standings = Standings(analysis)
    # Colours tell the methods apart if there are several, and else the parameters.
    topics = standings.of_estimates.topics[:1] if analysis.compares else standings.topics
    contests = [contest for contest in standings.contests if contest.topic in topics]
    # Slow steps in the keys that matter most make plateaus that the eye can follow.
    weights = [own.shares for own in factors_of(Standings(analysis, contests))]
    swept.sort(key=lambda name: (-_weight(name, weights), name == "n"))
    levels = {name: levels_of(contest.keys.get(name) for contest in contests) for name in swept}

    def setting(contest: Contest) -> tuple[int, ...]:
        return tuple(levels[name].index(key_text(contest.keys.get(name))) for name in swept)

    settings = sorted(set(map(setting, contests)))
    position = {each: index for index, each in enumerate(settings)}
    values: dict[str, dict[str, Array]] = {name: {} for name in QUANTITIES}
    for contest in contests:
        at = position[setting(contest)]
        for entry in contest.entries:
            label = standings.method(entry) if analysis.compares else contest.topic
            for name, value, differs in _checked(entry):
                if label not in values[name]:
                    values[name][label] = np.full((2, len(settings)), np.nan)
                values[name][label][:, at] = value, differs
    values = {name: lines for name, lines in values.items() if lines}
    if not values:
        return
    methods = Rivalry(standings).methods if analysis.compares else []
    labels = list(dict.fromkeys([*methods, *(label for own in values.values() for label in own)]))
    heights = [1.6] * len(values) + [0.6 * len(swept)]
    figure = Figure(figsize=(11, sum(heights) + 0.5), dpi=DPI, layout="constrained")
    *panels, ladder = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    ladder.set(xlim=(0, len(settings)), xticks=[], yticks=[])
    for axes, (name, lines) in zip(panels, values.items(), strict=True):
        _steps(axes, lines, labels, analysis.bands[SHARED_BANDS.get(name, name)])
        axes.set_ylabel(QUANTITIES[name])
    _ladder(ladder, levels, np.array(settings))
    legend(figure)
    note = left_out(len(COLOURS), len(labels), "lines")
    title = f"All settings, for {topics[0]}" if topics != standings.topics else "All settings"
    yield Plate("nested_loop", title, CAPTION + note, figure)


def _weight(key: str, shares: Sequence[Mapping[Term, float]]) -> float:
    return sum(share for own in shares for term, share in own.items() if key in term)


def _checked(entry: Entry) -> Iterator[tuple[str, float, bool]]:
    """Each check's name, its quantity, and whether it differs."""
    for name in QUANTITIES:
        check = entry.cell.check(entry.estimand.name, name) if entry.is_first_kind else None
        check = entry.check(name) if name in KIND_CHECKS else check
        if check is None or (name == "size" and entry.cell.has_theory and entry.check("coverage")):
            continue
        measured = check.measured
        if name == "variance":  # also where it is an inefficiency, and has no verdict
            measured = entry.of_estimates("variance_ratio") or measured
        if check.of_tails:
            measured = entry.of_estimates("ks_distance") or Measured()
        if np.isfinite(measured.value):
            yield name, measured.value, check.verdict is Verdict.DIFFERS


def _steps(axes: Axes, lines: dict[str, Array], labels: list[str], band: Sequence[float]) -> None:
    """Each line has a row of values, and a row that is 1 where the check differs."""
    axes.axhspan(*band, color=BAND, lw=0, label="tolerance")
    axes.set_ylim(view(np.concatenate([y for y, _ in lines.values()]), *band, reach=1))
    low, high = axes.get_ylim()
    for label, colour in zip(labels, COLOURS, strict=False):
        if label in lines:
            y, differs = lines[label]
            x = np.arange(len(y) + 1)
            width = 1.4 if len(y) < 100 else 0.9 if len(y) < 300 else 0.5
            axes.plot(x.repeat(2)[1:-1], y.repeat(2), color=colour, lw=width, label=f" {label}")
            marked = (y < low) | (y > high) | (differs == 1)
            points(axes, x[:-1][marked] + 0.5, y[marked], colour, size=7 if len(y) < 50 else 3.5)


def _ladder(axes: Axes, levels: dict[str, list[str]], settings: Array) -> None:
    x = np.arange(len(settings) + 1).repeat(2)[1:-1]
    for row, (name, values) in enumerate(levels.items()):
        rise = 0.4 * settings[:, row] / max(len(values) - 1, 1)
        axes.plot(x, rise.repeat(2) - row, color=GREY, lw=1.2)
        text = fitted(f"{name.removeprefix('model.')}: {listed(values, most=10)}", 120).replace(
            "\n", " "
        )
        axes.text(0, 0.55 - row, text, color=INK, fontsize=10, in_layout=False)
    axes.set_ylim(0.9 - len(levels), 0.9)
    axes.spines[:].set_visible(False)
