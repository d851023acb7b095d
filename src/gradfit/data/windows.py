"""The stretches of x to fit: any of the ranges, less the excluded ones. Ends are included in both."""

from datetime import date
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.columns import as_array, check_zones, is_time, is_zoned
from gradfit.data.units import unit_of
from gradfit.errors import InputError

Pair = tuple[Any, Any]


class Windows(NamedTuple):
    ranges: tuple[Pair, ...] = ()
    excluded: tuple[Pair, ...] = ()

    @classmethod
    def of(cls, range: Any, exclude: Any) -> "Windows | None":
        """Each is None, one (low, high) or several."""
        if range is None and exclude is None:
            return None
        windows = cls(pairs_of(range, "range"), pairs_of(exclude, "exclude"))
        return windows if any(windows) else None

    def inside(self, x: np.ndarray, given: Any = None) -> np.ndarray:
        """Which x are kept. `given` is x as the caller had it, with its unit or its time zone."""
        inside = np.full(x.shape, not self.ranges) & ~np.isnan(x)
        for pair in self.ranges:
            inside |= _within(x, pair, given, "range")
        for pair in self.excluded:
            inside &= ~_within(x, pair, given, "exclude")
        return inside


def pairs_of(given: Any, option: str) -> tuple[Pair, ...]:
    try:
        items = [] if given is None else list(given)
        pairs = [items] if items and np.ndim(items[0]) == 0 else items
        if not isinstance(given, str | set):
            return tuple((low, high) for low, high in pairs)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{option} is {given!r:.80}, but must be (low, high) or a list of such pairs.")


def _within(x: np.ndarray, pair: Pair, given: Any, option: str) -> np.ndarray:
    ends = [None if end is None else _end(end, x, given, option) for end in pair]
    low, high = ends
    if low is not None and high is not None and low[0] > high[1]:  # As one types it for a descending axis.
        low, high = high, low
    return (True if low is None else x >= low[0]) & (~np.isnan(x) if high is None else x <= high[1])


def _end(end: Any, x: np.ndarray, given: Any, option: str) -> Pair:
    """The first and the last x that it stands for. They differ for a whole day, month or year."""
    name, kind = f"an end of {option}", x.dtype.kind if is_time(x) else "f"
    if kind == "M" and (isinstance(end, str) or type(end) is date):
        check_zones(name, end, is_zoned(given))
        try:
            end = np.datetime64(end)
        except ValueError:
            raise InputError(f"In {option}: write {end!r:.40} as 2024-01-31 or 2024-01-31T12:30.") from None
    first = last = as_array(end, name, "s" if kind == "m" else unit_of(given))
    if kind == "m" and not is_time(first):  # Seconds.
        first = last = (np.clip(first, -9e9, 9e9) * 1e9).round().astype("timedelta64[ns]")
    if first.ndim or (first.dtype.kind if is_time(first) else "f") != kind or np.isnan(first):
        needed = {"M": "a date", "m": "a duration"}.get(kind, "a number")
        raise InputError(f"In {option}: {end!r:.40} is not {needed}, as x is. An open end is None.")
    if kind == "M":
        check_zones(name, end, is_zoned(given))
        if isinstance(end, np.datetime64) and np.datetime_data(end.dtype)[0] in ("Y", "M", "D"):
            period = np.array(1, f"timedelta64[{np.datetime_data(end.dtype)[0]}]")
            last = (period + end).astype("datetime64[us]") - np.timedelta64(1, "us")
    elif x.dtype.kind == "f":  # So that 0.1 is an end of single-precision data too.
        with np.errstate(over="ignore"):
            first = last = first.astype(x.dtype)
    return first, last
