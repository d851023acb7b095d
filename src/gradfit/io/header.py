"""Names and units of the columns, from the lines above a table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gradfit.io.blocks import Block
from gradfit.io.cells import HOLE, NUMBER, TIME, WORD, kind_of, kinds_of, lead, reach
from gradfit.io.grid import COMMENT, RULE, SEPARATORS, SPACES, Grid, split_cells

LINES_SEARCHED = 8
BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
BETWEEN_UNITS = re.compile(r"[/*·()⁻¹²³]|\^?[-−]?\d+$")
UNIT = re.compile(
    r"[fpnuµμmcdkMG]?(?:m|s|g|A|V|W|J|K|N|M|L|l|Pa|Hz|eV|mol|bar|rad|Ohm|Ω|Da|cps|Torr)|°[CF]?|%|-|1|h|d|Å|dB|OD|pp[mb]"
    r"|(?i:a\.?u\.?|arb.*|counts?|cps|deg.*|sec\w*|min(?:utes?)?|hours?|days?|years?|volts?|units?|rfu|rpm|psi|atm)"
)


@dataclass(frozen=True)
class Heading:
    name: str = ""
    unit: str = ""
    above: str = ""  # The cell over the name, which may be the real name or only metadata.


def find_headings(grid: Grid, block: Block, width: int, counts_rows: bool) -> list[Heading]:
    """A heading for each column, or more than one if a header of several names stands over a lone column.

    `counts_rows` says that the first column may be unnamed row labels.
    """
    nearest_line = next(_lines_above(grid, block), "")
    if width == 1 and (names := several_names(nearest_line)):
        return [Heading(name) for name in names]
    rows = []
    for line in _lines_above(grid, block):
        cells = _as_header(line, grid.separator, block.pattern, width, counts_rows)
        if cells is not None:
            rows.append(cells)
        elif rows or not COMMENT.match(line):
            break
    if not rows:
        return [Heading()] * width
    if len(rows) > 2 and not rows[0][lead(block.pattern)] and _are_units(rows[1], has_names=any(rows[2])):
        del rows[0]  # Remarks below the units, as Origin writes them.
    nearest, above = rows[0], rows[1] if len(rows) > 1 else [""] * width
    if _are_units(nearest, has_names=any(above)):
        return [Heading(name, _unbracketed(unit)) for name, unit in zip(above, nearest, strict=True)]
    return [Heading(name or upper, "", upper) for name, upper in zip(nearest, above, strict=True)]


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
        if f"{separator} " not in line or not (is_prose or _are_units(names[1:], has_names=True)):
            return names
    return []


def _lines_above(grid: Grid, block: Block) -> Iterator[str]:
    for line in reversed(grid.lines[max(0, block.start - LINES_SEARCHED) : block.start]):
        if not RULE.fullmatch(re.sub('[#,;"]', "", line)):
            yield line


def _as_header(line: str, separator: str, pattern: str, width: int, counts_rows: bool) -> list[str] | None:
    first = lead(pattern)
    for cells in _splits(line, separator, width):
        if counts_rows and len(cells) == width - 1 > 1 and cells[-1] and '"' in line:  # R's row names
            cells = ["", *cells]
        # Spaces and comments are also found in prose, which matches the table's width only by chance.
        may_be_prose = separator == SPACES or COMMENT.match(line)
        if len(cells) < min(width, max(2, reach(pattern))) or (may_be_prose and any(cells[width:])):
            continue
        cells = (cells + [""] * width)[:width]
        kinds = "".join(map(kind_of, cells))
        # Names may be numbers, such as wavelengths, but not the one over the first column of values.
        is_setting = cells[0].endswith((":", "=")) and reach(kinds)
        if kinds[first : first + 1] in (NUMBER, TIME) or is_setting:
            return None
        named = any(map(str.isalpha, line)) or kinds[0] == HOLE
        title = sum(map(bool, cells)) == 1 and any(cells[first : first + 1]) and len(pattern) > first + 1
        if named and any(cells) and not title:
            return cells
    return None


def _splits(line: str, separator: str, width: int) -> Iterator[list[str]]:
    """Ways to cut a header, which is often typed with another separator than the numbers have."""
    comment = COMMENT.match(line)
    bare = line[comment.end() :] if comment else line
    if comment and separator != SPACES and line.startswith(f"#{separator}"):  # "#" names the row numbers
        yield from (cells for cells in [split_cells(line, separator)] if all(cells[:width]))
    if separator != SPACES:
        yield split_cells(bare, separator)
        if not comment:
            yield from (names for names in [several_names(line)] if len(names) == width)
            return
    unlabelled = re.sub(r"^\s*[\w ]{1,30}:\s", "", bare)
    for text in (unlabelled.strip(), bare.strip()):
        ways = [split_cells(text, other) for other in SEPARATORS[:-1]]
        ways.append([cell.strip(' "') for cell in re.split(r"\s{2,}|\t", text)])
        ways.append(split_cells(text, SPACES))
        ways.append(re.findall(r"\S+(?: [(\[][^()\[\]]*[)\]]| / \S+)?", text))
        yield from (cells for cells in ways if len(cells) == width)
    yield split_cells(bare, separator)


def _are_units(cells: list[str], has_names: bool) -> bool:
    filled = [cell for cell in cells if cell]
    if 2 * sum(bool(BRACKETED.fullmatch(cell)) for cell in filled) >= len(filled):
        return True
    symbols = (part.strip() for cell in filled for part in BETWEEN_UNITS.split(cell) if part)
    return has_names and all(UNIT.fullmatch(own) or all(map(UNIT.fullmatch, own.split())) for own in symbols)


def _unbracketed(unit: str) -> str:
    match = BRACKETED.fullmatch(unit)
    return match[1].strip() if match else unit
