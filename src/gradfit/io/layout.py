"""Choose the table, and cut its lines into columns of cells."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

from gradfit.errors import InputError
from gradfit.io.axes import ROWS_JUDGED, is_regular, is_sorted
from gradfit.io.blocks import Block, find_blocks, title_of, weight
from gradfit.io.candidates import LIKE_SIZE
from gradfit.io.cells import HOLE, NUMBER, WORD, count_values, kinds_of, lead, reach, to_floats
from gradfit.io.grid import FEW_ROWS, GAP, LIST, SPACES, Grid
from gradfit.io.header import Heading, find_headings
from gradfit.io.options import Options, either

LONG_SCAN = 10  # Rows. So many are no metadata, however small beside the table.
MOST_MENTIONED = 5
MANY_NAMES = 8  # So many evenly spaced numbers in a line are no chance.
USUAL_SHARE = 1 / 5  # Of the commonest width's rows. A greater width that so many have is no accident.
TOO_LONG_SHARE = 1 / 4  # Of the rows. Fewer that outrun the header are dropped as broken.
# Filling out short lines may take so much memory, and this multiple.
FREE_CELLS, MOST_PADDING = 1_000_000, 20


class NoTable(InputError):
    """There are no rows of numbers at all."""

    @classmethod
    def among(cls, grid: Grid) -> "NoTable":
        rows = [row for row, line in enumerate(grid.lines[:ROWS_JUDGED]) if any(map(str.isdigit, line[:60]))]
        if not rows:
            return cls("no table of numbers was found.")
        row = rows[len(rows) // 2]
        return cls(
            f"no table of numbers was found. Line {grid.numbers[row]} is {grid.lines[row].strip()[:60]!r}. "
            "A row needs plain numbers with commas, semicolons, tabs or spaces between them."
        )


@dataclass
class Layout:
    """Where a table lies in a grid. Rows are indices into the grid's lines."""

    grid: Grid
    block: Block
    rows: list[int]
    broken: list[int]
    headings: list[Heading]
    cells: list[list[str]]  # column by column


@dataclass
class Found:
    block: Block
    is_main: bool
    others: list[Block]  # those to mention if this one is read


def find_tables(grid: Grid) -> list[Found]:
    """The blocks that may be meant as tables, in the order of the file."""
    weighed = [(weight(grid, block), block) for block in find_blocks(grid)]
    if not weighed:
        raise NoTable.among(grid)
    most, best = max(weighed, key=lambda pair: pair[0])

    def is_main(own: float, block: Block) -> bool:
        if own >= LIKE_SIZE * most:
            return True
        is_alike = block.pattern == best.pattern and block.rows >= LONG_SCAN
        return is_alike and title_of(grid, block) == title_of(grid, best) != ""

    tables = [
        Found(block, main, [])
        for own, block in weighed
        if (main := is_main(own, block))
        or (block.rows >= FEW_ROWS and own / block.rows >= most / best.rows / 2)
        if block.rows >= min(2, best.rows)
    ]
    # However few, rows just like the table's are worth a mention: they could be its lost end.
    alike = [block for _, block in weighed if block.pattern == best.pattern and reach(block.pattern) > 1]
    by_start = {block.start: block for block in [table.block for table in tables] + alike}
    first = [by_start[start] for start in sorted(by_start)[: MOST_MENTIONED + 1]]
    for table in tables:
        table.others = [block for block in first if block is not table.block][:MOST_MENTIONED]
    return tables


def lay_out(grid: Grid, block: Block, options: Options) -> Layout:
    is_matrix = _is_matrix(grid, block)
    block = replace(block, start=block.start + (is_matrix or _has_numeric_header(grid, block)))
    block.start -= _follows_spoiled_row(grid, block)
    width = _common_width(grid, block)
    if is_matrix:
        headings = list(map(Heading, ["", *grid.cells(block.start - 1)[1:], *[""] * width][:width]))
    else:
        headings = find_headings(grid, block, width)
    rows, broken = _sort_rows(grid, block, width)
    if not rows:
        raise NoTable.among(grid)
    stray = [row for row in broken if set(grid.patterns[row]) == {NUMBER}]
    if not options.layout and len(stray) >= max(LONG_SCAN, (block.rows - len(broken)) / 2):
        raise InputError(
            f"{len(stray):,} lines, such as line {grid.numbers[stray[0]]}, do not have {width} numbers. "
            "Give --layout wrapped if values run on over the lines, or --layout columns to drop those lines."
        )
    if width * len(rows) > FREE_CELLS + MOST_PADDING * sum(len(grid.patterns[row]) for row in rows):
        raise InputError("the lines differ too much in their number of cells to be a table.")
    cells = grid.columns(rows, width) + [[""] * len(rows) for _ in headings[width:]]
    layout = Layout(grid, block, rows, broken, headings, cells)
    if grid.separator == "," and options.decimal != ".":
        _refuse_split_decimals(layout)
    return layout


def _has_numeric_header(grid: Grid, block: Block) -> bool:
    """Whether the first line is like ",220,254": numbers as names, with no name for the first column."""
    if grid.cells(block.start)[0] or block.pattern[0] == HOLE or _has_names(grid, block):
        return False
    rest = grid.patterns[block.start + 1 : block.stop]
    return any(map(reach, rest)) and all(row[:1] != HOLE for row in rest)


def _is_matrix(grid: Grid, block: Block) -> bool:
    """Whether the first line and the first column are two axes, with any number in the corner."""
    rows = block.span[:LONG_SCAN]
    if len(block.pattern) <= MANY_NAMES or len(rows) <= FEW_ROWS + 1 or _has_names(grid, block):
        return False
    if any(grid.patterns[row][:1] != NUMBER for row in rows):
        return False
    top, second = (to_floats(grid.cells(row)[1:]) for row in rows[:2])
    return is_regular(top) and not is_sorted(second) and is_regular(grid.floats(rows[1:], 0))


def _has_names(grid: Grid, block: Block) -> bool:
    return grid.above(block.start).count(WORD) > 1


def _follows_spoiled_row(grid: Grid, block: Block) -> bool:
    """Whether the line above, below a header, is a row with a word for its first number."""
    row, first = block.start - 1, lead(block.pattern)
    if grid.above(row) != WORD * len(block.pattern) or count_values(block.pattern) < 2:
        return False
    is_spoiled = grid.patterns[row] == block.pattern[:first] + WORD + block.pattern[first + 1 :]
    # Numbers that name columns are round, as in "nm,400,410".
    return is_spoiled and bool(re.search(r"\d[.,]\d*[1-9]", " ".join(grid.cells(row)[first : first + 2])))


def _common_width(grid: Grid, block: Block) -> int:
    """The most cells that a fair share of the rows have."""
    patterns = Counter(grid.patterns[block.start : block.stop])
    for row, count in grid.skipped.items():
        patterns[grid.patterns[row]] += count if block.start <= row < block.stop else 0
    widths: Counter[int] = Counter()
    for pattern, count in (+patterns).items():
        if reach(pattern):
            widths[len(pattern)] += count
    usual, count = max(widths.items(), key=lambda item: item[1], default=(1, 0))
    above = grid.above(block.start)
    if grid.separator != SPACES and len(above) > 1 and len(above) in widths and above == WORD * len(above):
        too_long = {pattern for pattern in patterns if reach(pattern) > len(above)}
        if (count := sum(map(patterns.__getitem__, too_long))) > max(1, TOO_LONG_SHARE * block.rows):
            first = next(row for row in block.span if grid.patterns[row] in too_long)
            raise InputError(
                f"line {grid.numbers[first]} and {count - 1:,} more have more numbers than the "
                "header has names. Complete the header, or quote any number that has "
                f"{grid.separator!r} inside it."
            )
        return len(above)
    return max(
        [usual, *(width for width, own in widths.items() if own >= max(FEW_ROWS, USUAL_SHARE * count))]
    )


def _sort_rows(grid: Grid, block: Block, width: int) -> tuple[list[int], list[int]]:
    """The block's rows, and its lines whose cells cannot be told to their columns."""
    patterns, span = grid.patterns, block.span
    reaches = {pattern: reach(pattern) for pattern in set(patterns[block.start : block.stop])}
    if list(map(len, reaches)) == [width] and all(reaches.values()):  # All lines are alike.
        return list(span), []
    needed = min(width, max(reaches.values()))
    last_full = next((row for row in reversed(span) if len(patterns[row]) >= needed), block.start)
    rows: list[int] = []
    broken: list[int] = []
    for row in span:
        if pattern := patterns[row]:
            # Between spaces, nothing shows which cell is missing, unless a column has ended for good.
            shifted = grid.separator == SPACES and len(pattern) < needed and row < last_full
            stray = not reaches[pattern] and WORD in pattern and (width > 1 or len(pattern) > 1)
            stray &= (block.pattern, pattern) != (LIST, GAP)
            (broken if shifted or stray or reaches[pattern] > width else rows).append(row)
    return rows, broken


def _refuse_split_decimals(layout: Layout) -> None:
    """Stop where whole numbers between commas look like the two halves of decimals."""
    grid, rows, cells = layout.grid, layout.rows, layout.cells
    if len(cells) < 2 or not all(re.fullmatch(r"[-−\d,\s]+", grid.lines[row]) for row in rows[:ROWS_JUDGED]):
        return
    above = grid.above(layout.block.start)
    if above.count(WORD) >= len(cells) or count_values(above):
        return
    firsts = [cell for cell in cells[0][:ROWS_JUDGED] if re.fullmatch(r"-?\d{1,18}", cell)]
    steps = [int(after) - int(before) for before, after in pairwise(firsts)]
    counts_up = bool(steps) and (min(steps) > 0 or max(steps) < 0)
    zero_padded = any(re.fullmatch(r"0\d+", cell) for cell in cells[-1])
    fewer_names = above == WORD * (len(cells) // 2) and not counts_up
    halves = kinds_of(cells[1]).count(NUMBER) and not any(cell.startswith("-") for cell in cells[1])
    if halves and (zero_padded or fewer_names):
        comma = f"in {grid.lines[rows[0]].strip()[:40]!r} (line {grid.numbers[rows[0]]}) a comma"
        raise InputError(either(comma, ("be a decimal mark", "--decimal ,"), ("part columns", "--decimal .")))
