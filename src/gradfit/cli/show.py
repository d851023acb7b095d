"""`gradfit show`: what the reader makes of a file."""

from typing import Annotated

import typer

from gradfit.cli import options
from gradfit.cli.outputs import emit


def show(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file of data, or - for standard input.")],
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    dayfirst: options.DayFirst = None,
    table: options.TableNumber = None,
    layout: options.Layout = None,
    missing: options.Missing = None,
) -> None:
    """Print a file's tables, their columns, what was skipped, and the columns that a fit would take."""
    from gradfit.io.account import account

    emit(account(file, options.reading(sheet, decimal, dayfirst, table, layout, missing)))
