"""What the page may ask for. An answer depends only on the files and the specification in its request."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.cli.page import edits, peaks, sources
from gradfit.cli.page.picture import ROLES, picture_of, x_columns, y_columns
from gradfit.cli.page.questions import question
from gradfit.cli.page.script import LOADING, command_for, python_for
from gradfit.cli.page.sources import Request
from gradfit.cli.page.takeaway import export, others
from gradfit.cli.page.worker import File
from gradfit.cli.specification import Specification
from gradfit.errors import InputError, printable
from gradfit.models.grouped import split_name
from gradfit.models.language import TERMS
from gradfit.models.named import NAMED
from gradfit.models.shapes import SHAPES
from gradfit.problem.likelihoods import LOSSES
from gradfit.report import style
from gradfit.report.rounding import rounded
from gradfit.report.tables import all_parameters
from gradfit.result import Result

Json = dict[str, Any]
ROWS_AT_ONCE, MOST_COLUMNS, MOST_LEVELS = 100, 400, 50
BACKGROUNDS = ("constant", "line", "poly(2)", "poly(3)", "exponential + constant", "step + line", "spline(8)")
EDITS: dict[str, Callable[..., Specification]] = {
    "constrain": edits.constrained,
    "window": peaks.windowed,
    "add": peaks.added,
    "remove": peaks.removed,
    "move": peaks.moved,
    "shape": peaks.reshaped,
    "background": peaks.on_background,
}


def options(_: Request) -> Json:
    colours = {"ink": style.INK, "grid": style.GRID, "left-out": style.LEFT_OUT, "data": style.TRAINING}
    models = {"peaks": "count, shape and background"} | {name: NAMED[name].description for name in NAMED}
    backgrounds = [*BACKGROUNDS, *{"shirley"}.intersection(TERMS)]
    lists = {"shapes": list(SHAPES), "backgrounds": backgrounds, "losses": list(LOSSES)}
    return lists | {"models": models, "colours": colours}


def table(request: Request) -> Json:
    """The file as it was read, as far as it can be, and some of its rows."""
    file, spec = request.opened()
    sheets = sources.read(file, replace(spec.reading(), sheet=None))[0]
    places, found = sources.read(file, spec.reading())
    if isinstance(found, InputError):
        raise found
    answer: Json = {"sheets": list(sheets), "tables": places[found.sheet], "columns": []}
    rows = slice(request.row, request.row + ROWS_AT_ONCE)
    for key, column in list(zip(found.keys(), found.columns, strict=True))[:MOST_COLUMNS]:
        some = replace(column, values=column.values[rows], written=None)
        few = len(np.unique(column.values[:: len(found) // 1000 + 1])) <= min(MOST_LEVELS, len(found) / 2)
        levels = [*filter(None, dict.fromkeys(column.texts().tolist()))][:MOST_LEVELS] if few else []
        label = printable(column.label) or f"column {key}"
        own = {"key": key, "label": label, "isText": column.is_text, "levels": levels}
        answer["columns"].append(own | {"cells": some.texts().tolist(), "doubt": column.doubt})
    return answer | {"length": len(found), "sheet": found.sheet}


def _edited(file: File, spec: Specification, do: str, **how: Any) -> Specification:
    if do == "set":
        return edits.with_options(spec, **how)
    if do == "model":
        return edits.with_model(spec, **how)
    result = sources.correctable(file, spec)
    if do == "point":
        return edits.toggled(spec, result, sources.table_for(file, spec), **how)
    return EDITS[do](spec, result, **how)


def picture(request: Request) -> Json:
    file, spec = request.opened()
    return picture_of(spec, sources.fitted(file, spec), sources.table_for(file, spec), request.view)


def fit(request: Request) -> Json:
    """The specification after each edit, and the last one's fit, as far as that is quickly shown."""
    file, spec = request.opened()
    steps = [spec]
    try:
        for edit in request.edits:
            steps.append(spec := _edited(file, spec, **edit))
        found = sources.table_for(file, spec)
        request.report(f"Fitting {spec.model:.60} to {len(found):,} rows")
        result = sources.fitted(file, spec)
        answer = _described(file, spec, result) | picture_of(spec, result, found, request.view)
    except InputError as error:
        answer = {"error": question(str(error), file, spec)}
    return answer | {"steps": [step.given() for step in steps]}


def _described(file: File, spec: Specification, result: Result) -> Json:
    found = sources.table_for(file, spec)
    data, keys, is_saved = result.data, found.keys(), sources.as_saved(file, spec)
    name, model = sources.name_for(file), result.curve.model.of_one_group
    roles = {name: role for peak in model.peaks for role, name in peak.names.items() if model.peaks[1:]}
    columns = {role: [data.columns.get(role)] for role in ROLES}
    columns |= {"x": [*x_columns(data).values()], "y": [*y_columns(spec, found, data)]}
    command = ["open", file.name] if is_saved else ["fit", name, *spec.arguments()]
    return {
        "model": result.model,
        "values": {name: (repr(float(e)), rounded(e.value, e.stderr)) for name, e in result.params.items()},
        "columns": {role: [keys[number - 1] for number in own if number] for role, own in columns.items()},
        "shareable": {name: split_name(name)[0] for name in result.params} if data.groups else roles,
        "shapes": sorted({peak.kind for peak in model.peaks}),
        "background": peaks.background_of(result),
        "name": name,
        "command": command_for(*command),
        "python": LOADING.format(file.name) if is_saved else python_for(spec, name, found, data),
    }


def report(request: Request) -> Json:
    """It follows the picture, since intervals and runners-up may take more fits."""
    result = sources.fitted(*request.opened())
    request.report("Finding the intervals and the runners-up")
    summary = result._summary()
    tables = [own._asdict() for own in summary.tables if not own.title.startswith(("Parameters", "Models"))]
    return summary._asdict() | {
        "tables": tables,
        "rows": all_parameters(result).rows,
        "result": result.to_dict(),
    }


JOBS: dict[str, Callable[[Request], Any]] = {
    job.__name__: job for job in (options, table, fit, picture, report, others, export)
}
