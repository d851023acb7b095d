"""Lines to cells under one separator."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import numpy as np

from gradfit.io.cells import HOLE, NUMBER, SHAPE, VALUES, WORD, kind_of, to_floats
from gradfit.lazy import lazy

SPACES = " "
SEPARATORS = ["\t", ";", ",", "|", SPACES]  # Ties go to the earlier, which is rarer inside a cell.
FEW_ROWS = 3  # Fewer rows than this may well be metadata.
LIST, GAP = WORD + NUMBER, WORD + HOLE  # The patterns of a label with its reading, and without.

# Not the errors of a spreadsheet, such as #DIV/0! or the German #NV.
COMMENT = re.compile(r"\s*(?!#[¡¿]?[A-Z/\d]{3,6}[!?]|#N/[ABD]\b|#NV\b)(?:#+|%+|//|!)")
RULE = re.compile(r"[-=_*+|:~`\s]*")
_TRAILING_COMMENT = re.compile(r'([-+.\d][^"#]*)\s#\s.*')
# Between spaces, a quoted text is one cell, and so is a date with its time.
_TOKEN = re.compile(r'"([^"]*)"|((?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4} (?=\d\d?:\d\d))?\S+(?: [AP]M\b)?)')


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
    return list(map(str.strip, cells))


class Grid:
    """Lines with the pattern of each. A comment, or a line with nothing in it, has the empty pattern.

    `skipped` says how many plain rows of a large file were left out after a line, which stands for them.
    """

    def __init__(self, lines: list[str], separator: str, skipped: dict[int, int] | None = None) -> None:
        self.lines = lines
        self.separator = separator
        self.patterns = list(map(cache(self._pattern), "\n".join(lines).translate(SHAPE).split("\n")))
        self.skipped = skipped or {}
        self.is_unwrapped = False  # whether records of several lines have been joined
        steps = np.ones(len(lines) + 1, dtype=int)
        steps[1:][list(self.skipped)] += np.array(list(self.skipped.values()), dtype=int)
        self.numbers = steps.cumsum()  # in the file, from 1

    @lazy
    def filled(self) -> np.ndarray:
        """The rows that are neither blank nor comments."""
        return np.flatnonzero(list(map(bool, self.patterns)))

    @lazy
    def is_list(self) -> bool:
        """Whether the lines are a header and labelled readings, of which a few labels may be numbers.

        Among other lines, these would be settings. So they are where rows of numbers follow them.
        """
        head, *rows = list(filter(None, self.patterns)) or [""]
        if head != 2 * WORD or not set(rows) <= {LIST, GAP, 2 * NUMBER, NUMBER + HOLE}:
            return False
        return set(rows[-FEW_ROWS:]) != {2 * NUMBER} and rows.count(LIST) > rows.count(2 * NUMBER)

    def count(self, start: int, stop: int) -> int:
        return self.numbers.item(stop) - self.numbers.item(start)

    def span(self, start: int, stop: int) -> str:
        return f"{self.numbers[start]}–{self.numbers[stop] - 1}"

    def cells(self, row: int) -> list[str]:
        return split_cells(self.lines[row], self.separator)

    def above(self, row: int) -> str:
        """The pattern of the line before this one."""
        return self.patterns[row - 1] if row > 0 else ""

    def floats(self, rows: Iterable[int], column: int) -> np.ndarray:
        return to_floats(["".join(self.cells(row)[column : column + 1]) for row in rows])

    def digits_in_values(self, row: int) -> float:
        """Their share of the row's digits. Under the wrong separator, many end up inside words."""
        shapes = split_cells(self.lines[row].translate(SHAPE), self.separator)
        in_values = "".join([shape for shape in shapes if kind_of(shape) in VALUES]).count("1")
        return (in_values + 1) / ("".join(shapes).count("1") + 1)

    def columns(self, rows: list[int], width: int) -> list[list[str]]:
        """The cells of these rows, cut or filled out to the width."""
        text = self.separator.join([self.lines[row] for row in rows])
        regular = {len(self.patterns[row]) for row in rows} == {width}
        special = '"#:' if self.separator == SPACES else '"#'
        if regular and not any(sign in text for sign in special):  # Then they can all be split at once.
            cells = split_cells(text, self.separator)
            return [cells[column::width] for column in range(width)]
        padding = [""] * width
        return list(map(list, zip(*((self.cells(row) + padding)[:width] for row in rows), strict=True)))

    def _pattern(self, shape: str) -> str:
        if COMMENT.match(shape) or RULE.fullmatch(shape):
            return ""
        cells = split_cells(shape, self.separator)
        return "".join(map(kind_of, cells)) if any(cells) else ""
