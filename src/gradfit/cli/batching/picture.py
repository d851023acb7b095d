"""The overview of a batch from files: which kind suits it, and what goes in it."""

import re

import numpy as np
from matplotlib.figure import Figure

from gradfit.batch.curves import Curves
from gradfit.batch.fits import Fits
from gradfit.batch.stacking import evenly
from gradfit.cli.batching.columns import Gathered
from gradfit.data.stack import Stack
from gradfit.problem.stack import StackedProblem
from gradfit.report.overview import MOST_PANELS, Grid, Panel, parameter_plots, small_multiples
from gradfit.report.view import is_geometric

FEW_PANELS = 24  # So few curves say more as panels, even where they form a grid.
DRAWN_POINTS, MOST_FOLLOWED = 300, 2000  # A curve is drawn at even steps, and at the data's x for detail.
SPARSEST_GRID = 4  # Cells for each curve. An emptier map is no map.
_WELL = re.compile(r"([A-Za-z]{1,2})0*(\d{1,3})")


def overview(
    fits: Fits, found: Gathered, warnings: list[str], curves: Curves, problem: StackedProblem, kind: str
) -> Figure:
    grid, count = _grid(found.labels), len(found.curves)
    if kind == "parameters" or (kind == "auto" and count > (FEW_PANELS if grid else MOST_PANELS)):
        shown = {
            name: np.where(fits.converged & ~fits.undetermined[name], fits.values[name], np.nan)
            for name in problem.curve.free
            if name not in problem.shared
        }
        return parameter_plots(shown | {"rss": fits.rss}, grid, fits.model)
    rows = evenly(count, MOST_PANELS)
    zero = _place_of_zero(points := curves.stack(rows))
    with np.errstate(all="ignore"):
        shown_problem = problem.on(points)
        panels = [
            Panel(found.curves[row].name, *_drawn(fits, shown_problem, k, zero), warnings[row])
            for k, row in enumerate(rows)
        ]
    x_label, y_label = found.axis_labels
    x_label += f", with 0 drawn at {zero:.2g}" if zero else ""
    if problem.curve.model.is_complex:
        x_label, y_label = f"Re {y_label}", f"−Im {y_label}"
    elif len(curves.x) > 1:
        x_label = "fitted value"
    elif curves.clocks:
        x_label += f" ({next(iter(curves.clocks.values()))})"
    title = fits.model + f" ({len(rows)} of {count:,} curves)" * (len(rows) < count)
    return small_multiples(panels, (x_label, y_label), title)


def _place_of_zero(points: Stack) -> float:
    """Two dilutions below the least dose, where a zero dose would otherwise forbid a logarithmic axis."""
    x = np.broadcast_to(points.x[:, 0], points.y.shape)[np.broadcast_to(points.present, points.y.shape)]
    if points.x.shape[1] > 1 or x.all() or not is_geometric(x):
        return 0.0
    doses = np.unique(x)[1:]
    return float(doses[0] * (doses[0] / doses[-1]) ** (2 / (doses.size - 1)))


def _drawn(
    fits: Fits, stack: StackedProblem, k: int, zero: float
) -> tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray] | None]:
    """The points and the curve or, for several variables, the data against the fit."""
    if not stack.points.has(1)[k]:
        return (np.empty(0), np.empty(0)), None
    problem, row = stack.row(k), stack.points.rows[k]
    x, y = np.where(problem.points.x == 0, zero, problem.points.x), problem.points.y
    is_complex = problem.curve.model.is_complex
    points = (y[x[-1] == 0], -y[x[-1] != 0]) if is_complex else (x[0], y)
    if np.isnan(fits.rss[row]):
        return points, None
    theta = problem.curve.from_user({name: values[row] for name, values in fits.values.items()})
    if len(x) > 1 + is_complex:
        modelled = problem.predict(theta)
        return (modelled, y), (np.sort(modelled), np.sort(modelled))
    spaced = np.geomspace if x[0].min() > 0 and is_geometric(x[0]) else np.linspace
    fine = np.union1d(spaced(x[0].min(), x[0].max(), DRAWN_POINTS), x[0, :: y.size // MOST_FOLLOWED + 1])
    if is_complex:
        real, imaginary = (problem.curve.predict(theta, np.array([fine, 0 * fine + k])) for k in (0, 1))
        return points, (real, -imaginary)
    return points, (fine, problem.curve.predict(theta, fine[None]))


def _grid(labels: dict[str, list[str]]) -> Grid | None:
    """Wells named like B7, or two labels that together place each curve."""
    varying = {name: texts for name, texts in labels.items() if len(set(texts)) > 1}
    if len(varying) == 1:
        wells = [_WELL.fullmatch(text) for text in next(iter(varying.values()))]
        if not all(wells):
            return None
        varying = {
            name: [well[k].upper() for well in wells if well] for k, name in ((1, "row"), (2, "column"))
        }
    if len(varying) != 2:
        return None
    names = list(varying)[:: -1 if next(iter(varying)).casefold().startswith(("x", "col")) else 1]
    levels = [sorted(set(varying[name]), key=_natural) for name in names]
    places = [{text: k for k, text in enumerate(own)} for own in levels]
    rows, columns = (
        np.array([own[text] for text in varying[n]]) for n, own in zip(names, places, strict=True)
    )
    if min(map(len, levels)) < 2 or len(levels[0]) * len(levels[1]) > SPARSEST_GRID * rows.size:
        return None
    upwards = names[0].casefold().startswith("y")
    return Grid((names[0], names[1]), (levels[0], levels[1]), (rows, columns), not upwards)


def _natural(text: str) -> tuple[float, int, str]:
    try:
        return float(text), 0, ""
    except ValueError:
        return np.inf, len(text), text
