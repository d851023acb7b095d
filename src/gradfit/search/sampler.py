"""Random choices for many draws at once. An array has a row for each draw, and a column for each probe."""

import math
from typing import Any

import numpy as np


class Sampler:
    def __init__(self, count: int, rng: np.random.Generator, shares: np.ndarray) -> None:
        """`shares` is the chance of each probe to be where something happens in the data."""
        self.count, self.rng, self.cumulative = count, rng, shares.cumsum()

    def uniform(self, low: float = 0.0, high: float = 1.0) -> np.ndarray:
        return self.rng.uniform(low, high, (self.count, 1))

    def log_uniform(self, low: float, high: float) -> np.ndarray:
        return np.exp(self.uniform(math.log(low), math.log(high)))

    def chance(self, probability: float) -> np.ndarray:
        return self.uniform() < probability

    def anchor(self, values: np.ndarray) -> np.ndarray:
        """The value between a point where something happens in the data and its neighbour, to miss a pole."""
        last = values.shape[1] - 1
        column = np.minimum(self.cumulative.searchsorted(self.uniform()), last)
        here, beside = _at(values, column), _at(values, np.minimum(np.abs(column - 1), last))
        return here + self.uniform(-0.5, 0.5) * np.where(np.isfinite(gap := beside - here), gap, 0.0)

    def typical(self, values: Any) -> Any:
        """One of the finite sizes along a row, other than zero."""
        if np.ndim(values) < 2 or values.shape[1] == 1:
            return values
        sizes = np.abs(values)
        usable = (sizes > 0) & (sizes < np.inf)
        rank = self.uniform() * usable.sum(axis=1, keepdims=True)
        return _at(np.sort(np.where(usable, sizes, np.inf)), rank.astype(int))

    def measured(self, values: Any, measure: str) -> Any:
        """What an aim's size refers to, for each row."""
        if np.ndim(values) < 2 or values.shape[1] == 1 or measure == "value":
            return values
        finite = np.where(np.isfinite(values), values, np.nan)
        if measure == "change":
            return np.where(self.chance(0.5), values, values - self.anchor(values))
        if measure == "top":
            return np.fmax.reduce(np.abs(finite), axis=1, keepdims=True)
        return np.fmax.reduce(finite, axis=1, keepdims=True) - np.fmin.reduce(finite, axis=1, keepdims=True)


def _at(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return values[np.arange(len(values))[:, None], columns]
