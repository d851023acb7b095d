"""Choose the separator that makes a table of the lines, after mending those that no one separator splits."""

import re

from gradfit.io.blocks import LONE_VALUE, find_blocks, weight
from gradfit.io.cells import WORD, count_values, kind_of, kinds_of, reach
from gradfit.io.grid import FEW_ROWS, SEPARATORS, SPACES, Grid, split_cells
from gradfit.io.header import several_names
from gradfit.io.options import Options
from gradfit.io.source import MOST_COLUMNS, PastLimit

# From the start, the middle and the end: so many lines, or fewer if they are long, outweigh any preamble.
SAMPLE_LINES, FEWEST_LINES, SAMPLE_CHARACTERS = 300, 20, 30_000
END_LINES = 100  # At each end, to tell whether the lines need mending.
WIDE_MARGIN = 100  # Empty columns. A spreadsheet may fill out each line with thousands, at a cost.
WHOLLY_QUOTED = re.compile(r'"((?:[^"]|"")*+)"[,;\t ]*')
_NUMBER = r"[-+−]?\d++(?:,\d++)?(?:[eE][-+]?\d++)?"
COMMAS_BOTH_WAYS = re.compile(rf"\s*+(?=.*\d,\d){_NUMBER}(?:,\s++{_NUMBER})++,?\s*")


def find_grid(
    lines: list[str], options: Options, separator: str | None = None, skipped: dict[int, int] | None = None
) -> Grid:
    """`skipped` is as in a Grid."""
    lines = lines or [""]
    if not skipped and (mended := _mended(lines)):
        lines, separator = mended, None
    grid = Grid(lines, separator, skipped) if separator else _best_grid(_sample(lines), options)
    if grid.lines != lines:
        grid = Grid(lines, grid.separator, skipped)
    if max(map(len, grid.patterns)) > MOST_COLUMNS:
        raise PastLimit(f"a line has more than {MOST_COLUMNS:,} columns. Save one point per line.")
    return grid


def _sample(lines: list[str]) -> list[str]:
    count = max(FEWEST_LINES, min(SAMPLE_LINES, SAMPLE_CHARACTERS * len(lines) // (sum(map(len, lines)) + 1)))
    lines = [line for line in lines if line]
    middle = (len(lines) - count) // 2
    return lines if middle <= count else [*lines[:count], *lines[middle : middle + count], *lines[-count:]]


def _best_grid(lines: list[str], options: Options) -> Grid:
    text, best, best_merit = "\n".join(lines), None, (0.0, False)
    for separator in SEPARATORS:
        is_mark = separator == options.decimal and '"' not in text
        holding = min(len(lines), text.count(separator) + text.count("\t"))
        cannot_win = holding + LONE_VALUE * (len(lines) - holding) < best_merit[0]
        if is_mark or cannot_win or (separator not in text and separator != SPACES):
            continue
        grid = Grid(lines, separator)
        if blocks := [block for block in find_blocks(grid) if separator == SPACES or len(block.pattern) > 1]:
            block = max(blocks, key=lambda block: weight(grid, block))
            # Tabs that only align the columns give rows of unequal length, where spaces do not.
            is_even = (
                len({len(own) for own in set(grid.patterns[block.start : block.stop]) if reach(own)}) == 1
            )
            if (merit := (weight(grid, block), is_even)) > best_merit:
                best, best_merit = grid, merit
            is_plain = is_even and 2 * block.rows > len(lines) and reach(block.pattern) > 1
            if (
                separator == "\t"
                and is_plain
                and not any(" " in own for own in lines[block.start : block.stop])
            ):
                break  # Taking the tabs for spaces would only lose the places of the empty cells.
    return best or Grid(lines, SPACES)


def _mended(lines: list[str]) -> list[str] | None:
    """The new lines, or None if they need no mending."""
    ends = lines[:END_LINES] + lines[max(END_LINES, len(lines) - END_LINES) :]
    sample = [line for line in ends if line.strip(",;\t")]
    if _are_wholly_quoted(sample):
        matches = zip(map(WHOLLY_QUOTED.fullmatch, lines), lines, strict=True)
        return [match[1].replace('""', '"') if match else line for match, line in matches]
    if 2 * sum(bool(COMMAS_BOTH_WAYS.fullmatch(line)) for line in sample) > len(sample):  # 1,5, 2,25
        return [re.sub(r",\s+|,$", "\t", line) for line in lines]
    if sample and (margin := sample[-1][-WIDE_MARGIN:]) in (own * WIDE_MARGIN for own in SEPARATORS[:-1]):
        empty = min(len(line) - len(line.rstrip(margin[0])) for line in lines if margin[0] in line)
        return [line.removesuffix(margin[0] * empty) for line in lines] if empty >= WIDE_MARGIN else None
    return None


def _are_wholly_quoted(lines: list[str]) -> bool:
    """Whether each row is one quoted cell, as Excel saves a CSV that was pasted into one column."""
    quoted = [match[1] for match in map(WHOLLY_QUOTED.fullmatch, lines) if match]
    if not quoted or len(quoted) < min(FEW_ROWS, len(lines)):
        return False
    if 2 * len(quoted) > len(lines) and any(map(several_names, quoted)):
        return True
    # With no such header, a column of "3,5" is numbers with decimal commas.
    return 2 * sum(kind_of(text) == WORD and _holds_values(text) for text in quoted) >= len(lines)


def _holds_values(line: str) -> bool:
    splits = (split_cells(line.replace('""', '"'), separator) for separator in SEPARATORS)
    return any(count_values(kinds_of(cells)) > 1 for cells in splits)
