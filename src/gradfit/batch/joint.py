"""One fit of all the curves, in which some parameters have a single value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gradfit.batch import local
from gradfit.batch.canonical import is_canonical
from gradfit.batch.joint_errors import JointErrors, shared_inflation, sums_of
from gradfit.batch.joint_start import JUDGES, plain_starts, proposals
from gradfit.batch.judge import ROUNDING, Usual, judge
from gradfit.batch.schedule import Batch
from gradfit.batch.templates import Templates
from gradfit.data.stack import Stack
from gradfit.errors import InputError
from gradfit.problem.stack import StackedProblem
from gradfit.search.doubts import LITTLE
from gradfit.solvers import marquardt as lm
from gradfit.solvers.local import ROUGH_INFLATION
from gradfit.solvers.minimise import iterate
from gradfit.solvers.scales import SCALE_TOLERANCE, estimated_scale
from gradfit.solvers.shared import Swept, leap
from gradfit.solvers.stack import StackedSolution
from gradfit.threads import in_order

MOST_ROUNDS = 30  # Of estimating the scales anew.
LATER_TURNS = 2  # Of looking for each curve's best minimum, which may change with the shared values.
BETTER, ROBUSTLY_BETTER = 1e-6, 0.05  # As shares of the cost. A robust cost moves with its scale.
SAME_COSTS = 1e-4  # Two proposals whose curves agree to this share have reached one minimum.
MOSTLY = 0.75  # Where this share of many curves is beyond doubt, so are the shared values.
_OUTER = lm.Settings(tolerance=1e-16, evaluations=200, damping=1e-6)
_BRIEF = _OUTER._replace(evaluations=20)


@dataclass(eq=False)
class Joint:
    """For given shared values, each curve is fitted by itself. The shared values then move by
    Levenberg-Marquardt on the sum of the Schur complements: variable projection, once more."""

    batch: Batch
    whole: Stack | None  # A small batch is read only once.
    values: np.ndarray  # The best shared values so far.

    def __post_init__(self) -> None:
        size = self.batch.curves.size
        self.theta, self.scale = np.zeros((size, len(self.batch.problem.curve.free))), np.zeros(size)
        self.costs = np.full(size, np.inf)  # A curve whose cost is infinite takes no part.
        self.statuses = np.full(size, lm.UNDEFINED)
        self.status = lm.UNDEFINED  # That of the shared values.
        self.measured: StackedSolution | None = None  # All the finished fits, where they are at hand.

    @property
    def standing(self) -> tuple[int, float]:
        """The lower, the better. A robust cost is in units of its scale."""
        fitted = np.isfinite(self.costs)
        costs = np.log(self.scale[fitted]) if self.batch.problem.loss.is_robust else self.costs[fitted]
        return -int(fitted.sum()), float(costs.sum())

    def turn(self, templates: Templates | None, searching: bool) -> bool:
        """Look for each curve's best minimum, and then move the shared values. Returns whether any gained."""
        held, before, self.measured = self.batch.problem.holding(self.values), self.costs.copy(), None
        replace(self.batch, problem=held, templates=templates, searching=searching).run(self.offer)
        if (self.costs == before).all():
            return False
        for _ in range(MOST_ROUNDS):
            self.descend(_OUTER)
            if not self.rescale():
                break
        return True

    def offer(self, solved: StackedSolution) -> None:
        """Keep the fits that are clearly better than those so far."""
        points, margin = solved.problem.points, ROBUSTLY_BETTER if solved.problem.loss.is_robust else BETTER
        before = self.costs[points.rows]
        self.keep(solved[solved.cost < np.fmin(before * (1 - margin), before - ROUNDING * points.total_ss)])

    def keep(self, solved: StackedSolution) -> None:
        rows = solved.problem.points.rows
        self.theta[rows], self.scale[rows] = solved.theta, solved.problem.scale
        self.costs[rows], self.statuses[rows] = solved.cost, solved.status

    def stack(self, rows: slice) -> Stack:
        if self.whole is None:
            return self.batch.curves.stack(rows)
        return self.whole if rows.stop - rows.start == self.costs.size else self.whole.take(rows)

    def part(self, rows: slice) -> StackedProblem:
        points, kept = self.stack(rows), np.isfinite(self.costs[rows])
        problem = self.batch.problem.on(points if kept.all() else points.take(kept))
        problem.scale = self.scale[problem.points.rows]
        return problem

    @np.errstate(all="ignore")
    def refit(self, part: StackedProblem, values: np.ndarray) -> StackedSolution:
        rows = part.points.rows
        solved = local.descend(part.holding(values), self.theta[rows], project=True)
        if np.isfinite(solved.cost).all():
            return solved
        # A fit to noise may have run off to the brink of overflow. It must not hold back the others.
        return solved[np.isfinite(solved.cost) | (self.costs[rows] < solved.problem.significant_rss)]

    def finished(self, rows: slice) -> StackedSolution:
        """These curves' fits. None has converged unless the shared values have."""
        if self.measured and len(self.measured) == rows.stop - rows.start:
            return self.measured
        solved = self.refit(self.part(rows), self.values)
        solved.status[solved.converged] = self.status
        return solved

    def follow(self, start: StackedSolution) -> StackedSolution:
        """From fits of the whole batch to the minimum nearby."""
        free = replace(start.problem, bounds=self.batch.problem.bounds)
        self.keep(start)
        if (theta := leap(free, start.theta)) is None:
            self.descend(_BRIEF)
            return self.finished(slice(0, len(start)))
        self.values, self.status = theta[0, free.shared_places], lm.CONVERGED
        self.measured = local.measure(free.holding(self.values), theta)
        self.measured.status[:] = self.status
        self.keep(self.measured)
        return self.measured

    @property
    def pieces(self) -> list[slice]:
        pieces = self.batch.pieces(0, self.batch.curves.size)
        return [rows for rows in pieces if np.isfinite(self.costs[rows]).any()]

    def descend(self, settings: lm.Settings) -> None:
        """Move the shared values to their minimum."""
        free, pieces, lowest = self.batch.problem, self.pieces, np.inf
        places, (lower, upper) = free.shared_places, free.holding(self.values).bounds
        at_hand = {rows.start: self.part(rows) for rows in pieces if self.whole is not None}

        def gram_at(values: np.ndarray) -> np.ndarray:
            nonlocal lowest
            theta, costs = self.theta.copy(), self.costs.copy()

            def gram_of(rows: slice) -> np.ndarray:
                solved = self.refit(part := at_hand.get(rows.start) or self.part(rows), values)
                own, found = solved.problem.points.rows, solved.theta
                theta[own], costs[own] = found, solved.cost
                gram = Swept.of(solved.gram, (lower < found) & (found < upper)).reduced(places)
                gram[-1, -1] = costs[part.points.rows].sum()
                return gram

            gram = sum(in_order(gram_of, pieces, self.batch.threads), np.zeros(()))
            if gram[-1, -1] < lowest:
                lowest, self.theta, self.costs = gram[-1, -1], theta, costs
            self.batch.tick()
            return gram

        signal = sum(float(np.nansum(self.stack(rows).total_ss)) for rows in pieces[:4])
        found, _ = iterate(gram_at, self.values, free.bounds[:, places], 0.0 * places, settings, signal)
        self.values, self.status = found.theta, int(found.status)

    def rescale(self) -> bool:
        """Estimate each curve's scale of a robust loss again. Returns whether any has moved."""
        before = self.scale.copy()
        for problem in map(self.part, self.pieces if self.batch.problem.loss.is_robust else ()):
            self.scale[problem.points.rows] = estimated_scale(problem, self.theta[problem.points.rows])
        return bool(np.abs(self.scale - before).sum() > SCALE_TOLERANCE * before.sum())

    def enter(self) -> None:
        """Every curve, in the batch's output."""
        batch, output = self.batch, self.batch.output
        needed = batch.problem.holding(self.values).fewest_points

        @np.errstate(all="ignore")
        def enter(rows: slice) -> None:
            points = output.admit(self.stack(rows), needed)
            output.counts[points.rows] = points.counts
            if np.isfinite(self.costs[rows]).any():
                output.enter(self.finished(rows))

        sums = in_order(lambda rows: sums_of(self.finished(rows)), self.pieces, batch.threads)
        is_known = batch.problem.loss.noise_is_known(batch.curves.sigma is not None)
        output.joint_covariance = JointErrors.of(sums, is_known).covariance
        output.blank(np.arange(batch.curves.size), lm.UNDEFINED)
        list(in_order(enter, list(batch.pieces(0, batch.curves.size)), batch.threads))


def fit_jointly(batch: Batch) -> Joint:
    """From a plain start if that leaves no doubt, and else from the best of several proposals."""
    whole, entrants = batch.curves.stack(slice(0, batch.curves.size)) if batch.is_small else None, []
    if not batch.problem.shared:
        batch.run((joint := Joint(batch, whole, np.empty(0))).keep)
        return joint
    for start in () if whole is None else plain_starts(batch, whole):
        joint = Joint(batch, whole, start.theta[0, batch.problem.shared_places])
        if (solved := joint.follow(start)).converged.all() and is_canonical(solved):
            if (clear := _beyond_doubt(solved, batch.alarm)).all():
                return joint
            if len(solved) >= JUDGES and clear.mean() > MOSTLY:
                joint.turn(Templates.of(solved[clear]), searching=True)
                return joint
            entrants.append(joint)
    joint = min([*_proposed(batch, whole), *entrants], key=lambda entrant: entrant.standing)
    if not joint.pieces:
        raise InputError(
            f"{batch.problem.curve.model.text} is not finite on any curve. Give starts where it is defined."
        )
    return joint


def _beyond_doubt(solved: StackedSolution, alarm: float) -> np.ndarray:
    """The fits that leave little of their curve, and only noise."""
    verdict = judge(solved, Usual.of(solved))
    # On a plateau, as where a decay is over by the second point, each curve seems sound by itself.
    is_firm = shared_inflation(solved) < ROUGH_INFLATION
    is_close = is_firm & (solved.cost < LITTLE * solved.problem.points.total_ss)
    return is_close & ~verdict.failed & (verdict.misfit <= alarm)


def _proposed(batch: Batch, whole: Stack | None) -> Iterator[Joint]:
    seen = list[np.ndarray]()
    for proposal in proposals(batch):
        joint = Joint(batch, whole, proposal.values)
        joint.turn(proposal.templates, searching=proposal.is_near)
        if any(np.allclose(joint.costs, costs, rtol=SAME_COSTS, atol=0) for costs in seen):
            continue
        is_done = proposal.is_near or not batch.problem.holding(joint.values).needs_starts
        for _ in range(0 if is_done else LATER_TURNS):
            if not joint.turn(proposal.templates, searching=True):
                break
        seen.append(joint.costs)
        yield joint
