"""A table of samples and their x, and its place in a plot."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.assays.inversion import OK, as_fitted, unknowns
from gradfit.assays.levels import limits
from gradfit.assays.standard_curve import StandardCurve
from gradfit.inference.fit import Fit
from gradfit.io.output import FilePath
from gradfit.report import style

if TYPE_CHECKING:
    from gradfit.result import Result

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


def draw(fit: "Result", rows: list[Row], path: FilePath) -> None:
    """Each sample's interval as a level bar through the curve."""
    from gradfit.report.figures import literal, save_figure

    found = [row for row in rows if np.isfinite(row["x"])]
    x, y, low, high = (np.array([row[key] for row in found]) for key in ("x", "y", "low", "high"))
    first, last = fit.train.extent
    is_beyond = max(x, default=last) > last
    figure = fit.plot(
        band="prediction", range=(None, max(x) + ROOM * (max(x) - first)) if is_beyond else None
    )
    (axes := figure.axes[0]).autoscale(False)
    axes.hlines(
        y, *np.array([low, high]).clip(*sorted(axes.get_xlim())), color=style.TEST, linewidth=1.2, zorder=5
    )
    axes.plot(x, y, "D", color=style.TEST, markersize=4, zorder=5)
    for row in found if len(found) <= MOST_LABELLED else ():
        label = literal(row.get("sample") or next(iter(row.values())), 20)
        axes.annotate(
            xy=(row["x"], row["y"]), xytext=(-4, 4), textcoords="offset points", ha="right", **label
        )
    save_figure(figure, path)
