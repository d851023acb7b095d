"""What a plot of a fit shows. Matplotlib and the page's Plotly only draw it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gradfit.data.points import GROUP, RESPONSE, Points
from gradfit.errors import InputError
from gradfit.inference.fit import Fit
from gradfit.report import style
from gradfit.report.curves import Curves, curves_of, diagonal
from gradfit.report.sampling import thinned
from gradfit.report.traces import Trace, traces_of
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
    sigma_x: np.ndarray | None = None


class Panel(NamedTuple):
    axis: Axis
    dots: list[Dots]


class PlotData(NamedTuple):
    title: str
    across: Axis
    main: Panel
    residuals: Panel
    curves: list[Curves]  # One for each group.
    in_range: int  # The number of points in range, which may be more than are drawn.
    is_plane: bool = False  # Whether both axes are y's, as in a Nyquist plot. Then no residuals are drawn.


@dataclass
class _Marks:
    name: str
    colour: str
    x: np.ndarray
    y: np.ndarray
    fitted: np.ndarray
    residuals: np.ndarray
    weights: np.ndarray | None
    ratios: np.ndarray | None = None  # The sigma of x over that of y.

    def take(self, rows: np.ndarray) -> "_Marks":
        weights, ratios = (None if own is None else own[rows] for own in (self.weights, self.ratios))
        columns = (self.x[rows], self.y[rows], self.fitted[rows], self.residuals[rows])
        return _Marks(self.name, self.colour, *columns, weights, ratios)


def scenes_of(fit: Fit, view: View, detail: Detail) -> list[PlotData]:
    """One for each response."""
    view.check_bands(fit.data)
    traces = traces_of(fit.data)
    return [_scene(fit, view, detail, traces, response) for response in range(len(fit.data.responses) or 1)]


@np.errstate(all="ignore")
def _scene(fit: Fit, view: View, detail: Detail, traces: list[Trace] | None, response: int) -> PlotData:
    traces = traces and [trace for trace in traces if trace.response == response]
    everything, loss = _marks(fit, traces, response), fit.solution.problem.loss
    across, groups = _across(fit, view, everything, None if traces else f"fitted {_y_label(fit, response)}")
    count = sum(group.x.size for group in groups)
    log_y = across.log and _scales(fit) if view.log_y is None else view.log_y
    up = Axis.around(
        _chosen(view.y_label, _y_label(fit, response)), [g.y for g in groups or everything], log_y
    )
    left_out = _left_out(fit, across, response) if traces else []
    # The curve is also drawn through its values at the data, so that no peak falls between two steps.
    landmarks = [g.x[thinned(g.x, g.fitted, across, up, (1200, 100))] for g in groups]
    marks = np.unique(np.concatenate([[], *landmarks]))
    curves = [curves_of(fit, own, across, up, view.bands, marks) for own in traces or ()] or [
        diagonal(across, up)
    ]
    has_sigma = fit.train.weights is not None and not (fit.relative_sigma or loss.derives_weights)
    barred = count <= MOST_ERROR_BARS and has_sigma
    bars = [g.y + side / g.weights for g in groups if barred and g.weights is not None for side in (-1, 1)]
    up = _widened(up, [own.bulk for own in curves], reach=np.inf)
    up = _widened(up, [*(values for own in curves for values in own.extremes), *bars], reach=1)
    up = _widened(up, [group.y for group in left_out], reach=_reach_for_left_out(fit))
    below = Axis.around(
        loss.residual_label(fit.data.points), [np.zeros(1), *(group.residuals for group in groups)], False
    )
    below.margins = (0.1, 0.1)
    signs = {part.apex.sign for part in curves[0].parts if part.apex}  # Peaks' numbers need room.
    up.margins = (0.09 if -1 in signs else 0.04, 0.09 if 1 in signs else 0.04)

    def dots(group: _Marks, y: np.ndarray, axis: Axis, barred: bool) -> Dots:
        rows = slice(None) if y.size <= detail.whole else thinned(group.x, y, across, axis, detail.cells)
        sigma = 1 / group.weights if barred and group.weights is not None else None
        bars = sigma, None if sigma is None or group.ratios is None else sigma * group.ratios
        return Dots(group.name, group.colour, across.place(group.x[rows]), axis.place(y[rows]), *bars)

    return PlotData(
        _chosen(view.title, heading(fit)),
        across,
        Panel(
            up, [*(dots(g, g.y, up, barred) for g in groups), *(dots(g, g.y, up, False) for g in left_out)]
        ),
        Panel(below, [dots(group, group.residuals, below, False) for group in groups]),
        [own.above(min(up.limits) / 10) for own in curves] if up.log else curves,
        count,
    )


def heading(fit: Fit) -> str:
    return fit.model + ("" if fit.converged else " (did not converge)")


def _chosen(text: str | None, default: str) -> str:
    return default if text is None else str(text)


def _marks(fit: Fit, traces: list[Trace] | None, response: int) -> list[_Marks]:
    """The points of one response, by colour."""
    every = _marks_of(fit, fit.train, "training points" if fit.n_test else "data", style.TRAINING, traces)
    own, far = _is_of(fit, fit.train, response), fit.outliers
    near = own if far is None else own & ~far
    found = [
        replace(every.take(rows[near[rows]]), name=name, colour=colour)
        for name, colour, rows in _by_colour(fit, traces)
    ] or [every if near.all() else every.take(near)]
    if fit.test is not None:
        test = _marks_of(fit, fit.test, "test points", style.TEST, traces)
        found.append(test.take(_is_of(fit, fit.test, response)))
    if far is not None:
        found.append(replace(every.take(own & far), name="outliers", colour=style.OUTLIER))
    return found


def _by_colour(fit: Fit, traces: list[Trace] | None) -> Iterator[tuple[str, str, np.ndarray]]:
    """Where there are several curves: a name, a colour, and the training points' rows that have them."""
    x, groups = fit.train.x, fit.data.groups
    if groups:
        numbers = x[fit.data.variables.index(GROUP)]
        order = np.argsort(numbers, kind="stable")
        each = np.split(order, numbers[order].searchsorted(range(1, len(groups))))
        yield from zip(groups, style.group_colours(len(groups)), each, strict=True)
    elif traces and len(traces) > 1:
        for trace in traces:
            yield trace.name, trace.colour, np.flatnonzero((trace.constants == x[1:].T).all(axis=1))


def _is_of(fit: Fit, points: Points, response: int) -> np.ndarray:
    if RESPONSE not in fit.data.variables:
        return np.ones(len(points), bool)
    return points.x[fit.data.variables.index(RESPONSE)] == response


def _marks_of(fit: Fit, points: Points, name: str, colour: str, traces: list[Trace] | None) -> _Marks:
    """Where there is no curve to draw, the fitted value takes the place of x."""
    problem = fit.solution.problem.on(points)
    fitted = problem.predict(fit.solution.theta)
    # Weights that only balance the responses are not shown.
    stated = points if fit.data.points.weights is not None else replace(points, weights=None)
    residuals = problem.loss.pearson(stated, fitted, problem.scale)
    if (ratios := getattr(points, "ratios", None)) is not None:
        residuals = problem.residuals(fit.solution.theta)
    x = points.x[0] if traces else fitted
    return _Marks(name, colour, x, points.y, fitted, residuals, stated.weights, ratios)


def _left_out(fit: Fit, across: Axis, response: int) -> list[_Marks]:
    """The points between the windows. They have no residuals."""
    if (points := fit.data.left_out) is None:
        return []
    group = _Marks("left out", style.LEFT_OUT, points.x[0], points.y, points.y, points.y, None)
    shown = (group.x >= across.low) & (group.x <= across.high) & _is_of(fit, points, response)
    return [group.take(shown)] if shown.any() else []


def _reach_for_left_out(fit: Fit) -> float:
    """A peak between two windows of background is the subject. A spike beside fitted peaks is a nuisance."""
    background = set(fit.curve.model.kinds) <= {"constant", "line", "poly", "spline"}
    return np.inf if background and fit.curve.model.terms else 0.1


def _y_label(fit: Fit, response: int) -> str:
    label, left_side = [*fit.data.responses.values(), fit.data.unit_label("y")][response], fit.data.left_side
    return re.sub(r"\by\b", lambda _: label, left_side) if left_side else label


def _across(fit: Fit, view: View, groups: list[_Marks], label: str | None) -> tuple[Axis, list[_Marks]]:
    """The horizontal axis, and the points on it. It has a `label` where it is not x."""
    (first, last), single = view.range, label is None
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
        log = (
            single
            and bool(groups)
            and not (ends < 0).any()
            and _suits_log(fit, np.concatenate([g.x for g in groups]))
        )
    axis = Axis.around(
        _chosen(view.x_label, label or fit.data.unit_label("x")), [ends, *(group.x for group in groups)], log
    )
    margins = (0.0, 0.0) if ends.size == 2 and not axis.floor else (0.03, 0.03)
    return replace(axis, descending=descending, margins=margins), groups


def _suits_log(fit: Fit, x: np.ndarray) -> bool:
    doses = fit.solution.problem.loss.takes_trials or any(
        kind.startswith("dose_response") for kind in fit.curve.model.kinds
    )
    # Six doses that double each time span a factor of 32.
    return is_geometric(x) or (doses and x.min() >= 0 and x.max() >= 30 * x[x > 0].min(initial=np.inf))


def _scales(fit: Fit) -> bool:
    """Whether it is a power law over three decades, of which a linear axis would show only the top."""
    is_power_law = fit.curve.model.kinds == ["power_law"]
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
