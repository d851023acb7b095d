"""Choose the separator and the table, and cut the table's lines into columns of cells."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

from gradfit.errors import InputError
from gradfit.io.axes import is_regular, is_sorted
from gradfit.io.blocks import FEW_ROWS, LONE_VALUE, Block, find_blocks, title_of, weight
from gradfit.io.candidates import LIKE_SIZE
from gradfit.io.cells import HOLE, NUMBER, WORD, count_values, kinds_of, lead, reach
from gradfit.io.grid import SEPARATORS, SPACES, Grid
from gradfit.io.header import Heading, find_headings
from gradfit.io.numbers import to_floats
from gradfit.io.options import Options, either
from gradfit.io.repairs import repaired
from gradfit.io.source import MOST_COLUMNS, PastLimit

LONG_SCAN = 10  # rows
MOST_MENTIONED = 5
MANY_NAMES = 8
SAMPLE_LINES = 300
SAMPLE_CHARACTERS = 30_000


class NoTable(InputError):
    """There are no rows of numbers at all."""

    @classmethod
    def among(cls, grid: Grid) -> "NoTable":
        rows = [row for row, line in enumerate(grid.lines[:100]) if any(map(str.isdigit, line[:60]))]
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


def find_grid(
    lines: list[str], options: Options, separator: str | None = None, skipped: dict[int, int] | None = None
) -> Grid:
    """`skipped` is as in a Grid."""
    lines = lines or [""]
    if not skipped and (mended := repaired(lines)):
        lines, separator = mended, None
    tried: dict[str, Grid] = {}
    separator = separator or _choose_separator(lines, options, tried)
    is_tried = (
        separator in tried and not skipped and tried[separator].lines == lines
    )  # The sample may be all.
    grid = tried[separator] if is_tried else Grid(lines, separator, skipped)
    if max(map(len, grid.patterns)) > MOST_COLUMNS:
        raise PastLimit(f"a line has more than {MOST_COLUMNS:,} columns. Save one point per line.")
    return grid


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
    block = replace(block)
    is_matrix = _is_matrix(grid, block)
    block.start += is_matrix or _has_numeric_header(grid, block)
    _take_in_spoiled_row(grid, block)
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
    if width * len(rows) > 1_000_000 + 20 * sum(len(grid.patterns[row]) for row in rows):
        raise InputError("the lines differ too much in their number of cells to be a table.")
    cells = grid.columns(rows, width) + [[""] * len(rows) for _ in headings[width:]]
    layout = Layout(grid, block, rows, broken, headings, cells)
    if grid.separator == "," and options.decimal != ".":
        _refuse_split_decimals(layout)
    return layout


def _choose_separator(lines: list[str], options: Options, tried: dict[str, Grid]) -> str:
    """`tried` receives the grids of a sample of the lines."""
    count = max(20, min(SAMPLE_LINES, SAMPLE_CHARACTERS * len(lines) // (sum(map(len, lines)) + 1)))
    sample = [line for line in lines if line]
    if len(sample) > 3 * count:
        middle = (len(sample) - count) // 2
        sample = [*sample[:count], *sample[middle : middle + count], *sample[-count:]]
    text = "\n".join(sample)
    merits = dict.fromkeys(SEPARATORS, (0.0, False))
    for separator in SEPARATORS:
        if (separator not in text and separator != SPACES) or (
            separator == options.decimal and '"' not in text
        ):
            continue
        holding = min(len(sample), text.count(separator) + text.count("\t"))
        if holding + LONE_VALUE * (len(sample) - holding) < max(merits.values())[0]:  # It cannot win.
            continue
        grid = tried[separator] = Grid(sample, separator)
        if blocks := [block for block in find_blocks(grid) if separator == SPACES or len(block.pattern) > 1]:
            best = max(blocks, key=lambda block: weight(grid, block))
            # Tabs that only align the columns give rows of unequal length, where spaces do not.
            widths = {
                len(pattern) for pattern in set(grid.patterns[best.start : best.stop]) if reach(pattern)
            }
            merits[separator] = weight(grid, best), len(widths) == 1
            is_plain = separator == "\t" and len(widths) == 1 and 2 * best.rows > len(sample)
            if (
                is_plain
                and not any(" " in line for line in sample[best.start : best.stop])
                and reach(best.pattern) > 1
            ):
                break  # Taking the tabs for spaces would only lose the places of the empty cells.
    return max(merits, key=merits.__getitem__) if any(map(any, merits.values())) else SPACES


def _has_numeric_header(grid: Grid, block: Block) -> bool:
    """Whether the first line is like ",220,254": numbers as names, with no name for the first column."""
    if grid.cells(block.start)[0] or block.pattern[0] == HOLE or _has_names(grid, block):
        return False
    rest = grid.patterns[block.start + 1 : block.stop]
    return any(map(reach, rest)) and all(row[:1] != HOLE for row in rest)


def _is_matrix(grid: Grid, block: Block) -> bool:
    """Whether the first line and the first column are two axes, with any number in the corner."""
    rows = range(block.start, block.stop)[:LONG_SCAN]
    if len(block.pattern) <= MANY_NAMES or len(rows) <= FEW_ROWS + 1 or _has_names(grid, block):
        return False
    if any(grid.patterns[row][:1] != NUMBER for row in rows):
        return False
    top, second = (to_floats(grid.cells(row)[1:]) for row in rows[:2])
    down = to_floats([grid.cells(row)[0] for row in rows[1:]])
    return is_regular(top) and not is_sorted(second) and is_regular(down)


def _has_names(grid: Grid, block: Block) -> bool:
    return block.start > 0 and grid.patterns[block.start - 1].count(WORD) > 1


def _take_in_spoiled_row(grid: Grid, block: Block) -> None:
    """Begin a line earlier if that one, below a header, is a row with a word for its first number."""
    row, first = block.start - 1, lead(block.pattern)
    if row < 1 or grid.patterns[row - 1] != WORD * len(block.pattern) or count_values(block.pattern) < 2:
        return
    if grid.patterns[row] == block.pattern[:first] + WORD + block.pattern[first + 1 :]:
        cells = grid.cells(row)
        # Numbers that name columns are round, as in "nm,400,410".
        if re.search(r"\d[.,]\d*[1-9]", " ".join(cells[first : first + 2])):
            block.start -= 1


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
    above = grid.patterns[block.start - 1] if block.start else ""
    if grid.separator != SPACES and len(above) > 1 and len(above) in widths and above == WORD * len(above):
        too_long = {pattern for pattern in patterns if reach(pattern) > len(above)}
        if (count := sum(map(patterns.__getitem__, too_long))) > max(1, block.rows / 4):
            first = next(row for row in range(block.start, block.stop) if grid.patterns[row] in too_long)
            raise InputError(
                f"line {grid.numbers[first]} and {count - 1:,} more have more numbers than the "
                "header has names. Complete the header, or quote any number that has "
                f"{grid.separator!r} inside it."
            )
        return len(above)
    return max([usual, *(width for width, own in widths.items() if own >= max(FEW_ROWS, count / 5))])


def _sort_rows(grid: Grid, block: Block, width: int) -> tuple[list[int], list[int]]:
    """The block's rows, and its lines whose cells cannot be told to their columns."""
    patterns, span = grid.patterns, range(block.start, block.stop)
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
            (broken if shifted or stray or reaches[pattern] > width else rows).append(row)
    return rows, broken


def _refuse_split_decimals(layout: Layout) -> None:
    """Stop where whole numbers between commas look like the two halves of decimals."""
    grid, rows, cells = layout.grid, layout.rows, layout.cells
    if len(cells) < 2 or not all(re.fullmatch(r"[-−\d,\s]+", grid.lines[row]) for row in rows[:200]):
        return
    above = grid.patterns[layout.block.start - 1] if layout.block.start else ""
    if above.count(WORD) >= len(cells) or count_values(above):
        return
    firsts = [cell for cell in cells[0][:200] if re.fullmatch(r"-?\d{1,18}", cell)]
    steps = [int(after) - int(before) for before, after in pairwise(firsts)]
    counts_up = bool(steps) and (min(steps) > 0 or max(steps) < 0)
    zero_padded = any(re.fullmatch(r"0\d+", cell) for cell in cells[-1])
    fewer_names = above == WORD * (len(cells) // 2) and not counts_up
    halves = kinds_of(cells[1]).count(NUMBER) and not any(cell.startswith("-") for cell in cells[1])
    if halves and (zero_padded or fewer_names):
        comma = f"in {grid.lines[rows[0]].strip()[:40]!r} (line {grid.numbers[rows[0]]}) a comma"
        raise InputError(either(comma, ("be a decimal mark", "--decimal ,"), ("part columns", "--decimal .")))
