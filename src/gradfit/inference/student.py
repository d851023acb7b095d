"""The half-width of a 95 % interval, in standard errors."""

from functools import lru_cache

import numpy as np

NORMAL_95 = 1.959963984540054
# The logarithm of Student's quantile as a Chebyshev series in 2/freedom - 1, good to nine digits. SciPy's
# function would add a fifth of a second to every command for its import, and is slow along a band.
_SERIES = (
    1.5338741831656e00,
    9.4010800948226e-01,
    7.4148752032393e-02,
    -5.7194750813846e-03,
    -5.0494953068774e-04,
    1.9820947814196e-04,
    -1.0444575412638e-05,
    -4.6933000239557e-06,
    7.6790670264781e-07,
    1.2350156323726e-07,
    -4.7320901641612e-08,
    -3.5893561622924e-09,
    5.1591380945126e-09,
    -1.4413962690085e-09,
    1.5374794770651e-10,
    4.3633463508996e-11,
)


def student_95(dof: np.ndarray | float) -> np.ndarray:
    return np.exp(np.polynomial.chebyshev.chebval(2 / np.maximum(dof, 1) - 1, _SERIES))


@lru_cache(maxsize=256)
def student_95_of(dof: int) -> float:
    return float(student_95(dof))
