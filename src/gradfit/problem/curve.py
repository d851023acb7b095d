"""A model as solvers see it: a function of x and of one vector, `theta`, the free parameters.

Fixed values are constants and ties are substituted. A polynomial's entries in `theta` are its coefficients
in Chebyshev polynomials across the data, which stay independent where raw powers of x do not.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gradfit.data.points import Points
from gradfit.data.stack import Stack
from gradfit.engine.program import Program, compile_program
from gradfit.lazy import lazy
from gradfit.models.constraints import Constraints, tie_graphs
from gradfit.models.functions import compute
from gradfit.models.graph import ONE, ZERO, Node, parameter, total, variable
from gradfit.models.language import SPOT_TERMS
from gradfit.models.losses import SCALE
from gradfit.models.model import EVERYWHERE, HALF_SPAN, MIDDLE, Model, Piece, substituted
from gradfit.models.structure import find_polynomial, linear_parameters, without
from gradfit.problem.evaluators import evaluator_for
from gradfit.problem.likelihoods import Likelihood

FEW_PIECES = 16  # Up to so many peaks, a prediction includes even their farthest tails.


class Layout:
    """All that does not depend on the data or on any value, so that fits can share it."""

    def __init__(
        self, model: Model, fixed: tuple[str, ...], ties: tuple[tuple[str, str], ...], raw: frozenset[str]
    ) -> None:
        self._arguments = model, fixed, ties, raw
        self.model, self.fixed, self.ties = model, fixed, dict(ties)
        self.evaluator = evaluator_for(model)
        self.tied = tie_graphs(ties, model)
        known = {*fixed, *self.tied}
        self.free = tuple(name for name in model.parameters if name not in known)
        self.index = {name: k for k, name in enumerate(self.free)}
        self.pieces = [substituted(piece, self.tied) for c in model.components for piece in c.pieces]
        x = variable(model.variables[0])
        self.polynomial = find_polynomial([piece.node for piece in self.pieces], x, self.index.keys() - raw)
        powers = self.polynomial.names if self.polynomial else ()
        self.coefficients = np.array([self.index[name] for name in powers], int)
        if self.polynomial:
            names = self.polynomial.names
            rest = (Piece(without(piece.node, names), piece.support) for piece in self.pieces)
            self.pieces = [
                *(piece for piece in rest if piece.node is not ZERO),
                Piece(_chebyshev_sum(names, x)),
            ]
        self.spans = any(MIDDLE.value in piece.node.parameters for piece in self.pieces)
        self.values = (*self.free, *fixed, *((MIDDLE.value, HALF_SPAN.value) if self.spans else ()))
        self._programs: dict[tuple[str | None, bool], Program] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """Programs are not pickled: they are quickly made again, and kernels refuse read-only ones."""
        return Layout, self._arguments

    @lazy
    def linear(self) -> np.ndarray:
        """1 for each free parameter that can be solved for directly, else 0."""
        nodes = [piece.node for piece in self.pieces]
        found = linear_parameters(nodes, self.free) if nodes else self.evaluator.linear(self)
        return np.array([name in found for name in self.free], float)

    @lazy
    def coefficient_places(self) -> np.ndarray | slice:
        """`coefficients`, as a slice where they lie side by side, since that is the quicker index."""
        first, last = self.coefficients[[0, -1]].tolist()
        step = 1 if last > first else -1
        together = (np.diff(self.coefficients) == step).all()
        return slice(first, last + step if last else None, step) if together else self.coefficients

    @lazy
    def shows_its_starts(self) -> bool:
        """Whether all that needs a start is a spot's, which can be seen in the data."""
        own = {name for c in self.model.components if c.kind in SPOT_TERMS for name in c.names}
        return bool(own) and all(name in own or self.linear[k] for name, k in self.index.items())

    @lazy
    def is_linear(self) -> bool:
        return bool(self.linear.all())

    def program(self, loss: Likelihood | None, weighted: bool = False) -> Program:
        """With derivatives. A loss that is not quadratic takes its scale as one more value."""
        if (found := self._programs.get(key := (None if loss is None else loss.cost, weighted))) is None:
            values = self.values if loss is None or loss.is_quadratic else (*self.values, SCALE.value)
            found = self._programs[key] = compile_program(
                self.pieces, values, len(self.free), self.model.variables, loss, weighted
            )
        return found

    @lazy
    def predictor(self) -> Program:
        few = len(self.pieces) <= FEW_PIECES
        pieces = [Piece(piece.node, piece.support and EVERYWHERE) if few else piece for piece in self.pieces]
        return compile_program(pieces, self.values, 0, self.model.variables, None)


layout_of = lru_cache(maxsize=512)(Layout)
_NO_CONSTANTS = np.empty(0)


def _chebyshev_sum(names: tuple[str, ...], x: Node) -> Node:
    u = (x - MIDDLE) / HALF_SPAN
    basis = [ONE, u]
    while len(basis) < len(names):
        basis.append((u + u) * basis[-1] - basis[-2])
    return total(parameter(name) * term for name, term in zip(names, basis, strict=True))


def columns_of(table: np.ndarray) -> list[Any]:
    """A vector's entries as floats, or a table's columns."""
    return table.tolist() if table.ndim == 1 else list(table.T)


def side_by_side(columns: list[Any]) -> np.ndarray:
    """The inverse of `columns_of`. A number among arrays stands for a whole column."""
    for column in columns:
        if type(column) is np.ndarray:
            return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=float)
    return np.array(columns, float)


@dataclass(eq=False)
class Curve:
    """With a row of `constants` for each of several curves, `theta` has a row for each too."""

    layout: Layout
    constants: np.ndarray  # The layout's values after the free ones.
    is_noisy: bool = False  # An untraced function that has proved too rough for fine differences.

    @classmethod
    def of(cls, model: Model, constraints: Constraints, points: Points, centred: bool = True) -> "Curve":
        """`constraints` is resolved. Unless `centred`, `theta` holds exactly the user's own parameters."""
        raw = frozenset(constraints.bounds if centred else model.parameters)
        layout = layout_of(model, tuple(constraints.fixed), tuple(constraints.ties.items()), raw)
        return cls.across(layout, list(constraints.fixed.values()), points)

    @classmethod
    def across(cls, layout: Layout, fixed: list[Any], points: Points | Stack) -> "Curve":
        """With its polynomials and splines built on the range of the points."""
        if layout.spans:
            ends: Any = points.extent
            low, high = ends
            half_span = (high - low) / 2 + (high == low) * (abs(high) + (high == 0))  # Never zero.
            fixed = [*fixed, (low + high) / 2, half_span]
        return cls(layout, side_by_side(fixed) if fixed else _NO_CONSTANTS)

    @property
    def model(self) -> Model:
        return self.layout.model

    @property
    def free(self) -> tuple[str, ...]:
        return self.layout.free

    def values(self, theta: np.ndarray) -> np.ndarray:
        """What the programs take, for one `theta` or a row each."""
        if not self.constants.size:
            return np.ascontiguousarray(theta)
        if theta.ndim == 1:
            return np.array(theta.tolist() + self.constants.tolist())
        values = np.empty((*theta.shape[:-1], len(self.layout.values)))
        values[..., : theta.shape[-1]], values[..., theta.shape[-1] :] = theta, self.constants
        return values

    @lazy
    def conversion(self) -> np.ndarray:
        """The matrix that turns the Chebyshev coefficients into the user's."""
        assert self.layout.polynomial
        middle, half = columns_of(self.constants)[-2:]
        multipliers = self.layout.polynomial.multipliers
        zeros = [0 * half] * len(multipliers)  # Numbers, or arrays along the curves.
        columns = [[half / half, *zeros[1:]], [-middle / half, 1 / half, *zeros[2:]]]
        while len(columns) < len(zeros):
            terms = zip([0.0, *columns[-1]], columns[-1], columns[-2], strict=False)
            columns.append([2 * (lower - middle * same) / half - older for lower, same, older in terms])
        return np.array(
            [[entry / by for entry, by in zip(column, multipliers, strict=True)] for column in columns]
        ).T

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        """The user's own free parameters, along the last axis. The map is linear."""
        if not self.layout.polynomial:
            return theta
        converted, own = theta.copy(), (..., self.layout.coefficient_places)
        if self.constants.ndim == 1:
            converted[own] = theta[own].dot(self.conversion.T)
        else:
            converted[own] = np.einsum("...ij,...j->...i", self.conversion, theta[own])
        return converted

    @lazy
    def user_gradients(self) -> np.ndarray:
        """The gradient in `theta` of each of the user's free parameters, a row each."""
        unit, own = np.eye(len(self.free)), self.layout.coefficients
        if not self.layout.polynomial:
            return unit
        gradients = np.tile(unit, (*self.constants.shape[:-1], 1, 1))
        gradients[..., own[:, None], own] = self.conversion
        return gradients

    def from_user(self, given: Mapping[str, Any], default: float = 0.0) -> np.ndarray:
        theta = side_by_side([given.get(name, default) for name in self.free])
        if self.layout.polynomial:
            own = (..., self.layout.coefficients)
            theta[own] = np.linalg.solve(self.conversion, theta[own][..., None])[..., 0]
        return theta

    def named(self, theta: np.ndarray) -> dict[str, Any]:
        """Every parameter of the model, and the span that splines are built on."""
        columns = columns_of(self.to_user(theta)) + columns_of(self.constants)
        values = dict(zip(self.layout.values, columns, strict=True))
        for name, node in self.layout.tied.items():
            value = compute(node, values)
            values[name] = value if np.ndim(value) else float(value)
        return values

    def arguments(self, theta: np.ndarray) -> np.ndarray:
        """The values of all the model's parameters, in its order."""
        if not (self.layout.fixed or self.layout.tied):
            return self.to_user(theta)
        named = self.named(theta)
        return np.array([named[name] for name in self.model.parameters])

    def predict(self, theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self.layout.evaluator.values(self, theta, x)

    def jacobian(self, theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        """A row for the derivative by each entry of `theta`, then one for the curve itself."""
        return self.layout.evaluator.tangent(self, x, slice(None), None)(theta, False)
