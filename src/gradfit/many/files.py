"""The curves in files: the columns of a wide table, the groups of a long one, or a curve in each file."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.files import Table
from gradfit.data.files.defaults import default_axes, default_x, default_y, free_columns, headed
from gradfit.data.files.filters import matching, within
from gradfit.data.files.selection import given_variables, role_values
from gradfit.data.files.series import columns_named, curve_columns, groups_of, replicate_counters
from gradfit.data.files.table import counted
from gradfit.errors import InputError
from gradfit.many.fits import unused
from gradfit.progress import progress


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
    keep, groups = np.ones(len(table), bool), [n for key in wanted.group for n in columns_named(table, key)]
    taken = list(groups)
    for condition in wanted.where:
        number, matches = matching(table, condition)
        taken.append(number)
        keep &= matches
    ys = list(dict.fromkeys(number for key in wanted.y for number in columns_named(table, key)))
    sigma = None if wanted.sigma is None else table.number(wanted.sigma)
    taken += [sigma] if sigma else []
    names = [name for name in wanted.variables if name.casefold() != "sigma"]
    xs = given_variables(table, wanted.x or None, names, ys[0] if ys else None, True)
    if not xs:
        taken += replicate_counters(table, [*taken, *ys]) if groups else []
        xs = {"x": default_x(table, [*taken, *ys]) if ys else default_axes(table, taken)[0]}
    taken += filter(None, xs.values())
    notes = list(table.notes)
    if not ys:
        ys = [default_y(table, taken, after=max(number or 0 for number in xs.values()))]
        spare = [n for n in free_columns(table, taken) if table.columns[n - 1].values.dtype.kind == "f"]
        if not groups and not headed(table, "y", taken):
            ys = curve_columns(table, spare)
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
    for labels, rows in groups_of(table, groups, np.flatnonzero(keep)):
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
