"""What happens as n grows, among cells that differ in nothing else.

No trend is read from a cell in which many fits failed: the others are no random sample.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import erf, inf, sqrt
from typing import Any

import numpy as np

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import FEWEST_ESTIMATES, MOST_FAILURES, Bands, Check, Verdict, judge
from simstudy.analysis.explanations import Explanation
from simstudy.analysis.measures import sharpest_bias
from simstudy.analysis.montecarlo import Measured
from simstudy.phrases import listed

WIDE_SPAN = 3  # the ratio of sample sizes over which a trend can be told from a wobble


@dataclass(frozen=True)
class Stall:
    """An error that doesn't shrink."""

    parameter: str
    target: float
    slope: Measured  # of log error on log n
    tends_to: Measured | None  # if the estimates settle somewhere; its `mcse` sets the digits


@dataclass(eq=False)
class Series:
    keys: Mapping[str, Any]  # all but n
    cells: Sequence[CellAnalysis]  # by rising n
    rates: Sequence[Check]

    @property
    def agrees_from(self) -> CellAnalysis | None:
        """The first cell from which every check agrees."""
        agreeing = list(takewhile(lambda c: c.verdict is Verdict.AGREES, reversed(self.cells)))
        return agreeing[-1] if agreeing else None

    def stall(self, parameter: str) -> Stall | None:
        cells = _largest(self.cells, parameter, 2)
        slope = _error_slope(cells, parameter)
        if not (_span(cells) >= WIDE_SPAN and slope.used >= FEWEST_ESTIMATES and slope.low > -0.15):
            return None
        before, last = (cell.measures[parameter] for cell in (cells[0], cells[-1]))
        # An error no larger than the law allows is stuck on a step of a discrete estimate.
        typical = last["median_absolute_error"]
        if typical.value < 2 * typical.theory:
            return None
        target = cells[-1].targets[parameter]
        offset, tends_to = last["median_bias"], None
        # The two medians are equal once nearly all estimates lie on one side of the target.
        if slope.value < 0.15 and abs(offset.value) > 0.9 * typical.value:
            # The limit lies past the largest n, so it gets no more than a few digits.
            step = abs(offset.value - before["median_bias"].value)
            drift = np.clip(10 * max(step, offset.mcse), *abs(offset.value) / np.array([10, 3]))
            tends_to = Measured(target + offset.value, float(drift))
        return Stall(parameter, target, slope, tends_to)

    def bias_times_n(self, parameter: str) -> Measured | None:
        """c, if the bias is clearly there at the largest sizes and falls like c/n."""
        cells = _largest(self.cells, parameter, 2)
        biases = [sharpest_bias(cell.measures[parameter]) for cell in cells]
        is_clear = all(b.low > 0 for b in biases) or all(b.high < 0 for b in biases)
        if _span(cells) < WIDE_SPAN or not is_clear:
            return None
        slope = _log_slope(cells, [bias.scaled(np.sign(bias.value)) for bias in biases])
        if abs(slope.value + 1) < 0.2 and slope.high < -0.6 and slope.used >= FEWEST_ESTIMATES:
            return biases[-1].scaled(cells[-1].n or 1)
        return None

    def predicted_bias(self, parameter: str) -> tuple[float, float] | None:
        """c in Cox and Snell's bias c/n, and the n from which that is within its band."""
        cell = self.cells[-1]
        estimand = next(e for e in cell.record.estimands if e.name == parameter)
        check, bias = cell.check(parameter, "bias"), estimand.second_order
        if not (bias and check and estimand.variance and cell.n):
            return None
        allowed = check.band[bias > 0]
        return bias * cell.n, cell.n * bias**2 / (
            allowed**2 * estimand.variance
        ) if allowed else inf

    def small_sample_bias(self, cell: CellAnalysis) -> Explanation:
        """It accounts for the biases of this cell of which c/n takes away at least half."""
        fading = []
        for check in cell.main_checks:
            name = check.parameter
            if check.name == "bias" and check.verdict is Verdict.DIFFERS and _is_sound(cell, name):
                constant, bias = self.bias_times_n(name), sharpest_bias(cell.measures[name]).value
                if constant and abs(bias - constant.value / (cell.n or 1)) <= abs(bias) / 2:
                    fading.append(check)
        clause = f"the estimates of {listed(c.parameter for c in fading)} have a small-sample bias"
        mended = {*fading}
        for check in fading:  # a shift also moves the law, by this Kolmogorov distance
            shifted = erf(abs(check.measured.value) / sqrt(8))
            shape = cell.check(check.parameter, "normality")
            if shape and not shape.of_tails and abs(shape.measured.value / shifted - 1) < 0.5:
                mended.add(shape)
        return Explanation("bias", clause, accounts_for=mended)


def analyse_series(cells: Sequence[CellAnalysis], bands: Bands) -> Series:
    cells = sorted(cells, key=lambda cell: cell.n or 0)
    keys = {name: value for name, value in cells[0].record.keys.items() if name != "n"}
    names = [e.name for e in cells[-1].record.estimands if e.estimated and cells[-1].n]
    return Series(keys, cells, [_check_rate(cells, name, bands) for name in names])


def _check_rate(cells: Sequence[CellAnalysis], parameter: str, bands: Bands) -> Check:
    sound = _largest(cells, parameter, 3)
    slope = _error_slope(sound, parameter)
    quantity: Measured | str = slope
    if sum(cell.has_estimates(parameter) for cell in cells) < 3:
        quantity = "It needs estimates at three sample sizes."
    elif len(sound) < 3:
        return judge(parameter, "rate", Measured(), bands, failure_share=1)
    elif np.isnan(slope.value):
        quantity = "The median absolute error is 0 at one of the largest sizes."
    return judge(parameter, "rate", quantity, bands, failure_share=0)


def _is_sound(cell: CellAnalysis, parameter: str) -> bool:
    return cell.left_out.get(parameter, 0) <= MOST_FAILURES


def _largest(cells: Sequence[CellAnalysis], parameter: str, count: int) -> list[CellAnalysis]:
    """The last `count` cells, or more if their sizes lie close together, back to an unsound one."""
    sound = list(takewhile(lambda cell: _is_sound(cell, parameter), reversed(cells)))
    usable = [cell for cell in reversed(sound) if cell.n and cell.has_estimates(parameter)]
    while count < len(usable) and _span([usable[-count], usable[-1]]) < WIDE_SPAN:
        count += 1
    return usable[-count:]


def _span(cells: Sequence[CellAnalysis]) -> float:
    return (cells[-1].n or 1) / (cells[0].n or 1) if cells else 1


def _error_slope(cells: Sequence[CellAnalysis], parameter: str) -> Measured:
    return _log_slope(cells, [cell.measures[parameter]["median_absolute_error"] for cell in cells])


def _log_slope(cells: Sequence[CellAnalysis], heights: Sequence[Measured]) -> Measured:
    """The least-squares slope of log height on log n. Cells of different n are independent."""
    if len(cells) < 2 or not all(height.value > 0 for height in heights):
        return Measured()
    log_n = np.log([cell.n or 1 for cell in cells])
    centred = log_n - log_n.mean()
    weights = centred / np.square(centred).sum()
    values, mcses = np.array([(height.value, height.mcse) for height in heights]).T
    return Measured.around(
        (weights * np.log(values)).sum(),
        np.sqrt(np.square(weights * mcses / values).sum()),
        min(height.used for height in heights),
    )
