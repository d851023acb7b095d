"""The user's model and data, checked against each other."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gradfit.data.intake import AS_GIVEN, LeftSide, Reading
from gradfit.data.points import CHUNK, RESPONSE, Dataset, Points
from gradfit.data.windows import Windows
from gradfit.engine.evaluate import tabulate
from gradfit.engine.program import compile_program
from gradfit.errors import InputError
from gradfit.models.calling import as_argument, black_box_model, call_with_numbers, name_of
from gradfit.models.constraints import Constraints
from gradfit.models.graph import Node, parameter, substitute, variable
from gradfit.models.grids import whole_grid
from gradfit.models.language import Terms, parse_model
from gradfit.models.left_side import sides_of
from gradfit.models.model import Model, Piece
from gradfit.models.needs import needs_of
from gradfit.models.parser import parse_formula
from gradfit.models.signature import by_position, parameter_names
from gradfit.models.specialising import specialised_model
from gradfit.models.system import drivers_in, is_system, names_in_system, system_model
from gradfit.models.tracing import traced_model
from gradfit.problem.curve import layout_of
from gradfit.problem.spec import ModelLike
from gradfit.solvers.solution import Solution

CHECKED_POINTS, WHOLE_PROOF = 256, 2048  # Up to the second, taking a sample costs more than it saves.
AGREEMENT = 1e-7


def reading_for(model: ModelLike, windows: Windows | None = None) -> tuple[ModelLike, Reading]:
    """The model without its left side, and what it asks of the data."""
    if isinstance(model, str):
        right, reading = _reading_for(model)
    elif callable(model):
        right, reading = model, AS_GIVEN
    else:
        raise InputError(
            f"The model is a {type(model).__name__}. Give text, such as 'line', or a function f(x, a, b)."
        )
    return right, reading._replace(windows=windows) if windows else reading


@lru_cache(maxsize=256)
def _reading_for(text: str) -> tuple[ModelLike, Reading]:
    if is_system(text):
        names = (*names_in_system(text), RESPONSE)
        return text, Reading(names, has_equations=True, drivers=drivers_in(text))
    right, names, response, formula = sides_of(text)
    left_side = LeftSide(formula, response, partial(_left_side, formula, response)) if formula else None
    needs = needs_of(right)
    names = () if needs.has_spot else (*names, "x") if needs.irfs else names
    return right, Reading(names, None, left_side, False, *needs)


def _left_side(formula: str, response: str, x: Mapping[str, Any], y: Any) -> tuple[Any, Any]:
    """Its value, and its derivative by y."""
    # As a parameter, it can be replaced. A header in backquotes is no parameter's name, so it gets another.
    own = {response, "_y"}
    node = parse_formula(formula.replace(f"`{response}`", " _y "), x.keys() - own)
    if others := sorted(node.parameters - own):
        raise InputError(f"The left side {formula!r} holds the parameter {others[0]}. Move it to the right.")
    return value_and_slope(substitute(node, dict.fromkeys(own, parameter("_y"))), "_y", {**x, "_y": y})


def value_and_slope(node: Node, name: str, leaves: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """A formula of arrays, and its exact derivative by one of them."""
    shifted = substitute(
        node, {key: variable(key) for key in leaves} | {name: variable(name) + parameter("<shift>")}
    )
    program = compile_program([Piece(shifted)], ["<shift>"], 1, list(leaves), None)
    x = np.array(np.broadcast_arrays(*leaves.values()), float)
    slope, value = tabulate(program, np.zeros(1), x.reshape(len(x), -1)).reshape(2, *x.shape[1:])
    return value, slope


def candidate_variables(model: ModelLike) -> Collection[str]:
    """The names by which a model might refer to columns."""
    return reading_for(model)[1].names


def understand(
    model: ModelLike,
    data: Dataset,
    constraints: Constraints,
    parameters: tuple[str, ...] | None = None,
    checked_later: bool = False,
) -> Model | Terms:
    """Text as terms, which may leave choices open; a function as a graph where its trace is true to it.

    With `checked_later`, the caller will put the solution to `trace_holds`.
    """
    if isinstance(model, str) and is_system(model):
        return system_model(model, data.variables, tuple(data.responses), data.inputs)
    if isinstance(model, str):
        return parse_model(model, data.variables, (), data.irfs)
    parameters = parameters or parameter_names(model)
    if not set(parameters).isdisjoint(data.variables):  # As in f(t, x, v).
        renamed = {name: f"{name} (data)" if name in parameters else name for name in data.variables}
        data.variables = tuple(renamed.values())
        data.clocks = {renamed.get(name, name): clock for name, clock in data.clocks.items()}
    traced = traced_model(model, parameters, data.variables, data.points.y.size)
    if traced and checked_later and (constraints.start.keys() >= traced.parameter_set or _is_linear(traced)):
        return traced  # There will be no search for a false trace to waste.
    if traced and _agree(traced, model, data, _trial(parameters, constraints)):
        return traced
    return untraced(model, data, parameters, constraints)


@lru_cache(maxsize=256)
def _is_linear(model: Model) -> bool:
    return layout_of(model, (), (), frozenset()).is_linear


def _trial(parameters: tuple[str, ...], constraints: Constraints) -> np.ndarray:
    """Values that differ from each other show up more mistakes than ones do."""
    given = {**constraints.fixed, **constraints.start}
    return np.array([given.get(name, 1 + k / 7) for k, name in enumerate(parameters)])


def untraced(
    function: Callable[..., Any], data: Dataset, parameters: tuple[str, ...], constraints: Constraints
) -> Model:
    """The function as it is. It may need all of x at once, so the points remember where they came from."""
    data.points = replace(data.points, source=grid_of(function, data, parameters, constraints))
    return black_box_model(function, parameters, data.variables, data.arrange)


@np.errstate(all="ignore")
def grid_of(
    function: Callable[..., Any], data: Dataset, parameters: tuple[str, ...], constraints: Constraints
) -> tuple[np.ndarray, np.ndarray]:
    """The x to call it with, and the points' rows in that."""
    if not data.source:
        return data.points.x, np.arange(len(data.points))
    probe = partial(_called, function, values=_trial(parameters, constraints), data=data)
    return whole_grid(probe, *data.source, name_of(function))


@np.errstate(all="ignore")
def trace_holds(solution: Solution, function: Callable[..., Any], data: Dataset) -> bool:
    """Whether the function agrees with its graph at the solution, where both have most to show."""
    curve, points = solution.problem.curve, solution.problem.points
    if not curve.layout.evaluator.has_graph:
        return True
    values = curve.arguments(solution.theta)
    if solution.problem.cost_is_rss and points.y.size <= WHOLE_PROOF and solution.cost < math.inf:
        # For a small fit, the same cost is the quickest proof.
        missed = points.weigh(points.y - _called(function, points.x, values, data))
        if math.isclose(missed.dot(missed), solution.cost, rel_tol=2e-10):
            return True
    return _agree(curve.model, function, data, values)


def specialised(
    function: Callable[..., Any], data: Dataset, start: Mapping[str, float]
) -> tuple[Model, Points] | None:
    """A trace that is true of these points alone. The caller will put its solution to `bears_out`."""
    x = data.points.x.copy()
    given = data.arrange(x) if data.arrange else as_argument(x, data.variables)
    found = specialised_model(function, given, x.shape[1], start)
    return found and (found[0], Points(found[1], data.points.y, data.points.weights))


@np.errstate(all="ignore")
def bears_out(solution: Solution, function: Callable[..., Any], data: Dataset) -> bool:
    expected = _called(function, data.points.x, solution.problem.curve.arguments(solution.theta), data)
    return solution.converged and _is_close(solution.problem.predict(solution.theta), expected)


def _called(function: Callable[..., Any], x: np.ndarray, values: np.ndarray, data: Dataset) -> np.ndarray:
    """NaN where it raises. An error of its own making is shown when it is fitted untraced."""
    try:
        return call_with_numbers(by_position(function), x, values, data.variables, data.arrange)
    except Exception:
        return np.full(x.shape[1], np.nan)


@np.errstate(all="ignore")
def own_values(solution: Solution, function: Callable[..., Any], data: Dataset, x: np.ndarray) -> Any:
    """What a traced function gives at new x, if that is not what its graph gives. Otherwise None.

    It may take another branch there than in the trace. One that has changed since the fit has no say.
    """
    model, values = solution.problem.curve.model, solution.problem.curve.arguments(solution.theta)
    if _agree(model, function, data, values, x[:, :: x.shape[1] // CHUNK + 1]):
        return None
    found = _called(function, x, values, data)
    return found if np.isfinite(found).any() and _agree(model, function, data, values) else None


@np.errstate(all="ignore")
def _agree(
    traced: Model,
    function: Callable[..., Any],
    data: Dataset,
    values: np.ndarray,
    x: np.ndarray | None = None,
) -> bool:
    """Whether the graph gives what the function gives, at these values."""
    x = _few(data.points).x if x is None else np.ascontiguousarray(x)
    expected = _called(function, x, values, data)
    return _is_close(
        tabulate(layout_of(traced, (), (), traced.parameter_set).predictor, values, x)[0], expected
    )


def _is_close(found: np.ndarray, expected: np.ndarray) -> bool:
    error = found - expected
    if error.dot(error) <= AGREEMENT**2 * expected.dot(expected) < math.inf:
        return True
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0.0)
    return bool(np.allclose(found, expected, rtol=0, atol=AGREEMENT * size + 1e-290, equal_nan=True))


def _few(points: Points) -> Points:
    stride = len(points) // CHECKED_POINTS
    return points.take(slice(None, None, stride)) if stride > 1 else points
