"""Starting values drawn from a formula's own structure, on the data's own scales.

A formula shows its shape only where the argument of each function is near 1 and the terms of each sum are
of like size. So each node is given a size to aim at and passes a fitting aim down to its arguments, until
a parameter takes it up. Positions, widths, rates, frequencies and exponents all follow from that, in any
units. Every array has a row for each draw, and a column for each probe point where it varies with x.

The ranges and chances are empirical. Check a change with benchmarks/search_accuracy.py.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gradfit.models.functions import compute_node
from gradfit.models.graph import Node, factors, summands, walk
from gradfit.search.sampler import Sampler

PERIODIC = ("sin", "cos", "tan")
_POSITIVE_ARGUMENT = ("log", "log1p", "gammaln", "gamma", "arccosh")
_POWERS = {"abs": 1.0, "sqrt": 0.5, "cbrt": 1 / 3}

# Ranges, within which sizes are drawn evenly in their logarithm.
ARGUMENT = 0.3, 6  # By how much an exponent or another function's argument changes across the data.
POWER = 0.3, 4
LIKE_SIZE = 0.1, 3  # Of a term beside the others in its sum.
SMALL_OFFSET = 0.03, 3  # Of a constant term, which matters wherever the others are small.
GAP = 0.003, 5  # From the data to a pole or the edge of a domain, in spans of the data.
NEAR_BOUND = 1e-4, 1  # From the bound that is nearer zero, as a share of the interval.
ANY_CYCLES = 0.2, 30  # Across the data.
# Chances.
POSITIVE, POSITIVE_IF_ONE_SIDED = 0.78, 0.9  # People write formulas so that most parameters are positive.
EVEN_IN_BOUNDS, KEPT_IN_BOUNDS = 0.6, 0.7  # Bounds hint at a size, but so does the formula.
THROUGH_ZERO, THROUGH_ZERO_IF_ONE_SIDED = 0.5, 0.1
BELOW_IF_ONE_SIDED = 0.75  # A threshold more often lies before the data than after it.
FROM_PERIODOGRAM = 0.75
# That a constant puts its sum's zero within the data, and just outside it. By whether the sum is one-sided,
# and whether the constant is a position, as in x - c.
ZERO_WITHIN_AND_BESIDE = {
    (False, True): (0.75, 0.2),
    (False, False): (0.25, 0.15),
    (True, True): (0.15, 0.75),
    (True, False): (0.03, 0.22),
}
HARMONICS = 1, 1, 1, 1, 1, 0.5, 0.5, 2  # Of a periodogram's peak. A square doubles a wave's frequency.
FLATTENING = (
    0.7  # The power of a peak's height to which its chance is in proportion, so that weak ones count.
)
DETUNING = 0.15  # In cycles across the data: about the periodogram's own resolution.


class Aim(NamedTuple):
    size: Any = None  # None where nothing says how large the node should be.
    exact: Any = False  # Where the sign of `size` is meant too.
    measure: str = "value"  # What has that size: a "value", a "change", the whole "range" or the "top".
    level: Any = 0.0  # The value that a sum should pass through.
    one_sided: bool = False  # Whether passing through zero would be a pole or leave the domain.


class Probes(NamedTuple):
    """A few of the points, on which the draws are worked out."""

    leaves: Mapping[str, Any]  # The variables there, and the fixed values.
    shares: np.ndarray  # The chance of each to be where something happens.
    y_size: float
    x_size: float
    cycles: Callable[[Node], tuple[np.ndarray, np.ndarray]]  # The periodogram against a function of x.


class StartSampler(Sampler):
    def __init__(
        self,
        probes: Probes,
        bounds: Mapping[str, tuple[float, float]],
        kept: Mapping[str, np.ndarray],
        count: int,
        rng: np.random.Generator,
    ) -> None:
        """`kept` has values that stand, and NaN where one is to be drawn."""
        super().__init__(count, rng, probes.shares)
        self.probes, self.bounds, self.kept = probes, bounds, kept
        self.drawn: dict[str, Any] = dict(probes.leaves)
        self._values: dict[Node, Any] = {}

    def value(self, root: Node) -> Any:
        if root not in self._values:
            for node in walk(root):
                if node.op in ("parameter", "variable"):
                    self._values[node] = self.drawn[node.value]
                elif node not in self._values:
                    self._values[node] = compute_node(node, [self._values[arg] for arg in node.args])
        return self._values[root]

    def is_open(self, node: Node) -> bool:
        return not node.parameters <= self.drawn.keys()

    def is_elastic(self, node: Node) -> bool:
        """Whether an open parameter can give the node any size."""
        if not self.is_open(node) or node.op == "parameter":
            return self.is_open(node)
        if node.op in ("add", "sub"):
            return all(self.is_elastic(term) for _, term in summands(node))
        if node.op in ("mul", "div", "neg"):
            return any(self.is_elastic(factor) for _, factor in factors(node))
        if _is_exponential(node):
            return any(not term.varies and self.is_elastic(term) for _, term in summands(node.args[-1]))
        return (node.op in _POWERS or node.op == "pow") and self.is_elastic(node.args[0])

    def ordered(self, parts: list[tuple[int, Node]]) -> list[tuple[int, Node]]:
        """A parameter takes its value from its first use, so the most telling uses come first."""
        return sorted(
            parts, key=lambda part: (self.is_open(part[1]), self.is_elastic(part[1]), not part[1].varies)
        )

    def settle(self, node: Node, aim: Aim) -> None:
        """Give every open parameter under the node a value."""
        if not self.is_open(node):
            return
        if not node.varies and aim.size is not None:
            aim = aim._replace(size=self.typical(aim.size), measure="value")
        if node.op == "parameter":
            self._parameter(node.value, aim)
        elif node.op in ("add", "sub"):
            self._sum(node, aim)
        elif node.op in ("mul", "div", "neg"):
            self._product(node, aim)
        elif _is_exponential(node):
            self._exponential(node, aim)
        elif node.op == "pow" or node.op in _POWERS:
            self._power(node, aim)
        elif node.op in ("less", "less_equal", "not_equal", "min", "max"):
            self._sum(node.args[0] - node.args[1], Aim(aim.size if node.op in ("min", "max") else None))
        elif node.op == "where":
            self.settle(node.args[0], Aim())
            for branch in node.args[1:]:
                self.settle(branch, aim)
        elif node.op in PERIODIC and node.varies:
            self.settle(
                node.args[0],
                Aim(self._angles(node.args[0]), measure="range", level=self.uniform(-np.pi, np.pi)),
            )
        else:
            size, positive = self.log_uniform(*ARGUMENT), node.op in _POSITIVE_ARGUMENT
            for arg in node.args:
                self.settle(arg, Aim(size, measure="value" if positive else "change", one_sided=positive))
        for arg in node.args:  # Whatever a simplification above has passed over.
            self.settle(arg, Aim())

    def _parameter(self, name: str, aim: Aim) -> None:
        size = aim.size
        if size is None:
            x, y = self.probes.x_size, self.probes.y_size
            size = self.rng.choice([1, 1, y, y, x, 1 / x, y / x, y * x], (self.count, 1))
            size = size * self.log_uniform(*LIKE_SIZE)
        positive = self.chance(POSITIVE_IF_ONE_SIDED if aim.one_sided else POSITIVE)
        value = np.where(aim.exact, size, np.abs(size) * np.where(positive, 1, -1))
        low, high = self.bounds.get(name, (-np.inf, np.inf))
        if math.isfinite(high - low):
            share = np.where(self.chance(EVEN_IN_BOUNDS), self.uniform(), self.log_uniform(*NEAR_BOUND))
            inside = low + (high - low) * share if abs(low) <= abs(high) else high - (high - low) * share
            value = np.where((low <= value) & (value <= high) & self.chance(KEPT_IN_BOUNDS), value, inside)
        elif math.isfinite(low) or math.isfinite(high):
            value = np.where(value < low, 2 * low - value, np.where(value > high, 2 * high - value, value))
        self.drawn[name] = (
            np.where(np.isnan(self.kept[name]), value, self.kept[name]) if name in self.kept else value
        )

    def _product(self, node: Node, aim: Aim) -> None:
        parts, known = self.ordered(factors(node)), 1.0
        for index, (power, factor) in enumerate(parts):
            own = Aim(one_sided=aim.one_sided or power < 0)
            later = (other for _, other in parts[index + 1 :])
            if aim.size is not None and self.is_elastic(factor) and not self._can_absorb(later, factor):
                rest = known
                for other_power, other in parts[index + 1 :]:
                    rest = rest if self.is_open(other) else rest * self.value(other) ** other_power
                size = (aim.size / self.measured(rest, aim.measure)) ** power
                own = own._replace(size=size, exact=aim.exact, measure=aim.measure if power > 0 else "value")
            self.settle(factor, own)
            known = known * self.value(factor) if power > 0 else known / self.value(factor)

    def _can_absorb(self, later: Any, factor: Node) -> bool:
        """Whether a later factor will still be free to set the product's size."""
        return any(
            self.is_elastic(other) and other.parameters - factor.parameters - self.drawn.keys()
            for other in later
        )

    def _sum(self, node: Node, aim: Aim) -> None:
        known, known_sign = None, 0
        for sign, term in self.ordered(summands(node)):
            if not self.is_open(term):
                pass
            elif known is None or aim.measure == "top":
                self.settle(term, aim._replace(size=None if aim.size is None else sign * aim.size, level=0.0))
            elif not term.varies and np.ndim(known) == 2 and known.shape[1] > 1:
                self.settle(term, self._offset(known, sign, sign != known_sign, aim))
            elif term.varies and np.ndim(known) == 0 and sign * known < 0:
                # As in x/x0 - 1, which often passes through zero at a feature far narrower than x0.
                crossing = self.chance(THROUGH_ZERO_IF_ONE_SIDED if aim.one_sided else THROUGH_ZERO)
                size = -sign * known * np.where(crossing, 1, self.log_uniform(*LIKE_SIZE))
                self.settle(term, Aim(size, crossing, one_sided=aim.one_sided))
            else:
                size = np.where(known != 0, known, 1.0 if aim.size is None else aim.size)
                self.settle(
                    term,
                    Aim(
                        size * self.log_uniform(*(LIKE_SIZE if term.varies else SMALL_OFFSET)),
                        one_sided=aim.one_sided,
                    ),
                )
            known = sign * self.value(term) + (0.0 if known is None else known)
            known_sign = sign if term.varies or not known_sign else known_sign

    def _offset(self, known: np.ndarray, sign: int, subtracted: bool, aim: Aim) -> Aim:
        """A constant beside a varying part: a position within the data, one just outside, or a like size."""
        if aim.measure == "range":  # A phase.
            return Aim(sign * (aim.level - self.anchor(known)), True)
        is_position = subtracted or (aim.measure == "change" and not aim.one_sided)
        inside, outside = ZERO_WITHIN_AND_BESIDE[aim.one_sided, is_position]
        least, most = (
            np.fmin.reduce(known, axis=1, keepdims=True),
            np.fmax.reduce(known, axis=1, keepdims=True),
        )
        gap = (most - least) * self.log_uniform(*GAP)
        edge = np.where(self.chance(BELOW_IF_ONE_SIDED if aim.one_sided else 0.5), least - gap, most + gap)
        kind = self.uniform()
        crossing = sign * (aim.level - np.where(kind < inside, self.anchor(known), edge))
        exact = kind < inside + outside
        return Aim(
            np.where(exact, crossing, self.typical(known) * self.log_uniform(*LIKE_SIZE)),
            exact,
            one_sided=aim.one_sided,
        )

    def _exponential(self, node: Node, aim: Aim) -> None:
        exponent = node.args[-1]
        log_base = 1.0 if node.op == "exp" else np.log(self.value(node.args[0]))
        if exponent.varies or aim.size is None:
            self.settle(exponent, Aim(self.log_uniform(*ARGUMENT) / log_base, measure="change"))
        else:  # The exponent is the logarithm of a size.
            self.settle(exponent, Aim(np.log(np.abs(aim.size)) / log_base, True))

    def _power(self, node: Node, aim: Aim) -> None:
        base = node.args[0]
        if node.op == "pow" and node.args[1].varies and not base.varies:  # As in a*r^x: r is near 1.
            self.settle(node.args[1], Aim(self.log_uniform(*ARGUMENT), measure="change"))
            rate = self.log_uniform(*ARGUMENT) / self.typical(
                self.measured(self.value(node.args[1]), "change")
            )
            self.settle(base, Aim(np.exp(np.where(self.chance(0.5), rate, -rate)), True))
            return
        if node.op == "pow":
            self.settle(node.args[1], Aim(self.log_uniform(*POWER)))
        power = self.value(node.args[1]) if node.op == "pow" else _POWERS[node.op]
        even = node.op == "abs" or (np.ndim(power) == 0 and power % 2 == 0)
        size = None if aim.size is None else np.abs(aim.size) ** (1 / power)
        measure = "change" if even and aim.measure != "top" else "top" if aim.measure == "top" else "value"
        self.settle(base, Aim(size, measure=measure, one_sided=not even))

    def _angles(self, argument: Node) -> np.ndarray:
        """The angle swept across the data: mostly a periodogram's peak."""
        drawn_in = [n for n in walk(argument) if n.varies and not n.parameters]
        cycles, power = self.probes.cycles(drawn_in[-1] if drawn_in[-1].op != "variable" else drawn_in[0])
        chosen = self.rng.choice(cycles, (self.count, 1), p=power**FLATTENING / (power**FLATTENING).sum())
        chosen = (chosen + self.uniform(-DETUNING, DETUNING)) * self.rng.choice(HARMONICS, (self.count, 1))
        return 2 * np.pi * np.where(self.chance(FROM_PERIODOGRAM), chosen, self.log_uniform(*ANY_CYCLES))


def _is_exponential(node: Node) -> bool:
    return node.op == "exp" or (node.op == "pow" and node.args[0].op == "constant" and node.args[0].value > 0)


def draw_starts(
    root: Node,
    probes: Probes,
    bounds: Mapping[str, tuple[float, float]],
    kept: Mapping[str, np.ndarray],
    count: int,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """`count` values for each parameter of the root that the probes do not fix."""
    sampler = StartSampler(probes, bounds, kept, count, rng)
    with np.errstate(all="ignore"):
        for _, term in sampler.ordered(summands(root)):
            sampler.settle(term, Aim(probes.y_size, measure="top"))
    return {
        name: np.broadcast_to(sampler.drawn[name], (count, 1))[:, 0]
        for name in root.parameters - probes.leaves.keys()
    }
