"""The maximum of a likelihood that is integrated over a random intercept."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.estimators.base import Fits
from simstudy.estimators.multistart import Maximiser
from simstudy.formulas.clusters import by_cluster_count
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.held import Climb
from simstudy.likelihood.integrated import AWAY, Integrated, with_signed_sd
from simstudy.likelihood.maxima import Ends
from simstudy.likelihood.starts import starts
from simstudy.likelihood.steps import Stepper
from simstudy.models.composed.mixed import SD, Mixed
from simstudy.records import Status

KINDS = ("wald", "profile", "sandwich", "cr0", "cr1", "cr3")
MOST_ITERATIONS = 30  # a climb takes under 10, unless the SD is too large for the quadrature
HELD_STEPS = 3
LEVEL = 1e-9  # a difference in log-likelihood that rounding may make
ONE_CLUSTER = "one cluster can't tell the SD of the clusters"
ALL_ALIKE = (
    "no cluster has responses of both kinds, so the SD of the clusters has no finite estimate"
)


def is_test_of_no_effects(likelihood: Likelihood, name: str, null_value: float | None) -> bool:
    """That null value lies on the edge, where only the likelihood ratio has a known law."""
    return isinstance(likelihood, Integrated) and name == SD and null_value == 0


def refusal_of(estimator: Maximiser, likelihood: Likelihood) -> str | None:
    assert isinstance(likelihood.model, Mixed)
    if list(likelihood.model.effects.parameters) != [SD]:
        return (
            "random slopes are fitted only for the family normal, with no censoring and no formula "
            "for sigma. Fit (1 | group), or give a function as estimator, such as lme4's glmer"
        )
    if not likelihood.regular:
        return (
            "quadrature over a random intercept needs a density that is smooth in its parameters, "
            "on a support that stays put. Give a function as estimator"
        )
    if other := [kind for kind in estimator.listed_kinds() if kind not in KINDS]:
        return f"with this random intercept the kinds are {', '.join(KINDS)}, and not {other[0]}"
    if estimator.information == "expected":
        return "with this random intercept, standard errors come from the observed information"
    return None


def climb_through_zero(
    climb: Climb, likelihood: Likelihood, data: Named, rows: Array, start: Array
) -> Ends:
    """The likelihood is even in the SD. Given a sign, an SD of 0 is a peak like any other."""
    space, j = likelihood.space, likelihood.space.names.index(SD)
    signed = replace(likelihood, space=with_signed_sd(space))
    u = start.copy()
    u[:, j] = np.exp(start[:, j])
    end = climb(signed, data, rows, u)
    end.u[:, j] = np.log(np.abs(end.u[:, j]))
    (zero := end.u.copy())[:, j] = -space.edge[j]
    height = likelihood.objective(data)(rows, zero)
    is_zero = np.abs(height - end.loglik) < LEVEL + 1e-14 * np.abs(height)
    end.u = space.clip(np.where(is_zero[:, None], zero, end.u))
    end.status[is_zero & end.is_peak] = Status.BOUNDARY
    has_failed = np.isin(end.status, (Status.SINGULAR, Status.ITERATION_LIMIT))
    if len(lost := np.flatnonzero(has_failed & (end.u[:, j] < start[:, j] - 1))):
        again = climb(likelihood, data, rows[lost], start[lost])  # by the log of the SD
        better = np.flatnonzero(again.loglik > end.loglik[lost] - LEVEL)
        end.put(lost[better], again.take(better))
    return end


def fit_with_intercept(estimator: Maximiser, likelihood: Integrated, data: Named) -> Fits:
    """Independent rows give the start, the best fit with an SD of 0, and proof of separation."""
    space, count = likelihood.space, shape_of(data)[0]
    plain = _of_independent_rows(estimator, likelihood.conditional, data)
    assert plain.status is not None
    estimate, loglik = np.full((count, space.size), np.nan), np.full(count, np.nan)
    status, iterations = np.full(count, Status.NO_MAXIMUM, np.int8), np.zeros(count, np.int32)
    message = np.full(count, None, object)
    if SD in space.names:  # the quadrature's error would pick a value for it
        is_single = (data.cluster == data.cluster[:, :1]).all(axis=1)
        if not is_single.all():
            message[_is_all_alike(likelihood, data, plain.estimate)] = ALL_ALIKE
        status[is_single], message[is_single] = Status.SINGULAR, ONE_CLUSTER
    if plain.message is not None:
        is_separated = (plain.status == Status.NO_MAXIMUM) & plain.message.astype(bool)
        status[is_separated], message[is_separated] = Status.NO_MAXIMUM, plain.message[is_separated]
    if len(rows := np.flatnonzero(~message.astype(bool))):
        own = take(data, rows)  # even of all rows: see `unchanging`
        end = _climbed(estimator, likelihood, own, plain.estimate[rows], plain.status[rows])
        estimate[rows], loglik[rows] = space.snapped(end.u), end.loglik
        status[rows], iterations[rows] = end.status, end.iterations
    said = message if len(rows) < count else None
    return Fits(estimate, status, loglik=loglik, iterations=iterations, message=said)


def _of_independent_rows(estimator: Maximiser, conditional: Likelihood, data: Named) -> Fits:
    if not conditional.space.size:
        return Fits(np.empty((shape_of(data)[0], 0)), np.zeros(shape_of(data)[0], np.int8))
    return replace(estimator, max_iterations=None).fit(conditional, data)


def _is_all_alike(likelihood: Integrated, data: Named, plain: Array) -> Array:
    """(R,): whether each cluster's rows all become certain as its intercept runs off."""

    def sides(data: Named, theta: Array) -> tuple[Array, Array]:
        return likelihood.model.certainties(data, likelihood.conditional.space.named(theta))

    # Two unlike neighbours in one cluster clear most data sets.
    unlike = (data.cluster[:, 1:] == data.cluster[:, :-1]) & (data.y[:, 1:] != data.y[:, :-1])
    pair = unlike.argmax(axis=1)[:, None] + np.arange(2)
    up, down = sides(
        Named(**{name: np.take_along_axis(a, pair, 1) for name, a in vars(data).items()}), plain
    )
    found = ~unlike.any(axis=1) | up.all(axis=1) | down.all(axis=1)
    if len(rows := np.flatnonzero(found)):
        certain = sides(data := take(data, rows), plain[rows])
        for places, clusters in by_cluster_count(data.cluster):
            up, down = (clusters.sums(~side[places]) == 0 for side in certain)
            found[rows[places]] = (up | down).all(axis=1)
    return np.asarray(found)


def _climbed(
    estimator: Maximiser, likelihood: Integrated, data: Named, plain: Array, ended: Array
) -> Ends:
    conditional, centring = likelihood.conditional, centred(likelihood, data)
    space, rows, size = likelihood.space, np.arange(len(plain)), plain.shape[1]
    data, zero = centring.data, np.full((len(plain), space.size), -space.edge[-1])
    zero[:, :size] = np.nan_to_num(conditional.space.unconstrain(plain))
    start = (zero := centring.inward(zero)).copy()
    if len(lost := np.flatnonzero(ended != Status.CONVERGED)):
        start[lost, :size] = starts(conditional, take(data, lost), 1)[0]
    if SD not in space.names:
        end = estimator.climb(likelihood, data, rows, start)
    else:
        start[:, -1] = np.log(likelihood.off_zero(data, rows, space.constrain(start))[:, -1])
        end = estimator.climb(likelihood, data, rows, start)
        _try_other_maximum(estimator.climb, likelihood, data, end, zero, ended <= Status.BOUNDARY)
    end.u = centring.outward(end.u)
    return end


def _try_other_maximum(
    climb: Climb, likelihood: Integrated, data: Named, end: Ends, zero: Array, is_peak: Array
) -> None:
    """There may be two, of which one has an SD of 0.

    That takes unequal clusters, or a parameter of the family that can explain their spread too.
    """
    is_zero = end.u[:, -1] == zero[:, -1]
    inside, rows = np.flatnonzero(is_peak & ~is_zero), np.flatnonzero(is_zero)
    inside = inside[likelihood.objective(data)(inside, zero[inside]) > end.loglik[inside] + LEVEL]
    moments = likelihood.moments(data, rows, likelihood.space.constrain(end.u[rows]))
    (away := end.u[rows])[:, -1] = np.log(moments.error * np.expm1(AWAY / 2)) / 2
    is_doubtful = moments.are_unequal
    if likelihood.space.bounded[:-1].any() and len(rows):  # which must first give way
        held = Stepper(likelihood, data, held=likelihood.space.size - 1)
        away, is_doubtful = held.after_steps(rows, away, HELD_STEPS).u, np.ones(len(rows), bool)
    start = np.vstack([zero[inside], away[is_doubtful]])
    if len(rows := np.concatenate([inside, rows[is_doubtful]])):
        other = climb(likelihood, data, rows, start)
        better = np.flatnonzero(other.is_peak & (other.loglik > end.loglik[rows] + LEVEL))
        end.put(rows[better], other.take(better))
