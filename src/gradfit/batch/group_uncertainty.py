"""The intervals of a fit of many groups, in time linear in their number.

Each group has its own view of the fit, as a curve of `fit_many` does. Matrices over several groups are put
together from those views, and only for the groups that a question is about.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.batch.uncertainties import joint_uncertainties, sampled, usual_noise
from gradfit.inference.covariance import Covariance
from gradfit.inference.standard_errors import ParameterErrors
from gradfit.inference.uncertainty import Effort, FreeIntervals, Uncertainty
from gradfit.inference.widths import NoiseModel
from gradfit.lazy import lazy
from gradfit.models.graph import Node, parameter, substitute
from gradfit.models.grouped import GroupedModel, by_group, split_name
from gradfit.noise.pattern import Findings, Noise
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.solution import Solution
from gradfit.solvers.stack import StackedSolution

VARIANTS = 2  # Those that every view's noise has.


class GroupUncertainty(Uncertainty):
    def __init__(
        self, solution: Solution, errors: ParameterErrors, model: GroupedModel, solved: StackedSolution
    ) -> None:
        super().__init__(solution, errors=errors, effort=Effort.BEND)
        self.model = model
        self.solved = replace(solved, problem=replace(solved.problem, bounds=solved.problem.limits))
        self.chosen: Sequence[int] = range(len(solved))  # The groups that the matrices hold for.

    @lazy
    def views(self) -> list[Uncertainty]:
        usual = usual_noise(self.solved[sampled(self.solved.cost)])
        return list(joint_uncertainties(lambda: [self.solved], usual))

    def of_group(self, k: int) -> Uncertainty:
        return self.views[k]

    def along(self, x: np.ndarray) -> Iterator[tuple[Uncertainty, Any, np.ndarray]]:
        return ((self.views[k], rows, own_x) for k, rows, own_x in by_group(x))

    def about(self, node: Node) -> tuple[Uncertainty, Node]:
        from scipy import sparse

        labels = {split_name(name)[1] for name in node.parameters} - {""}
        if len(labels) <= 1:
            plain = {name: parameter(split_name(name)[0]) for name in node.parameters}
            return self.views[self.model.numbers[labels.pop()] if labels else 0], substitute(node, plain)
        few = copy(self)
        for name in ("covariance", "noise_model"):
            vars(few).pop(name, None)
        few.chosen, few.views, few.free = (
            sorted(map(self.model.numbers.__getitem__, labels)),
            self.views,
            self.free,
        )
        few.directions = sparse.eye_array(self.solution.theta.size, format="csr")
        return few, node

    @lazy
    def directions(self) -> Any:
        """Kept, so that `about` can put a sparse identity in its place."""
        return super().directions

    variance = property(lambda self: self.views[0].variance)
    jumps = property(lambda self: [])

    @lazy
    def dof(self) -> int:
        own = sum(np.count_nonzero(view.factor.root[:, : self.solved.p].any(axis=0)) for view in self.views)
        shared = np.count_nonzero(self.views[0].factor.root[:, self.solved.p :].any(axis=0))
        return int(self.solution.problem.n_points - own - shared)

    @property
    def findings(self) -> Findings | None:
        """Only what the groups show together: more scatter than was stated."""
        if not self.absolute or self.dof < 1:
            return None
        excess = np.square(self.solution.problem.residuals(self.solution.theta)).sum() / self.dof
        return (
            Findings(excess=float(excess))
            if excess > 1 + self.solution.problem.loss.excess_evidence * (2 / self.dof) ** 0.5
            else None
        )

    @lazy
    def _sources(self) -> np.ndarray:
        return self.model.sources(self.solved.problem.curve.free)

    @lazy
    def free(self) -> FreeIntervals:
        ends = np.array([view.free.ends for view in self.views])
        shared = self.solved.problem.shared_places
        ends[0, shared] = np.median(ends[:, shared], axis=0)
        is_chance = [[k in view.free.by_chance for k in range(self.solved.p)] for view in self.views]
        by_chance = np.flatnonzero(np.take(is_chance, self._sources)).tolist()
        return FreeIntervals(list(map(tuple, ends.reshape(-1, 2)[self._sources].tolist())), False, by_chance)

    def _columns(self, kind: str) -> tuple[np.ndarray, list[np.ndarray]]:
        """The views' `root` or `null_space` as one: the chosen groups' own columns, then the shared ones.

        With it comes where each chosen view's columns went. Those that hold only zeros go to -1.
        """
        p, count = self.solved.p, len(self.solved.problem.shared)
        tables = np.array([view.directions @ getattr(view.factor, kind) for view in self.views])
        is_used = tables[self.chosen, :, :p].any(axis=1)
        is_shared = tables[..., p:].any(axis=(0, 1))
        numbers = np.where(used := np.append(is_used, is_shared), used.cumsum() - 1, -1)
        own, shared = numbers[: is_used.size].reshape(is_used.shape), numbers[is_used.size :]
        whole = np.zeros((len(tables), p, np.count_nonzero(used) + 1))
        whole[..., shared] = tables[..., p : p + count]
        for k, columns in zip(self.chosen, own, strict=True):
            whole[k][:, columns] = tables[k, :, :p]
        return whole.reshape(len(tables) * p, -1)[self._sources, :-1], [np.append(row, shared) for row in own]

    @lazy
    def covariance(self) -> Covariance:
        norms = np.take([view.factor.column_norms for view in self.views], self._sources)
        factor = CovarianceFactor(self._columns("root")[0], self._columns("null_space")[0], norms)
        return Covariance(factor, np.zeros(norms.size, bool), self.dof, self.variance)

    @lazy
    def noise_model(self) -> NoiseModel:
        """The groups' own columns are orthogonal, so each view gives its rows of the noise's matrices."""
        views, whole, width = [self.views[k] for k in self.chosen], None, self.factor.root.shape[1]
        if views[0].noise is not None:
            found = np.zeros((2 + VARIANTS, width + 1, width + 1))
            for columns, own in zip(self._columns("root")[1], (view.noise for view in views), strict=True):
                assert own and own.ceiling is not None
                found[:, columns[:, None], columns] = [own.covariance, own.ceiling, *own.variants[:VARIANTS]]
            covariance, ceiling, *variants = found[:, :-1, :-1]
            whole = Noise(Findings(), covariance, np.array(variants), self.dof, ceiling)
        knots = ((k, self.views[k].noise_model.scatter) for k in self.chosen)
        scatter = np.hstack([np.vstack([own, np.full(own.shape[1], k)]) for k, own in knots])
        return NoiseModel(whole, scatter, np.zeros(self.solution.theta.size))
