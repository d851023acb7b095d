"""The points of several curves, side by side, in the form that kernels take."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from gradfit.data.points import Points
from gradfit.lazy import lazy

Rows = np.ndarray | slice


@dataclass(eq=False)
class Stack:
    """`Points` with a leading curve axis.

    Each array has a row for each curve or one row for all. A curve's points fill the start of its row.
    """

    rows: np.ndarray  # The curves' numbers in their batch.
    x: np.ndarray  # Curves, variables, points.
    y: np.ndarray
    weights: np.ndarray | None
    counts: np.ndarray
    order: np.ndarray | None  # Where each entry stood before the missing ones were moved to the end.
    places: np.ndarray  # How far along its curve each point is, from 0 to 1.
    ends: np.ndarray  # The least and the greatest value of the first variable.
    total_ss: np.ndarray  # The cost of a constant.
    roughness: np.ndarray  # The noise variance as the data alone show it; too high where features are sharp.
    # 1 where readings may be at a detector's upper limit, else -1 for a lower, else 0.
    stuck_side: np.ndarray
    start: dict[str, np.ndarray] = field(default_factory=dict)  # What the user gave for each curve.
    fixed: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Rows) -> "Stack":
        def part(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: part(column) for name, column in value.items()}
            if value is None or len(value) != len(self.rows):
                return value
            return np.ascontiguousarray(value[rows])

        return Stack(*(part(getattr(self, name)) for name in _FIELDS))

    def has(self, count: int) -> np.ndarray:
        """Which curves have so many points."""
        return np.broadcast_to(self.counts >= count, len(self))

    @lazy
    def present(self) -> Any:
        """Which entries of y are points. True stands for all."""
        n = self.y.shape[1]
        if self.counts.min(initial=n) == n:
            return True
        return np.broadcast_to(np.arange(n) < self.counts[:, None], self.y.shape)

    @property
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        return self.ends[:, 0], self.ends[:, 1]

    def weigh(self, values: np.ndarray) -> np.ndarray:
        """In units of sigma where there is one, and 0 beyond a curve's points."""
        values = values if self.weights is None else values * self.weights
        return values if self.present is True else np.where(self.present, values, 0.0)

    @lazy
    def power(self) -> np.ndarray:
        weighted = self.weigh(self.y)
        return np.vecdot(weighted, weighted)

    @property
    def clarity(self) -> np.ndarray:
        """Each curve's ratio of signal to noise, in variances."""
        return np.nan_to_num(self.total_ss / self.counts / self.roughness)

    def points(self, row: int, with_source: bool = False) -> Points:
        """One curve. Its source is all of its x in the given order, whether y is known there or not."""
        x, count = own(self.x, row), own(self.counts, row)
        weights = None if self.weights is None else own(self.weights, row)[:count].copy()
        points = Points(x[:, :count].copy(), self.y[row, :count].copy(), weights)
        if with_source:
            order = np.arange(x.shape[1]) if self.order is None else own(self.order, row)
            given = x[:, np.argsort(order)]
            located = ~np.isnan(given).any(axis=0)
            whole = points.x if count == located.sum() else np.ascontiguousarray(given[:, located])
            points.source = whole, located.cumsum()[order[:count]] - 1
        return points


_FIELDS = [own.name for own in fields(Stack)]
_NONE = np.empty(0)
NO_CURVES = Stack(
    *(np.empty(0, int), np.empty((0, 1, 1)), np.empty((0, 1)), None, np.empty(0, int), None),
    *(np.empty((0, 1)), np.empty((0, 2)), _NONE, _NONE, _NONE),
)


def own(table: np.ndarray, row: int) -> Any:
    return table[row if len(table) > 1 else 0]
