"""Assemble a table from its layout, with notes on what was used."""

from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

from gradfit.data.files.columns import Converter, join_dates_and_times
from gradfit.data.files.grid import split_lines
from gradfit.data.files.layout import Layout, find_layout
from gradfit.data.files.options import Options
from gradfit.data.files.table import Column, LineNumbers, Table, counted, list_some


@dataclass
class Middle:
    """Rows that were parsed in bulk, and belong before the line at index `seam` of the layout."""

    seam: int = 0
    rows: int = 0
    numbers: dict[int, list[np.ndarray]] = field(default_factory=dict)  # pieces, by column
    cells: dict[int, list[str]] = field(default_factory=dict)

    def line(self, index: int) -> int:
        return index + 1 + (self.rows if index >= self.seam else 0)


def read_text(text: str, options: Options, separator: str | None = None) -> Table:
    return assemble(find_layout(split_lines(text), options, separator), Middle(), options)


def assemble(layout: Layout, middle: Middle, options: Options) -> Table:
    converter = Converter(layout.cells, layout.grid.separator, options)
    cut = bisect_left(layout.rows, middle.seam)
    columns = []
    for index, (cells, heading) in enumerate(zip(layout.cells, layout.headings, strict=True)):
        column = converter.convert(cells[:cut] + middle.cells.get(index, []) + cells[cut:], heading)
        if index in middle.numbers:
            pieces = [column.values[:cut], *middle.numbers.pop(index), column.values[cut:]]
            column.values, column.written = np.concatenate(pieces), None
        columns.append(column)
    lines = LineNumbers(np.array(layout.rows) + 1, cut, middle.rows)
    columns = join_dates_and_times(_without_margins(columns, layout))
    return Table(columns, lines, notes=_notes(layout, middle), broken=len(layout.broken))


def _without_margins(columns: list[Column], layout: Layout) -> list[Column]:
    """Drop the empty columns that a trailing separator or a table's place on a sheet leaves."""
    used = [
        index
        for index, column in enumerate(columns)
        if column.name or any(layout.cells[index]) or not column.is_empty
    ]
    return columns[used[0] : used[-1] + 1]


def _notes(layout: Layout, middle: Middle) -> list[str]:
    notes = []
    if layout.broken:
        lines = list_some("line", layout.broken, middle.line)
        example = layout.grid.lines[layout.broken[0]].strip()[:40]
        count = counted(len(layout.broken), "row")
        notes.append(f"Dropped {count} that did not fit the table's columns ({lines}), such as {example!r}.")
    after = [row for row in range(layout.block.stop, len(layout.grid.lines)) if layout.grid.patterns[row]]
    if after:
        notes.append(
            f"Ignored {counted(len(after), 'line')} below the table, from line {middle.line(after[0])}."
        )
    if layout.others:
        spans = [f"{middle.line(block.start)}–{middle.line(block.stop - 1)}" for block in layout.others[:5]]
        notes.append(f"Other rows of numbers were not used (lines {', '.join(spans)}); see --table N.")
    return notes
