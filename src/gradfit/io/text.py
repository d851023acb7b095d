"""Text to a table: line by line or, for a large file, with its plain rows parsed in bulk."""

import os
from typing import IO

import numpy as np

from gradfit.errors import InputError
from gradfit.forks import polars_is_safe
from gradfit.io.assembly import assemble
from gradfit.io.bulk import Dialect, Rows, read_ends, skim
from gradfit.io.columns import Converter, holds_numbers
from gradfit.io.layout import Layout, find_layout
from gradfit.io.lines import lines_of, with_plain_lines
from gradfit.io.options import Options
from gradfit.io.source import PastLimit
from gradfit.io.table import Table

SMALLEST_IN_BULK = 1 << 20  # Below this, importing Polars costs more than it saves.


def read_text(stream: IO[bytes], options: Options, separator: str | None = None) -> Table:
    with with_plain_lines(stream) as stream:
        size = stream.seek(0, os.SEEK_END)
        if size >= SMALLEST_IN_BULK and (table := _read_in_bulk(stream, size, options, separator)):
            return table
        stream.seek(0)
        return assemble(find_layout(lines_of(stream.read()), options, separator), options, {})


def _read_in_bulk(stream: IO[bytes], size: int, options: Options, separator: str | None) -> Table | None:
    """The table, or None if the file's two ends do not show what its rows look like."""
    head, tail = read_ends(stream, size)
    lines, last_lines = lines_of(head), lines_of(tail)
    try:
        ends = find_layout(lines + last_lines, options, separator, any_table=True)
    except PastLimit:
        raise
    except InputError:
        return None  # The ends alone may be ambiguous where the whole is not.
    dialect = _dialect(ends, options)
    if not dialect or not polars_is_safe():
        return None
    parsed: dict[int, Rows] = {}  # by the index of the line that they follow
    for text, rows in skim(stream, len(head), size - len(tail), dialect):
        lines += text
        if rows:
            parsed[len(lines) - 1] = rows
    if not parsed:
        return None
    skipped = {index: len(rows[0]) for index, rows in parsed.items()}
    layout = find_layout(lines + last_lines, options, dialect.separator, skipped)
    inside = {
        index: parsed.pop(index) for index in skipped if layout.block.start <= index < layout.block.stop
    }
    # Parsed rows go with the line before them, so the table must not begin or end among them.
    edges = {layout.block.start - 1, layout.block.stop - 1}
    if edges & skipped.keys() or not inside.keys() <= set(layout.rows):
        return None
    if inside and not _parsed_rightly(layout, options, dialect, inside):
        return None
    return assemble(layout, options, inside)


def _parsed_rightly(layout: Layout, options: Options, guess: Dialect, parsed: dict[int, Rows]) -> bool:
    """Whether the dialect that the ends suggested is that of the table."""
    dialect = _dialect(layout, options)
    if not dialect or (dialect.mark, len(dialect.numeric)) != (guess.mark, len(guess.numeric)):
        return False
    # A column that was empty at the ends may turn out to hold a few remarks.
    for index in np.flatnonzero(np.greater(guess.numeric, dialect.numeric)):
        for rows in parsed.values():
            if not np.isnan(rows[index]).all():
                return False
            rows[index] = [""] * len(rows[index])
    return True


def _dialect(layout: Layout, options: Options) -> Dialect | None:
    converter = Converter(layout.cells, layout.grid.separator, options)
    numeric = tuple(map(holds_numbers, layout.cells))
    try:
        marks = {
            converter.decimal_mark(cells) for cells, own in zip(layout.cells, numeric, strict=True) if own
        }
    except InputError:
        return None
    return Dialect(layout.grid.separator, marks.pop(), numeric) if len(marks) == 1 else None
