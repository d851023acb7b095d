"""Values that run on from one line to the next, as diffractometers and Fortran programs write them."""

import math
from itertools import groupby

import numpy as np

from gradfit.errors import InputError
from gradfit.io.axes import ROWS_JUDGED, is_regular, is_sorted
from gradfit.io.cells import HOLE, NUMBER, to_float
from gradfit.io.frame import Column
from gradfit.io.grid import SPACES, Grid
from gradfit.io.layout import Layout
from gradfit.io.options import WRAPPED, Options, either
from gradfit.io.table import Table

FEWEST_LINES, FEWEST_VALUES = 3, 40  # Fewer are smooth along the lines by chance.
# With so many, the numbers' own course outweighs what may be names above them.
MANY_A_LINE, MANY_LINES = 6, 10
FLAT_WIDTHS = range(4, 21)  # The counts to a line that instruments write.
LONGEST_RECORD = 64  # lines
LINES_SEARCHED, LINES_SAMPLED = 10, 2000  # Above the table, for its axis; and within it.
# In one curve, neighbours along a line differ by less than this share of what neighbours down a column do.
# The second share allows for chance where there is only noise.
SMOOTHER, AS_ROUGH = 0.7, 1.2
YS, XY, XYE, X_THEN_YS = "y", "xy", "xye", "x, then y"  # the points on a line, with a letter for each value
READINGS = ("be wrapped over the lines", "--layout wrapped"), ("stand in columns", "--layout columns")
DOUBT = either("the numbers", *READINGS)


def with_records_joined(grid: Grid, options: Options) -> Grid:
    """The grid with each record on one line, where lines of unequal length repeat in a cycle."""
    lengths = {len(pattern) for pattern in set(grid.patterns) if _is_numbers(pattern)}
    if len(lengths) < 2 or options.layout not in (None, WRAPPED):
        return grid
    runs = groupby(range(len(grid.lines)), lambda row: _is_numbers(grid.patterns[row]))
    rows = max((list(own) for is_numbers, own in runs if is_numbers), key=len)
    skipped, period = _cycle([len(grid.patterns[row]) for row in rows])
    rows = rows[skipped:]
    if period == 1 or is_sorted(grid.floats(rows[:ROWS_JUDGED], 0)):
        return grid
    if options.layout is None:
        raise InputError(DOUBT)
    lines = grid.lines.copy()
    for start in rows[::period]:
        stop = min(start + period, rows[-1] + 1)
        record = grid.separator.join(line.strip(f" {grid.separator}") for line in lines[start:stop])
        lines[start:stop] = [record] + [""] * (stop - start - 1)
    joined = Grid(lines, grid.separator)
    joined.is_unwrapped = True
    return joined


def _cycle(widths: list[int]) -> tuple[int, int]:
    """The lines to pass over, which may hold settings, and the period with which the others repeat."""
    for skipped in range(min(FEWEST_LINES, len(widths))):
        own = widths[skipped:]
        for period in range(1, min(LONGEST_RECORD, len(own) // 2) + 1):
            if len(own) >= 2 * FEWEST_LINES and own[period:] == own[:-period]:
                return skipped, period
    return 0, 1


def _is_numbers(pattern: str) -> bool:
    return set(pattern.rstrip(HOLE)) == {NUMBER}


def unwrapped(table: Table, layout: Layout, options: Options) -> Table | None:
    """The one curve that runs along the table's lines, or None if it stands in columns."""
    is_asked = options.layout == WRAPPED and not layout.grid.is_unwrapped
    is_numbers = all(column.is_numeric for column in table.columns)
    if is_asked and (not is_numbers or layout.broken):
        raise InputError("--layout wrapped needs lines of numbers that are equal in length, or go in cycles.")
    if not is_asked and (options.layout or not is_numbers or not _may_be_wrapped(table, layout)):
        return None
    rest = _short_line(layout, len(table.columns), options)
    form = _form_of(table, is_ragged=bool(rest))
    if not is_asked and form == X_THEN_YS:  # Each column is a true curve too, such as one month of each year.
        table.doubt = DOUBT
        table.notes.append("The values seem to run on along the lines; --layout wrapped takes them all.")
    if not is_asked and form in (None, X_THEN_YS):
        return None
    values = np.concatenate([np.column_stack([column.values for column in table.columns]).ravel(), rest])
    values = values[: len(values) - np.isnan(values[::-1]).argmin()]
    width, note = len(table.columns), "The values were read along the lines, as one curve."
    lines = np.array([*map(table.line, range(len(table))), table.line(-1) + 1]).repeat(width)[: len(values)]
    if form in (None, YS) and (x := _stated_axis(layout, len(values), width)) is not None:
        arrays, lines = [x, values[: len(x)]], lines[: len(x)]
        note += " Its x comes from the start, step and end above them."
    elif is_asked:
        arrays, lines = _points(values, lines, width, form or YS)
    else:
        raise InputError(DOUBT)
    return Table(list(map(Column, arrays)), lines, [note])


def _may_be_wrapped(table: Table, layout: Layout) -> bool:
    width = len(table.columns)
    # Names rule it out, but between spaces a line of prose may have a word for each column by chance.
    is_named = any(table.names) and (layout.grid.separator != SPACES or width < MANY_A_LINE)
    return width > 1 and len(table) >= FEWEST_LINES and not is_named


def _form_of(table: Table, is_ragged: bool) -> str | None:
    """What each line seems to hold, if not one value of each column."""
    sample = np.column_stack([column.values[:LINES_SAMPLED] for column in table.columns])
    width, first = sample.shape[1], sample[:, 0]
    if any(table.names):
        return YS if len(sample) >= MANY_LINES and _runs_along(sample, SMOOTHER / 2) else None
    for form in (XY, XYE):
        if _has_groups(sample, len(form)):
            return form
    if width == 2 and is_regular(first):  # Then y may well lie between one x and the next.
        return None
    is_counts = bool((sample[:-1] == np.abs(np.trunc(sample[:-1]))).all())
    # Flat counts are no smoother along the lines than down, but no column of them could be x.
    may_be_flat = (is_counts or is_ragged or np.isnan(sample[-1, -1])) and width in FLAT_WIDTHS
    is_in_order = (first[1:] >= first[:-1]).all() or (first[1:] <= first[:-1]).all()
    if _runs_along(sample, AS_ROUGH if may_be_flat and not is_in_order else SMOOTHER):
        return YS
    return X_THEN_YS if width >= MANY_A_LINE and is_regular(first) and _runs_along(sample[:, 1:]) else None


def _points(
    values: np.ndarray, lines: np.ndarray, width: int, form: str
) -> tuple[list[np.ndarray], np.ndarray]:
    """The columns of the curve, and the line of each point."""
    if form != X_THEN_YS:
        size, count = len(form), len(values) // len(form)
        return list(values[: count * size].reshape(count, size).T), lines[::size][:count]
    firsts, is_y = values[::width], np.arange(len(values)) % width > 0
    with np.errstate(all="ignore"):
        steps = np.append(np.diff(firsts), firsts[-1] - firsts[-2])
        x = firsts[:, None] + steps[:, None] * np.arange(width - 1) / (width - 1)
    return [x.ravel()[: is_y.sum()], values[is_y]], lines[is_y]


def _runs_along(values: np.ndarray, margin: float = SMOOTHER) -> bool:
    """Whether the step from a line's end to the next line is like the steps within lines."""
    values = values[:-1] if np.isnan(values[-1, -1]) else values
    if values.size < FEWEST_VALUES or min(values.shape) < 2:
        return False
    with np.errstate(all="ignore"):
        limit = margin * np.abs(values[1:] - values[:-1]).mean()
        along = np.abs(values[:, 1:] - values[:, :-1]).mean()
        across = np.abs(values[1:, 0] - values[:-1, -1]).mean()
        # Long lines have few ends, and one may fall on a peak.
        return bool(along < limit and across < max(limit, 2 * along * (values.shape[1] >= MANY_A_LINE)))


def _has_groups(values: np.ndarray, size: int) -> bool:
    """Whether each line holds several points, with x rising or falling through all of them."""
    width = values.shape[1]
    if width % size or width == size or values.size < FEWEST_VALUES:
        return False
    return is_sorted(values[:, ::size].ravel()) and not is_sorted(values.ravel())


def _short_line(layout: Layout, width: int, options: Options) -> list[float]:
    grid, row = layout.grid, layout.block.stop
    if row == len(grid.lines) or not _is_numbers(grid.patterns[row]) or len(grid.patterns[row]) > width:
        return []
    return [to_float(cell, options.decimal or ".") for cell in grid.cells(row) if cell]


def _stated_axis(layout: Layout, count: int, width: int) -> np.ndarray | None:
    """The x of a line above that begins with a start, a step and an end which give this many points."""
    for line in layout.grid.lines[max(0, layout.block.start - LINES_SEARCHED) : layout.block.start]:
        words = line.replace(",", " ").split()
        numbers = [to_float(word, ".") for word in words[:3]]
        if len(words) == 2:  # The first and the last channel.
            numbers.insert(1, 1.0)
        if len(numbers) == 3 and all(map(math.isfinite, numbers)):
            start, second, third = numbers
            for step, end in ((second, third), (third, second)):
                points = round((end - start) / step, 2) + 1 if step else 0
                # The last line may be filled out with zeros.
                if count - width < points <= count and points % 1 == 0 and points > 0:
                    return start + step * np.arange(points)
    return None
