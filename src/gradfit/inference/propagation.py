"""The standard errors of parameters, and of formulas of them."""

import math
from typing import Any

import numpy as np

from gradfit.errors import InputError, unknown
from gradfit.inference.standard_errors import StandardErrors
from gradfit.inference.widths import Widths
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


def value_and_stderr(errors: StandardErrors, node: Node) -> tuple[Any, Any, np.ndarray]:
    """For a formula of the parameters, to first order, with its gradient in the free ones."""
    layout = errors.solution.problem.curve.layout
    if node.op == "parameter" and (k := layout.index.get(node.value)) is not None:
        return errors.free_values[k], errors.stderr[k], np.eye(1, len(layout.free), k)[0]
    value, gradient = _linearised(errors, node)
    for name in substitute(node, layout.tied).parameters if layout.model.limits else ():
        if name in layout.model.limits and (k := layout.index.get(name)) is not None:
            gradient[..., k] = _chord_at_limits(errors, node, value, gradient[..., k], k)
    stderr = errors.stderr_of(gradient[..., None, :])[..., 0]  # Infinite where the gradient is not finite.
    return value, np.where(np.isfinite(value), stderr, np.inf), gradient


def covariance(uncertainty: Widths, scaled: bool = True) -> np.ndarray:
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
