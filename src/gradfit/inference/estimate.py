"""A fitted number with its errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Interval = tuple[float, float]


class Estimate:
    """A value, its conventional standard error, and an interval that is computed when it is first read.

    The error and the interval's ends are infinite where the data do not determine the value.
    """

    __slots__ = ("_interval", "_stderr", "_value")

    def __init__(self, value: float, stderr: float, interval: Interval | Callable[[], Interval]) -> None:
        self._value, self._stderr, self._interval = value, stderr, interval

    @property
    def value(self) -> float:
        return self._value

    @property
    def stderr(self) -> float:
        return self._stderr

    @property
    def interval(self) -> Interval:
        """(low, high), 95 %. It allows for correlated and uneven noise where the residuals show them."""
        found = self._interval
        if callable(found):
            found = self._interval = found()
        return found

    def __float__(self) -> float:
        return self._value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Estimate) and (self._value, self._stderr) == (other._value, other._stderr)

    def __hash__(self) -> int:
        return hash((self._value, self._stderr))

    def __repr__(self) -> str:
        return f"Estimate(value={self._value!r}, stderr={self._stderr!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        # The interval goes as two numbers, so that the data stay behind.
        return Estimate, (self._value, self._stderr, self.interval)


@dataclass(frozen=True)
class Peak:
    shape: str
    center: Estimate
    height: Estimate
    fwhm: Estimate
    area: Estimate
