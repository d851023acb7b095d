"""Some curves of a batch as a `Stack`: sorted, packed and summarised."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from gradfit.batch.kernels import survey
from gradfit.data.stack import Stack


@lru_cache(maxsize=32)
def _spread(total: int, count: int) -> np.ndarray:
    golden = (np.arange(count) * (np.sqrt(5) - 1) / 2) % 1
    return np.unique(((np.arange(count) + golden) * (total / count)).astype(int))


def evenly(total: int, count: int) -> np.ndarray:
    """Up to `count` rows spread over `total`, in steps that no grid or plate repeats."""
    return np.arange(total) if total <= count else _spread(total, count).copy()


def make_stack(
    rows: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    sigma: np.ndarray | None,
    start: dict[str, np.ndarray],
    fixed: dict[str, np.ndarray],
    sorting: bool,
    is_impossible: Callable[[np.ndarray], Any],
) -> Stack:
    """A curve with an impossible value gets a count of -1."""
    with np.errstate(all="ignore"):
        weights = None if sigma is None else 1 / sigma
        if sorting and not (x[:, 0, 1:] >= x[:, 0, :-1]).all():
            order = np.argsort(x[:, 0], kind="stable")
            x, y, weights = _reordered(x, order), _reordered(y, order), _reordered(weights, order)
        ends = np.stack([np.fmin.reduce(x[:, 0], axis=1), np.fmax.reduce(x[:, 0], axis=1)], axis=1)
        packing = None
        places, counts = (np.arange(y.shape[1])[None] + 0.5) / y.shape[1], np.array([y.shape[1]])
        surveyed = _surveyed(y, weights, counts)
        plain = math.isfinite(surveyed[0].sum() + x.sum() + sum(v.sum() for v in fixed.values()))
        if not plain or (weights is not None and weights.min() <= 0) or np.any(is_impossible(y)):
            x, y, weights, counts, packing, places = _packed(x, y, weights, is_impossible, fixed)
            surveyed = _surveyed(y, weights, counts.clip(0))
    total, rough, stuck = surveyed
    return Stack(rows, x, y, weights, counts, packing, places, ends, total, rough, stuck, start, fixed)


def _surveyed(y: np.ndarray, weights: np.ndarray | None, counts: np.ndarray) -> np.ndarray:
    found = np.empty((3, len(y)))
    survey.run(y, y if weights is None else weights, weights is not None, counts, found)
    return found


def _reordered(table: Any, order: np.ndarray) -> Any:
    if table is None or len(order) == 1:
        return None if table is None else table.take(order[0], axis=-1)
    if table.size == order.shape[1]:  # One row for all, for which this is several times as quick.
        return table.take(order).reshape(len(order), *table.shape[1:])
    return np.ascontiguousarray(np.take_along_axis(table, order[:, None] if table.ndim == 3 else order, -1))


def _packed(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    is_impossible: Callable[[np.ndarray], Any],
    fixed: Mapping[str, np.ndarray],
) -> tuple[Any, ...]:
    """With each curve's missing points moved to the end of its row."""
    located = ~np.isnan(x).any(axis=1)
    present, impossible = located & ~np.isnan(y), np.isinf(y) | np.isinf(x).any(axis=1)
    if weights is not None:
        present &= ~np.isnan(weights)
        impossible |= (weights <= 0) | np.isinf(weights)
    impossible |= is_impossible(y)
    counts = np.where((impossible & present).any(axis=1), -1, present.sum(axis=1))
    for values in fixed.values():
        counts[~np.isfinite(values)] = -1
    places = (located.cumsum(axis=1) - 0.5) / located.sum(axis=1, keepdims=True)
    order = None
    if (present[:, 1:] > present[:, :-1]).any():
        order = np.argsort(~present, axis=1, kind="stable")
        x, y, weights, places = (_reordered(table, order) for table in (x, y, weights, places))
    return x, y, weights, counts, order, places
