"""Functions that depend on all of x at once: running sums, convolutions, x - x[0], ODEs from the first time.

Such a function must see the same grid whichever points are fitted, and wherever it is asked to predict.
"""

from collections.abc import Callable

import numpy as np

from gradfit.errors import InputError

OfGrid = Callable[
    [np.ndarray], np.ndarray
]  # From x, with a row for each variable, to a value for each point.
SAME_CURVE = 1e-3  # As a share of the curve's range: too little to see, and more than an ODE solver's noise.


def _same(found: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    finite = expected[np.isfinite(expected)]
    margin = tolerance * np.ptp(finite) if finite.size else 0.0
    return np.allclose(found, expected, rtol=1e-12, atol=margin, equal_nan=True)


def is_pointwise(function: OfGrid, x: np.ndarray) -> bool:
    """Whether it gives the same on a few inner points, unevenly spaced, as it gives there among all."""
    rows = np.unique(np.geomspace(1, max(1, x.shape[1] - 2), 12).astype(int))[::2] % x.shape[1]
    try:
        return _same(function(x[:, rows]), function(x)[rows], 1e-12)
    except Exception:  # It answers for all of x, so this only shows that it needs them.
        return False


def whole_grid(function: OfGrid, x: np.ndarray, rows: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The x to call it with where only these rows are fitted, and their places in that.

    `function` gives NaN for what it refuses.
    """
    located, kept = np.isfinite(x).all(axis=0), np.ascontiguousarray(x[:, rows])
    grid, places = np.ascontiguousarray(x[:, located]), located.cumsum()[rows] - 1
    alone, among = function(kept), function(grid)
    if np.isfinite(alone).all() and not np.isfinite(among[places]).all():  # The others are beyond its domain.
        return kept, np.arange(rows.size)
    if not located[: rows[-1]].all() and grid.shape[1] > 3:
        hole = grid.shape[1] // 2
        if not _same(function(np.delete(grid, hole, axis=1)), np.delete(among, hole), SAME_CURVE):
            raise InputError(
                f"x is missing at index {located.argmin()}, and {name} depends on the places of the points. "
                "Fill in that x, and leave y missing."
            )
    return grid, places


def beside_grid(function: OfGrid, grid: np.ndarray, x: np.ndarray, name: str) -> np.ndarray:
    """Its values at x, from one call on x and the fitted grid together. That must not move the curve."""
    n, both = grid.shape[1], np.hstack([grid, x])
    _, first, inverse = np.unique(both, axis=1, return_index=True, return_inverse=True)
    order = np.concatenate([np.arange(n), np.sort(first[first >= n])])
    for sign in (1, -1) if len(grid) == 1 else ():
        if (sign * np.diff(grid[0]) >= 0).all():
            order = order[np.argsort(sign * both[0, order], kind="stable")]
    values = np.empty(both.shape[1])
    try:
        values[order] = function(both[:, order])
    except Exception:  # It takes only so many points, as one does that holds a column of its own.
        if x.shape == grid.shape:
            return function(x)
    else:
        if order.size == n or _same(values[:n], function(grid), SAME_CURVE):
            return values[first[inverse.ravel()[n:]]]
    raise InputError(
        f"{name} depends on the whole of x, so at other x it gives another curve than the fitted one. "
        "Predict at the data's own x, or call the function yourself."
    )
