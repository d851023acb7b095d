"""Numbers written with as many digits as their errors support."""

import math
from decimal import Decimal

# More digits than these show the rounding of the arithmetic, not the data.
MOST_DIGITS = 15
EXACT_DIGITS = 12  # Where the error is smaller still.
PLAIN_DIGITS = 6  # Where there is no error to go by.
ENDLESS = 1e300  # An end beyond it, or within its inverse of 0, is only where the arithmetic gave out.


def _exponent(value: float) -> int:
    """The power of ten of the first digit, after rounding to two digits."""
    return int(f"{value:.1e}".partition("e")[2])


def significant(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else str(value)
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def rounded(value: float, error: float) -> str:
    """The value, down to the place of the error's second digit."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return significant(value, EXACT_DIGITS if error == 0 else PLAIN_DIGITS)
    last = _exponent(error) - 1
    if -5 <= last <= 0 and abs(value) < 1e8:  # The usual case, which needs no exponent.
        return f"{value:z.{-last}f}"
    kept = Decimal(round(Decimal(value).scaleb(-last)))
    first = last + max(kept.adjusted(), 1)
    if first - last >= MOST_DIGITS:
        return significant(value, EXACT_DIGITS)
    if first < -4 or (last > 0 and first > 5):
        return f"{kept.scaleb(last - first):f}e{first}"
    return f"{kept.scaleb(last):f}"


def span(interval: tuple[float, float], error: float) -> str:
    """A lopsided interval may end far closer to 0 than the error, and must not seem to reach it."""
    first, last = (
        0.0 if abs(end) < 1 / ENDLESS else end * math.inf if abs(end) > ENDLESS else end for end in interval
    )
    interval = first, last
    is_lopsided = interval[0] * interval[1] > 0 and error < math.inf
    low, high = (rounded(end, min(error, abs(end)) if is_lopsided else error) for end in interval)
    if not math.isfinite(interval[1]):
        return f"above {low}" if math.isfinite(interval[0]) else "unbounded"
    return f"{low} to {high}" if math.isfinite(interval[0]) else f"below {high}"


def with_margin(value: float, interval: tuple[float, float]) -> str:
    """As "1.234 ± 0.021", or with two margins where the interval is lopsided."""
    below, above = value - interval[0], interval[1] - value
    error = min((side for side in (below, above) if side > 0), default=0.0)
    if not below + above < ENDLESS:
        return f"{rounded(value, error)} ({span(interval, error)})"
    if rounded(interval[0], error) == rounded(interval[1], error):
        return rounded(value, error)
    if abs(above - below) <= 0.1 * (above + below):
        return f"{rounded(value, error)} ± {rounded((above + below) / 2, error)}"
    return f"{rounded(value, error)} +{rounded(above, error)}/-{rounded(below, error)}"
