"""The user's model and data, checked against each other."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from gradfit.data.points import Dataset, Points
from gradfit.errors import InputError
from gradfit.models.constraints import Constraints
from gradfit.models.language import Terms, parse_model
from gradfit.models.model import Model
from gradfit.models.parser import names_in
from gradfit.models.tracing import opaque_model, parameter_names, traced_model
from gradfit.solvers.curve import layout_of
from gradfit.engine.evaluate import tabulate

ModelLike = str | Callable[..., Any]


@lru_cache(maxsize=256)
def _names_in(text: str) -> tuple[str, ...]:
    return tuple(names_in(text))


def candidate_variables(model: ModelLike) -> tuple[str, ...]:
    """The names by which a model might refer to columns."""
    if isinstance(model, str):
        return _names_in(model)
    if not callable(model):
        raise InputError(
            f"The model is a {type(model).__name__}. Give text, such as 'line', or a function f(x, a, b)."
        )
    return ()


def understand(
    model: ModelLike,
    data: Dataset,
    known: Constraints,
    arrange: Callable[[np.ndarray], Any] | None = None,
    parameters: tuple[str, ...] | None = None,
) -> Model | Terms:
    """Text as terms, which may leave choices open; a function as a graph where its trace is true to it."""
    if isinstance(model, str):
        return parse_model(model, data.variables)
    parameters = parameters or parameter_names(model)
    opaque = opaque_model(model, parameters, data.variables, arrange)
    traced = traced_model(model, parameters, data.variables)
    if traced and agree(
        traced,
        opaque,
        data.points,
        [known.start.get(name, known.fixed.get(name, 1.0)) for name in parameters],
    ):
        return traced
    data.points = replace(data.points, source=(data.points.x, np.arange(len(data.points))))
    return opaque


def agree(traced: Model, opaque: Model, points: Points, values: list[float]) -> bool:
    """Whether the graph gives what the function gives, at these values."""
    assert opaque.opaque
    x = points.x if len(points) <= 512 else np.ascontiguousarray(points.x[:, :: len(points) // 256])
    expected = opaque.opaque(x, values)
    found = tabulate(layout_of(traced, (), (), traced.parameter_set).predictor, np.array(values), x)[0]
    with np.errstate(all="ignore"):
        error = found - expected
        if error @ error <= 1e-20 * (expected @ expected) < np.inf:
            return True
        size = np.abs(expected[np.isfinite(expected)]).max(initial=0.0)
        return bool(np.allclose(found, expected, rtol=1e-9, atol=1e-10 * size + 1e-300, equal_nan=True))
