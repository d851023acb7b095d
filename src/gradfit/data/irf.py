"""An instrument's measured response. It leaves the data and becomes a constant of the model, which is then
a function of x alone."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradfit.data.columns import as_array, named_columns
from gradfit.errors import InputError
from gradfit.lazy import lazy

OFF_GRID = 0.05  # In channels. Files round their x by about so much.
MARGIN = 3  # Empty channels on either side, so that a cubic through four of them finds nothing there.


@dataclass(frozen=True)
class Irf:
    name: str
    start: float
    step: float
    counts: bytes = field(repr=False)  # As bytes, equal responses make one graph, which is compiled once.

    @classmethod
    def of(cls, name: str, x_name: str, x: Any, counts: Any) -> "Irf":
        """From rows in any order. A channel may recur, as it does among several curves."""
        x, counts = (np.ravel(array) for array in np.broadcast_arrays(x, counts))
        if (missing := np.isfinite(x) & ~np.isfinite(counts)).any():
            raise InputError(
                f"{name} is missing at index {missing.argmax()}. Set it to 0 where it was not measured."
            )
        x, counts = x[np.isfinite(x)], counts[np.isfinite(x)].astype(float)
        grid, first, channel = np.unique(x.astype(float), return_index=True, return_inverse=True)
        if grid.size < 2 or not counts.sum() > 0:
            raise InputError(f"The response {name} needs at least two channels and a positive sum.")
        step, gaps = float(grid[-1] - grid[0]) / (grid.size - 1), np.diff(grid)
        if np.abs((grid - grid[0]) / step - np.arange(grid.size)).max() > OFF_GRID:
            raise InputError(
                f"convolve needs evenly spaced {x_name}, but its steps are uneven, from {gaps.min():.4g} to "
                f"{gaps.max():.4g}. Give every channel, and leave points out with exclude or a missing y."
            )
        if (counts != counts[first][channel]).any():
            raise InputError(
                f"The response {name} has different values at the same {x_name}. "
                "Fit together only curves that have the same response."
            )
        return cls(name, float(grid[0]), step, counts[first].tobytes())

    @property
    def values(self) -> np.ndarray:
        return np.frombuffer(self.counts)

    @lazy
    def table(self) -> np.ndarray:
        """With its margins, an even length and a sum of 1."""
        return np.pad(self.values / self.values.sum(), (MARGIN, MARGIN + self.values.size % 2))

    def channel(self, x: Any) -> Any:
        """The place of x in `table`."""
        return (x - self.start) / self.step + MARGIN

    def check_same(self, x_name: str, x: Any) -> None:
        """A prediction needs no response, but another one must not be passed over in silence."""
        if {self.name, x_name} <= (columns := named_columns(x) or {}).keys():
            given, at = (as_array(columns[name], name) for name in (self.name, x_name))
            own = self.values.sum() * np.interp(self.channel(at), np.arange(self.table.size), self.table)
            if np.shape(given) == own.shape and (np.abs(given - own) > OFF_GRID * self.values.max()).any():
                raise InputError(
                    f"{self.name} is not the response that was fitted, which is part of the model. "
                    f"Predict from {x_name} alone, or fit with the other response and fixed values."
                )


def take_irfs(columns: dict[str, Any], names: Collection[str]) -> tuple[Irf, ...]:
    """Out of the variables, which still have all of their rows."""
    x, *others = columns
    if x in names:
        raise InputError(
            f"convolve needs the time before the response, under the formula's name, as in "
            f"{{'x': time, {x!r}: {x}}}."
        )
    return tuple(Irf.of(name, x, columns[x][:], columns.pop(name)[:]) for name in others if name in names)
