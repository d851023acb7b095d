"""The options of `gradfit fit` for errors in x and for a covariance matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from gradfit.cli import options
from gradfit.cli.options import DATA, option
from gradfit.errors import InputError

if TYPE_CHECKING:
    from gradfit.data.points import Dataset
    from gradfit.io import Table
    from gradfit.io.selection import Selection

SigmaX = Annotated[
    str | None, option("--sigma-x", "COL", DATA, "The standard deviation of each x, or of all.")
]
Covariance = Annotated[
    str | None, option("--covariance", "FILE", DATA, "Instead of --sigma: y's n by n matrix.")
]


class Stated(NamedTuple):
    sigma_x: str | float | None  # A column, or one for all.
    covariance: str | None

    def dataset(self, table: Table, chosen: Selection, sigma: Any, read: Callable[[Any], Dataset]) -> Dataset:
        """`read` takes sigma."""
        import numpy as np

        from gradfit.data.units import Quantity
        from gradfit.io.selection import role_values
        from gradfit.problem.stated.intake import with_covariance, with_sigma_x

        if self.covariance:
            cells = options.read_table(
                self.covariance, options.reading(None, None, None, None, "columns", ["none"])
            )
            matrix = np.asarray(cells)
            matrix = matrix[:, 1:] if matrix.shape[1] == len(matrix) + 1 else matrix  # The rows are numbered.
            matrix = matrix[chosen.rows][:, chosen.rows] if matrix.shape == (len(table),) * 2 else matrix
            return with_covariance(read, chosen.y, matrix)
        if not isinstance(self.sigma_x, str):
            return with_sigma_x(read(sigma), self.sigma_x)
        values = role_values(table, "sigma_x", number := table.number(self.sigma_x), is_variable=False)
        if (wrong := np.flatnonzero(values < 0)).size and (
            used := np.intersect1d(wrong, np.arange(len(table))[chosen.rows])
        ).size:
            place = f"{table.row_noun} {table.line(int(used[0]))}, {table.describe(number)}"
            raise table.error(
                f"{place} is {values[used[0]]:g}, but sigma_x must be positive, or 0 for an exact x."
            )
        data = with_sigma_x(read(sigma), Quantity(values[chosen.rows], table.unit(number)))
        notes = (*data.notes, f"sigma_x is {table.describe(number)}.")
        return replace(data, notes=notes, columns={**data.columns, "sigma_x": number})

    def check(self, ys: list[str], sigma: str | None) -> None:
        if len(ys) > 1 or (self.covariance and (sigma or self.sigma_x is not None)):
            raise InputError(
                "--sigma-x and --covariance need one --y, and the matrix takes the place of both sigmas."
            )
