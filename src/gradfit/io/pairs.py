"""Several x, y pairs side by side, as spectrometers and plotting programs export them."""

import re

import numpy as np

from gradfit.io.axes import as_numbers, is_regular, is_sorted
from gradfit.io.frame import Frame
from gradfit.io.options import COLUMNS, PAIRS, either

FEWEST_TO_TELL = 6  # Fewer values are sorted by chance too often.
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
    original, before, column, y = (table.columns[n - 1] for n in (current, number - 1, number, number + 1))
    # What a header shares with the next names the sample, as in "time A, signal A".
    quantities = [_words(table, n) - _words(table, n + 1) for n in (first, number)]
    is_namesake = bool(quantities[0]) and quantities[0] == quantities[1]
    if is_namesake and (
        column.label == original.label or _words(table, first + 1) == _words(table, number + 1)
    ):
        return True
    if not is_sorted(column.values):
        return False
    is_grouped = before.alias != column.alias == y.alias != "" and not column.name  # under its sample's name
    if is_namesake or is_grouped or np.array_equal(as_numbers(column.values), as_numbers(original.values)):
        return True
    own, of_y, of_original = (np.isnan(each.values) for each in (column, y, original))
    if (~own & of_original).sum() > 1 and np.array_equal(own, of_y):  # It goes on where that x has ended.
        return True
    # A name of its own makes it another measurement, unless an empty column sets it apart.
    is_named = len(column.name) > 2 and not (before.is_empty and not before.name)
    has_same_unit = table.unit(number) == table.unit(first) != "" and table.unit(number) != table.unit(
        first + 1
    )
    if (is_named and not has_same_unit) or (~own).sum() < FEWEST_TO_TELL or y.is_empty:
        return False
    measured = table.columns[current]
    if (
        measured.is_text
        or (is_regular(column.values) and not is_regular(y.values))
        or not (is_sorted(measured.values) or is_sorted(y.values))
    ):
        raise table.error(
            either(
                table.describe(number),
                (f"be the x of column {number + 1}", f"--layout pairs (or --x {number})"),
                ("be one more curve", f"--layout columns (or --x {current})"),
            )
        )
    return False
