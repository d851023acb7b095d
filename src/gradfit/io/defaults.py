"""Which columns are x and y when the user does not say."""

import re
from collections.abc import Collection

import numpy as np

from gradfit.io.frame import Column, Frame

NUMBER_LIKE = re.compile(r"\W{0,3}\d")
INDEX_NAME = re.compile(
    r"|#|index|idx|id|no\.?|nr\.?|row|row ?(no\.?|number)|obs|point|record|rep|replicate|unnamed: 0",
    re.IGNORECASE,
)


def default_axes(table: Frame, taken: Collection[int] = ()) -> tuple[int | None, int]:
    """The numbers of the x and y columns. With one column of numbers there is no x."""
    x, y = headed(table, "x", taken), headed(table, "y", taken)
    if x is None:
        x = default_x(table, [*taken, y] if y else taken, need_y=y is None)
    if x is None and y is None:
        _refuse_lone_column(table, taken)
    if len(table) <= 3 and not any(table.names) and len(free_columns(table, taken)) > len(table) + 2:
        raise table.error(
            "the numbers seem to run along the lines. Save a row for each point, or choose with --x and --y."
        )
    return x, y or default_y(table, [*taken, x] if x else taken, after=x or 0)


def _refuse_lone_column(table: Frame, taken: Collection[int]) -> None:
    """Beside a column that was meant to hold numbers, a lone column of them is as likely x as y."""
    free = free_columns(table, taken)
    for number, column in enumerate(table.columns, start=1):
        if not free or number in taken:
            continue
        cells = [cell for cell in column.values[:20] if cell] if column.is_text else []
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
    while len(free) > 1 + need_y and _holds_settings(table.columns[free[0] - 1]):
        free = free[1:]
    if len(free) > 1 + need_y and _is_row_index(table, free[0], free[1]):
        free = free[1:]
    times = [number for number in free if table.columns[number - 1].values.dtype.kind != "f"]
    if need_y and times and len(free) == len(times) + 1:  # The only plain numbers must be y.
        return times[0]
    return free[0] if len(free) > need_y else None


def default_y(table: Frame, taken: Collection[int], after: int) -> int:
    """The first column of plain numbers after x, or else the first of all."""
    if y := headed(table, "y", taken):
        return y
    free = [
        number for number in free_columns(table, taken) if table.columns[number - 1].values.dtype.kind == "f"
    ]
    if not free:
        text = [table.describe(n) for n, column in enumerate(table.columns, start=1) if column.is_text]
        empty = [n for n, column in enumerate(table.columns, start=1) if column.is_empty]
        hint = f" There is text, or a mix of units, in {', '.join(text[:5])}." if text else ""
        hint += "".join(f" There are no values in {table.describe(n)}." for n in empty[:1])
        raise table.error(f"no column of numbers is left for y.{hint}")
    if len(free) > 1 and free[0] < after and _counts_rows(table.columns[free[0] - 1].values):
        free = free[1:]
    later = [number for number in free if number > after]
    if len(later) > 1 and _numbers_records(table.columns[later[0] - 1]):
        later = later[1:]
    return (later or free)[0]


def free_columns(table: Frame, taken: Collection[int]) -> list[int]:
    reserved = {*taken, *table.named("sigma")[:1]} if len(table.columns) > 2 else set(taken)
    numbered = enumerate(table.columns, start=1)
    return [n for n, column in numbered if n not in reserved and not column.is_text and not column.is_empty]


def _holds_settings(column: Column) -> bool:
    """Whether a column is unnamed and all but empty, as where an oscilloscope lists its settings."""
    return not column.name and not column.doubt and np.isnan(column.values[:1000]).mean() > 0.9


def _numbers_records(column: Column) -> bool:
    return bool(column.name and INDEX_NAME.fullmatch(column.name)) and _is_even(column.values, 1)


def _counts_rows(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and values[0] in (0, 1) and _is_even(values, 1)


def _is_even(values: np.ndarray, step: float) -> bool:
    return bool(np.allclose(values[1:], values[:-1] + step, rtol=0, atol=abs(step) / 100))


def _is_row_index(table: Frame, first: int, second: int) -> bool:
    values, following = table.columns[first - 1].values, table.columns[second - 1].values
    with np.errstate(all="ignore"):
        if any(table.names):
            # Filtering and sorting a data frame leave gaps in its index.
            whole = values.dtype.kind == "f" and bool((values[:1000] % 1 == 0).all())
            return whole and bool(INDEX_NAME.fullmatch(table.names[first - 1]))
        if len(values) < 3 or not _counts_rows(values):
            return False
        if following.dtype.kind != "f":
            return True
        steps = np.diff(following)
        if steps[0] and np.isfinite(steps[0]) and _is_even(following, steps[0]):
            return True
        if (steps > 0).all() or (steps < 0).all():
            raise table.error(
                f"column {first} may be x, or may only count the rows. "
                f"Give --x {first} or --x {second}, and --y if it is not the column after."
            )
    return False
