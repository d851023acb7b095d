"""Large text files: Polars parses the plain rows, and only the lines around anything else stay text.

Those few lines go through the same search for the table as a small file does.
"""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from gradfit.io.blocks import ROWS_SAMPLED
from gradfit.io.grid import SPACES
from gradfit.io.lines import lines_of
from gradfit.io.source import LINE_TOO_LONG, LONGEST_LINE, PastLimit

if TYPE_CHECKING:
    import polars as pl

END_BYTES, LONGEST_END = 1 << 12, 1 << 18  # Enough to show the rows, and little to read line by line.
CHUNK_BYTES = LONGEST_LINE
THOUSANDS_POINT = re.compile(rb"\.\d{3}(?!\d)")
COMMON_MISSING = ["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]


@dataclass(frozen=True)
class Dialect:
    """What a plain row looks like."""

    separator: str
    mark: str
    numeric: tuple[bool, ...]


Rows = list[Any]  # Adjacent plain rows, by column: a Series of numbers or a list of cells.
Stretch = tuple[list[str], Rows]  # Lines of text, and the plain rows after them. Either may be empty.


def read_ends(stream: IO[bytes], size: int) -> tuple[bytes, bytes]:
    """The first and the last lines."""
    stream.seek(0)
    head = stream.read(END_BYTES)
    for _ in range(ROWS_SAMPLED):  # Long lines would leave no more than the header.
        head += _rest_of_line(stream)
        if len(head) > LONGEST_END:
            break
    stream.seek(max(len(head), size - len(head)) - 1)
    _rest_of_line(stream)
    return head, stream.read()


def skim(stream: IO[bytes], start: int, stop: int, dialect: Dialect) -> Iterator[Stretch]:
    """What lies between two line starts. Two chunks are under way, so that no core idles during a read."""
    stream.seek(start)
    with ThreadPoolExecutor(2) as pool:
        pending: deque[Future[list[Stretch]]] = deque()
        while pending or stream.tell() < stop:
            while len(pending) < 2 and stream.tell() < stop:
                pending.append(pool.submit(_stretches, _chunk(stream, stop), dialect))
            yield from pending.popleft().result()


def _rest_of_line(stream: IO[bytes]) -> bytes:
    rest = stream.readline(LONGEST_LINE + 2)
    if len(rest) > LONGEST_LINE and not rest.endswith(b"\n"):
        if b"\r" not in rest:
            raise PastLimit(LINE_TOO_LONG)
        rest += stream.readline()
    return rest


def _chunk(stream: IO[bytes], stop: int) -> bytes:
    # The line's end is found first, so that the chunk is copied only once.
    start = stream.tell()
    stream.seek(min(start + CHUNK_BYTES, stop - 1))
    _rest_of_line(stream)
    size = stream.tell() - start
    stream.seek(start)
    chunk = stream.read(size)
    # A line past the limit is no shorter than a chunk, so it can only be the last.
    last = chunk.rfind(b"\n", 0, -1) + 1
    if size - last > LONGEST_LINE + 2 and b"\r" not in chunk[last:-2]:
        raise PastLimit(LINE_TOO_LONG)
    return chunk


def _stretches(chunk: bytes, dialect: Dialect) -> list[Stretch]:
    # With decimal commas, Polars would take the point in 1.234 for a decimal mark too.
    frame = None if dialect.mark == "," and THOUSANDS_POINT.search(chunk) else _parse(chunk, dialect)
    if frame is not None and not _suspect(frame, dialect).any():
        shifted = dialect.separator == SPACES and any(frame.null_count().row(0))
        cell_spans_lines = not all(dialect.numeric) and frame.height != chunk.count(b"\n")
        if not shifted and not cell_spans_lines:
            # The edges stay text, as neighbours for an odd line in the next chunk. Of long lines, fewer do.
            edge = max(1, min(ROWS_SAMPLED, END_BYTES * frame.height // len(chunk)))
            if frame.height > 2 * edge:
                first, last = _edges(chunk, edge)
                return [(lines_of(first), _columns(frame[edge:-edge], dialect)), (lines_of(last), [])]
    return _sift(lines_of(chunk), dialect)


def _edges(chunk: bytes, count: int) -> tuple[bytes, bytes]:
    start, stop = 0, len(chunk)
    for _ in range(count):
        start, stop = chunk.index(b"\n", start) + 1, chunk.rindex(b"\n", 0, stop - 1) + 1
    return chunk[:start], chunk[stop:]


def _sift(lines: list[str], dialect: Dialect) -> list[Stretch]:
    """Parse the lines that are plain rows and lie well away from any that is not."""
    import polars as pl

    series = pl.Series(lines, dtype=pl.String).str.strip_chars_end(" ")
    try:
        plain = series.str.contains(_plain_row(dialect))
    except pl.exceptions.ComputeError:  # The expression for many thousands of columns is too large.
        return [(lines, [])]
    rows = np.flatnonzero(plain.to_numpy())
    frame = _parse(series.filter(plain).str.join("\n").item().encode(), dialect) if rows.size else None
    if frame is None or frame.height != rows.size:
        return [(lines, [])]
    odd = np.ones(len(lines))
    odd[rows] = _suspect(frame, dialect)
    odd[[0, -1]] = True
    as_text = np.convolve(odd, np.ones(2 * ROWS_SAMPLED + 1))[ROWS_SAMPLED:-ROWS_SAMPLED] > 0
    columns = _columns(frame, dialect)
    stretches: list[Stretch] = []
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(as_text)) + 1).tolist(), len(lines)]):
        if as_text[start]:
            stretches.append((lines[start:stop], []))
        else:
            first = rows.searchsorted(start)
            stretches.append(([], [column[first : first + stop - start] for column in columns]))
    return stretches


def _plain_row(dialect: Dialect) -> str:
    digits = rf"[-+]?(?:[0-9]+[{dialect.mark}]?[0-9]*|[{dialect.mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    number = "|".join([digits, f'"{digits}"', "nan|NaN", *COMMON_MISSING])
    if dialect.separator == SPACES:
        start, end, cells = "^[ \t]*", "[ \t]+", {True: number, False: '"[^"]*"|[^" \t]+'}
    else:
        start, end = "^", f"[{dialect.separator}]"
        cells = {True: f" *(?:{digits})|{number}|", False: f'"[^"]*"|[^"{dialect.separator}]*'}
    *inner, last = dialect.numeric
    runs = (f"(?:(?:{cells[numeric]}){end}){{{len(list(run))}}}" for numeric, run in groupby(inner))
    return f"{start}{''.join(runs)}(?:{cells[last]})$"


def _parse(chunk: bytes, dialect: Dialect) -> "pl.DataFrame | None":
    import polars as pl

    if dialect.separator == SPACES:
        chunk = _single_spaces(chunk)
    schema = {str(index): pl.Float64 if own else pl.String for index, own in enumerate(dialect.numeric)}
    for missing in (None, COMMON_MISSING):  # Looking for the words slows the parser, so first go without.
        try:
            return pl.read_csv(
                chunk,
                has_header=False,
                separator=dialect.separator,
                schema=schema,
                decimal_comma=dialect.mark == ",",
                null_values=missing,
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            continue
    return None


def _suspect(frame: "pl.DataFrame", dialect: Dialect) -> np.ndarray:
    """The rows that Polars takes, but that may be something else: a comment, or the end of a table."""
    import polars as pl

    signs = []
    holes = frame.null_count().row(0)
    if all(count for count, numeric in zip(holes, dialect.numeric, strict=True) if numeric):
        signs.append(pl.all_horizontal(pl.col(pl.Float64).is_null()))
    if not all(dialect.numeric):
        signs.append(pl.any_horizontal(pl.col(pl.String).str.contains(r'^\s*"|\s#\s')))
    if not dialect.numeric[0]:
        signs.append(pl.first().str.contains(r"^\s*(?:[#%!]|//)"))
    if not signs:
        return np.zeros(frame.height, dtype=bool)
    return frame.select(pl.any_horizontal(signs).fill_null(False)).to_series().to_numpy()


def _columns(frame: "pl.DataFrame", dialect: Dialect) -> Rows:
    return [
        series if numeric else series.fill_null("").str.strip_chars().to_list()
        for series, numeric in zip(frame, dialect.numeric, strict=True)
    ]


def _single_spaces(chunk: bytes) -> bytes:
    chunk = chunk.replace(b"\t", b" ").replace(b"\r\n", b"\n")
    while b"  " in chunk:
        chunk = chunk.replace(b"    ", b" ").replace(b"  ", b" ")
    return chunk.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")
