"""Parquet and .npy files, whose columns are already typed."""

from typing import IO

import numpy as np

from gradfit.errors import InputError
from gradfit.forks import polars_is_safe
from gradfit.io.codes import drop_codes
from gradfit.io.columns import Converter
from gradfit.io.frame import EXACT_INTEGERS, TEXT, Column
from gradfit.io.header import Heading
from gradfit.io.options import ROWS, Options
from gradfit.io.source import MOST_COLUMNS, check_expansion, reading_as
from gradfit.io.table import Table

FEW_VARIABLES = 3  # Up to so many long rows are what np.save(path, [x, y]) writes.


def read_parquet(stream: IO[bytes], options: Options) -> Table:
    if not polars_is_safe():
        raise InputError('Polars cannot read Parquet in a forked process. Start the process with "spawn".')
    import polars as pl

    with reading_as("Parquet"):
        data = stream.read()
        scan = pl.scan_parquet(data)
        height, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
        _check_width(width)
        check_expansion(8 * height * width, len(data))
        frame = scan.collect()
        frame = frame.with_columns(pl.col(pl.Decimal).cast(pl.Float64), pl.col(pl.Time).cast(pl.Duration))
        # pandas saves its index last, under a name of its own.
        kept = [series for series in frame if not series.name.startswith("__index_level_")]
        arrays = [(series.name, series.to_numpy()) for series in kept if not series.dtype.is_nested()]
    return _from_arrays(arrays, options)


def read_npy(stream: IO[bytes], options: Options) -> Table:
    with reading_as("a .npy file"):
        array = np.load(stream, allow_pickle=False)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"the array has shape {array.shape}. Save one with a row for each point.")
    if array.dtype.names:
        return _from_arrays([(name, array[name]) for name in array.dtype.names], options)
    array = array.reshape(len(array), -1)
    lying_down = options.layout == ROWS if options.layout else len(array) <= FEW_VARIABLES < array.shape[1]
    columns = array if lying_down else array.T
    _check_width(len(columns))
    table = _from_arrays([("", values) for values in columns], options)
    if lying_down:
        table.notes.append(f"The array has shape {array.shape}, so its rows were taken as the columns.")
    return table


def _check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise InputError(f"the table has more than {MOST_COLUMNS:,} columns. Save it transposed.")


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
            if values.dtype.kind in "iu" and np.abs(columns[-1].values).max() >= EXACT_INTEGERS:
                columns[-1].written = values.astype(TEXT)
        elif values.dtype.kind in "mM":
            # Months and years have no fixed length, so no time can be measured in them.
            is_calendar = values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in "YM"
            columns.append(Column(values.astype("datetime64[D]") if is_calendar else values, name.strip()))
        else:
            with reading_as("text"):
                cells = [_plain(value) for value in values.tolist()]
            columns += Converter([cells], "\t", options).convert([Heading(name.strip())])
    drop_codes(columns, options)
    return Table(columns, range(1, len(columns[0].values) + 1), row_noun="row")


def _plain(value: object) -> str:
    data = value if isinstance(value, bytes) else b"" if value is None else str(value).encode()
    return data.decode(errors="replace").strip()
