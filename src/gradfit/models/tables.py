"""Tables with a value for each channel of a response, by NumPy. `engine/tables.py` has the fast ones."""

from typing import Any

import numpy as np

FURTHER = 1.25  # The delays reach so many times as far as the data, to leave room for a shift.


def delays(response: Any) -> np.ndarray:
    return response.step * np.arange(int(FURTHER * response.table.size))


def convolution(response: Any, values: np.ndarray) -> np.ndarray:
    """Of values at the `delays`, along the last axis."""
    from scipy import fft

    size = fft.next_fast_len(values.shape[-1] + response.table.size, real=True)
    return fft.irfft(fft.rfft(values, size) * fft.rfft(response.table, size), size)[..., : values.shape[-1]]


def recursion(table: np.ndarray, ratio: float) -> np.ndarray:
    """The convolution with the powers of `ratio`."""
    from scipy.signal import lfilter

    return lfilter([1.0], [1.0, -ratio], table)


def cubic(before: Any, left: Any, right: Any, after: Any, t: Any) -> tuple[Any, Any]:
    """The value and the slope of Catmull and Rom's spline, which has no kink at a channel."""
    first, third = 0.5 * (right - before), 0.5 * (after - before) + 1.5 * (left - right)
    second = 0.5 * (before + right) - left - third
    return left + t * (first + t * (second + t * third)), first + t * (2 * second + 3 * t * third)


def interpolated(channel: Any, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and the slopes, along the last axis. Past its end they are not known."""
    channel = np.maximum(channel, 1)
    known = channel < table.shape[-1] - 2
    index = np.where(known, channel, 1).astype(int)
    before, left, right, after = (table[..., index + k] for k in (-1, 0, 1, 2))
    return cubic(before, left, right, after, np.where(known, channel - index, np.nan))
