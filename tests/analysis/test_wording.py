import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.wording import rounded, with_mcse


@pytest.mark.parametrize(
    ("value", "mcse", "text"),
    [
        (0.94312, 0.0073, "0.943"),
        (0.94312, 0.0021, "0.9431"),
        (-0.00004, 0.004, "0.000"),
        (-1234.5, 70, "−1230"),
        (1.23456e-9, 4e-12, "1.235e-09"),
        (1.23456e9, 4e7, "1.23e+09"),
        (0.5, 0, "0.5"),
        (float("nan"), 1, "–"),
    ],
)
def test_values_are_rounded_to_their_mcse(value, mcse, text):
    assert rounded(value, mcse) == text


@settings(derandomize=True, database=None)
@given(st.floats(-1e6, 1e6), st.floats(1, 10), st.integers(-30, 30))
def test_rounding_costs_a_fraction_of_the_mcse(ratio, leading, exponent):
    mcse = leading * 10.0**exponent
    shown = float(rounded(ratio * mcse, mcse).replace("−", "-"))
    assert abs(shown - ratio * mcse) <= 0.2 * mcse


def test_the_noise_of_a_tolerance_earns_no_digits():
    assert with_mcse(Measured(0.4490887131376, 8e-13)) == "0.4491 (0)"
