"""The search for a start: rounds of many short fits, the best of which are run to their ends.

The numbers are empirical. Check a change with benchmarks/search_accuracy.py and benchmarks/searching.py.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gradfit.data.points import RESPONSE
from gradfit.models.system import System
from gradfit.problem.problem import Problem
from gradfit.search import features, repairs
from gradfit.search.black_box import BlackBoxDraws
from gradfit.search.draws import Draws, GraphDraws
from gradfit.search.features import Outline
from gradfit.search.response_draws import ResponseDraws
from gradfit.solvers.breaks import breaks_of, scan_breaks
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import Outcomes, minimise_each

DRAWS, MOST_ROUNDS = 240, 14
FIRST_DRAWS, PER_DIMENSION = 12, 3  # 36 draws cover one nonlinear parameter, and 108 two.
TRIAL_POINTS, POINTS_PER_PARAMETER = 256, 12  # The least that the short fits see.
JUDGED_POINTS = 8192  # More would not change which of the ends is best.
FINALIST_SHARE = 8  # One start in so many goes on, and no fewer than this many.
SAME_COST, EXACT = 1e-5, 1e-26  # Shares of a finalist's cost, and of the data's sum of squares.
MINUS_SIGN = 5e-7  # A negative value's price, as such a share. It decides between forms of one curve.
VARIED = 0.15, 0.6  # The least and the largest share of the best fit's parameters that are drawn again.
UNANIMOUS = 0.7  # Of the finalists.
FAINT = 0.2  # A fit that leaves this share of the variance may have missed a signal among few draws.
# Idle rounds before the search ends: if the finalists are unanimous, if a few agree, and otherwise.
PATIENCE_WITH_NOISE, PATIENCE_WITH_STRUCTURE = (0, 1, 2), (2, 5, 5)


class Stage(NamedTuple):
    entrants: int
    tolerance: float
    evaluations: int

    def run(self, problem: Problem, starts: np.ndarray, draws: Draws) -> Outcomes:
        # Starts are far off, so the first steps are damped more than usual, once the linear part is solved.
        settings = Settings(self.tolerance, self.evaluations, damping=1e-2, linear_damping=1e-3, project=1)
        ends = minimise_each(problem, starts, settings, linear=draws.linear)
        return ends[draws.resolved(ends.theta)]


# Each stage takes the best of the one before. The last is judged on all the points.
STAGES = Stage(DRAWS, 1e-3, 8), Stage(24, 1e-7, 50), Stage(3, 1e-9, 300)
SCOUTING_STAGES = Stage(96, 1e-3, 7), Stage(8, 1e-6, 30), Stage(1, 1e-9, 30)
BLACK_BOX_STAGES = Stage(16, 1e-3, 6), Stage(5, 1e-7, 30), Stage(1, 1e-9, 100)


def draws_for(problem: Problem, rng: np.random.Generator) -> Draws:
    if problem.evaluator.is_integrated:
        from gradfit.search.ode_draws import OdeDraws

        return OdeDraws(problem, rng)
    if RESPONSE in problem.curve.model.variables and isinstance(problem.curve.model, System):
        return ResponseDraws(problem, rng)
    return (GraphDraws if problem.evaluator.has_graph else BlackBoxDraws)(problem, rng)


def _plan(draws: Draws, rounds: int) -> tuple[tuple[Stage, ...], int]:
    """The stages, and how many draws the first round has."""
    if not draws.problem.evaluator.is_compiled:
        return BLACK_BOX_STAGES, DRAWS
    first, *later = SCOUTING_STAGES if rounds == 1 else STAGES
    nonlinear = int((draws.linear == 0).sum())
    if rounds > 1:  # The more parameters have to move, the longer a good start takes to show it.
        first = first._replace(evaluations=max(first.evaluations, 2 * nonlinear + 2))
    # A trend, which is a third linear parameter, could hide a faint feature from few draws. And no step can
    # move a break.
    simple = draws.linear.sum() <= 2 and not breaks_of(draws.problem.curve.layout)
    return (first, *later), min(first.entrants, FIRST_DRAWS * PER_DIMENSION**nonlinear if simple else DRAWS)


def _kept(draws: Draws, count: int, best: np.ndarray | None, given: np.ndarray) -> np.ndarray:
    """The user's starts stand in three draws of four. Later they stand in one, and two vary the best fit."""
    kept, rng = np.tile(given, (count, 1)), draws.rng
    kept[count * (3 if best is None else 1) // 4 :] = np.nan
    if best is None:
        return kept
    varied = rng.random((count // 2, best.size)) < rng.uniform(*VARIED, (count // 2, 1))
    if len(draws.groups) > 1:
        varied[::2] = np.array(draws.groups)[rng.integers(len(draws.groups), size=len(varied[::2]))]
    nonlinear = np.flatnonzero(draws.linear == 0)
    varied[np.arange(len(varied)), rng.choice(nonlinear, len(varied))] |= ~varied[:, nonlinear].any(axis=1)
    kept[-len(varied) :] = np.where(varied, np.nan, best)
    return kept


def _leaders(outcomes: Outcomes, count: int, distinct: bool) -> np.ndarray:
    order = np.argsort(outcomes.cost * (1 + MINUS_SIGN * (outcomes.theta < 0).sum(axis=1)), kind="stable")
    costs = outcomes.cost[order]
    worthwhile = np.isfinite(costs)
    if distinct:
        worthwhile[1:] &= costs[1:] > costs[:-1] * (1 + SAME_COST)
    return outcomes.theta[order[worthwhile][:count]]


def _sample(problem: Problem, shares: np.ndarray, count: int, rng: np.random.Generator) -> Problem:
    if len(problem.points) <= count:
        return problem
    return problem.on(problem.points.take(features.sample_rows(shares, count, rng)))


def _round(
    draws: Draws, starts: np.ndarray, sample: Problem, judge: Problem, stages: tuple[Stage, ...]
) -> tuple[np.ndarray, float, int, int] | None:
    """The best end and its cost, how many finalists agree on theirs, and how many there were."""
    (first, second, last), exact = stages, EXACT * judge.points.power
    finalists = min(second.entrants, max(FINALIST_SHARE, len(starts) // FINALIST_SHARE))
    if not len(starts) or not len(starts := _leaders(first.run(sample, starts, draws), finalists, False)):
        return None
    middle = second.run(sample, starts, draws)
    if not np.isfinite(middle.cost).any():
        return None
    agreeing = int((middle.cost <= middle.cost.min() * (1 + SAME_COST) + exact).sum())
    ends = last.run(judge, _leaders(middle, last.entrants, True), draws)
    return *scan_breaks(judge, ends.theta[np.argmin(ends.cost)], float(ends.cost.min())), agreeing, finalists


def find_start(
    problem: Problem,
    given: Mapping[str, float],
    seed: int,
    rounds: int = MOST_ROUNDS,
    incumbent: np.ndarray | None = None,
    outline: Outline | None = None,
) -> np.ndarray | None:
    """The best minimum of the squares that turns up, or None if the model is nowhere finite.

    The problem's points must be in order. `incumbent` is a fit to beat, and `outline` is that of y.
    A single round is a scouting trip, which takes less trouble.
    """
    rng, curve = np.random.default_rng(seed), problem.curve
    if problem.evaluator.is_integrated:
        from gradfit.search.ode import find_ode_start

        return find_ode_start(problem, given, rng, rounds, incumbent)
    draws = draws_for(problem, rng)
    if draws.linear.all():
        return np.zeros(len(curve.free)).clip(*problem.bounds)
    problem, points = draws.problem, draws.problem.points
    users = np.where([name in given for name in curve.free], curve.from_user(given), np.nan)
    weights = 1.0 if points.weights is None else points.weights
    outline = of_data = outline or Outline(points.y)
    stages, first_count = _plan(draws, rounds)
    judge = _sample(problem, outline.shares, JUDGED_POINTS, rng)
    best, lowest, hits, idle, leaves_noise = None, np.inf, 0, 0, False

    for index in range(rounds):
        sample = _sample(problem, outline.shares, max(TRIAL_POINTS, POINTS_PER_PARAMETER * len(users)), rng)
        count = DRAWS if index else first_count
        drawn = draws.draw(outline, _kept(draws, count, best, users))
        drawn = drawn[np.isfinite(drawn).all(axis=1)]
        if index and best is None:
            drawn = repairs.made_finite(sample, drawn, rng)
        starts = draws.screen(np.where(draws.linear, 0.0, drawn), stages[0].entrants, sample)
        if index and not leaves_noise and repairs.spans_decades(sample):
            starts = np.vstack([starts, *repairs.fitted_in_logs(sample, drawn)])
        if index == 0 and incumbent is not None:
            starts = np.vstack([starts, incumbent])
        if (end := _round(draws, starts, sample, judge, stages)) is None:
            continue
        theta, cost, agreeing, finalists = end
        if cost < lowest * (1 - SAME_COST):
            hits, idle = agreeing, 0
            residuals = np.nan_to_num(problem.residuals(theta))
            leaves_noise = features.looks_like_noise(residuals)
        else:
            hits, idle = hits + (agreeing if cost <= lowest * (1 + SAME_COST) else 0), idle + 1
        if cost < lowest * (1 - MINUS_SIGN):
            best, lowest = theta, cost
        if best is None:
            continue
        dissent = 0 if hits >= UNANIMOUS * finalists else 1 if hits > 2 else 2
        patience = (PATIENCE_WITH_NOISE if leaves_noise else PATIENCE_WITH_STRUCTURE)[dissent]
        if count < DRAWS and lowest > FAINT * judge.points.weigh(judge.points.y).var() * len(judge.points):
            patience = max(patience, 1)
        patience += len(draws.groups[1:])  # Each further term is one more that may be misplaced.
        if idle >= patience or lowest <= EXACT * judge.points.power or index + 1 == rounds:
            break
        outline = of_data if index % 2 else Outline(residuals / weights, weights)
    return best
