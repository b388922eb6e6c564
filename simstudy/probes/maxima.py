"""The shape of the likelihood: its surface, and how many maxima it has."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.analysis.montecarlo import share_of
from simstudy.arrays import Array, Named, take
from simstudy.errors import unknown_name
from simstudy.estimators.base import Fits
from simstudy.estimators.mle import MLE
from simstudy.estimators.newton import Newton
from simstudy.probes.base import Rows, probe, row
from simstudy.probes.needs import fisher_information, one_number_each, smooth
from simstudy.probes.statistics import known_statistics, statistic_of
from simstudy.probes.windows import moved, standard_step
from simstudy.records import Status
from simstudy.simulation.expectation import nodes_of
from simstudy.simulation.regularity import likelihood_of
from simstudy.simulation.scenario import Scenario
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
        space, fits = scenario.space, _search(scenario, data)
        assert fits.status is not None
        columns = [space.names.index(name) for name in parameters or space.names[:2]]
        found = fits.status[0] <= Status.BOUNDARY
        peaks = fits.estimate[: int(found)] if fits.peaks is None else fits.peaks[:, 0]
        peaks = peaks[np.isfinite(peaks).all(axis=1)]
        anchors, steps = np.vstack([scenario.theta, peaks]), REACH * standard_step(scenario, n)
        if fits.status[0] == Status.NO_MAXIMUM:  # look along the way that it grows
            anchors = np.vstack([anchors, moved(scenario, anchors[0], -steps * 10)])
        corners = np.vstack([moved(scenario, anchors, sign * steps) for sign in (1, -1)])
        ends = np.array([corners.min(axis=0), corners.max(axis=0)])
        shown = ends[:, columns]
        overlap = shown[1].min() - shown[0].max()
        if not space.bounded[columns].any() and overlap > np.ptp(shown) / 2:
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


def _search(scenario: Scenario, data: Named) -> Fits:
    likelihood = likelihood_of(scenario)
    return (Newton if likelihood.regular else MLE)(starts=STARTS).fit(likelihood, data)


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
        fits = _search(scenario, data)
        assert fits.status is not None
        assert fits.peak_loglik is not None
        statuses.append(fits.status)
        counts.append(np.isfinite(fits.peak_loglik).sum(axis=0))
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
