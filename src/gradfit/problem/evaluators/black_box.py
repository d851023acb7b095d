"""A Python function that has no graph. Its derivatives are finite differences."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gradfit.problem.differences import Differences
from gradfit.problem.evaluators.evaluator import Evaluator, Rows, Tangent

if TYPE_CHECKING:
    from gradfit.problem.curve import Curve


class BlackBox(Evaluator):
    has_exact_derivatives = False
    precision = 1e-8  # Differences have about nine digits.

    @np.errstate(all="ignore")
    def values(self, curve: "Curve", theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        assert curve.model.black_box
        return curve.model.black_box(x, curve.arguments(theta))

    def tangent(self, curve: "Curve", x: np.ndarray, rows: Rows, bounds: np.ndarray | None) -> Tangent:
        assert curve.model.black_box
        is_direct = isinstance(rows, slice) and rows == slice(None) and curve.free == curve.model.parameters
        function = partial(curve.model.black_box, x) if is_direct else partial(self._picked, curve, x, rows)
        return partial(_table, Differences(function, len(curve.free), bounds, curve.is_noisy))

    def _picked(self, curve: "Curve", x: np.ndarray, rows: Rows, theta: np.ndarray) -> np.ndarray:
        return self.values(curve, theta, x)[rows]


def _table(differences: Differences, theta: np.ndarray, rough: bool) -> np.ndarray:
    return differences.rough_table(theta) if rough else differences.table(theta)
