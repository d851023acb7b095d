"""Names and units of the columns, from the lines above a table."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gradfit.io.aligned import column_spans, names_over
from gradfit.io.axes import AXIS_NAME, ROWS_JUDGED, counts_rows, is_regular, is_sorted
from gradfit.io.blocks import Block
from gradfit.io.cells import HOLE, LONGEST_VALUE, NUMBER, TIME, WORD, count_values, kinds_of, lead, reach
from gradfit.io.grid import COMMENT, RULE, SEPARATORS, SPACES, Grid, split_cells

LINES_SEARCHED, MOST_PASSED = 8, 2  # Above a table; and those among them that may part it from its header.
ROWS_NAMED = 5  # They show whether the first column holds the names of rows.
TIME_NAME = re.compile(r"(t|time|day|hour|min|sec|year)s?(?![a-z])", re.IGNORECASE)
LABEL = re.compile(r"^\s*(?:[\w ]{1,30}:|~A\w*)\s")
NAME_OF_LABELS = re.compile(
    r"(index|id|no|nr|n|row|point|cycle|chan(nel)?|name|sample|label)\b", re.IGNORECASE
)
BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
BETWEEN_UNITS = re.compile(r"[/*·()⁻¹²³]|\^?[-−]?\d+$")
UNIT = re.compile(
    r"[fpnuµμmcdkMG]?(?:m|s|g|A|V|W|J|K|N|M|L|l|Pa|Hz|eV|mol|bar|rad|Ohm|Ω|Da|cps|Torr)|°[CF]?|%|-|1|h|d|Å|OD|pp[mbt]"
    r"|[fpnuµμmk]?(?:F|H|S|T|C|Oe|emu|AU|ohms?|Ah|Wh)|dB\w?|in|ft|lbf?s?|mph|yr|wt\.?%|%?RH|%T|TS|RN|°K|º[CF]"
    r"|[µumkc]?Nm|[mc]P|PSU|NTU|Jy|mag|keV|amu|px|#|hr|mo|dy|mn|(?i:(?:[a-z]+)?met(?:er|re)s?|kelvin|celsius)"
    r"|(?i:amps?|amperes?|watts?|(?:kilo)?grams?|percent|pixels?|none|dimensionless)"
    r"|(?i:a\.?u\.?|arb.*|counts?|cps|deg.*|sec\w*|min(?:utes?)?|hours?|days?|years?|volts?|units?|rfu|rpm|psi|atm)"
)


class Heading(NamedTuple):
    name: str = ""
    unit: str = ""
    above: str = ""  # The cell over the name, which may be the real name or only metadata.
    below: str = ""  # A remark under the unit, such as the name of the sample.


def find_headings(grid: Grid, block: Block, width: int) -> list[Heading]:
    """A heading for each column, or more than one if a header of several names stands over a lone column."""
    above_block = _rows_above(grid, block)
    if width == 1 and above_block and (names := several_names(grid.lines[above_block[0]])):
        return [Heading(name) for name in names]
    rows: list[list[str]] = []  # from the nearest
    passed: list[str] = []  # lines between the header and the table that are none of it
    for row, lower in zip(above_block, [block.start, *above_block], strict=False):
        line = grid.lines[row]
        cells = _as_header(line, grid, block, width)
        # On a sheet, every line of settings has as many cells as the table, but few are filled.
        is_apart = (passed and not rows) or any(not own.strip(" \t,;") for own in grid.lines[row + 1 : lower])
        if cells and (not is_apart or (_is_full(cells, block) and not cells[0].endswith(":"))):
            rows.append(cells)
        elif rows or len(passed) == MOST_PASSED or (grid.separator == SPACES and not COMMENT.match(line)):
            break
        elif not COMMENT.match(line):
            passed.append(line)
    blank = [""] * width
    for index, units in enumerate(rows):
        names, above = [*rows[index + 1 :], blank, blank][:2]
        # Remarks may stand below the units, as Origin and many loggers write them.
        if (not index or (_is_full(units, block) and any(names))) and _are_units(units, names):
            if _heads_pairs(names, grid, block):
                names, above = blank, names
            below = rows[index - 1] if index else blank
            return list(map(Heading, names, map(_unbracketed, units), _spread(above, names), below))
    # Beyond a line such as "[Data]", two words may as well be a setting.
    if not rows or (passed and (reach(kinds_of(rows[0])) or not AXIS_NAME.search(rows[0][0]))):
        return [Heading()] * width
    names, above = [*rows, blank][:2]
    if not any(above) and _heads_pairs(names, grid, block):
        names, above = blank, names
        return list(map(Heading, names, blank, _spread(above, names)))
    filled = [name or upper for name, upper in zip(names, above, strict=True)]
    return list(map(Heading, filled, blank, _spread(above, names)))


def _heads_pairs(names: list[str], grid: Grid, block: Block) -> bool:
    """Whether each name stands for two columns, of which the first is sorted."""
    names = names[: reach(block.pattern)]
    if len(names) < 4 or not all(names[::2]) or any(names[1::2]):
        return False
    return all(is_sorted(grid.floats(block.span[:LINES_SEARCHED], index)) for index in (0, 2))


def _spread(above: list[str], names: list[str]) -> list[str]:
    """Over names that repeat, a cell stands for the empty ones to its right, as a merged cell does."""
    if len(set(names)) == len(names):
        return above
    last = ""
    spread = [last := cell or last for cell in above]
    return [cell * (bool(name) or not any(names)) for cell, name in zip(spread, names, strict=True)]


def several_names(line: str) -> list[str]:
    """The names in a line like "time,signal". Neither "Height, mm" nor a sentence with commas has any."""
    if COMMENT.match(line):
        return []
    for separator in SEPARATORS[:-1]:
        names = split_cells(line.strip(f" {separator}"), separator)
        in_brackets = any(name.count("(") > name.count(")") for name in names)
        if len(names) < 2 or set(kinds_of(names)) != {WORD} or in_brackets:
            continue
        is_prose = any(" " in BRACKETED.sub("", name).strip() for name in names)
        if f"{separator} " not in line or not (is_prose or all(map(_is_unit, names[1:]))):
            return names
    return []


def _rows_above(grid: Grid, block: Block) -> list[int]:
    rows = range(max(0, block.start - LINES_SEARCHED), block.start)[::-1]
    return [row for row in rows if not RULE.fullmatch(re.sub('[#,;"]', "", grid.lines[row]))]


def _is_full(cells: list[str], block: Block) -> bool:
    return 2 * sum(map(bool, cells)) > count_values(block.pattern)


def _as_header(line: str, grid: Grid, block: Block, width: int) -> list[str] | None:
    separator, pattern = grid.separator, block.pattern
    first = lead(pattern)
    for cells in _splits(line, grid, block, width):
        if len(cells) == width - 1 > 1 and cells[-1]:
            cells = _completed(cells, line, grid, block)
        # Spaces and comments are also found in prose, which matches the table's width only by chance.
        may_be_prose = separator == SPACES or COMMENT.match(line)
        if len(cells) < min(width, max(2, reach(pattern))) or (may_be_prose and any(cells[width:])):
            continue
        if may_be_prose and any(cell == ":" or cell.endswith("=") for cell in cells):  # a setting
            continue
        cells = (cells + [""] * width)[:width]
        kinds = kinds_of(cells)
        # Names may be numbers, such as wavelengths, but not the one over the first column of values.
        is_setting = cells[0].endswith((":", "=")) and reach(kinds)
        if kinds[first : first + 1] in (NUMBER, TIME) or is_setting:
            return None
        named = any(map(str.isalpha, line)) or kinds[0] == HOLE
        title = sum(map(bool, cells)) == 1 and any(cells[first : first + 1]) and len(pattern) > first + 1
        if named and any(cells) and not title:
            return cells
    return None


def _completed(names: list[str], line: str, grid: Grid, block: Block) -> list[str]:
    """A header that is one name short, with a gap for the column that has none, if that can be told."""
    if has_row_names := _has_row_names(line, names, grid, block):
        return ["", *names]
    is_listed = grid.separator != SPACES and several_names(line)
    names_an_axis = set(kinds_of(names)) == {WORD} and AXIS_NAME.search(names[0]) and ":" not in line
    is_last = has_row_names is False and HOLE not in block.pattern
    return [*names, ""] if is_last and (is_listed or names_an_axis) else names


def _has_row_names(line: str, names: list[str], grid: Grid, block: Block) -> bool | None:
    """Whether the first column holds the names of rows, as R and pandas write them. None if it may."""
    rows = [row for row in block.span[:ROWS_NAMED] if grid.patterns[row]]
    if COMMENT.match(line) or block.pattern[0] == TIME:
        return False
    quoted = grid.lines[rows[0]].count('"') // 2
    if grid.lines[rows[0]].startswith('"') and line.startswith('"') and quoted <= len(names):
        return True
    if NAME_OF_LABELS.match(names[0]) or block.pattern[-1] == WORD:
        return False
    if block.pattern[0] == WORD:
        return True
    firsts = [grid.cells(row)[0] for row in rows]
    if not all(map(str.isdigit, firsts)) or len(set(firsts)) < len(firsts):
        return False
    # Row names count from the start, or have the gaps of a filter.
    numbers = grid.floats(rows, 0)
    if is_regular(numbers) and not counts_rows(numbers) and not line.startswith(" "):
        return False
    second_may_be_x = is_sorted(grid.floats(rows, 1))
    if grid.separator == "," and not quoted:  # Both leave a comma for the name, unless told otherwise.
        return None if second_may_be_x else False
    return second_may_be_x or not TIME_NAME.match(names[0])


def _splits(line: str, grid: Grid, block: Block, width: int) -> Iterator[list[str]]:
    """Ways to cut a header, which is often typed with another separator than the numbers have."""
    separator, comment = grid.separator, COMMENT.match(line)
    bare = line[comment.end() :] if comment else line
    if separator != SPACES:
        if line.lstrip(separator).startswith(f"#{separator}"):  # "#" names the row numbers.
            cells = split_cells(line, separator)
            yield from [cells] * all(cells[line.index("#") : reach(block.pattern)])
        yield split_cells(bare, separator)
        if not comment:
            yield from (names for names in [several_names(line)] if len(names) == width)
            return
    unlabelled = LABEL.sub("", bare)
    for text in (unlabelled.strip(), bare.strip()):
        ways = [split_cells(text, other) for other in SEPARATORS[:-1]]
        ways.append([cell.strip(' "') for cell in re.split(r"\s{2,}|\t", text)])
        ways.append(split_cells(text, SPACES))
        ways.append(re.findall(r"\S+(?: [(\[][^()\[\]]*[)\]]| / \S+)?", text))
        yield from (cells for cells in ways if len(cells) == width)
    if separator == SPACES:
        spans = column_spans(grid.lines[block.start : block.stop][:ROWS_JUDGED])
        if len(spans) == width and (aligned := names_over(bare.rjust(len(line)), spans)):
            yield aligned
    yield split_cells(bare, separator)


def _are_units(cells: list[str], names: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    if 2 * sum(bool(BRACKETED.fullmatch(cell)) for cell in filled) >= len(filled):
        return True
    # No list of units is complete, so it is enough that most are known.
    return any(names) and 2 * sum(map(_is_unit, filled)) > len(filled)


def _is_unit(cell: str) -> bool:
    if len(cell) > LONGEST_VALUE or re.fullmatch(r"[A-Z]\d+|(?!1$)\d+", cell):  # a well, or a number
        return False
    symbols = (part.strip() for part in BETWEEN_UNITS.split(_unbracketed(cell)) if part)
    return all(UNIT.fullmatch(own) or all(map(UNIT.fullmatch, own.split())) for own in symbols)


def _unbracketed(unit: str) -> str:
    match = BRACKETED.fullmatch(unit)
    return match[1].strip() if match else unit
