"""Text to lines, and lines to cells under one separator."""

import csv
import re
from contextlib import suppress
from functools import cache

from gradfit.data.files.cells import SHAPE, kind_of
from gradfit.data.files.source import LINE_TOO_LONG, LONGEST_LINE
from gradfit.errors import InputError

SPACES = " "
SEPARATORS = ["\t", ";", ",", "|", SPACES]  # Ties go to the earlier, which is rarer inside a cell.
MOST_LINES_IN_A_CELL = 20

COMMENT = re.compile(r"\s*(?!#[A-Z/0]{3,5}[!?]|#N/A)(?:#+|%+|//|!)")
RULE = re.compile(r"[-=_*+|:~`\s]*")
_TRAILING_COMMENT = re.compile(r'([-+.\d][^"#]*)\s#\s.*')
# Between spaces, a quoted text is one cell, and so is a date with its time.
_TOKEN = re.compile(r'"([^"]*)"|((?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4} (?=\d\d?:\d\d))?\S+(?: [AP]M\b)?)')
_OPENS_QUOTE = re.compile(r'(?:^|[,;\t])"(?:[^"]|"")*+$')


def split_lines(text: str) -> list[str]:
    """The lines. One whose quoted cell runs on takes in the following ones, which stay behind as blanks."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if max(map(len, lines)) > LONGEST_LINE:
        raise InputError(LINE_TOO_LONG)
    unclosed = [row for row, line in enumerate(lines) if line.count('"') % 2] if '"' in text else []
    for first, last in zip(unclosed, unclosed[1:], strict=False):  # noqa: RUF007
        opens = lines[first].count('"') % 2 and _OPENS_QUOTE.search(lines[first])
        if opens and last - first < MOST_LINES_IN_A_CELL:
            lines[first : last + 1] = [" ".join(lines[first : last + 1])] + [""] * (last - first)
    return lines


def split_cells(line: str, separator: str) -> list[str]:
    if "#" in line and (commented := _TRAILING_COMMENT.fullmatch(line.lstrip(" "))):
        line = commented[1]
    if separator == SPACES:
        if '"' in line or ":" in line:
            return [quoted.strip() or bare for quoted, bare in _TOKEN.findall(line)]
        return line.split()
    cells = line.split(separator)
    if '"' in line:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


class Grid:
    """Lines with the pattern of each. A comment, or a line with nothing in it, has the empty pattern."""

    def __init__(self, lines: list[str], separator: str) -> None:
        self.lines = lines
        self.separator = separator
        self.patterns = list(map(cache(self._pattern), "\n".join(lines).translate(SHAPE).split("\n")))

    def cells(self, row: int) -> list[str]:
        return split_cells(self.lines[row], self.separator)

    def is_comment(self, row: int) -> bool:
        return bool(COMMENT.match(self.lines[row]))

    def _pattern(self, shape: str) -> str:
        if COMMENT.match(shape) or RULE.fullmatch(shape):
            return ""
        cells = split_cells(shape, self.separator)
        return "".join(map(kind_of, cells)) if any(cells) else ""
