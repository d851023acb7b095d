"""Scans that follow each other with nothing between them but a jump of x back to its start."""

from dataclasses import replace
from itertools import pairwise

from gradfit.errors import InputError
from gradfit.io.axes import is_regular, sweep_starts
from gradfit.io.candidates import Candidate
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
    parts = [_scan(table, *span) for span in _scans(table)] or [whole._replace(load=lambda: table)]
    return candidates[: main[0]] + parts + candidates[main[0] + 1 :]


def _scans(table: Table) -> list[tuple[int, int]]:
    """None are found if a column tells them apart, as it makes the table one for --group and --where."""
    if len(table.columns) < 2 or any(not column.is_numeric for column in table.columns):
        return []
    x = table.columns[0].values
    starts = sweep_starts(x)
    if not starts or starts[0] < SHORTEST_SCAN or not is_regular(x[: starts[0]]):
        return []
    for values in (column.values for column in table.columns[1:]):
        if (values[: starts[0]] == values[0]).all() and (values != values[0]).any():
            return []
    return list(pairwise([0, *starts, len(x)]))


def _scan(table: Table, start: int, stop: int) -> Candidate:
    def load() -> Table:
        rows, note = slice(start, stop), "Each run of x is a table; --layout columns joins them."
        columns = [
            replace(own, values=own.values[rows], written=None if own.written is None else own.written[rows])
            for own in table.columns
        ]
        return Table(columns, list(map(table.line, range(start, stop))), [*table.notes, note])

    return Candidate(f"lines {table.line(start)}–{table.line(stop - 1)}", load, rows=stop - start)
