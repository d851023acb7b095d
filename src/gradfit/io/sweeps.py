"""Scans that follow each other with nothing between them but a jump of x back to its start."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from gradfit.errors import InputError
from gradfit.io.axes import is_regular, sweep_starts
from gradfit.io.candidates import Candidate
from gradfit.io.frame import LineNumbers
from gradfit.io.table import Table

SHORTEST_SCAN = 50  # Shorter runs through the same x are replicates, which are fitted together.


def with_sweeps_parted(candidates: list[Candidate]) -> list[Candidate]:
    """The candidates, with a lone main one split into its scans if it has several."""
    main = [index for index, candidate in enumerate(candidates) if candidate.is_main]
    if len(main) != 1 or (whole := candidates[main[0]]).rows < 2 * SHORTEST_SCAN:
        return candidates
    try:
        table = whole.load()
    except InputError:
        return candidates  # It is raised again if this table is chosen.
    parts = [
        Candidate(
            f"lines {table.line(start)}–{table.line(stop - 1)}",
            partial(_part, table, start, stop),
            rows=stop - start,
        )
        for start, stop in _scans(table)
    ]
    parts = parts or [whole._replace(load=lambda: table)]
    return candidates[: main[0]] + parts + candidates[main[0] + 1 :]


def _scans(table: Table) -> list[tuple[int, int]]:
    """None are found if a column tells them apart, as it makes the table one for --group and --where."""
    if len(table.columns) < 2 or any(column.values.dtype.kind != "f" for column in table.columns):
        return []
    x = table.columns[0].values
    starts = sweep_starts(x)
    if not starts or starts[0] < SHORTEST_SCAN or not is_regular(x[: starts[0]]):
        return []
    for values in (column.values for column in table.columns[1:]):
        if (values[: starts[0]] == values[0]).all() and (values != values[0]).any():
            return []
    return list(pairwise([0, *starts, len(x)]))


def _part(table: Table, start: int, stop: int) -> Table:
    columns = [
        replace(c, values=c.values[start:stop], written=None if c.written is None else c.written[start:stop])
        for c in table.columns
    ]
    lines = LineNumbers(np.arange(stop - start), np.array([*map(table.line, range(start, stop))]))
    return Table(columns, lines, [*table.notes, "Each run of x is a table; --layout columns joins them."])
