"""The options that several commands share, and what they stand for.

Heavy modules are imported inside the functions, so that `--help` does not wait for them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradfit.errors import InputError

if TYPE_CHECKING:
    from gradfit.data.points import Dataset
    from gradfit.io import Table
    from gradfit.io.options import Options
    from gradfit.models.constraints import Constraints

MODEL, DATA, READING, OUTPUT = "Model", "Columns and rows", "Ambiguous files", "Output"


def option(flags: str, value: str | None, panel: str, text: str, **checks: Any) -> Any:
    return typer.Option(*flags.split(), metavar=value or "", help=text, rich_help_panel=panel, **checks)


Texts = list[str] | None

ModelText = Annotated[str, option("--model -m", "TEXT", MODEL, "Terms or a formula; see `gradfit models`.")]
LossName = Annotated[
    str, option("--loss", "NAME", MODEL, "squares, poisson, binomial, relative, huber, soft_l1 or cauchy.")
]
Start = Annotated[Texts, option("--start", "NAME=VALUE", MODEL, "A value to start from. None is needed.")]
Bound = Annotated[Texts, option("--bound", "NAME=LO:HI", MODEL, "Limits; either end may be empty.")]
Fix = Annotated[Texts, option("--fix", "NAME=VALUE", MODEL, "A value that is not fitted.")]
Tie = Annotated[Texts, option("--tie", "NAME=FORMULA", MODEL, "A parameter that follows from others.")]
Share = Annotated[Texts, option("--share", "NAME", MODEL, "A parameter that groups or peaks have in common.")]
Prior = Annotated[Texts, option("--prior", "NAME=MEAN:SD", MODEL, "An earlier measurement and its error.")]
Seed = Annotated[int, option("--seed", "N", MODEL, "Decides every random choice.")]

XColumns = Annotated[Texts, option("--x", "COL", DATA, "A header, or a number from 1. Repeat for several.")]
YColumns = Annotated[Texts, option("--y", "COL", DATA, "The measured values. Repeat for several.")]
GroupColumn = Annotated[str | None, option("--group", "COL", DATA, "Labels, each with its own parameters.")]
Polar = Annotated[
    str | None,
    option("--polar", "UNIT", DATA, "Complex y is a magnitude and a phase, in degrees or radians."),
]
SigmaColumn = Annotated[str | None, option("--sigma", "COL", DATA, "The standard deviation of each y.")]
Ranges = Annotated[Texts, option("--range", "LO:HI", DATA, "Keep this window of x. Repeat for several.")]
Excluded = Annotated[Texts, option("--exclude", "LO:HI", DATA, "Leave out this window. Repeat for several.")]
Where = Annotated[Texts, option("--where", "COL=VALUE", DATA, "Keep the rows that have this value.")]

Sheet = Annotated[str | None, option("--sheet", "NAME", READING, "A workbook's sheet, or its number.")]
Decimal = Annotated[str | None, option("--decimal", "MARK", READING, "The decimal mark: . or ,")]
DayFirst = Annotated[bool | None, option("--dayfirst/--monthfirst", None, READING, "How to read 01/02/2024.")]
TableNumber = Annotated[int | None, option("--table", "N", READING, "One of several tables, from 1.")]
Layout = Annotated[str | None, option("--layout", "KIND", READING, "columns, pairs, rows or wrapped.")]
Missing = Annotated[
    Texts, option("--missing", "CODE", READING, "A number that stands for no value, or none.")
]

Json = Annotated[bool, option("--json", None, OUTPUT, "Print one JSON object instead of text.")]

# A comma separates settings only before a name and "=", so decimal commas and max(a, b) survive.
_NEXT_SETTING = re.compile(r"[,;]\s*(?=[^\W\d]\w*(?:\[[^][]*\])?\s*=(?!=))(?![^[]*\])")
_SETTING = re.compile(r"((?:\[[^][]*\]|[^=])*)=?(.*)", re.DOTALL)  # A group's label may hold a "=".


def settings(flag: str, given: Iterable[str] | None, example: str) -> dict[str, str]:
    """From NAME=TEXT, repeated or separated by commas."""
    found: dict[str, str] = {}
    for setting in (part for text in given or () for part in _NEXT_SETTING.split(text)):
        name, value = (part.strip() for part in _SETTING.findall(setting)[0])
        if not (name and value):
            raise InputError(f"{flag} takes a name and a value, as in {flag} {example}, not {setting!r}.")
        if found.setdefault(name, value) != value:
            raise InputError(f"{flag} gives {name} twice, as {found[name]} and as {value}. Keep one.")
    return found


def number(flag: str, text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        raise InputError(f"In {flag}: {text!r} is not a number. Write it as in 1.5 or 2e-3.") from None


def numbers(flag: str, given: Iterable[str] | None) -> dict[str, float]:
    return {name: number(flag, text) for name, text in settings(flag, given, "a=1.5").items()}


def ends(flag: str, text: str) -> tuple[float | None, float | None]:
    """From LO:HI, where an empty end is no limit."""
    if text.count(":") != 1:
        raise InputError(f"{flag} takes LO:HI, such as 0:10 or 0:, not {text!r}.")
    low, high = (number(flag, end) if end.strip() else None for end in text.split(":"))
    return low, high


def stretches(flag: str, given: Texts, data: Dataset) -> list[tuple[Any, Any]]:
    """From each LO:HI, which may be dates or times where x is."""
    import numpy as np

    from gradfit.io.filters import ends_of

    clock = data.clocks.get(data.variables[0])
    kind = "M8[us]" if clock and clock.origin else "m8[us]" if clock and clock.unit == "seconds" else "f8"
    return [ends_of(np.empty(0, kind), flag, text) for text in given or ()]


def names(given: Iterable[str] | None) -> list[str]:
    """From names, repeated or separated by commas."""
    return [name.strip() for text in given or () for name in text.split(",") if name.strip()]


def constraints(
    start: Texts, bound: Texts, fix: Texts, tie: Texts, prior: Texts, share: Texts = None
) -> Constraints:
    from gradfit.models.constraints import Constraints

    return Constraints.checked(
        numbers("--start", start),
        {name: ends("--bound", text) for name, text in settings("--bound", bound, "a=0:10").items()},
        numbers("--fix", fix),
        settings("--tie", tie, "'center2 = center1 + 3.67'"),
        names(share),
        {name: _prior(text) for name, text in settings("--prior", prior, "length=10:0.001").items()},
    )


def _prior(text: str) -> tuple[float, ...]:
    if len(parts := re.split(r":|±|\+/?-", text)) != 2:
        raise InputError(f"--prior takes a mean and a standard deviation, such as 10:0.001, not {text!r}.")
    return tuple(number("--prior", part.strip()) for part in parts)


def reading(
    sheet: str | None,
    decimal: str | None,
    dayfirst: bool | None,
    table: int | None,
    layout: str | None,
    missing: Texts,
) -> Options:
    from gradfit.io.codes import codes_of
    from gradfit.io.options import Options

    return Options(sheet, decimal, dayfirst, table, layout, codes_of(missing or None))


def read_table(file: str, options: Options) -> Table:
    from gradfit.io.reader import table_of

    return table_of(file, options)
