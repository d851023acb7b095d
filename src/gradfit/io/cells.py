"""What a cell holds: its kind, and its number. A row's pattern is the kinds of its cells, a letter each."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice

import numpy as np

from gradfit.io.times import CLOCK, DATE

NUMBER, QUANTITY, TIME, WORD, HOLE = "n", "q", "t", "w", "."
VALUES = NUMBER + QUANTITY + TIME

LONGEST_VALUE = 100  # Characters. A longer cell is a word, and no pattern is tried on it.
MISSING = {"", "-", "--", "---", ".", "?", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nd"}
MISSING |= {"n.d.", "missing", "<na>"}
MISSING |= {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}  # from spreadsheets

# Signs that people and word processors put in numbers, to the ones that float() knows.
PLAIN = str.maketrans("٫−–—‐－．，＋\u00a0\u202f\u2009’", ".-----.,+   '")
# A cell's kind does not depend on which digits it has, so few shapes need a look.
SHAPE = str.maketrans("0123456789", "1" * 10)

_MANTISSA = r"(?:\d+\.?\d*|\d*[.,]\d+|\d{1,3}(?:[,. ']\d{3})+(?:[.,]\d+)?)"
# Fortran writes D for E, and drops the letter before an exponent of three digits. People type ×10^3.
_EXPONENT = r"(?:(?:[ed]| ?[x×*·] ?\d\d\^)[+-]?\d+|(?<=\d{4})[+-]\d{3})"
_NUMBER = rf"[+-]?(?:{_MANTISSA}{_EXPONENT}?|inf|infinity|∞)"
LEDGER_NEGATIVE = re.compile(rf"\(({_MANTISSA})\)|({_MANTISSA})-")
IS_NUMBER = re.compile(rf"(?!\d+[+-]){_NUMBER}|{LEDGER_NEGATIVE.pattern}", re.IGNORECASE)
WITH_UNIT = re.compile(rf"([$€£]?) ?({_NUMBER}) ?((?:[^\W\d]|[%°$€£])(?:[^\W\d]|[/^]-?\d?){{0,11}})?", re.I)
OTHER_MARK = {".": ",", ",": "."}
EITHER_WAY = re.compile(r"\D?[1-9]\d{0,2}[.,]\d{3}[-)]?")
GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+(?:[{mark}]\d*)?")
    for mark, other in OTHER_MARK.items()
}
OTHER_EXPONENT = re.compile(r" ?[xX×*·] ?10\^|[dD]|(?<=\d)(?=[+-])")
MOST_WITNESSES, CLEAR_LEAD = 20, 4  # Numbers that vote on the decimal mark, and the lead that ends it.


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> str:
    if len(cell) > LONGEST_VALUE:
        return WORD
    cell = cell.translate(PLAIN)
    if cell.casefold() in MISSING:
        return HOLE
    if IS_NUMBER.fullmatch(cell):
        return NUMBER
    if CLOCK.fullmatch(cell) or DATE.fullmatch(cell):
        return TIME
    match = WITH_UNIT.fullmatch(cell)
    return QUANTITY if match and (match[1] or match[3]) else WORD


def kinds_of(cells: list[str]) -> str:
    shapes = "\n".join(cells).translate(SHAPE).split("\n")
    return "".join(map(kind_of, shapes if len(shapes) == len(cells) else cells))


def count_values(pattern: str) -> int:
    return sum(map(pattern.count, VALUES))


def reach(pattern: str) -> int:
    """The number of cells up to and including the last value."""
    return len(pattern.rstrip(WORD + HOLE))


def lead(pattern: str) -> int:
    """The position of the first value."""
    return len(pattern) - len(pattern.lstrip(WORD + HOLE))


def evident_mark(numbers: Iterable[str]) -> str | None:
    """The decimal mark that most numbers show, leaving out those like 1,234 that can be read both ways."""
    votes = {".": 0, ",": 0}
    witnesses = (cell for cell in numbers if ("." in cell or "," in cell) and not EITHER_WAY.fullmatch(cell))
    for cell in islice(witnesses, MOST_WITNESSES):
        last = max(".,", key=cell.rfind)
        votes[last if cell.count(last) == 1 else OTHER_MARK[last]] += 1
        if abs(votes["."] - votes[","]) == CLEAR_LEAD:
            break
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def to_float(cell: str, mark: str) -> float:
    """The cell's number, or NaN if it has none."""
    cell = cell.translate(PLAIN)
    if len(cell) > LONGEST_VALUE or not IS_NUMBER.fullmatch(cell):
        return math.nan
    if negative := LEDGER_NEGATIVE.fullmatch(cell):
        cell = f"-{negative[1] or negative[2]}"
    if GROUPED[mark].fullmatch(cell):
        cell = re.sub(f"[{OTHER_MARK[mark]} ']", "", cell)
    try:
        return float(OTHER_EXPONENT.sub("e", cell).replace(",", ".").replace("∞", "inf"))
    except ValueError:
        return math.nan


def to_floats(cells: Sequence[str], mark: str = ".") -> np.ndarray:
    text = "\n".join(cells)
    if OTHER_MARK[mark] not in text and "_" not in text:  # Then NumPy reads them as `to_float` would.
        with suppress(ValueError):
            return np.array(cells if mark == "." else text.replace(",", ".").split("\n"), dtype=float)
    return np.array([to_float(cell, mark) for cell in cells], dtype=float)
