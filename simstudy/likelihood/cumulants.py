"""The joint cumulants of a log-likelihood's derivatives, and the corrections made of them.

With U the score, H the Hessian and G the inverse of the information, all rest on K = E(U⊗U⊗U) and
B = E(H⊗U). Bartlett's identities spare them every higher derivative.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.likelihood.centring import Centring, centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import estimand_values
from simstudy.likelihood.nodes import Expectations, Nodes, split_terms, summed_by_theta
from simstudy.numerics.linalg import diagonal, dot, eigen, inverse, product, transposed

CACHED_TERMS = 1 << 15


@dataclass(frozen=True)
class Cumulants:
    """Each of N observations' own, by its m predictors."""

    design: Array  # (R, m, p, N)
    variances: Array  # (R, m, m, N)
    skews: Array  # (R, m, m, m, N): K
    mixed: Array | float  # (R, m, m, m, N): B, with the score's index last

    @classmethod
    def on(cls, nodes: Nodes) -> "Cumulants":
        slopes, bends = nodes.terms.by
        count, m, size, width = slopes.shape
        skews, mixed = (
            nodes.mean(pairs.reshape(count, m * m, size, width), slopes).reshape(count, m, m, m, -1)
            for pairs in (slopes[:, :, None] * slopes[:, None], bends)
        )
        return cls(nodes.design, nodes.variances, skews, mixed)

    @cached_property
    def information(self) -> Array:
        """(R, p, p)"""
        return summed_by_theta(self.variances, self.design, self.design)

    @cached_property
    def covariance(self) -> Array:
        """(R, p, p): G, or NaN where the information is singular."""
        covariance, pivot = inverse(self.information)
        covariance[pivot == 0] = np.nan
        return covariance

    def of_predictors(self, covariance: Array) -> Array:
        """(R, m, m, N): the covariance of each observation's predictors."""
        carried = product(covariance[:, None], self.design)
        return np.asarray(np.einsum("rajn,rbjn->rabn", carried, self.design))

    @cached_property
    def own_covariances(self) -> Array:
        return self.of_predictors(self.covariance)

    def adjustment(self, covariances: Array | None = None) -> Array:
        """(R, p): what Firth adds to the score. The bias of the maximum is −G times this."""
        covariances = self.own_covariances if covariances is None else covariances
        halves = np.einsum("rabn,rabcn->rcn", covariances, self.skews + self.mixed) / 2
        return np.asarray(np.vecdot(self.design, halves[:, :, None]).sum(axis=1))

    def bias(self) -> Array:
        """(R, p): Cox and Snell's."""
        return -dot(self.covariance, self.adjustment()[:, None])

    def mean_less_median(self, contrasts: Array) -> Array:
        """(R, k): for the estimates of these (R, k, p) linear functions of the parameters."""
        columns = product(contrasts, self.covariance)
        along = product(columns[:, None], self.design)
        weights = self.skews / 3 + self.mixed / 2
        twice = np.einsum("rabcn,rckn->rabkn", weights, along)
        cubes = np.einsum("rabkn,rakn,rbkn->rkn", twice, along, along).sum(axis=2)
        return np.asarray(-cubes / dot(columns, contrasts))

    def by_theta(self, tensors: Array) -> Array:
        """(R, p, p, p): the sum over observations of their (R, m, m, m, N)."""
        design = self.design
        pairs = np.einsum("rabcn,rbjn->racjn", tensors, design)
        pairs = np.einsum("racjn,rain->rcijn", pairs, design)
        return np.asarray(product(pairs, transposed(design)[:, :, None]).sum(axis=1))


def cumulants_at(
    expectations: Expectations,
    function: Callable[[Cumulants, Array], Array],
    rows: Array,
    theta: Array,
    width: int,
) -> Array:
    """As `Expectations.of`. Where the Hessian is not random, the data's own derivatives will do."""
    likelihood, outcomes = expectations.likelihood, expectations.outcomes
    if not outcomes.canonical:
        return expectations.of(
            lambda nodes, some: function(Cumulants.on(nodes), some), rows, theta, width
        )
    n, found = shape_of(expectations.data)[1], np.empty((len(rows), width))
    step = max(1, CACHED_TERMS // n)
    for start in range(0, len(rows), step):
        some = np.arange(start, min(start + step, len(rows)))
        data = take(expectations.data, rows[some])
        terms = split_terms(likelihood, data, theta[some], 3, (1, n))
        assert terms.design is not None
        own = Cumulants(terms.design, -terms.by[1][..., 0, :], -terms.by[2][..., 0, :], 0.0)
        found[some] = function(own, some).reshape(len(some), width)
    return found


def expected_information(
    expectations: Expectations, rows: Array, theta: Array, unused: Array | bool = False
) -> Array:
    """(R, p, p) of whole data sets, given their covariates. `unused` (R, p) entries may be off."""
    likelihood, data, size = expectations.likelihood, expectations.data, theta.shape[1]
    if expectations.outcomes.canonical:
        return -likelihood.provider(data).hessian(data, theta, rows)[2]
    if likelihood.offers("information") and not expectations.outcomes.covariates:
        return shape_of(data)[1] * likelihood.information(theta)
    found = expectations.of(lambda nodes, _: nodes.information, rows, theta, size**2, unused)
    return found.reshape(-1, size, size)


def second_order_bias(likelihood: Likelihood, data: Named, theta: Array) -> Array:
    """(R, q): the bias of order 1/n in the MLE of each reported quantity."""
    size = likelihood.space.size

    def wanted(cumulants: Cumulants, _: Array) -> Array:
        return np.concatenate([cumulants.bias()[:, None], cumulants.covariance], axis=1)

    centring = centred(likelihood, data)
    expectations, rows = Expectations(likelihood, centring.data), np.arange(len(theta))
    found = cumulants_at(expectations, wanted, rows, centring.inward(theta), size * (size + 1))
    found = found.reshape(-1, size + 1, size)
    return reported_bias(likelihood, centring, theta, found[:, 0], found[:, 1:])


def reported_bias(
    likelihood: Likelihood, centring: Centring, theta: Array, bias: Array, covariance: Array
) -> Array:
    """(R, q), from the bias and covariance of the centred parameters."""
    bias = centring.outward(bias)
    if not likelihood.model.offers("derived"):
        return bias
    back = centring.by_centred(np.tile(np.eye(theta.shape[1]), (len(theta), 1, 1)))
    return np.hstack([bias, _derived_bias(likelihood, theta, bias, back, covariance)])


def _derived_bias(
    likelihood: Likelihood, theta: Array, bias: Array, back: Array, covariance: Array
) -> Array:
    """Slope·bias + ½ trace(G·curvature), by differences. NaN at a kink."""
    space, sd = likelihood.space, np.sqrt(diagonal(covariance))
    sizes, axes = eigen(covariance / (sd[:, :, None] * sd[:, None]))
    moves = transposed(product(back, axes * sd[:, :, None] * np.sqrt(sizes)[:, None]))
    room = np.minimum(theta - space.low, space.high - theta)
    reach = np.maximum(np.abs(moves).max(axis=1), np.abs(bias))
    share = 0.01 * np.minimum((room / reach).min(axis=1, keepdims=True), 1)

    def values(move: Array) -> Array:
        return estimand_values(likelihood, theta + move)[:, space.size :]

    def with_steps(share: Array) -> tuple[Array, Array]:
        pairs = [(values(share * move), values(-share * move)) for move in moves.swapaxes(0, 1)]
        bend = sum(up + down - 2 * middle for up, down in pairs) / (2 * share**2)
        spread = sum(np.abs(up - down) for up, down in pairs) / (2 * share)
        return (values(share * bias) - values(-share * bias)) / (2 * share) + bend, spread

    middle = values(0 * theta)
    (fine, spread), (coarse, _) = with_steps(share), with_steps(2 * share)
    is_smooth = np.abs(fine - coarse) <= 0.01 * (spread + np.abs(fine))
    return np.where(is_smooth, (4 * fine - coarse) / 3, np.nan)


def bartlett_factor(nodes: Nodes, contrasts: Array) -> Array:
    """(R, H): the likelihood ratio's mean over its degrees of freedom, to order 1/n.

    Each of H hypotheses fixes k linear functions of the parameters: `contrasts` is (R, H, k, p).
    """
    cumulants, (slopes, bends) = Cumulants.on(nodes), nodes.terms.by
    assert not isinstance(cumulants.mixed, float)
    skews, mixed = cumulants.by_theta(cumulants.skews), cumulants.by_theta(cumulants.mixed)
    count, m, size, width = slopes.shape
    squares = (slopes[:, :, None] * slopes[:, None] + bends).reshape(count, m * m, size, width)
    bends = bends.reshape(squares.shape)
    # E(H_ac H_bd)/2 − E((UU + H)_ab (UU + H)_cd)/4
    quartic = nodes.mean(bends, bends).reshape(count, m, m, m, m, -1).swapaxes(2, 3) / 2
    quartic = quartic.reshape(count, m * m, m * m, -1) - nodes.mean(squares, squares) / 4

    def excess(covariance: Array) -> Array:
        """E(w) less its degrees of freedom, for a simple hypothesis on these directions."""

        def squared(tensor: Array) -> Array:
            raised = tensor
            for _ in range(3):
                raised = np.moveaxis(product(raised, covariance[:, None]), 3, 1)
            return np.asarray((raised * tensor).reshape(count, -1).sum(axis=1))

        own = cumulants.of_predictors(covariance)
        trace, flat = cumulants.adjustment(own), own.reshape(count, m * m, -1)
        local = (flat[:, :, None] * quartic * flat[:, None]).reshape(count, -1).sum(axis=1)
        square = dot(trace, dot(covariance, trace[:, None]))
        return np.asarray(local + squared(skews) / 6 - squared(mixed) / 2 + square)

    whole, factors = cumulants.covariance, []
    of_all = excess(whole)
    for tested in contrasts.swapaxes(0, 1):
        columns = product(tested, whole)
        precision = inverse(product(columns, transposed(tested)))[0]
        nuisance = whole - product(transposed(columns), precision, columns)
        factors.append(1 + (of_all - excess(nuisance)) / tested.shape[1])
    return np.column_stack(factors)
