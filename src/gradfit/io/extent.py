"""How far a sheet of an .xlsx or .ods file reaches, found before Calamine loads it.

Calamine allocates the whole rectangle around a sheet's cells, and ends the process if it cannot. The extent
that a sheet declares is no guide, as it takes in cells that are only formatted.
"""

import posixpath
import re
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

from gradfit.errors import InputError

MOST_CELLS = 50_000_000
# With 2²⁰ rows at most, only a cell beyond column Z can pass the limit, and looking for one is quick.
BEYOND_Z = re.compile(rb"""r=["'][A-Za-z](?:[A-Za-z]+\d|\d{8})""")
FILLED = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)?r=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")


def check_extent(sheet: str, height: int, width: int) -> None:
    if height * width > MOST_CELLS:
        raise InputError(
            f"sheet {sheet!r} reaches row {height:,} and column {width:,}, so it spans over {MOST_CELLS:,} "
            "cells. Delete any stray cell far from the table, or save the table as CSV."
        )


def check_sheets(archive: ZipFile, names: list[str]) -> None:
    for name, member in _members(archive):
        if name in names and any(map(BEYOND_Z.search, _pieces(archive, member))):
            height = width = 0
            for cells in map(FILLED.findall, _pieces(archive, member)):
                height = max([height, *(int(row) for _, row in cells)])
                width = max([width, *map(_column_number, {letters for letters, _ in cells})])
                check_extent(name, height, width)


def check_repeats(archive: ZipFile) -> None:
    """In an .ods file, a row or a cell may stand for any number of like ones."""
    if "xl/workbook.bin" in archive.namelist():
        raise InputError("the size of an .xlsb workbook cannot be checked. Save it as .xlsx.")
    if "content.xml" not in archive.namelist():
        return
    name, row, column, height, width = "", 0, 0, 0, 0
    with archive.open("content.xml") as stream:
        for _, element in ElementTree.iterparse(stream, ["start"]):
            settings = {key.rpartition("}")[2]: value for key, value in element.items()}
            if element.tag.endswith("}table"):
                name, row, height, width = settings.get("name", ""), 0, 0, 0
            elif element.tag.endswith("}table-row"):
                row, column = row + int(settings.get("number-rows-repeated", 1)), 0
            elif element.tag.endswith("table-cell"):
                column += int(settings.get("number-columns-repeated", 1))
                if settings.keys() & {"value-type", "value", "formula"}:
                    height, width = row, max(width, column)
                    check_extent(name, height, width)
            element.clear()


def _members(archive: ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's name, and the file in the archive that holds it."""
    present = {name.casefold(): name for name in archive.namelist()}
    parts = [present.get(name, "") for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")]
    if all(parts):
        book, relations = (ElementTree.fromstring(archive.read(part)) for part in parts)
        targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
        for sheet in book.iterfind(".//{*}sheet"):
            key = next((value for key, value in sheet.items() if key.endswith("}id")), "")
            if member := present.get(posixpath.join("/xl", targets.get(key, ""))[1:].casefold()):
                yield sheet.get("name", ""), member


def _pieces(archive: ZipFile, member: str) -> Iterator[bytes]:
    """The XML, cut between tags."""
    with archive.open(member) as stream:
        rest = b""
        while piece := stream.read(1 << 22):
            whole, bracket, after = piece.rpartition(b">")
            yield rest + whole + bracket
            rest = after


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))
