"""A few seconds of what `python tests/fuzzing.py SECONDS` does at length."""

import pytest
from fuzzing import outcome, try_file, try_formula


@pytest.mark.parametrize("attempt", [try_file, try_formula])
def test_generated_input_is_taken_or_refused_in_good_time(attempt):
    assert {outcome(attempt, seed) for seed in range(600)} == {True, False}
