"""The tables that a file offers. Every format lists them, and the choice among them is made here."""

from collections.abc import Callable
from typing import NamedTuple

from gradfit.errors import InputError
from gradfit.io.frame import first_of
from gradfit.io.table import Table

LIKE_SIZE = 1 / 3  # Of the largest table. A smaller one is taken for a summary or for settings.
MOST_LISTED = 10


class Candidate(NamedTuple):
    place: str  # such as "lines 4–60"
    load: Callable[[], Table]
    is_main: bool = True  # Otherwise it is small beside the others, and is read only on request.
    rows: int = 1
    sheet: str = ""


def by_sheet(candidates: list[Candidate]) -> dict[str, list[Candidate]]:
    sheets: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        sheets.setdefault(candidate.sheet, []).append(candidate)
    return sheets


def main_sheets(candidates: list[Candidate]) -> dict[str, list[Candidate]]:
    """The tables on each sheet whose longest is not small beside the longest of all."""
    enough = LIKE_SIZE * max(candidate.rows for candidate in candidates)
    sheets = by_sheet(candidates).items()
    return {name: own for name, own in sheets if any(candidate.rows >= enough for candidate in own)}


def choose(candidates: list[Candidate], number: int | None) -> Candidate:
    """The table with this number from 1, or else the only one that can be meant."""
    sheets = main_sheets(candidates)
    if len(sheets) > 1:
        raise InputError(
            f"sheets {', '.join(map(repr, sheets))} each have a table. Choose with --sheet NAME."
        )
    [tables] = sheets.values()
    main = [table for table in tables if table.is_main] or tables
    if number is None and len(main) == 1:
        return main[0]
    if number is not None and number <= len(tables):
        return tables[number - 1]
    listed = first_of((f"{index}: {table.place}" for index, table in enumerate(tables, 1)), MOST_LISTED, "; ")
    if number is not None:
        raise InputError(f"there is no table {number}. Choose from {listed}.")
    raise InputError(
        f"there are {len(tables)} tables ({listed}). "
        "Choose one with --table N, or fit each with gradfit batch."
    )
