"""What the page may ask for. An answer depends only on the files and the specification in its request."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from gradfit.cli.batching.sheet import as_text
from gradfit.cli.page import edits, peaks, sources
from gradfit.cli.page.picture import ROLES, picture_of, possible, x_columns, y_columns
from gradfit.cli.page.questions import choices_for
from gradfit.cli.page.script import LOADING, command_for, python_for
from gradfit.cli.page.worker import File
from gradfit.cli.specification import Specification
from gradfit.errors import InputError, printable
from gradfit.io.defaults import free_columns
from gradfit.io.series import curve_columns
from gradfit.models.grouped import split_name
from gradfit.models.language import TERMS
from gradfit.models.named import NAMED
from gradfit.models.shapes import SHAPES
from gradfit.problem.likelihoods import LOSSES
from gradfit.report import style
from gradfit.report.extras import NO_EXTRAS
from gradfit.report.rounding import significant, with_margin
from gradfit.report.tables import all_parameters, summarise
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


@dataclass
class Request:
    files: list[File]
    report: Callable[[str], None]  # Takes a few words on the progress.
    file: int = 0
    spec: Json | None = None  # None for a file that has just been opened.
    edits: list[Json] = field(default_factory=list)
    view: Json = field(default_factory=dict)
    kind: str = ""  # Of export.
    row: int = 0

    def opened(self) -> tuple[File, Specification]:
        file = self.files[self.file]
        self.report(f"Reading {file.name}")
        saved = sources.saved(file)
        return file, saved.spec if saved and self.spec is None else Specification(**self.spec or {})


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
    result = sources.fitted(file, spec)
    if do == "point":
        return edits.toggled(spec, result, sources.table_for(file, spec), **how)
    return EDITS[do](spec, result, **how)


def picture(request: Request) -> Json:
    file, spec = request.opened()
    return picture_of(spec, sources.fitted(file, spec), sources.table_for(file, spec), request.view)


def fit(request: Request) -> Json:
    """The specification after each edit, and all that the page shows of the last."""
    file, spec = request.opened()
    steps = [spec]
    try:
        for edit in request.edits:
            steps.append(spec := _edited(file, spec, **edit))
        found = sources.table_for(file, spec)
        request.report(f"Fitting {spec.model:.60} to {len(found):,} rows")
        result = sources.fitted(file, spec)
        request.report("Working out the errors and the runners-up")
        answer = _described(file, spec, result) | picture_of(spec, result, found, request.view)
    except InputError as error:
        answer = {"error": {"message": str(error), "choices": choices_for(str(error), file, spec)}}
    return answer | {"steps": [step.given() for step in steps]}


def _described(file: File, spec: Specification, result: Result) -> Json:
    summary, found = summarise(result, NO_EXTRAS), sources.table_for(file, spec)
    data, keys, is_saved = result.data, found.keys(), sources.as_saved(file, spec)
    name, model = sources.name_for(file), peaks.model_of(result)
    roles = {name: role for peak in model.peaks for role, name in peak.names.items() if model.peaks[1:]}
    columns = {role: [data.columns.get(role)] for role in ROLES}
    columns |= {"x": [*x_columns(data).values()], "y": [*y_columns(spec, found, data)]}
    return summary._asdict() | {
        "tables": [own._asdict() for own in summary.tables if own.title != "Parameters"],
        "parameters": all_parameters(result)._asdict(),
        "result": result.to_dict(),
        "columns": {role: [keys[number - 1] for number in own if number] for role, own in columns.items()},
        "shareable": {name: split_name(name)[0] for name in result.params} if data.groups else roles,
        "shapes": sorted({peak.kind for peak in model.peaks}),
        "background": peaks.background_of(result),
        "name": name,
        "command": command_for("open", file.name)
        if is_saved
        else command_for("fit", name, *spec.arguments()),
        "python": LOADING.format(file.name) if is_saved else python_for(spec, name, found, data),
    }


def others(request: Request) -> Json:
    """The model on show, fitted to each column like y and to each other file."""
    file, spec = request.opened()
    result, found = sources.fitted(file, spec), sources.table_for(file, spec)
    spec, roles = replace(edits.settled(spec, result), solver="lm"), result.data.columns
    taken = [number for role, number in roles.items() if number and role != "y"]
    free = [number for number in free_columns(found, taken) if found[number].dtype.kind == "f"]
    is_lone = len(y_columns(spec, found, result.data)) == 1 and not result.data.responses
    numbers = sorted({roles["y"] or 0, *curve_columns(found, free)}) if is_lone else []
    cases = [(request.file, replace(spec, y=[found.keys()[number - 1]])) for number in numbers] or [
        (request.file, spec)
    ]
    cases += [(k, replace(spec, omit=None)) for k, own in enumerate(request.files) if own != file]
    curves, records = [], []
    for done, (k, own) in enumerate(cases):
        request.report(f"Fitting curve {done + 1:,} of {len(cases):,}")
        name = own.y[0] if k == request.file and own.y and is_lone else request.files[k].name
        cells, record = {}, dict[str, Any](curve=name)
        try:
            other = own.fit(own.dataset(sources.table_for(request.files[k], own)))
            cells = {n: with_margin(e.value, e.interval) for n, e in other.params.items()}
            cells["RMSE"], remark = significant(other.rmse), " ".join(other.warnings)
            for n, e in {**other.params, **other.derived}.items():
                record |= {
                    n: e.value,
                    f"{n}_stderr": e.stderr,
                    f"{n}_low": e.interval[0],
                    f"{n}_high": e.interval[1],
                }
        except InputError as error:
            remark = str(error)
        records.append(record | {"warnings": remark})
        curves.append({"name": name, "file": k, "spec": own.given(), "cells": cells, "remark": remark})
    return {"curves": curves, "csv": as_text(pl.DataFrame(records, infer_schema_length=None)) + "\n"}


def export(request: Request) -> bytes:
    file, spec = request.opened()
    result, kind = sources.fitted(file, spec), request.kind
    request.report("Writing the file")
    if kind == "data":
        with sources.named(file) as content:
            return content.read()
    if kind not in (*style.PICTURE_FORMATS, "html", "json"):
        return f"{as_text(result.to_frame(kind, library='polars'))}\n".encode()
    with TemporaryDirectory(dir=file.path.parent) as folder:
        path = Path(folder, f"fit.{kind}")
        if kind == "json":
            result.save(path)
        else:
            view = possible(request.view, spec, result, sources.table_for(file, spec))
            (result.report if kind == "html" else result.plot)(path, **view)
        return path.read_bytes()
