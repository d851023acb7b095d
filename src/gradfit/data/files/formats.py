"""Workbooks, Parquet and .npy files."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO, Any

import numpy as np

from gradfit.data.files.columns import Converter
from gradfit.data.files.header import Heading
from gradfit.data.files.layout import MOST_COLUMNS, NoTable
from gradfit.data.files.options import Options
from gradfit.data.files.source import expansion_limit
from gradfit.data.files.table import Column, Table
from gradfit.data.files.text import read_text
from gradfit.errors import InputError, unknown

MOST_CELLS_ON_A_SHEET = 50_000_000


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    """The libraries raise all sorts of errors on a damaged file, and those written in Rust may panic."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"this cannot be read as {kind} ({reason}).") from None


def read_workbook(stream: IO[bytes], options: Options) -> Table:
    """The table on the chosen sheet, or on the one sheet that has by far the longest."""
    from python_calamine import CalamineWorkbook

    with _reading("a workbook"):
        _refuse_bomb(stream)
        book = CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names if options.sheet is None else [_sheet_name(book.sheet_names, options.sheet)]
        texts = {name: _as_text(book.get_sheet_by_name(name, load_merged_cells=False)) for name in names}
    tables = {}
    for name, text in texts.items():
        try:
            tables[name] = read_text(text, options, "\t")
        except NoTable:
            continue
        except InputError as error:
            hint = " Or choose another sheet with --sheet NAME." if len(texts) > 1 else ""
            raise InputError(f"on sheet {name!r}, {error}{hint}") from None
    if not tables:
        raise InputError(f"no table of numbers was found on {', '.join(map(repr, names))}.")
    best = max(tables, key=lambda name: len(tables[name]))
    rivals = [name for name, table in tables.items() if 3 * len(table) >= len(tables[best])]
    if len(rivals) > 1:
        raise InputError(
            f"sheets {', '.join(map(repr, rivals))} each have a table. Choose with --sheet NAME."
        )
    tables[best].sheet = best
    return tables[best]


def _refuse_bomb(stream: IO[bytes]) -> None:
    limit = expansion_limit(stream.seek(0, os.SEEK_END))
    if zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            if sum(member.file_size for member in archive.infolist()) > limit:
                raise InputError(f"the workbook unpacks to more than {limit >> 20} MiB. Save it as CSV.")
    stream.seek(0)


def _sheet_name(names: list[str], wanted: str | int) -> str:
    by_number = {str(number): name for number, name in enumerate(names, start=1)}
    by_name = {name.strip().casefold(): name for name in names} if isinstance(wanted, str) else {}
    if name := (by_number | by_name).get(str(wanted).strip().casefold()):
        return name
    raise unknown("sheet", wanted, names)


def _as_text(sheet: Any) -> str:
    """The sheet as tab-separated lines, so that its table is found by the same rules as any other."""
    if (sheet.total_height + 1) * (sheet.total_width + 1) > MOST_CELLS_ON_A_SHEET:
        raise InputError(f"sheet {sheet.name!r} spans over {MOST_CELLS_ON_A_SHEET:,} cells. Save it as CSV.")
    return "\n".join("\t".join(map(_spelled, row)) for row in sheet.to_python(skip_empty_area=False))


def _spelled(value: object) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    text = " ".join(str(value).split()).replace('"', '""')
    return f'"{text}"' if '"' in text else text


def read_parquet(stream: IO[bytes], options: Options) -> Table:
    import polars as pl

    with _reading("Parquet"):
        frame = pl.read_parquet(stream)
        frame = frame.with_columns(pl.col(pl.Decimal).cast(pl.Float64), pl.col(pl.Time).cast(pl.Duration))
        # pandas saves its index last, under a name of its own.
        kept = [series for series in frame if not series.name.startswith("__index_level_")]
        arrays = [(series.name, series.to_numpy()) for series in kept if not series.dtype.is_nested()]
    return _from_arrays(arrays, options)


def read_npy(stream: IO[bytes], options: Options) -> Table:
    with _reading("a .npy file"):
        array = np.load(stream, allow_pickle=False)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"the array has shape {array.shape}. Save one with a row for each point.")
    if array.dtype.names:
        return _from_arrays([(name, array[name]) for name in array.dtype.names], options)
    array = array.reshape(len(array), -1)
    lying_down = len(array) <= 3 < array.shape[1]  # as np.save(path, [x, y]) writes it
    columns = array if lying_down else array.T
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"the array has more than {MOST_COLUMNS:,} columns. Save it transposed.")
    table = _from_arrays([("", values) for values in columns], options)
    if lying_down:
        table.notes.append(f"The array has shape {array.shape}, so its rows were taken as the columns.")
    return table


def _from_arrays(arrays: list[tuple[str, np.ndarray]], options: Options) -> Table:
    if not arrays or not len(arrays[0][1]):
        raise InputError("the table has no rows.")
    columns = []
    for name, values in arrays:
        if values.ndim != 1 or values.dtype.kind in "cV":
            raise InputError(f"it holds {values.dtype} values of shape {values.shape}, not real columns.")
        if values.dtype.kind in "biuf":
            with np.errstate(all="ignore"):
                columns.append(Column(values.astype(float), name.strip()))
        elif values.dtype.kind in "mM":
            columns.append(Column(values, name.strip()))
        else:
            with _reading("text"):
                cells = [_plain(value) for value in values.tolist()]
            columns.append(Converter([cells], "\t", options).convert(cells, Heading(name.strip())))
    return Table(columns)


def _plain(value: object) -> str:
    data = value if isinstance(value, bytes) else b"" if value is None else str(value).encode()
    return data.decode(errors="replace").strip()
