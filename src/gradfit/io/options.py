"""What the user says to settle an ambiguous file, and the one way in which the reader asks."""

from dataclasses import dataclass

from gradfit.errors import InputError, unknown

COLUMNS, PAIRS, ROWS, WRAPPED = LAYOUTS = ("columns", "pairs", "rows", "wrapped")


@dataclass(frozen=True)
class Options:
    sheet: str | int | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    table: int | None = None
    layout: str | None = None
    missing: tuple[float, ...] | None = None  # None leaves the codes to be found.

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.table is not None and (not isinstance(self.table, int) or self.table < 1):
            raise InputError(f"--table must be a whole number from 1, not {self.table!r}.")
        if self.layout not in (None, *LAYOUTS):
            raise unknown("layout", self.layout, LAYOUTS)


def either(subject: str, one: tuple[str, str], other: tuple[str, str]) -> str:
    """The message for two plausible readings that give different numbers. Each comes with its option."""
    return f"{subject} may {one[0]}, or may {other[0]}. Give {one[1]} or {other[1]}."
