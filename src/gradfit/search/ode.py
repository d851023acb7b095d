"""The search for a start of differential equations: many short fits in the parameters' logarithms.

An oscillation has a minimum for each cycle that it slips, so some fits begin on the first few points and
are then led along the rest. The numbers are empirical: check a change with benchmarks/ode_accuracy.py.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gradfit.models.graph import names, summands
from gradfit.problem.evaluators.ode import Integration
from gradfit.problem.problem import Problem
from gradfit.search import features
from gradfit.search.ode_draws import OdeDraws
from gradfit.solvers.integrated import SPENT, Turns
from gradfit.solvers.marquardt import EPSILON, Settings
from gradfit.solvers.minimise import drive

DRAWS_PER_PARAMETER, FEWEST_DRAWS, MOST_DRAWS = 6, 24, 96
FINALISTS, NEAR, MOST_POINTS = 7, 0.2, 400
SURVIVING = 0.7  # Of the fits, each time that they are led further.
PATIENCE_WITH_NOISE, PATIENCE_WITH_STRUCTURE = 1, 7  # Idle rounds,
AGREEING, IF_FEW_AGREE = 3, 2  # and more of them unless so many fits have ended at the best.
STEPS_PER_STATE, STEPS_PER_POINT, MOST_STEPS = 1000, 10, 100_000  # For one short fit's integration.
PROBES, STEPS_PER_PROBED = 4, 5  # More for each step of the cheapest draw, which many doses make dear.
STAGE_WORK, MOST_WORK = 5e8, 2e9  # In steps times the numbers in each. 5e8 take about a second.
SAME_SCORE, SAME_VALUE = 5e-5, 0.01
NEGATIVE_RATE = 10.0  # What one must gain, in χ², to be preferred.
FAR_KNEE, NEAR_KNEE = 1e-20, 0.3  # Shares of a start's size: the first keeps its sign, the second does not.
NEGATIVE, REDRAWN = 0.35, 0.3  # The chances of a free sign, and of a parameter in a variation of the best.


class Stage(NamedTuple):
    accuracy: float  # Of the integration.
    settings: Settings
    steps: int  # A factor on those allowed.


SHORT, LONG = Stage(1e-4, Settings(1e-3, 12, 0.01), 1), Stage(1e-6, Settings(1e-7, 80, 1e-3), 4)


class Field(NamedTuple):
    """Fits in progress, a row each."""

    theta: np.ndarray
    knees: np.ndarray
    cost: np.ndarray

    def take(self, rows: np.ndarray) -> "Field":
        return Field(self.theta[rows], self.knees[rows], self.cost[rows])

    def best(self, count: int) -> "Field":
        return self.take(np.argsort(self.cost, kind="stable")[: min(count, np.isfinite(self.cost).sum())])

    def finalists(self) -> "Field":
        """The best few, and the best at other places: two minima may well be equally deep."""
        theta = (ranked := self.best(len(self.cost))).theta
        is_near = (np.abs(theta[:, None] - theta) <= NEAR * np.abs(theta)).all(axis=2)
        is_new = ~np.tril(is_near, -1).any(axis=1) | (np.arange(len(theta)) < AGREEING)
        return ranked.take(np.flatnonzero(is_new)[:FINALISTS])


class _Search:
    def __init__(self, problem: Problem, given: Mapping[str, float], rng: np.random.Generator) -> None:
        self.problem, self.rng, self.draws, self.work = problem, rng, OdeDraws(problem, rng), 0.0
        free, rates = problem.curve.free, self.draws.rates
        self.given = np.array([given.get(name, np.nan) for name in free])
        # Initial values, offsets and the like may well be negative, but hardly what multiplies a state.
        terms = (term for rate in rates.values() for _, term in summands(rate))
        factors = {name for term in terms if term.varies for name in term.parameters}
        self.is_rate = np.array([name in factors for name in free], bool) & (self.draws.log_bases == 0)
        upstream_first = sorted(rates.values(), key=lambda rate: len(rates.keys() & names("variable", rate)))
        self.precedence = [free.index(n) for n in names("parameter", *upstream_first) if n in free]
        self.whole = self._first(len(problem.points))
        self.blur = 3 * LONG.accuracy * math.sqrt(self.whole.points.power)  # Of a score, by the integration.
        most = MOST_STEPS + STEPS_PER_POINT * len(self.draws.model.inputs.table)
        probe, least = Integration(problem.curve, self.whole.points.x), most
        for theta in self.draws.within_bounds(self.draws.values(PROBES)):
            least = min(least, steps) if (steps := probe.run(theta, SHORT.accuracy, least)[1]) >= 0 else least
        usual = STEPS_PER_STATE * len(rates) + STEPS_PER_POINT * len(problem.points)
        self.steps = min(most, usual + STEPS_PER_PROBED * least)

    def _first(self, count: int) -> Problem:
        """The earliest points, or a sample of them that favours the start."""
        rows = features.sample_rows(np.full(count, 1 / count), MOST_POINTS, self.rng)
        return self.problem.on(self.problem.points.take(rows))

    def run(self, problem: Problem, field: Field, stage: Stage) -> Field:
        """In a large system, only the first few may get their turn."""
        states, p = len(self.draws.rates), self.given.size
        turns, work = Turns(problem, stage.accuracy, stage.steps * self.steps), 0.0
        power = problem.points.power * (0.1 * stage.accuracy / EPSILON) ** 2
        ends, costs = np.arcsinh(field.theta / field.knees), np.full(len(field.theta), np.inf)
        for k, knees in enumerate(field.knees):
            turns.warp = np.array([knees, *np.arcsinh(problem.bounds / knees)])
            end = drive(turns, ends[k], turns.warp[1:], self.draws.linear, stage.settings, power)[0]
            ends[k], costs[k], work = end.theta, end.cost, turns.account[SPENT] * (8 + states) * (4 + p)
            if work > STAGE_WORK:
                break
        self.work += work
        return Field((field.knees * np.sinh(ends)).clip(*problem.bounds), field.knees, costs)

    def drawn(self, index: int, best: np.ndarray | None) -> Field:
        count = int(np.clip(DRAWS_PER_PARAMETER * self.given.size, FEWEST_DRAWS, MOST_DRAWS))
        values, chance, is_log = self.draws.values(count), self.rng.random, self.draws.log_bases != 0
        # Signs are free in some draws: at first those of levels, and in every third round those of all.
        is_signed = (chance((count, 1)) < 0.5) & (~self.is_rate | (index % 3 == 2))
        flipped = is_signed & ~is_log & (chance(values.shape) < NEGATIVE)
        theta = self.draws.within_bounds(np.where(flipped, -values, values))
        is_given = ~np.isnan(self.given) & (np.arange(count)[:, None] % 4 < (1 if index else 3))
        theta = np.where(is_given, self.given, theta)
        if best is not None:
            varied = theta[1::4]
            varied[:] = np.where(chance(varied.shape) < max(REDRAWN, 1 / best.size), varied, best)
        knees = np.where(is_signed | (theta == 0), NEAR_KNEE, FAR_KNEE) * values
        return Field(theta, np.where(is_log, 1.0, knees), np.zeros(count))

    def round(self, index: int, field: Field) -> Field:
        count = n = len(self.problem.points)
        if index % 2 and n > 2 * (fewest := 2 * (self.given.size + len(self.draws.outputs))):
            count = round(fewest * (n / fewest / 2) ** (self.rng.random() ** 2))
        while count < n:
            field = self.run(self._first(count), field, SHORT)
            field, count = field.best(max(2 * FINALISTS, round(SURVIVING * len(field.cost)))), 2 * count
        return self.run(self.whole, self.run(self.whole, field, SHORT).finalists(), LONG).best(FINALISTS)

    def scores(self, field: Field) -> np.ndarray:
        """The root of the cost, raised for each negative rate that neither a start nor a bound asks for."""
        unasked = (field.theta < 0) & self.is_rate & ~(self.given < 0) & (self.problem.bounds[1] > 0)
        costs = field.cost + [self.problem.block_cost(theta) for theta in field.theta]
        return np.sqrt(costs * np.exp(NEGATIVE_RATE / len(self.whole.points) * unasked.sum(axis=1)))

    def natural(self, tied: np.ndarray) -> np.ndarray:
        """Of equally good fits, one near the user's starts, with few negative values and a fast first step.

        So a drug is absorbed faster than it is eliminated, unless the data say otherwise.
        """
        far = np.nansum(np.abs(tied - self.given) / (np.abs(tied) + np.abs(self.given)), axis=1)
        keys = np.column_stack([far, (tied < 0).sum(axis=1), -np.log(np.abs(tied[:, self.precedence]))])
        for k in range(keys.shape[1]):
            tied, keys = tied[least := ~(keys[:, k] > keys[:, k].min() + SAME_VALUE)], keys[least]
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
            same = scores.min() * (1 + SAME_SCORE) + search.blur
            idle, lowest, tied = idle + 1 if lowest <= same else 0, scores.min(), ends.theta[scores <= same]
            best = search.natural(tied)
            is_good = lowest < search.blur or search.leaves_noise(best)
            patience = PATIENCE_WITH_NOISE if is_good else PATIENCE_WITH_STRUCTURE
            if idle >= patience + IF_FEW_AGREE * (len(tied) < AGREEING):
                break
        if search.work > MOST_WORK:
            break
    return best
