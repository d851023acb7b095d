"""The lines of a plot: the fitted curve, its components and its bands."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gradfit.inference.fit import Fit
from gradfit.models.functions import compute
from gradfit.models.grouped import GroupedModel
from gradfit.models.model import Component
from gradfit.report.sampling import VISIBLE, traced
from gradfit.report.style import CURVE, MOST_NUMBERED_PEAKS
from gradfit.report.traces import Trace
from gradfit.report.view import Axis

# Where a peak is sampled, in widths from its apex: finely at the top, and out into the tails.
ACROSS_A_PEAK = np.sinh(np.linspace(-2.5, 2.5, 41)) / 2


class Apex(NamedTuple):
    number: str
    x: float
    y: float  # Of the whole curve, which a peak's number should clear.
    sign: int


class Part(NamedTuple):
    """A component, standing on the background, over the stretch where it shows."""

    label: str
    x: np.ndarray
    y: np.ndarray
    base: np.ndarray
    is_peak: bool
    apex: Apex | None


@dataclass
class Curves:
    x: np.ndarray  # As placed on the axis. NaN is a break.
    y: np.ndarray
    name: str = "fit"
    colour: str = CURVE
    background: np.ndarray | None = None
    parts: list[Part] = field(default_factory=list)
    bands: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @property
    def bulk(self) -> np.ndarray:
        """The values between which the curve stays for most of its way, whatever it does at a pole."""
        known = np.isfinite(self.x) & np.isfinite(self.y)
        x, y = self.x[known], self.y[known]
        return np.quantile(np.interp(np.linspace(x[0], x[-1], 200), x, y), [0.05, 0.95]) if x.size else y

    @property
    def extremes(self) -> list[np.ndarray]:
        """The values that the vertical axis should take in."""
        parts = [part.base if part.is_peak else part.y for part in self.parts]
        return [self.y, *parts, *(end for band in self.bands.values() for end in band)]

    def above(self, least: float) -> "Curves":
        """For a logarithmic axis, on which a line to zero should leave the picture by its lower edge."""
        return Curves(
            self.x,
            np.maximum(self.y, least),
            self.name,
            self.colour,
            None if self.background is None else np.maximum(self.background, least),
            [p._replace(y=np.maximum(p.y, least), base=np.maximum(p.base, least)) for p in self.parts],
            {k: (np.maximum(low, least), np.maximum(high, least)) for k, (low, high) in self.bands.items()},
        )


def diagonal(across: Axis, up: Axis) -> Curves:
    x, _ = traced(lambda x: x, across, up, np.empty(0))
    return Curves(x, x, "perfect agreement")


def curves_of(
    fit: Fit, trace: Trace, across: Axis, up: Axis, bands: tuple[str, ...], landmarks: np.ndarray
) -> Curves:
    x, y = _curve(fit, trace, across, up, landmarks)
    places = dict(zip(fit.data.variables, trace.at(x), strict=True))
    ends = {kind: Fit.band(fit, places, kind) for kind in bands}
    curves = Curves(across.place(x), y, trace.name, trace.colour, bands=ends)
    if across.floor and x[0] == x[1] == 0:
        curves.x[:2] = min(across.limits), np.sqrt(across.floor) * np.sqrt(across.gap[0])
    if not trace.constants.size:
        _add_components(fit, curves, x, across, up)
    return curves


def _curve(
    fit: Fit, trace: Trace, across: Axis, up: Axis, landmarks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # In a formula, any parameter may be the place of a narrow feature. Those of other groups are not.
    model, arguments = fit.curve.model, fit.curve.arguments(fit.solution.theta)
    if isinstance(model, GroupedModel):
        arguments = arguments[model.places(model.inner.parameters)[model.numbers[trace.name]]]
    values = dict(zip(model.of_one_group.parameters, arguments, strict=True))
    roles = (peak.names for peak in model.of_one_group.peaks)
    around_peaks = [values[own["center"]] + values[own["fwhm"]] * ACROSS_A_PEAK for own in roles]
    try:
        x, y = traced(
            _predictor(fit, trace),
            across,
            up,
            np.concatenate([landmarks, list(values.values()), *around_peaks]),
        )
    except Exception:  # A function may need the data's own x, as a convolution does, and object in any way.
        if fit.solution.problem.evaluator.is_pointwise:
            raise
        points = fit.data.points
        grid = points.source[0] if points.source else points.x
        grid = grid[:, (trace.constants == grid[1:].T).all(axis=1)]
        order = np.argsort(grid[0])
        return grid[0, order], _predictor(fit, trace)(grid[0])[order]
    if across.floor and across.floor_label == "0":
        # Twice, since the value at zero is drawn as a short level.
        zeros = np.array([0, 0, np.nan])
        return np.append(zeros, x), np.append(zeros + _predictor(fit, trace)(np.zeros(1)), y)
    return x, y


def _predictor(fit: Fit, trace: Trace) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: fit.curve.predict(fit.solution.theta, trace.at(x))


def _split(fit: Fit) -> tuple[list[Component], list[Component]]:
    """The components to draw, and those that make up the background."""
    model = fit.curve.model
    shown = list(model.peaks) or [part for part in model.components if part.node.varies]
    # The terms of a polynomial, or a lone term beside a constant, say nothing by themselves.
    written_out = fit.curve.layout.is_linear and all(part.kind == "formula" for part in model.components)
    if len(model.components) < 2 or (not model.peaks and (len(shown) < 2 or written_out)):
        return [], []
    drawn = {id(part) for part in shown}
    return shown, [part for part in model.components if id(part) not in drawn]


def _add_components(fit: Fit, curves: Curves, x: np.ndarray, across: Axis, up: Axis) -> None:
    shown, background = _split(fit)
    values = fit.curve.named(fit.solution.theta)

    def total(parts: list[Component], at: np.ndarray) -> np.ndarray:
        leaves = values | {fit.data.variables[0]: at}
        return sum((compute(part.node, leaves) for part in parts), 0 * at)

    base = total(background, x)
    curves.background = base if background else None
    for part in shown:
        own, apex = total([part], x), None
        size = np.abs(own)
        rows = np.flatnonzero(size > (0 if up.log else VISIBLE * (up.high - up.low) / 2))
        if not rows.size:
            continue
        if fit.curve.model.peaks:
            center = values[part.names["center"]]
            if across.low <= center <= across.high and len(shown) <= MOST_NUMBERED_PEAKS:
                top = float(np.interp(center, x[np.isfinite(x)], curves.y[np.isfinite(x)]))
                apex = Apex(part.number, center, top, 1 if values[part.names["height"]] > 0 else -1)
        span = slice(max(rows[0] - 1, 0), rows[-1] + 2)
        curves.parts.append(
            Part(
                part.label, curves.x[span], (own + base)[span], base[span], bool(fit.curve.model.peaks), apex
            )
        )
