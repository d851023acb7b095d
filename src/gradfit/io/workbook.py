"""Workbooks. A sheet is written out as text, so that its table is found by the same rules as any other."""

import heapq
import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from typing import IO, Any

from gradfit.errors import InputError, unknown
from gradfit.io.candidates import Candidate
from gradfit.io.cells import EITHER_WAY
from gradfit.io.extent import check_extent, check_repeats, check_sheets
from gradfit.io.layout import NoTable
from gradfit.io.options import Options
from gradfit.io.source import check_expansion, reading_as
from gradfit.io.text import tables_in_text

FAR = 100  # Columns. A lone cell so far to the right is no part of the table.
CLOCK = re.compile(r"(^|\t|\")\d\d:\d\d:\d\d")  # A cell that is a time of day, with no date.
DAY_ZERO = {1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}


def tables_in_workbook(stream: IO[bytes], options: Options) -> list[Candidate]:
    """The tables on the chosen sheet, or on every sheet that the user sees."""
    with reading_as("a workbook"):
        texts = {sheet.name: _as_text(sheet, options) for sheet in _sheets(stream, options.sheet)}
    candidates = []
    for name, text in texts.items():
        try:
            found = tables_in_text(io.BytesIO(text.encode()), options, "\t")
        except NoTable:
            continue
        except InputError as error:
            hint = " Or choose another sheet with --sheet NAME." if len(texts) > 1 else ""
            raise InputError(f"on sheet {name!r}, {error}{hint}") from None
        candidates += [own._replace(sheet=name, place=own.place.replace("lines", "rows")) for own in found]
    if not candidates:
        raise InputError(f"no table of numbers was found on {', '.join(map(repr, texts)) or 'any sheet'}.")
    return candidates


def _sheets(stream: IO[bytes], wanted: str | int | None) -> Iterator[Any]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    archive = zipfile.ZipFile(stream) if zipfile.is_zipfile(stream) else None
    if archive:
        check_expansion(sum(member.file_size for member in archive.infolist()), stream.seek(0, os.SEEK_END))
        check_repeats(archive)
    stream.seek(0)
    book = CalamineWorkbook.from_filelike(stream)
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    names = visible if wanted is None else [_sheet_name(book.sheet_names, visible, wanted)]
    if archive:
        check_sheets(archive, names)
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        check_extent(name, sheet.total_height + 1, sheet.total_width + 1)  # for the other kinds of workbook
        yield sheet


def _sheet_name(names: list[str], visible: list[str], wanted: str | int) -> str:
    """A hidden sheet can be asked for by its name, but has no number."""
    by_number = {str(number): name for number, name in enumerate(visible, start=1)}
    by_name = {name.strip().casefold(): name for name in names} if isinstance(wanted, str) else {}
    if name := (by_number | by_name).get(str(wanted).strip().casefold()):
        return name
    raise unknown("sheet", wanted, names)


def _as_text(sheet: Any, options: Options) -> str:
    lines = _lines(sheet.iter_rows(), sheet.width == 1, spare_zero=False)
    # Holding every row takes several times the memory, so that waits for the sight of a time.
    has_times = any(":" in line and CLOCK.search(line) for line in lines)
    # Beside text with decimal commas, the point in the number 1.234 could be taken to mark thousands.
    has_commas = options.decimal == "," or any(re.search(r"\d,\d", line) for line in lines if "," in line)
    if has_times or has_commas:
        rows = _with_durations(list(sheet.iter_rows())) if has_times else sheet.iter_rows()
        lines = _lines(rows, sheet.width == 1, spare_zero=has_commas)
    # Rows are filled out to one width.
    tabs = [line.count("\t") for line in lines]
    widest, second = heapq.nlargest(2, [*tabs, 0, 0])
    usual = widest if widest < second + FAR else second
    return "\n".join(line and line + "\t" * (usual - own) for line, own in zip(lines, tabs, strict=True))


def _with_durations(rows: list[list[Any]]) -> list[list[Any]]:
    """A time past 24 hours comes as a date just after the workbook's day 0, in a line that also has times."""
    kinds = [set(map(type, row)) for row in rows]
    if not any(time in own for own in kinds):
        return rows
    columns = {index for row in rows for index, value in enumerate(row) if type(value) is time}
    for row, own in zip(rows, kinds, strict=True):
        for index in range(len(row)) if time in own else columns & set(range(len(row))):
            if isinstance(value := row[index], date) and (zero := DAY_ZERO.get(value.year)):
                moment = value if isinstance(value, datetime) else datetime.combine(value, time())
                # Excel counts a 29 February 1900 that never was.
                row[index] = moment - zero + timedelta(days=(value.year, value.month > 2) == (1900, True))
    return rows


def _lines(rows: Iterable[list[Any]], quoted: bool, spare_zero: bool) -> list[str]:
    """One column is `quoted`, as it is when Excel saves it: it may hold the pasted lines of a CSV."""

    def spelled(value: object) -> str:
        if not isinstance(value, float):
            return "" if value == "" else _spelled(value, quoted)
        text = repr(value).removesuffix(".0")
        return f"{text}0" if spare_zero and EITHER_WAY.fullmatch(text) else text

    return ["\t".join(map(spelled, row)).rstrip("\t") for row in rows]


def _spelled(value: object, quoted: bool) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    text = " ".join(str(value).split()).replace('"', '""')
    return f'"{text}"' if '"' in text or (quoted and text) else text
