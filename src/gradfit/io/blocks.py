"""Find the stretches of lines that are tables.

A run is a series of adjacent rows that look alike. The weightiest run is the seed of a table, which grows up
and down over whatever interrupts it for as long as the rows beyond seem to belong. Then the next seed grows.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, pairwise

import numpy as np

from gradfit.io.axes import is_sorted
from gradfit.io.cells import HOLE, TIME, WORD, count_values, lead, reach, to_float
from gradfit.io.grid import COMMENT, FEW_ROWS, LIST, Grid
from gradfit.io.times import CLOCK, ISO

# The weight of a row, where one of several values has 1: with a lone value, with a word, and with both.
LONE_VALUE, LABELLED, SETTING = 0.25, 0.4, 0.05
FEW_REMARKS = 2  # More lines of text between two runs are a heading of their own.
MANY_ROWS, FAIR_SHARE = 10, 1 / 5  # So many lone numbers, or this share of the table's, are no metadata.
LONGEST_INTERRUPTION = 30  # runs
MOST_STRAYS = 4  # runs that look like a table's, but do not go on with it
ROWS_SAMPLED = 8  # They show the course of a column.
SPARSE = 4  # times fewer values than a row has
LEAP = 3  # times the range of the rows sampled
LONGEST_STEP = 120  # times the usual. That allows for a lost row on a logarithmic axis.
LINES_SEARCHED = 60  # above a table, for the heading of a scan
NAME = re.compile(r"[^\W\d_]+")
DIGITS = re.compile(r"\d+")
NUMBER_LIKE = re.compile(r"\W{0,3}\d")
SCAN_HEADING = re.compile(
    r"\W*(scan|run|sweep|spectrum|sample|curve|cycle|region|range|segment)\D{0,9}(\d+)", re.I
)
SUMMARY = re.compile(
    r"\W*(totals?|sum|summe|mean|average|avg|median|std|stdev|sd|min|max)[\s\"':]*[,;\t| ]", re.I
)


@dataclass
class Block:
    start: int
    stop: int
    pattern: str
    rows: int

    @property
    def span(self) -> range:
        return range(self.start, self.stop)

    @property
    def is_timed(self) -> bool:
        return self.pattern[lead(self.pattern)] == TIME


def weight(grid: Grid, block: Block) -> float:
    """How much a block looks like the data: its rows, discounted where they look like metadata."""
    pattern = block.pattern
    if count_values(pattern) == 1:
        return block.rows * (SETTING if WORD in pattern and not grid.is_list else LONE_VALUE)
    return block.rows * (LABELLED if WORD in pattern else 1) * grid.digits_in_values(block.start)


def find_blocks(grid: Grid) -> list[Block]:
    """Every table-like stretch, in the order of the file."""
    if grid.is_list:
        start, stop = grid.filled.item(1), grid.filled.item(-1) + 1
        return [Block(start, stop, LIST, grid.count(start, stop))]
    runs = _runs(grid)
    taken = [False] * len(runs)
    blocks = []
    for seed in sorted(range(len(runs)), key=lambda index: -weight(grid, runs[index])):
        if taken[seed]:
            continue
        block = replace(runs[seed])
        taken[seed] = True
        for direction in (1, -1):
            _grow(grid, block, runs, taken, seed, direction)
        is_labelled_so = SUMMARY.match(grid.lines[block.start])
        while block.rows > 1 and not is_labelled_so and SUMMARY.match(grid.lines[block.stop - 1]):
            block.stop, block.rows = block.stop - 1, block.rows - 1
        blocks.append(block)
    return sorted(blocks, key=lambda block: block.start)


def _grow(grid: Grid, block: Block, runs: list[Block], taken: list[bool], edge: int, direction: int) -> None:
    """Extend the block from the run at its edge."""
    index, strays = edge, 0
    while 0 <= (index := index + direction) < len(runs) and not taken[index]:
        if abs(index - edge) > LONGEST_INTERRUPTION or strays == MOST_STRAYS:
            break
        if _belongs(grid, block, run := runs[index]):
            for passed in range(edge + direction, index + direction, direction):
                taken[passed] = True
                block.rows += runs[passed].rows
            block.start, block.stop = min(block.start, run.start), max(block.stop, run.stop)
            edge, strays = index, 0
        elif _alike(block.pattern, run.pattern):
            strays = MOST_STRAYS if run.rows >= FEW_ROWS else strays + 1


def title_of(grid: Grid, block: Block) -> str:
    """The line above a block, less its numbers."""
    return DIGITS.sub("", grid.lines[block.start - 1]).strip() if block.start else ""


def _runs(grid: Grid) -> list[Block]:
    runs: list[Block] = []
    stop = 0
    for pattern, rows in groupby(grid.patterns):
        start, stop = stop, stop + len(list(rows))
        if not reach(pattern):
            continue
        last = runs[-1] if runs and runs[-1].stop == start else None
        if last and len(last.pattern) == len(pattern) and _alike(last.pattern, pattern):
            last.stop, last.rows = stop, grid.count(last.start, stop)
            last.pattern = max(last.pattern, pattern, key=count_values)
        else:
            runs.append(Block(start, stop, pattern, grid.count(start, stop)))
    return runs


@lru_cache(maxsize=256)
def _alike(one: str, other: str) -> bool:
    """Whether rows of two patterns can be of one table, allowing for holes and for a word in a cell."""
    if reach(one) > len(other) or reach(other) > len(one):
        return False
    first = min(lead(one), lead(other))
    if one[first] != other[first] and HOLE not in (one[first], other[first]):
        return False
    clash = any(a != b and HOLE not in (a, b) for a, b in zip(one, other, strict=False))
    return not clash or len(one) == len(other)


def _belongs(grid: Grid, block: Block, run: Block) -> bool:
    """Whether a run goes on with the table, given what lies between the two."""
    below = run.start >= block.stop
    between = range(block.stop, run.start) if below else range(run.stop, block.start)
    several_columns = count_values(block.pattern) > 1
    sizable = run.rows >= FEW_ROWS

    if not _alike(block.pattern, run.pattern):
        if between or not several_columns:
            return False
        if len(run.pattern) == len(block.pattern):  # A column of labels, some of which are numbers.
            fits = run.rows > FEW_ROWS or _carries_on(grid, block, run) is True
            return (fits and count_values(run.pattern) > 1) or _is_not_understood(grid, block, run)
        # Columns of unequal length, or a broken row at either end.
        return (below or count_values(run.pattern) > 1) and _carries_on(grid, block, run) is True

    if between and not below and SPARSE * count_values(run.pattern) < count_values(block.pattern):
        return False  # Settings on a sheet, whose lines are all filled out to the table's width.
    if sizable and _starts_a_scan(grid, block, min(block.start, run.start), between):
        return False
    carries_on = _carries_on(grid, block, run) if several_columns else None
    patterns = grid.patterns[between.start : between.stop]
    words = [pattern for pattern in patterns if WORD in pattern and is_prose(pattern, block)]
    comments = sum(bool(COMMENT.match(grid.lines[row])) for row in between)
    blanks = patterns.count("")
    if not words and comments <= FEW_REMARKS:
        if not blanks or carries_on is not False or WORD in block.pattern:
            return True
        if sizable:
            return not _restarts(grid, block, run)
        # A few numbers set apart above a sorted table, and out of its order, are metadata.
        return below or block.rows < ROWS_SAMPLED or _has_header(grid, run)

    header = any(len(pattern) >= reach(block.pattern) > 1 and not reach(pattern) for pattern in words)
    if header and not below and not sizable:
        return carries_on is True and _has_header(grid, run)
    if carries_on and sizable and len(words) + comments > FEW_REMARKS and _leaps(grid, block, run):
        return False
    if carries_on is not None:
        stray = len(words) == 1 and not blanks and not header
        return carries_on or (stray and sizable and not _restarts(grid, block, run))
    if blanks or len(words) > FEW_REMARKS or (header and sizable):
        return False
    if several_columns:
        return True
    # One column has no order to go by, and bare numbers are common in metadata.
    ends_file = below and not any(grid.patterns[run.stop : run.stop + LONGEST_INTERRUPTION])
    return ends_file or run.rows >= min(MANY_ROWS, max(FEW_ROWS, FAIR_SHARE * block.rows))


def _is_not_understood(grid: Grid, block: Block, run: Block) -> bool:
    """Whether rows differ from the table's only in cells that begin as numbers do."""
    cells = zip(grid.cells(run.start), run.pattern, block.pattern, strict=False)
    begin_alike = all(NUMBER_LIKE.match(cell) for cell, own, usual in cells if own not in (usual, HOLE))
    return begin_alike and (run.start >= block.stop or run.rows > 1)


def _starts_a_scan(grid: Grid, block: Block, top: int, between: range) -> bool:
    """Whether the lines between two runs head the second as those above head the first, but differently."""

    def headings(rows: range) -> set[tuple[str, str]]:
        matches = (SCAN_HEADING.match(grid.lines[row]) for row in rows)
        return {(match[1], match[2]) for match in matches if match}

    if later := headings(between):  # "Scan 2" after "Scan 1"
        earlier = headings(range(max(0, top - LINES_SEARCHED), top))
        if any(word == own for word, _ in later - earlier for own, _ in earlier):
            return True
    if not top or not between:
        return False
    # "chi, counts" after "theta, counts"
    first, second = (NAME.findall(grid.lines[row]) for row in (top - 1, between[-1]))
    pattern = grid.patterns[between[-1]]
    is_header = len(first) == len(second) > 1 and not reach(pattern) and is_prose(pattern, block)
    return is_header and first != second and any(map(str.__eq__, first, second))


def is_prose(pattern: str, block: Block) -> bool:
    """Whether a line is text, as opposed to a row with a word in one cell, or with only its labels."""
    if len(pattern) != len(block.pattern):
        return True
    return not reach(pattern) and any(
        own == WORD != usual for own, usual in zip(pattern, block.pattern, strict=True)
    )


def _has_header(grid: Grid, run: Block) -> bool:
    return grid.above(run.start) == WORD * len(run.pattern)


def _keys(grid: Grid, block: Block, rows: range) -> list[float]:
    """The values in the table's first column of values, as numbers that keep their order."""
    column, keys = lead(block.pattern), []
    for row in rows:
        if grid.patterns[row][column : column + 1] == block.pattern[column]:
            cell = grid.cells(row)[column]
            if block.pattern[column] != TIME:
                keys.append(to_float(cell, "." if "." in cell else ","))
            elif ISO.match(cell) or CLOCK.fullmatch(cell):
                keys.append(float("".join(filter(str.isdecimal, cell))))
    return [key for key in keys if math.isfinite(key)]


def _carries_on(grid: Grid, block: Block, run: Block) -> bool | None:
    """Whether the first column keeps its course from the table into the run. None if it has no course."""
    direction = 1 if run.start >= block.stop else -1
    keys = _keys(grid, block, block.span[::direction][-ROWS_SAMPLED:])
    ahead = _keys(grid, block, run.span[::direction][:1])
    steps = [after - before for before, after in pairwise(keys)]
    if not any(steps) or min(steps) < 0 < max(steps):
        return None
    if not ahead:
        return False
    step = max(steps, key=abs)
    # Keys of times jump at each full hour.
    unbounded = run.rows >= FEW_ROWS or block.is_timed
    return 0 <= (ahead[0] - keys[-1]) / step <= (math.inf if unbounded else LONGEST_STEP)


def _leaps(grid: Grid, block: Block, run: Block) -> bool:
    """Whether x goes on in another range, as from one scan of a diffractometer to the next."""
    earlier, later = sorted((block, run), key=lambda part: part.start)
    keys, ahead = _keys(grid, block, earlier.span[-ROWS_SAMPLED:]), _keys(grid, block, later.span[:1])
    if block.is_timed or len(keys) < FEW_ROWS or not ahead:
        return False
    return abs(ahead[0] - keys[-1]) > LEAP * abs(keys[-1] - keys[0])


def _restarts(grid: Grid, block: Block, run: Block) -> bool:
    """Whether the run is a second scan: it begins as the table began, or each has an order of its own."""
    first, second = (_keys(grid, block, part.span[:ROWS_SAMPLED]) for part in (block, run))
    in_order = [len(keys) > FEW_ROWS + 1 and is_sorted(np.array(keys)) for keys in (first, second)]
    return first[:1] == second[:1] or (all(in_order) and not block.is_timed)
