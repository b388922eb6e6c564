"""A model's parameters as one flat vector, and its map to an unconstrained scale.

Three forms are used: *named* (as models see it: `theta.rate` is (R, 1), a vector is (R, 1, k)),
*theta* ((R, p), the estimated parameters only) and *u* ((R, p), unconstrained). A half-line maps
by the logarithm, an interval by the logit, and a simplex by the logits of a broken stick, so that
every edge of the space is one coordinate of u going to infinity.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from simstudy.arrays import Array, Named
from simstudy.native.loops import Size, compiled
from simstudy.numerics.domains import Interval, Simplex
from simstudy.numerics.linalg import in_rows, product, transposed

# |u| that stands for an edge: within rounding of an interval's end, and past any units on a line.
INTERVAL_EDGE = 32.0
HALF_LINE_EDGE = 200.0

Derivatives = tuple[Array, Array, Array]  # a value, its gradient and its Hessian


@dataclass(frozen=True)
class Brink:
    """A closed edge that begins early, as the density can't be computed just short of it."""

    name: str
    side: int  # −1 or 1
    begins: float  # the u from which on the parameter counts as on its edge
    stand_in: float  # the u at which the density is then computed


class Space:
    """The parameters in `domains`, with vectors of the given `lengths`, less the `known` ones."""

    def __init__(
        self,
        domains: Mapping[str, Interval],
        lengths: Mapping[str, int],
        known: Mapping[str, float] | None = None,
        brinks: Sequence[Brink] = (),
    ) -> None:
        self.domains, self.lengths, self.known = dict(domains), dict(lengths), dict(known or {})
        self.elements = {key: self._element_names(key) for key in domains}
        self.all_names = [name for names in self.elements.values() for name in names]
        self.names = [name for name in self.all_names if name not in self.known]
        self.free = np.array([self.all_names.index(name) for name in self.names], int)
        self.size = len(self.names)
        self.brinks = {(self.names.index(b.name), b) for b in brinks if b.name in self.names}

        owner = {name: domains[key] for key, names in self.elements.items() for name in names}
        self.low = np.array([owner[name].low for name in self.names], float)
        self.high = np.array([owner[name].high for name in self.names], float)
        self._two_sided = np.isfinite(self.low) & np.isfinite(self.high)
        self.bounded = np.isfinite(self.low) | np.isfinite(self.high)
        self._has_bounds = bool(self.bounded.any())
        self.half_line = self.bounded & ~self._two_sided
        self.edge = np.select(
            [self._two_sided, self.bounded], [INTERVAL_EDGE, HALF_LINE_EDGE], np.inf
        )
        closed = np.array([owner[name].closed for name in self.names], bool)
        self.closed_below, self.closed_above = closed & self.bounded, closed & self._two_sided
        self.closed: list[int] = np.flatnonzero(self.closed_below).tolist()
        # For each estimated element of a simplex: the ones before it, which shorten its stick.
        self._earlier: dict[int, list[int]] = {}
        for key, names in self.elements.items():
            if isinstance(domains[key], Simplex):
                columns = [self.names.index(name) for name in names if name not in self.known]
                self.high[columns] = 1 - sum(self.known.get(name, 0) for name in names)
                self._earlier |= {j: columns[:i] for i, j in enumerate(columns) if i}
        self._firsts = np.array([self._earlier.get(j, [j])[0] for j in range(self.size)], int)

    @property
    def is_coordinatewise(self) -> bool:
        """Whether each parameter is a smooth function of its own u alone."""
        return not (self._earlier or self.brinks)

    def with_brinks(self, brinks: Sequence[Brink]) -> "Space":
        return Space(self.domains, self.lengths, self.known, brinks)

    def holding(self, known: Mapping[str, float]) -> "Space":
        """The same space with more parameters known."""
        brinks = [brink for _, brink in self.brinks]
        return Space(self.domains, self.lengths, self.known | dict(known), brinks)

    def _element_names(self, key: str) -> list[str]:
        if key not in self.lengths:
            return [key]
        domain = self.domains[key]
        count = self.lengths[key] - isinstance(domain, Simplex)
        return [f"{domain.label or key}{index}" for index in range(count)]

    def with_known(self, theta: Array) -> Array:
        """A column for each of `all_names`."""
        if not self.known:
            return theta
        full = np.tile([self.known.get(name, 0.0) for name in self.all_names], (len(theta), 1))
        full[:, self.free] = theta
        return full

    def named(self, theta: Array) -> Named:
        """All parameters, known ones too, shaped to broadcast against (R, n) data."""
        full = self.with_known(theta)
        values, start = {}, 0
        for key, names in self.elements.items():
            block = full[:, start : start + len(names)].copy()
            start += len(names)
            if isinstance(self.domains[key], Simplex):
                rest = np.maximum(1 - block.sum(axis=1, keepdims=True), 0)
                block = np.concatenate([block, rest], axis=1)
            values[key] = block[:, None, :] if key in self.lengths else block
        return Named(**values)

    def single(self, theta: Array) -> Named:
        """One point as samplers see it: plain numbers and 1-D vectors."""
        if not (self.lengths or self.known):
            return Named(**dict(zip(self.elements, np.asarray(theta, float), strict=True)))
        named = vars(self.named(np.asarray(theta, float)[None]))
        return Named(**{key: value[0, 0] for key, value in named.items()})

    def flatten(self, values: Mapping[str, Any], rows: int) -> Array:
        """Theta from a value for each estimated parameter: a number, (R,), (R, 1) or a vector."""
        theta = np.empty((rows, self.size))
        for key, names in self.elements.items():
            if wanted := [(i, name) for i, name in enumerate(names) if name not in self.known]:
                block = np.asarray(values[key], float).reshape(-1, self.lengths.get(key, 1))
                for index, name in wanted:
                    theta[:, self.names.index(name)] = block[:, index]
        return theta

    def _top(self, theta: Array, j: int) -> Any:
        return self.high[j] - sum(theta[:, i] for i in self._earlier.get(j, ()))

    def constrain(self, u: Array) -> Array:
        """Theta from u."""
        u = u.copy() if self.brinks else u
        for j, brink in self.brinks:
            u[(brink.side * (u[:, j] - brink.begins) > 0) & np.isfinite(u[:, j]), j] = (
                brink.stand_in
            )
        return self._mapped(u, 1)[0] if self._has_bounds else u.copy()

    def _mapped(self, u: Array, planes: int = 3) -> Array:
        """(3, R, p): theta, its derivative by its own u, and the second one over that."""
        flat, found = np.ascontiguousarray(u, float).ravel(), np.empty((planes, u.size))
        _map(Size(self.size), flat, self.low, self.high, self._firsts, found)
        return found.reshape(planes, *u.shape)

    def unconstrain(self, theta: Array) -> Array:
        """U from theta. Values on an edge or past it get the edge's u."""
        u = np.array(theta, float)
        with np.errstate(all="ignore"):
            for j in np.flatnonzero(self.bounded).tolist():
                if self._two_sided[j]:
                    width = np.maximum(self._top(theta, j) - self.low[j], 1e-300)
                    u[:, j] = logit(np.clip((theta[:, j] - self.low[j]) / width, 0, 1))
                elif np.isfinite(self.low[j]):
                    u[:, j] = np.log(np.maximum(theta[:, j] - self.low[j], 0))
                else:
                    u[:, j] = np.log(np.maximum(self.high[j] - theta[:, j], 0))
        return self.clip(u)

    def clip(self, u: Array) -> Array:
        """U, held within the values that stand for the edges."""
        if not self._has_bounds:
            return u
        if not self.brinks and np.abs(u).max(initial=0) < INTERVAL_EDGE:
            return u
        u = u.copy()
        for j in np.flatnonzero(self.bounded).tolist():
            u[..., j].clip(-self.edge[j], self.edge[j], out=u[..., j])
        for j, brink in self.brinks:
            u[brink.side * (u[..., j] - brink.begins) > 0, j] = brink.side * self.edge[j]
        return u

    def on_closed_edge(self, u: Array) -> Array:
        """(R, p): which coordinates lie on an edge that belongs to the space."""
        on_edge = np.zeros(u.shape, bool)
        for j in self.closed:
            inwards = np.abs(u[..., j]) if self.closed_above[j] else -u[..., j]
            on_edge[..., j] = inwards >= self.edge[j]
        return on_edge

    def to_open_edge(self, drift: Array) -> Array:
        """(R, p): which coordinates move towards an edge that doesn't belong to the space."""
        is_closed = np.where(drift > 0, self.closed_above, self.closed_below)
        return np.asarray(self.bounded & ~is_closed)

    def computable(self, theta: Array) -> Array:
        """Theta as the density takes it: past a brink, at the value that stands in for the edge."""
        if not self.brinks:
            return theta
        u, theta = self.unconstrain(theta), theta.copy()
        for j, brink in self.brinks:
            past = u[:, j] == brink.side * self.edge[j]
            theta[past, j] = self.constrain(u[past])[:, j]
        return theta

    def snapped(self, u: Array) -> Array:
        """Theta from u, exactly on the closed edges that u stands for."""
        return self.constrain(np.where(self.on_closed_edge(u), np.copysign(np.inf, u), u))

    def jacobian(self, u: Array) -> Array:
        """(R, p, p): the derivative of theta (rows) by u (columns)."""
        jacobian, (theta, slopes, _) = np.zeros((len(u), self.size, self.size)), self._mapped(u)
        jacobian.reshape(len(u), self.size**2)[:, :: self.size + 1] = slopes
        for j, earlier in self._earlier.items():
            for i in earlier:
                jacobian[:, j, i] = -theta[:, j] * expit(u[:, i])
        return jacobian

    def inverse_jacobian(self, u: Array) -> Array:
        """(R, p, p): the derivative of u by theta."""
        jacobian = self.jacobian(u)
        inverse = np.tile(np.eye(self.size), (len(u), 1, 1))
        for j in range(self.size):
            for i in self._earlier.get(j, ()):
                inverse[:, j] -= jacobian[:, j, i, None] * inverse[:, i]
            inverse[:, j] /= jacobian[:, j, j, None]
        return inverse

    def _bending(self, u: Array, gradient_by_u: Array) -> Array:
        """The part of a Hessian by u that comes from the curvature of the map."""
        bending, curvature = np.zeros((len(u), self.size, self.size)), self._mapped(u)[2]
        for j in np.flatnonzero(self.bounded).tolist():
            bending[:, j, j] = gradient_by_u[:, j] * curvature[:, j]
            for i in self._earlier.get(j, ()):
                bending[:, i, j] = bending[:, j, i] = -expit(u[:, i]) * gradient_by_u[:, j]
        return bending

    def by_u(self, function: Callable[[Array], Derivatives], u: Array) -> Derivatives:
        """At u, what a function of theta gives, with its gradient and Hessian turned to u."""
        mapped = self._mapped(u) if self._has_bounds and not self.brinks else None
        value, *by_theta = function(self.constrain(u) if mapped is None else mapped[0])
        return value, *self.derivatives_by_u(u, *by_theta, mapped=mapped)

    def derivatives_by_u(
        self, u: Array, gradient: Array, hessian: Array, *, mapped: Array | None = None
    ) -> tuple[Array, Array]:
        """A function's gradient and Hessian by u, from those by theta."""
        if not self._has_bounds:
            return gradient, hessian
        if not self._earlier:  # the Jacobian is diagonal
            found = np.empty(gradient.shape), np.empty(hessian.shape)
            mapped = self._mapped(u) if mapped is None else mapped
            _chain(Size(self.size), mapped, in_rows(gradient), in_rows(hessian), *found)
            return found
        jacobian = self.jacobian(u)
        by_u = product(gradient[:, None], jacobian)[:, 0]
        return by_u, product(transposed(jacobian), hessian, jacobian) + self._bending(u, by_u)

    def derivatives_by_theta(
        self, u: Array, gradient: Array, hessian: Array
    ) -> tuple[Array, Array]:
        """A function's gradient and Hessian by theta, from those by u."""
        inverse = self.inverse_jacobian(u)
        straight = hessian - self._bending(u, gradient)
        by_theta = product(gradient[:, None], inverse)[:, 0]
        return by_theta, product(transposed(inverse), straight, inverse)


@compiled
def _map(size: int, u: Array, low: Array, high: Array, firsts: Array, out: Array) -> None:
    """On points end to end. The elements from `firsts[j]` up to j have shortened j's stick."""
    theta = np.exp(u, out=out[0])
    for point in range(len(u) // max(size, 1)):
        for j in range(size):
            k = point * size + j
            raised = theta[k]
            if low[j] > -np.inf and high[j] < np.inf:
                width, rest = high[j], 1 / (1 + raised)
                share = raised * rest if raised < 1 else 1 - rest
                for i in range(firsts[j], j):
                    width -= theta[point * size + i]
                part = (width - low[j]) * share
                theta[k], slope, curvature = low[j] + part, part * rest, 1 - 2 * share
            elif low[j] > -np.inf:
                theta[k], slope, curvature = low[j] + raised, raised, 1.0
            elif high[j] < np.inf:
                theta[k], slope, curvature = high[j] - raised, -raised, 1.0
            else:
                theta[k], slope, curvature = u[k], 1.0, 0.0
            if len(out) > 1:
                out[1, k], out[2, k] = slope, curvature


@compiled
def _chain(
    size: int, mapped: Array, gradient: Array, hessian: Array, first: Array, second: Array
) -> None:
    slopes, curvature = mapped[1], mapped[2]
    for r in range(len(gradient)):
        for i in range(size):
            for j in range(size):
                second[r, i, j] = hessian[r, i, j] * (slopes[r, i] * slopes[r, j])
            first[r, i] = gradient[r, i] * slopes[r, i]
            if curvature[r, i] != 0:
                second[r, i, i] += first[r, i] * curvature[r, i]
