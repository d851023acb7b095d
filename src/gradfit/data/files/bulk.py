"""Large text files: find the table from the file's two ends, and let Polars parse what lies between.

Polars is strict here. If the middle holds anything but rows of the table, the whole file goes line by line.
"""

import os
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from gradfit.data.files.cells import HOLE, NUMBER, kinds_of
from gradfit.data.files.columns import Converter
from gradfit.data.files.grid import SPACES, split_lines
from gradfit.data.files.layout import Layout, find_layout
from gradfit.data.files.options import Options
from gradfit.data.files.source import LINE_TOO_LONG, LONGEST_LINE, decode
from gradfit.data.files.table import Table
from gradfit.data.files.text import Middle, assemble
from gradfit.errors import InputError

if TYPE_CHECKING:
    import polars as pl

SMALLEST_FILE = 1 << 20  # Below this, importing Polars costs more than it saves.
END_BYTES = 1 << 15
CHUNK_BYTES = 8 << 20
COMMON_MISSING = ["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]


def read_large(stream: IO[bytes], options: Options) -> Table | None:
    """The table, or None if the file is small or its middle is irregular."""
    size = stream.seek(0, os.SEEK_END)
    if size < SMALLEST_FILE:
        return None
    stream.seek(0)
    head = _whole_lines(stream, END_BYTES)
    stream.seek(size - END_BYTES - len(head))
    stream.readline()
    stop = stream.tell()
    if stop <= len(head) or not head.endswith(b"\n"):
        return None
    middle = Middle(seam=len(head.splitlines()))
    try:
        layout = find_layout(split_lines(decode(head + stream.read())), options)
        converter = Converter(layout.cells, layout.grid.separator, options)
        numeric = [_holds_numbers(cells) for cells in layout.cells]
        marks = {converter.decimal_mark(cells) for cells in layout.cells if _holds_numbers(cells)}
    except InputError:
        return None  # The ends alone may be ambiguous where the whole is not.
    if len(marks) != 1 or not layout.rows[0] < middle.seam <= layout.rows[-1]:
        return None

    stream.seek(len(head))
    for chunk in _chunks(stream, stop):
        frame = _parse(chunk, layout, numeric, decimal_comma="," in marks)
        if frame is None:
            return None
        middle.rows += frame.height
        for index, series in enumerate(frame):
            if numeric[index]:
                middle.numbers.setdefault(index, []).extend(part.to_numpy() for part in series.get_chunks())
            else:
                middle.cells.setdefault(index, []).extend(series.fill_null("").str.strip_chars())
    return assemble(layout, middle, options)


def _holds_numbers(cells: list[str]) -> bool:
    return set(kinds_of(cells)) <= {NUMBER, HOLE}


def _whole_lines(stream: IO[bytes], size: int) -> bytes:
    start = stream.read(size)
    rest = stream.readline(LONGEST_LINE)
    if len(rest) == LONGEST_LINE and b"\r" not in rest:
        raise InputError(LINE_TOO_LONG)
    return start + rest


def _chunks(stream: IO[bytes], stop: int) -> Iterator[bytes]:
    while (start := stream.tell()) < stop:
        # The line's end is found first, so that the chunk is copied only once.
        stream.seek(min(start + CHUNK_BYTES, stop - 1))
        _whole_lines(stream, 0)
        size = stream.tell() - start
        stream.seek(start)
        yield stream.read(size)


def _parse(chunk: bytes, layout: Layout, numeric: list[bool], decimal_comma: bool) -> "pl.DataFrame | None":
    import polars as pl

    separator = layout.grid.separator
    if separator == SPACES:
        chunk = _single_spaces(chunk)
    if decimal_comma and b"." in chunk and all(numeric):  # Points then group thousands.
        return None
    schema = {str(index): pl.Float64 if is_number else pl.String for index, is_number in enumerate(numeric)}
    for missing in (None, COMMON_MISSING):  # Looking for the words slows the parser, so first go without.
        try:
            frame = pl.read_csv(
                chunk,
                has_header=False,
                separator=separator,
                schema=schema,
                decimal_comma=decimal_comma,
                null_values=missing,
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            continue
        numbers = frame.select(pl.col(pl.Float64)) if not all(numeric) else frame
        holes = [series.null_count() for series in numbers]
        # A line with no number may be where one table ends and the next begins.
        no_number = all(holes) and numbers.select(pl.all_horizontal(pl.all().is_null()).any()).item()
        shifted = separator == SPACES and any(holes) and missing is None
        cell_spans_lines = not all(numeric) and frame.height != chunk.count(b"\n")
        return None if no_number or shifted or cell_spans_lines else frame
    return None


def _single_spaces(chunk: bytes) -> bytes:
    chunk = chunk.replace(b"\t", b" ").replace(b"\r\n", b"\n")
    while b"  " in chunk:
        chunk = chunk.replace(b"    ", b" ").replace(b"  ", b" ")
    return chunk.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")
