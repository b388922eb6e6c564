"""What counts as rounding when fits are computed again."""

import numpy as np
import pytest

from simstudy.engine.compare import Match, compare_fits, compare_theory
from simstudy.records import CellRecord, Estimand, Replicates


@pytest.mark.parametrize(
    ("change", "match"), [(1e-6, Match.EQUAL_UP_TO_ROUNDING), (1e-3, Match.DIFFERENT)]
)
def test_a_lone_replicates_limit_is_judged_by_its_standard_error(change, match):
    def fit(high):
        one = np.ones((1, 1))
        return Replicates(np.arange(1), np.zeros(1, np.int8), one, se=one, high=high * one)

    assert compare_fits(fit(3.0), fit(3.0 + change))[0] == match


@pytest.mark.parametrize(("row", "match"), [(3, Match.EQUAL_UP_TO_ROUNDING), (0, Match.DIFFERENT)])
def test_only_a_flat_likelihoods_estimate_may_move_by_more_than_the_others(row, match):
    def fits(change):
        estimate, se = np.array([[[3.0], [4], [5], [200]], [[1], [1], [1], [5000]]])
        estimate[row] += change
        return Replicates(np.arange(4), np.zeros(4, np.int8), estimate, se=se)

    assert compare_fits(fits(0), fits(1e-3))[0] == match


@pytest.mark.parametrize(
    ("modes", "match"), [(2, Match.EQUAL_UP_TO_ROUNDING), (1, Match.DIFFERENT)]
)
def test_only_one_more_mode_may_put_a_fit_on_another_mode(modes, match):
    def fit(modes, is_other):
        first = np.arange(1), np.zeros(1, np.int8), np.ones((1, 1))
        return Replicates(*first, modes=np.array([modes]), on_other_mode=np.array([is_other]))

    assert compare_fits(fit(1, False), fit(modes, True))[0] == match


@pytest.mark.parametrize(
    ("variance", "mcse", "match"),
    [
        (1.002, 0, Match.EQUAL_UP_TO_ROUNDING),
        (1.01, 0, Match.DIFFERENT),
        (1.002, 1e-3, Match.DIFFERENT),
        (1.002, 9e-4, Match.EQUAL_UP_TO_ROUNDING),
        (1.01, 9e-4, Match.DIFFERENT),
    ],
)
def test_a_simulated_variance_may_differ_by_its_error_from_one_of_another_method(
    variance, mcse, match
):
    def record(*variance):
        return CellRecord({}, [Estimand("rate", 2, *variance)], 10)

    assert compare_theory(record(1, 1e-3), record(variance, mcse))[0] == match
