"""The errors of parameters, and of formulas of them."""

import math
from functools import partial
from typing import Any

import numpy as np

from gradfit.errors import InputError, unknown
from gradfit.inference.estimate import Estimate, Interval
from gradfit.inference.standard_errors import StandardErrors
from gradfit.inference.student import NORMAL_95
from gradfit.inference.uncertainty import Uncertainty
from gradfit.models.graph import Node, parameter, substitute
from gradfit.models.model import Model
from gradfit.models.parser import parse_formula
from gradfit.problem.gradients import linearised

UPRIGHT = 2.0  # A tangent so many times as steep as the chord.


def written(formula: str, model: Model) -> Node:
    """A user's formula as a graph of the model's parameters."""
    if not isinstance(formula, str):
        raise InputError(f"The formula is a {type(formula).__name__}. Give text, such as 'a/b'.")
    node = parse_formula(formula, ())
    for name in sorted(node.parameters - model.parameter_set - model.derived.keys()):
        raise unknown("parameter", name, [*model.parameters, *model.derived])
    return substitute(node, model.derived)


def _linearised(
    errors: StandardErrors, node: Node, moved: dict[str, Any] | None = None
) -> tuple[Any, np.ndarray]:
    """At the fit, or with some parameters moved."""
    values, solution = errors.values | moved if moved else errors.values, errors.solution
    return linearised(solution.problem.curve.layout, node, values, solution.theta.shape[:-1])


def _half_width(uncertainty: Uncertainty, stderr: float, gradient: np.ndarray) -> float:
    if not 0 < stderr < math.inf:
        return stderr
    if uncertainty.noise is None:
        return uncertainty.student * stderr
    return float(uncertainty.half_widths(gradient[None])[0])


def _limits(uncertainty: Uncertainty, k: int) -> Interval:
    """A free parameter's bounds. A peak's width needs none to be fitted, but is never negative."""
    problem = uncertainty.solution.problem
    name, (lower, upper) = problem.curve.free[k], problem.bounds[:, k].tolist()
    is_width = name.startswith("fwhm") and any(
        name == peak.names["fwhm"] for peak in problem.curve.model.peaks
    )
    return max(lower, 0.0) if is_width and uncertainty.values[name] > 0 else lower, upper


def interval_of_free(uncertainty: Uncertainty, k: int) -> Interval:
    """It ends at the parameter's bounds."""
    problem = uncertainty.solution.problem
    value = uncertainty.values[problem.curve.free[k]]
    half = _half_width(uncertainty, uncertainty.stderr[k], uncertainty.directions[k])
    lower, upper = _limits(uncertainty, k)
    if half < math.inf and (
        shift := NORMAL_95**2 / 2 * float(uncertainty.noise_model.variance_derivative[k])
    ):
        # Each end takes the variance that it would have there, as in Wilson's interval for few counts.
        value, half = value + shift, math.hypot(half, shift)
    return max(lower, value - half), min(upper, value + half)


def _reach(uncertainty: Uncertainty, node: Node, value: float, k: int) -> Interval:
    """How far below and above its value a formula gets over the interval of one of its parameters.

    The other parameters follow as their correlations say, and add what error they have left.
    """
    free, values = uncertainty.solution.problem.curve.free, uncertainty.values
    root = uncertainty.directions @ uncertainty.factor.root
    follow = root @ root[k] / (root[k] @ root[k])
    below = above = 0.0
    for end in (values[free[k]], *interval_of_free(uncertainty, k)):
        shifts = zip(free, (follow * (end - values[free[k]])).tolist(), strict=True)
        moved = {name: values[name] + shift for name, shift in shifts} | {free[k]: end}
        there, gradient = _linearised(uncertainty, node, moved)
        if not np.isfinite([there, *gradient]).all():
            return math.inf, math.inf
        gradient[k] -= gradient @ follow
        rest = float(uncertainty.half_widths((gradient @ uncertainty.directions)[None])[0])
        below = max(below, math.hypot(there - value, rest) * (there <= value))
        above = max(above, math.hypot(there - value, rest) * (there >= value))
    return below, above


def _interval(
    uncertainty: Uncertainty, node: Node, value: float, stderr: float, gradient: np.ndarray
) -> Interval:
    if stderr == math.inf:
        return -math.inf, math.inf
    half = _half_width(uncertainty, stderr, gradient @ uncertainty.directions)
    used = gradient.nonzero()[0].tolist()
    if len(used) == 1:  # A tied or shared parameter ends where the bounds of its leader take it.
        [k] = used
        room = [float((end - uncertainty.solution.theta[k]) * gradient[k]) for end in _limits(uncertainty, k)]
        return value + max(-half, min(room)), value + min(half, max(room))
    below = above = half
    shapes = _shapes(uncertainty, gradient)
    # The tangent runs on past the end of a shape's range.
    if len(shapes) == 1 and {*interval_of_free(uncertainty, shapes[0])} & {*_limits(uncertainty, shapes[0])}:
        below, above = (min(half, side) for side in _reach(uncertainty, node, value, shapes[0]))
    return value - below, value + above


def _shapes(uncertainty: Uncertainty, gradient: np.ndarray) -> list[int]:
    """The peaks' shape parameters that have a slope here and an error."""
    curve = uncertainty.solution.problem.curve
    shapes = (k for k in gradient.nonzero()[0].tolist() if curve.free[k] in curve.model.limits)
    return [k for k in shapes if 0 < uncertainty.stderr[k] < math.inf]


@np.errstate(all="ignore")
def _chord_at_limits(errors: StandardErrors, node: Node, value: Any, derivative: Any, k: int) -> Any:
    """At the end of a shape's range the tangent may be upright, as a square root's is, and says nothing.

    The slope over one standard error, away from that end, then takes the derivative's place.
    """
    name, (lower, upper) = (
        errors.solution.problem.curve.free[k],
        errors.solution.problem.limits[:, k].tolist(),
    )
    here, step = errors.values[name], np.minimum(errors.stderr[k], (upper - lower) / 2)
    near = ((here < lower + step) | (here > upper - step)) & (errors.stderr[k] < math.inf)
    if not near.any():
        return derivative
    step = np.where(here - lower < upper - here, step, -step)[()]
    chord = (_linearised(errors, node, {name: here + step})[0] - value) / step
    return np.where(near & (abs(derivative) > UPRIGHT * abs(chord)), chord, derivative)


def value_and_stderr(errors: StandardErrors, node: Node) -> tuple[Any, Any, np.ndarray | None]:
    """For a formula of the parameters, to first order, and its gradient unless it is a free parameter."""
    layout = errors.solution.problem.curve.layout
    if node.op == "parameter" and (k := layout.index.get(node.value)) is not None:
        return errors.free_values[k], errors.stderr[k], None
    value, gradient = _linearised(errors, node)
    for name in substitute(node, layout.tied).parameters if layout.model.limits else ():
        if name in layout.model.limits and (k := layout.index.get(name)) is not None:
            gradient[..., k] = _chord_at_limits(errors, node, value, gradient[..., k], k)
    stderr = errors.stderr_of(gradient[..., None, :])[..., 0]  # Infinite where the gradient is not finite.
    return value, np.where(np.isfinite(value), stderr, np.inf), gradient


def estimate(uncertainty: Uncertainty, node: Node) -> Estimate:
    value, stderr, gradient = value_and_stderr(uncertainty, node)
    if gradient is None:
        k = uncertainty.solution.problem.curve.layout.index[node.value]
        return Estimate(value, stderr, partial(interval_of_free, uncertainty, k))
    return Estimate(
        value, float(stderr), partial(_interval, uncertainty, node, value, float(stderr), gradient)
    )


def covariance(uncertainty: Uncertainty, scaled: bool = True) -> np.ndarray:
    """Of all the model's parameters. Unless `scaled`, it is that for noise of variance 1."""
    curve = uncertainty.solution.problem.curve
    if len(curve.free) == len(every := curve.model.parameters):
        gradient, errors = np.eye(len(every)), np.array(uncertainty.stderr)
    else:
        gradient = np.array([_linearised(uncertainty, parameter(name))[1] for name in every])
        errors = uncertainty.stderr_of(gradient)
    with np.errstate(all="ignore"):
        root = gradient @ uncertainty.directions @ uncertainty.factor.root
        matrix = root @ root.T
        matrix[matrix != 0] *= uncertainty.variance if scaled else 1.0
    for k in (errors == np.inf).nonzero()[0]:
        matrix[k] = matrix[:, k] = np.nan
        matrix[k, k] = np.inf
    return matrix
