"""Several x, y pairs side by side, as spectrometers and plotting programs export them."""

import re

import numpy as np

from gradfit.io.axes import as_numbers, is_regular, is_sorted
from gradfit.io.frame import Frame
from gradfit.io.options import COLUMNS, PAIRS, either

FEWEST_TO_TELL = 8  # Fewer values are sorted by chance too often.
LARGEST_GROUP = 3  # x, y and its error
WORDS = re.compile(r"[^\W\d_]+")


def x_columns(table: Frame, first: int, last: int | None = None) -> list[int]:
    """The first x column and every later one up to `last`. Each is the x of the columns that follow it."""
    found = [first]
    if table.layout == COLUMNS or len(table.columns) < first + 3:
        return found
    for number in range(first + 2, len(table.columns) if last is None else last):
        column, y = table.columns[number - 1 : number + 1]
        if number < found[-1] + 2 or column.is_text or column.is_empty or y.is_text:
            continue
        if column.values.dtype != table.columns[first - 1].values.dtype:
            continue
        if table.layout == PAIRS or _is_x(table, first, found[-1], number):
            found.append(number)
    return found


def x_for(table: Frame, first: int, y: int) -> int:
    """The x that goes with this y."""
    return x_columns(table, first, y)[-1]


def _words(table: Frame, number: int) -> set[str]:
    return set(WORDS.findall(table.columns[number - 1].label.casefold()))


def _is_x(table: Frame, first: int, current: int, number: int) -> bool:
    """`current` is the x that the column after this one would otherwise have."""
    x, before, column, y = (table.columns[n - 1] for n in (current, number - 1, number, number + 1))
    words = [_words(table, n) for n in (first, first + 1, number, number + 1)]
    # What a header shares with the next names the sample, as in "time A, signal A".
    is_namesake = set() != words[0] - words[1] == words[2] - words[3]
    if is_namesake and (column.label == x.label or words[1] == words[3]):
        return True
    if not is_sorted(column.values):
        return False
    is_grouped = before.alias != column.alias == y.alias != "" and not column.name  # under its sample's name
    is_copy = np.array_equal(as_numbers(column.values), as_numbers(x.values))
    ended = np.isnan(column.values)
    outlasts = (~ended & np.isnan(x.values)).sum() > 1 and np.array_equal(ended, np.isnan(y.values))
    if is_namesake or is_grouped or is_copy or outlasts:
        return True
    if (~ended).sum() >= FEWEST_TO_TELL and _may_be_x(table, current, number):
        pair = f"be the x of column {number + 1}", f"--layout pairs (or --x {number})"
        curve = "be one more curve", f"--layout columns (or --x {current})"
        raise table.error(either(table.describe(number), pair, curve))
    return False


def _may_be_x(table: Frame, current: int, number: int) -> bool:
    """Whether a sorted column is set apart, or has no name of its own and is part of a pattern."""
    before, column, y = table.columns[number - 2 : number + 1]
    if y.is_empty or (before.is_empty and not before.name):
        return not y.is_empty
    has_unit_of_x = "" != table.unit(current) == table.unit(number) != table.unit(current + 1)
    size = number - current
    # A spreadsheet's letter is no name.
    if size > LARGEST_GROUP or (len(column.name) > 1 and not has_unit_of_x):
        return False
    xs, ys = (
        [own.values for own in table.columns[start::size] if not own.is_text]
        for start in (number - 1, current)
    )
    if all(map(is_regular, xs)) and not any(map(is_regular, ys)):
        return True
    return all(map(is_sorted, xs)) and not any(map(is_sorted, ys))
