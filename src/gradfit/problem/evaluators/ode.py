"""Differential equations. One integration gives the model and its exact derivatives."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.ode.integrate import tabulate
from gradfit.engine.ode.system import Compiled
from gradfit.errors import InputError
from gradfit.models.system import Ode
from gradfit.problem.evaluators.evaluator import Evaluator, Rows, Tangent

if TYPE_CHECKING:
    from gradfit.problem.curve import Curve, Layout

TOLERANCE = 1e-8  # For the relative error of one step.
# An experiment's steps: enough for 10,000 cycles of an oscillator, and fewer where each has many numbers.
MOST_STEPS, MOST_NUMBERS = 1_000_000, 1_000_000_000


@lru_cache(maxsize=128)
def _compiled(layout: "Layout") -> Compiled:
    assert isinstance(layout.model, Ode)
    return Compiled(layout.model, layout.tied, layout.values, len(layout.free))


class Integration:
    """A system, and the points at which it is wanted."""

    def __init__(self, curve: "Curve", x: np.ndarray) -> None:
        model, system, x = curve.model, _compiled(curve.layout), np.ascontiguousarray(x)
        assert isinstance(model, Ode)
        order = np.lexsort(x[: 1 + len(model.constants)])
        if order.size and (first := x[0].min() if model.constants else x.item(order[0])) < model.start:
            name = model.variables[0]
            raise InputError(
                f"{name} goes down to {first:g}, but the equations start later, at {model.first_value}. "
                f"Give the initial values at an earlier time, or leave those points out with range."
            )
        self.system = system  # Its machine code lasts only as long as it does.
        self.curve, self.job, self.room = curve, (system.header, system.schedule, x, order), system.room
        self.shape, self.budget = (
            (len(curve.free) + 1, order.size),
            min(MOST_STEPS, MOST_NUMBERS // system.size),
        )

    def run(self, theta: np.ndarray, tolerance: float, budget: int) -> tuple[np.ndarray, int]:
        """The table, and the steps that it took, negated if the integration has failed."""
        table, values = np.empty(self.shape), self.curve.values(theta)
        return table, tabulate.run(*self.job, values, tolerance, budget, table, np.empty(self.room))

    def table(self, theta: np.ndarray, _rough: bool = False) -> np.ndarray:
        return self.run(theta, TOLERANCE, self.budget)[0]


class Integrated(Evaluator):
    is_pointwise = is_integrated = True
    precision, accuracy = 10 * TOLERANCE, TOLERANCE / 10

    def values(self, curve: "Curve", theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        return Integration(curve, x).table(theta)[-1]

    def tangent(self, curve: "Curve", x: np.ndarray, rows: Rows, bounds: np.ndarray | None) -> Tangent:
        return Integration(curve, x[:, rows]).table
