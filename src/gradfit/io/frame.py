"""The columns of a file, and how to ask for one."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from gradfit.data.units import is_unit
from gradfit.errors import InputError, printable, unknown
from gradfit.lazy import lazy

ColumnKey = str | int
EXACT_INTEGERS = 2**53  # Larger whole numbers lose digits as floats, so labels must be kept as written.
TEXT = np.dtypes.StringDType()  # Of variable width, so that one long remark does not lengthen every row.
NAME_WITH_UNIT = re.compile(r"([^(\[]*)[(\[]([^()\[\]]*)[)\]]")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_of(items: Iterable[object], most: int = 5, between: str = ", ") -> str:
    """Text like "4, 9, 12, …"."""
    texts = list(map(str, islice(items, most + 1)))
    return between.join(texts[:most] + ["…"] * (len(texts) > most))


def list_some(noun: str, items: Sequence[int] | np.ndarray, number: Callable[[int], int] = int) -> str:
    return f"{noun}{'s' if len(items) > 1 else ''} {first_of(map(number, items))}"


def misfits(lines: Sequence[int] | np.ndarray) -> str:
    listed = list_some("line", lines)
    return f"Dropped {counted(len(lines), 'row')} that did not fit the table's columns ({listed})"


def is_missing(values: np.ndarray) -> np.ndarray:
    return values == "" if values.dtype.kind == "T" else np.isnan(values)


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


@dataclass
class Column:
    values: np.ndarray
    name: str = ""
    unit: str = ""
    alias: str = ""
    comment: str = ""  # from below its unit
    remark: str = ""  # how it was read, where that could surprise
    doubt: str = ""  # why it cannot be read without an option
    written: np.ndarray | None = None  # the cells' text, where the values lose some of it, or else empty

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})".strip() if self.unit else self.name

    @property
    def stem(self) -> str:
        """The name without a unit in brackets."""
        match = NAME_WITH_UNIT.fullmatch(self.name)
        return match[1].strip() if match else self.name

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "T"

    @property
    def is_numeric(self) -> bool:
        """Plain numbers, as opposed to dates, times and text."""
        return self.values.dtype.kind == "f"

    def texts(self) -> np.ndarray:
        """The cells as labels. As written where that is known, so that 007 stays as it is."""
        if self.is_text:
            return self.values
        levels, index = np.unique(self.values, return_inverse=True)
        spelled = np.array([str(level).removesuffix(".0") for level in levels.tolist()], dtype=TEXT)
        texts = np.where(is_missing(levels), "", spelled)[index]
        return texts if self.written is None else np.where(self.written == "", texts, self.written)

    @property
    def is_empty(self) -> bool:
        begins_with_number = self.is_numeric and not math.isnan(self.values[0])
        return not (self.doubt or begins_with_number) and bool(is_missing(self.values).all())


@dataclass(eq=False, repr=False)
class Frame:
    """Named columns of equal length, and the lines of the file that they came from."""

    columns: list[Column]
    lines: Any  # Indexed by a row, it gives the line, from 1.
    notes: list[str] = field(default_factory=list)
    response: int | None = None  # the column that the file's format means as y
    broken: int = 0  # lines inside the table that are not among its rows
    row_noun: str = "line"  # what `line` counts
    source: str = "the table"
    sheet: str = ""
    layout: str | None = None  # as the user gave it
    doubt: str = ""  # why no column can be taken for y unless it is named

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def units(self) -> list[str]:
        return [self.unit(number) for number in range(1, len(self.columns) + 1)]

    @property
    def labels(self) -> list[str]:
        """Name and unit of each column, as an axis shows them."""
        return [printable(column.label) for column in self.columns]

    @lazy
    def with_values(self) -> list[int]:
        """The numbers of the columns that are neither text nor empty."""
        return [n for n, column in enumerate(self.columns, 1) if not column.is_text and not column.is_empty]

    def keys(self) -> list[str]:
        """A key for each column: its header, else a name above or below that, else its number."""
        counts = Counter(self.names)

        def key(number: int, column: Column) -> str:
            if column.name and counts[column.name] == 1:
                return column.name
            others = (name for name in (column.alias, column.comment) if self.named(name) == [number])
            return next(others, str(number))

        return [key(number, column) for number, column in enumerate(self.columns, start=1)]

    def line(self, row: int) -> int:
        """The file's line, from 1, that holds the row at this index."""
        return int(self.lines[range(len(self))[row]])

    def number(self, key: ColumnKey) -> int:
        """The column's number, from 1. Text is a header if there is such a one, and otherwise a number."""
        if isinstance(key, str) and (numbers := self.named(key)):
            if len(numbers) > 1:
                listed = list_some("column", numbers)
                raise self.error(f"{key!r} is the header of {listed}. Give the column's number.")
            return numbers[0]
        if not re.fullmatch(r"\s*-?[0-9]{1,9}\s*", str(key)):
            raise self.error(str(unknown("column", key, self.keys())))
        if not 1 <= int(key) <= len(self.columns):
            raise self.error(f"there is no column {key}. They count from 1 to {len(self.columns)}.")
        return int(key)

    def named(self, name: str) -> list[int]:
        """The numbers of the columns with this header, by the closest spelling that any has."""
        loose = folded(name)
        spellings = enumerate([name, loose, name, loose, loose, loose] if loose else [])
        return list(next(filter(None, map(self._index.get, spellings)), []))

    @lazy
    def _index(self) -> dict[tuple[int, str], list[int]]:
        """Column numbers by each spelling of their header, ranked: the name as written and folded, its stem
        likewise, the cell above it, and the one below.
        """
        index: dict[tuple[int, str], list[int]] = {}
        aliases = ["", *(column.alias and folded(column.alias) for column in self.columns), ""]
        for number, column in enumerate(self.columns, start=1):
            name, stem, (before, alias, after) = column.name, column.stem, aliases[number - 1 : number + 2]
            spellings = {(0, name), (1, folded(name))} if name else set()
            if stem != column.label:
                spellings |= {(2, stem), (3, folded(stem)), (3, folded(column.label))}
            if alias and not alias.isdigit():
                spellings |= {(4, folded(f"{alias} {own}")) for own in (name, stem, "")}
            if before != alias == after:  # A sample's name over a pair means the second, which is measured.
                spellings.discard((4, alias))
            if column.comment:
                spellings.add((5, folded(column.comment)))
            for spelling in spellings:
                index.setdefault(spelling, []).append(number)
        return index

    def unit(self, number: int) -> str:
        """From the cells, from brackets, or from the end of a header such as "U / mV" or "error_mV"."""
        column = self.columns[number - 1]
        match, last = NAME_WITH_UNIT.fullmatch(column.name), re.split(r" / |, |_", column.name)[1:][-1:]
        # A single letter after an underscore is more often an index, as in y_A.
        ending = (text for text in last if is_unit(text) and not re.fullmatch(r".*_[^Vs]", column.name))
        return column.unit or (match[2].strip() if match else next(ending, ""))

    def describe(self, number: int | None) -> str:
        """None stands for the x of a lone column."""
        if number is None:
            return "the row number from 0"
        name = self.columns[number - 1].name
        return f"column {number} ({name[:60]!r})" if name else f"column {number}"

    def axis_label(self, columns: Mapping[str, int | None]) -> str:
        """For these columns, by the names that stand in where they have no header."""
        labels = ((self.columns[n - 1].label or name) if n else "row" for name, n in columns.items())
        return printable(", ".join(labels))

    def remarks(self, numbers: Iterable[int | None]) -> list[str]:
        return [f"Column {n} {remark}." for n in numbers if n and (remark := self.columns[n - 1].remark)]

    def error(self, message: str) -> InputError:
        return InputError(printable(f"{self.source}: {message}"))

    def __len__(self) -> int:
        return len(self.columns[0].values)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, key: ColumnKey) -> np.ndarray:
        number = self.number(key)
        column = self.columns[number - 1]
        if column.doubt:
            raise self.error(f"in {self.describe(number)}, {column.doubt}")
        return column.values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        numeric = [self[n] for n, column in enumerate(self.columns, 1) if column.is_numeric]
        return np.array(numeric, dtype=dtype or float).reshape(len(numeric), len(self)).T

    def __repr__(self) -> str:
        lines = [f"Table of {counted(len(self), 'row')} and {counted(len(self.columns), 'column')}"]
        lines[0] += f" from {self.source}"
        for number, column in enumerate(self.columns[:12], start=1):
            values = first_of((str(value)[:26] for value in column.values), 3)
            lines.append(f"{number:3} {column.label[:30]:30} {column.doubt or values}")
        return printable("\n".join(lines + ["  …"] * (len(self.columns) > 12)))
