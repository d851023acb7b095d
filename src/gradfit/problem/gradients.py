"""A formula of the parameters to first order, for one curve or for each of a stack."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from gradfit.engine.evaluate import tabulate
from gradfit.engine.program import Program, compile_program
from gradfit.models.graph import Node, names, parameter, substitute, variable
from gradfit.models.model import Piece
from gradfit.problem.curve import Layout, side_by_side


@lru_cache(maxsize=2048)
def _program_of(node: Node) -> tuple[tuple[str, ...], Program]:
    """Each curve is a point, and its values are the variables. The parameters are small changes to those."""
    own = names("parameter", node)
    changed = substitute(node, {name: variable(name) + parameter(name) for name in own})
    return own, compile_program([Piece(changed)], own, len(own), own or ["x"], None)


def linearised(
    layout: Layout, node: Node, values: Mapping[str, Any], curves: tuple[int, ...] = ()
) -> tuple[Any, np.ndarray]:
    """The value, and its gradient in the user's free parameters. `curves` is the shape of the curve axis."""
    node, gradient = (
        substitute(node, layout.tied) if layout.tied else node,
        np.zeros((*curves, len(layout.free))),
    )
    own: tuple[str, ...]
    if node.op == "parameter":
        own, derivatives, value = (node.value,), [1.0], values[node.value]
    else:
        own, program = _program_of(node)
        table = side_by_side([values[name] for name in own] or [0.0])
        found = tabulate(
            program, np.zeros(len(own)), np.ascontiguousarray(table.T.reshape(table.shape[-1], -1))
        )
        *derivatives, value = found[:, 0].tolist() if table.ndim == 1 else found
    for name, derivative in zip(own, derivatives, strict=True):
        if name in layout.index:
            gradient[..., layout.index[name]] = derivative
    return value, gradient
