"""A model with an expression graph, which the engine differentiates and runs."""

from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.evaluate import tabulate
from gradfit.problem.evaluators.evaluator import Evaluator, Rows, Tangent

if TYPE_CHECKING:
    from gradfit.problem.curve import Curve


class Graph(Evaluator):
    is_compiled = is_pointwise = has_graph = True
    precision = 1e-13

    def values(self, curve: "Curve", theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        return tabulate(curve.layout.predictor, curve.values(theta), x)[0]

    def tangent(self, curve: "Curve", x: np.ndarray, rows: Rows, bounds: np.ndarray | None) -> Tangent:
        return lambda theta, _: tabulate(curve.layout.program(None), curve.values(theta), x)[:, rows]
