"""The report's figure, with what can be pointed at: the peaks, and the points that are not fitted."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gradfit.cli.specification import Specification
from gradfit.data.points import Dataset
from gradfit.io import Table
from gradfit.io.filters import matching, windows_of
from gradfit.io.selection import role_values
from gradfit.report import style
from gradfit.report.interactive import figure_of
from gradfit.report.sampling import thinned
from gradfit.report.scene import Detail, Dots, scenes_of
from gradfit.report.traces import traces_of
from gradfit.report.view import View
from gradfit.request import reading_for
from gradfit.result import Result

# Fewer points than in a report, since the page asks again for whatever comes into view.
DETAIL = Detail(whole=10_000, cells=(400, 150))
MOST_HANDLES = 60
ROLES = ("y", "sigma", "group", "trials", "sigma_x")  # The others are variables or responses.


class TablePoints(NamedTuple):
    """One column's points in the plot's numbers, row for row. They are NaN in rows that `where` rejects."""

    column: int
    panel: int
    x: np.ndarray
    y: np.ndarray
    is_used: np.ndarray


def x_columns(data: Dataset) -> dict[str, int | None]:
    return {name: number for name, number in data.columns.items() if name not in (*ROLES, *data.responses)}


def y_columns(spec: Specification, table: Table, data: Dataset) -> list[int]:
    if data.groups and "group" not in data.columns:
        return [table.number(key) for key in spec.y or ()]
    return [data.columns[name] or 0 for name in data.responses or ["y"]]


def table_points(spec: Specification, table: Table, data: Dataset) -> Iterator[TablePoints]:
    given = {name: role_values(table, name, number, True) for name, number in x_columns(data).items()}
    x = {name: data.clocks[name].numbers(own) if name in data.clocks else own for name, own in given.items()}
    first, left_side = data.variables[0], reading_for(spec.model)[1].left_side
    windows = windows_of(given[first], spec.range or (), spec.exclude or ())
    trials = table[number] if (number := data.columns.get("trials")) else float(spec.trials or 1)
    for k, column in enumerate(y_columns(spec, table, data)):
        y = left_side.values(x, table[column], None)[0] if left_side else table[column] / trials
        for condition in spec.where or ():
            y = np.where(matching(table, condition)[1], y, np.nan)
        is_used = windows.inside(given[first]) if windows else np.ones(len(table), bool)
        is_used[list(spec.omitted(table).get(column, ()))] = False
        yield TablePoints(column, k if data.responses else 0, x[first], y, is_used)


def possible(view: dict[str, Any], spec: Specification, fit: Result, table: Table) -> dict[str, Any]:
    """The view may be dragged past the data, where some models, such as rate equations, have no value."""
    if traces_of(fit.data) is None:
        return view | {"band": None}
    if not view.get("range"):
        return view
    x = next(table_points(spec, table, fit.data)).x
    ends = np.clip(view["range"], np.nanmin(x), np.nanmax(x))
    return view | {"range": ends if ends[0] != ends[1] else None}


@np.errstate(all="ignore")
def picture_of(spec: Specification, fit: Result, table: Table, view: dict[str, Any]) -> dict[str, Any]:
    scenes, handles = scenes_of(fit, View.checked(**possible(view, spec, fit, table)), DETAIL), []
    for scene in scenes:
        scene.main.dots[:] = [dots for dots in scene.main.dots if dots.colour != style.LEFT_OUT]
    has_rest = (spec.omit or spec.range or spec.exclude) and traces_of(fit.data)
    for points in table_points(spec, table, fit.data) if has_rest else ():
        across, (up, dots) = scenes[points.panel].across, scenes[points.panel].main
        out = ~points.is_used & np.isfinite(points.x + points.y)
        x, y = points.x[out], points.y[out]
        rows = slice(None) if x.size <= DETAIL.whole else thinned(x, y, across, up, DETAIL.cells)
        dots += [Dots("left out", style.LEFT_OUT, across.place(x[rows]), up.place(y[rows]))] * bool(x.size)
    values = fit.curve.named(fit.solution.theta)
    for peak in fit.curve.model.leaders if len(fit.data.variables) == 1 else ():
        center, is_dip = values[peak.names["center"]], bool(values[peak.names["height"]] < 0)
        if scenes[0].across.low <= center <= scenes[0].across.high:
            place = {"x": center, "y": float(np.nan_to_num(fit.predict(center))), "isDip": is_dip}
            handles.append({"number": peak.number or "1", **place})
    figure = figure_of(scenes)
    figure["layout"]["annotations"] = []  # The handles carry the peaks' numbers.
    return {"figure": figure, "handles": handles if len(handles) <= MOST_HANDLES else []}
