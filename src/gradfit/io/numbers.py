"""Cells to floats, with either decimal mark."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from gradfit.io.cells import IS_NUMBER, LEDGER_NEGATIVE, LONGEST_VALUE, PLAIN

OTHER_MARK = {".": ",", ",": "."}
EITHER_WAY = re.compile(r"\D?[1-9]\d{0,2}[.,]\d{3}[-)]?")
GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+(?:[{mark}]\d*)?")
    for mark, other in OTHER_MARK.items()
}
OTHER_EXPONENT = re.compile(r" ?[xX×*·] ?10\^|[dD]|(?<=\d)(?=[+-])")
MOST_WITNESSES, CLEAR_LEAD = 20, 4


def evident_mark(numbers: Iterable[str]) -> str | None:
    """The decimal mark that most numbers show, leaving out those like 1,234 that can be read both ways."""
    votes = {".": 0, ",": 0}
    witnesses = (cell for cell in numbers if ("." in cell or "," in cell) and not EITHER_WAY.fullmatch(cell))
    for _, cell in zip(range(MOST_WITNESSES), witnesses, strict=False):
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
