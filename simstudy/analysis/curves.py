"""Where a noisy curve crosses 0, averaged over the shapes that it may have.

Each shape is a line with a bend, and perhaps a jump or teeth. Its evidence is its weight, so the
interval is Fieller's if the points show a smooth curve, and wider for as long as they don't.
"""

from dataclasses import dataclass
from math import inf

import numpy as np
from scipy import special

from simstudy.arrays import Array

_BENDS = 0.4 ** np.arange(5)  # distances over which the curve is far from straight, of the longest
_SIZES = 0.25 ** np.arange(4)  # of jumps, as shares of its rise over that distance
_JUMP, _TEETH = 0.1, 0.01  # the prior odds of each size, against a smooth curve
_EXACT = 1e-5  # of the rise: the least SE that the arithmetic bears
_OUTWARDS = np.geomspace(1e-5, 1, 120)


@dataclass(frozen=True)
class Points:
    """In order of `u`, on scales that straighten the curve and make it rise."""

    u: Array
    y: Array
    se: Array
    is_sure: Array  # to lie on its side of 0
    neighbours: Array  # (2, points): the places of x − 1 and x + 1 for a whole x, or else of x
    tooth: float = 0.0  # the SD of the teeth that tied margins lead one to expect


@dataclass(frozen=True)
class Root:
    """Infinite limits are those that the points don't give."""

    value: float
    low: float
    high: float
    slope: float  # between the limits
    has_teeth: bool


def root_of(points: Points, guess: float, longest: float, reach: float) -> Root:
    """No bend is taken to be longer than `longest`, and no limit is sought beyond `reach`."""
    for _ in range(3):
        root = _Shapes(points, guess, longest).root(reach)
        centre = float(np.clip(root.value, points.u[0], points.u[-1]))
        if not abs(centre - guess) > min(root.high - root.low, longest) / 4:
            break
        guess = centre
    return root


class _Shapes:
    """Arrays have a leading axis of shapes. A point's distance from the centre is d."""

    def __init__(self, points: Points, centre: float, longest: float) -> None:
        self._points, self._centre = points, centre
        d, y = points.u - centre, points.y
        bends = longest * _BENDS
        ends = np.clip([-bends, bends], d[0], d[-1])
        slopes = np.diff(np.interp(ends, d, np.sort(y)), axis=0)[0] / np.diff(ends, axis=0)[0]
        slopes = np.maximum(slopes, max(points.se.min() / longest, slopes.max() / 1000))
        self._se = np.maximum(points.se, _EXACT * (slopes * bends).max())
        features = np.array(self._features(d, slopes[0], longest))
        which, feature = np.divmod(np.arange(len(bends) * len(features)), len(features))
        bend, slope = bends[which], slopes[which]
        odds, jump, gap, tooth = features[feature].T
        gap = gap.astype(int)
        # Beyond the quadratic, the bend is an error that lets far points count for little.
        rough = np.square(np.outer(slope / bend**2, d**3)) + tooth[:, None] ** 2
        variance = self._se**2 + rough
        terms = self._terms_at(points.u, bend, gap, np.arange(len(d)) > gap[:, None])
        scales = np.column_stack([np.full(len(bend), 9 * slopes[0] * longest), 3 * slope])
        scales = np.column_stack([scales, slope / bend, jump, 2 * slope * (jump > 0)])
        scaled = terms * scales[:, None]
        weighted = np.swapaxes(scaled / variance[..., None], 1, 2)
        precision = weighted @ scaled + np.eye(5)
        covariance = np.linalg.inv(precision)
        fitted = np.einsum("sij,sj->si", covariance, weighted @ y)
        residuals = y - np.einsum("spi,si->sp", scaled, fitted)
        deviance = (residuals**2 / variance + np.log(variance)).sum(1) + np.square(fitted).sum(1)
        evidence = np.log(odds * bend) - (deviance + np.linalg.slogdet(precision)[1]) / 2
        weights = special.softmax(evidence)
        kept = np.argsort(-weights)[: 1 + np.sum(np.sort(weights)[::-1].cumsum() < 0.999)]
        self._weights = weights[kept] / weights[kept].sum()
        self._bend, self._gap, self._tooth = bend[kept], gap[kept], tooth[kept, None]
        self._fitted = (fitted * scales)[kept]
        self._covariance = (covariance * scales[:, None] * scales[..., None])[kept]
        self._terms, self._residuals = terms[kept], residuals[kept]
        self._own = (rough / variance)[kept] * (self._tooth > 0)  # what is no noise, of a residual

    def _features(self, d: Array, slope: float, longest: float) -> list[tuple[float, ...]]:
        """Prior odds, the SD of a jump, the point before it, and the SD of teeth."""
        if expected := self._points.tooth:  # teeth may be wide, so points can't rule them out
            return [(1 / times, 0, 0, expected * times) for times in (1, 2, 4, 8)]
        features: list[tuple[float, ...]] = [(1, 0, 0, 0)]
        features += [(_TEETH, 0, 0, slope * longest / 2**halvings) for halvings in range(3, 8)]
        for size, jump in [*zip(_SIZES, _SIZES, strict=True), (0.03, 1e-6)]:  # the last is a kink
            # Only a jump near the crossing matters, and a larger one from further away.
            chances = np.diff(np.arctan(d / (longest * size))) / np.pi
            features += [
                (_JUMP * chance, slope * longest * jump, gap, 0)
                for gap, chance in enumerate(chances)
                if chance > 1e-6
            ]
        return features

    def root(self, reach: float) -> Root:
        u = self._points.u
        grid = np.union1d(self._centre + reach * np.r_[-_OUTWARDS, _OUTWARDS], u)
        above, heights = self._chances(grid)

        def first(chance: float, side: int = 1) -> float:
            """Coming from below or, with `side` −1, from above."""
            places, own = (grid, above) if side > 0 else (grid[::-1], 1 - above[::-1])
            if not (at := int(np.argmax(own > chance))):
                return -side * inf if own[0] > chance else side * inf
            return float(np.interp(chance, own[at - 1 : at + 1], places[at - 1 : at + 1]))

        low, high = first(0.025), first(0.025, -1)
        value = sum(np.clip([first(0.35), first(0.35, -1)], grid[0], grid[-1])) / 2
        ends = np.searchsorted(grid, [low, high]).clip(1, len(grid) - 1) - [1, 0]
        slope = np.diff(heights[ends])[0] / np.diff(grid[ends])[0]
        slope = max(slope, self._weights @ self._fitted[:, 1])
        has_teeth = self._weights @ (self._tooth[:, 0] > 0) > 0.5
        return Root(float(value), low, high, float(slope), bool(has_teeth))

    def _chances(self, grid: Array) -> tuple[Array, Array]:
        """That the curve is above 0, and its expected height."""
        points, tooth, own = self._points, self._tooth, self._own
        u, (before, after) = points.u, points.neighbours
        # A whole number's tooth is known from its residual, and fades towards the next number.
        with np.errstate(all="ignore"):
            near = np.minimum(
                (grid - before[:, None]) / (u - before)[:, None],
                (after[:, None] - grid) / (after - u)[:, None],
            )
        near = np.nan_to_num(near, posinf=0).clip(0) * (after > before)[:, None]
        start, stop = u[self._gap, None], u[self._gap + 1, None]
        ramp = ((grid - start) / (stop - start)).clip(0, 1)
        # A jump may be anywhere in its gap, ends included, unless no whole number is in there.
        is_open = (grid >= start) & (grid <= stop) & (after[self._gap, None] < stop - 1e-12)
        shared = near.T @ (own[..., None] * self._terms)
        known = (own * self._residuals) @ near
        rest = (own * self._se**2) @ near**2 + np.square(1.2 * tooth * (1 - near.sum(0)))
        chances = heights = np.zeros_like(ramp)
        for step in (np.where(is_open, 0, ramp), np.where(is_open, 1, ramp)):
            terms = self._terms_at(grid, self._bend, self._gap, step)
            height, terms = (terms @ self._fitted[..., None])[..., 0] + known, terms - shared
            spread = np.sqrt(((terms @ self._covariance) * terms).sum(2).clip(1e-300) + rest)
            chances, heights = chances + special.ndtr(height / spread) / 2, heights + height / 2
        # The line needn't hold beyond a point that is surely on one side.
        doubt = np.where(points.is_sure, 5 * tooth, inf)
        below = np.where((points.y < -doubt) & (u <= self._centre), u, -inf).max(1)[:, None]
        beyond = np.where((points.y > doubt) & (u >= self._centre), u, inf).min(1)[:, None]
        chances = np.where(grid < below, 0, np.where(grid > beyond, 1, chances))
        return self._weights @ chances, self._weights @ heights

    def _terms_at(self, u: Array, bend: Array, gap: Array, step: Array) -> Array:
        """1, d, d², a step and a change of slope. Far away d² straightens, lest it turn back."""
        tried, d = self._points.u, u - self._centre
        size = np.abs(u.clip(tried[0], tried[-1]) - self._centre)
        terms = np.ones((len(bend), len(u), 5))
        terms[..., 1], terms[..., 2] = d, size * np.minimum(size, bend[:, None] / 2)
        terms[..., 3] = step
        terms[..., 4] = step * (u - (tried[gap, None] + tried[gap + 1, None]) / 2)
        return terms
