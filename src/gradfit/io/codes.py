"""Numbers that stand for a missing value, such as -999 or 9.9e37."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gradfit.errors import InputError
from gradfit.io.axes import SAMPLED
from gradfit.io.frame import Column, counted
from gradfit.io.options import Options, either

# As written with a mantissa: all nines, or one of the few other codes that loggers and archives use.
CODE = re.compile(
    r"-?9\.9{1,9}0*e\+0[1-9]|-?9\.9{2,}0*e\+00"
    r"|-(9\.99250*e\+02|[67]\.9990*e\+03|8\.88+0*e\+0[2-9]|3\.276[78]0*e\+04)"
)
HUGE, APART = 1e30, 1e10  # Overflow marks are above the first, with no value within this ratio.
CLIMATE_FILL = 1e20
MANY = 10  # other values, beside which a number that recurs far below them can be no reading
FAR_ABOVE = 30  # A peak may rise several times the range of the other values above them, but hardly this.
NEAR_BELOW = 0.2  # Of that range: how far below it a code that recurs need lie.
RECURRING = 3  # times
LEAST_CODE, LEAST_NINES = 9, 9.98  # The smallest codes in use are -9 and 9.99.
SHORT_CODE, PLAIN_CODE = 100, -999  # Below the first, nines are common as values. The second hardly ever is.
LONGEST_REMARK = 500  # Characters. It bounds the time of the search for a declaration.
MOST_CODES = 3  # at each end of a column
_WORD = (
    r"missing|fill.?value|no.?data|bad.?(?:flag|value|data)|\bnull\b|\bnan\b|undefined|invalid|not available"
)
_NUMBER = r"(?<![\w.-])([-+]?\d++(?:\.\d+)?(?:e[-+]?\d+)?)"
MENTION = re.compile(_WORD, re.IGNORECASE)
DECLARATION = re.compile(rf"(?:{_WORD})[^\d\n]{{0,50}}?{_NUMBER}|{_NUMBER}[^\d\n]{{0,30}}?(?:{_WORD})", re.I)


def codes_of(given: Any) -> tuple[float, ...] | None:
    """The codes that the user gave, as numbers or as text."""
    if given is None:
        return None
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    words = [word.strip() for item in items for word in str(item).replace("−", "-").split(",")]
    try:
        return tuple(float(word) for word in words if word.casefold() != "none")
    except ValueError:
        raise InputError(f"--missing takes numbers such as -999, or none, not {given!r}.") from None


def drop_codes(columns: list[Column], options: Options, remarks: Sequence[str] = ()) -> None:
    """Turn the codes into missing values. `remarks` are the lines above the table, which may declare some."""
    mentions = (line[:LONGEST_REMARK] for line in remarks if MENTION.search(line))
    declared = {float(a or b) for line in mentions for a, b in DECLARATION.findall(line)}
    for column in columns:
        if not column.is_numeric:
            continue
        codes = _codes_in(column, declared) if options.missing is None else options.missing
        if found := {code: cells for code in codes if (cells := column.values == code).any()}:
            cells = np.logical_or.reduce(list(found.values()))
            column.values = np.where(cells, np.nan, column.values)
            listed = " or ".join(f"{code:.10g}" for code in found)
            column.remark = f"has {listed} in {counted(cells.sum(), 'row')}, which was taken as missing"
            column.remark += "; --missing none keeps it" * (options.missing is None)


def _is_huge(value: float) -> bool:
    return abs(value) >= HUGE or abs(value) == CLIMATE_FILL


def _looks_like_code(value: float) -> bool:
    if not LEAST_NINES < abs(value) < math.inf:
        return False
    # Seven digits are those that single precision keeps.
    return _is_huge(value) or bool(CODE.fullmatch(f"{value:.6e}") or CODE.fullmatch(f"{value:.14e}"))


def _codes_in(column: Column, declared: set[float]) -> list[float]:
    """A code counts if it is declared, or lies far outside the other values. In between, it is in doubt."""
    values, ends = column.values, (np.fmin.reduce, np.fmax.reduce)
    # "3 values are missing" declares nothing, and nor does a -1 that lies among other negative numbers.
    codes = [
        c for c in declared if _looks_like_code(c) or 0 < -c < 1 / CLIMATE_FILL or c == ends[0](values) < 0
    ]
    rest = values[~np.isin(values, codes)] if codes else values
    suspects: list[float] = []
    for end in ends:
        for _ in range(MOST_CODES):
            suspect = float(end(rest)) if rest.size else math.nan
            is_whole_minimum = (
                not suspects and end is ends[0] and suspect <= -LEAST_CODE and suspect.is_integer()
            )
            if not (_looks_like_code(suspect) or is_whole_minimum):
                break
            suspects.append(suspect)
            rest = rest[rest != suspect]
    if not suspects:
        return codes
    rest = rest[np.isfinite(rest)]
    for suspect in sorted(suspects, key=abs):
        verdict = _is_code(suspect, int((values == suspect).sum()), rest)
        if verdict is None:
            as_code = "mark a missing value", f"--missing {suspect:.10g}"
            column.doubt = either(f"{suspect:.10g}", as_code, ("be a measured one", "--missing none"))
        elif verdict:
            codes.append(suspect)
        else:
            rest = np.append(rest, suspect)
    return codes


def _is_code(suspect: float, repeats: int, others: np.ndarray) -> bool | None:
    """None if it may be either."""
    if not others.size:  # A channel that was never read, or else a setting.
        return repeats >= RECURRING and _looks_like_code(suspect) and not PLAIN_CODE < suspect < HUGE
    low, high = float(others.min()), float(others.max())
    if _is_huge(suspect):
        return max(-low, high) < min(abs(suspect) / APART, CLIMATE_FILL)
    gap, span = max(low - suspect, suspect - high), high - low
    if not _looks_like_code(suspect):
        if repeats < RECURRING or len(np.unique(others[:SAMPLED])) < MANY:
            return False
        return gap > MANY * span or (None if low >= 0 and gap > NEAR_BELOW * span else False)
    if len(others) < 3:
        return suspect <= PLAIN_CODE and low > suspect / 2
    # A few other values say little of their range.
    is_short = abs(suspect) < SHORT_CODE and not (suspect < 0 <= low and repeats >= RECURRING)
    if is_short and len(np.unique(others[:SAMPLED])) < MANY and gap < MANY * span:
        return False
    if abs(suspect) == 99 and repeats < RECURRING and (suspect > 0 or low < 0):
        return False
    if suspect < 0:
        if gap > span or low >= 0 or (repeats >= RECURRING and gap > NEAR_BELOW * span):
            return True
        return None if gap > span / 2 else False
    if span and gap > (FAR_ABOVE if repeats == 1 else 1) * span:
        return True
    return None if gap > (2 if repeats == 1 else 0.5) * span else False
