"""Where the shared parameters start."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradfit.batch import local
from gradfit.batch.canonical import canonicalise_stack
from gradfit.batch.learning import learn
from gradfit.batch.schedule import Batch
from gradfit.batch.stacking import evenly
from gradfit.batch.starts import pooled_start
from gradfit.batch.templates import Templates
from gradfit.data.stack import Stack
from gradfit.errors import InputError
from gradfit.problem.stack import StackedProblem
from gradfit.search.ones import POINTS_PER_PARAMETER, is_simple
from gradfit.search.symmetries import exchanges
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.stack import StackedSolution

CANDIDATES = 6  # The surest curves, each of which proposes its own values.
JUDGES = 48  # The curves on which each proposal is tried.
JUDGING_TOLERANCE = 1e-6
# Of few curves, the shared values that suit them best at first often lie in a valley that leads nowhere.
# Terms that can change places make more valleys, so all the candidates are then followed.
MOST_PROPOSALS = 4
# A curve's own fit bounds its cost from below. Holding a parameter at its true value raises the cost by about
# one variance, and this many show that the value is near it.
NEAR = 3.0
POOLED = 4  # The curves on which one search finds a start for all.
PROMISING = 0.3  # A plain start is given up if it leaves more than this share of the sum of squares.
_BRIEF = Settings(tolerance=1e-2, evaluations=15, project=1)


class Proposal(NamedTuple):
    values: np.ndarray
    templates: Templates | None  # The sample's fits at those values.
    is_near: bool = False  # Whether no other values could suit the sample much better.

    @classmethod
    def of(cls, solved: StackedSolution, is_near: bool = False) -> "Proposal":
        finite = np.isfinite(solved.cost)
        templates = Templates.of(solved[finite]) if finite.any() else None
        return cls(solved.problem.bounds[0, solved.problem.shared_places], templates, is_near)


def plain_starts(batch: Batch, whole: Stack) -> Iterator[StackedSolution]:
    """Brief fits of a small batch that are worth finishing, all with the same shared values.

    They start where the user said. A simple model also starts from ones, and from one search for all.
    """
    free, places = batch.problem.on(whole), batch.problem.shared_places
    if free.estimates_scale or not (local.is_compiled(free) and whole.has(free.fewest_points + 1).all()):
        return

    # Few short curves would not show that a minimum is the wrong one.
    needed = POINTS_PER_PARAMETER * (len(free.curve.free) - places.size * (1 - 1 / len(free)))
    would_show = len(free) >= JUDGES or whole.counts.mean() >= needed

    def tables() -> Iterator[np.ndarray]:
        given = free.given_starts()
        if batch.started:
            yield given
        elif would_show and is_simple(free.curve.layout) and not free.starts:
            yield np.where(np.isnan(given), 1.0, given)
            yield pooled_start(free.take(evenly(len(free), POOLED)), batch.seed)[[0] * len(free)]

    for starts in tables():
        if free.curve.layout.linear[places].any():  # A shared level or amplitude is what the curves say.
            own = np.where(free.curve.layout.linear == 0, starts.clip(*free.bounds)[:, None], free.bounds)
            starts = local.run(free, starts, _BRIEF, np.ascontiguousarray(own)).theta
        values = np.sort(starts[:, places], axis=0)[len(free) // 2].clip(*free.bounds[:, places])
        solved = local.run(free.holding(values), starts, _BRIEF)
        if np.isfinite(solved.cost).all() and solved.cost.sum() < PROMISING * whole.total_ss.sum():
            yield solved


def proposals(batch: Batch) -> Iterator[Proposal]:
    """The user's start and what the curves say one by one, first the one that suits a sample best."""
    places, layout = batch.problem.shared_places, batch.problem.curve.layout
    sample = batch.curves.sample(max(1, len(layout.free) - places.size))
    if not len(sample):
        raise InputError("No curve has enough points for its own parameters. Fix or share more of them.")
    alone = sample.has(batch.problem.fewest_points + 1)  # The curves that can be fitted with nothing shared.
    one_by_one = 2 * alone.sum() >= len(sample)
    sample = sample.take(alone) if one_by_one else sample
    free = batch.problem.on(sample.take(evenly(len(sample), JUDGES)))
    starts = [free.given_starts()]
    candidates = [np.median(starts[0][:, places], axis=0)]
    is_open = batch.curves.size < JUDGES and not batch.started
    orders, followed = list(_other_orders(free)), MOST_PROPOSALS if is_open else 1
    if one_by_one:
        solved = canonicalise_stack(learn(free, batch.seed, batch.started, batch.tick).solved)
        surest = np.argsort(solved.cost / free.points.total_ss * solved.inflation**0.5, kind="stable")
        theta = solved.theta[surest[: len(free) // 2 + 1]]
        candidates += [typical := np.median(theta[:, places], axis=0), *theta[:CANDIDATES, places]]
        # Few curves could agree by chance, and trying every candidate on them costs little.
        if len(free) == JUDGES and np.isfinite(solved.cost).all() and not free.estimates_scale:
            best = local.solve_stack(_holding(free, typical), solved.theta)
            if (best.cost - solved.cost).sum() < NEAR * places.size * (solved.cost / free.dof).sum():
                yield Proposal.of(best, is_near=True)
                return
        starts += [solved.theta, np.tile(theta[0], (len(free), 1))]
        for order in orders:
            starts.append(solved.theta[:, order])
            candidates.append(np.median(theta[:, order[places]], axis=0))
    if not (one_by_one and batch.started):
        starts.append(pooled_start(free, batch.seed))
        candidates.append(starts[-1][0, places])
    held = [_holding(free, values) for values in candidates if np.isfinite(values).all()]
    if not held:
        raise InputError(
            f"{layout.model.text} is not finite on these curves. Give starts where it is defined."
        )
    tried = [[local.solve_stack(problem, own) for own in starts] for problem in held]
    costs = np.array([[solved.cost for solved in each] for each in tried])
    # Logarithms, so that one loud curve does not decide.
    ranked = np.argsort(np.log(costs.min(axis=1).clip(1e-300, 1e300)).sum(axis=1), kind="stable")
    for k in ranked if orders and is_open else ranked[:followed]:
        best, *others = tried[k]
        for other in others:
            better = other.cost < best.cost
            best[better] = other[better]
        yield Proposal.of(best)


def _other_orders(problem: StackedProblem) -> Iterator[np.ndarray]:
    """In a*exp(-k*x) + b*exp(-q*x), a shared k may be the fast rate or the slow one, and the data must say.

    With a start for either, or with named terms, which are numbered by a rule, the user has said it.
    """
    layout, shared = problem.curve.layout, set(problem.shared_places.tolist())
    is_formula = layout.evaluator.has_graph and set(layout.model.kinds) == {"formula"}
    for pairs in exchanges(layout) if is_formula else ():
        is_open = problem.starts.keys().isdisjoint(layout.free[k] for k in np.ravel(pairs))
        if is_open and any((i in shared) != (j in shared) for i, j in pairs):
            order = np.arange(len(layout.free))
            order[np.ravel(pairs)] = np.fliplr(pairs).ravel()
            yield order


def _holding(free: StackedProblem, values: np.ndarray) -> StackedProblem:
    return replace(free, tolerance=JUDGING_TOLERANCE).holding(
        values.clip(*free.bounds[:, free.shared_places])
    )
