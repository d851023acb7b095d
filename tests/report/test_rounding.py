import math
from decimal import Decimal

import numpy as np
import pytest

from gradfit.report.rounding import rounded, significant, span, with_margin


@pytest.mark.parametrize(
    ("value", "error", "written"),
    [
        (1.23456, 0.0123, "1.235"),
        (1.5, 0.0996, "1.50"),
        (12345.6, 230, "12350"),
        (-0.0004, 0.13, "0.00"),
        (2.7712e-7, 1.9e-8, "2.77e-7"),
        (9.99e128, 9.99e128, "1.0e129"),
        (6.02214e23, 1.2e20, "6.0221e23"),
        (1700000000.12345, 0.0012, "1700000000.1235"),
        (0.30000000000000004, 1e-18, "0.3"),
        (3.67, 0.0, "3.67"),
        (math.pi, math.inf, "3.14159"),
        (math.nan, 1.0, "undefined"),
    ],
)
def test_values_are_rounded_to_their_errors(value, error, written):
    assert rounded(value, error) == written


def test_rounding_keeps_two_digits_of_the_error_at_any_scale():
    random = np.random.default_rng(0)
    for _ in range(2000):
        error = 10 ** random.uniform(-200, 200)
        value = error * random.normal() * 10 ** random.uniform(-2, 11)
        assert abs(float(rounded(value, error)) - value) <= 0.051 * error
        assert Decimal(rounded(error, error)) == Decimal(f"{error:.1e}")


def test_intervals_may_be_open_or_lopsided():
    assert span((1.0, 2.0), 0.25) == "1.00 to 2.00"
    assert span((1.0, math.inf), 0.25) == "above 1.00"
    assert span((-math.inf, 2.0), 0.25) == "below 2.00"
    assert span((-math.inf, math.inf), math.inf) == "unbounded"
    assert with_margin(1.5, (1.25, 1.75)) == "1.50 ± 0.25"
    assert with_margin(0.0, (0.0, 0.25)) == "0.00 +0.25/-0.00"
    assert with_margin(2.0, (-math.inf, math.inf)) == "2 (unbounded)"
    assert significant(-0.0) == "0"
