"""Which columns of a table hold curves, and which rows belong together."""

import re
from collections import Counter
from fnmatch import fnmatchcase

import numpy as np

from gradfit.io.defaults import free_columns
from gradfit.io.table import Table

FAMILY_SHARE, SMALLEST_FAMILY = 0.75, 4  # So many like headers are a pattern, and no chance.
FOREIGN_SIZE = 5  # Times the family's greatest value. No sample is so far from the others.
MOST_REPLICATES = 3  # A longer count may be x, unless its name says otherwise.
_ASIDE = re.compile(
    r"°|(?<![a-z])(temp(erature)?|time|cycle|index|mean|avg|average|sd|std|stdev|sem|err|error|sigma)(?![a-z])",
    re.IGNORECASE,
)
_VARYING = re.compile(r"\b[A-Za-z]{1,2}\d+|[-+]?\d[\d.,]*")  # What differs among the headers of a series.


def columns_named(table: Table, key: str) -> list[int]:
    """The columns that a header, a number, a list, a range or a pattern stands for."""
    if table.named(key):
        return [table.number(key)]
    if "," in key:
        return [number for part in key.split(",") for number in columns_named(table, part.strip())]
    if key.count(":") == 1:
        first, last = (part.strip() for part in key.split(":"))
        ends = sorted([table.number(first or 1), table.number(last or len(table.columns))])
        return [n for n in range(ends[0], ends[1] + 1) if not table.columns[n - 1].is_text]
    matches = [n for n, name in enumerate(table.names, 1) if fnmatchcase(name.casefold(), key.casefold())]
    return matches or [table.number(key)]


def curve_columns(table: Table, numbers: list[int]) -> list[int]:
    """The columns of a wide table, less those that hold something else, such as a temperature or a mean.

    Where most headers follow one pattern, such as A1 to H12, a column that breaks it and is of another size
    is left out too, and an empty one that follows it is an empty curve.
    """
    asides = {number for number in numbers if _ASIDE.search(table.columns[number - 1].label)}
    if 2 * len(asides) <= len(numbers):
        numbers = [number for number in numbers if number not in asides]
    patterns = {n: _VARYING.sub("#", column.label) for n, column in enumerate(table.columns, 1)}
    [(usual, count)] = Counter(patterns[number] for number in numbers).most_common(1)
    if not usual or count < max(SMALLEST_FAMILY, FAMILY_SHARE * len(numbers)):
        return numbers
    if count < len(numbers):
        family = np.array([table[number] for number in numbers if patterns[number] == usual])
        reach = FOREIGN_SIZE * float(np.nanmax(np.abs(family)))
        numbers = [n for n in numbers if patterns[n] == usual or np.nanmedian(np.abs(table[n])) <= reach]
    empty = (n for n in patterns if patterns[n] == usual and table.columns[n - 1].is_empty)
    return sorted({*numbers, *empty})


def replicate_counters(table: Table, taken: list[int]) -> list[int]:
    """Columns such as 1, 1, 2, 2, 3, 3, which only count repeats, where others are left for x and y."""
    free = free_columns(table, taken)
    levels = {number: np.unique(table.columns[number - 1].values) for number in free}
    counters = [
        number
        for number, own in levels.items()
        if own.dtype.kind == "f"
        and own[0] in (0, 1)
        and (np.diff(own) == 1).all()
        and (
            own.size <= MOST_REPLICATES
            or re.match(r"rep|run|trial|plate|batch", table.columns[number - 1].name, re.I)
        )
    ]
    return counters if len(free) - len(counters) >= 2 else []


def groups_of(table: Table, numbers: list[int], rows: np.ndarray) -> list[tuple[dict[str, str], np.ndarray]]:
    """Each group's labels and rows, in the order in which the groups first appear."""
    if not numbers:
        return [({}, rows)]
    keys = table.keys()
    names = [keys[number - 1] for number in numbers]
    labels = zip(*(table.columns[number - 1].texts()[rows].tolist() for number in numbers), strict=True)
    groups: dict[tuple[str, ...], int] = {}
    group_of_row = np.array([groups.setdefault(label, len(groups)) for label in labels], dtype=int)
    members = np.split(rows[group_of_row.argsort(kind="stable")], np.bincount(group_of_row).cumsum()[:-1])
    return [(dict(zip(names, label, strict=True)), own) for label, own in zip(groups, members, strict=False)]
