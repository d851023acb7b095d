"""What the user says to settle an ambiguous file."""

from dataclasses import dataclass

from gradfit.errors import InputError


@dataclass(frozen=True)
class Options:
    sheet: str | int | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    table: int | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.table is not None and (not isinstance(self.table, int) or self.table < 1):
            raise InputError(f"--table must be a whole number from 1, not {self.table!r}.")
