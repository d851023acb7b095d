"""How a kind of model is computed. A new kind is a subclass in a file of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, ClassVar

import numpy as np

if TYPE_CHECKING:
    from gradfit.problem.curve import Curve, Layout
    from gradfit.problem.problem import Problem

Rows = np.ndarray | slice
# From `theta`, and whether fewer digits will do, to a row for each derivative and one for the model.
Tangent = Callable[[np.ndarray, bool], np.ndarray]


class Evaluator(ABC):
    """It gives values and derivatives. Losses, sums, solvers and errors are the same for every kind."""

    # Whether the layout's program is the model, so that whole fits run in compiled code. Other models
    # enter the engine as their tangent, and each evaluation costs a call from Python.
    is_compiled: ClassVar[bool] = False
    # Whether a point's value depends on its own x alone. Otherwise the model gets all of x, as it was given.
    is_pointwise: bool = False
    # Whether the model's structure can be read: for starts, symmetries and saving.
    has_graph: ClassVar[bool] = False
    # Whether the model is a differential equation, which has a compiled loop and a search of its own.
    is_integrated: ClassVar[bool] = False
    has_exact_derivatives: bool = True
    accuracy: float = 2.0**-52  # The relative error of the values, which the solver takes for rounding.
    # A singular value of J below this share of the largest is lost in the derivatives' error.
    precision: float

    def linear(self, layout: "Layout") -> Collection[str]:
        """Where the model has no graph to show them: the parameters that can be solved for directly."""
        return ()

    def gram(self, problem: "Problem") -> Tangent | None:
        """A function of `theta` for the points' Gram matrix, where the model has a quicker way to it."""
        return None

    @abstractmethod
    def values(self, curve: "Curve", theta: np.ndarray, x: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def tangent(self, curve: "Curve", x: np.ndarray, rows: Rows, bounds: np.ndarray | None) -> Tangent:
        """The model's linearisation at these rows of x. It may learn from one call for the next."""
