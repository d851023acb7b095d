"""Cells to typed columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, repeat

import numpy as np

from gradfit.errors import InputError
from gradfit.io.axes import SAMPLED
from gradfit.io.cells import (
    EITHER_WAY,
    HOLE,
    LONGEST_VALUE,
    NUMBER,
    PLAIN,
    QUANTITY,
    TIME,
    WITH_UNIT,
    WORD,
    evident_mark,
    kinds_of,
    to_floats,
)
from gradfit.io.frame import EXACT_INTEGERS, TEXT, Column
from gradfit.io.header import Heading
from gradfit.io.options import Options
from gradfit.io.times import ONE_DAY, to_times
from gradfit.lazy import lazy

MOSTLY_WORDS = 4  # A column with so many words to each value holds labels, even if they are few.
LABELS_SAMPLED = 100  # Cells. Labels repeat within so many.
FIRST_BATCH, BATCH = 6, 64  # Cells. The first few usually settle the decimal mark.
_CODE = re.compile(r"\n(?:0\d+|\d{16,})\n")  # Digits that a number would not keep, as in the label 007.
_GROUPS = re.compile(r"\.\d{3}[. ']")  # A point that marks thousands, as in 1.234.567.


class Converter:
    """Converts the columns of one table, since each may need the others to tell the decimal mark."""

    def __init__(self, columns: list[list[str]], separator: str, options: Options) -> None:
        self.options = options
        self.separator = separator
        self.columns = columns
        # Most tables leave no room for doubt. A wide one is quicker to search whole than to ask by column.
        texts, is_wide = map("\n".join, columns), len(columns) > len(columns[0])
        may_be_plain = is_wide and separator != ";" and options.decimal != ","
        self.has_only_points = may_be_plain and not any("," in own or _GROUPS.search(own) for own in texts)

    @lazy
    def marks(self) -> set[str | None]:
        return {evident_mark(_numbers(cells[:SAMPLED])) for cells in self.columns if any(cells)} - {None}

    def convert(self, headings: Iterable[Heading], kinds: str = "") -> list[Column]:
        """`kinds` is the pattern of every row, where they all have the same."""
        return list(map(self._column, self.columns, headings, chain(kinds, repeat(""))))

    def _column(self, cells: list[str], heading: Heading, kind: str) -> Column:
        if not any(cells):
            return Column(np.array([np.nan] * len(cells)), *heading)
        column = Column(np.empty(0), *heading)
        kinds = kind * len(cells) or kinds_of(cells)
        kind = max(NUMBER + TIME + QUANTITY, key=kinds.count)
        # A column of readings may be full of "<LOD", but a column of names has many different words.
        mixed = kinds.count(kind) + kinds.count(HOLE) < len(kinds)
        words = mixed and {cell for cell, own in zip(cells, kinds, strict=True) if own not in (kind, HOLE)}
        try:
            if words and (
                len(words) > kinds.count(kind) or MOSTLY_WORDS * kinds.count(kind) < kinds.count(WORD)
            ):
                column.values = np.array(cells, TEXT)
            elif kind == TIME:
                column.values, column.remark = to_times(cells, column.label, self.options.dayfirst)
                column.written = np.array(cells, TEXT) if words else None
            elif kind == QUANTITY:
                self._convert_quantities(cells, column)
            else:
                column.values = to_floats(cells, self.decimal_mark(cells))
                is_long = (np.abs(column.values) >= EXACT_INTEGERS).any()
                if words or is_long or _has_code(cells[:SAMPLED]):
                    column.written = np.array(cells, TEXT)
        except InputError as doubt:
            # Raised only if the column is used: an unclear date beside x and y harms nobody.
            column.values, column.doubt = np.full(len(cells), np.nan), str(doubt)
        return column

    def decimal_mark(self, cells: list[str]) -> str:
        if self.has_only_points:
            return "."
        if mark := evident_mark(_numbers(cells)) or self.options.decimal:
            return mark
        numbers = list(_numbers(cells))
        example = next(filter(EITHER_WAY.fullmatch, numbers), None)
        if example is None:
            return "," if self.marks == {","} else "."
        # Where semicolons separate, 1.234 among whole numbers is likely to be one too.
        grouped = self.separator == ";" and not self.marks and any(map(str.isdigit, numbers))
        if "." in example and self.marks != {","} and not grouped:
            return "."
        if "," in example and self.marks == {","}:
            return ","
        if "," in example and self.marks == {"."} and self.separator == ",":
            return "."
        decimal, whole = example.replace(",", "."), re.sub("[.,]", "", example)
        marks = ",." if "," in example else ".,"
        raise InputError(
            f"{example} may be {decimal} or {whole}. Give --decimal {marks[0]} or --decimal {marks[1]}"
        )

    def _convert_quantities(self, cells: list[str], column: Column) -> None:
        matches = [WITH_UNIT.fullmatch(cell.translate(PLAIN)[:LONGEST_VALUE]) for cell in cells]
        units = Counter(unit for match in matches if match and (unit := match[1] + (match[3] or "")))
        if len(units) != 1:  # 5 mV beside 1 V, or labels like 1a and 1b
            column.values = np.array(cells, TEXT)
            return
        numbers = [match[2] if match else "" for match in matches]
        column.values = to_floats(numbers, self.decimal_mark(numbers))
        column.unit = column.unit or next(iter(units))
        column.written = np.array(cells, TEXT)


def _has_code(cells: list[str]) -> bool:
    return bool(_CODE.search("\n".join(["", *cells, ""])))


def holds_numbers(cells: list[str]) -> bool:
    """Whether a column is mostly plain numbers, and not labels such as 007, whose digits must be kept."""
    kinds = kinds_of(cells)
    labels = _has_code(first := cells[:LABELS_SAMPLED]) and len(set(first)) < len(first)
    return 2 * kinds.count(NUMBER) >= len(kinds) - kinds.count(HOLE) and not labels


def join_dates_and_times(columns: list[Column]) -> list[Column]:
    """Give a column of bare dates the times of day that stand next to it."""
    for number, (dates, times) in enumerate(pairwise(columns), start=2):
        if dates.values.dtype.kind + times.values.dtype.kind == "Mm":
            known = dates.values[~np.isnat(dates.values)]
            if (known == known.astype("datetime64[D]")).all():
                remark = f"takes its time of day from column {number}"
                with np.errstate(invalid="ignore"):
                    dates.values, dates.remark = dates.values + times.values % ONE_DAY, remark
    return columns


def _numbers(cells: list[str]) -> Iterator[str]:
    """The cells that hold numbers. Their kinds are found a batch at a time."""
    for start, stop in pairwise([0, *range(FIRST_BATCH, len(cells) + BATCH, BATCH)]):
        batch = cells[start:stop]
        yield from (cell for cell, kind in zip(batch, kinds_of(batch), strict=False) if kind == NUMBER)
