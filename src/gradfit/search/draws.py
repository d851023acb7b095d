"""Random starts for one problem, whose points are in order."""

from abc import ABC, abstractmethod

import numpy as np

from gradfit.models.functions import compute
from gradfit.models.graph import Node, substitute, total
from gradfit.problem.problem import Problem
from gradfit.search import features
from gradfit.search.features import Outline
from gradfit.search.starts import Probes, draw_starts

PROBES = 64  # Points, at which the sizes of a formula's parts are worked out.
SLOW_CYCLES = np.geomspace(0.5, 16, 48)  # Across the data.


class Draws(ABC):
    linear: np.ndarray  # 1 for each parameter that can be solved for, and so needs no draw.
    groups: list[np.ndarray]  # For each term that has a nonlinear parameter, a mask of its own.

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng

    @abstractmethod
    def draw(self, outline: Outline, kept: np.ndarray) -> np.ndarray:
        """`kept` has a row for each draw: the values that stand, and NaN for the others."""

    def screen(self, starts: np.ndarray, count: int, sample: Problem) -> np.ndarray:
        """The starts that deserve a fit, where not all can have one."""
        return starts

    def resolved(self, ends: np.ndarray) -> np.ndarray | slice:
        """Which of these are no aliases, unless `canonicalise` can fold those back."""
        return slice(None)


class GraphDraws(Draws):
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        layout = problem.curve.layout
        self.root = total(piece.node for piece in layout.pieces)
        if any(c.sketch for c in layout.model.components):
            self.root = substitute(total(c.sketch or c.node for c in layout.model.components), layout.tied)
        self.fixed = dict(zip(layout.values[len(layout.free) :], problem.curve.constants, strict=True))
        self.linear = layout.linear
        owned = (np.array([name in p.node.parameters for name in layout.free], bool) for p in layout.pieces)
        self.groups = [own for own in owned if not self.linear[own].all()]

    def screen(self, starts: np.ndarray, count: int, sample: Problem) -> np.ndarray:
        return starts if sample.evaluator.is_compiled else starts[:: len(starts) // (2 * count) + 1]

    def _leaves(self, rows: np.ndarray | slice) -> dict[str, np.ndarray]:
        columns = zip(self.problem.curve.model.variables, self.problem.points.x, strict=True)
        return self.fixed | {name: x[None, rows] for name, x in columns}

    def draw(self, outline: Outline, kept: np.ndarray) -> np.ndarray:
        problem, free, shares = self.problem, self.problem.curve.free, outline.shares
        rows = features.sample_rows(shares, PROBES, self.rng)

        def cycles(node: Node) -> tuple[np.ndarray, np.ndarray]:
            if node not in outline.cycles:
                along = compute(node, self._leaves(slice(None)))[0]
                outline.cycles[node] = features.strongest_cycles(along, outline.values)
            found, power = outline.cycles[node]
            if len(problem.points.x) == 1:
                return found, power
            # A wave that also runs along another variable cancels out of this one's periodogram.
            return np.append(found, SLOW_CYCLES), np.append(power, np.full(SLOW_CYCLES.size, power.mean()))

        # A probe stands for the rows up to halfway to its neighbours.
        own = np.add.reduceat(shares, np.concatenate([[0], (rows[:-1] + rows[1:] + 1) // 2]))
        sizes = (float(np.abs(values).max()) or 1.0 for values in (problem.points.y, problem.points.x[0]))
        probes = Probes(self._leaves(rows), own, next(sizes), next(sizes), cycles)
        bounds = dict(zip(free, map(tuple, problem.bounds.T), strict=True))
        standing = dict(zip(free, kept.T[..., None], strict=True))
        drawn = draw_starts(self.root, probes, bounds, standing, len(kept), self.rng)
        return np.column_stack(
            [drawn.get(name, np.nan_to_num(kept[:, k], nan=1)) for k, name in enumerate(free)]
        )
