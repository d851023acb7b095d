"""What a plot of a fit shows. Matplotlib and the page's Plotly only draw it."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gradfit.data.columns import Clock
from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.inference.fit import Fit
from gradfit.report import style
from gradfit.report.curves import Curves, curves_of
from gradfit.report.sampling import thinned
from gradfit.report.view import Axis, View, extent, is_geometric

MOST_ERROR_BARS = 300


class Detail(NamedTuple):
    whole: int  # So many points are all drawn.
    cells: tuple[int, int]  # Of more, one is drawn in each cell of this grid.


class Dots(NamedTuple):
    name: str
    colour: str
    x: np.ndarray
    y: np.ndarray
    sigma: np.ndarray | None = None


class Panel(NamedTuple):
    axis: Axis
    dots: list[Dots]


class PlotData(NamedTuple):
    title: str
    across: Axis
    main: Panel
    residuals: Panel
    curves: Curves
    in_range: int  # The number of points in range, which may be more than are drawn.


@dataclass
class _Group:
    name: str
    colour: str
    x: np.ndarray
    y: np.ndarray
    fitted: np.ndarray
    residuals: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> "_Group":
        weights = None if self.weights is None else self.weights[rows]
        columns = (self.x[rows], self.y[rows], self.fitted[rows], self.residuals[rows])
        return _Group(self.name, self.colour, *columns, weights)


@np.errstate(all="ignore")
def scene_of(fit: Fit, view: View, detail: Detail) -> PlotData:
    everything, loss = _groups(fit), fit.solution.problem.loss
    across, groups = _across(fit, view, everything)
    count = sum(group.x.size for group in groups)
    log_y = across.log and _scales(fit) if view.log_y is None else view.log_y
    up = Axis.around(_chosen(view.y_label, _y_label(fit)), [g.y for g in groups or everything], log_y)
    left_out = _left_out(fit, across)
    # The curve is also drawn through its values at the data, so that no peak falls between two steps.
    landmarks = [g.x[thinned(g.x, g.fitted, across, up, (1200, 100))] for g in groups]
    curves = curves_of(fit, across, up, view.bands, np.concatenate([[], *landmarks]))
    barred = count <= MOST_ERROR_BARS and fit.train.weights is not None and not fit.relative_sigma
    bars = [g.y + side / g.weights for g in groups if barred and g.weights is not None for side in (-1, 1)]
    up = _widened(up, [curves.bulk], reach=np.inf)
    up = _widened(up, [*curves.extremes, *bars], reach=1)
    up = _widened(up, [group.y for group in left_out], reach=_reach_for_left_out(fit))
    below = Axis.around(
        loss.residual_label(fit.train), [np.zeros(1), *(group.residuals for group in groups)], False
    )
    below.margins = (0.1, 0.1)
    signs = {part.apex.sign for part in curves.parts if part.apex}  # Peaks' numbers need room.
    up.margins = (0.09 if -1 in signs else 0.04, 0.09 if 1 in signs else 0.04)

    def dots(group: _Group, y: np.ndarray, axis: Axis, barred: bool) -> Dots:
        rows = slice(None) if y.size <= detail.whole else thinned(group.x, y, across, axis, detail.cells)
        sigma = 1 / group.weights if barred and group.weights is not None else None
        return Dots(group.name, group.colour, across.place(group.x[rows]), axis.place(y[rows]), sigma)

    return PlotData(
        _chosen(view.title, heading(fit)),
        across,
        Panel(
            up, [*(dots(g, g.y, up, barred) for g in groups), *(dots(g, g.y, up, False) for g in left_out)]
        ),
        Panel(below, [dots(group, group.residuals, below, False) for group in groups]),
        curves.above(min(up.limits) / 10) if up.log else curves,
        count,
    )


def heading(fit: Fit) -> str:
    return fit.model + ("" if fit.converged else " (did not converge)")


def _chosen(text: str | None, default: str) -> str:
    return default if text is None else str(text)


def _groups(fit: Fit) -> list[_Group]:
    train = _group(fit, fit.train, "training points" if fit.n_test else "data", style.TRAINING)
    test = [] if fit.test is None else [_group(fit, fit.test, "test points", style.TEST)]
    if (far := fit.outliers) is None or not far.any():
        return [train, *test]
    return [train.take(~far), *test, replace(train.take(far), name="outliers", colour=style.OUTLIER)]


def _group(fit: Fit, points: Points, name: str, colour: str) -> _Group:
    """With several variables there is no curve to draw, so the fitted value takes the place of x."""
    problem = fit.solution.problem.on(points)
    fitted = problem.predict(fit.solution.theta)
    residuals = points.weigh(points.y - fitted) / np.sqrt(problem.loss.variance(fitted, problem.scale))
    x = points.x[0] if len(points.x) == 1 else fitted
    return _Group(name, colour, x, points.y, fitted, residuals, points.weights)


def _left_out(fit: Fit, across: Axis) -> list[_Group]:
    """The points between the windows. They have no residuals."""
    if (points := fit.data.left_out) is None or len(points.x) > 1:
        return []
    group = _Group("left out", style.LEFT_OUT, points.x[0], points.y, points.y, points.y, None)
    shown = (group.x >= across.low) & (group.x <= across.high)
    return [group.take(shown)] if shown.any() else []


def _reach_for_left_out(fit: Fit) -> float:
    """A peak between two windows of background is the subject. A spike beside fitted peaks is a nuisance."""
    background = {part.kind for part in fit.curve.model.components} <= {"constant", "line", "poly", "spline"}
    return np.inf if background and fit.curve.model.terms else 0.1


def _with_unit(label: str, clock: Clock | None) -> str:
    """Unless the label, as a file's header, holds it already."""
    is_shown = clock is None or not clock.unit or (clock.origin is None and label.endswith((")", "]")))
    return label if is_shown else f"{label} ({clock})"


def _y_label(fit: Fit) -> str:
    label, left_side = _with_unit(fit.data.y_label, fit.data.clocks.get("y")), fit.data.left_side
    return re.sub(r"\by\b", lambda _: label, left_side) if left_side else label


def _across(fit: Fit, view: View, groups: list[_Group]) -> tuple[Axis, list[_Group]]:
    """The horizontal axis, and the points on it."""
    data, (first, last) = fit.data, view.range
    single = len(data.variables) == 1
    label = (
        _with_unit(data.x_label, data.clocks.get(data.variables[0])) if single else f"fitted {_y_label(fit)}"
    )
    ends = np.array([end for end in view.range if end is not None])
    descending = bool(ends.size == 2 and ends[0] > ends[1])
    if ends.size:
        low, high = sorted([-np.inf if first is None else first, np.inf if last is None else last])
        groups = [group.take((group.x >= low) & (group.x <= high)) for group in groups]
    groups = [group for group in groups if group.x.size]
    if ends.size == 1 and not groups:
        raise InputError("The plot's range holds no points. Give both of its ends.")
    log = view.log_x
    if log is None:
        log = single and bool(groups) and not (ends < 0).any() and _suits_log(fit, groups[0].x)
    axis = Axis.around(_chosen(view.x_label, label), [ends, *(group.x for group in groups)], log)
    margins = (0.0, 0.0) if ends.size == 2 and not axis.floor else (0.03, 0.03)
    return replace(axis, descending=descending, margins=margins), groups


def _suits_log(fit: Fit, x: np.ndarray) -> bool:
    doses = any(part.kind == "dose_response" for part in fit.curve.model.components)
    return is_geometric(x) or (doses and x.min() >= 0 and x.max() >= 100 * x[x > 0].min(initial=np.inf))


def _scales(fit: Fit) -> bool:
    """Whether it is a power law over three decades, of which a linear axis would show only the top."""
    is_power_law = [part.kind for part in fit.curve.model.components] == ["power_law"]
    return is_power_law and 0 < 1000 * fit.train.y.min() < fit.train.y.max()


def _widened(axis: Axis, values: list[np.ndarray], reach: float) -> Axis:
    """To take in these values, but by at most `reach` times its length: a pole must not flatten the data."""
    low, high = axis.even(np.array([axis.low, axis.high]))
    least, most = extent([np.array([low, high]), *(axis.even(part) for part in values)])
    room = reach * (high - low) if high > low else np.inf
    # On a logarithmic axis a tail falls without end.
    least = low if axis.floor else max(least, low - (0.3 if axis.log else room))
    ends = np.array([least, min(most, high + room)])
    low, high = 10**ends if axis.log else ends
    return replace(axis, low=float(low), high=float(high))
