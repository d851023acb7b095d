"""The one way in for the caller's data, whichever function or command was called.

Here labels are compared, and masks, units, dates and windows are applied. Shapes are left as they are:
`points` makes one curve of the columns, and `batch.curves` a batch.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.columns import Clock, as_array, is_time, is_zoned
from gradfit.data.experiments import Drivers
from gradfit.data.labels import is_labelled, paired
from gradfit.data.units import unit_of
from gradfit.data.windows import Windows
from gradfit.errors import InputError


@dataclass
class Columns:
    """Plain numbers, with NaN for what is missing. They may be the caller's arrays."""

    x: dict[str, np.ndarray]
    y: np.ndarray
    sigma: np.ndarray | None  # In the unit of y.
    clocks: dict[str, Clock]
    inside: np.ndarray | None  # Which values of the first variable the windows keep.
    notes: list[str]

    @property
    def named(self) -> list[tuple[str, np.ndarray]]:
        return [*self.x.items(), ("y", self.y), *([] if self.sigma is None else [("sigma", self.sigma)])]


class LeftSide(NamedTuple):
    """A formula of y, such as log(y), which is fitted in its place."""

    text: str
    response: str  # What the formula calls y.
    compute: Callable[
        [Mapping[str, Any], Any], tuple[Any, Any]
    ]  # From x and y, the value and its slope in y.

    @np.errstate(all="ignore")
    def values(self, x: Mapping[str, Any], y: Any, sigma: Any) -> tuple[np.ndarray, Any]:
        """With sigma propagated to first order. What is undefined becomes infinite, not missing."""
        value, slope = self.compute(x, np.asarray(y, float))
        missing = np.isnan(sum(x.values(), y))
        value = np.where(missing, np.nan, np.where(np.isnan(value), np.inf, value))
        return value, None if sigma is None else sigma * np.abs(slope)

    def applied(self, columns: Columns, refusing: bool = False) -> Columns:
        y, sigma = self.values(columns.x, columns.y, columns.sigma)
        undefined = np.isinf(y) if columns.inside is None else np.isinf(y) & columns.inside
        if refusing and undefined.any():
            raise InputError(
                f"{self.text} is not finite where {self.response} is {columns.y[undefined][0]:g}, at "
                f"{undefined.sum():,} of the points. Leave them out, or solve it for {self.response}."
            )
        return replace(columns, y=y, sigma=sigma)


class Reading(NamedTuple):
    """What the model and the options ask of the data."""

    names: Collection[str] = ()  # Of named columns, these are the variables; all are, where it names none.
    windows: Windows | None = None
    left_side: LeftSide | None = None
    has_equations: bool = False  # They say which columns of y they describe.
    irfs: tuple[str, ...] = ()  # The columns that are an instrument's response, and so are needed whole.
    is_complex: bool = False  # Whether the model has the imaginary unit.
    has_spot: bool = False  # Then y may be an image.
    drivers: Drivers | None = None  # For differential equations.

    @property
    def is_plain(self) -> bool:
        return self.windows is None and self.left_side is None and not (self.has_equations or self.irfs)


AS_GIVEN = Reading()


def take_in(
    x: Mapping[str, Any],
    y: Any,
    sigma: Any,
    windows: Windows | None = None,
    read: Callable[..., Any] = as_array,
) -> Columns:
    """`read` is `as_array`, or a function like it that also flattens, or that leaves lazy arrays unread."""
    given = [*x.items(), ("y", y), *([] if sigma is None else [("sigma", sigma)])]
    if leader := next((pair for pair in (("y", y), *x.items()) if is_labelled(pair[1])), None):
        given = [
            (name, v if v is leader[1] else paired(v, leader[1], (name, leader[0]))) for name, v in given
        ]
    arrays = [read(values, name) for name, values in given[: len(x) + 1]]
    if sigma is not None:
        arrays.append(read(given[-1][1], "sigma", unit_of(y), True))
    inside = None if windows is None else windows.inside(arrays[0], given[0][1])
    clocks, notes = {}, []
    for k, ((name, values), array) in enumerate(zip(given, arrays, strict=True)):
        if is_time(array) and isinstance(array, np.ndarray):
            used = array[inside] if inside is not None and inside.shape == array.shape else array
            clocks[name] = Clock.suiting(used.ravel(), is_zoned(values))
            arrays[k] = clocks[name].numbers(array)
            notes.append(f"{name} is in {clocks[name]}.")
        elif k <= len(x) and (unit := unit_of(values)) is not None:
            clocks[name] = Clock(unit)
    if inside is not None:
        kept, total = np.count_nonzero(inside), inside.size
        if not kept:
            raise InputError(f"The windows keep none of the {total:,} values of {given[0][0]}. Widen them.")
        notes.append(f"The windows keep {kept:,} of {total:,} values of {given[0][0]}.")
    errors = None if sigma is None else arrays[-1]
    return Columns(dict(zip(x, arrays, strict=False)), arrays[len(x)], errors, clocks, inside, notes)
