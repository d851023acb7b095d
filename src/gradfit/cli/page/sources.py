"""An opened file as a table and as a fit. Both are remembered, since a correction changes little."""

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from gradfit.cli.batching.sheet import as_text
from gradfit.cli.page.edits import omitting, starts_of
from gradfit.cli.page.worker import File
from gradfit.cli.specification import Specification
from gradfit.data.points import GROUP, RESPONSE, Dataset, Points
from gradfit.errors import InputError
from gradfit.inference.refit import constraints_of
from gradfit.io import Table
from gradfit.io.candidates import by_sheet, choose
from gradfit.io.options import Options
from gradfit.io.reader import table_of, tables_of
from gradfit.io.source import naming
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.likelihoods.binomial import trials_of
from gradfit.result import Result, load


class Saved(NamedTuple):
    """A saved fit is shown as it was saved. To be corrected, it is also a table and a specification."""

    fit: Result
    text: bytes
    spec: Specification


@lru_cache(maxsize=4)
def saved(file: File) -> Saved | None:
    with file.path.open("rb") as content:
        if not ((head := content.read(200)).lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"{" and b'"' in head):
            return None
    try:
        fit = load(file.path)
    except InputError as error:
        raise InputError(str(error).replace(str(file.path), file.name)) from None
    data, known = fit.data, constraints_of(fit.solution.problem)
    points, loss = data.points, fit.solution.problem.loss
    if data.left_out and points.has_plain_errors and not data.is_complex:
        points = Points.joined([points, data.left_out])
    columns, xs, ys = _columns(data, points, loss)
    frame = pl.concat([pl.DataFrame(columns), *_inputs(data, xs[0])], how="diagonal")
    priors = fit.constraints.priors if fit.constraints else {}
    spec = Specification(
        fit.curve.model.text,
        layout="columns",
        missing=["none"],
        x=xs,
        y=ys,
        group="group" if data.groups else None,
        sigma_x="sigma_x" if "sigma_x" in columns else None,
        relative_sigma=fit.relative_sigma,
        omit=[text for y in ys for text in omitting(y, range(len(data.points), len(points)))],
        loss=loss.name,
        fix=[f"{name}={value!r}" for name, value in known.fixed.items()],
        bound=[f"{name}={low!r}:{high!r}" for name, (low, high) in known.bounds.items()],
        tie=[f"{name}={text}" for name, text in known.ties.items() if name not in fit.curve.model.ties],
        share=[name for name in fit.params if data.groups and "[" not in name and name not in known.fixed],
        prior=[f"{name}={mean!r}:{deviation!r}" for name, (mean, deviation) in priors.items()],
        solver="local",
        start=starts_of(fit),
    )
    text = f"{as_text(frame.fill_nan(None))}\n".encode()
    data.columns = spec.dataset(table_of(io.BytesIO(text), spec.reading())).columns
    return Saved(fit, text, spec)


def _inputs(data: Dataset, time: str) -> Iterator[pl.DataFrame]:
    """Measured inputs have rows of their own."""
    for k, run in enumerate(data.inputs.runs if data.inputs.names else ()):
        labels = {"group": [data.groups[k]] * len(run)} if data.groups else {}
        yield pl.DataFrame(dict(zip((time, *data.inputs.names), run.T, strict=True)) | labels)


def _columns(data: Dataset, points: Points, loss: Likelihood) -> tuple[dict[str, Any], list[str], list[str]]:
    """A row for each point, and the headers of x and y."""
    rows = dict(zip(data.variables, points.x, strict=True))
    xs = {data.x_label if data.own_variables == ("x",) else name: rows[name] for name in data.own_variables}
    names = data.responses or [data.left_side or data.y_label]
    ys = {name: np.where(rows.get(RESPONSE, 0) == k, points.y, np.nan) for k, name in enumerate(names)}
    others = {"group": np.array(data.groups)[rows[GROUP].astype(int)]} if data.groups else {}
    if points.weights is not None and loss.takes_trials:
        others["trials"] = trials_of(points.weights)
        ys = {name: (shares * others["trials"]).round(6) for name, shares in ys.items()}
    elif points.weights is not None and not loss.derives_weights:
        others["sigma"] = 1 / points.weights
        others |= {"sigma_x": points.ratios / points.weights} if hasattr(points, "ratios") else {}
    columns = xs | ys | others
    if data.is_complex:  # The two parts of a number share a row.
        real, imaginary = rows[RESPONSE] == 0, rows[RESPONSE] == 1
        columns = {name: own[imaginary if name == [*ys][1] else real] for name, own in columns.items()}
    return columns, list(xs), list(ys)


@dataclass
class Request:
    files: list[File]
    report: Callable[[str], None]  # Takes a few words on the progress.
    file: int = 0
    spec: dict[str, Any] | None = None  # None for a file that has just been opened.
    edits: list[dict[str, Any]] = field(default_factory=list)
    view: dict[str, Any] = field(default_factory=dict)
    kind: str = ""  # Of export.
    row: int = 0

    def opened(self) -> tuple[File, Specification]:
        file = self.files[self.file]
        self.report(f"Reading {file.name}")
        own = saved(file)
        return file, own.spec if own and self.spec is None else Specification(**self.spec or {})


def name_for(file: File) -> str:
    """Of the file that the command and the Python read."""
    return f"{Path(file.name).stem}-points.csv" if saved(file) else file.name


def named(file: File) -> IO[bytes]:
    stream = io.BytesIO(own.text) if (own := saved(file)) else io.FileIO(file.path)
    stream.name = name_for(file)
    return stream


@lru_cache(maxsize=2)
def read(file: File, options: Options) -> tuple[dict[str, list[str]], Table | InputError]:
    """The places of each sheet's tables, and the chosen one or the question which."""
    with named(file) as source, tables_of(source, options) as candidates:
        listed = {sheet: [table.place for table in own] for sheet, own in by_sheet(candidates).items()}
        try:
            with naming(source):
                chosen = choose(candidates, options.table)
            return listed, chosen.load()
        except InputError as error:
            return listed, error


def table_for(file: File, spec: Specification) -> Table:
    if isinstance(table := read(file, spec.reading())[1], InputError):
        raise table
    return table


def as_saved(file: File, spec: Specification) -> Result | None:
    return own.fit if (own := saved(file)) and own.spec.given() == spec.given() else None


def fitted(file: File, spec: Specification) -> Result:
    return as_saved(file, spec) or correctable(file, spec)


def correctable(file: File, spec: Specification) -> Result:
    """The fit of the table, in which a saved fit's dates, for one, have become numbers."""
    if (own := saved(file)) and hasattr(own.fit.data.points, "covariance"):
        raise InputError("A fit with a covariance matrix cannot be corrected here. Use gradfit fit.")
    return _fitted(file, json.dumps(spec.given()))


@lru_cache(maxsize=8)
def _fitted(file: File, given: str) -> Result:
    spec = Specification(**json.loads(given))
    return spec.fit(spec.dataset(table_for(file, spec)))
