"""What counts as rounding when fits are computed again."""

import numpy as np
import pytest

from simstudy.engine.compare import Match, compare_fits
from simstudy.records import Replicates


@pytest.mark.parametrize(
    ("change", "match"), [(1e-6, Match.EQUAL_UP_TO_ROUNDING), (1e-3, Match.DIFFERENT)]
)
def test_a_lone_replicates_limit_is_judged_by_its_standard_error(change, match):
    def fit(high):
        one = np.ones((1, 1))
        return Replicates(np.arange(1), np.zeros(1, np.int8), one, se=one, high=high * one)

    assert compare_fits(fit(3.0), fit(3.0 + change))[0] == match
