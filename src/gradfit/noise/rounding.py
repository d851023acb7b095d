"""Readings in steps coarser than their noise.

The error is then a sawtooth in the true value, so points at one level share it. For a curve that could lie
anywhere between the steps, each harmonic of the sawtooth is a wave of unknown phase.
"""

import math
from typing import NamedTuple

import numpy as np

from gradfit.noise.series import Series

FEWEST_LEVELS = 4  # Fewer are states, such as on and off.
OFF_GRID = 0.02  # Of a step: what printing the readings to few digits may add.
# The residuals' variance over that of rounding alone. Above, noise blurs the steps; below, there are none.
LEAST_RATIO, MOST_RATIO = 0.02, 1.6
_HARMONICS = np.arange(1, 5)[:, None]


class Rounding(NamedTuple):
    step: float
    waves: np.ndarray  # A row for each independent disturbance of variance 1, weighted as the residuals are.
    white: np.ndarray  # The variance that is left at each entry.


def find_rounding(series: Series) -> Rounding | None:
    y = series.readings
    if series.likelihood.models_variance or not series.problem.has_plain_noise or not (y[1:] == y[:-1]).any():
        return None
    if (gaps := np.diff(np.unique(y))).size + 1 < FEWEST_LEVELS:
        return None
    step, weights = float(gaps.min()), series.points.weigh(np.ones(len(series)))
    squares = (series.residuals**2 + series.scatter) * series.sizes / weights**2
    ratio = 12 * squares.sum() / series.dof.sum() / step**2
    if not LEAST_RATIO < ratio < MOST_RATIO or np.abs(gaps / step - np.rint(gaps / step)).max() > OFF_GRID:
        return None
    blur = max(ratio - 1, 0.0) / 12  # The variance of the noise before rounding, in steps squared.
    sizes = np.exp(-2 * (math.pi * _HARMONICS) ** 2 * blur) / (math.sqrt(2) * math.pi * _HARMONICS)
    waves = sizes * np.exp(2j * math.pi / step * _HARMONICS * series.fitted) * (step * weights)
    white = (1 / 12 + blur - (sizes**2).sum()) * (step * weights) ** 2 / series.sizes
    return Rounding(step, np.vstack([waves.real, waves.imag]), white)
