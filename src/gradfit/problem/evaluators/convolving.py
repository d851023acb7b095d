"""A graph in which something other than exponentials is convolved with a measured response, by FFT."""

from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.engine.evaluate import tabulate
from gradfit.engine.program import Program, compile_program
from gradfit.models import tables
from gradfit.models.graph import Node, parameter, replaced, total, variable, walk
from gradfit.models.model import Piece
from gradfit.problem.evaluators.evaluator import Evaluator, Rows, Tangent

if TYPE_CHECKING:
    from gradfit.problem.curve import Curve, Layout


class Convolving(Evaluator):
    is_pointwise = has_graph = True
    precision = 1e-12

    def values(self, curve: "Curve", theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        return _table(curve, x, 0, theta)[0]

    def tangent(self, curve: "Curve", x: np.ndarray, rows: Rows, bounds: np.ndarray | None) -> Tangent:
        return partial(_table, curve, np.ascontiguousarray(x[:, rows]), len(curve.free))


@lru_cache(maxsize=64)
def _programs(layout: "Layout", p: int) -> tuple[Program, list[tuple[Any, Program, Program]]]:
    """The whole, in which each convolution is a variable plus a parameter, for the sake of the chain rule.
    Then, for each, its response and the programs of its channel and of what it convolves."""
    root, variables = total(piece.node for piece in layout.pieces), layout.model.variables
    names = {node: f"<{k}>" for k, node in enumerate(n for n in walk(root) if n.op == "convolved")}

    def program(node: Node, leaves: tuple[str, ...], more: tuple[str, ...] = ()) -> Program:
        return compile_program([Piece(node)], (*more, *layout.values), p and p + len(more), leaves, None)

    def of_delay(node: Node) -> Program:
        return program(replaced(node, lambda n: variable("x") if n.op == "delays" else None), ("x",))

    whole = replaced(root, {node: variable(name) + parameter(name) for node, name in names.items()}.get)
    own = tuple(names.values())
    parts = [(node.value, program(node.args[0], variables), of_delay(node.args[1])) for node in names]
    return program(whole, (*variables, *own), own), parts


@np.errstate(all="ignore")
def _table(curve: "Curve", x: np.ndarray, p: int, theta: np.ndarray, rough: bool = False) -> np.ndarray:
    """With the derivatives by the first `p` values."""
    (whole, parts), values, found = _programs(curve.layout, p), curve.values(theta), []
    for response, place, inner in parts:
        channel = tabulate(place, values, x)
        convolved = tables.convolution(response, tabulate(inner, values, tables.delays(response)[None]))
        own, slopes = tables.interpolated(channel[-1], convolved)
        own[:-1] += slopes[-1] * channel[:-1]
        found.append(own)
    table = tabulate(whole, np.append(np.zeros(len(parts)), values), np.vstack([x, *(f[-1] for f in found)]))
    for k, own in enumerate(found if p else ()):
        table[len(parts) : -1] += table[k] * own[:-1]
    return table[-1 - p :]
