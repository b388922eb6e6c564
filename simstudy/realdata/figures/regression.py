"""A regression's coefficients, and its data beside what the fit would draw."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from simstudy.analysis.wording import short
from simstudy.arrays import Array, Named
from simstudy.estimators.least_squares import LeastSquares
from simstudy.formulas.parsing import INTERCEPT
from simstudy.formulas.prepared import array_name, coefficients_in
from simstudy.generators.streams import stream
from simstudy.models.composed.mixed import Mixed
from simstudy.models.composed.predicted import Predicted
from simstudy.models.composed.wrappers import responses
from simstudy.realdata.examination import Examination
from simstudy.realdata.regression.survival import baseline_hazard, kaplan_meier, risk_scores
from simstudy.realdata.words import kind_title
from simstudy.records import Status, kind_columns
from simstudy.report.figures.style import BLUE, GREEN, GREY, ORANGE, Plate, fitted, grid, legend

MOST_TERMS, MOST_KINDS, MOST_POINTS = 30, 3, 2000
DRAWS = 1000  # for each row
BINS = 12


def coefficients(found: Examination) -> Plate | None:
    """On one scale: a slope is multiplied by the SD of its column, unless that has two values."""
    arrays = vars(found.prepared)
    terms = [name for name in coefficients_in(found.prepared) if not name.endswith(INTERCEPT)]
    places = [j for j, n in enumerate(found.names) if n in terms and np.isfinite(found.estimate[j])]
    if not (places := places[:MOST_TERMS]):
        return None
    columns = [arrays[array_name(found.names[j])][0].astype(float) for j in places]
    units = np.array(
        [np.ptp(x) if np.isin(x, (x.min(), x.max())).all() else x.std() for x in columns]
    )
    figure, [axes] = grid(1, 1, 7, 1.3 + 0.34 * len(places))
    kinds, rows = found.fit.kinds[:MOST_KINDS], np.arange(len(places))
    ends = np.array([[found.column(c)[places] * units for c in kind_columns(k)[:2]] for k in kinds])
    estimate = found.estimate[places] * units
    marks = np.r_[0, estimate, ends[np.isfinite(ends)]]
    view = np.array([marks.min(), marks.max()]) + (np.ptp(marks) or 1) * np.array([-0.05, 0.05])
    for j, (kind, colour) in enumerate(zip(kinds, (BLUE, ORANGE, GREEN), strict=False)):
        at = rows + 0.2 * (j - (len(kinds) - 1) / 2)
        label = f"{kind_title(kind)} {short(100 * found.cell.level)}%"
        axes.hlines(at, *ends[j].clip(*view), color=colour, label=label)
        axes.plot(estimate, at, "o", ms=4, color=colour)
    axes.axvline(0, color=GREY, lw=1)
    axes.set_yticks(rows, [fitted(found.names[j], 36) for j in places])
    axes.set(xlim=view, ylim=(len(places) - 0.5, -0.5))
    axes.set_xlabel("Effect on the linear predictor (per SD, unless two-valued)")
    legend(figure)
    return Plate("fit-coefficients", "The coefficients", "", figure)


@dataclass(frozen=True)
class _Sample:
    """Some of the rows, with the fit's own draws for each."""

    predictor: Array
    y: Array
    seen: Array
    draws: Array  # (DRAWS, rows), uncensored
    trials: Array | float = 1.0

    def residuals(self) -> Array:
        """Dunn and Smyth's: standard normal if the fit is right, for counts and censoring too."""
        below = (self.draws < self.y).sum(axis=0)
        upto = np.where(self.seen, (self.draws <= self.y).sum(axis=0), DRAWS) + 1
        ranks = below + stream("picture").random(len(below)) * (upto - below)
        return np.asarray(ndtri(ranks / (DRAWS + 1)))


def data(found: Examination) -> Plate | None:
    if (sample := _sample(found)) is None or found.cell.fitting is None:
        return None
    response, residuals = fitted(found.cell.fitting.reader.response.name, 30), sample.residuals()
    figure, [first, second, third] = grid(3, 3, 4.0, 3.2)
    is_cox = found.solution is not None and not isinstance(found.solution, LeastSquares)
    if is_cox:
        _survival(first, found, response)
    else:
        _responses(first, sample, response)
    _points(second, sample.predictor, residuals, sample.seen)
    second.axhline(0, color=ORANGE)
    second.set(xlabel="Linear predictor", ylabel="Quantile residual")
    expected = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    third.plot(expected, np.sort(residuals), "o", ms=3, alpha=0.6, color=BLUE)
    third.axline((0, 0), slope=1, color=ORANGE)
    third.set(xlabel="Normal quantile", ylabel="Quantile residual")
    legend(figure)
    return Plate("fit-data", "The data and the fit", "", figure)


def _sample(found: Examination) -> _Sample | None:
    solution, rng = found.solution, stream("picture", "draws")
    has_estimate = found.status <= Status.BOUNDARY if found.mixed else found.theta is not None
    if not (solution.has_estimate.any() if solution else has_estimate):
        return None
    whole, n = found.prepared, found.prepared.y.shape[1]
    rows = np.sort(rng.choice(n, min(n, MOST_POINTS), replace=False))
    arrays = {name: array[0, rows] for name, array in vars(whole).items()}
    y, seen, size = arrays["y"], arrays.get("event", np.ones(len(rows))) != 0, (DRAWS, len(rows))
    if isinstance(solution, LeastSquares):
        roots = np.sqrt(arrays.get("weights", 1))
        mean, sd = y - solution.residuals[0, rows] / roots, np.sqrt(solution.dispersion[0]) / roots
        return _Sample(mean, y, seen, rng.normal(mean, sd, size)) if np.all(sd > 0) else None
    if solution:  # on the scale of the cumulative hazard, at the middle of each of its steps
        scores, every = risk_scores(solution)[0], np.arange(n)
        time, event = whole.y[0], np.ravel(vars(whole).get("event", 1))
        steps = time, np.where(event, np.nextafter(time, -np.inf), time)
        after, before = (baseline_hazard(whole, scores, every, at)[rows] for at in steps)
        hazard = before + rng.random(len(rows)) * (after - before)
        return _Sample(scores[rows], hazard, seen, rng.exponential(np.exp(-scores[rows]), size))
    model = found.likelihood.model
    values = np.nan_to_num(found.mixed.estimate[0]) if found.mixed else found.theta
    if not isinstance(model, Predicted) or values is None:
        return None
    design = Named(**{name: np.broadcast_to(array, size) for name, array in arrays.items()})
    theta = found.likelihood.space.single(values)
    linked = model.linked(design, theta)
    if isinstance(model, Mixed):  # each row as if in a new cluster
        standard = rng.standard_normal((len(model.effects.names), *size))
        linked = model.given_effects(design, theta, list(standard))
    draws = responses(model.family, rng, linked, design)["y"]
    predictor = np.broadcast_to(model.predictor(design, theta), size)[0]
    return _Sample(predictor, y, seen, draws, np.maximum(arrays.get("trials", 1.0), 1))


def _points(axes: Axes, x: Array, y: Array, seen: Array) -> None:
    alpha = 0.6 if len(x) < 300 else 0.3
    for rows, mark, label in ((seen, "o", "data"), (~seen, "+", "censored")):
        if rows.any():
            axes.plot(x[rows], y[rows], mark, ms=3.5, alpha=alpha, color=BLUE, label=label)


def _responses(axes: Axes, sample: _Sample, response: str) -> None:
    x, y, draws = sample.predictor, sample.y / sample.trials, sample.draws / sample.trials
    _points(axes, x, y, sample.seen)
    edges = np.unique(np.quantile(x, np.linspace(0, 1, BINS + 1)[1:], method="higher"))
    bins = [
        own for j in range(len(edges)) if len(own := np.flatnonzero(edges.searchsorted(x) == j))
    ]

    def along(summary: Callable[[Array], Array], values: Array) -> Array:
        return np.array([summary(values[..., rows]) for rows in bins])

    at = along(np.mean, x)
    axes.plot(at, along(np.mean, draws), ".-", color=ORANGE, label="fit")
    if len(np.unique(y)) <= 2:
        axes.plot(at, along(np.mean, y), "D", ms=5, color=GREEN, label="mean of the data nearby")
    else:
        low, high = along(lambda own: np.quantile(own, [0.05, 0.95]), draws).T
        axes.fill_between(at, low, high, color=ORANGE, alpha=0.15, lw=0, label="its middle 90%")
    share = "" if np.all(sample.trials == 1) else ", as a share of the trials"
    axes.set(xlabel="Linear predictor", ylabel=f"{response}{share}")


def _survival(axes: Axes, found: Examination, response: str) -> None:
    assert found.solution is not None
    scores = risk_scores(found.solution)[0]
    arrays = {name: array[0] for name, array in vars(found.prepared).items()}
    time, ones = arrays["y"], np.ones(len(scores))
    is_high = scores > min(np.median(scores), np.unique(scores)[-2:].mean())
    for rows, colour, label in ((~is_high, GREEN, "lower"), (is_high, GREY, "higher")):
        if rows.any():
            event, weights = (arrays.get(role, ones)[rows] for role in ("event", "weights"))
            times, left = kaplan_meier(time[rows], event, weights)
            step = len(times) // MOST_POINTS + 1
            steps = np.r_[min(0, time.min()), times[::step]], np.r_[1, left[::step]]
            axes.step(*steps, where="post", color=colour, label=f"{label} fitted risk")
    axes.set(xlabel=response, ylabel="Kaplan–Meier survival", ylim=(-0.03, 1.03))
