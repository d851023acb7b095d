"""A layout to a table, with notes on what was used."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gradfit.io.blocks import Block
from gradfit.io.bulk import Rows
from gradfit.io.codes import drop_codes
from gradfit.io.columns import Converter, join_dates_and_times
from gradfit.io.frame import counted, misfits
from gradfit.io.layout import Layout
from gradfit.io.options import Options
from gradfit.io.sideways import sideways
from gradfit.io.table import Table
from gradfit.io.wrapped import unwrapped

LINES_OF_REMARKS = 300  # Above a table. They are searched for a code that they declare.


@dataclass(frozen=True)
class LineNumbers:
    """The line of each of some rows. Every other row is on the line after that of the row before it."""

    rows: np.ndarray
    lines: np.ndarray

    def __getitem__(self, row: int) -> int:
        known = self.rows.searchsorted(row, side="right") - 1
        return self.lines[known] + row - self.rows[known]


def assemble(layout: Layout, options: Options, others: list[Block], parsed: dict[int, Rows]) -> Table:
    """The table of the layout's rows, and of the `parsed` rows that follow some of them."""
    grid, block = layout.grid, layout.block
    if not parsed and (by_rows := sideways(layout, options)):
        table = by_rows.table()
    else:
        table = _upright(layout, options, parsed)
        if curve := unwrapped(table, layout, options):
            table = curve
            block.stop += table.line(-1) >= grid.numbers[block.stop]  # Its last line may be short.
    table.broken = len(layout.broken)
    table.notes += _notes(layout, others)
    drop_codes(table.columns, options, grid.lines[max(0, block.start - LINES_OF_REMARKS) : block.start])
    return table


def _upright(layout: Layout, options: Options, parsed: dict[int, Rows]) -> Table:
    cuts = (np.searchsorted(layout.rows, list(parsed)) + 1).tolist()
    counts = np.ones(len(layout.rows), dtype=int)
    counts[[cut - 1 for cut in cuts]] += np.array([len(rows[0]) for rows in parsed.values()], dtype=int)
    lines = LineNumbers(np.cumsum(counts) - counts, layout.grid.numbers[layout.rows])
    patterns = set(layout.grid.patterns[layout.block.start : layout.block.stop])
    kinds = patterns.pop() if len(patterns) == 1 and not parsed else ""
    # Parsed text joins the other cells now. Parsed numbers are taken out in turn, so that each is soon freed.
    cells = layout.cells.copy()
    for index, own in enumerate(next(iter(parsed.values()), [])):
        if isinstance(own, list):
            cells[index] = list(chain(*_spliced(cells[index], cuts, ([r[index]] for r in parsed.values()))))
    columns = Converter(cells, layout.grid.separator, options).convert(layout.headings, kinds)
    for column in columns if parsed else ():
        between = [rows.pop(0) for rows in parsed.values()]
        if isinstance(between[0], list):
            continue
        if column.written is not None:
            words = np.where(np.isnan(column.values), column.written, "")
            column.written = np.zeros(counts.sum(), dtype=words.dtype)
            column.written[lines.rows] = words
        # Polars holds each in several chunks, which are copied only once this way.
        chunks = ([chunk.to_numpy() for chunk in series.get_chunks()] for series in between)
        column.values = np.concatenate(list(_spliced(column.values, cuts, chunks)))
    # A trailing separator, or a table's place on a sheet, leaves empty columns beside it.
    used = [k for k, own in enumerate(columns) if own.name or any(cells[k]) or (parsed and not own.is_empty)]
    return Table(join_dates_and_times(columns[used[0] : used[-1] + 1] if used else columns), lines)


def _spliced(own: Any, cuts: list[int], between: Iterable[list[Any]]) -> Iterator[Any]:
    for (start, stop), pieces in zip(pairwise([0, *cuts, None]), [*between, []], strict=True):
        yield from (own[start:stop], *pieces)


def _notes(layout: Layout, others: list[Block]) -> list[str]:
    grid, notes = layout.grid, []
    if layout.broken:
        example = grid.lines[layout.broken[0]].strip()[:40]
        notes.append(f"{misfits(grid.numbers[layout.broken])}, such as {example!r}.")
    stop = layout.block.stop
    if stop < len(grid.lines) and (after := grid.filled[grid.filled.searchsorted(stop) :]).size:
        count = counted(int((grid.numbers[after + 1] - grid.numbers[after]).sum()), "line")
        notes.append(f"Ignored {count} below the table, from line {grid.numbers[after[0]]}.")
    if others:
        spans = ", ".join(grid.span(block.start, block.stop) for block in others)
        notes.append(f"Other rows of numbers were not used (lines {spans}); see --table N.")
    return notes
