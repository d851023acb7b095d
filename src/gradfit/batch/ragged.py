"""A list of curves of different lengths, as a table that is filled up only where it is read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.data.columns import as_array, is_time
from gradfit.data.stack import Rows
from gradfit.data.units import unit_of
from gradfit.errors import InputError

MOST_PADDED_POINTS = 1 << 29  # Each curve takes the time of the longest.


@dataclass(eq=False)
class Ragged:
    values: np.ndarray  # One curve after the other.
    lengths: np.ndarray
    ndim = 2

    def __post_init__(self) -> None:
        self.shape = len(self.lengths), int(self.lengths.max())
        self._firsts = self.lengths.cumsum() - self.lengths

    def __getitem__(self, rows: Rows) -> np.ndarray:
        lengths = self.lengths[rows]
        table = np.full((len(lengths), self.shape[1]), np.nan)
        shifts = np.repeat(self._firsts[rows] - (lengths.cumsum() - lengths), lengths)
        table[np.arange(self.shape[1]) < lengths[:, None]] = self.values[np.arange(shifts.size) + shifts]
        return table


def lengths_of(given: Any) -> np.ndarray | None:
    """Those of a list of curves, if they differ."""
    is_list = type(given) in (list, tuple) and all(
        getattr(row, "ndim", hasattr(row, "__len__")) for row in given
    )
    return np.array(lengths) if is_list and len(set(lengths := list(map(len, given)))) > 1 else None


def flat_values(given: Any, name: str, unit: str | None = None, differences: bool = False) -> np.ndarray:
    """`as_array`, with curves of different lengths joined."""
    if (lengths := lengths_of(given)) is None:
        return as_array(given, name, unit, differences)
    if lengths.max() * lengths.size > MOST_PADDED_POINTS:
        raise InputError(
            f"{lengths.size:,} curves of up to {lengths.max():,} points make too large a table. "
            "Fit the long curves apart from the short ones."
        )
    unit = unit_of(given) if unit is None else unit
    rows = [as_array(row, name, unit, differences) for row in given if len(row)]
    if any(row.ndim != 1 for row in rows):
        raise InputError(f"{name} has rows of different lengths. Give a flat list of curves.")
    if len({is_time(row) and row.dtype.kind for row in rows}) > 1:
        raise InputError(f"{name} holds times in some curves and numbers in others.")
    return np.concatenate(rows)
