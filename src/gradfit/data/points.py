"""The caller's arrays to checked points of gradfit's own, and the split into training and test."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.columns import Clock, as_array, is_time, named_columns
from gradfit.data.experiments import NO_INPUTS, RUN, Inputs, check_constants, check_time, take_inputs
from gradfit.data.intake import AS_GIVEN, Columns, Reading, take_in
from gradfit.data.irf import Irf, take_irfs
from gradfit.data.labels import paired
from gradfit.data.sums import dot
from gradfit.data.units import unit_of
from gradfit.errors import InputError
from gradfit.lazy import lazy
from gradfit.threads import in_order, spans

LARGEST = 1e100
CHUNK = 1 << 15
_FLOAT = np.dtype(float)
# Several curves in one fit are one long `Points`. These variables come last, and number each point's curve.
RESPONSE, GROUP = "<response>", "<group>"
LABELS = RUN, RESPONSE, GROUP
PARTS = "the real part", "the imaginary part"  # The responses of complex data.


@dataclass(eq=False)
class Points:
    x: np.ndarray  # One row for each variable.
    y: np.ndarray
    weights: np.ndarray | None = None  # 1/sigma
    # For a function that needs all of x at once, such as a convolution: that x, and these points' rows in it.
    source: tuple[np.ndarray, np.ndarray] | None = None
    has_plain_errors = True  # Whether the weights say all of them: x is exact, and y's are independent.

    def __len__(self) -> int:
        return self.y.size

    def take(self, rows: np.ndarray | slice) -> "Points":
        weights = None if self.weights is None else np.ascontiguousarray(self.weights[rows])
        source = self.source and (self.source[0], self.source[1][rows])
        return Points(
            np.ascontiguousarray(self.x[:, rows]), np.ascontiguousarray(self.y[rows]), weights, source
        )

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        weights = [part.weights for part in parts if part.weights is not None]
        x, y = np.concatenate([part.x for part in parts], axis=1), np.concatenate([part.y for part in parts])
        return cls(x, y, np.concatenate(weights) if weights else None)

    def means(self, starts: np.ndarray) -> "Points":
        """The weighted mean of the rows from each start to the next, with the weight of them all."""
        masses = np.ones(len(self)) if self.weights is None else self.weights**2
        total = np.add.reduceat(masses, starts)
        x, y = (np.add.reduceat(masses * values, starts, axis=-1) / total for values in (self.x, self.y))
        return Points(np.ascontiguousarray(x), y, np.sqrt(total))

    def weigh(self, values: np.ndarray) -> np.ndarray:
        """Values at the points, in units of sigma where there is one."""
        return values if self.weights is None else values * self.weights

    @lazy
    def power(self) -> float:
        """The sum of the weighted data's squares: the scale against which a cost is mere rounding."""
        return dot(weighted := self.weigh(self.y), weighted)

    @lazy
    def extent(self) -> tuple[float, float]:
        """The least and the greatest value of the first variable."""
        return _ends(self.x[0])

    def in_order(self) -> "Points":
        """Sorted by x and then y, so that the order of the rows leaves no trace."""
        if (self.x[0, 1:] > self.x[0, :-1]).all():
            return self
        order = np.argsort(self.x[0])
        if (np.diff(self.x[0, order]) == 0).any():
            order = np.lexsort((self.y, *self.x[::-1]))
        return self.take(order)


class Groups(NamedTuple):
    labels: tuple[str, ...]
    numbers: np.ndarray  # Each row's place among the labels, or NaN.


@dataclass(eq=False)
class Dataset:
    """Points, and what a report says about them."""

    points: Points
    variables: tuple[str, ...]
    x_label: str = "x"
    y_label: str = "y"
    clocks: Mapping[str, Clock] = field(default_factory=dict)
    dropped: int = 0
    notes: tuple[str, ...] = ()
    # For a Python function whose x was a matrix: turns the variables' rows back into one like it.
    arrange: Callable[[np.ndarray], Any] | None = None
    left_side: str = ""  # The formula of y that the points hold in its place, such as "log(y)".
    left_out: Points | None = None  # Those in the gaps between the windows.
    source: tuple[np.ndarray, np.ndarray] | None = None  # Where rows are gone: x as given, and those kept.
    groups: tuple[str, ...] = ()  # The labels that GROUP numbers.
    responses: Mapping[str, str] = field(default_factory=dict)  # y's columns, and their labels on axes.
    columns: Mapping[str, int | None] = field(default_factory=dict)  # Of a file: each role's, from 1.
    irfs: tuple[Irf, ...] = ()
    inputs: Inputs = NO_INPUTS

    @property
    def is_complex(self) -> bool:
        return tuple(self.responses) == PARTS

    @property
    def own_variables(self) -> tuple[str, ...]:
        """Without those that number the curves."""
        return tuple(name for name in self.variables if name not in LABELS)

    def unit_label(self, role: str) -> str:
        """That of "y" or "x" with its unit, unless the label, as a file's header, holds it already."""
        first = self.x_label.split(", ")[0] if role == "x" and len(self.own_variables) > 1 else self.x_label
        label, name = (self.y_label, "y") if role == "y" else (first, self.variables[0])
        clock = self.clocks.get(name)
        is_shown = clock is None or not clock.unit or (clock.origin is None and label.endswith((")", "]")))
        return label if is_shown else f"{label} ({clock})"


def check_points(
    x: Any, y: Any, sigma: Any = None, reading: Reading = AS_GIVEN, groups: Groups | None = None
) -> Dataset:
    """One column of y, copied into float64, without the rows that are missing or outside the windows."""
    is_short = type(x) is np.ndarray and x.ndim == 1 and x.size <= CHUNK and groups is None
    is_whole = reading.windows is None and reading.left_side is None
    if is_short and is_whole and (points := if_clean(x[None].copy(), y, sigma)):
        points.y = y.copy()
        return Dataset(points, ("x",))
    variables, x_label = variables_of(x, reading.names, y)
    variables = {**variables, GROUP: groups.numbers} if groups else variables
    columns = take_in(variables, y, sigma, reading.windows, _flat)
    n = columns.y.size
    if not n and not next(iter(columns.x.values())).size:
        raise InputError("The data is empty: there are no points to fit.")
    if columns.sigma is not None and columns.sigma.size == 1:
        columns.sigma = np.broadcast_to(columns.sigma, n)
    for name, array in columns.named:
        if array.size != n:
            raise InputError(
                f"{name} has length {array.size:,} but y has length {n:,}. Give one value for each point."
            )
    irfs, inputs = take_irfs(columns.x, reading.irfs), NO_INPUTS
    if reading.drivers:
        check_time(list(named_columns(x) or ()), variables)
        runs = groups.numbers if groups else np.zeros(n)
        check_constants(columns.x, reading.drivers, runs)
        if (inputs := take_inputs(columns.x, reading.drivers.inputs, runs)).names and groups:
            columns.x |= {RUN: columns.x.pop(GROUP), GROUP: runs}
    for name in (*(irf.name for irf in irfs), *inputs.names):
        x_label = x_label.replace(f", {name}", "", 1)
        columns.clocks.pop(name, None)
    data = _complete(columns, reading)
    data.x_label, data.y_label, data.irfs = x_label, _label(y, "y"), irfs
    data.groups, data.inputs = groups.labels if groups else (), inputs
    return data


def _complete(columns: Columns, reading: Reading) -> Dataset:
    count, inside, notes = len(columns.x), columns.inside, columns.notes
    if reading.left_side:
        columns = reading.left_side.applied(columns, refusing=True)
    names, arrays = zip(*columns.named, strict=True)
    block, lows, highs = _copied(arrays)
    whole, rows, dropped, weighted = block, None, 0, columns.sigma is not None
    if inside is not None or not math.isfinite(sum(lows) + sum(highs)):
        present = ~np.isnan(block).any(axis=0)
        wanted = np.ones_like(present) if inside is None else inside | np.isnan(block[0])
        if dropped := int(np.count_nonzero(wanted & ~present)):
            notes.append(f"Dropped {dropped:,} of {wanted.sum():,} rows that have a missing value.")
        if not (rows := np.flatnonzero(wanted & present)).size:
            raise InputError("Every row has a missing value, so there are no points to fit.")
        block = block.take(rows, axis=1)
        lows, highs = block.min(axis=1).tolist(), block.max(axis=1).tolist()

    def index_of(faulty: np.ndarray) -> int:
        return int(faulty.argmax() if rows is None else rows[faulty.argmax()])

    if weighted and lows[-1] <= 0:
        row = index_of(block[-1] <= 0)
        raise InputError(
            f"sigma is {whole[-1, row]:g} at index {row}, but must be positive. Correct or drop that row."
        )
    for name, values, low, high in zip(names, block, lows, highs, strict=True):
        if (size := max(-low, high)) == math.inf:
            row = index_of(np.isinf(values))
            raise InputError(f"{name} is infinite at index {row}. Drop that row or set it to NaN.")
        check_size(name, size)

    def points_of(block: np.ndarray) -> Points:
        return Points(
            block[:count], block[count], np.reciprocal(block[-1], out=block[-1]) if weighted else None
        )

    data = Dataset(points_of(block), tuple(columns.x), clocks=columns.clocks, dropped=dropped)
    data.points.extent, data.notes = (lows[0], highs[0]), tuple(notes)
    data.left_side = reading.left_side.text if reading.left_side else ""
    data.source = None if rows is None else (whole[:count], rows)
    if inside is not None:
        between = ~inside & (whole[0] > lows[0]) & (whole[0] < highs[0]) & np.isfinite(whole).all(axis=0)
        if (between := between & (whole[-1] > 0) if weighted else between).any():
            data.left_out = points_of(whole.compress(between, axis=1))
    return data


def check_size(name: str, size: float) -> None:
    if size > LARGEST or 0 < size < 1 / LARGEST:
        raise InputError(
            f"{name} reaches {size:.3g}, which is too {'large' if size > 1 else 'small'} to square. "
            "Change its unit."
        )


def _ends(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest, or NaN if there is one. `min` takes several times as long to start."""
    return values.item(values.argmin()), values.item(values.argmax())


def if_clean(x: np.ndarray, y: Any, sigma: Any) -> Points | None:
    """The points, uncopied, if they are plain arrays that `check_points` would pass as they are.

    In a small fit, microseconds count. x has a row for each variable.
    """
    if x.dtype != _FLOAT or not x.size:
        return None
    if type(sigma) in (float, int, np.float64):
        sigma = np.full(x.shape[1], float(sigma))
    columns = (y,) if sigma is None else (y, sigma)
    for column in columns:
        if type(column) is not np.ndarray or column.dtype != _FLOAT or column.shape != x.shape[1:]:
            return None
    ends = list(map(_ends, (x[0], *columns) if len(x) == 1 else (*x, *columns)))
    for low, high in ends:
        if not 1 / LARGEST < max(-low, high) < LARGEST:
            return None
    if sigma is not None and ends[-1][0] <= 0:
        return None
    points = Points(np.ascontiguousarray(x), np.ascontiguousarray(y), None if sigma is None else 1 / sigma)
    points.extent = ends[0]
    return points


def _copied(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, list[float], list[float]]:
    """The arrays as rows of float64, and each row's ends. Those are NaN where it holds a NaN."""
    if arrays[0].size <= CHUNK:
        block = np.array(arrays, float)
        return block, np.minimum.reduce(block, 1).tolist(), np.maximum.reduce(block, 1).tolist()
    block = np.empty((len(arrays), arrays[0].size))

    def copy(span: tuple[int, int]) -> np.ndarray:
        """A piece at a time, so that it is still in the cache when its ends are found."""
        ends = []
        for begin in range(*span, CHUNK):
            piece = block[:, begin : begin + CHUNK]
            for row, array in zip(piece, arrays, strict=True):
                row[:] = array[begin : begin + CHUNK]
            ends += [piece.min(axis=1), piece.max(axis=1)]
        return np.array(ends)

    ends = np.concatenate(list(in_order(copy, spans(arrays[0].size, 8 * CHUNK))))
    return block, ends.min(axis=0).tolist(), ends.max(axis=0).tolist()


def _label(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


def _with_unit(x: Any) -> Any:
    """A table of several variables as an array, whose rows keep the unit that it has."""
    return x if hasattr(x, "T") and unit_of(x) is not None else as_array(x, "x")


def _is_table(x: Any) -> bool:
    if type(x) in (list, tuple):
        is_row = len(x) > 1 and getattr(x[0], "ndim", type(x[0]) in (list, tuple, range)) and len(x[0]) > 1
        return bool(is_row) and all(hasattr(row, "__len__") and len(row) == len(x[0]) for row in x)
    return not hasattr(x, "name") and len(shape := getattr(x, "shape", ())) == 2 and min(shape) > 1


def variables_of(x: Any, wanted: Collection[str], y: Any) -> tuple[dict[str, Any], str]:
    columns = named_columns(x)
    if columns is None and _is_table(x):
        rows = x if type(x) in (list, tuple) and len(x) != np.size(y) else _with_unit(x)
        columns = {f"x{k}": row for k, row in enumerate(rows.T if len(x) == np.size(y) else rows, 1)}
    if columns is None:
        label = _label(x, "x")
        return {label if label in wanted and "x" not in wanted else "x": x}, label
    if not columns:
        raise InputError("x has no columns. Give at least one variable.")
    if RESPONSE in wanted:  # For equations, the first column is the time, whether they name it or not.
        wanted = {next(iter(columns)), *wanted}
    used = {name: columns[name] for name in sorted(columns, key=lambda name: name != "x") if name in wanted}
    if not used and len(columns) == 1:
        [(label, values)] = columns.items()
        return {"x": values}, label
    labels = {name: columns[name] for name in LABELS if name in columns}
    return (used and used | labels) or columns, ", ".join(used or columns)


def _flat(values: Any, name: str, *unit: Any) -> np.ndarray:
    array = as_array(values, name, *unit)
    if array.ndim > 1 and max(array.shape) != array.size:
        raise InputError(
            f"{name} has shape {array.shape}, but must be one column. For many curves, use fit_many."
        )
    return array.reshape(-1)


def new_x(
    x: Any, variables: Sequence[str], clocks: Mapping[str, Clock]
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Where to predict, as one row for each variable, and the shape that the predictions should have."""
    columns = named_columns(x)
    if columns is not None and not len(columns) == len(variables) == 1:
        missing = [name for name in variables if name not in columns]
        if missing:
            raise InputError(
                f"The model needs the variable {missing[0]!r}, but x has only {', '.join(columns)}."
            )
        given = [paired(columns[name], columns[variables[0]], (name, variables[0])) for name in variables]
    elif len(variables) == 1:
        given = [x] if columns is None else list(columns.values())
    else:
        array = _with_unit(x)
        if array.ndim not in (1, 2) or len(variables) not in (array.shape[0], array.shape[-1]):
            raise InputError(
                f"The model needs the variables {', '.join(variables)}. Give a mapping of those names."
            )
        given = list(array.T if array.shape[-1] == len(variables) else array)
    rows = []
    for name, values in zip(variables, given, strict=True):
        rows.append(clocks[name].numbers(values, name) if name in clocks else as_array(values, name))
        if is_time(rows[-1]):
            raise InputError(f"{name} holds times of a kind that the fit was not made with. Give numbers.")
    if len({row.shape for row in rows} - {()}) > 1:
        raise InputError(f"The variables {', '.join(variables)} have different lengths.")
    block = np.stack(np.broadcast_arrays(*rows)) if len(rows) > 1 else np.asarray(rows[0])[np.newaxis]
    return np.ascontiguousarray(block.reshape(len(rows), -1), float), block.shape[1:]


def held_out(points: Points, fraction: float, seed: int) -> np.ndarray | None:
    """A mask of the test points. It depends on the seed and on x, not on y or on the order of the rows."""
    if not (isinstance(fraction, (float, Real)) and 0 <= float(fraction) < 1):
        raise InputError(f"test is {fraction!r}, but must be a fraction from 0 to below 1, such as 0.2.")
    if not fraction:
        return None
    count = min(max(1, round(fraction * len(points))), len(points) - 1)
    chosen = np.random.default_rng(seed).permutation(len(points))[:count]
    mask = np.zeros(len(points), bool)
    mask[np.argsort(points.x[0], kind="stable")[chosen]] = True
    return mask if count else None
