"""The interval of any formula of the parameters, over the rival models too."""

import math
from functools import partial
from typing import Any

import numpy as np

from gradfit.inference.estimate import Estimate, Interval
from gradfit.inference.profile import ends_of
from gradfit.inference.propagation import value_and_stderr, written
from gradfit.inference.uncertainty import PROBE, SLIGHT, Effort, Uncertainty
from gradfit.models.constraints import UNBOUNDED
from gradfit.models.functions import compute
from gradfit.models.graph import Node, substitute
from gradfit.models.parser import parse_formula

PEAK_ROLES = {"center", "height", "fwhm", "area"}  # They mean the same whatever the shape.
WILD = 10.0  # A rival's error that is so many times the fit's, and above its own value, determines nothing.
_SHARES = np.linspace(0, 1, 33)


def estimate(uncertainty: Uncertainty, node: Node, formula: str | None = None) -> Estimate:
    """With its `formula`, the interval is kept, and can allow for rival models."""
    uncertainty, node = uncertainty.about(node)
    value, stderr, _ = tangent = value_and_stderr(uncertainty, node)
    return Estimate(value, float(stderr), partial(interval, uncertainty, formula, node, tangent))


def interval(uncertainty: Uncertainty, formula: str | None, node: Node | None, tangent: Any) -> Interval:
    """Without a node, the formula is the name of a free parameter. `tangent` is the node's first order."""
    if formula in uncertainty.intervals:
        return uncertainty.intervals[formula]
    layout = uncertainty.solution.problem.curve.layout
    if node is None or (node.op == "parameter" and node.value in layout.index):
        found = uncertainty.free.ends[layout.index[node.value if node else str(formula)]]
    else:
        found = _of_formula(uncertainty, node, *tangent)
    if formula:
        found = _over_rivals(uncertainty, formula, found) if uncertainty.rivals else found
        uncertainty.intervals[formula] = found
    return found


@np.errstate(all="ignore")
def _over_rivals(uncertainty: Uncertainty, formula: str, own: Interval) -> Interval:
    """A profile over the models too: the closer a rival, the more of its interval counts."""
    if not {name.rstrip("0123456789") for name in parse_formula(formula, ()).parameters} <= PEAK_ROLES:
        return own
    (low, high), node = own, written(formula, uncertainty.solution.problem.curve.model)
    _, stderr, gradient = value_and_stderr(uncertainty, node)
    own_half = uncertainty.half_widths((gradient @ uncertainty.directions)[None])[0]
    for rival, behind in uncertainty.rivals if 0 < stderr < math.inf else ():
        value, error, _ = value_and_stderr(rival, written(formula, rival.solution.problem.curve.model))
        # What the residuals add to the variance, they add to every model's.
        half = math.sqrt((1 - behind) * max(own_half**2 + (error**2 - stderr**2) * uncertainty.student**2, 0))
        if error < max(abs(value), WILD * stderr):
            low, high = min(low, value - half), max(high, value + half)
    if (k := uncertainty.solution.problem.curve.layout.index.get(formula)) is not None:
        low, high = np.clip((low, high), *uncertainty.limits[:, k])
    return float(low), float(high)


@np.errstate(all="ignore")
def _of_formula(uncertainty: Uncertainty, node: Node, value: float, stderr: float, gradient: Any) -> Interval:
    curve, theta, free = uncertainty.solution.problem.curve, uncertainty.solution.theta, uncertainty.free
    half, gradient = uncertainty.student * float(stderr), gradient @ uncertainty.directions
    if uncertainty.noise is not None and 0 < stderr < math.inf:
        half = float(uncertainty.half_widths(gradient[None])[0])
    # The model's own derived values are products and powers, which bend little over so small a share.
    is_plain = free.is_straight and half < SLIGHT / 2 * abs(value) and node in curve.model.derived.values()
    if is_plain or uncertainty.effort is Effort.TANGENT:
        return (value - half, value + half) if half < math.inf else UNBOUNDED
    node = substitute(node, curve.layout.tied)
    used = {curve.layout.index[name] for name in node.parameters & curve.layout.index.keys()}
    if len(used) == 1 and math.isfinite(value) and (ends := free.ends[min(used)]) != UNBOUNDED:
        return _image(uncertainty, node, min(used), ends)
    if not 0 < stderr < math.inf:
        return (value, value) if stderr == 0 else UNBOUNDED
    step, reach = uncertainty.step_to(gradient, half)
    along, bend = (0.0, 0.0) if free.is_straight else uncertainty.bend(step, reach)
    below, here, above = compute(node, curve.named(theta + np.outer([-PROBE, 0, PROBE], step)))
    sides, is_curved = uncertainty.sides(step, (above + below - 2 * here) / PROBE**2 / half - along, bend)
    found = [
        *(ends_of(uncertainty, uncertainty.valley, node, reach**2) if is_curved else value + half * sides)
    ]
    for k in used.intersection(free.by_chance):  # An area may vanish with its height.
        found += _image(uncertainty, node, k, (min(free.ends[k], key=lambda end: end * theta[k]), theta[k]))
    return float(min(found)), float(max(found))


def _image(uncertainty: Uncertainty, node: Node, k: int, ends: Interval) -> Interval:
    """The values that a formula takes as one free parameter runs from one end to the other."""
    value, name = uncertainty.free_values[k], uncertainty.solution.problem.curve.free[k]
    far = (abs(value) or 1.0) * _SHARES / (1 - _SHARES)
    low, high = (
        np.linspace(value, end, far.size) if abs(end) < math.inf else value + np.sign(end) * far
        for end in ends
    )
    values = compute(node, uncertainty.values | {name: np.append(low[::-1], high[1:])})
    least, most = np.nanargmin(values), np.nanargmax(values)
    has_pole = abs(least - most) == 1 and values[least] < 0 < values[most]
    return UNBOUNDED if has_pole else (float(values[least]), float(values[most]))
