"""A model as solvers see it: a function of x and of one vector, `theta`, the free parameters.

Fixed values are constants and ties are substituted. A polynomial's entries in `theta` are its coefficients
in Chebyshev polynomials across the data, which stay independent where raw powers of x do not.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gradfit.data.points import Points
from gradfit.engine.program import Program, compile_program
from gradfit.lazy import lazy
from gradfit.models.constraints import Constraints, tie_graphs
from gradfit.models.functions import compute
from gradfit.models.graph import ONE, ZERO, Node, parameter, total, variable
from gradfit.models.losses import SCALE, Likelihood
from gradfit.models.model import EVERYWHERE, HALF_SPAN, MIDDLE, Model, Piece, substituted
from gradfit.models.structure import find_polynomial, linear_parameters, without
from gradfit.solvers.evaluators import evaluator_for


class Layout:
    """All that does not depend on the data or on any value, so that fits can share it."""

    def __init__(
        self, model: Model, fixed: tuple[str, ...], ties: tuple[tuple[str, str], ...], raw: frozenset[str]
    ) -> None:
        self._arguments = model, fixed, ties, raw
        self.model, self.fixed, self.ties = model, fixed, dict(ties)
        self.evaluator = evaluator_for(model)
        self.tied = tie_graphs(ties, model)
        self.free = tuple(name for name in model.parameters if name not in fixed and name not in self.tied)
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
        self._programs: dict[tuple[Likelihood | None, bool], Program] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """Programs are not pickled: they are quickly made again, and kernels refuse read-only ones."""
        return Layout, self._arguments

    @lazy
    def linear(self) -> np.ndarray:
        """1 for each free parameter that can be solved for directly, else 0."""
        found = linear_parameters([piece.node for piece in self.pieces], self.free) if self.pieces else []
        return np.array([name in found for name in self.free], float)

    @lazy
    def coefficient_places(self) -> np.ndarray | slice:
        """`coefficients`, as a slice where they lie side by side, since that is the quicker index."""
        first, last = self.coefficients[[0, -1]].tolist()
        step = 1 if last > first else -1
        together = (np.diff(self.coefficients) == step).all()
        return slice(first, last + step if last else None, step) if together else self.coefficients

    @lazy
    def is_linear(self) -> bool:
        return bool(self.linear.all())

    def program(self, loss: Likelihood | None, weighted: bool = False) -> Program:
        """With derivatives. A loss that is not quadratic takes its scale as one more value."""
        if (loss, weighted) not in self._programs:
            values = self.values if loss is None or loss.is_quadratic else (*self.values, SCALE.value)
            self._programs[loss, weighted] = compile_program(
                self.pieces, values, len(self.free), self.model.variables, loss, weighted
            )
        return self._programs[loss, weighted]

    @lazy
    def predictor(self) -> Program:
        # Up to a few peaks, even the farthest tails are worth their time.
        few = len(self.pieces) <= 16
        pieces = [Piece(piece.node, piece.support and EVERYWHERE) if few else piece for piece in self.pieces]
        return compile_program(pieces, self.values, 0, self.model.variables, None)


layout_of = lru_cache(maxsize=512)(Layout)


def _chebyshev_sum(names: tuple[str, ...], x: Node) -> Node:
    u = (x - MIDDLE) / HALF_SPAN
    basis = [ONE, u]
    while len(basis) < len(names):
        basis.append((u + u) * basis[-1] - basis[-2])
    return total(parameter(name) * term for name, term in zip(names, basis, strict=True))


@dataclass(eq=False)
class Curve:
    layout: Layout
    constants: np.ndarray  # The layout's values after the free ones.
    is_noisy: bool = False  # An untraced function that has proved too rough for fine differences.

    @classmethod
    def of(cls, model: Model, known: Constraints, points: Points, centred: bool = True) -> "Curve":
        """`known` is resolved. Unless `centred`, `theta` holds exactly the user's own parameters."""
        raw = frozenset(known.bounds if centred else model.parameters)
        layout = layout_of(model, tuple(known.fixed), tuple(known.ties.items()), raw)
        constants = list(known.fixed.values())
        if layout.spans:
            low, high = points.extent
            constants += [(low + high) / 2, (high - low) / 2 or abs(high) or 1.0]
        return cls(layout, np.array(constants))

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
        middle, half = self.constants[-2:].tolist()
        multipliers = self.layout.polynomial.multipliers
        zeros = [0.0] * len(multipliers)
        columns = [[1.0, *zeros[1:]], [-middle / half, 1 / half, *zeros[2:]]]
        while len(columns) < len(zeros):
            terms = zip([0.0, *columns[-1]], columns[-1], columns[-2], strict=False)
            columns.append([2 * (lower - middle * same) / half - older for lower, same, older in terms])
        return np.array([[c[k] / multiplier for c in columns] for k, multiplier in enumerate(multipliers)])

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        """The user's own free parameters, along the last axis. The map is linear."""
        if not self.layout.polynomial:
            return theta
        converted, own = theta.copy(), (..., self.layout.coefficient_places)
        converted[own] = theta[own].dot(self.conversion.T)
        return converted

    def from_user(self, given: Mapping[str, float], default: float = 0.0) -> np.ndarray:
        theta = np.array([given.get(name, default) for name in self.free], float)
        if self.layout.polynomial:
            theta[self.layout.coefficients] = np.linalg.solve(
                self.conversion, theta[self.layout.coefficients]
            )
        return theta

    def named(self, theta: np.ndarray) -> dict[str, float]:
        """Every parameter of the model, and the span that splines are built on."""
        values = dict(
            zip(self.layout.values, self.to_user(theta).tolist() + self.constants.tolist(), strict=True)
        )
        for name, node in self.layout.tied.items():
            values[name] = float(compute(node, values))
        return values

    def arguments(self, theta: np.ndarray) -> np.ndarray:
        """The values of all the model's parameters, in its order."""
        if not (self.layout.fixed or self.layout.tied):
            return self.to_user(theta)
        named = self.named(theta)
        return np.array([named[name] for name in self.model.parameters])

    def predict(self, theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self.layout.evaluator.values(self, theta, x)

    def slopes(self, theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        """A row for the derivative by each entry of `theta`, then one for the curve itself."""
        return self.layout.evaluator.tangent(self, x, slice(None), None)(theta, False)
