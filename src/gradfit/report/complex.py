"""Complex data as a Nyquist plot and a Bode plot, made from the scenes of its two parts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradfit.inference.fit import Fit
from gradfit.report.curves import Curves
from gradfit.report.scene import Detail, Dots, Panel, PlotData, scenes_of
from gradfit.report.traces import traces_of
from gradfit.report.view import Axis, View

Line = tuple[str, str, np.ndarray, np.ndarray]  # A name, a colour, x and the complex values.


@np.errstate(all="ignore")
def pictures_of(fit: Fit, view: View, detail: Detail) -> list[PlotData]:
    """`scenes_of`, but for complex data. A band belongs to each part, so with one the parts are shown."""
    scenes, traces = scenes_of(fit, view, detail), traces_of(fit.data)
    if not (fit.data.is_complex and traces and scenes[0].in_range):
        return scenes
    (real, imaginary), label, theta = scenes, view.y_label or fit.data.unit_label("y"), fit.solution.theta
    x, (first, second) = fit.data.points.x[:, : len(fit.data.points) // 2], fit.data.points.y.reshape(2, -1)
    dots, lines, half = list[Line](), list[Line](), [[t for t in traces if t.response == k] for k in (0, 1)]
    is_shown = (x[0] >= real.across.low) & (x[0] <= real.across.high)
    for one, other, *curves in zip(*half, real.curves, imaginary.curves, strict=True):
        rows = np.flatnonzero((one.constants == x[1:].T).all(axis=1) & is_shown)
        rows = rows[np.argsort(x[0, rows])][:: rows.size // detail.whole + 1]
        name, colour = (one.name, one.colour) if half[0][1:] else real.main.dots[0][:2]
        dots.append((name, colour, x[0, rows], first[rows] + 1j * second[rows]))
        at = np.unique(np.concatenate([own.x[np.isfinite(own.x)] for own in curves]))
        own_real, own_imaginary = (fit.curve.predict(theta, trace.at(at)) for trace in (one, other))
        lines.append((one.name, one.colour, at, own_real + 1j * own_imaginary))

    def scene(
        like: PlotData, across: Axis | str, name: str, log: bool, coordinates: Callable[..., Any]
    ) -> PlotData:
        drawn = [coordinates(at, z, at, z) for *_, at, z in lines]
        marks = [coordinates(*own[2:], *line[2:]) for own, line in zip(dots, lines, strict=True)]
        across = Axis.around(across, [a for a, _ in marks], False) if isinstance(across, str) else across
        up = Axis.around(name, [b for _, b in marks], log)
        points = [
            Dots(*own[:2], across.place(a), up.place(b)) for own, (a, b) in zip(dots, marks, strict=True)
        ]
        curves = [Curves(a, b, *line[:2]) for line, (a, b) in zip(lines, drawn, strict=True)]
        return like._replace(across=across, main=Panel(up, points), curves=curves)

    # An impedance is drawn upside down, so that its arcs stand above the axis.
    sign = -1 if real.across.log and np.median(second) < 0 else 1
    upwards = f"{'−' * (sign < 0)}Im {label}"
    plane = scene(real, f"Re {label}", upwards, False, lambda _, z, *line: (z.real, sign * z.imag))
    longest = max(axis.high - axis.low for axis in (plane.across, plane.main.axis))
    for axis in (plane.across, plane.main.axis):  # A circle must look like one.
        axis.low, axis.high = (axis.low + axis.high - longest) / 2, (axis.low + axis.high + longest) / 2
    if view.bands:
        return [plane._replace(is_plane=True), real, imaginary]
    imaginary.residuals.axis.label = f"Im {real.residuals.axis.label}"
    real.residuals.axis.label = f"Re {real.residuals.axis.label}"
    log = real.across.log if view.log_y is None else view.log_y
    modulus = scene(real, real.across, f"|{label}|", log, lambda at, z, *line: (at, np.abs(z)))
    return [plane._replace(is_plane=True), modulus, scene(imaginary, real.across, "phase (°)", False, _phase)]


def _phase(
    x: np.ndarray, z: np.ndarray, line_x: np.ndarray, line: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """On the turn that the fitted curve is on."""
    near = np.interp(x, line_x, np.unwrap(np.nan_to_num(np.angle(line))))
    return x, np.degrees(near + np.angle(z * np.exp(-1j * near)))
