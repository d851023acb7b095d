"""From a table to the points to fit: which columns, which rows, and an account of both."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.data.units import Quantity
from gradfit.data.windows import Windows
from gradfit.errors import InputError, printable
from gradfit.io.axes import sweep_starts
from gradfit.io.defaults import default_axes, default_y, free_columns, headed, x_of
from gradfit.io.filters import matching, windows_of
from gradfit.io.frame import ColumnKey, counted, first_of, is_missing, list_some
from gradfit.io.table import Table

Variables = dict[str, int | None]  # A variable's column, or None for the row number.
TWO_PAIRS = 4  # Columns. From so many, the chosen ones may end before the table does.


@dataclass(frozen=True)
class Selection:
    x: dict[str, np.ndarray]
    y: np.ndarray  # empty if no y was asked for
    sigma: np.ndarray | None
    x_label: str
    y_label: str
    notes: list[str]
    dropped: int  # rows that could not be used; not those that a window or a condition left out
    windows: Windows | None  # still to be applied: the rows outside them are here too
    units: dict[str, str]  # by role
    roles: str  # which column is which, in words
    columns: Variables  # and by role
    group: np.ndarray | None  # each row's label
    rows: np.ndarray | slice  # of the table

    def measured(self, role: str) -> Any:
        """A variable, "y" or "sigma", with its header's unit."""
        values = self.x.get(role, self.y if role == "y" else self.sigma)
        is_numbers = values is not None and values.dtype.kind == "f" and role in self.units
        return Quantity(values, self.units[role]) if values is not None and is_numbers else values


def select(
    table: Table,
    *,
    x: ColumnKey | Sequence[ColumnKey] | None = None,
    y: ColumnKey | None = None,
    sigma: ColumnKey | None = None,
    group: ColumnKey | None = None,
    others: Iterable[ColumnKey] = (),
    variables: Iterable[str] = (),
    ranges: Iterable[str] = (),
    excluded: Iterable[str] = (),
    where: Iterable[str] = (),
    need_y: bool = True,
    keeps_gaps: bool = False,
) -> Selection:
    """The chosen columns, in the rows that have them all.

    `variables` are the names in a formula: those that head a column become the variables. The windows are
    "LO:HI" on the first variable, and each of `where` is "COL=VALUE". With `need_y=False` only x is chosen.
    `others` are columns that have a use elsewhere, as further responses do. With `keeps_gaps`, only the
    rows that lack the first variable or the group go.
    """
    conditions = [(text, *matching(table, text)) for text in ([where] if isinstance(where, str) else where)]
    taken = [number for _, number, _ in conditions]
    y_column = None if y is None or not need_y else table.number(y)
    sigma_column = None if sigma is None or not need_y else table.number(sigma)
    group_column = None if group is None else table.number(group)
    taken += filter(None, [y_column, sigma_column, group_column, *map(table.number, others)])

    xs = given_variables(table, x, variables, y_column, need_y)
    if not xs and need_y and y_column is None:
        xs["x"], y_column = default_axes(table, taken)
    elif not xs:
        xs["x"] = x_of(table, taken, y_column)
    taken += [number for number in xs.values() if number]
    if need_y:
        y_column = y_column or default_y(table, taken, after=max(number or 0 for number in xs.values()))
        sigma_column = sigma_column or headed(table, "sigma", [*taken, y_column])

    roles = [*xs.items(), *((role, n) for role, n in [("y", y_column), ("sigma", sigma_column)] if n)]
    values = {number: role_values(table, role, number, is_variable=role in xs) for role, number in roles}
    labels = table.columns[group_column - 1].texts() if group_column else None
    roles += [("group", group_column)] if group_column else []
    length = _length(list(values.values())) if len(table.columns) >= TWO_PAIRS else len(table)
    used = ", ".join(f"{role} is {table.describe(n)}" for role, n in roles)
    place = f"{table.source}, sheet {table.sheet!r}" if table.sheet else table.source
    span = f"{table.row_noun}s {table.line(0)}–{table.line(length - 1)}"
    notes = [f"Read {span} of {place}: {used}.", *table.notes]
    if need_y and y is None and not headed(table, "y", ()):
        notes += _passed_over(table, y_column, [*taken, sigma_column])
    notes += table.remarks(values)

    keep = np.ones(len(table), dtype=bool)
    keep[length:] = False
    for text, _, matches in conditions:
        _narrow(table, keep, matches, f"--where {text}", notes)
    first = values[next(iter(xs.values()))]
    outside = np.zeros(len(table), dtype=bool)
    if windows := windows_of(first, ranges, excluded):
        outside = keep & ~windows.inside(first) & ~is_missing(first)
        if not (keep := keep & ~outside).any():
            raise table.error(f"--range and --exclude leave none of {counted(outside.sum(), 'row')}.")
    needed = {number: column for number, column in values.items() if not keeps_gaps or column is first}
    dropped = sum(_drop_missing(table, keep, number, column, notes) for number, column in needed.items())
    dropped += 0 if labels is None else _drop_missing(table, keep, group_column, labels, notes)
    for number, column in values.items():
        _refuse_unusable(table, keep, number, column, is_sigma=number == sigma_column)

    keep |= outside
    rows = slice(None) if keep.all() else keep
    is_one_curve = need_y and len(xs) == 1 and not (table.layout or group_column)
    if is_one_curve and (starts := sweep_starts(first[rows])):
        notes.append(
            f"x runs {len(starts) + 1} times through its range, and all runs were taken as one curve. "
            "If they are separate scans, choose one with --where, or give --group."
        )
    return Selection(
        x={name: values[number][rows] for name, number in xs.items()},
        y=values[y_column][rows] if y_column else np.empty(0),
        sigma=values[sigma_column][rows] if sigma_column else None,
        x_label=table.axis_label(xs),
        y_label=table.axis_label({"y": y_column}) if y_column else "y",
        notes=[printable(note) for note in notes],
        dropped=dropped + table.broken,
        windows=windows,
        units={role: table.unit(number) for role, number in roles if number},
        roles=used,
        columns=dict(roles),
        group=None if labels is None else labels[rows],
        rows=rows,
    )


def y_named(table: Table, response: str, given: Sequence[ColumnKey]) -> list[ColumnKey]:
    """The columns of y: those given, or else the one that a formula's left side names."""
    named = table.named(response) if response != "y" else []
    if named and given and all(table.named(str(key)) and table.number(key) not in named for key in given):
        raise table.error(f"the formula is for {response}, but --y is {given[0]}. Change one of them.")
    return list(given) or ([response] if named else [])


def given_variables(
    table: Table, x: ColumnKey | Sequence[ColumnKey] | None, names: Iterable[str], y: int | None, need_y: bool
) -> Variables:
    """The variables that the user chose, by option or by using headers in the formula."""
    # Beside a column of uncertainties, "sigma" in a formula is still the width of a peak.
    names = [name for name in names if name.casefold() != "sigma"]
    keys = [] if x is None else [x] if isinstance(x, str | int | np.integer) else list(x)
    chosen = [table.number(key) for key in keys]
    numbered: Variables = {f"x{index}": number for index, number in enumerate(chosen, start=1)}
    if "x" in names and len(chosen) <= 1:
        # The formula has its variable, so a column "A" leaves the parameter a alone. Only an exact header
        # counts as a second variable, and only beside a column headed x.
        x_column = chosen[0] if chosen else headed(table, "x", ())
        if x_column is None:
            return {}
        y = y or (default_y(table, [x_column], after=x_column) if need_y else None)
        others = _headers_in(table, [name for name in names if name != "x"], [x_column, y], exact=True)
        return {"x": x_column, **(others if not chosen else {})}
    if chosen:
        found = _headers_in(table, names, [], exact=False)
        by_column = {number: name for name, number in found.items() if number in chosen}
        if len(by_column) == len(chosen):
            return {by_column[number]: number for number in chosen}
        return numbered if len(chosen) > 1 else {"x": chosen[0]}
    found = _headers_in(table, names, [y or headed(table, "y", ())], exact=False)
    if need_y and y is None and len(found) > 1:
        # In "a*exp(-t/tau)" over columns t and A, the last column is y and a is a parameter.
        try:
            default_y(table, [number for number in found.values() if number], after=0)
        except InputError:
            del found[max(found, key=lambda name: found[name] or 0)]
    return found


def _headers_in(table: Table, names: list[str], excluded: list[int | None], exact: bool) -> Variables:
    """The names that head a column of values. Case is ignored only where it cannot capture a parameter."""
    same: Variables = {}
    similar: Variables = {}
    for name in names:
        number = headed(table, name, [number for number in excluded if number])
        if number and name == table.columns[number - 1].stem:
            same[name] = number
        elif number and not exact and name.casefold() == table.columns[number - 1].stem.casefold():
            similar[name] = number
    similar = {name: number for name, number in similar.items() if number not in same.values()}
    found = same | {name: number for name, number in similar.items() if len(name) > 1}
    if not found and similar:
        found = dict([min(similar.items(), key=lambda item: item[1] or 0)])
    return dict(sorted(found.items(), key=lambda item: item[1] or 0))


def role_values(table: Table, role: str, number: int | None, is_variable: bool) -> np.ndarray:
    if number is None:
        return np.arange(len(table), dtype=float)
    values = table[number]
    if values.dtype.kind == "T" or (values.dtype.kind != "f" and not is_variable):
        holds = "text or mixed units" if values.dtype.kind == "T" else "dates or times"
        example = str(values[np.argmin(is_missing(values))])[:40]
        raise table.error(
            f"{table.describe(number)} holds {holds}, such as {example!r}, so it cannot be {role}."
        )
    return values


def _length(columns: list[np.ndarray]) -> int:
    """The number of rows until all these columns have ended, as a pair does beside a longer one."""
    if not all(is_missing(values[-1:])[0] for values in columns):
        return len(columns[0])
    is_blank = np.logical_and.reduce([is_missing(values) for values in columns])
    return len(is_blank) - int(is_blank[::-1].argmin())


def _passed_over(table: Table, y: int | None, others: list[int | None]) -> list[str]:
    listed = first_of(map(table.describe, free_columns(table, [n for n in (y, *others) if n])), 3)
    before_y = enumerate(table.columns[:y], start=1)
    empty = [table.describe(n) for n, column in before_y if column.name and column.is_empty]
    notes = [f"Passed over {name}, which has no values." for name in empty[:1]]
    return notes + [f"Also there: {listed}. Choose with --x and --y."] * bool(listed)


def _narrow(table: Table, keep: np.ndarray, wanted: np.ndarray, option: str, notes: list[str]) -> None:
    before = int(keep.sum())
    keep &= wanted
    if not keep.any():
        raise table.error(f"{option} leaves none of {counted(before, 'row')}.")
    notes.append(f"{option} keeps {keep.sum():,} of {counted(before, 'row')}.")


def _drop_missing(
    table: Table, keep: np.ndarray, number: int | None, values: np.ndarray, notes: list[str]
) -> int:
    rows = np.flatnonzero(is_missing(values) & keep)
    if number and rows.size:
        keep[rows] = False
        if not keep.any():
            raise table.error(f"none of the chosen rows has a value in {table.describe(number)}.")
        written = table.columns[number - 1].written
        word = "" if written is None else next(filter(None, written[rows[:100]]), "")
        notes.append(
            f"Dropped {counted(rows.size, 'row')} with no value in {table.describe(number)} "
            f"({list_some(table.row_noun, rows, table.line)})"
            + (f", such as {word[:40]!r}." if word else ".")
        )
    return rows.size


def _refuse_unusable(
    table: Table, keep: np.ndarray, number: int | None, values: np.ndarray, is_sigma: bool
) -> None:
    if number is None or values.dtype.kind != "f":
        return
    unusable = keep & (np.isinf(values) | (values <= 0) if is_sigma else np.isinf(values))
    if unusable.any():
        row = int(unusable.argmax())
        rule = "Sigma must be finite and above 0" if is_sigma else "Values must be finite"
        raise table.error(
            f"{table.row_noun} {table.line(row)}, {table.describe(number)} is {values[row]:g}. "
            f"{rule}: correct the cell, or empty it to drop the row."
        )
