"""The shape of the likelihood: its surface, and how many maxima it has."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.analysis.montecarlo import share_of
from simstudy.arrays import Array, Named, take
from simstudy.errors import unknown_name
from simstudy.estimators.mle import MLE
from simstudy.estimators.newton import Newton
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.maxima import SAME_HEIGHT, same_place
from simstudy.probes.base import Rows, probe, row
from simstudy.probes.needs import fisher_information, one_number_each, smooth
from simstudy.probes.statistics import known_statistics, statistic_of
from simstudy.probes.windows import moved, standard_step
from simstudy.records import Status
from simstudy.theory.expectation import nodes_of
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.curves import loglik_at
from simstudy.tools.inputs import batches

STARTS = 12
REACH = 10  # standard errors around the truth and the maxima
PLACE = ("parameter", "at", "parameter2", "at2")


def known_parameters(scenario: Scenario, parameters: Any) -> str | None:
    names = scenario.space.names
    if parameters is None:
        return None
    if not (
        isinstance(parameters, list)
        and len({str(p) for p in parameters}) == len(parameters) in (1, 2)
    ):
        return "parameters must list one or two names."
    unknown = [name for name in parameters if name not in names]
    return unknown_name("estimated parameter", str(unknown[0]), names) if unknown else None


@dataclass(frozen=True)
class Window:
    """One or two parameters around the maxima of one data set. Others stay at the highest."""

    scenario: Scenario
    data: Named
    columns: list[int]
    through: Array  # (p,)
    peaks: Array  # (k, p)
    ends: Array  # (2, p)

    @classmethod
    def around(cls, scenario: Scenario, data: Named, n: int, parameters: Any) -> "Window":
        space, fits = scenario.space, MLE().fit(likelihood_of(scenario), data)
        assert fits.status is not None
        columns = [space.names.index(name) for name in parameters or space.names[:2]]
        found = fits.status[0] <= Status.BOUNDARY
        peaks = fits.estimate[: int(found)]
        if likelihood_of(scenario).regular:
            peaks = _search(scenario, data, n)[1][:, 0]
            peaks = peaks[np.isfinite(peaks).all(axis=1)]
        anchors, steps = np.vstack([scenario.theta, peaks]), REACH * standard_step(scenario, n)
        if fits.status[0] == Status.NO_MAXIMUM:  # look along the way that it grows
            anchors = np.vstack([anchors, moved(scenario, anchors[0], -steps * 10)])
        # On a log scale the same step reaches much further from a large value than from the truth.
        most = np.ptp(moved(scenario, scenario.theta, np.outer([1, -1], steps)), axis=0)
        corners = np.vstack(
            [
                np.clip(moved(scenario, anchors, sign * steps), anchors - most, anchors + most)
                for sign in (1, -1)
            ]
        )
        ends = np.array([corners.min(axis=0), corners.max(axis=0)])
        shown = ends[:, columns]
        overlap = shown[1].min() - shown[0].max()
        alike = len({(space.low[j], space.high[j]) for j in columns}) == 1
        if alike and overlap > np.ptp(shown) / 4:
            ends[:, columns] = [[shown.min()], [shown.max()]]  # so that the grid has the diagonal
        return cls(
            scenario, data, columns, fits.estimate[0] if found else scenario.theta, peaks, ends
        )

    def grid(self, count: int, margin: float = 0) -> Array:
        """(count or count², p)"""
        shares = np.linspace(margin, 1 - margin, count)
        axes = [np.interp(shares, [0, 1], self.ends[:, j]) for j in self.columns]
        theta = np.tile(self.through, (count ** len(axes), 1))
        theta[:, self.columns] = np.column_stack([axis.ravel() for axis in np.meshgrid(*axes)])
        return theta

    def place(self, theta: Array) -> dict[str, Any]:
        """The keys that say where points lie."""
        pairs = [(self.scenario.space.names[j], theta[:, j]) for j in self.columns]
        return dict(zip(PLACE, (part for pair in pairs for part in pair), strict=False))

    def heights(self, theta: Array) -> Array:
        """The log-likelihood less that of the truth."""
        found = loglik_at(self.scenario, self.data, np.vstack([self.scenario.theta, theta]))
        return np.asarray(found[1:] - found[0])

    def rows(self) -> Rows:
        theta = self.grid(61 if self.columns[1:] else 401)
        if self.scenario.space.size == 1 and not likelihood_of(self.scenario).regular:
            # Peaks too narrow for any grid sit on the observations.
            y = next(iter(vars(self.data).values())).ravel()[:2000]
            y = y[(self.ends[0] < y) & (y < self.ends[1])]
            beside = 1e-6 * np.ptp(self.ends)
            theta = np.sort(np.r_[theta[:, 0], y, y - beside, y + beside])[:, None]
        truth = self.scenario.theta[None]
        for quantity, at in (("log_ratio", theta), ("maximum", self.peaks), ("truth", truth)):
            yield row(quantity, self.heights(at), **self.place(at))


def _search(scenario: Scenario, data: Named, n: int) -> tuple[Array, Array]:
    """The status (R,) of each data set's highest climb, and its distinct maxima (S, R, p) or NaN.

    Maxima are told apart by place, since mirror images are of equal height.
    """
    likelihood, newton = likelihood_of(scenario), Newton(starts=STARTS)
    starts = newton.start_points(likelihood, data)
    rows = np.arange(starts.shape[1])
    ends = newton.climb(likelihood, data, np.tile(rows, STARTS), np.concatenate(starts))
    status, u = ends.status.reshape(STARTS, -1), ends.u.reshape(starts.shape)
    peak = status <= Status.BOUNDARY
    highest = (ends.loglik.reshape(STARTS, -1) + SAME_HEIGHT * peak).argmax(axis=0)
    for later in range(1, STARTS):
        near = same_place(u[:later], u[later], standard_step(scenario, n))
        peak[later] &= ~(near & peak[:later]).any(axis=0)
    theta = scenario.space.snapped(ends.u).reshape(starts.shape)
    return status[highest, rows], np.where(peak[:, :, None], theta, np.nan)


@probe(["log_ratio", "maximum", "truth"], PLACE, [known_parameters])
def surface(
    scenario: Scenario, rng: np.random.Generator, n: int, parameters: list[str] | None = None
) -> Rows:
    """The log-likelihood of one sample less that of the truth, over one or two parameters."""
    yield from Window.around(scenario, scenario.sample(rng, (1, n)), n, parameters).rows()


@probe(["one_maximum", "several_maxima", "ridge", "no_maximum"], needs=[smooth])
def maxima(scenario: Scenario, rng: np.random.Generator, n: int, replicates: int) -> Rows:
    """The share of samples whose likelihood has each shape, by Newton's method from 12 starts."""
    statuses, counts = [], []
    for data in batches(scenario, rng, n, replicates):
        status, peaks = _search(scenario, data, n)
        statuses.append(status)
        counts.append(np.isfinite(peaks[:, :, 0]).sum(axis=0))
    status, count = np.concatenate(statuses), np.concatenate(counts)
    yield row("one_maximum", share_of((status <= Status.BOUNDARY) & (count == 1)))
    yield row("several_maxima", share_of((status <= Status.BOUNDARY) & (count > 1)))
    yield row("ridge", share_of(status == Status.SINGULAR))
    yield row("no_maximum", share_of(status == Status.NO_MAXIMUM))


@probe(["moment_gap"], ["sample"], [fisher_information, one_number_each, known_statistics])
def matched_moments(
    scenario: Scenario, rng: np.random.Generator, n: int, statistic: str | list[str] = "mean"
) -> Rows:
    """S(x) − E[S] at the MLE in five samples, in SDs, for S a mean over observations."""
    data, moments = scenario.sample(rng, (5, n)), statistic_of(statistic)
    fits = MLE().fit(likelihood_of(scenario), data)
    assert fits.status is not None
    for sample, theta in enumerate(fits.estimate):
        if fits.status[sample] != Status.CONVERGED:
            yield row("moment_gap", np.nan, sample=sample)
            continue
        nodes = nodes_of(scenario.at(theta))
        terms = moments(Named(**{name: array.T for name, array in vars(nodes.data).items()})).T
        expected = nodes.mean(terms)
        spread = np.sqrt(nodes.mean((terms - expected[:, None]) ** 2))
        gaps = np.abs(moments(take(data, slice(sample, sample + 1)))[0] - expected) / spread
        yield row("moment_gap", gaps.max(), mcse=(nodes.mcse(terms) / spread).max(), sample=sample)
