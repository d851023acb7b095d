"""Which columns are x and y when the user does not say."""

import re
from collections.abc import Collection

import numpy as np

from gradfit.io.axes import AXIS_NAME, GLANCE, SAMPLED, counts_on, counts_rows, is_regular, is_sorted
from gradfit.io.blocks import NUMBER_LIKE
from gradfit.io.cells import WORD, kind_of
from gradfit.io.frame import Column, Frame
from gradfit.io.grid import FEW_ROWS
from gradfit.io.options import either
from gradfit.io.pairs import x_for

ALL_BUT_EMPTY = 0.9  # An oscilloscope lists its settings in unnamed columns that are otherwise empty.
EVEN_STEPS = 0.01  # The share by which the steps of a set axis differ, by rounding.
INDEX_NAME = re.compile(
    r"|#|index|idx|id|no\.?|nr\.?|row ?(no\.?|number|names?|id)?|obs|point|record|rep|replicate"
    r"|unnamed: 0(\.\d)?|\.\.\.1",
    re.IGNORECASE,
)
# These count something, and are x unless a measured variable stands beside them.
COUNTER_NAME = re.compile(
    r"(cycle|scan|sweep|step|frame|sample|reading|measurement|data ?point|point|pt|chan(nel)?|pixel|bin"
    r"|n|i)s?[ _.]?(n[or]?\.?|num(ber)?|#|index)?|num(ber)?|.*[ _]index",
    re.IGNORECASE,
)
GROUP_NAME = re.compile(r"(subject|group|run|trial|batch|plate|sample|site|station)[ _]?(id|no\.?)?", re.I)
CALENDAR_PART = re.compile(r"mo(n|nth)?|day|doy|hour|hr|minute|mm|dd|hh|dy|mn", re.IGNORECASE)
WHOLE_DATE = re.compile(r"dec(imal)?[ _.]?(date|year)|^decimal$|^date$", re.IGNORECASE)
DATE_LIKE = re.compile(r"\d[-/.: ]+\w+[-/.: ]+\d|\d+ ?(h|min)\b")


def default_axes(table: Frame, taken: Collection[int] = ()) -> tuple[int | None, int]:
    """The numbers of the x and y columns. With one column of numbers there is no x."""
    x, y = headed(table, "x", taken), headed(table, "y", taken)
    if x is None:
        x = default_x(table, [*taken, y] if y else taken, need_y=y is None)
    if x is None and y is None:
        _refuse_lone_column(table, taken)
    is_flat = len(table) <= FEW_ROWS and len(free_columns(table, taken)) > len(table) + 2
    if is_flat and not any(table.names) and not table.layout:
        along = "run along the lines, a curve in each row", "--layout rows"
        raise table.error(either("the numbers", along, ("stand in columns", "--layout columns")))
    return x, y or default_y(table, [*taken, x] if x else taken, after=x or 0)


def x_of(table: Frame, taken: Collection[int], y: int | None) -> int | None:
    """The default x for this y, which is its own if the table has several."""
    x = default_x(table, taken)
    return x_for(table, x, y) if x and y else x


def _refuse_lone_column(table: Frame, taken: Collection[int]) -> None:
    """Beside a column that was meant to hold numbers, a lone column of them is as likely x as y."""
    free = free_columns(table, taken)
    for number, column in enumerate(table.columns, start=1):
        if not free or number in taken:
            continue
        cells = [cell for cell in column.values[:GLANCE] if cell] if column.is_text else []
        if column.name and column.is_empty:
            fault = f"there are no values in {table.describe(number)}. Fill it"
        elif 2 * sum(bool(NUMBER_LIKE.match(cell)) for cell in cells) > len(cells):
            fault = f"{table.describe(number)} holds text or mixed units, such as {cells[0][:40]!r}. Mend it"
        else:
            continue
        raise table.error(
            f"{fault}, or give --y {free[0]} to fit {table.describe(free[0])} against the row number."
        )


def headed(table: Frame, name: str, taken: Collection[int]) -> int | None:
    """The one column of values with this header, if it has no other role."""
    numbers = [n for n in table.named(name) if n not in taken and not table.columns[n - 1].is_text]
    return numbers[0] if len(numbers) == 1 else None


def default_x(table: Frame, taken: Collection[int], need_y: bool = False) -> int | None:
    if x := headed(table, "x", taken):
        return x
    free = free_columns(table, taken)
    while len(free) > 1 + need_y and _is_passed_over(table, free[0], free[1]):
        free = free[1:]
    if len(free) > 2 and CALENDAR_PART.fullmatch(table.columns[free[1] - 1].name):
        # Beside a year and a month, a decimal date is the whole of the time.
        free = [n for n in free if WHOLE_DATE.search(table.columns[n - 1].name)][:1] + free
    if len(free) > need_y:
        _refuse_unread_times(table, free[0], taken)
    times = [number for number in free if not table.columns[number - 1].is_numeric]
    if need_y and times and len(free) == len(times) + 1:  # The only plain numbers must be y.
        return times[0]
    return free[0] if len(free) > need_y else None


def default_y(table: Frame, taken: Collection[int], after: int) -> int:
    """The first column of plain numbers after x, or else the first of all."""
    if y := headed(table, "y", taken):
        return y
    if table.doubt:
        raise table.error(table.doubt)
    if table.response and table.response not in taken:
        return table.response
    free = [number for number in free_columns(table, taken) if table.columns[number - 1].is_numeric]
    if not free:
        text = [table.describe(n) for n, column in enumerate(table.columns, start=1) if column.is_text]
        empty = [n for n, column in enumerate(table.columns, start=1) if column.is_empty]
        hint = f" There is text, or a mix of units, in {', '.join(text[:5])}." if text else ""
        hint += "".join(f" There are no values in {table.describe(n)}." for n in empty[:1])
        raise table.error(f"no column of numbers is left for y.{hint}")
    if len(free) > 1 and free[0] < after and counts_rows(table.columns[free[0] - 1].values):
        free = free[1:]
    later = [number for number in free if number > after]
    while len(later) > 1 and _numbers_records(table.columns[later[0] - 1]):
        later = later[1:]
    return (later or free)[0]


def free_columns(table: Frame, taken: Collection[int]) -> list[int]:
    reserved = {*taken, *table.named("sigma")[:1]} if len(table.columns) > 2 else set(taken)
    return [number for number in table.with_values if number not in reserved]


def _numbers_records(column: Column) -> bool:
    if CALENDAR_PART.fullmatch(column.name):
        return _is_whole(column.values)
    return bool(column.name and INDEX_NAME.fullmatch(column.name)) and counts_on(column.values)


def _is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((values[:SAMPLED] == values[:SAMPLED].round()).all())


def _is_passed_over(table: Frame, first: int, second: int) -> bool:
    """Whether a column only keeps the books, so that the next may be x."""
    column, following = table.columns[first - 1], table.columns[second - 1]
    values = column.values
    if column.doubt or values.dtype.kind != "f":
        return False
    if not column.name and np.isnan(values[:SAMPLED]).mean() > ALL_BUT_EMPTY:
        return True
    if any(table.names) and INDEX_NAME.fullmatch(column.name):
        return _is_whole(values)  # Filtering and sorting a data frame leave gaps in its index.
    repeats = (values[1:SAMPLED] == values[:SAMPLED][:-1]).any()
    if GROUP_NAME.fullmatch(column.name) and _is_whole(values) and repeats:
        return True
    if len(values) > 2 and (values[:GLANCE] == values[0]).all():
        if (values == values[0]).all():
            return True
        if is_sorted(following.values[:GLANCE]) and not AXIS_NAME.search(column.name):
            scans = "tell several scans apart", f"--where {first}=VALUE (or --group {first} to gradfit batch)"
            raise table.error(either(table.describe(first), scans, ("be x", f"--x {first}")))
    is_counter = COUNTER_NAME.fullmatch(column.stem)
    if len(values) < 3 or not (counts_on(values) if is_counter else counts_rows(values)):
        return False
    if not is_counter and AXIS_NAME.search(column.name):
        return False
    if not following.is_numeric or following.doubt:
        return not following.is_numeric or not any(table.names)
    is_axis = bool(AXIS_NAME.search(following.label))
    if not is_sorted(following.values):
        return bool(is_counter) and is_axis
    if is_axis or (column.name and not is_counter):
        return is_axis
    steps = np.diff(following.values[:SAMPLED] / 2)  # Halved, so that no step overflows.
    if is_regular(following.values) and np.allclose(steps, steps[0], rtol=EVEN_STEPS, atol=0):
        return True
    readings = ("be x", f"--x {first}"), ("only count the rows", f"--x {second}")
    raise table.error(either(table.describe(first), *readings))


def _refuse_unread_times(table: Frame, x: int, taken: Collection[int]) -> None:
    """Dates or times that were not understood must not leave their role to the next column."""
    if not table.columns[x - 1].is_numeric or AXIS_NAME.search(table.names[x - 1]):
        return
    for number, column in enumerate(table.columns[: x - 1], start=1):
        cells = column.values[:GLANCE].tolist() if column.is_text and number not in taken else []
        unread = [cell for cell in cells if DATE_LIKE.search(cell[:40])]
        if 2 * len(unread) > len(cells) == len(set(cells)):
            example = min(unread, key=lambda cell: kind_of(cell) != WORD)[:40]
            raise table.error(
                f"{table.describe(number)} may be x, but {example!r} is no known form of date or time. "
                f"Save it as in 2024-03-14 10:30:00, or give --x {x} to use {table.describe(x)}."
            )
