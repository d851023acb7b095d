"""`gradfit invert`: the x of unknown samples, from their readings and a saved standard curve."""

from __future__ import annotations

import json as json_module
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradfit.cli import exports, options
from gradfit.cli.options import DATA, Texts, option
from gradfit.cli.outputs import check_outputs, emit, tell
from gradfit.cli.predict import Out, Saved
from gradfit.errors import InputError, printable

if TYPE_CHECKING:
    from gradfit.io import Table
    from gradfit.result import Result

File = Annotated[str | None, typer.Argument(metavar="[FILE]", help="The readings; - is standard input.")]
At = Annotated[Texts, option("--at", "Y", DATA, "Instead of a file: readings, such as 0.8,1.2.")]
Readings = Annotated[str | None, option("--y", "COL", DATA, "The readings.")]
Sample = Annotated[str | None, option("--sample", "COL", DATA, "Rows with the same label are replicates.")]
Group = Annotated[str | None, option("--group", "COL", DATA, "Each row's group. With --at, a label.")]
Replicates = Annotated[int, option("--replicates", "N", DATA, "Each reading is a mean of so many.", min=1)]
Window = Annotated[str | None, option("--range", "LO:HI", DATA, "Use this stretch of the standards.")]


def invert(
    saved: Saved,
    file: File = None,
    at: At = None,
    y: Readings = None,
    sample: Sample = None,
    group: Group = None,
    replicates: Replicates = 1,
    window: Window = None,
    where: options.Where = None,
    out: Out = None,
    json: options.Json = False,
    plot: exports.Plot = None,
    report: exports.Report = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    table: options.TableNumber = None,
    layout: options.Layout = None,
    missing: options.Missing = None,
) -> None:
    """Read unknowns off a saved standard curve, and print their x and its 95 % interval as CSV."""
    if (file is None) == (not options.names(at)):
        raise InputError("Give the readings, with either a FILE or --at 0.8,1.2.")
    check_outputs({"--out": out, "--plot": plot, "--report": report}, [saved, *filter(None, [file])])

    import polars

    from gradfit.assays import sheet as samples_sheet
    from gradfit.assays.sections import of_rows, with_section
    from gradfit.cli.batching.sheet import as_text
    from gradfit.io.output import replacing
    from gradfit.report.text import table_text
    from gradfit.result import load

    result = load(saved)
    if file is None:
        readings = [options.number("--at", text) for text in options.names(at)]
        labels = {"sample": [str(k + 1) for k in range(len(readings))]}
        labels |= {"group": [group] * len(readings)} if group else {}
    else:
        cells = options.read_table(file, options.reading(sheet, decimal, None, table, layout, missing))
        readings, labels = _from_table(result, cells, y, {"sample": sample, "group": group}, where)
    ends = options.ends("--range", window) if window else None
    rows = samples_sheet.concentrations(result, readings, labels, replicates, ends)
    if plot:
        samples_sheet.draw(result, rows, plot)
    section = of_rows("unknowns", "Unknowns, with 95 % intervals", rows)
    if report:
        with_section(result.including(calibration=True), section).report(report, band="prediction")
    frame = polars.DataFrame(rows, infer_schema_length=None).fill_nan(None)
    text = json_module.dumps({"model": result.model, "unknowns": section.entry}) if json else as_text(frame)
    if out is not None:
        with replacing(out) as draft:
            draft.write_text(text + "\n", encoding="utf-8")
    is_read = out is not None or (not json and sys.stdout.isatty())  # By a person, who needs fewer digits.
    emit(printable(table_text(section.table)) if is_read else text)
    if flagged := sum(row["status"] != "ok" for row in rows):
        tell(f"gradfit: {flagged:,} of {len(rows):,} samples are not ok. Their status says why.")


def _from_table(
    result: Result, table: Table, y: str | None, keys: dict[str, str | None], where: Texts
) -> tuple[Any, dict[str, list[str]]]:
    """The readings and their labels. By default y is the column headed as in the fit, or the only one."""
    import numpy as np

    from gradfit.data.units import Quantity
    from gradfit.io.filters import matching
    from gradfit.io.selection import role_values

    conditions = [matching(table, text) for text in where or ()]
    if not (keep := np.all([np.ones(len(table), bool), *(rows for _, rows in conditions)], axis=0)).any():
        raise table.error("--where leaves no row.")
    named = {role: table.number(key) for role, key in keys.items() if key}
    spare = [n for n in table.with_values if n not in (*named.values(), *(n for n, _ in conditions))]
    if len(numbers := [table.number(y)] if y else table.named(result.data.y_label) or spare) != 1:
        raise table.error("say with --y which column holds the readings.")
    values, unit = role_values(table, "y", numbers[0], is_variable=False)[keep], table.unit(numbers[0])
    lines = f"{table.row_noun}s {table.line(0)}–{table.line(-1)}"
    tell("\n".join([f"Read {lines} of {table.source}: y is {table.describe(numbers[0])}.", *table.notes]))
    if gaps := [str(table.line(row)) for row in np.flatnonzero(keep)[np.isnan(values)].tolist()]:
        # A reader's "OVRFLW" is no random gap: the mean of the other wells is then too low.
        tell(f"Left out of the means, for want of a number: {table.row_noun} {', '.join(gaps):.200}.")
    labels = {role: list(map(printable, table.columns[n - 1].texts()[keep])) for role, n in named.items()}
    if "sample" not in labels:
        labels = {table.row_noun: [str(table.line(row)) for row in np.flatnonzero(keep).tolist()]} | labels
    elif "" in labels["sample"]:
        row = int(np.flatnonzero(keep)[labels["sample"].index("")])
        raise table.error(f"{table.row_noun} {table.line(row)} names no sample. Fill it in, or use --where.")
    return Quantity(values, unit) if unit else values, labels
