"""Lines that no one separator can split, rewritten so that one can."""

import re

from gradfit.io.blocks import FEW_ROWS
from gradfit.io.cells import WORD, count_values, kind_of, kinds_of
from gradfit.io.grid import SEPARATORS, split_cells
from gradfit.io.header import several_names

LINES_SAMPLED = 100  # at each end
WHOLLY_QUOTED = re.compile(r'"((?:[^"]|"")*+)"[,;\t ]*')
_NUMBER = r"[-+−]?\d++(?:,\d++)?(?:[eE][-+]?\d++)?"
COMMAS_BOTH_WAYS = re.compile(rf"\s*+(?=.*\d,\d){_NUMBER}(?:,\s++{_NUMBER})++,?\s*")


def repaired(lines: list[str]) -> list[str] | None:
    """The new lines, or None if they need no repair."""
    ends = lines[:LINES_SAMPLED] + lines[max(LINES_SAMPLED, len(lines) - LINES_SAMPLED) :]
    sample = [line for line in ends if line.strip(",;\t")]
    if _are_wholly_quoted(sample):
        matches = zip(map(WHOLLY_QUOTED.fullmatch, lines), lines, strict=True)
        return [match[1].replace('""', '"') if match else line for match, line in matches]
    if 2 * sum(bool(COMMAS_BOTH_WAYS.fullmatch(line)) for line in sample) > len(sample):  # 1,5, 2,25
        return [re.sub(r",\s+|,$", "\t", line) for line in lines]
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
