"""Text to a table: line by line or, for a large file, with its plain rows parsed in bulk."""

import io
import os
from collections.abc import Callable
from functools import cache, partial
from typing import IO

import numpy as np

from gradfit.errors import InputError
from gradfit.forks import polars_is_safe
from gradfit.io.aligned import with_fields_parted
from gradfit.io.assembly import assemble
from gradfit.io.blocks import weight
from gradfit.io.bulk import Dialect, Rows, read_ends, skim
from gradfit.io.candidates import Candidate
from gradfit.io.columns import Converter, holds_numbers
from gradfit.io.grid import Grid
from gradfit.io.layout import Found, Layout, find_tables, lay_out
from gradfit.io.lines import HEAD_BYTES, lines_of, text_of
from gradfit.io.options import COLUMNS, PAIRS, Options
from gradfit.io.separators import find_grid
from gradfit.io.sideways import sideways
from gradfit.io.source import PastLimit
from gradfit.io.sweeps import with_sweeps_parted
from gradfit.io.table import Table
from gradfit.io.wrapped import with_records_joined

SMALLEST_IN_BULK = 1 << 20  # Below this, importing Polars costs more than it saves.
FEWEST_ROWS_IN_BULK = 100  # Polars spends as long on each column as Python does on so many cells.


def tables_in_text(stream: IO[bytes], options: Options, separator: str | None = None) -> list[Candidate]:
    @cache
    def by_line() -> list[Candidate]:
        stream.seek(0)
        grid = _grid(lines_of(stream.read()), options, separator)
        return _listed(
            grid, lambda _, found: assemble(lay_out(grid, found.block, options), options, found.others, {})
        )

    is_large = stream.seek(0, os.SEEK_END) >= SMALLEST_IN_BULK and options.layout in (None, COLUMNS, PAIRS)
    candidates = (is_large and _in_bulk(_cuttable(stream), options, separator, by_line)) or by_line()
    return candidates if options.layout else with_sweeps_parted(candidates)


def _grid(
    lines: list[str], options: Options, separator: str | None, skipped: dict[int, int] | None = None
) -> Grid:
    grid = find_grid(lines, options, separator, skipped)
    return with_fields_parted(grid if skipped else with_records_joined(grid, options))


def _listed(grid: Grid, load: Callable[[int, Found], Table]) -> list[Candidate]:
    return [
        Candidate(
            f"lines {grid.span(found.block.start, found.block.stop)}",
            partial(load, index, found),
            found.is_main,
            found.block.rows,
        )
        for index, found in enumerate(find_tables(grid))
    ]


def _cuttable(stream: IO[bytes]) -> IO[bytes]:
    """The text with a line feed of one byte after each line, at which it can be cut."""
    stream.seek(0)
    start = stream.read(HEAD_BYTES)
    if b"\0" not in start and start.count(b"\r") <= 2 * start.count(b"\n"):
        return stream
    return io.BytesIO(text_of(start + stream.read()).encode())


def _in_bulk(
    stream: IO[bytes], options: Options, separator: str | None, by_line: Callable[[], list[Candidate]]
) -> list[Candidate]:
    """The tables, or none if the file's two ends do not show what its rows look like."""
    size = stream.seek(0, os.SEEK_END)
    head, tail = read_ends(stream, size)
    lines, last_lines = lines_of(head), lines_of(tail)
    row_size = min(max(map(len, end), default=0) for end in (lines, last_lines))
    is_tall = size >= FEWEST_ROWS_IN_BULK * row_size and polars_is_safe()
    if not (dialect := is_tall and _dialect_of_ends(lines + last_lines, options, separator)):
        return []
    parsed: dict[int, Rows] = {}  # by the index of the line that they follow
    for text, rows in skim(stream, len(head), size - len(tail), dialect):
        lines += text
        if rows:
            parsed[len(lines) - 1] = rows
    if not parsed:
        return []
    skipped = {index: len(rows[0]) for index, rows in parsed.items()}
    grid = _grid(lines + last_lines, options, dialect.separator, skipped)

    def load(index: int, found: Found) -> Table:
        layout = lay_out(grid, found.block, options)
        start, stop = layout.block.start, layout.block.stop
        # The rows are handed over so that they are soon freed. A table is loaded from them only once.
        inside = {row: parsed.pop(row, []) for row in grid.skipped if start <= row < stop}
        # Parsed rows go with the line before them, so the table must not begin or end among them.
        is_whole = not {start - 1, stop - 1} & grid.skipped.keys() and inside.keys() <= set(layout.rows)
        is_whole = is_whole and all(inside.values())
        if is_whole and (not inside or _parsed_rightly(layout, options, dialect, inside)):
            return assemble(layout, options, found.others, inside)
        tables = by_line()
        if len(tables) != len(candidates):
            raise InputError(
                "the rows change their form part of the way. Save each table in a file of its own."
            )
        return tables[index].load()

    candidates = _listed(grid, load)
    return candidates


def _dialect_of_ends(lines: list[str], options: Options, separator: str | None) -> Dialect | None:
    try:
        grid = _grid(lines, options, separator)
        best = max((found.block for found in find_tables(grid)), key=partial(weight, grid))
        layout = lay_out(grid, best, options)
        return None if sideways(layout, options) else _dialect(layout, options)
    except PastLimit:
        raise
    except InputError:
        return None  # The ends alone may be ambiguous where the whole is not.


def _parsed_rightly(layout: Layout, options: Options, guess: Dialect, parsed: dict[int, Rows]) -> bool:
    """Whether the dialect that the ends suggested is that of the table."""
    dialect = _dialect(layout, options)
    if not dialect or (dialect.mark, len(dialect.numeric)) != (guess.mark, len(guess.numeric)):
        return False
    # A column that was empty at the ends may turn out to hold a few remarks.
    for index in np.flatnonzero(np.greater(guess.numeric, dialect.numeric)):
        for rows in parsed.values():
            if not np.isnan(rows[index].to_numpy()).all():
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
