"""The fit as files, and its model on other curves."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from gradfit.cli.batching.sheet import as_text
from gradfit.cli.page import edits, sources
from gradfit.cli.page.picture import possible, y_columns
from gradfit.cli.page.sources import Request
from gradfit.errors import InputError
from gradfit.io.defaults import free_columns
from gradfit.io.series import curve_columns
from gradfit.report import style
from gradfit.report.rounding import significant, with_margin


def others(request: Request) -> dict[str, Any]:
    """The model on show, fitted to each column like y and to each other file."""
    file, spec = request.opened()
    result, found = sources.fitted(file, spec), sources.table_for(file, spec)
    on_show, roles = spec, result.data.columns
    spec = replace(edits.settled(spec, result), solver="lm")
    taken = [number for role, number in roles.items() if number and role != "y"]
    free = [number for number in free_columns(found, taken) if found[number].dtype.kind == "f"]
    is_lone = len(y_columns(spec, found, result.data)) == 1 and not result.data.responses
    cases = [] if is_lone else [(file.name, request.file, on_show)]
    for number in sorted({roles["y"] or 0, *curve_columns(found, free)}) if is_lone else ():
        key = found.keys()[number - 1]
        cases.append((key, request.file, on_show if number == roles["y"] else replace(spec, y=[key])))
    cases += [(own.name, k, replace(spec, omit=None)) for k, own in enumerate(request.files) if own != file]
    curves, records = [], []
    for done, (name, k, own) in enumerate(cases):
        request.report(f"Fitting curve {done + 1:,} of {len(cases):,}")
        cells, record = {}, dict[str, Any](curve=name)
        try:
            other = (
                result if own is on_show else own.fit(own.dataset(sources.table_for(request.files[k], own)))
            )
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
