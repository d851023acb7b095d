"""The curves in one table: the columns of a wide one, or the groups of a long one."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gradfit.batch.fits import unused
from gradfit.data.columns import as_array
from gradfit.data.units import Quantity
from gradfit.io import Table
from gradfit.io.defaults import default_axes, default_x, default_y, free_columns, headed
from gradfit.io.filters import matching, windows_of
from gradfit.io.frame import counted, is_missing, list_some
from gradfit.io.pairs import x_columns
from gradfit.io.selection import given_variables, role_values, y_named
from gradfit.io.series import columns_named, curve_columns, groups_of, replicate_counters

MOST_REMARKS = 5


class Wanted(NamedTuple):
    """The options that choose columns and rows."""

    variables: Sequence[str]
    group: Sequence[str]
    x: Sequence[str]
    y: Sequence[str]
    sigma: str | None
    ranges: Sequence[str]
    excluded: Sequence[str]
    where: Sequence[str]
    replicates: bool
    response: str  # What the formula's left side calls y.
    irfs: Sequence[str] = ()  # The headers of responses to convolve with. They need every row.


class FileCurve(NamedTuple):
    labels: dict[str, str]
    x: dict[str, np.ndarray]
    y: np.ndarray
    sigma: np.ndarray | None = None
    fault: str = ""  # Why its file could not be read.

    @property
    def name(self) -> str:
        return "/".join(self.labels.values()).strip("/") or "(no label)"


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


def curves_in(table: Table, wanted: Wanted) -> Gathered:
    keep, groups = np.ones(len(table), bool), [n for key in wanted.group for n in columns_named(table, key)]
    taken = list(groups)
    for condition in wanted.where:
        number, matches = matching(table, condition)
        taken.append(number)
        keep &= matches
    keys = y_named(table, wanted.response, wanted.y)
    ys = list(dict.fromkeys(number for key in keys for number in columns_named(table, str(key))))
    sigma = None if wanted.sigma is None else table.number(wanted.sigma)
    taken += [sigma] if sigma else []
    names = [name for name in wanted.variables if name.casefold() != "sigma" and name not in wanted.irfs]
    irfs = {name: table.number(name) for name in wanted.irfs}
    taken += irfs.values()
    xs = given_variables(table, wanted.x or None, names, ys[0] if ys else None, True)
    pairs: list[int] = []  # The columns of x, where there are several side by side.
    if not xs:
        taken += replicate_counters(table, [*taken, *ys]) if groups else []
        xs = {"x": default_x(table, [*taken, *ys]) if ys else default_axes(table, taken)[0]}
        pairs = x_columns(table, xs["x"]) if xs["x"] else []
    pairs, xs = pairs if len(pairs) > 1 else [], xs | irfs
    taken += [*filter(None, xs.values()), *pairs]
    notes = list(table.notes)
    if not ys and pairs:
        ys = [n for n in free_columns(table, taken) if n > pairs[0] and table[n].dtype.kind == "f"]
    if not ys:
        ys, passed_over = _default_ys(table, taken, max(xs[k] or 0 for k in xs.keys() - irfs), bool(groups))
        notes += passed_over
    ys = [number for number in ys if number not in taken] or ys
    if len(ys) == 1:
        sigma = sigma or headed(table, "sigma", [*taken, *ys])

    x = {name: role_values(table, name, number, is_variable=True) for name, number in xs.items()}
    first = next(iter(x.values()))
    windows = windows_of(first, wanted.ranges, wanted.excluded)
    own_xs = {n: table[pairs[max(bisect(pairs, n) - 1, 0)]] for n in ys if pairs}
    usable = {n: windows.inside(own) if windows else ~is_missing(own) for n, own in own_xs.items()}
    if pairs or (windows and not irfs):
        keep &= (
            windows.inside(first) if windows and not pairs else np.logical_or.reduce(list(usable.values()))
        )
    if not keep.any():
        raise table.error(f"--range, --exclude and --where leave none of {counted(len(table), 'row')}.")
    errors = sigma and Quantity(role_values(table, "sigma", sigma, is_variable=False), table.unit(sigma))
    sigmas = {n: as_array(errors, "sigma", table.unit(n), True) for n in ys if errors}
    columns = {n: role_values(table, "y", n, is_variable=False) for n in ys}
    if windows and irfs:
        columns = {n: np.where(windows.inside(first), y, np.nan) for n, y in columns.items()}
    series = _replicates(table, ys) if wanted.replicates else _each_alone(table, ys)
    curves = []
    for labels, rows in groups_of(table, groups, np.flatnonzero(keep)):
        own = {name: v[rows] for name, v in x.items()}
        for name, numbers in series:
            named = {unused("curve", labels): name} if len(series) > 1 or not groups else {}
            points = [(n, rows[usable[n][rows]] if pairs else rows) for n in numbers]
            if pairs:
                own = {"x": _joined(own_xs, points)}
            repeats = 1 if pairs else len(numbers)
            repeated = {
                key: values if repeats == 1 else np.tile(values, repeats) for key, values in own.items()
            }
            own_errors = _joined(sigmas, points) if sigmas else None
            curves.append(FileCurve(labels | named, repeated, _joined(columns, points), own_errors))

    roles = [f"{name} is {table.describe(n) if n else 'the row number from 0'}" for name, n in xs.items()]
    roles = [f"x is the nearest to the left of {list_some('column', pairs, int)}"] if pairs else roles
    roles.append(f"y is {table.describe(ys[0])}" + f" and {len(ys) - 1:,} more" * (len(ys) > 1))
    roles += [f"sigma is {table.describe(sigma)}"] if sigma else []
    notes.insert(0, f"Read {counted(len(curves), 'curve')} from {table.source}: {', '.join(roles)}.")
    remarks = ((n, table.columns[n - 1].remark) for n in [*filter(None, xs.values()), *ys])
    notes += [f"Column {n} {remark}." for n, remark in remarks if remark][:MOST_REMARKS]
    x_label = ", ".join((table.labels[n - 1] or name) if n else "row" for name, n in xs.items())
    return Gathered(curves, notes, (x_label, (len(ys) == 1 and table.labels[ys[0] - 1]) or "y"))


def _joined(columns: dict[int, np.ndarray], points: list[tuple[int, np.ndarray]]) -> np.ndarray:
    return np.concatenate([columns[number][rows] for number, rows in points])


def _default_ys(table: Table, taken: list[int], last_x: int, is_long: bool) -> tuple[list[int], list[str]]:
    """The columns of curves where none were asked for, and notes on what that passes over."""
    ys, notes = [default_y(table, taken, after=last_x)], []
    spare = [n for n in free_columns(table, taken) if table.columns[n - 1].is_numeric]
    if not is_long and not table.response and not headed(table, "y", taken):
        ys = curve_columns(table, spare)
        # A well that has a header but no readings keeps its row in the table.
        among = (n for n in range(ys[0], ys[-1]) if n not in taken and table.columns[n - 1].name)
        ys = sorted({*ys, *(n for n in among if table.columns[n - 1].is_empty)})
    if left := [table.describe(number) for number in sorted(set(spare) - set(ys))]:
        notes.append(f"Left out {', '.join(left[:5])}{', …' * (len(left) > 5)}. Choose with --x and --y.")
    texts = [n for n, column in enumerate(table.columns, 1) if column.is_text and n not in taken]
    if texts and not is_long:
        notes.append(
            f"Each curve was read down a whole column, whatever {table.describe(texts[0])} says. "
            "If that names the curves, give it as --group, with one point in each row."
        )
    return ys, notes


def _each_alone(table: Table, ys: list[int]) -> list[tuple[str, list[int]]]:
    """Each curve's name and column. A header that is repeated gets the column's number."""
    keys, names = table.keys(), table.names
    is_repeated = {n: names[n - 1] not in ("", keys[n - 1]) and keys[n - 1] == str(n) for n in ys}
    return [(f"{names[n - 1]} ({n})" if is_repeated[n] else keys[n - 1], [n]) for n in ys]


def _replicates(table: Table, ys: list[int]) -> list[tuple[str, list[int]]]:
    """Each curve's name and columns. An empty header continues the one before it, as in a merged cell."""
    found: dict[str, list[int]] = {}
    name = str(ys[0])
    for number in ys:
        name = table.columns[number - 1].name or name
        found.setdefault(name, []).append(number)
    return list(found.items())
