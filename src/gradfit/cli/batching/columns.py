"""The curves in one table: the columns of a wide one, or the groups of a long one."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gradfit.batch.fits import unused
from gradfit.cli.instruments import Pair, complex_columns
from gradfit.cli.roles import responses_in
from gradfit.data.columns import as_array
from gradfit.data.units import Quantity
from gradfit.io import Table
from gradfit.io.defaults import default_axes, default_x, default_y, free_columns, headed
from gradfit.io.filters import matching, windows_of
from gradfit.io.frame import counted, first_of, is_missing, list_some
from gradfit.io.pairs import x_columns
from gradfit.io.selection import Variables, given_variables, role_values, y_named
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
    is_complex: bool = False  # Then two columns make one curve.
    polar: str | None = None
    # What a system defines. With several, columns of those names are one curve.
    equations: Sequence[str] = ()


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

    def arrays(self) -> tuple[dict[str, Any], Any, Any]:
        """x, Y and sigma for `fit_many`. A file that could not be read is a curve with no points."""
        first = next(curve for curve in self.curves if not curve.fault)
        curves = [first._replace(y=np.full_like(first.y, np.nan)) if c.fault else c for c in self.curves]
        x: dict[str, Any] = {name: [curve.x[name] for curve in curves] for name in first.x}
        for name, rows in x.items():
            if all(row is rows[0] or np.array_equal(row, rows[0]) for row in rows):
                x[name] = rows[0]
        sigma = None if first.sigma is None else [curve.sigma for curve in curves]
        by_response = {name: [curve.y[name] for curve in curves] for name in first.y.dtype.names or ()}
        return x, by_response or [curve.y for curve in curves], sigma


class Roles(NamedTuple):
    """Column numbers."""

    xs: Variables
    pairs: list[int]  # The columns of x, where there are several side by side.
    ys: list[int]
    sigma: int | None
    notes: list[str]  # On what was passed over.

    def words(self, table: Table) -> str:
        words = [f"{name} is {table.describe(number)}" for name, number in self.xs.items()]
        words = (
            [f"x is the nearest to the left of {list_some('column', self.pairs)}"] if self.pairs else words
        )
        words.append(
            f"y is {table.describe(self.ys[0])}" + f" and {len(self.ys) - 1:,} more" * (len(self.ys) > 1)
        )
        return ", ".join(words + [f"sigma is {table.describe(self.sigma)}"] * bool(self.sigma))


def _roles(table: Table, wanted: Wanted, taken: list[int]) -> Roles:
    keys = y_named(table, wanted.response, wanted.y)
    ys = list(dict.fromkeys(number for key in keys for number in columns_named(table, str(key))))
    sigma = None if wanted.sigma is None else table.number(wanted.sigma)
    irfs = {name: table.number(name) for name in wanted.irfs}
    taken = [*taken, *filter(None, [sigma]), *irfs.values()]
    names = [name for name in wanted.variables if name not in irfs]
    xs, pairs = given_variables(table, wanted.x or None, names, ys[0] if ys else None, True), []
    if not xs:
        taken += replicate_counters(table, [*taken, *ys]) if wanted.group else []
        xs = {"x": default_x(table, [*taken, *ys]) if ys else default_axes(table, taken)[0]}
        pairs = found if xs["x"] and len(found := x_columns(table, xs["x"])) > 1 else []
    taken += [*filter(None, xs.values()), *pairs]
    notes: list[str] = []
    if not ys and pairs:
        ys = [n for n in free_columns(table, taken) if n > pairs[0] and table[n].dtype.kind == "f"]
    if not ys:
        ys, notes = _default_ys(table, taken, max(n or 0 for n in xs.values()), bool(wanted.group))
    ys = [number for number in ys if number not in taken] or ys
    if len(ys) == 1:
        sigma = sigma or headed(table, "sigma", [*taken, *ys])
    return Roles(xs | irfs, pairs, ys, sigma, notes)


class Parts(NamedTuple):
    """Columns that together are one curve's y."""

    numbers: list[int]
    join: Callable[..., np.ndarray]
    label: str
    note: str


def _parts(table: Table, wanted: Wanted, taken: list[int]) -> tuple[Wanted, Parts | None]:
    """Those of complex data, or the responses of equations. The options then name the first alone."""
    given = (
        [str(n) for key in wanted.y for n in columns_named(table, key)]
        if wanted.is_complex or wanted.equations
        else []
    )
    if wanted.is_complex:
        others = [*map(str, taken), *filter(None, [wanted.sigma])]
        xs, ys = complex_columns(table, list(wanted.x), given, others)
        pair = Pair.of(table, numbers := list(map(table.number, ys)), wanted.polar)
        return wanted._replace(x=xs, y=ys[:1]), Parts(numbers, pair.joined, pair.label, pair.note)
    named = responses_in(table, wanted.equations) if wanted.equations[1:] else {}
    if not named or not named.keys() >= set(numbers := list(map(int, given)) or list(named)):
        return wanted, None
    names = [named[number] for number in numbers]
    note = f"The responses are {', '.join(map(table.describe, numbers))}."
    parts = Parts(
        numbers, lambda *columns: np.rec.fromarrays(columns, [(name, float) for name in names]), "y", note
    )
    return wanted._replace(y=[str(numbers[0])]), parts


def curves_in(table: Table, wanted: Wanted) -> Gathered:
    groups = [number for key in wanted.group for number in columns_named(table, key)]
    conditions = [matching(table, condition) for condition in wanted.where]
    taken = groups + [number for number, _ in conditions]
    wanted, parts = _parts(table, wanted, taken)
    xs, pairs, ys, sigma, passed_over = roles = _roles(
        table, wanted, taken + (parts.numbers[1:] if parts else [])
    )
    x = {name: role_values(table, name, number, is_variable=True) for name, number in xs.items()}
    first = next(iter(x.values()))
    windows = windows_of(first, wanted.ranges, wanted.excluded)
    own_xs = {n: table[pairs[max(bisect(pairs, n) - 1, 0)]] for n in ys if pairs}
    usable = {n: windows.inside(own) if windows else ~is_missing(own) for n, own in own_xs.items()}
    keep = np.logical_and.reduce([np.ones(len(table), bool), *(matches for _, matches in conditions)])
    if pairs:
        keep &= np.logical_or.reduce(list(usable.values()))
    elif windows and not wanted.irfs:
        keep &= windows.inside(first)
    if not keep.any():
        raise table.error(f"--range, --exclude and --where leave none of {counted(len(table), 'row')}.")
    errors = sigma and Quantity(role_values(table, "sigma", sigma, is_variable=False), table.unit(sigma))
    sigmas = {n: as_array(errors, "sigma", table.unit(n), True) for n in ys if errors}
    columns = {n: role_values(table, "y", n, is_variable=False) for n in ys}
    y_label = table.axis_label({"y": ys[0]}) if len(ys) == 1 else "y"
    if parts:
        columns = {ys[0]: parts.join(*(role_values(table, "y", n, is_variable=False) for n in parts.numbers))}
        y_label, passed_over = parts.label, [*passed_over, parts.note]
    if windows and wanted.irfs:
        columns = {n: np.where(windows.inside(first), y, np.nan) for n, y in columns.items()}

    series = _replicates(table, ys) if wanted.replicates else _each_alone(table, ys)
    curves = []
    for labels, rows in groups_of(table, groups, np.flatnonzero(keep)):
        common = {name: values[rows] for name, values in x.items()}
        for name, numbers in series:
            named = {unused("curve", labels): name} if len(series) > 1 or not groups else {}
            points = [(n, rows[usable[n][rows]] if pairs else rows) for n in numbers]
            own = {"x": _joined(own_xs, points)} if pairs else common
            if not pairs and len(numbers) > 1:
                own = {key: np.tile(values, len(numbers)) for key, values in common.items()}
            own_errors = _joined(sigmas, points) if sigmas else None
            curves.append(FileCurve(labels | named, own, _joined(columns, points), own_errors))

    read = f"Read {counted(len(curves), 'curve')} from {table.source}: {roles.words(table)}."
    notes = [read, *table.notes, *passed_over, *table.remarks([*xs.values(), *ys])[:MOST_REMARKS]]
    return Gathered(curves, notes, (table.axis_label(xs), y_label))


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
    if left := first_of(map(table.describe, sorted(set(spare) - set(ys)))):
        notes.append(f"Left out {left}. Choose with --x and --y.")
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
