"""Random starts for several responses. Each has its own size and features, so each draws on its own."""

import numpy as np

from gradfit.models.graph import substitute
from gradfit.models.system import System
from gradfit.problem.problem import Problem
from gradfit.search.draws import GraphDraws
from gradfit.search.features import Outline

ORDERS = 3  # In each, a parameter gets its value from the first response that has it.


class ResponseDraws(GraphDraws):
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        model, layout = problem.curve.model, problem.curve.layout
        assert isinstance(model, System)
        self.parts: list[tuple[GraphDraws, np.ndarray, np.ndarray]] = []
        for k, output in enumerate(model.outputs):
            if (rows := np.flatnonzero(problem.points.x[-1] == k)).size:
                points = problem.points.take(rows)
                part = GraphDraws(problem.on(points), rng)
                part.root = substitute(output, layout.tied)
                self.parts.append(
                    (part, rows, np.array([name in part.root.parameters for name in layout.free]))
                )
        self.groups = [own for _, _, own in self.parts if not self.linear[own].all()] or self.groups

    def draw(self, outline: Outline, kept: np.ndarray) -> np.ndarray:
        outlines, drawn = [Outline(outline.values[rows]) for _, rows, _ in self.parts], kept.copy()
        for some in filter(len, np.array_split(drawn, ORDERS)):
            for k in self.rng.permutation(len(self.parts)):
                part, _, own = self.parts[k]
                if np.isnan(some[:, own]).any():
                    some[:, own] = part.draw(outlines[k], some)[:, own]
        return np.where(np.any([own for _, _, own in self.parts], axis=0), drawn, np.nan_to_num(kept, nan=1))
