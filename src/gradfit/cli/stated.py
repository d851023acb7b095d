"""The options of `gradfit fit` for errors in x and for a covariance matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from gradfit.cli import options
from gradfit.cli.options import DATA, option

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


def with_stated(
    table: Table, chosen: Selection, sigma_x: str | float | None, covariance: str | None, sigma: float | None,
    read: Callable[[Any], Dataset],
) -> Dataset:  # fmt: skip
    """`sigma_x` is a column, or one for all. `read` takes sigma."""
    import numpy as np

    from gradfit.data.units import Quantity
    from gradfit.io.selection import role_values
    from gradfit.problem.stated.intake import with_covariance, with_sigma_x

    if covariance:
        how = options.reading(None, None, None, None, "columns", ["none"])
        matrix = np.asarray(options.read_table(covariance, how))
        matrix = matrix[:, 1:] if matrix.shape[1] == len(matrix) + 1 else matrix  # The rows are numbered.
        # pandas numbers the columns too.
        matrix = matrix[1:] if np.array_equal(matrix[0], range(len(matrix) - 1)) else matrix
        matrix = matrix[chosen.rows][:, chosen.rows] if matrix.shape == (len(table),) * 2 else matrix
        return with_covariance(read, chosen.y, matrix)
    if not isinstance(sigma_x, str):
        return with_sigma_x(read(sigma), sigma_x)
    values = role_values(table, "sigma_x", number := table.number(sigma_x), is_variable=False)
    for row in np.arange(len(table))[chosen.rows][values[chosen.rows] < 0].tolist():
        place = f"{table.row_noun} {table.line(row)}, {table.describe(number)}"
        raise table.error(f"{place} is {values[row]:g}, but sigma_x must be positive, or 0 for an exact x.")
    data = with_sigma_x(read(sigma), Quantity(values[chosen.rows], table.unit(number)))
    notes = (*data.notes, f"sigma_x is {table.describe(number)}.")
    return replace(data, notes=notes, columns={**data.columns, "sigma_x": number})
