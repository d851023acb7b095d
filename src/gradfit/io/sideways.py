"""Tables with a curve in each row, as plate readers and spectral libraries write them."""

import re

import numpy as np

from gradfit.errors import InputError
from gradfit.io.axes import AXIS_NAME, ROWS_JUDGED, counts_rows, is_regular, is_sorted
from gradfit.io.cells import WORD, count_values, kinds_of, lead, reach
from gradfit.io.columns import Converter
from gradfit.io.frame import Column
from gradfit.io.header import Heading
from gradfit.io.layout import Layout
from gradfit.io.options import ROWS, Options, either
from gradfit.io.table import Table
from gradfit.lazy import lazy

FEW_POINTS, MANY_POINTS = 4, 8  # Fewer make no curve; and so many are not in order by chance.
HEADER_LINES = 3  # Above the rows. Any of them may hold x.
LEAP = 3  # In steps of x. A line that begins further from the end of the one above does not go on with it.
LABEL_NAME = re.compile(r"(sample|well|spectrum|curve|name|id|label|series|gene|content|country)s?\b.*", re.I)
NUMBERED = re.compile(r"(\D+)(\d+(?:\.\d+)?)(\D*)")  # as in "X400" or "Day 7"
SPELLED_TIME = re.compile(r"(\d+) h(?: (\d\d?) min)?(?: (\d\d?) s)?")
SERIAL = re.compile(r"\d+|^[A-Z](?=\d|$)")  # What differs between labels such as A1 and B2.
READINGS = ("have a curve in each row", "--layout rows"), ("have one in each column", "--layout columns")
DOUBT = either("the table", *READINGS)
NOTE = "Each row was read as a curve, and is counted as a column; --layout columns reads down instead."


class Sideways:
    """A layout seen by rows. `top` is the line that would hold x, with its values at `points`."""

    def __init__(self, layout: Layout, options: Options) -> None:
        self.layout, self.options = layout, options
        grid, start, width = layout.grid, layout.block.start, len(layout.cells)
        last = grid.patterns[layout.rows[-1]]
        labels = last[: lead(last)].rfind(WORD) + 1
        self.is_labelled = labels > 0
        self.is_named = 2 * sum(bool(heading.name) for heading in layout.headings) > width
        nearby = range(max(0, start - HEADER_LINES), start)
        above = [row for row in nearby if 2 * count_values(grid.patterns[row]) > width]
        if above and grid.above(above[-1]) == grid.patterns[above[-1]]:
            above = []  # It is the end of another table.
        self.is_header = bool(above)
        self.top = (grid.cells(above[-1]) + [""] * width)[:width] if above else self._row(0)
        names = [heading.name for heading in layout.headings]
        first = labels or int(not names[0])
        matches = (NUMBERED.fullmatch(name) for name in names[first:])
        self.is_numbered = bool(first) and not self.is_header and _have_one_stem(list(matches))
        if self.is_numbered:
            self.is_header, self.top = True, names[:first] + [NUMBERED.sub(r"\2", n) for n in names[first:]]
        elif SPELLED_TIME.fullmatch(names[-1]):
            self.is_header, self.top = True, names
        if self.top and SPELLED_TIME.fullmatch(self.top[-1]):
            self.top = [_as_clock(cell) for cell in self.top]
        kinds = kinds_of(self.top)
        self.points = range(max(lead(kinds), labels), reach(kinds))

    def is_meant(self) -> bool:
        """Whether the rows are the curves. Raises where that is as plausible as the opposite."""
        count = len(self.points)
        is_axis_name = any(map(AXIS_NAME.search, self.top[: self.points.start]))
        if count < FEW_POINTS or (self.is_named and not self.is_header and not is_axis_name):
            return False
        x = self._converted(self.top[self.points.start : self.points.stop])
        in_order = x.dtype.kind != "T" and is_sorted(x)
        if not self.is_labelled:
            return in_order and count >= MANY_POINTS and self._has_no_x_below(x)
        looks_like_x = self.is_header or is_axis_name or not self._x_name or (in_order and is_regular(x))
        if self.is_numbered:
            is_plausible = in_order and not counts_rows(x)  # x1, x2, x3 are variables.
        elif in_order and self.has_x and looks_like_x:
            return True
        else:
            is_wide = count > len(self.layout.rows) and (in_order or count >= MANY_POINTS)
            is_plausible = not self.is_named and (is_wide or count > MANY_POINTS)
        if is_plausible and self._label_column is not None:
            raise InputError(DOUBT)
        return False

    def table(self) -> Table:
        if not self.points:
            raise InputError("the first row holds no values, so the rows cannot be curves.")
        rows = list(map(list, zip(*self.layout.cells, strict=True)))[self.has_x and not self.is_header :]
        column = self._label_column
        names = [" ".join(self._labels(row)) if column is None else row[column] for row in rows]
        if self.has_x:
            rows, names = [self.top, *rows], [self._x_name or "x" * any(names), *names]
        cells = [row[self.points.start : self.points.stop] for row in rows]
        columns = [] if self.has_x else [Column(np.arange(len(self.points), dtype=float), "x")]
        columns += Converter(cells, self.layout.grid.separator, self.options).convert(map(Heading, names))
        return Table(columns, range(self.points.start + 1, self.points.stop + 1), [NOTE], row_noun="cell")

    @lazy
    def has_x(self) -> bool:
        """The first row is no x if it is labelled as the second is, as A1 and A2 are."""
        if self.is_header or len(self.layout.rows) < 2:
            return self.is_header
        first, second = (" ".join(self._labels(self._row(index))) for index in (0, 1))
        return not first or bool(AXIS_NAME.search(first)) or SERIAL.sub("", first) != SERIAL.sub("", second)

    @lazy
    def _x_name(self) -> str:
        """The label beside x, unless it only heads the labels below it."""
        labels = [cell for cell in self.top[: self.points.start] if cell]
        if len(labels) == 1 and not LABEL_NAME.fullmatch(labels[0]):
            return labels[0]
        return next(filter(AXIS_NAME.search, labels), "")

    @lazy
    def _label_column(self) -> int | None:
        """The first column outside the points that tells the rows apart, by words if any does."""
        start = self.has_x and not self.is_header
        outside = (index for index in range(len(self.layout.cells)) if index not in self.points)
        labels = {index: self.layout.cells[index][start : start + ROWS_JUDGED] for index in outside}
        unique = [index for index, own in labels.items() if all(own) and len(set(own)) == len(own)]
        return min(unique, key=lambda index: WORD not in kinds_of(labels[index]), default=None)

    def _has_no_x_below(self, x: np.ndarray) -> bool:
        """With numbers all round, the first column is x if it can be."""
        down = self._converted(self.layout.cells[0][:ROWS_JUDGED])
        if down.dtype.kind != "f" or x.dtype.kind != "f":
            return False
        if self.points.start:
            is_x = self.points.start == 1 and is_sorted(down) and not counts_rows(down)
            if is_x or counts_rows(x) or AXIS_NAME.search(self.top[0]):
                return False
            if LABEL_NAME.fullmatch(self.top[0]):
                return True
            raise InputError(DOUBT)
        if self.is_header:
            return is_regular(x) and not is_sorted(down)
        if len(down) < 2 or not is_regular(x) or (len(down) > 3 and is_sorted(down[1:])):
            return False
        # In wrapped values, the second line goes on where the first ends.
        return abs(float(down[1]) - float(x[-1])) > LEAP * abs(float(x[-1]) - float(x[-2]))

    def _row(self, index: int) -> list[str]:
        return [cells[index] for cells in self.layout.cells]

    def _labels(self, row: list[str]) -> list[str]:
        return list(filter(None, row[: self.points.start] + row[self.points.stop :]))

    def _converted(self, cells: list[str]) -> np.ndarray:
        return Converter([cells], self.layout.grid.separator, self.options).convert([Heading()])[0].values


def sideways(layout: Layout, options: Options) -> Sideways | None:
    """The layout by rows, if that is how it is to be read."""
    if options.layout == ROWS:
        return Sideways(layout, options)
    if options.layout or len(layout.cells) <= FEW_POINTS:
        return None
    return view if (view := Sideways(layout, options)).is_meant() else None


def _have_one_stem(names: list[re.Match[str] | None]) -> bool:
    stems = {match and (match[1], match[3]) for match in names}
    return len(stems) == 1 and None not in stems and len({match and match[2] for match in names}) > 1


def _as_clock(cell: str) -> str:
    match = SPELLED_TIME.fullmatch(cell)
    return "{}:{:0>2}:{:0>2}".format(*match.groups("0")) if match else cell
