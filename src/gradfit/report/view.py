"""What the user asks of a plot, and the axes that follow from that."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.data.points import Dataset
from gradfit.errors import InputError, unknown
from gradfit.report.traces import traces_of

BANDS = {"confidence": ("confidence",), "prediction": ("prediction",), "both": ("prediction", "confidence")}


def bands_named(name: str | bool | None) -> tuple[str, ...]:
    """The widest first."""
    if not name or name is True:
        return BANDS["confidence"] if name else ()
    if name not in BANDS:
        raise unknown("band", name, BANDS)
    return BANDS[name]


@dataclass(frozen=True)
class View:
    range: tuple[float | None, float | None] = (None, None)
    log_x: bool | None = None  # None leaves it to the spacing of the data.
    log_y: bool | None = None
    bands: tuple[str, ...] = ()
    title: str | None = None  # For these three, None is the default and "" is none.
    x_label: str | None = None
    y_label: str | None = None

    @classmethod
    def checked(
        cls,
        range: Any = None,
        log_x: bool | None = None,
        log_y: bool | None = None,
        band: Any = None,
        **texts: str | None,
    ) -> "View":
        try:
            low, high = (
                None if end is None else float(end) for end in (range if range is not None else [None] * 2)
            )
        except (TypeError, ValueError):
            raise InputError(f"The plot's range is {range!r}, but must be two numbers.") from None
        given = [end for end in (low, high) if end is not None]
        if len(set(given)) < len(given) or not all(map(math.isfinite, given)):
            raise InputError(f"The plot's range is {low} to {high}, but needs two different, finite ends.")
        if log_x and high is not None and max(given) <= 0:
            raise InputError("The plot's range has no x above 0, which a logarithmic axis needs.")
        return cls((low, high), log_x, log_y, bands_named(band), **texts)

    def check_bands(self, data: Dataset) -> None:
        if self.bands and traces_of(data) is None:
            raise InputError("A band can be drawn only against one variable. Leave it out.")


@dataclass
class Axis:
    """A logarithmic axis shows zero, and all below it, at `floor`: a place apart, left of a break."""

    label: str
    low: float
    high: float
    log: bool = False
    floor: float | None = None
    floor_label: str = "0"
    descending: bool = False
    margins: tuple[float, float] = (0.04, 0.04)  # As shares of its length.

    @classmethod
    def around(cls, label: str, values: list[np.ndarray], log: bool) -> "Axis":
        """Just wide enough for these values."""
        low, high = extent(values)
        if not log:
            return cls(label, low, high)
        if high <= 0:
            raise InputError(f"{label} has no value above 0, so its axis cannot be logarithmic.")
        if low > 0:
            return cls(label, low, high, log)
        least = extent([part[part > 0] for part in values])[0]
        gap = max(0.7, 0.12 * (math.log10(high) - math.log10(least)))
        return cls(label, least, high, log, least / 10**gap, "0" if low == 0 else "≤ 0")

    @property
    def limits(self) -> tuple[float, float]:
        """With margins, in the order of drawing."""
        low, high = self.even(np.array([self.floor or self.low, self.high]))
        length = high - low or (10.0 if self.log else abs(high) or 20.0)
        ends = (low - self.margins[0] * length, high + self.margins[1] * length)
        first, last = (10.0**end for end in ends) if self.log else ends
        return (float(last), float(first)) if self.descending else (float(first), float(last))

    @property
    def gap(self) -> tuple[float, float]:
        """Between zero's place and the rest of the axis."""
        assert self.floor
        return self.floor * (self.low / self.floor) ** 0.35, self.floor * (self.low / self.floor) ** 0.6

    def place(self, values: np.ndarray) -> np.ndarray:
        return np.where(values <= 0, self.floor or np.nan, values) if self.log else values

    def even(self, placed: np.ndarray) -> np.ndarray:
        """In a measure that is even along the axis."""
        return np.log10(placed) if self.log else placed

    def ticks(self) -> list[float]:
        """For an axis with a floor, whose ticks must keep out of the gap."""
        start, stop = self.gap[1], max(self.limits)
        powers = range(math.floor(math.log10(start)), math.floor(math.log10(stop)) + 1)
        steps = (1, 2, 5) if len(powers) <= 3 else (1,)
        ticks = (step * 10.0**power for power in powers[:: len(powers) // 10 + 1] for step in steps)
        return [tick for tick in ticks if start <= tick <= stop]


def extent(values: list[np.ndarray]) -> tuple[float, float]:
    """The least and the greatest finite value."""
    ends = []
    for part in (part for part in values if part.size):
        low, high = part.min(), part.max()
        if math.isfinite(low) and math.isfinite(high):
            ends += [low, high]
        elif (finite := part[np.isfinite(part)]).size:
            ends += [finite.min(), finite.max()]
    return (float(min(ends)), float(max(ends))) if ends else (0.0, 0.0)


def is_geometric(x: np.ndarray) -> bool:
    """Whether x steps by factors, as doses do, so that an even axis would crowd it into a corner."""
    if x.min() < 0:
        return False
    levels = np.unique(x[:: len(x) // 10_000 + 1])
    levels = levels[levels > 0]
    if len(levels) < 5 or levels[-1] < 100 * levels[0]:
        return False
    position = np.log(levels / levels[0]) / np.log(levels[-1] / levels[0])
    return bool(
        np.abs(position - np.linspace(0, 1, len(levels))).max() < 0.2 and np.median(levels) < levels[-1] / 8
    )
