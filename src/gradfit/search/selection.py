"""Models fitted to the same points by least squares, ranked by their evidence."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gradfit.data.points import Points
from gradfit.data.sums import dot
from gradfit.errors import InputError
from gradfit.lazy import lazy
from gradfit.models.constraints import Constraints
from gradfit.models.language import Terms
from gradfit.models.model import Model, build_model
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.problem import Problem
from gradfit.search import features
from gradfit.search.evidence import NOISE_RARITY, ROUNDING, Evidence, Leftovers, evidence, likeliest_weights
from gradfit.search.laws import Law, Values
from gradfit.search.ranking import Found, rivals
from gradfit.search.single import best_fit
from gradfit.search.trials import JUDGED_POINTS, find_start
from gradfit.solvers.local import FAILURES, THOROUGH, solve
from gradfit.solvers.marquardt import STALLED, Settings
from gradfit.solvers.minimise import minimise_each
from gradfit.solvers.solution import Solution

MOST_POINTS = 100_000  # More would not change the choice.
DISGUISE = 10.0  # For a fit that runs away or does not show its law's feature: it imitates some other curve.
FEWEST_TO_SKIP = 40  # Among fewer points, residuals hide too much to rule a law out.
NOISE_PASSES = 3  # Of refitting with new weights, which change the curve that gave them.
DECADES = 100.0  # The ratio of the largest y to the smallest from which the noise is likely to be relative.
LEVEL_RADIUS = 0.1  # Of the points. A running mean of ln y this wide stands in for the curve.
ANY_LAW = Law("")
_BRIEF = THOROUGH._replace(tolerance=1e-9, evaluations=60)
_SCOUT = Settings(tolerance=0, evaluations=8, project=1)
_NUDGE = _BRIEF._replace(evaluations=12)  # After a search on a sample, among points that are slow to fit.


@dataclass(eq=False)
class Candidate:
    solution: Solution
    law: Law
    levels: np.ndarray  # The distinct x.
    is_reweighted: bool  # Whether its weights are for noise that grows with the curve.

    @property
    def model(self) -> Model:
        return self.solution.problem.curve.model

    @lazy
    def values(self) -> dict[str, float]:
        return self.solution.problem.curve.named(self.solution.theta)

    @lazy
    def residuals(self) -> np.ndarray:
        return self.solution.problem.residuals(self.solution.theta)

    @lazy
    def evidence(self) -> Evidence:
        # A nonlinear law in disguise bends to the data as freely as a polynomial does.
        is_free_form = self.is_disguised and not self.solution.problem.curve.layout.is_linear
        return evidence(self.solution, self.residuals, self.law.must_excel or is_free_form)

    @lazy
    def is_disguised(self) -> bool:
        # A corner that sits on a point stalls the solver, and is a minimum all the same.
        runs_away = self.solution.failure not in (None, FAILURES[STALLED])
        with np.errstate(all="ignore"):
            return runs_away or not self.law.shows(self.values, self.levels)

    @property
    def rarity(self) -> float:
        return self.law.rarity + DISGUISE * self.is_disguised

    @lazy
    def score(self) -> float:
        noise = math.log(self.residuals.size) + NOISE_RARITY if self.is_reweighted else 0.0
        return self.evidence.score + self.rarity + noise

    @property
    def is_exact(self) -> bool:
        return self.solution.cost <= ROUNDING * self.solution.problem.points.power

    @lazy
    def leftovers(self) -> Leftovers:
        return Leftovers(0, 0, 0) if self.is_exact else Leftovers.of(self.residuals)

    @lazy
    def is_settled(self) -> bool:
        """Whether it leaves only noise, with no bump or wave in it."""
        limit = features.chance_gain(self.residuals.size)
        return self.is_exact or (
            features.looks_like_noise(self.residuals)
            and max(self.leftovers.bump, self.leftovers.wave) < limit
        )


def _for_choosing(points: Points, rng: np.random.Generator) -> Points:
    """Points that are in order, as few as will do and with nothing in their order that the noise decides."""
    if len(points) > 2 * MOST_POINTS:
        # One point of each pair says where to look and the other is taken, or high noise would be favoured.
        guides = np.arange(0, len(points) - 1, 2) + rng.integers(2, size=len(points) // 2)
        rows = features.sample_rows(features.interest(points.y[guides]), MOST_POINTS, rng)
        points = points.take(guides[rows] ^ 1)
    if len(points.x) == 1 and not np.diff(points.x[0]).all():  # Repeats that are sorted by y look correlated.
        points = points.take(np.lexsort((rng.random(len(points)), points.x[0])))
    return points


class ModelSelection:
    def __init__(
        self,
        points: Points,
        variables: tuple[str, ...],
        constraints: Constraints,
        loss: Likelihood,
        seed: int,
    ) -> None:
        self.plain_points = _for_choosing(features.for_search(points, loss), np.random.default_rng(seed))
        self.points = self.plain_points  # With the weights that the noise calls for, once they are known.
        self.levels = np.unique(self.points.x[0])
        self.variables, self.constraints, self.seed = variables, constraints, seed
        self.candidates: list[Candidate] = []
        self.refusal: InputError | None = None

    @lazy
    def _outline(self) -> features.Outline:
        return features.Outline(self.points.y)

    def enter(self, terms: Terms, rounds: int, law: Law = ANY_LAW) -> Candidate | None:
        """None where the model does not suit the constraints, has too many parameters or is undefined."""
        if law.held.keys() & self.constraints.names:
            law = law._replace(held={})
        constraints = replace(self.constraints, fixed={**self.constraints.fixed, **law.held})
        try:
            model = build_model(terms, self.variables)
            problem = Problem.of(model, constraints := constraints.resolve(model), self.points)
        except InputError as error:
            self.refusal = self.refusal or error
            return None
        start: np.ndarray | None = np.zeros(len(problem.curve.free))
        if law.starts and not constraints.start:
            start = self._best_start(problem, law.starts(self.points))
        elif not problem.curve.layout.is_linear:
            start = find_start(problem, constraints.start, self.seed, rounds, outline=self._outline)
        return None if start is None else self._fit(problem, start, law)

    def _best_start(self, problem: Problem, values: list[Values]) -> np.ndarray:
        starts = np.array([[own.get(name, 0.0) for name in problem.curve.free] for own in values])
        sample = problem.on(features.thinned(self.points, JUDGED_POINTS))
        ends = minimise_each(sample, starts.clip(*problem.bounds), _SCOUT, linear=problem.curve.layout.linear)
        return ends.theta[np.argmin(ends.cost)]

    def _fit(self, problem: Problem, start: np.ndarray, law: Law) -> Candidate | None:
        settings = _BRIEF if len(self.points) <= JUDGED_POINTS else _NUDGE
        solution = solve(problem, start, None if problem.curve.layout.is_linear else settings)
        return self.add(solution, law, self.points is not self.plain_points)

    def add(self, solution: Solution, law: Law, is_reweighted: bool = False) -> Candidate | None:
        if not math.isfinite(solution.cost):
            return None
        self.candidates.append(candidate := Candidate(solution, law, self.levels, is_reweighted))
        return candidate

    @property
    def leader(self) -> Candidate:
        if not self.candidates:
            raise self.refusal or InputError("None of the models is finite on this data.")
        return min(self.candidates, key=lambda candidate: candidate.score)

    def ranked(self, points: Points | None = None) -> list[Candidate]:
        """The best fit of each law, best first. With `points`, among the fits to those."""
        best: dict[tuple[Model, bool], Candidate] = {}
        for candidate in sorted(self.candidates, key=lambda candidate: candidate.score):
            if points is None or candidate.solution.problem.points is points:
                best.setdefault((candidate.model, bool(candidate.law.held)), candidate)
        return list(best.values())

    @lazy
    def oscillates(self) -> bool:
        """Whether a wave is the strongest pattern about the data's trend."""
        if len(self.points) < FEWEST_TO_SKIP:
            return False
        ranks, y = np.arange(len(self.points)) - (len(self.points) - 1) / 2, self.points.y
        patterns = Leftovers.of(y - y.mean() - ranks * (dot(ranks, y) / dot(ranks, ranks)))
        return patterns.wave > max(patterns.bump, patterns.bend)

    def is_hopeless(self, law: Law) -> bool:
        """Whether a law costs more than it could gain from any pattern in the leader's residuals."""
        if not self.candidates or len(self.points) < FEWEST_TO_SKIP or not (leader := self.leader).is_settled:
            return False
        if leader.is_disguised or leader.law.must_excel:
            return False
        if leader.law.is_wave and not law.is_wave and self.oscillates:
            return True
        dearer = (law.size - leader.solution.theta.size) * leader.evidence.penalty
        return dearer + law.rarity - leader.rarity > max(leader.leftovers)

    def weigh_noise(self) -> bool:
        """Refit every model for noise that grows with the curve, while the leader's residuals call for that.

        Returns whether the weights have changed.
        """
        if self.plain_points.weights is not None or len(self.variables) > 1:
            return False
        before, y = self.points, self.points.y
        if before is self.plain_points and 0 < y.min() < y.max() / DECADES:
            # The few largest points may have decided every fit so far, so that no curve shows the noise.
            level = features.smoothed(np.log(y), int(LEVEL_RADIUS * len(y)))
            self._refit(np.exp(level.min() - level))
        for _ in range(NOISE_PASSES):
            leader = self.leader
            curve = leader.solution.problem.predict(leader.solution.theta)
            if leader.is_exact or not np.ptp(curve):
                break
            weights, gain = likeliest_weights(self.points, curve, leader.evidence.outliers)
            # A refit gains a little more, so less than the penalty is asked for.
            if gain < math.log(len(y)) or not self._refit(weights):
                break
        return self.points is not before

    def _refit(self, weights: np.ndarray) -> bool:
        """Keep the weights if they give a new leader."""
        leader, earlier = self.leader, self.points
        self.points = replace(earlier, weights=weights)
        for rival in self.ranked(earlier):
            self._fit(rival.solution.problem.on(self.points), rival.solution.theta, rival.law)
        if self.leader is leader:
            self.points = earlier
        return self.points is not earlier

    def conclude(self, points: Points, loss: Likelihood) -> Found:
        """Fit the leader to the real points, with the real loss."""
        leader = self.leader
        constraints = self.constraints.resolve(leader.model)
        problem = Problem.of(leader.model, constraints, points, loss)
        start = problem.curve.from_user(leader.values)
        if leader.model.peaks:
            problem = replace(problem, bounds=leader.solution.problem.bounds)

        def finder(easier: Problem, incumbent: np.ndarray | None) -> np.ndarray | None:
            if leader.model.peaks or (incumbent is None and leader.is_settled):
                return start
            return find_start(easier, constraints.start, self.seed, incumbent=start)

        solution, notes = best_fit(problem, constraints.start, self.seed, finder)
        margins = [
            (rival.model.text, 0.0 if rival is leader else rival.score - leader.score)
            for rival in self.ranked()
        ]
        return Found(solution, notes, partial(rivals, margins))
