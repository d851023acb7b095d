"""Sources, binary formats and refusals."""

import gzip
import io
import subprocess
import sys
import tracemalloc
import zipfile
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from gradfit.errors import InputError
from gradfit.io import read, select, source

CSV = b"x,y\n1,2.5\n2,3.5\n3,5.5\n"
ROWS = [[1, 2.5], [2, 3.5], [3, 5.5]]


def workbook(**sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(3 + index, 2, row)
    return stream.getvalue()


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def parquet(**columns):
    stream = io.BytesIO()
    pl.DataFrame(columns).write_parquet(stream)
    return stream.getvalue()


FORMATS = {
    "gzip": gzip.compress(CSV),
    "xlsx": workbook(Notes=[["Read me"]], Data=[["Run 7"], [], ["x", "y"], *ROWS]),
    "npy": npy(ROWS),
    "records": npy(np.rec.fromrecords(ROWS, names="x,y")),
    "parquet": parquet(x=[1, 2, 3], y=[2.5, 3.5, 5.5], label=["a", None, "b"]),
}


@pytest.mark.parametrize("kind", FORMATS)
def test_the_content_tells_the_format(kind, tmp_path):
    path = tmp_path / "data.txt"
    path.write_bytes(FORMATS[kind])
    assert np.asarray(read(path)).tolist() == ROWS


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_cut_short_is_refused(kind):
    with pytest.raises(InputError, match=r"cannot be read|cut short"):
        read(io.BytesIO(FORMATS[kind][:-12]))


def test_small_standard_input_needs_no_heavy_library():
    code = "import sys; from gradfit.io import read; print(read('-').y, 'polars' in sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], input=CSV, capture_output=True, check=True).stdout
    assert output.strip() == b"[2.5 3.5 5.5] False"


def test_sheets_of_like_size_need_a_choice():
    data = workbook(First=ROWS, Second=[[datetime(2024, 1, day, 6), day] for day in (1, 2, 3)])
    with pytest.raises(InputError, match=r"'First', 'Second'.*--sheet"):
        read(io.BytesIO(data))
    with pytest.raises(InputError, match="Did you mean 'Second'"):
        read(io.BytesIO(data), sheet="secnd")
    for sheet in ("second", 2, "2"):
        table = read(io.BytesIO(data), sheet=sheet)
        assert table.x[0] == np.datetime64("2024-01-01T06")
        assert "rows 4–6" in select(table).notes[0]


def test_a_csv_pasted_into_one_column_is_split():
    table = read(io.BytesIO(workbook(Data=[[line] for line in CSV.decode().split()])))
    assert (table.names, np.asarray(table).tolist()) == (["x", "y"], ROWS)


def test_a_number_in_a_cell_is_not_read_by_the_decimal_mark_of_text():
    data = workbook(Data=[[1, "2,5"], [2, "3,25"], [3, 9.125]])
    assert read(io.BytesIO(data)).y.tolist() == [2.5, 3.25, 9.125]
    assert read(io.BytesIO(workbook(Data=[[1, 1.234], [2, 9.125]])), decimal=",").y[1] == 9.125


def test_a_note_beside_the_table_costs_no_row():
    table = read(io.BytesIO(workbook(Data=[["x", "y"], ROWS[0], [*ROWS[1], "", "slope", 1.5], ROWS[2]])))
    assert table.y.tolist() == [2.5, 3.5, 5.5]


def with_far_cell(content):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        for sheet in (book.add_worksheet("Data"), book.add_worksheet("Sparse")):
            sheet.write_column(0, 0, [2.5, 3.5, 5.5])
        sheet.write("XFD1048576", content, book.add_format({"bold": True}))
    return stream.getvalue()


def test_a_sparse_sheet_is_refused_before_it_is_loaded():
    # In a process of its own, since the loader would end it.
    code = "import gradfit; gradfit.read('-')"
    done = subprocess.run([sys.executable, "-c", code], input=with_far_cell("stray"), capture_output=True)
    assert b"sheet 'Sparse' reaches row 1,048,576 and column 16,384" in done.stderr
    assert len(read(io.BytesIO(with_far_cell("stray")), sheet="Data")) == 3
    assert len(read(io.BytesIO(with_far_cell(None)), sheet="Sparse")) == 3


def with_repeats(rows, columns):
    cell = '<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="{}"/>'
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table")
    )
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="Data">'
            f'<table:table-row table:number-rows-repeated="{rows}">{cell.format(columns)}</table:table-row>'
            "</table:table></office:document-content>",
        )
    return stream


def test_repeated_cells_of_an_ods_file_are_counted_before_it_is_loaded():
    assert np.asarray(read(io.BytesIO(with_repeats(5, 2).getvalue()))).shape == (5, 2)
    with pytest.raises(InputError, match="reaches row 1,000,000 and column 16,000"):
        read(io.BytesIO(with_repeats(10**6, 16_000).getvalue()))


def test_a_workbook_that_unpacks_too_far_is_refused_before_it_is_loaded():
    stream = io.BytesIO(FORMATS["xlsx"])
    with zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(65 << 20))
    with pytest.raises(InputError, match="unpacks to more than 64 MiB"):
        read(io.BytesIO(stream.getvalue()))


def test_the_longest_line_and_the_most_columns_are_still_read():
    assert len(read(io.BytesIO(b"a" * source.LONGEST_LINE + b"\n" + CSV))) == 3
    assert len(read(io.BytesIO((b"1.5," * 99_999 + b"2\n") * 2), layout="columns").columns) == 100_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["°C", "µs", "€", "Höhe"])
def test_a_name_is_not_garbled(name, encoding):
    assert read(io.BytesIO(f"{name},v\n1,2\n".encode(encoding))).names[0] == name


def test_a_file_may_begin_with_a_typeset_minus():
    assert read(io.BytesIO("−1,2\n".encode())).x.tolist() == [-1]


class Endless:
    def read(self, size):
        return b"1.5,2.5\n" * (size // 8)


def test_an_endless_stream_is_refused_without_being_held_in_memory(monkeypatch):
    monkeypatch.setattr(source, "LARGEST_STREAM", 100 << 20)
    monkeypatch.setattr(source, "MOST_IN_MEMORY", 1 << 20)
    tracemalloc.start()
    with pytest.raises(InputError, match="runs past 100 MiB"):
        read(Endless())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 << 20


@pytest.mark.parametrize("kind", FORMATS)
def test_a_stream_that_waits_on_disk_is_read(kind, monkeypatch):
    monkeypatch.setattr(source, "MOST_IN_MEMORY", 1)
    assert np.asarray(read(io.BytesIO(FORMATS[kind]))).tolist() == ROWS


def test_parquet_keeps_dates():
    assert read(io.BytesIO(parquet(day=[date(2024, 1, 1)], v=[1]))).x[0] == np.datetime64("2024-01-01")


def test_an_array_of_two_long_rows_is_x_and_y():
    assert read(io.BytesIO(npy([[1, 2, 3, 4], [5, 6, 7, 8]]))).y.tolist() == [5, 6, 7, 8]


REFUSED = {
    "is empty": lambda: b"",
    "no table": lambda: b"x,y\n",
    "binary": lambda: np.random.default_rng(0).bytes(5000),
    "longer than": lambda: b"1" * (9 << 20),
    "line is longer": lambda: b"1,2\n" * 300_000 + b"1" * (5 << 20) + b"\n1,2" * 300_000,
    "more than 100,000 columns": lambda: (b"1," * 100_001 + b"\n") * 6,
    "more than 64 MiB": lambda: parquet(y=pl.repeat(1, 10**7, dtype=pl.Int8, eager=True)),
    "columns": lambda: b"1," * 100_001,
    "unpacks to": lambda: gzip.compress(b"1,2\n" * (17 << 20), 6),
    "cannot be read as a .npy": lambda: npy(np.array([{}])),
    "shape": lambda: npy(np.ones((2, 2, 2))),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_file_and_the_cause(message, tmp_path):
    path = tmp_path / "data.csv"
    path.write_bytes(REFUSED[message]())
    with pytest.raises(InputError, match=f"data.csv: .*{message}"):
        read(path)


def test_paths_that_cannot_be_read(tmp_path):
    for name, message in [("absent", "no such file"), (".", "folder"), ("a" * 999, "cannot be read")]:
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)
