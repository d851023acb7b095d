"""Large text files: find the table from the file's two ends, and let Polars parse what lies between.

Polars is strict here. If the middle holds anything but rows of the table, the whole file goes line by line.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import IO, TYPE_CHECKING, TypeAlias

from gradfit.data.files.cells import HOLE, NUMBER, kinds_of
from gradfit.data.files.columns import Converter
from gradfit.data.files.grid import SPACES, split_lines
from gradfit.data.files.layout import find_layout
from gradfit.data.files.options import Options
from gradfit.data.files.source import LINE_TOO_LONG, LONGEST_LINE, decode
from gradfit.data.files.table import Table
from gradfit.data.files.text import Middle, assemble
from gradfit.errors import InputError

if TYPE_CHECKING:
    import polars as pl

Frame: TypeAlias = "pl.DataFrame | None"  # None for a chunk that is not all rows of the table

SMALLEST_FILE = 1 << 20  # Below this, importing Polars costs more than it saves.
END_BYTES = 1 << 14
CHUNK_BYTES = 8 << 20
THOUSANDS_POINT = re.compile(rb"\.\d{3}(?!\d)")
COMMON_MISSING = ["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]


def read_large(stream: IO[bytes], options: Options) -> Table | None:
    """The table, or None if the file is small or its middle is irregular."""
    size = stream.seek(0, os.SEEK_END)
    if size < SMALLEST_FILE:
        return None
    stream.seek(0)
    head = _whole_lines(stream, END_BYTES)
    stream.seek(max(0, size - max(END_BYTES, len(head))))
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

    parse = partial(_parse, separator=layout.grid.separator, numeric=numeric, decimal_comma="," in marks)
    for frame in _parse_ahead(_chunks(stream, len(head), stop), parse):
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


def _parse_ahead(chunks: Iterator[bytes], parse: Callable[[bytes], Frame]) -> Iterator[Frame]:
    """Keep two chunks under way, so that no core idles while the next is read."""
    with ThreadPoolExecutor(2) as pool:
        pending: deque[Future[Frame]] = deque()
        for chunk in chunks:
            pending.append(pool.submit(parse, chunk))
            if len(pending) == 2:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _chunks(stream: IO[bytes], start: int, stop: int) -> Iterator[bytes]:
    stream.seek(start)
    while (start := stream.tell()) < stop:
        # The line's end is found first, so that the chunk is copied only once.
        stream.seek(min(start + CHUNK_BYTES, stop - 1))
        _whole_lines(stream, 0)
        size = stream.tell() - start
        stream.seek(start)
        yield stream.read(size)


def _parse(chunk: bytes, separator: str, numeric: list[bool], decimal_comma: bool) -> Frame:
    import polars as pl

    if separator == SPACES:
        chunk = _single_spaces(chunk)
    if decimal_comma and THOUSANDS_POINT.search(chunk):  # Polars would take it for a decimal mark.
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
