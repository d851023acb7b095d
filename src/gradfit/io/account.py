"""What was understood of a file, as text."""

import numpy as np

from gradfit.errors import InputError, printable
from gradfit.io.candidates import by_sheet, choose
from gradfit.io.defaults import default_axes
from gradfit.io.frame import Column, counted, is_missing
from gradfit.io.options import Options
from gradfit.io.pairs import x_columns
from gradfit.io.reader import tables_of
from gradfit.io.selection import select
from gradfit.io.source import Source, name_of, naming
from gradfit.io.table import Table

MOST_IN_FULL, MOST_COLUMNS, FIRST_ROWS, WIDEST = 5, 40, 3, 32
KINDS = {"f": "numbers", "M": "dates", "m": "times", "T": "text"}


def account(source: Source, options: Options) -> str:
    """Every table is listed, and the first few are described. A fault in a lone table is raised."""
    with tables_of(source, options) as candidates:
        with naming(source):
            chosen = choose(candidates, options.table) if options.table else None
        lines, described = [f"{name_of(source)} holds {counted(len(candidates), 'table')}."], 0
        for sheet, tables in by_sheet(candidates).items():
            for number, candidate in enumerate(tables, start=1):
                if chosen and candidate is not chosen:
                    continue
                title = f"Table {number}{f' on sheet {sheet!r}' * bool(sheet)}: {candidate.place}"
                if not (chosen or candidate.is_main) or (described := described + 1) > MOST_IN_FULL:
                    lines.append(f"{title} (see --table {number})")
                    continue
                try:
                    lines += ["", title, *_described(candidate.load()), ""]
                except InputError as error:
                    if chosen or len(candidates) == 1:
                        raise
                    lines += ["", title, str(error), ""]
    return printable("\n".join(lines).replace("\n\n\n", "\n\n").strip())


def _described(table: Table) -> list[str]:
    rows = [["", "name", "unit", "holds", "missing", "first rows"]]
    for number, column in enumerate(table.columns[:MOST_COLUMNS], start=1):
        name = f"{column.alias}: {column.name}" if column.alias not in ("", column.name) else column.name
        holds = "unclear" if column.doubt else KINDS[column.values.dtype.kind]
        missing = "" if column.doubt else f"{is_missing(column.values).sum():,}"
        rows.append([str(number), name[:WIDEST], table.unit(number)[:WIDEST], holds, missing, _first(column)])
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = [f"{counted(len(table), 'row')} of {counted(len(table.columns), 'column')}"]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += ["…"] * (len(table.columns) > MOST_COLUMNS)
    if table.row_noun == "line" and table.line(0) > 1:
        lines.append(f"The rows begin on line {table.line(0)}; what is above was taken as header or remarks.")
    lines += table.remarks(range(1, len(rows))) + table.notes
    try:
        points = select(table)
        fit = [f"A fit takes {counted(len(points.y), 'point')}: {points.roles}."]
        fit += [note for note in points.notes[1:] if note not in lines]
        if (x := default_axes(table)[0]) and len(xs := x_columns(table, x)) > 1:
            fit.append(f"Columns {', '.join(map(str, xs))} are each the x of those that follow.")
    except InputError as error:
        fit = [f"A fit would stop: {str(error).removeprefix(f'{table.source}: ')}"]
    return lines + fit


def _first(column: Column) -> str:
    if column.doubt:
        return column.doubt
    values = column.values[:FIRST_ROWS]
    if values.dtype.kind == "m":
        return ", ".join(f"{seconds:.10g} s" for seconds in values / np.timedelta64(1, "s"))
    if values.dtype.kind == "M":
        return ", ".join(np.datetime_as_string(values, "auto"))
    return ", ".join(value[:WIDEST] if column.is_text else f"{value:.10g}" for value in values.tolist())
