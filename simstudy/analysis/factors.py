"""Which factors of a large study matter for each measure: an analysis of variance of its cells."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from simstudy.analysis.contests import Contest, Entry
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.standings import Standings
from simstudy.analysis.vocabulary import BY_KIND, FIT_NAMES
from simstudy.arrays import Array
from simstudy.phrases import key_text

METHOD = "method"
FEWEST_VALUES = 40  # of a measure; fewer can be read from a table
SMALLEST_SHARE = 0.05
CHANCE = 0.001  # that Monte Carlo error alone makes a term matter
ON_LOG_SCALE = ("rmse", "width")  # on which keys such as n act as factors
MOST_FURTHER = 4  # extras and users' measures
_BY_PRODUCTS = ("satterthwaite_df", "kenward_roger_df", "kenward_roger_se")
_OF_KINDS = ("coverage", "width", "size", "power")

Term = tuple[str, ...]  # one factor, or the interaction of two


@dataclass(frozen=True, eq=False)
class Factors:
    topic: str
    measure: str  # a rejection rate is split into `size` and `power`
    levels: pd.DataFrame  # a row for each value, and a column for each factor that varies
    values: Array
    shares: Mapping[Term, float]  # of the variation, for the terms that matter; the largest first
    noise: float  # the share of Monte Carlo error
    varies: bool  # by more than that

    @property
    def ranked(self) -> list[str]:
        """The factors that matter, alone or with another."""
        totals = {
            name: sum(s for term, s in self.shares.items() if name in term) for name in self.levels
        }
        return sorted(filter(totals.get, totals), key=lambda name: -totals[name])


def factors_of(standings: Standings) -> list[Factors]:
    """Nothing for a study that is small, or has only one factor."""
    found = []
    for topic in standings.topics:
        contests = [contest for contest in standings.contests if contest.topic == topic]
        for measure in _measures(standings, contests):
            rows = list(_rows(standings, contests, measure))
            if len(rows) >= FEWEST_VALUES:
                keys, values, errors = zip(*rows, strict=True)
                levels = _distinct(pd.DataFrame(list(keys), dtype=object))
                if levels.shape[1] > 1:
                    found.append(_analysed(topic, measure, levels, *np.array([values, errors])))
    return found


def _measures(standings: Standings, contests: Sequence[Contest]) -> list[str]:
    """The usual ones, failures if there are any, and the extras and the users' own."""
    is_tested = standings.is_about_tests and contests[0].topic in standings.of_tests.topics
    entries = [entry for contest in contests for entry in contest.entries]
    names = dict.fromkeys(name for e in entries for name in e.cell.measures[e.estimand.name])
    return [
        *("bias", "rmse", "coverage", "width"),
        *(("size", "power") if is_tested else ()),
        *(["failure_rate"] if any(e.cell.failed[e.estimand.name] for e in entries) else ()),
        *[name for name in names if not is_built_in(name)][:MOST_FURTHER],
    ]


def is_built_in(name: str) -> bool:
    """Also the measures of a kind of inference, and the by-products of one."""
    return name in FIT_NAMES["measure"] or name.endswith((*BY_KIND["measure"], *_BY_PRODUCTS))


def _rows(
    standings: Standings, contests: Sequence[Contest], measure: str
) -> Iterator[tuple[dict[str, Any], float, float]]:
    for contest in contests:
        for entry in contest.entries:
            measured = _measured(entry, measure)
            if measured and np.isfinite([measured.value, measured.mcse]).all():
                method = standings.method(entry) if measure in _OF_KINDS else entry.estimator
                yield {METHOD: method, **contest.keys}, measured.value, measured.mcse


def _measured(entry: Entry, measure: str) -> Measured | None:
    if measure in ("size", "power"):
        return entry.of_kind("rejection_rate") if entry.is_null == (measure == "size") else None
    return entry.of_kind(measure) if measure in _OF_KINDS else entry.of_estimates(measure)


def _distinct(levels: pd.DataFrame) -> pd.DataFrame:
    """Without the factors that are constant, or that only repeat an earlier one."""
    kept: dict[bytes, str] = {}
    for name in sorted(levels, key=lambda name: name != "scenario"):
        if (codes := _codes(levels[name])).any():
            kept.setdefault(codes.tobytes(), name)
    return levels[list(kept.values())]


def _codes(levels: pd.Series) -> Array:
    codes: Array = pd.factorize(levels.map(key_text))[0]
    return codes


def _analysed(
    topic: str, measure: str, levels: pd.DataFrame, values: Array, mcse: Array
) -> Factors:
    """Each term is taken out in turn. In a full grid the order doesn't matter; elsewhere the
    factor that explains most comes first, and gets what it shares with others."""
    y = values
    if measure in ON_LOG_SCALE and (values > 0).all():
        y, mcse = np.log(values), mcse / values
    scale = np.abs(y).max() or 1  # wild values would overflow their squares
    y, noise = (y - y.mean()) / scale, np.square(np.maximum(mcse / scale, 1e-12))
    total, weights = float(y @ y) or 1.0, 1 / noise
    misfit = weights @ np.square(y - np.average(y, weights=weights))
    codes = {name: _codes(levels[name]) for name in levels}
    # Methods see the same data, so at worst each error is counted once for each of them.
    copies = codes[METHOD].max() + 1 if METHOD in codes else 1
    singles = sorted(codes, key=lambda name: -np.square(_means(codes[name], y)).sum())
    shares, order = {}, sorted(codes, key=lambda name: name == METHOD)
    for term in [*((name,) for name in singles), *combinations(singles, 2)]:
        groups = np.unique(codes[term[0]] * len(y) + codes[term[-1]], return_inverse=True)[1]
        effect = _means(groups, y)
        y, squares = y - effect, float(effect @ effect)
        free = groups.max() - (sum(codes[name].max() for name in term) if term[1:] else 0)
        error = noise.mean() * (1 if METHOD in term else copies)
        # Where a few groups hold most of the noise, chance has a longer tail (Satterthwaite).
        evenness = noise.mean() ** 2 / np.square(_means(groups, noise)).mean()
        df = max(free * evenness, 1)
        is_real = free > 0 and squares > error * free / df * special.chdtri(df, CHANCE)
        if is_real and (share := (squares - free * error) / total) >= SMALLEST_SHARE:
            shares[tuple(sorted(term, key=order.index))] = share
    return Factors(
        *(topic, measure, levels, values),
        shares=dict(sorted(shares.items(), key=lambda pair: -pair[1])),
        noise=min(float(noise.mean()) * (len(y) - 1) / total, 1),
        varies=bool(shares) or special.chdtrc(len(y) / copies, misfit / copies) < CHANCE,
    )


def _means(groups: Array, values: Array) -> Array:
    """For each value, the mean of its group."""
    means: Array = (np.bincount(groups, values) / np.bincount(groups))[groups]
    return means
