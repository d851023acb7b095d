"""What kind of thing a cell holds. A row's pattern is the kinds of its cells, a letter each."""

import re
from functools import lru_cache

from gradfit.io.times import CLOCK, DATE

NUMBER, QUANTITY, TIME, WORD, HOLE = "n", "q", "t", "w", "."
VALUES = NUMBER + QUANTITY + TIME

LONGEST_VALUE = 100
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
