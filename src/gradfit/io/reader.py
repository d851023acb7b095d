"""Send a file to the reader for its format, which its first bytes tell."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO

from gradfit.errors import InputError
from gradfit.io.arrays import read_npy, read_parquet
from gradfit.io.candidates import Candidate, choose
from gradfit.io.codes import codes_of
from gradfit.io.formats import format_of
from gradfit.io.lines import head_of, lines_of
from gradfit.io.options import Options
from gradfit.io.source import Source, name_of, naming, opened
from gradfit.io.table import Table
from gradfit.io.text import tables_in_text
from gradfit.io.workbook import tables_in_workbook


def read(
    source: Source,
    *,
    sheet: str | int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    table: int | None = None,
    layout: str | None = None,
    missing: float | str | Iterable[float | str] | None = None,
) -> Table:
    """The table in a text file, instrument file, workbook, Parquet or .npy file, gzipped or not.

    `source` is a path, "-" for standard input, or an open file. The keywords are needed only when an error
    asks for one: `sheet` is a name or a number from 1, `decimal` is "." or ",", `dayfirst` says how to read
    01/02/2024, `table` picks one of several tables, counting from 1, `layout` is "columns", "pairs", "rows"
    or "wrapped", and `missing` gives the numbers that stand for a missing value, or "none".
    """
    return table_of(source, Options(sheet, decimal, dayfirst, table, layout, codes_of(missing)))


def table_of(source: Source, options: Options) -> Table:
    with tables_of(source, options) as candidates:
        with naming(source):
            chosen = choose(candidates, options.table)
        return chosen.load()


@contextmanager
def tables_of(source: Source, options: Options) -> Iterator[list[Candidate]]:
    """The tables in a file, of which there is at least one. They can be loaded while it is open."""

    def load(candidate: Candidate) -> Table:
        with naming(source, candidate.sheet):
            table = candidate.load()
        table.source, table.sheet, table.layout = name_of(source), candidate.sheet, options.layout
        if table.sheet and table.row_noun == "line":
            table.row_noun = "row"
        return table

    with ExitStack() as stack:
        with naming(source):
            candidates = _tables_in(opened(source, stack), options)
        yield [candidate._replace(load=partial(load, candidate)) for candidate in candidates]


def _tables_in(stream: IO[bytes], options: Options) -> list[Candidate]:
    start = stream.read(8)
    stream.seek(0)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return tables_in_workbook(stream, options)
    if options.sheet is not None:
        raise InputError("--sheet was given, but this is not a workbook.")
    if start.startswith(b"\x93NUMPY"):
        return [Candidate("the array", partial(read_npy, stream, options))]
    if start.startswith(b"PAR1\x15"):
        return [Candidate("the whole file", partial(read_parquet, stream, options))]
    if tables_in_format := format_of(head_of(stream)):
        return tables_in_format(lines_of(stream.read()))
    return tables_in_text(stream, options)
