"""Tables with a curve in each row, as plate readers and spectral libraries write them."""

import re
from typing import NamedTuple

import numpy as np

from gradfit.errors import InputError
from gradfit.io.axes import AXIS_NAME, counts_rows, is_regular, is_sorted
from gradfit.io.cells import VALUES, WORD, count_values, kinds_of, lead, reach
from gradfit.io.columns import Converter
from gradfit.io.frame import Column, LineNumbers
from gradfit.io.header import Heading
from gradfit.io.layout import Layout
from gradfit.io.options import ROWS, Options, either
from gradfit.io.table import Table

FEW_POINTS, MANY_POINTS = 4, 8
LABEL_NAME = re.compile(r"|(sample|well|spectrum|curve|name|id|label|index|series|gene|content)s?\b.*", re.I)
NUMBERED = re.compile(r"(\D*?)(\d+(?:\.\d+)?)(\D*)")  # as in "X400" or "Day 7"


class Top(NamedTuple):
    """The line that would hold x. `points` are the places of its values."""

    cells: list[str]
    points: range
    is_header: bool  # Otherwise it is the table's first row.


def is_sideways(layout: Layout, options: Options) -> bool:
    if options.layout or len(layout.cells) <= FEW_POINTS:
        return options.layout == ROWS
    top, pattern = _top(layout), layout.block.pattern
    count, name = len(top.points), _label(top.cells, top.points)
    if count < FEW_POINTS or (not top.is_header and any(heading.name for heading in layout.headings)):
        return False
    x = _column(layout, options, top.cells, top.points).values
    in_order = x.dtype.kind != "T" and is_sorted(x)
    if WORD not in pattern[: lead(pattern)]:
        return in_order and count >= MANY_POINTS and _unlabelled_rows_are_curves(layout, options, top, x)
    if in_order and top.is_header and not _has_numbered_names(layout):
        return True
    is_axis = in_order and (is_regular(x) or AXIS_NAME.search(name) or LABEL_NAME.fullmatch(name))
    if is_axis and not top.is_header and not _is_like_the_next(layout, top):
        return True
    labels = [_label(cells, top.points) for cells in map(layout.grid.cells, layout.rows[:200])]
    is_wide = count > len(layout.rows) and (in_order or count >= MANY_POINTS)
    if top.is_header:
        is_wide = in_order and not counts_rows(x)  # x1, x2, x3 are variables.
    if len(set(labels)) == len(labels) and (is_wide or (count > MANY_POINTS and not top.is_header)):
        readings = (
            ("have a curve in each row", "--layout rows"),
            ("have one in each column", "--layout columns"),
        )
        raise InputError(either("the table", *readings))
    return False


def turned(layout: Layout, options: Options) -> Table:
    """The table whose columns are the layout's rows."""
    top, rows = _top(layout), list(map(list, zip(*layout.cells, strict=True)))
    if not top.points:
        raise InputError("the first row holds no values, so the rows cannot be curves.")
    rows = [top.cells] * top.is_header + rows
    converter = Converter(
        [row[top.points.start : top.points.stop] for row in rows], layout.grid.separator, options
    )
    names = [_label(row, top.points) for row in rows]
    has_x = top.is_header or not _is_like_the_next(layout, top)
    if has_x and LABEL_NAME.fullmatch(names[0]):  # It heads the labels below it.
        names[0] = "x" * any(names[1:])
    columns = list(map(converter.convert, converter.columns, map(Heading, names)))
    columns = [Column(np.arange(len(top.points), dtype=float), "x")] * (not has_x) + columns
    note = "Each row was read as a curve, and is counted as a column; --layout columns reads down instead."
    table = Table(columns, LineNumbers(np.array([0]), np.array([top.points.start + 1])), [note])
    table.row_noun = "cell"
    return table


def _top(layout: Layout) -> Top:
    grid, above, width = layout.grid, layout.block.start - 1, len(layout.cells)
    if _has_numbered_names(layout):
        names = [heading.name for heading in layout.headings]
        first = lead(layout.block.pattern)
        cells = names[:first] + [NUMBERED.sub(r"\2", name) for name in names[first:]]
        return Top(cells, range(first, width), True)
    is_header = above >= 0 and 2 * count_values(grid.patterns[above]) > width >= reach(grid.patterns[above])
    cells = grid.cells(above) if is_header else [column[0] for column in layout.cells]
    kinds = kinds_of(cells)
    first = max(lead(kinds), lead(layout.block.pattern))
    return Top(cells, range(first, reach(kinds)), is_header)


def _has_numbered_names(layout: Layout) -> bool:
    """Whether labelled rows stand under names that differ only in a number."""
    first = lead(layout.block.pattern)
    if not first or not layout.headings[-1].name:
        return False
    matches = [NUMBERED.fullmatch(heading.name) for heading in layout.headings[first:]]
    stems = {match and (match[1], match[3]) for match in matches}
    return len(stems) == 1 and None not in stems and kinds_of([layout.headings[-1].name]) not in VALUES


def _label(cells: list[str], points: range) -> str:
    return " ".join(filter(None, cells[: points.start] + cells[points.stop :]))


def _column(layout: Layout, options: Options, cells: list[str], points: range) -> Column:
    own = cells[points.start : points.stop]
    return Converter([own], layout.grid.separator, options).convert(own, Heading())


def _is_like_the_next(layout: Layout, top: Top) -> bool:
    """Whether the first row is labelled as the second is, as A1 and A2 are, and so holds no x."""
    first, *second = (_label(layout.grid.cells(row), top.points) for row in layout.rows[:2])
    if not second or first == second[0]:
        return not second
    return (
        re.sub(r"\d+|\b[A-Z]\b", "", first) == re.sub(r"\d+|\b[A-Z]\b", "", second[0]) and first not in "XT"
    )


def _unlabelled_rows_are_curves(layout: Layout, options: Options, top: Top, x: np.ndarray) -> bool:
    """With numbers all round, the first column is x if it can be."""
    down = _column(layout, options, layout.cells[0], range(min(len(layout.rows), 200))).values
    if down.dtype.kind != "f" or x.dtype.kind != "f":
        return False
    if top.points.start:
        name = top.cells[0]
        return counts_rows(down) and not counts_rows(x) and bool(name and LABEL_NAME.fullmatch(name))
    if top.is_header:
        return is_regular(x) and not is_sorted(down)
    if len(down) < 2 or not is_regular(x) or (len(down) > 3 and is_sorted(down[1:])):
        return False
    # In wrapped values, the second line goes on where the first ends.
    return abs(float(down[1]) - float(x[-1])) > 3 * abs(float(x[-1]) - float(x[-2]))
