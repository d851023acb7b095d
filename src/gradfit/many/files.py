"""The curves in files: the columns of a wide table, the groups of a long one, or a curve in each file."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.files import Table
from gradfit.data.files.defaults import default_axes, default_x, default_y, free_columns, headed
from gradfit.data.files.filters import matching, within
from gradfit.data.files.selection import given_variables, role_values
from gradfit.data.files.table import counted, is_missing
from gradfit.errors import InputError
from gradfit.many.fits import unused
from gradfit.progress import progress

FAMILY_SHARE, SMALLEST_FAMILY, FOREIGN_SIZE = 0.75, 4, 5
_ASIDE = re.compile(
    r"°|(?<![a-z])(temp(erature)?|time|cycle|index|mean|avg|average|sd|std|stdev|sem|err|error|sigma)(?![a-z])",
    re.IGNORECASE,
)
_VARYING = re.compile(r"\b[A-Za-z]{1,2}\d+|[-+]?\d[\d.,]*")  # What differs among the headers of a series.


class Wanted(NamedTuple):
    """The options that choose columns and rows."""

    variables: Sequence[str]
    group: Sequence[str]
    x: Sequence[str]
    y: Sequence[str]
    sigma: str | None
    window: str | None
    where: Sequence[str]


class FileCurve(NamedTuple):
    labels: dict[str, str]
    x: dict[str, np.ndarray]
    y: np.ndarray
    sigma: np.ndarray | None = None
    fault: str = ""  # Why its file could not be read.


@dataclass
class Gathered:
    curves: list[FileCurve] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    axis_labels: tuple[str, str] = ("x", "y")

    @property
    def labels(self) -> dict[str, list[str]]:
        names = dict.fromkeys(name for curve in self.curves for name in curve.labels)
        return {name: [curve.labels.get(name, "") for curve in self.curves] for name in names}

    def arrays(self) -> tuple[dict[str, Any], list[np.ndarray], list[np.ndarray] | None]:
        """x, Y and sigma for `fit_many`. A file that could not be read is a curve with no points."""
        first = next(curve for curve in self.curves if not curve.fault)
        curves = [first._replace(y=np.full(first.y.size, np.nan)) if c.fault else c for c in self.curves]
        x: dict[str, Any] = {name: [curve.x[name] for curve in curves] for name in first.x}
        for name, rows in x.items():
            if all(row is rows[0] or np.array_equal(row, rows[0]) for row in rows):
                x[name] = rows[0]
        sigma = None if first.sigma is None else [curve.sigma for curve in curves]
        return x, [curve.y for curve in curves], sigma  # type: ignore[return-value]


def gather(files: Sequence[str], read: Callable[[str], Table], wanted: Wanted) -> Gathered:
    """Of several files, one that cannot be used becomes a curve with a fault."""
    each: list[Gathered | InputError] = []
    with progress("Reading", len(files)) as report:
        for done, file in enumerate(files):
            report(done)
            try:
                each.append(_curves_in(read(file), wanted))
            except InputError as error:
                each.append(error)
    good = [found for found in each if isinstance(found, Gathered)]
    if not good:
        raise InputError(f"{each[0]}{' None of the other files can be used either.' * (len(files) > 1)}")
    if len(files) == 1:
        return good[0]
    [(usual, _)] = Counter(map(_roles, good)).most_common(1)
    example = next(found for found in good if _roles(found) == usual)
    curves, one_each = [], all(len(found.curves) == 1 for found in good) and not wanted.group
    for file, found in zip(files, each, strict=True):
        if isinstance(found, Gathered) and _roles(found) == usual:
            name = unused("file", found.curves[0].labels)
            curves += [c._replace(labels={name: file} | ({} if one_each else c.labels)) for c in found.curves]
        else:
            fault = (
                f"{file}: it has {_roles(found)}, but the others have {usual}."
                if isinstance(found, Gathered)
                else str(found)
            )
            curves.append(
                FileCurve({unused("file", example.curves[0].labels): file}, {}, np.empty(0), fault=fault)
            )
    return Gathered(
        curves, [*example.notes, "The other files were read by the same rules."], example.axis_labels
    )


def _roles(found: Gathered) -> str:
    curve, kinds = found.curves[0], {"f": "", "m": " as times", "M": " as dates"}
    variables = (name + kinds[values.dtype.kind] for name, values in curve.x.items())
    return ", ".join([*variables, "y", *([] if curve.sigma is None else ["sigma"])])


def _curves_in(table: Table, wanted: Wanted) -> Gathered:
    keep, groups = np.ones(len(table), bool), [n for key in wanted.group for n in _numbers(table, key)]
    taken = list(groups)
    for condition in wanted.where:
        number, matches = matching(table, condition)
        taken.append(number)
        keep &= matches
    ys = list(dict.fromkeys(number for key in wanted.y for number in _numbers(table, key)))
    sigma = None if wanted.sigma is None else table.number(wanted.sigma)
    taken += [sigma] if sigma else []
    names = [name for name in wanted.variables if name.casefold() != "sigma"]
    xs = given_variables(table, wanted.x or None, names, ys[0] if ys else None, True)
    if not xs:
        taken += _replicate_counters(table, [*taken, *ys]) if groups else []
        xs = {"x": default_x(table, [*taken, *ys]) if ys else default_axes(table, taken)[0]}
    taken += filter(None, xs.values())
    notes = list(table.notes)
    if not ys:
        ys = [default_y(table, taken, after=max(number or 0 for number in xs.values()))]
        spare = [n for n in free_columns(table, taken) if table.columns[n - 1].values.dtype.kind == "f"]
        if not groups and not headed(table, "y", taken):
            ys = _curve_columns(table, spare)
        if left := [table.describe(number) for number in sorted(set(spare) - set(ys))]:
            notes.append(f"Left out {', '.join(left[:5])}{', …' * (len(left) > 5)}. Choose with --x and --y.")
    ys = [number for number in ys if number not in taken] or ys
    if len(ys) == 1:
        sigma = sigma or headed(table, "sigma", [*taken, *ys])

    x = {name: role_values(table, name, number, is_variable=True) for name, number in xs.items()}
    if wanted.window is not None:
        keep &= within(next(iter(x.values())), wanted.window)
    if not keep.any():
        raise table.error(f"--range and --where leave none of {counted(len(table), 'row')}.")
    errors = role_values(table, "sigma", sigma, is_variable=False) if sigma else None
    columns, keys = {n: role_values(table, "y", n, is_variable=False) for n in ys}, table.keys()
    curves = []
    for labels, rows in _groups(table, groups, np.flatnonzero(keep)):
        own, own_errors = {name: v[rows] for name, v in x.items()}, None if errors is None else errors[rows]
        for number, column in columns.items():
            named = {unused("curve", labels): keys[number - 1]} if len(ys) > 1 or not groups else {}
            curves.append(FileCurve(labels | named, own, column[rows], own_errors))

    roles = [f"{name} is {table.describe(n) if n else 'the row number from 0'}" for name, n in xs.items()]
    roles.append(f"y is {table.describe(ys[0])}" + f" and {len(ys) - 1:,} more" * (len(ys) > 1))
    roles += [f"sigma is {table.describe(sigma)}"] if sigma else []
    notes.insert(0, f"Read {counted(len(curves), 'curve')} from {table.source}: {', '.join(roles)}.")
    x_label = ", ".join((table.labels[n - 1] or name) if n else "row" for name, n in xs.items())
    return Gathered(curves, notes, (x_label, (len(ys) == 1 and table.labels[ys[0] - 1]) or "y"))


def _numbers(table: Table, key: str) -> list[int]:
    """The columns that a header, a number, a list, a range or a pattern stands for."""
    if table.named(key):
        return [table.number(key)]
    if "," in key:
        return [number for part in key.split(",") for number in _numbers(table, part.strip())]
    if key.count(":") == 1:
        first, last = (part.strip() for part in key.split(":"))
        ends = sorted([table.number(first or 1), table.number(last or len(table.columns))])
        return [n for n in range(ends[0], ends[1] + 1) if not table.columns[n - 1].is_text]
    matches = [n for n, name in enumerate(table.names, 1) if fnmatchcase(name.casefold(), key.casefold())]
    return matches or [table.number(key)]


def _curve_columns(table: Table, numbers: list[int]) -> list[int]:
    """The columns of a wide table, less those that hold something else, such as a temperature or a mean.

    Where most headers follow one pattern, such as A1 to H12, a column that breaks it and is of another size
    is left out too, and an empty one that follows it is an empty curve.
    """
    asides = {number for number in numbers if _ASIDE.search(table.columns[number - 1].label)}
    if 2 * len(asides) <= len(numbers):
        numbers = [number for number in numbers if number not in asides]
    patterns = {n: _VARYING.sub("#", column.label) for n, column in enumerate(table.columns, 1)}
    [(usual, count)] = Counter(patterns[number] for number in numbers).most_common(1)
    if not usual or count < max(SMALLEST_FAMILY, FAMILY_SHARE * len(numbers)):
        return numbers
    if count < len(numbers):
        family = np.array([table[number] for number in numbers if patterns[number] == usual])
        reach = FOREIGN_SIZE * np.nanmax(np.abs(family))
        numbers = [n for n in numbers if patterns[n] == usual or np.nanmedian(np.abs(table[n])) <= reach]
    return sorted(
        {*numbers, *(n for n in patterns if patterns[n] == usual and table.columns[n - 1].is_empty)}
    )


def _replicate_counters(table: Table, taken: list[int]) -> list[int]:
    """Columns such as 1, 1, 2, 2, 3, 3, which only count repeats, where others are left for x and y."""
    free = free_columns(table, taken)
    levels = {number: np.unique(table.columns[number - 1].values) for number in free}
    counters = [
        number
        for number, own in levels.items()
        if own.dtype.kind == "f"
        and own[0] in (0, 1)
        and (np.diff(own) == 1).all()
        and (own.size < 4 or re.match(r"rep|run|trial|plate|batch", table.names[number - 1], re.IGNORECASE))
    ]
    return counters if len(free) - len(counters) >= 2 else []


def _groups(table: Table, numbers: list[int], rows: np.ndarray) -> list[tuple[dict[str, str], np.ndarray]]:
    """Each group's labels and rows, in the order in which the groups first appear."""
    if not numbers:
        return [({}, rows)]
    import polars as pl

    keys = table.keys()
    frame = pl.DataFrame({keys[number - 1]: _texts(table, number)[rows].tolist() for number in numbers})
    place = unused("row", dict.fromkeys(frame.columns))
    grouped = (
        frame.with_columns(pl.Series(place, rows)).group_by(frame.columns, maintain_order=True).agg(place)
    )
    members = np.split(
        grouped[place].explode().to_numpy(), grouped[place].list.len().to_numpy().cumsum()[:-1]
    )
    return list(zip(grouped.drop(place).iter_rows(named=True), members, strict=True))


def _texts(table: Table, number: int) -> np.ndarray:
    """A column as labels. As written where that is known, so that 007 and 1.10 stay as they are."""
    column = table.columns[number - 1]
    if column.written is not None or column.is_text:
        return column.values if column.written is None else column.written
    levels, index = np.unique(column.values, return_inverse=True)
    texts = [str(level).removesuffix(".0") for level in levels.tolist()]
    return np.where(is_missing(levels), "", texts)[index]
