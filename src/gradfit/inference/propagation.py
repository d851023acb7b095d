"""The errors of parameters, and of formulas of them."""

import math
from functools import partial

import numpy as np

from gradfit.engine.evaluate import value_and_gradient
from gradfit.errors import InputError, unknown
from gradfit.inference.estimate import Estimate, Interval
from gradfit.inference.student import NORMAL_95
from gradfit.inference.uncertainty import Uncertainty
from gradfit.models.graph import Node, parameter, substitute
from gradfit.models.model import Model
from gradfit.models.parser import parse_formula


def written(formula: str, model: Model) -> Node:
    """A user's formula as a graph of the model's parameters."""
    if not isinstance(formula, str):
        raise InputError(f"The formula is a {type(formula).__name__}. Give text, such as 'a/b'.")
    node = parse_formula(formula, ())
    for name in sorted(node.parameters - model.parameter_set - model.derived.keys()):
        raise unknown("parameter", name, [*model.parameters, *model.derived])
    return substitute(node, model.derived)


def _linearised(
    uncertainty: Uncertainty, node: Node, moved: dict[str, float] | None = None
) -> tuple[float, np.ndarray]:
    """The value, and the slope in each free parameter: at the fit, or with some parameters moved."""
    layout = uncertainty.solution.problem.curve.layout
    values = uncertainty.values | moved if moved else uncertainty.values
    node = substitute(node, layout.tied)
    if node.op == "parameter":
        value, slopes = values[node.value], {node.value: 1.0}
    else:
        value, slopes = value_and_gradient(node, values)
    return value, np.array([slopes.get(name, 0.0) for name in layout.free])


def _half_width(uncertainty: Uncertainty, stderr: float, gradient: np.ndarray) -> float:
    if not 0 < stderr < math.inf:
        return stderr
    if uncertainty.noise is None:
        return uncertainty.student * stderr
    return float(uncertainty.half_widths(gradient[None])[0])


def interval_of_free(uncertainty: Uncertainty, k: int) -> Interval:
    """It ends at the parameter's bounds."""
    problem = uncertainty.solution.problem
    value = uncertainty.values[problem.curve.free[k]]
    half = _half_width(uncertainty, uncertainty.stderr[k], uncertainty.directions[k])
    lower, upper = problem.bounds[:, k].tolist()
    if half < math.inf and (shift := NORMAL_95**2 / 2 * float(uncertainty.leans[k])):
        # Each end takes the variance that it would have there, as in Wilson's interval for few counts.
        value, half = value + shift, math.hypot(half, shift)
    return max(lower, value - half), min(upper, value + half)


def _reach(uncertainty: Uncertainty, node: Node, value: float, k: int) -> Interval:
    """How far below and above its value a formula gets over the interval of one of its parameters.

    The other parameters follow as their correlations say, and add what error they have left.
    """
    free, values = uncertainty.solution.problem.curve.free, uncertainty.values
    root = uncertainty.directions @ uncertainty.spread.root
    follow = root @ root[k] / (root[k] @ root[k])
    below = above = 0.0
    for end in (values[free[k]], *interval_of_free(uncertainty, k)):
        shifts = zip(free, (follow * (end - values[free[k]])).tolist(), strict=True)
        moved = {name: values[name] + shift for name, shift in shifts} | {free[k]: end}
        there, slopes = _linearised(uncertainty, node, moved)
        if not np.isfinite([there, *slopes]).all():
            return math.inf, math.inf
        slopes[k] -= slopes @ follow
        rest = float(uncertainty.half_widths((slopes @ uncertainty.directions)[None])[0])
        below = max(below, math.hypot(there - value, rest) * (there <= value))
        above = max(above, math.hypot(there - value, rest) * (there >= value))
    return below, above


def _interval(
    uncertainty: Uncertainty, node: Node, value: float, stderr: float, slopes: np.ndarray
) -> Interval:
    if stderr == math.inf:
        return -math.inf, math.inf
    half = _half_width(uncertainty, stderr, slopes @ uncertainty.directions)
    used, solution = slopes != 0, uncertainty.solution
    if used.sum() == 1:  # A tied or shared parameter ends where the bounds of its leader take it.
        room = (solution.problem.bounds - solution.theta)[:, used] * slopes[used]
        return value + max(-half, float(room.min())), value + min(half, float(room.max()))
    below = above = half
    curve = solution.problem.curve
    shapes = [k for k in np.flatnonzero(used).tolist() if curve.free[k] in curve.model.limits]
    # The tangent runs on past the end of a shape's range, and may be upright there, as a square root's is.
    if len(shapes) == 1 and 0 < uncertainty.stderr[k := shapes[0]] < math.inf:
        ends = interval_of_free(uncertainty, k)
        if np.equal(ends, solution.problem.bounds[:, k]).any():
            below, above = (min(half, side) for side in _reach(uncertainty, node, value, k))
    return value - below, value + above


def estimate(uncertainty: Uncertainty, node: Node) -> Estimate:
    """For a formula of the parameters, with errors to first order."""
    value, slopes = _linearised(uncertainty, node)
    usable = math.isfinite(value) and np.isfinite(slopes).all()
    stderr = float(uncertainty.stderr_of(slopes[None])[0]) if usable else math.inf
    return Estimate(value, stderr, partial(_interval, uncertainty, node, value, stderr, slopes))


def covariance(uncertainty: Uncertainty, scaled: bool = True) -> np.ndarray:
    """Of all the model's parameters. Unless `scaled`, it is that for noise of variance 1."""
    names = uncertainty.solution.problem.curve.model.parameters
    slopes = np.array([_linearised(uncertainty, parameter(name))[1] for name in names])
    with np.errstate(all="ignore"):
        root = slopes @ uncertainty.directions @ uncertainty.spread.root
        matrix = root @ root.T
        matrix[matrix != 0] *= uncertainty.variance if scaled else 1.0
    lost = np.flatnonzero(uncertainty.stderr_of(slopes) == np.inf)
    matrix[lost] = matrix[:, lost] = np.nan
    matrix[lost, lost] = np.inf
    return matrix
