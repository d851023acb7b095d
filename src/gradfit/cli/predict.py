"""`gradfit predict`: a saved fit at new x."""

from __future__ import annotations

import json as json_module
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradfit.cli import options
from gradfit.cli.options import DATA, OUTPUT, Texts, option
from gradfit.cli.outputs import check_outputs, emit, tell
from gradfit.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from gradfit.io import Table
    from gradfit.result import Result

Saved = Annotated[Path, typer.Argument(metavar="FIT", help="A file from `gradfit fit --save`.")]
File = Annotated[str | None, typer.Argument(metavar="[FILE]", help="The new x; - is standard input.")]
At = Annotated[Texts, option("--at", "X", DATA, "Instead of a file: values of x, such as 1.5,2,10.")]
Band = Annotated[
    str | None, option("--band", "KIND", OUTPUT, "Add 95 % limits: confidence, prediction or both.")
]
Out = Annotated[Path | None, option("--out", "FILE", OUTPUT, "Write here instead of to standard output.")]


def predict(
    saved: Saved,
    file: File = None,
    at: At = None,
    x: options.XColumns = None,
    ranges: options.Ranges = None,
    excluded: options.Excluded = None,
    where: options.Where = None,
    band: Band = None,
    out: Out = None,
    json: options.Json = False,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    dayfirst: options.DayFirst = None,
    table: options.TableNumber = None,
    layout: options.Layout = None,
    missing: options.Missing = None,
) -> None:
    """Apply a saved fit to new x, and print the predictions as CSV."""
    if (file is None) == (not options.names(at)):
        raise InputError("Say where to predict, with either a FILE or --at 1.5,2,10.")
    if file and re.fullmatch(r"[\d.,]*\d", file) and not Path(file).exists():
        raise InputError(f"There is no file {file}. To predict at that x, write --at {file}.")
    check_outputs({"--out": out}, [saved, *filter(None, [file])])

    from gradfit.io.output import replacing
    from gradfit.report.view import bands_named
    from gradfit.result import load

    kinds, result = bands_named(band), load(saved)
    if file is None:
        places = _typed(result, at)
    else:
        rows = options.read_table(file, options.reading(sheet, decimal, dayfirst, table, layout, missing))
        places = _from_table(result, rows, x, ranges, excluded, where)
    found = _by_curve(result.predict(places), lambda name: name or result.data.left_side or "y")
    for kind in sorted(kinds):
        for name, ends in _by_curve(result.band(places, kind), lambda name: name and f"{name}_").items():
            found[f"{name}{kind}_low"], found[f"{name}{kind}_high"] = ends
    plain = {name: getattr(values, "magnitude", values) for name, values in places.items()}
    if result.data.is_complex:
        found = {
            f"{part}_{name}": getattr(own, part) for name, own in found.items() for part in ("real", "imag")
        }
    columns = {f"{name}_" if name in found else name: values for name, values in plain.items()} | found
    text = _as_json(result.model, columns) if json else _as_csv(columns)
    if out is None:
        return emit(text)
    with replacing(out) as draft:
        draft.write_text(text + "\n", encoding="utf-8")
    return None


def _by_curve(found: Any, named: Callable[[str], str], path: str = "") -> dict[str, Any]:
    """A column for each group and response, headed as in "treated/conc"."""
    if not isinstance(found, dict):
        return {named(path): found}
    each = (_by_curve(own, named, f"{path}/{key}" if path else key) for key, own in found.items())
    return {name: values for columns in each for name, values in columns.items()}


def _typed(result: Result, at: Texts) -> dict[str, np.ndarray]:
    import numpy as np

    name, *others = result.data.own_variables
    if others:
        raise InputError(
            f"--at gives one variable, but the fit has {name}, {', '.join(others)}. Give a FILE."
        )
    texts = options.names(at)
    try:
        if all(re.match(r"\d{4}-\d", text) for text in texts):
            return {name: np.array(texts, "datetime64[us]")}
    except ValueError:
        raise InputError("In --at: write dates as 2024-01-31 or 2024-01-31T12:30.") from None
    return {name: np.array([options.number("--at", text) for text in texts])}


def _from_table(
    result: Result, table: Table, x: Texts, ranges: Texts, excluded: Texts, where: Texts
) -> dict[str, Any]:
    """The columns are those named, else those headed as in the fit, else the one that a fit would take."""
    from gradfit.io import select

    variables, label = result.data.own_variables, result.data.x_label
    if x and len(x) != len(variables):
        raise InputError(
            f"The fit has the variables {', '.join(variables)}. Give --x once for each, in order."
        )
    if not x and len(variables) == 1:
        x = [name for name in (label, *variables) if table.named(name)][:1]
    elif not x:
        headings = (names for names in (variables, label.split(", ")) if len(names) == len(variables))
        x = next((list(names) for names in headings if all(map(table.named, names))), None)
        if x is None:
            raise table.error(f"the fit needs the columns {label}. Choose them in that order with --x.")
    # The fit has its own inputs, and refuses others.
    inputs = [name for name in result.data.inputs.names if x and table.named(name)]
    how: dict[str, Any] = {"ranges": ranges or (), "excluded": excluded or (), "where": where or ()}
    chosen = select(table, x=[*(x or ()), *inputs] or None, need_y=False, keeps_gaps=bool(inputs), **how)
    if chosen.x_label == "row" and not x:
        raise table.error("no column holds numbers or dates to predict at.")
    for note in chosen.notes:
        tell(note)
    rows = chosen.windows.inside(next(iter(chosen.x.values()))) if chosen.windows else slice(None)
    kept = replace(chosen, x={name: values[rows] for name, values in chosen.x.items()})
    return dict(zip([*variables, *inputs], map(kept.measured, kept.x), strict=True))


def _plain(values: np.ndarray) -> np.ndarray:
    """Dates as ISO text, and durations as seconds."""
    import numpy as np

    if values.dtype.kind == "M":
        return np.datetime_as_string(
            values, "s" if (values == values.astype("datetime64[s]")).all() else "us"
        )
    return values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values


def _as_csv(columns: dict[str, np.ndarray]) -> str:
    import polars

    from gradfit.cli.batching.sheet import as_text

    return as_text(polars.DataFrame({name: _plain(values) for name, values in columns.items()}))


def _as_json(model: str, columns: dict[str, np.ndarray]) -> str:
    import numpy as np

    lists: dict[str, Any] = {}
    for name, values in zip(columns, map(_plain, columns.values()), strict=True):
        lists[name] = (
            np.where(np.isfinite(values), values, np.array(None)) if values.dtype.kind == "f" else values
        ).tolist()
    return json_module.dumps({"model": model} | lists, allow_nan=False)
