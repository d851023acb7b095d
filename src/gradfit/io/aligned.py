"""Columns that are told by their place on the line: numbers that touch, blank cells, and names above them."""

import re
from bisect import bisect
from collections import Counter
from itertools import groupby, pairwise

from gradfit.io.axes import ROWS_JUDGED
from gradfit.io.cells import NUMBER, WORD, kind_of, reach
from gradfit.io.grid import SPACES, Grid

Span = tuple[int, int]

OVERHANG = 8  # characters by which a name may stand out past the last column
WORDS = re.compile(r"\S+")
# With so many decimals, a minus begins the next number. With fewer it may join a range, as in 0.5-1.0.
FIELDS = re.compile(r"[-+]?\d*\.(?:\d{3,}+|\d++[eEdD][-+]\d\d)(?=-\d*\.\d{3})|\S+")
ONLY_NUMBERS = re.compile(r"[-+.eEdD* ]*+\d[-+.\deEdD* ]*+")
OVERFLOW = re.compile(r"\*{3,}|")  # what Fortran writes for a number that is too wide


def with_fields_parted(grid: Grid) -> Grid:
    """The grid with a space between fixed-width numbers, and NA in each blank field."""
    if grid.separator != SPACES:
        return grid
    lines, stop = grid.lines.copy(), 0
    runs = []  # of adjacent rows with one pattern, and whether they may be data
    for pattern, alike in groupby(grid.patterns):
        start, stop = stop, stop + len(list(alike))
        runs.append((bool(pattern and (reach(pattern) or ONLY_NUMBERS.fullmatch(lines[start]))), start, stop))
    for is_data, group in groupby(runs, key=lambda run: run[0]):
        own = list(group)
        rows = range(own[0][1], own[-1][2])
        if is_data and (len(own) > 1 or WORD in grid.patterns[rows[0]]):
            _part(grid, lines, rows)
    return grid if lines == grid.lines else Grid(lines, SPACES, grid.skipped)


def _part(grid: Grid, lines: list[str], rows: range) -> None:
    sample = [lines[row] for row in rows[:: 1 + len(rows) // ROWS_JUDGED]]
    spans = column_spans(sample)
    if not spans or not any(line.startswith(" ") or "  " in line for line in sample):  # Nothing is padded.
        return
    for row in rows:
        cells = len(grid.patterns[row]) < len(spans) and _cells(lines[row], spans)
        # At the top, a line with few cells is more likely to hold settings.
        if cells and (row > rows[0] or 2 * cells.count("") < len(cells)):
            lines[row] = " ".join(cell or "NA" for cell in cells)


def column_spans(lines: list[str]) -> list[Span]:
    """Where the columns of the fullest lines lie, if none reaches into the next."""
    fields = [[match.span() for match in FIELDS.finditer(line)] for line in lines if "\t" not in line]
    widths = Counter(map(len, fields))
    width = max((width for width, count in widths.items() if count > 1), default=0)
    columns = zip(*(own for own in fields if len(own) == width), strict=True)
    spans = [(min(start for start, _ in own), max(stop for _, stop in own)) for own in columns]
    return spans if all(left[1] <= right[0] for left, right in pairwise(spans)) else []


def _cells(line: str, spans: list[Span]) -> list[str] | None:
    """The line's numbers by column, if they all end, or all begin, where their columns do."""
    line = line.rstrip()
    for cuts, fits in (
        ([0, *(stop for _, stop in spans)], lambda field, size: len(field.rstrip()) == size),
        ([*(start for start, _ in spans), len(line) + spans[-1][1]], lambda field, _: field[0] != " "),
    ):
        fields = [(line[start:stop], stop - start) for start, stop in pairwise(cuts)]
        cells = [field.strip() for field, _ in fields]
        if line[: cuts[0]].strip() or len(line) > cuts[-1]:
            continue
        if all(fits(field, size) for field, size in fields if field.strip()):
            # A number that is too wide for its field is not two numbers.
            is_cut = list(filter(None, cells)) != line.split()
            is_numbers = all(OVERFLOW.fullmatch(cell) or kind_of(cell) == NUMBER for cell in cells)
            if is_numbers and (all(cells) or not is_cut):
                return cells
    return None


def names_over(line: str, spans: list[Span]) -> list[str] | None:
    """A header's names, spaces and all, if they end or begin with their columns, or stand over them."""
    words = [match.span() for match in WORDS.finditer(line)]
    for edge in (1, 0):
        edges = [span[edge] for span in spans]
        flush = {word[edge] for word in words} & set(edges)
        cuts = [0, *edges] if edge else [*edges, len(line)]
        names = [line[start:stop].strip() for start, stop in pairwise(cuts)]
        is_whole = " ".join(names).split() == line.split() and (all(names) or "  " in line)
        if is_whole and len(flush) == sum(map(bool, names)) > 1:
            return names
    middles = [(left[1] + right[0]) / 2 for left, right in pairwise(spans)]
    groups = groupby(words, key=lambda word: bisect(middles, sum(word) / 2))
    names = [line[own[0][0] : own[-1][1]] for own in (list(group) for _, group in groups)]
    is_padded = "  " in line and len(line.rstrip()) < spans[-1][1] + OVERHANG
    is_parted = len(names) == len(spans) and not any("  " in name for name in names)
    return names if is_padded and is_parted else None
