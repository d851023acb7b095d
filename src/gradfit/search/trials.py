"""The search for a start: rounds of many short fits, the best of which are run to their ends."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gradfit.models.functions import compute
from gradfit.models.graph import Node, total
from gradfit.search import features, repairs
from gradfit.search.blind import BlindDraws
from gradfit.search.breaks import breaks_of, scan_breaks
from gradfit.search.features import Outline
from gradfit.search.starts import Probes, draw_starts
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import Outcomes, minimise_each
from gradfit.solvers.problem import Problem

DRAWS, PROBES, TRIAL_POINTS, JUDGED_POINTS = 240, 64, 256, 8192
MOST_ROUNDS = 14
SAME_COST, EXACT = 1e-5, 1e-26
SLOW_CYCLES = np.geomspace(0.5, 16, 48)


class Stage(NamedTuple):
    entrants: int
    settings: Settings


def _settings(tolerance: float, evaluations: int) -> Settings:
    return Settings(tolerance, evaluations, damping=1e-2, linear_damping=1e-3, project=1)


# Each stage takes the best of the one before. The last is judged on all the points.
STAGES = (Stage(DRAWS, _settings(1e-3, 8)), Stage(24, _settings(1e-7, 50)), Stage(3, _settings(1e-9, 300)))
SCOUTING_STAGES = (
    Stage(96, _settings(1e-3, 7)),
    Stage(8, _settings(1e-6, 30)),
    Stage(1, _settings(1e-9, 30)),
)
COSTLY_STAGES = (Stage(16, _settings(1e-3, 6)), Stage(5, _settings(1e-7, 30)), Stage(1, _settings(1e-9, 100)))


class Draws:
    """Starts for one problem, whose points are in order."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        layout = problem.curve.layout
        self.root = total(piece.node for piece in layout.pieces)
        self.fixed = dict(zip(layout.values[len(layout.free) :], problem.curve.constants, strict=True))
        self.linear = layout.linear
        nonlinear = {name for name, linear in zip(layout.free, self.linear, strict=True) if not linear}
        owners = (piece.node.parameters for piece in layout.pieces if piece.node.parameters & nonlinear)
        self.groups = [np.array([name in own for name in layout.free]) for own in owners]
        # Few draws cover one or two dimensions. A trend could hide a faint feature from so few, and no step
        # can move a break.
        simple = self.linear.sum() <= 2 and not breaks_of(layout)
        self.first_count = min(DRAWS, 12 * 3 ** len(nonlinear)) if simple else DRAWS

    def _leaves(self, rows: np.ndarray | slice) -> dict[str, np.ndarray]:
        variables = self.problem.curve.model.variables
        return self.fixed | {
            name: x[None, rows] for name, x in zip(variables, self.problem.points.x, strict=True)
        }

    def draw(self, outline: Outline, kept: np.ndarray, shuffle: bool) -> np.ndarray:
        """`kept` has a row for each draw: the values that stand, and NaN for the others."""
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
        drawn = draw_starts(self.root, probes, bounds, standing, len(kept), self.rng, shuffle)
        return np.column_stack(
            [
                drawn[name] if name in drawn else np.nan_to_num(kept[:, k], nan=1.0)
                for k, name in enumerate(free)
            ]
        )


def _kept(
    draws: Draws | BlindDraws,
    count: int,
    best: np.ndarray | None,
    given: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The user's starts stand in the first round. Later, half of the draws vary a part of the best fit."""
    kept = np.tile(given, (count, 1))
    if best is None:
        kept[count * 3 // 4 :] = np.nan
        return kept
    kept[count // 4 :] = np.nan
    varied = rng.random((count // 2, best.size)) < rng.uniform(0.15, 0.6, (count // 2, 1))
    if len(draws.groups) > 1:
        varied[::2] = np.array(draws.groups)[rng.integers(len(draws.groups), size=len(varied[::2]))]
    nonlinear = np.flatnonzero(draws.linear == 0)
    varied[np.arange(len(varied)), rng.choice(nonlinear, len(varied))] |= ~varied[:, nonlinear].any(axis=1)
    kept[-len(varied) :] = np.where(varied, np.nan, best)
    return kept


def _leaders(outcomes: Outcomes, count: int, distinct: bool) -> np.ndarray:
    order = np.argsort(outcomes.cost, kind="stable")
    costs = outcomes.cost[order]
    worthwhile = np.isfinite(costs)
    if distinct:
        worthwhile[1:] &= costs[1:] > costs[:-1] * (1 + SAME_COST)
    return outcomes.theta[order[worthwhile][:count]]


def _run(problem: Problem, starts: np.ndarray, stage: Stage, draws: Draws | BlindDraws) -> Outcomes:
    ends = minimise_each(problem, starts, stage.settings, linear=draws.linear)
    best = ends[int(np.argmin(ends.cost))]
    with np.errstate(all="ignore"):
        cost = np.square(problem.residuals(best.theta)).sum()
    if np.isfinite(best.cost) and not cost <= 1.01 * best.cost + 1e-20 * problem.points.power:
        # A loose tolerance ends on an untried step. Where a slope fades, that may land anywhere.
        ends = minimise_each(problem, starts, stage.settings._replace(tolerance=0), linear=draws.linear)
    if isinstance(draws, BlindDraws):
        resolved = np.array([not draws.is_alias(theta) for theta in ends.theta])
        return ends[resolved] if resolved.any() else ends
    return ends


def _sample(problem: Problem, shares: np.ndarray, count: int, rng: np.random.Generator) -> Problem:
    if len(problem.points) <= count:
        return problem
    return problem.on(problem.points.take(features.sample_rows(shares, count, rng)))


def _round(
    draws: Draws | BlindDraws, starts: np.ndarray, sample: Problem, judge: Problem, stages: tuple[Stage, ...]
) -> tuple[np.ndarray, float, int, int] | None:
    """The best end and its cost, how many finalists agree on theirs, and how many there were."""
    (first, second, last), exact = stages, EXACT * judge.points.power
    steps = max(first.settings.evaluations, 2 * (1 + int((draws.linear == 0).sum())))
    first = first._replace(settings=first.settings._replace(evaluations=steps)) if stages is STAGES else first
    finalists = min(second.entrants, max(8, len(starts) // 8))
    if not len(starts) or not len(starts := _leaders(_run(sample, starts, first, draws), finalists, False)):
        return None
    middle = _run(sample, starts, second, draws)
    if not np.isfinite(middle.cost).any():
        return None
    agreeing = int((middle.cost <= middle.cost.min() * (1 + SAME_COST) + exact).sum())
    ends = _run(judge, _leaders(middle, last.entrants, True), last, draws)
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
    draws = BlindDraws(problem, rng) if curve.model.opaque else Draws(problem, rng)
    if draws.linear.all():
        return np.zeros(len(curve.free)).clip(*problem.bounds)
    problem, points = draws.problem, draws.problem.points
    users = np.where([name in given for name in curve.free], curve.from_user(given), np.nan)
    weights = 1.0 if points.weights is None else points.weights
    outline = of_data = outline or Outline(points.y)
    stages = COSTLY_STAGES if curve.model.opaque else SCOUTING_STAGES if rounds == 1 else STAGES
    judge = _sample(problem, outline.shares, JUDGED_POINTS, rng)
    best, lowest, hits, idle, plain = None, np.inf, 0, 0, False

    for index in range(rounds):
        sample = _sample(problem, outline.shares, max(TRIAL_POINTS, 12 * len(curve.free)), rng)
        count = (
            min(draws.first_count, stages[0].entrants) if isinstance(draws, Draws) and not index else DRAWS
        )
        starts = draws.draw(outline, _kept(draws, count, best, users, rng), index > 1 and index % 2 == 0)
        drawn = starts = starts[np.isfinite(starts).all(axis=1)]
        if index and best is None and len(drawn):
            starts = repairs.made_finite(sample, drawn, rng)
        starts = np.where(draws.linear, 0.0, starts)
        if isinstance(draws, BlindDraws):
            starts = draws.screen(starts, stages[0].entrants, sample)
        if index and not plain and len(drawn) and repairs.spans_decades(sample):
            starts = np.vstack([starts.reshape(-1, len(users)), repairs.fitted_in_logs(sample, drawn)])
        if index == 0 and incumbent is not None:
            starts = np.vstack([starts, incumbent])
        if (end := _round(draws, starts, sample, judge, stages)) is None:
            continue
        theta, cost, agreeing, finalists = end
        if cost < lowest * (1 - SAME_COST):
            hits, idle = agreeing, 0
            residuals = problem.residuals(theta)
            plain = features.looks_like_noise(np.nan_to_num(residuals))
        else:
            hits, idle = hits + (agreeing if cost <= lowest * (1 + SAME_COST) else 0), idle + 1
        if cost < lowest:
            best, lowest = theta, cost
        if best is None:
            continue
        # Stop soon where many trials agree and nothing is left to explain; otherwise keep looking.
        unanimous = hits >= 0.7 * finalists
        patience = (0 if unanimous else 1 if hits > 2 else 2) if plain else (2 if unanimous else 5)
        if count < DRAWS and lowest > 0.2 * judge.points.weigh(judge.points.y).var() * len(judge.points):
            patience = max(patience, 1)  # A faint signal deserves a full round.
        if (
            idle >= patience + max(0, len(draws.groups) - 1)
            or lowest <= EXACT * judge.points.power
            or index + 1 == rounds
        ):
            break
        outline = of_data if index % 2 else Outline(np.nan_to_num(residuals / weights), weights)
    return best
