"""Workbooks. A sheet is written out as text, so that its table is found by the same rules as any other."""

import heapq
import io
import os
import re
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import IO, Any

from gradfit.errors import InputError, unknown
from gradfit.io.extent import check_extent, check_sheets
from gradfit.io.layout import NoTable
from gradfit.io.numbers import EITHER_WAY
from gradfit.io.options import Options
from gradfit.io.source import check_expansion, reading_as
from gradfit.io.table import Table
from gradfit.io.text import read_text

FAR = 100  # columns


def read_workbook(stream: IO[bytes], options: Options) -> Table:
    """The table on the chosen sheet, or on the one sheet that has by far the longest."""
    with reading_as("a workbook"):
        texts = {sheet.name: _as_text(sheet, options) for sheet in _sheets(stream, options.sheet)}
    tables = {}
    for name, text in texts.items():
        try:
            tables[name] = read_text(io.BytesIO(text.encode()), options, "\t")
        except NoTable:
            continue
        except InputError as error:
            hint = " Or choose another sheet with --sheet NAME." if len(texts) > 1 else ""
            raise InputError(f"on sheet {name!r}, {error}{hint}") from None
    if not tables:
        raise InputError(f"no table of numbers was found on {', '.join(map(repr, texts))}.")
    best = max(tables, key=lambda name: len(tables[name]))
    rivals = [name for name, table in tables.items() if 3 * len(table) >= len(tables[best])]
    if len(rivals) > 1:
        raise InputError(
            f"sheets {', '.join(map(repr, rivals))} each have a table. Choose with --sheet NAME."
        )
    tables[best].sheet = best
    return tables[best]


def _sheets(stream: IO[bytes], wanted: str | int | None) -> Iterator[Any]:
    from python_calamine import CalamineWorkbook

    archive = zipfile.ZipFile(stream) if zipfile.is_zipfile(stream) else None
    if archive:
        check_expansion(sum(member.file_size for member in archive.infolist()), stream.seek(0, os.SEEK_END))
    stream.seek(0)
    book = CalamineWorkbook.from_filelike(stream)
    names = book.sheet_names if wanted is None else [_sheet_name(book.sheet_names, wanted)]
    if archive:
        check_sheets(archive, names)
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        check_extent(name, sheet.total_height + 1, sheet.total_width + 1)  # for the other kinds of workbook
        yield sheet


def _sheet_name(names: list[str], wanted: str | int) -> str:
    by_number = {str(number): name for number, name in enumerate(names, start=1)}
    by_name = {name.strip().casefold(): name for name in names} if isinstance(wanted, str) else {}
    if name := (by_number | by_name).get(str(wanted).strip().casefold()):
        return name
    raise unknown("sheet", wanted, names)


def _as_text(sheet: Any, options: Options) -> str:
    lines = _lines(sheet, spare_zero=False)
    # Beside text with decimal commas, the point in the number 1.234 could be taken to mark thousands.
    if options.decimal == "," or any(re.search(r"\d,\d", line) for line in lines if "," in line):
        lines = _lines(sheet, spare_zero=True)
    # Rows are filled out to one width, though not to that of a lone cell far to the right.
    tabs = [line.count("\t") for line in lines]
    widest, second = heapq.nlargest(2, [*tabs, 0, 0])
    usual = widest if widest < second + FAR else second
    return "\n".join(line and line + "\t" * (usual - own) for line, own in zip(lines, tabs, strict=True))


def _lines(sheet: Any, spare_zero: bool) -> list[str]:
    # One column is quoted, as it is when Excel saves it: it may hold the pasted lines of a CSV.
    quoted = sheet.width == 1

    def spelled(value: object) -> str:
        if not isinstance(value, float):
            return "" if value == "" else _spelled(value, quoted)
        text = repr(value).removesuffix(".0")
        return f"{text}0" if spare_zero and EITHER_WAY.fullmatch(text) else text

    return ["\t".join(map(spelled, row)).rstrip("\t") for row in sheet.iter_rows()]


def _spelled(value: object, quoted: bool) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    text = " ".join(str(value).split()).replace('"', '""')
    return f'"{text}"' if '"' in text or (quoted and text) else text
