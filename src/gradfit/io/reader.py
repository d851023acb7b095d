"""Send a file to the reader for its format, which its first bytes tell."""

from typing import IO

from gradfit.errors import InputError, printable
from gradfit.io.arrays import read_npy, read_parquet
from gradfit.io.options import Options
from gradfit.io.source import Source, name_of, opened
from gradfit.io.table import Table
from gradfit.io.text import read_text
from gradfit.io.workbook import read_workbook


def read(
    source: Source,
    *,
    sheet: str | int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    table: int | None = None,
) -> Table:
    """The table in a text file, workbook, Parquet or .npy file, gzipped or not.

    `source` is a path, "-" for standard input, or an open file. The keywords are needed only when an error
    asks for one: `sheet` is a name or a number from 1, `decimal` is "." or ",", `dayfirst` says how to read
    01/02/2024, and `table` picks one of several tables, counting from 1.
    """
    options = Options(sheet, decimal, dayfirst, table)
    name = name_of(source)
    try:
        with opened(source) as stream:
            found = _read_stream(stream, options)
    except InputError as error:
        raise InputError(printable(f"{name}: {error}")) from None
    found.source = name
    return found


def _read_stream(stream: IO[bytes], options: Options) -> Table:
    start = stream.read(8)
    stream.seek(0)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(stream, options)
    if options.sheet is not None:
        raise InputError("--sheet was given, but this is not a workbook.")
    if start.startswith(b"\x93NUMPY"):
        return read_npy(stream, options)
    if start.startswith(b"PAR1\x15"):
        return read_parquet(stream, options)
    return read_text(stream, options)
