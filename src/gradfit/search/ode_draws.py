"""Random starts for differential equations, by dimensional analysis.

The terms of a sum are of like size, a function's argument is near 1, an output is as large as its data, and
each term of a rate changes its state in a time that the data can show. In the logarithms of the parameters
and of the states' sizes these are linear equations. Their solutions, for right sides drawn at random, are
the starts, in whatever units. The numbers are empirical: check a change with benchmarks/ode_accuracy.py.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradfit.models.functions import JUMPS, compute
from gradfit.models.graph import ONE, Node, apply, names, rebuild, substitute, summands, walk
from gradfit.models.system import TIME, Ode
from gradfit.problem.problem import Problem
from gradfit.search.draws import Draws
from gradfit.search.features import Outline
from gradfit.search.starts import PERIODIC

# A set of draws shares them: sizes depend on them.
EXPONENTS, SETS_OF_EXPONENTS = (0.6, 1.1, 1.5, 2.1, 3.1), 4
SLOWEST, FASTEST = 0.5, 2.0  # Rates, in units of the data's whole span and of its finest spacing.
TOWARDS_SLOW = 1.5  # The power of an even draw that places a rate between those, in its logarithm.
JITTER = 0.5  # Of each parameter's logarithm, on top of all else.
_POWERS = {"neg": 1.0, "abs": 1.0, "sqrt": 0.5, "cbrt": 1 / 3}
Size = np.ndarray | None  # A logarithm, as coefficients of the unknowns and of 1. None is that of zero.


class Kind(NamedTuple):
    """Of an equation: the range of its right side's ratio, and its weight where equations disagree."""

    low: float
    high: float
    weight: float


OUTPUT, MOMENT = Kind(0.7, 1.4, 10.0), Kind(0.03, 1.0, 10.0)  # Of the data's size, and of their span.
ALIKE, ARGUMENT, INITIAL = Kind(0.1, 10.0, 0.5), Kind(0.3, 6.0, 0.3), Kind(0.1, 1.5, 0.3)
RATE, ANGLE = Kind(1.0, 1.0, 1.0), Kind(1.0, 1.0, 0.5)  # These two have the range of the data's rates.


class _Equations:
    def __init__(self, unknowns: Sequence[str], known: Mapping[str, Any]) -> None:
        self.units, self.known = dict(zip([*unknowns, ""], np.eye(len(unknowns) + 1), strict=True)), known
        # Equations with one key, such as those of one flux in two states, get the same right side.
        self.rows: list[tuple[np.ndarray, Kind, Hashable]] = []
        self.sizes: dict[Node, Size] = {}

    def number(self, values: Any) -> Size:
        largest = float(np.abs(values).max(initial=0.0))
        return math.log(largest) * self.units[""] if 0 < largest < math.inf else None

    def equate(self, one: Size, other: Size, kind: Kind, key: Hashable = None) -> None:
        if one is not None and other is not None and (one - other)[:-1].any():
            self.rows.append((one - other, kind, key or len(self.rows)))

    def size(self, root: Node) -> Size:
        for node in walk(root):
            if node not in self.sizes:
                self.sizes[node] = self._size(node, [self.sizes[arg] for arg in node.args])
        return self.sizes[root]

    def _is_known(self, node: Node) -> bool:
        return self.known.keys() >= {*node.parameters, *(names("variable", node) if node.varies else ())}

    def _size(self, node: Node, args: list[Size]) -> Size:
        one = 0 * self.units[""]
        if self._is_known(node):
            return self.number(compute(node, self.known))
        if not args:
            return self.units[node.value]
        if node.op in ("add", "sub", "min", "max", "where") or (node.op in JUMPS and len(args) == 2):
            parts = [size for size in args[node.op == "where" :] if size is not None]
            if len(parts) == 2:
                self.equate(parts[0], parts[1], ALIKE)
            return one if node.op in JUMPS else np.mean(parts, axis=0) if parts else None
        if args[0] is None or (args[-1] is None and node.op in ("mul", "div")):
            return None
        if node.op in ("mul", "div"):
            return args[0] + (1 if node.op == "mul" else -1) * args[1]  # type: ignore[operator]
        if node.op == "pow" and self._is_known(node.args[1]):
            return args[0] * float(np.mean(compute(node.args[1], self.known)))
        if node.op in _POWERS:
            return args[0] * _POWERS[node.op]
        if node.op in PERIODIC and TIME in names("variable", node):
            self.equate(args[0], self.units[TIME], ANGLE)
        elif node.op != "sign":
            self.equate(args[-1], one, ARGUMENT)
        return one


class OdeDraws(Draws):
    """Each is positive, unless it is a logarithm or a bound forbids that."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        model, layout, x = problem.curve.model, problem.curve.layout, problem.points.x
        assert isinstance(model, Ode)
        self.model, self.free, self.linear, self.groups = model, layout.free, layout.linear, []
        self.log_bases = np.zeros(len(self.free))  # For a parameter that is a logarithm, that of its base.
        self.rates = {state: self._prepared(node) for state, node in model.rates.items()}
        self.initial = [self._prepared(node) for node in model.initial.values()]
        self.outputs = [self._prepared(node) for node in model.outputs]
        self.known = dict(zip(layout.fixed, problem.curve.constants, strict=True))
        self.known |= dict(zip(model.constants, x[1:], strict=False))
        self.known |= dict(zip(model.inputs.names, model.inputs.table.T[2:], strict=True))
        gaps = np.diff(np.unique(np.append(x[0], model.start)))
        self.span = float(gaps.sum()) or 1.0
        self.finest = float(min(gaps[0], np.median(gaps))) if gaps.size else 1.0
        nodes = walk(*self.rates.values(), *self.initial, *self.outputs)
        raised = {
            name for n in nodes if n.op == "pow" and not n.args[1].varies for name in n.args[1].parameters
        }
        self.exponents = np.array([name in raised for name in self.free], bool)
        sets = rng.choice(EXPONENTS, (SETS_OF_EXPONENTS if self.exponents.any() else 1, self.exponents.sum()))
        self._solutions = [(exponents, *self._solution(exponents)) for exponents in sets]

    def _prepared(self, root: Node) -> Node:
        """With the ties in place, and with exp(a + b*x) as a*exp(b*x), where a now stands for its power."""
        new: dict[Node, Node] = {}
        for node in walk(root := substitute(root, self.problem.curve.layout.tied)):
            new[node] = rebuild(node, [new[arg] for arg in node.args])
            if node.op == "exp" or (
                node.op == "pow" and node.args[0].op == "constant" and node.args[0].value > 0
            ):
                log_base, new[node] = 1.0 if node.op == "exp" else math.log(node.args[0].value), ONE
                for sign, term in summands(new[node.args[-1]]):
                    if is_log := term.op == "parameter" and term.value in self.free:
                        self.log_bases[self.free.index(term.value)] = log_base
                    new[node] *= term**sign if is_log else apply("exp", sign * log_base * term)
        return new[root]

    def _solution(self, exponents: np.ndarray) -> tuple[np.ndarray, _Equations]:
        """The matrix from right sides to the parameters' logarithms."""
        points, chosen = self.problem.points, np.array(self.free)[self.exponents].tolist()
        found = _Equations(
            [*self.free, *self.rates, TIME], self.known | dict(zip(chosen, exponents, strict=True))
        )
        found.equate(found.units[TIME], found.number(self.span + abs(self.model.start)), MOMENT)
        for k, output in enumerate(self.outputs):
            y = points.y[points.x[-1] == k] if len(self.outputs) > 1 else points.y
            found.equate(found.size(output), found.number(y), OUTPUT)
        for (state, rate), initial in zip(self.rates.items(), self.initial, strict=True):
            found.equate(found.size(initial), found.units[state], INITIAL)
            for _, term in summands(rate):
                found.equate(found.size(term), found.units[state], RATE, term.parameters)
        weights = np.array([kind.weight for _, kind, _ in found.rows])
        matrix = np.array([row[:-1] for row, _, _ in found.rows]) * weights[:, None]
        return (np.linalg.pinv(matrix, 1e-9) * weights)[: len(self.free)], found

    def _right_sides(self, found: _Equations, count: int) -> np.ndarray:
        keys = list(dict.fromkeys(key for _, _, key in found.rows))
        shares = self.rng.random((count, len(keys)))[:, [keys.index(key) for _, _, key in found.rows]]
        # In some draws the rates lie close together, and in others far apart.
        common, likeness = self.rng.random((2, count, 1))
        slow, fast = math.log(SLOWEST / self.span), math.log(FASTEST / self.finest)
        rates = slow + (fast - slow) * (shares + likeness**2 * (common - shares)) ** TOWARDS_SLOW
        low, high, _ = np.log([kind for _, kind, _ in found.rows]).T
        numbers = [row[-1] for row, _, _ in found.rows]
        return np.where(low == high, rates, low + (high - low) * shares) - numbers

    def values(self, count: int) -> np.ndarray:
        parts = []
        for exponents, matrix, found in self._solutions:
            logs = self.rng.normal(self._right_sides(found, count) @ matrix.T, JITTER)
            logs[:, self.exponents] = np.log(exponents)
            parts.append(logs)
        logs = self.rng.permutation(np.vstack(parts))[:count].clip(-300, 300)
        return np.divide(logs, self.log_bases, out=np.exp(logs), where=self.log_bases != 0)

    def within_bounds(self, drawn: np.ndarray) -> np.ndarray:
        (low, high), shares = self.problem.bounds, self.rng.random(drawn.shape)
        with np.errstate(invalid="ignore"):
            beside = np.where(drawn < low, low + np.abs(drawn), high - np.abs(drawn))
            moved = np.where(np.isfinite(high - low), low + (high - low) * shares, beside)
        return np.where((low <= drawn) & (drawn <= high), drawn, moved)

    def draw(self, outline: Outline, kept: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(kept), self.within_bounds(self.values(len(kept))), kept)

    def screen(self, starts: np.ndarray, count: int, sample: Problem) -> np.ndarray:
        costs = np.array([sample.gram(theta)[-1, -1] for theta in starts])
        return starts[np.argsort(costs)[: min(count, np.isfinite(costs).sum())]]
