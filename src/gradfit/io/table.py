"""What `read` returns."""

import numpy as np

from gradfit.io.defaults import default_axes
from gradfit.io.frame import Frame


class Table(Frame):
    """Columns of equal length, with a default x and y. Ask for one by its header, or by its number from 1."""

    @property
    def x(self) -> np.ndarray:
        """The default x: the row number, from 0, if there is only one column."""
        x, _ = default_axes(self)
        return np.arange(len(self), dtype=float) if x is None else self[x]

    @property
    def y(self) -> np.ndarray:
        return self[default_axes(self)[1]]
