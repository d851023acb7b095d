"""A fit as plain data, with every digit: for JSON, data frames and CSV."""

import csv
import math
from importlib.util import find_spec
from itertools import count
from typing import Any

import numpy as np

from gradfit.data.points import GROUP, RESPONSE
from gradfit.errors import InputError, unknown
from gradfit.inference.estimate import Estimate
from gradfit.inference.fit import Fit
from gradfit.inference.quality import rmse
from gradfit.io.output import FilePath, replacing
from gradfit.models.left_side import with_left_side
from gradfit.report.extras import Extras
from gradfit.solvers.levels import responses_of

PEAK_VALUES = ("center", "height", "fwhm", "area")
RESPONSE_ERRORS = {"rmse": "RMSE", "test_rmse": "test RMSE"}


def _finite(value: float | None) -> float | None:
    """Strict JSON has no infinity and no NaN."""
    return float(value) if value is not None and math.isfinite(value) else None


def _entry(estimate: Estimate) -> dict[str, Any]:
    interval = [_finite(end) for end in estimate.interval]
    return {"value": _finite(estimate.value), "stderr": _finite(estimate.stderr), "interval": interval}


def by_response(fit: Fit) -> dict[str, dict[str, float]]:
    """The RMSE of each of several responses, and the test RMSE of those that have held-out points."""
    found: dict[str, dict[str, float]] = {}
    for kind, points in {"RMSE": fit.train, "test RMSE": fit.test}.items():
        if points is not None and len(fit.data.responses) > 1:
            own = (points.take(responses_of(points, fit.data.variables) == k) for k in count())
            pairs = zip(fit.data.responses, own, strict=False)
            found[kind] = {name: rmse(fit.solution, part) for name, part in pairs if len(part)}
    return found


def as_dict(fit: Fit, extras: Extras) -> dict[str, Any]:
    parameters = {name: _entry(estimate) for name, estimate in fit.params.items()}
    for method, intervals in extras.intervals.items():
        for name in intervals.keys() & parameters.keys():
            parameters[name][method] = [_finite(end) for end in intervals[name]]
    measures = ("rss", "rmse", "test_rmse", "reduced_chi2", "r_squared", "aic", "bic")
    validation = {"folds": extras.folds, "rmse": _finite(extras.validation_rmse)}
    own = by_response(fit)
    return {
        "model": fit.model,
        "converged": fit.converged,
        "parameters": parameters,
        "peaks": [{"shape": p.shape} | {n: _entry(getattr(p, n)) for n in PEAK_VALUES} for p in fit.peaks],
        "derived": {name: _entry(estimate) for name, estimate in {**fit.derived, **extras.derived}.items()},
        **{name: _finite(getattr(fit, name)) for name in measures},
        "groups": list(fit.data.groups),
        "responses": {
            name: {key: _finite(own.get(kind, {}).get(name)) for key, kind in RESPONSE_ERRORS.items()}
            for name in (own.get("RMSE") or ())
        },
        "cross_validation": validation if extras.folds else None,
        "n_train": fit.n_train,
        "n_test": fit.n_test,
        "n_dropped": int(fit.data.dropped),
        "n_outliers": None if fit.outliers is None else int(np.count_nonzero(fit.outliers)),
        "solver": fit.solution.solver,
        "loss": fit.solution.problem.loss.name,
        "iterations": len(fit.history),
        "ranking": [
            {"model": with_left_side(fit.data.left_side, rival.model), "behind": _finite(rival.behind)}
            for rival in fit.ranking
        ],
        "warnings": list(fit.warnings),
        "notes": list(fit.notes),
    }


def _parameter_columns(fit: Fit, extras: Extras) -> dict[str, Any]:
    estimates = {**fit.params, **fit.derived, **extras.derived}
    columns: dict[str, Any] = {"name": list(estimates)}
    columns["value"] = [estimate.value for estimate in estimates.values()]
    columns["stderr"] = [estimate.stderr for estimate in estimates.values()]
    columns["low"], columns["high"] = np.array([estimate.interval for estimate in estimates.values()]).T
    for method, found in extras.intervals.items():
        ends = np.array([found.get(name, (math.nan, math.nan)) for name in estimates]).T
        columns[f"{method}_low"], columns[f"{method}_high"] = ends
    return columns | {"derived": [name not in fit.params for name in estimates]}


def _peak_columns(fit: Fit, _: Extras) -> dict[str, Any]:
    columns: dict[str, Any] = {
        "peak": np.arange(1, len(fit.peaks) + 1),
        "shape": [p.shape for p in fit.peaks],
    }
    for name in PEAK_VALUES:
        estimates = (getattr(peak, name) for peak in fit.peaks)
        table = np.array([(e.value, e.stderr, *e.interval) for e in estimates]).reshape(-1, 4)
        columns |= zip((name, f"{name}_stderr", f"{name}_low", f"{name}_high"), table.T, strict=True)
    return columns


def _point_columns(fit: Fit, _: Extras) -> dict[str, Any]:
    points = fit.data.points
    fitted = fit.solution.problem.on(points).predict(fit.solution.theta)
    held_out = np.zeros(len(points), bool) if fit.is_test is None else fit.is_test.copy()
    columns = {
        fit.data.left_side or "y": points.y.copy(),
        "fit": fitted,
        "residual": points.y - fitted,
        "test": held_out,
    }
    if fit.outliers is not None:
        columns["outlier"] = np.zeros(len(points), bool)
        columns["outlier"][~held_out] = fit.outliers
    places: dict[str, Any] = dict(zip(fit.data.variables, points.x.copy(), strict=True))
    for name, labels in {RESPONSE: fit.data.responses, GROUP: fit.data.groups}.items():
        if name in places:
            places[name.strip("<>")] = np.array(list(labels))[places.pop(name).astype(int)].tolist()
    return {f"{name}_" if name in columns else name: values for name, values in places.items()} | columns


def _component_columns(fit: Fit, extras: Extras) -> dict[str, Any]:
    columns = _point_columns(fit, extras)
    parts = fit.curve.model.parts(fit.curve.named(fit.solution.theta), fit.data.points.x)
    if len(parts) == 1:  # It is the fit.
        return columns
    return columns | {f"{name}_" if name in columns else name: values for name, values in parts.items()}


_FRAMES = {
    "parameters": _parameter_columns,
    "peaks": _peak_columns,
    "points": _point_columns,
    "components": _component_columns,
}


def as_frame(fit: Fit, extras: Extras, table: str, library: str | None) -> Any:
    if table not in _FRAMES:
        raise unknown("table", table, _FRAMES)
    if library not in (None, "pandas", "polars"):
        raise unknown("library", library, ["pandas", "polars"])
    columns = _FRAMES[table](fit, extras)
    if library != "polars" and find_spec("pandas"):
        import pandas

        frame = pandas.DataFrame(columns)
        return frame.set_index(next(iter(columns))) if table in ("parameters", "peaks") else frame
    if library == "pandas":
        raise InputError("pandas is not installed. Install it, or ask for library='polars'.")
    import polars

    return polars.DataFrame(columns)


def step_name(fit: Fit) -> str:
    return "iteration" if fit.solution.solver == "lm" else "epoch"


def write_history(fit: Fit, path: FilePath) -> None:
    """A row for each epoch: its number, the mean loss and the free parameters."""
    table = np.column_stack([fit.history, *fit.path.values()])
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([step_name(fit), "loss", *fit.path])
        writer.writerows([epoch, *row.tolist()] for epoch, row in enumerate(table, 1))
