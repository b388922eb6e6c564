"""What a share's replicates tell beyond yes or no: by how much each rejects, or covers.

If those margins have a smooth law, the shares at neighbouring levels sharpen the one at the
study's own. If they tie, the method is discrete, and its curve may be a saw.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan, sqrt

import numpy as np
from scipy import special

from simstudy.analysis.inference import of_kind
from simstudy.analysis.sample import Sample
from simstudy.arrays import Array

RAREST = 40  # replicates with the rarer outcome, below which neighbouring levels are left alone
_LEVELS = np.linspace(-1.5, 1.5, 11)  # in SDs of the margins
_DOUBT = 0.01  # of a cubic, in probits at one SD from the study's level


@dataclass(frozen=True)
class Margins:
    probit: float = nan  # of the share, where it could be sharpened
    se: float = nan
    atoms: frozenset[float] = frozenset()  # tied margins, near 0
    grain: float = 0.0  # the chance of a typical one of those


def margins_of(sample: Sample, measure: str) -> Margins:
    with np.errstate(all="ignore"):
        found = _margins(sample, measure)
    return Margins() if found is None else summarised(*found)


def summarised(events: Array, margins: Array) -> Margins:
    """`margins` are on the scale of a z statistic, and above 0 for the `events`."""
    margins = np.sort(np.where(events, np.fmax(margins, 0), np.fmin(margins, -1e-9)).round(9))
    values, counts = np.unique(margins[np.abs(margins) < 0.7], return_counts=True)
    if (pairs := int(counts @ (counts - 1))) > 4:  # two or three may tie by chance
        grain = pairs / (counts.sum() * (len(margins) - 1))
        return Margins(atoms=frozenset(values[counts > 1].tolist()), grain=float(grain))
    is_enough = min(events.sum(), len(events) - events.sum()) >= RAREST
    return Margins(*_by_neighbours(margins, events.mean())) if is_enough else Margins()


def sharpened(shares: Array, se: Array, margins: Sequence[Margins]) -> tuple[Array, Array]:
    """Shares with the SEs of their probits. The plain ones stay if, all told, they disagree."""
    probit, sharp = np.array([(own.probit, own.se) for own in margins]).T
    used = sharp < se
    # The test is Hausman's. It catches p-values that are found otherwise once they are small.
    weights = 1 / np.maximum(se**2 - sharp**2, se**2 / 10)[used]
    if abs(weights @ (probit - special.ndtri(shares))[used]) > 2 * sqrt(weights.sum()):
        return shares, se
    return np.where(used, special.ndtr(probit), shares), np.where(used, sharp, se)


def _margins(sample: Sample, measure: str) -> tuple[Array, Array] | None:
    for kind, inference in sample.inferences.items():
        if measure == of_kind(kind, "rejection_rate") and inference.p_value is not None:
            assert inference.rejected is not None
            z = -special.ndtri(np.nan_to_num(inference.p_value, nan=1) / 2)
            return inference.rejected, z - sample.z
        if measure in ("power", of_kind(kind, "coverage")) and inference.interval is not None:
            low, high = inference.interval
            is_power, unit = measure == "power", (high - low) / (2 * sample.z)
            value = 0 if is_power else sample.target
            inside = np.minimum(value - low, high - value) / unit
            if not np.isfinite(inside).all():
                return None
            return (inside < 0, -inside) if is_power else (inside >= 0, inside)
    return None


def _by_neighbours(margins: Array, share: float) -> tuple[float, float]:
    """A cubic through the shares' probits, by generalised least squares; NaN if it fits badly.

    The cubic is held in doubt, so with many replicates the plain share counts more and more.
    """
    count = len(margins)
    ranks = special.ndtr(np.array([-0.5, 0.5]) - special.ndtri(share)) * count
    low, high = margins[ranks.astype(int)]
    if not -np.inf < low < high < np.inf:
        return nan, nan
    above = count - np.searchsorted(margins, _LEVELS * (high - low))
    used = (np.minimum(above, count - above) >= RAREST / 4) & (np.diff(above, append=-1) < 0)
    if used.sum() < 6 or not used[len(used) // 2]:
        return nan, nan
    levels, shares = _LEVELS[used], above[used] / count
    probits = special.ndtri(shares)
    density = np.exp(-(probits**2) / 2) / sqrt(2 * np.pi)
    noise = np.minimum.outer(shares, shares) - np.outer(shares, shares)
    noise /= count * np.outer(density, density)
    precision = np.linalg.inv(noise + np.diag(np.square(_DOUBT * levels)))
    powers = np.vander(levels, 4, increasing=True)
    weights = np.linalg.solve(powers.T @ precision @ powers, powers.T @ precision)
    misfit = probits - powers @ weights @ probits
    if special.chdtrc(len(levels) - 4, misfit @ precision @ misfit) < 0.005:
        return nan, nan
    return float(weights[0] @ probits), sqrt(weights[0] @ noise @ weights[0])
