"""A model and what is known of its parameters, in the terms of a saved file."""

from typing import Any

import numpy as np

from gradfit.data.experiments import Inputs
from gradfit.data.irf import Irf
from gradfit.errors import InputError
from gradfit.inference.refit import constraints_of
from gradfit.models.constraints import UNBOUNDED, tie_graphs
from gradfit.models.functions import COMPLEX, PUBLIC
from gradfit.models.graph import (
    IMAGINARY,
    Node,
    apply,
    constant,
    is_tangled,
    parameter,
    substitute,
    total,
    variable,
    walk,
)
from gradfit.models.grouped import GroupedModel, grouped_model
from gradfit.models.language import parse_model
from gradfit.models.model import MOST_PARAMETERS, Model, build_model
from gradfit.models.system import Ode, System, drivers_in, system_model
from gradfit.models.tracing import graph_model
from gradfit.problem.curve import Curve, layout_of
from gradfit.saving.document import Field
from gradfit.solvers.solution import Solution

MOST_NODES = 20_000
ARITIES = {name: function.arity for name, function in PUBLIC.items()} | dict.fromkeys(["neg", *COMPLEX], 1)
ARITIES |= dict.fromkeys(["add", "sub", "mul", "div", "pow", "less", "less_equal", "not_equal"], 2)


def describe_model(solution: Solution) -> dict[str, Any]:
    curve, constraints = solution.problem.curve, constraints_of(solution.problem)
    model, layout, groups = curve.model, curve.layout, None
    if isinstance(model, GroupedModel):
        groups = {"labels": model.groups, "common": sorted(model.common), "spans": model.spans}
        model = model.inner
    if model.black_box:
        raise InputError(
            f"The function {model.text} cannot be saved: it could not be traced, so only its Python code can "
            "compute it. Write it with NumPy's elementwise functions (np.where for `if`), or as a formula."
        )
    return {
        "text": model.text,
        "variables": model.variables,
        "parameters": model.parameters,
        "groups": groups,
        "responses": model.responses if isinstance(model, System) else [],
        "function": None
        if model.terms or isinstance(model, System)
        else _listed(total(c.written or c.node for c in model.components)),
        "irfs": [
            {"name": own.name, "start": own.start, "step": own.step, "values": own.values}
            for own in model.irfs
        ],
        "inputs": model.inputs.table.ravel() if isinstance(model, Ode) else [],
        "values": dict(zip(curve.free, curve.to_user(solution.theta), strict=True)),
        "fixed": constraints.fixed,
        "ties": constraints.ties,
        "bounds": constraints.bounds,
        "span": curve.constants[-2:] if layout.spans else None,
        "chebyshev": {curve.free[k]: solution.theta[k] for k in layout.coefficients},
    }


def _listed(root: Node) -> list[list[Any]]:
    places = {node: k for k, node in enumerate(walk(root))}
    if len(places) > MOST_NODES:
        raise InputError(f"The function has {len(places):,} operations; up to {MOST_NODES:,} can be saved.")
    return [[node.op, *([places[arg] for arg in node.args] or [node.value])] for node in places]


def read_model(field: Field) -> tuple[Curve, np.ndarray, np.ndarray]:
    """The curve, `theta` and its bounds."""
    model = _grouped(_model(field), field["groups"]) if field["groups"] else _model(field)
    names = model.parameters
    fixed = {name: value.number(finite=True) for name, value in field["fixed"].named(names).items()}
    settable = {*names, *(area for area, height in model.areas.items() if height not in fixed)} - set(fixed)
    ties = tuple((name, text.text()) for name, text in field["ties"].named(settable).items())
    if tied := tie_graphs(ties, model):
        for piece in (piece for component in model.components for piece in component.pieces):
            _check_size(substitute(piece.node, tied), field)
    chebyshev = field["chebyshev"].named(names)
    layout = layout_of(model, tuple(fixed), ties, model.parameter_set.difference(chebyshev))
    if chebyshev.keys() != {layout.free[k] for k in layout.coefficients}:
        raise field["chebyshev"].wrong("the coefficients of the model's polynomial")
    span = field["span"].array(2, finite=True).tolist() if layout.spans else []
    if span and not span[1] > 0:
        raise field["span"].wrong("a middle and a positive half-width")
    theta = np.array(
        [(chebyshev.get(name) or field["values"][name]).number(finite=True) for name in layout.free]
    )
    limits = {
        name: pair.array(2) for name, pair in field["bounds"].named(set(layout.free) - set(chebyshev)).items()
    }
    bounds = np.array([limits.get(name, UNBOUNDED) for name in layout.free]).reshape(-1, 2).T.copy()
    if not (bounds[0] <= bounds[1]).all() or (theta < bounds[0]).any() or (theta > bounds[1]).any():
        raise field["bounds"].wrong("around the values")
    curve = Curve(layout, np.array([*fixed.values(), *span]))
    with np.errstate(all="ignore"):
        if not np.isfinite(curve.to_user(theta)).all():
            raise field["chebyshev"].wrong("the coefficients of a finite polynomial")
    return curve, theta, bounds


def _grouped(inner: Model, field: Field) -> GroupedModel:
    labels, common = field["labels"].texts(), frozenset(field["common"].texts())
    if not labels or len(set(labels)) < len(labels) or not common <= inner.parameter_set:
        raise field.wrong("different labels, and parameters of the model")
    spans = field["spans"].array(len(labels) * ("spline" in inner.kinds), 2, finite=True)
    return grouped_model(inner, labels, common, tuple(map(tuple, spans.tolist())))


def _model(field: Field) -> Model:
    text, variables, parameters = (
        field["text"].text(),
        field["variables"].texts(),
        field["parameters"].texts(),
    )
    for key, names in (("variables", variables), ("parameters", parameters)):
        if not 0 < len(set(names)) == len(names) <= MOST_PARAMETERS:
            raise field[key].wrong(f"from 1 to {MOST_PARAMETERS} different names")
    if field["function"]:
        if not all(name.isidentifier() for name in parameters):
            raise field["parameters"].wrong("names of a function's arguments")
        return graph_model(_graph(field["function"], parameters, variables), text, parameters, variables)
    if responses := field["responses"].texts():
        model = system_model(text, variables, responses, _inputs(field["inputs"], text))
    else:
        irfs = tuple(map(_irf, field["irfs"].items()))
        terms = parse_model(text, variables, parameters, irfs)  # A parameter's name may now be a term's.
        if any(t.is_open for t in terms) or sum(t.number or 0 for t in terms) > 2 * MOST_PARAMETERS:
            raise field["text"].wrong("a model with every choice made")
        model = build_model(terms, variables)
    if model.parameters != parameters:
        raise field["parameters"].wrong("those of the model")
    return model


def _inputs(field: Field, text: str) -> Inputs:
    names = drivers.inputs if (drivers := drivers_in(text)) else ()
    numbers = field.array(None, finite=True)
    inputs = Inputs(names, numbers.tobytes())
    if bool(names) != bool(numbers.size) or any((np.diff(run[:, 0]) <= 0).any() for run in inputs.runs):
        raise field.wrong("the model's inputs, in the order of time")
    return inputs


def _irf(field: Field) -> Irf:
    values = field["values"].array(None, finite=True)
    start, step = field["start"].number(finite=True), field["step"].number(finite=True, least=5e-324)
    if not values.sum() > 0:
        raise field["values"].wrong("of a positive sum")
    return Irf(field["name"].text(), start, step, values.tobytes())


def _graph(field: Field, parameters: tuple[str, ...], variables: tuple[str, ...]) -> Node:
    entries, nodes = field.items(), list[Node]()
    if not 0 < len(entries) <= MOST_NODES:
        raise field.wrong(f"from 1 to {MOST_NODES:,} operations")
    for entry in entries:
        if entry.value == [IMAGINARY.op, None]:
            nodes.append(IMAGINARY)
            continue
        if len(parts := entry.items()) < 2:
            raise entry.wrong("an operation and its arguments")
        op, args = parts[0].text(), parts[1:]
        if op == "constant" and len(args) == 1:
            nodes.append(constant(args[0].number()))
        elif op == "parameter" and len(args) == 1 and args[0].text() in parameters:
            nodes.append(parameter(args[0].text()))
        elif op == "variable" and len(args) == 1 and args[0].text() in variables:
            nodes.append(variable(args[0].text()))
        elif ARITIES.get(op) == len(args):
            nodes.append(apply(op, *(nodes[arg.whole(0, len(nodes) - 1)] for arg in args)))
        else:
            raise entry.wrong("a known operation, parameter or variable")
    _check_size(nodes[-1], field)
    return nodes[-1]


def _check_size(root: Node, field: Field) -> None:
    if is_tangled(root):
        raise field.wrong("of fewer terms, or less deeply nested")
