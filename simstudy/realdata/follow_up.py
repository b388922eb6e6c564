"""Simulating from a fit: can its data be mimicked, and do its intervals then cover?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from math import sqrt

import numpy as np
import pandas as pd

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import MOST_FAILURES, Check, Verdict, judge, overall
from simstudy.analysis.grid import Analysis
from simstudy.analysis.montecarlo import Z99, Measured
from simstudy.analysis.wording import counted, listed, short
from simstudy.arrays import Array, Named, response
from simstudy.design.plan import Plan
from simstudy.errors import InputError
from simstudy.generators.pilot import long_pilot
from simstudy.generators.scenario import Scenario
from simstudy.methods.kinds import takes_expectations
from simstudy.realdata.examination import Examination
from simstudy.realdata.subject import Subject
from simstudy.realdata.words import kind_title

PLAIN_WORDS = ("profile", "score", "sandwich", "percentile", "basic", "studentized")  # of kinds
MOST_DOUBLINGS = 6
LARGEST_N = 10_000  # that is tried unasked
CHANCE = 4  # binomial SEs by which the share censored in the data may differ from the model's


class Obstacle(Exception):
    """Why data like these can't be simulated, to end a sentence."""


@dataclass(frozen=True)
class Sequel:
    """The study that follows a fit."""

    statement: str  # what it takes from the data, and what on trust
    n: int  # that is like the data's own
    design: bytes | None  # the file that holds the covariates
    plan: Callable[..., Plan]  # of some sizes, and further keys


@dataclass(frozen=True)
class Coverage:
    """How one kind of interval fares at one n."""

    cell: CellAnalysis
    shares: dict[str, Measured]  # by parameter
    checks: Sequence[Check]

    @property
    def verdict(self) -> Verdict:
        return overall(self.checks)

    @property
    def worst(self) -> str:
        level = self.cell.record.level
        return max(self.shares, key=lambda name: abs(self.shares[name].value - level))


def coverages(analysis: Analysis) -> dict[str, list[Coverage]]:
    """For each kind of interval that the estimator gives, by rising n."""
    found: dict[str, list[Coverage]] = {}
    for cell in analysis.cells_by_series:
        first, *others = cell.record.kinds or ["wald"]
        measures = {"profile": "profile_coverage"} | {kind: f"{kind}_coverage" for kind in others}
        for own_kind, measure in ({first: ""} | measures | {first: "coverage"}).items():
            kind = own_kind if own_kind in PLAIN_WORDS else kind_title(own_kind)
            own = ((e.name, cell.measures[e.name].get(measure)) for e in cell.main)
            if shares := {name: share for name, share in own if share and share.used}:
                nominal = 1 - cell.record.level
                ratios = {k: v.scaled(-1, 1).scaled(1 / nominal) for k, v in shares.items()}
                checks = [
                    judge(name, "coverage", ratio, analysis.bands, cell.failure_share)
                    for name, ratio in ratios.items()
                ]
                found.setdefault(kind, []).append(Coverage(cell, shares, checks))
    return found


def next_size(analysis: Analysis) -> int | None:
    """Twice the largest n, as long as that may show from where the intervals cover."""
    last = analysis.cells_by_series[-1]
    n, level = last.record.keys["n"], last.record.level
    if len(analysis.cells) > MOST_DOUBLINGS or 2 * n > LARGEST_N:
        return None
    low, high = analysis.bands["coverage"]
    # With few replicates even exact intervals are undecided, and a larger n wouldn't help.
    is_sharp = Z99 * sqrt(level / (1 - level) / last.stored) < (high - low) / 4
    unsettled = {Verdict.DIFFERS}
    if is_sharp or last.failure_share > MOST_FAILURES:
        unsettled.add(Verdict.UNDECIDED)
    verdicts = {sizes[-1].verdict for sizes in coverages(analysis).values()}
    return 2 * n if verdicts & unsettled else None


def design_of(found: Examination) -> Named | None:
    """The data's own covariates, as far as the model can hold them fixed."""
    model = found.cell.fitted.model
    arrays = {k: a[0] for k, a in vars(found.data).items() if k in model.design and a.size}
    return Named(**arrays) if arrays and model.offers("sample_given") else None


def design_file(design: Named) -> bytes:
    """The Parquet file that the key `design` reads."""
    columns: dict[str, Array] = {}
    for name, array in vars(design).items():
        numbered = {f"{name}{j}": column for j, column in enumerate(array.T)}
        columns |= {name: array} if array.ndim == 1 else numbered
    content = BytesIO()
    pd.DataFrame(columns).to_parquet(content, index=False)
    return content.getvalue()


def fitted_scenario(found: Examination, theta: Array) -> Scenario:
    """What the fit says the data came from."""
    return replace(found.cell.fitted.at(theta), design=design_of(found))


def obstacle(subject: Subject, found: Examination) -> str:
    """Why data like these can't be simulated, if they can't."""
    if found.theta is None:
        return "the fit gave no estimate of every parameter to simulate from"
    arrays, design = vars(found.data), design_of(found)
    if "x" in arrays and arrays["x"].size and not (design and "x" in vars(design)):
        return (
            "the model would draw covariates of its own. To keep those of the data, give it "
            'design = ("x",) and a sample_given method'
        )
    untold = [f"model.{key}" for key, value in subject.told.items() if value is None]
    if "event" in arrays and (problem := _other_censoring(found, found.theta, untold)):
        return problem
    if untold:
        return f"the data don't tell {listed(untold)}, which drawing them needs. Give it yourself"
    try:
        subject.study(found.theta, [found.cell.n])
    except InputError as error:
        return f"the fitted values can't serve as true ones. {error}".rstrip(".")
    drawn = response(long_pilot(fitted_scenario(found, found.theta), 1 << 16))
    if (drawn == drawn.flat[0]).all():
        return "the estimate is on an edge, where every data set would be the same"
    return ""


def refuse_unknown_law(subject: Subject, found: Examination) -> None:
    """Corrections are expectations under the model's law, which must then be that of the data."""
    if not takes_expectations(found.cell.estimator) or found.theta is None:
        return
    untold = [f"model.{key}" for key, value in subject.told.items() if value is None]
    if "event" in vars(found.data) and (problem := _other_censoring(found, found.theta, untold)):
        raise InputError(f"Corrections need the law of the censoring, but {problem}.")


def _other_censoring(found: Examination, theta: Array, untold: Sequence[str]) -> str:
    """One limit must be the data's own. Other censoring must at least be about as frequent."""
    censored = found.data.event[0] == 0
    y = response(found.data)[0]
    limits = np.unique(y[censored])
    if untold:
        if not len(limits):
            return (
                f"no value is censored, so the data don't tell {listed(untold)}. Give it yourself"
            )
        return (
            f"the censoring can't be simulated from the data. The model censors at one limit, but "
            f"here {counted(int(censored.sum()), 'value')} are censored at "
            f"{counted(len(limits), 'point')}, and the data don't say where those that were seen "
            "would have been"
        )
    drawn = long_pilot(fitted_scenario(found, theta), 1 << 16)
    drawn_y, drawn_censored = response(drawn)[0], drawn.event[0] == 0
    own = np.unique(drawn_y[drawn_censored])
    if len(own) == 1:
        sides = np.unique(np.sign(drawn_y[~drawn_censored] - own[0]))
        if set(limits) <= set(own) and set(np.sign(y[~censored] - own[0])) <= {0, *sides}:
            return ""
        return f"the model censors every value at {short(own[0])}, and the data are not like that"
    share, own_share = censored.mean(), drawn_censored.mean()
    if abs(share - own_share) * len(y) > CHANCE * sqrt(len(y) * own_share * (1 - own_share)) + 1:
        return (
            f"the model's censoring is not that of the data: it censors {own_share:.0%} of the "
            f"values, against {share:.0%}"
        )
    return ""
