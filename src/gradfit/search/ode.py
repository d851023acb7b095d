"""The search for a start of differential equations: many short fits in the parameters' logarithms.

An oscillation has a minimum for each cycle that it slips, so some fits begin on the first few points and
are then led along the rest. The numbers are empirical: check a change with benchmarks/ode_accuracy.py.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gradfit.models.graph import names, summands
from gradfit.problem.problem import Problem
from gradfit.search import features
from gradfit.search.ode_draws import OdeDraws
from gradfit.solvers.integrated import SPENT, Turns
from gradfit.solvers.marquardt import EPSILON, Settings
from gradfit.solvers.minimise import drive

DRAWS_PER_PARAMETER, FEWEST_DRAWS, MOST_DRAWS = 6, 24, 96
FINALISTS, MOST_POINTS = 6, 400
SURVIVING = 0.7  # Of the fits, each time that they are led further.
MOST_STEPS, STEPS_PER_POINT = 2000, 10  # For one integration.
PATIENCE_WITH_NOISE, PATIENCE_WITH_STRUCTURE = 1, 4  # Idle rounds, and two more if few fits agree.
AGREEING, MOST_WORK = 3, 3e8  # Fits; and steps times the numbers in each, which is a few seconds' worth.
SAME_COST, SAME_VALUE = 1e-4, 0.01
NEGATIVE_RATE = 10.0  # What one must gain, in χ², to be preferred.
FAR_KNEE, NEAR_KNEE = 1e-20, 0.3  # Shares of a start's size: the first keeps its sign, the second does not.
NEGATIVE, REDRAWN = 0.35, 0.3  # The chances of a free sign, and of a parameter in a variation of the best.


class Stage(NamedTuple):
    accuracy: float  # Of the integration.
    settings: Settings


SHORT, LONG = Stage(1e-4, Settings(1e-3, 12, 0.01)), Stage(1e-6, Settings(1e-7, 80, 1e-3))


class Field(NamedTuple):
    """Fits in progress, a row each."""

    theta: np.ndarray
    knees: np.ndarray
    cost: np.ndarray

    def take(self, rows: np.ndarray) -> "Field":
        return Field(self.theta[rows], self.knees[rows], self.cost[rows])

    def best(self, count: int) -> "Field":
        return self.take(np.argsort(self.cost, kind="stable")[: min(count, np.isfinite(self.cost).sum())])


class _Search:
    def __init__(self, problem: Problem, given: Mapping[str, float], rng: np.random.Generator) -> None:
        self.problem, self.rng, self.draws, self.work = problem, rng, OdeDraws(problem, rng), 0.0
        free, rates = problem.curve.free, self.draws.rates
        self.given = np.array([given.get(name, np.nan) for name in free])
        # Initial values, offsets and the like may well be negative, but hardly what multiplies a state.
        terms = (term for rate in rates.values() for _, term in summands(rate))
        factors = {name for term in terms if term.varies for name in term.parameters}
        self.is_rate = np.array([name in factors for name in free], bool)
        upstream_first = sorted(rates.values(), key=lambda rate: len(rates.keys() & names("variable", rate)))
        self.precedence = [free.index(n) for n in names("parameter", *upstream_first) if n in free]
        self.whole = self._first(len(problem.points))

    def _first(self, count: int) -> Problem:
        """The earliest points, or a sample of them that favours the start."""
        rows = np.arange(count)
        if count > MOST_POINTS:
            rows = features.sample_rows(np.full(count, 1 / count), MOST_POINTS, self.rng)
        return self.problem.on(self.problem.points.take(rows))

    def run(self, problem: Problem, field: Field, stage: Stage) -> Field:
        turns = Turns(
            problem,
            stage.accuracy,
            (MOST_STEPS + STEPS_PER_POINT * len(problem.points)) * (1 + 3 * (stage is LONG)),
        )
        power = problem.points.power * (0.1 * stage.accuracy / EPSILON) ** 2
        starts, costs = np.arcsinh(field.theta / field.knees), np.empty(len(field.theta))
        warps = np.concatenate(
            [field.knees[:, None], np.arcsinh(problem.bounds / field.knees[:, None])], axis=1
        )
        for k, turns.warp in enumerate(warps):
            end = drive(turns, starts[k], turns.warp[1:], self.draws.linear, stage.settings, power)[0]
            starts[k], costs[k] = end.theta, end.cost
        self.work += turns.account[SPENT] * (8 + len(self.draws.rates)) * (4 + starts.shape[1])
        return Field((field.knees * np.sinh(starts)).clip(*problem.bounds), field.knees, costs)

    def drawn(self, index: int, best: np.ndarray | None) -> Field:
        count = int(np.clip(DRAWS_PER_PARAMETER * self.given.size, FEWEST_DRAWS, MOST_DRAWS))
        sizes, chance = self.draws.sizes(count), self.rng.random
        # Signs are free in some draws: at first those of levels, and in every third round those of all.
        is_signed = (chance((count, 1)) < 0.5) & (~self.is_rate | (index % 3 == 2))
        theta = self.draws.within_bounds(
            np.where(is_signed & (chance(sizes.shape) < NEGATIVE), -sizes, sizes)
        )
        is_given = ~np.isnan(self.given) & (np.arange(count)[:, None] < count * (1 if index else 3) // 4)
        theta = np.where(is_given, self.given, theta)
        if best is not None:
            varied = theta[-count // 4 :]
            varied[:] = np.where(chance(varied.shape) < max(REDRAWN, 1 / best.size), varied, best)
        return Field(theta, np.where(is_signed | (theta == 0), NEAR_KNEE, FAR_KNEE) * sizes, np.zeros(count))

    def round(self, index: int, field: Field) -> Field:
        n = len(self.problem.points)
        fewest = 2 * self.given.size + 2 * len(self.draws.outputs)
        count = (
            round(fewest * (n / fewest / 2) ** (self.rng.random() ** 2))
            if index % 2 and n > 2 * fewest
            else n
        )
        while count < n:
            field = self.run(self._first(count), field, SHORT)
            field, count = field.best(max(2 * FINALISTS, round(SURVIVING * len(field.cost)))), 2 * count
        return self.run(self.whole, self.run(self.whole, field, SHORT).best(FINALISTS), LONG).best(FINALISTS)

    def scores(self, field: Field) -> np.ndarray:
        """The cost, raised for each negative rate that neither a start nor a bound asks for."""
        unasked = self.is_rate & ~(self.given < 0) & (self.problem.bounds[1] > 0)
        points, floor = self.whole.points, (10 * LONG.accuracy) ** 2 * self.whole.points.power
        return (field.cost + floor) * np.exp(
            NEGATIVE_RATE / len(points) * ((field.theta < 0) & unasked).sum(axis=1)
        )

    def natural(self, tied: np.ndarray) -> np.ndarray:
        """Of equally good fits, one with few negative values, and then with the fastest first step.

        So a drug is absorbed faster than it is eliminated, unless the data say otherwise.
        """
        tied = tied[(negatives := (tied < 0).sum(axis=1)) == negatives.min()]
        for k in self.precedence:
            tied = tied[tied[:, k] >= tied[:, k].max() - SAME_VALUE * abs(tied[:, k].max())]
        return tied[0]

    def leaves_noise(self, theta: np.ndarray) -> bool:
        x = self.whole.points.x
        return features.looks_like_noise(np.nan_to_num(self.whole.residuals(theta))[np.lexsort(x)])


@np.errstate(all="ignore")
def find_ode_start(
    problem: Problem,
    given: Mapping[str, float],
    rng: np.random.Generator,
    rounds: int,
    incumbent: np.ndarray | None,
) -> np.ndarray | None:
    """Like `find_start`."""
    search, p = _Search(problem, given, rng), len(problem.curve.free)
    ends, best, lowest, idle = Field(np.empty((0, p)), np.empty((0, p)), np.empty(0)), incumbent, math.inf, 0
    for index in range(rounds):
        field = search.drawn(index, best)
        if index == 0 and incumbent is not None:
            field.theta[-1] = incumbent
        ends = Field(*map(np.concatenate, zip(ends, search.round(index, field), strict=True)))
        if ends.cost.size:
            scores = search.scores(ends)
            idle, lowest = idle + 1 if scores.min() > lowest * (1 - SAME_COST) else 0, scores.min()
            tied = ends.theta[order := np.argsort(scores, kind="stable")][
                scores[order] <= lowest * (1 + SAME_COST)
            ]
            best = search.natural(tied)
            is_exact = lowest < 2 * (10 * LONG.accuracy) ** 2 * search.whole.points.power
            patience = (
                PATIENCE_WITH_NOISE if is_exact or search.leaves_noise(best) else PATIENCE_WITH_STRUCTURE
            )
            if idle >= patience + 2 * (len(tied) < AGREEING):
                break
        if search.work > MOST_WORK:
            break
    return best
