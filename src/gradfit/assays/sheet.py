"""A table of samples and their x, and its place in a plot."""

from typing import Any

import numpy as np

from gradfit.assays.inversion import OK, as_fitted, unknowns
from gradfit.assays.levels import limits
from gradfit.assays.standard_curve import StandardCurve
from gradfit.inference.fit import Fit
from gradfit.io.output import FilePath
from gradfit.report import style
from gradfit.report.view import View

Row = dict[str, Any]
MOST_LABELLED, ROOM = 24, 0.1  # In the plot: samples, and the share of the axis beyond the last one.


@np.errstate(all="ignore")
def concentrations(fit: Fit, y: Any, labels: dict[str, list[str]], replicates: int, window: Any) -> list[Row]:
    """A row for each sample. Readings with the same labels are its replicates. Missing ones are skipped."""
    readings, samples = as_fitted(fit, y), dict[tuple[Any, ...], int]()
    keys = zip(*labels.values(), strict=True)
    places = np.array([samples.setdefault(key, len(samples)) for key in keys])
    counts = np.bincount(places, ~np.isnan(readings))
    means = np.bincount(places, np.where(np.isnan(readings), 0, readings)) / counts
    rows: list[Row] = [dict(zip(labels, key, strict=False)) for key in samples]
    for group in dict.fromkeys(row.get("group") for row in rows):
        own, curve = (
            [k for k, row in enumerate(rows) if row.get("group") == group],
            StandardCurve(fit, group, window),
        )
        detection, quantification = limits(curve) if curve.standards[0] >= 0 else (-np.inf, -np.inf)
        for k, found in zip(own, unknowns(curve, means[own], counts[own] * replicates), strict=True):
            limit = (
                "detection" if found.value < detection else "quantification" * (found.value < quantification)
            )
            status = f"below the {limit} limit" if limit and found.status == OK else found.status
            rows[k] |= {"replicates": int(counts[k]) * replicates, "y": float(means[k]), "x": found.value}
            rows[k] |= {
                "low": found.interval[0],
                "high": found.interval[1],
                "stderr": found.stderr,
                "status": status,
            }
    return rows


def draw(fit: Fit, rows: list[Row], path: FilePath) -> None:
    """Each sample's interval as a level bar through the curve."""
    from gradfit.report.figures import literal, save_figure
    from gradfit.report.plot import plot

    found, (first, last) = [row for row in rows if np.isfinite(row["x"])], fit.train.extent
    x, y, low, high = ([row[key] for row in found] for key in ("x", "y", "low", "high"))
    ends = (None, max(x) + ROOM * (max(x) - first)) if max(x, default=last) > last else None
    figure = plot(fit, View.checked(ends, band="prediction"), None)
    (axes := figure.axes[0]).autoscale(False)
    left, right = np.clip([low, high], min(axes.get_xlim()), max(axes.get_xlim()))
    axes.hlines(y, left, right, color=style.TEST, linewidth=1.2, zorder=5)
    axes.plot(x, y, "D", color=style.TEST, markersize=4, zorder=5)
    for row in found if len(found) <= MOST_LABELLED else ():
        label = literal(row.get("sample") or next(iter(row.values())), 20)
        axes.annotate(
            xy=(row["x"], row["y"]), xytext=(0, 6), textcoords="offset points", ha="center", **label
        )
    save_figure(figure, path)
