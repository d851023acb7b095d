"""One fit of all the curves, in which some parameters have a single value."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from gradfit.batch import local
from gradfit.batch.joint_errors import JointErrors, Sums, sums_of
from gradfit.batch.joint_start import JUDGES, proposals
from gradfit.batch.judge import ROUNDING
from gradfit.batch.schedule import Batch
from gradfit.batch.templates import Templates
from gradfit.data.stack import Stack
from gradfit.errors import InputError
from gradfit.lazy import lazy
from gradfit.problem.stack import StackedProblem
from gradfit.solvers import marquardt as lm
from gradfit.solvers.minimise import iterate
from gradfit.solvers.scales import SCALE_TOLERANCE, estimated_scale
from gradfit.solvers.shared import Swept
from gradfit.solvers.stack import StackedSolution
from gradfit.threads import in_order

MOST_ROUNDS = 30  # Of estimating the scales anew.
# Of few curves, the shared values that suit them best at first often lie in a valley that leads nowhere.
MOST_PROPOSALS = 4
LATER_TURNS = 2  # Of looking for each curve's best minimum, which may change with the shared values.
BETTER, ROBUSTLY_BETTER = 1e-6, 0.05  # As shares of the cost. A robust cost moves with its scale.
SAME_COSTS = 1e-4  # Two proposals whose curves agree to this share have reached one minimum.
_OUTER = lm.Settings(tolerance=1e-16, evaluations=200, damping=1e-6)


@dataclass(eq=False)
class Joint:
    """For given shared values, each curve is fitted by itself. The shared values then move by
    Levenberg-Marquardt on the sum of the Schur complements: variable projection, once more."""

    batch: Batch
    values: np.ndarray  # The best shared values so far.
    theta: np.ndarray  # Of each curve, at those.
    scale: np.ndarray
    costs: np.ndarray  # Infinite for a curve that takes no part.
    status: int = lm.UNDEFINED

    @property
    def standing(self) -> tuple[int, float]:
        """The lower, the better. A robust cost is in units of its scale."""
        fitted = np.isfinite(self.costs)
        costs = np.log(self.scale[fitted]) if self.batch.problem.loss.is_robust else self.costs[fitted]
        return -int(fitted.sum()), float(costs.sum())

    def turn(self, templates: Templates | None, searching: bool) -> bool:
        """Look for each curve's best minimum, and then move the shared values. Returns whether any gained."""
        held, before = self.batch.problem.holding(self.values), self.costs.copy()
        replace(self.batch, problem=held, templates=templates, searching=searching).run(self.offer)
        if (self.costs == before).all():
            return False
        for _ in range(MOST_ROUNDS):
            self.values, self.status = self.descend(self.values)
            if not self.rescale():
                break
        return True

    def offer(self, solved: StackedSolution) -> None:
        """Keep the fits that are clearly better than those so far."""
        points, margin = solved.problem.points, ROBUSTLY_BETTER if solved.problem.loss.is_robust else BETTER
        before = self.costs[points.rows]
        better = solved.cost < np.fmin(before * (1 - margin), before - ROUNDING * points.total_ss)
        rows = points.rows[better]
        self.theta[rows], self.scale[rows] = solved.theta[better], solved.problem.scale[better]
        self.costs[rows] = solved.cost[better]

    @lazy
    def _whole(self) -> Stack | None:
        """A small batch is read only once."""
        return self.batch.curves.stack(slice(0, self.costs.size)) if self.batch.is_small else None

    def stack(self, rows: slice) -> Stack:
        if self._whole is None:
            return self.batch.curves.stack(rows)
        return self._whole if rows.stop - rows.start == self.costs.size else self._whole.take(rows)

    def part(self, held: StackedProblem, rows: slice) -> StackedProblem:
        points, kept = self.stack(rows), np.isfinite(self.costs[rows])
        points = points if kept.all() else points.take(kept)
        return replace(held.on(points), scale=self.scale[points.rows])

    def refit(self, held: StackedProblem, rows: slice) -> StackedSolution:
        problem = self.part(held, rows)
        solved = local.descend(problem, self.theta[problem.points.rows].clip(*held.bounds), project=True)
        # A fit to noise may have run off to the brink of overflow. It must not hold back the others.
        kept = np.isfinite(solved.cost) | (self.costs[problem.points.rows] < problem.significant_rss)
        return solved if kept.all() else solved[kept]

    @property
    def pieces(self) -> list[slice]:
        pieces = self.batch.pieces(0, self.batch.curves.size)
        return [rows for rows in pieces if np.isfinite(self.costs[rows]).any()]

    def descend(self, start: np.ndarray) -> tuple[np.ndarray, int]:
        """The shared values at the minimum, and the status."""
        free, lowest = self.batch.problem, np.inf
        places = free.shared_places

        def gram_at(values: np.ndarray) -> np.ndarray:
            nonlocal lowest
            held, theta, costs = free.holding(values), self.theta.copy(), self.costs.copy()

            @np.errstate(all="ignore")
            def part(rows: slice) -> np.ndarray:
                solved = self.refit(held, rows)
                own = solved.problem.points.rows
                theta[own], costs[own] = solved.theta, solved.cost
                inside = (held.bounds[0] < solved.theta) & (solved.theta < held.bounds[1])
                gram = Swept.of(solved.gram, inside).reduced(places)
                gram[-1, -1] = costs[rows].sum(where=np.isfinite(self.costs[rows]))
                return gram

            gram = np.sum(list(in_order(part, self.pieces, self.batch.threads)), axis=0)
            if gram[-1, -1] < lowest:
                lowest, self.theta, self.costs = gram[-1, -1], theta, costs
            self.batch.tick()
            return gram

        signal = sum(float(np.nansum(self.stack(rows).total_ss)) for rows in self.pieces[:4])
        outcome, _ = iterate(gram_at, start, free.bounds[:, places], np.zeros(places.size), _OUTER, signal)
        return outcome.theta, int(outcome.status)

    def rescale(self) -> bool:
        """Estimate each curve's scale of a robust loss again. Returns whether any has moved."""
        before, free = self.scale.copy(), self.batch.problem
        for rows in self.pieces if free.loss.is_robust else ():
            problem = self.part(free, rows)
            self.scale[problem.points.rows] = estimated_scale(problem, self.theta[problem.points.rows])
        return bool(np.abs(self.scale - before).sum() > SCALE_TOLERANCE * before.sum())


def fit_jointly(batch: Batch) -> None:
    """Enters every curve in the output."""
    free, size, entrants = batch.problem, batch.curves.size, list[Joint]()
    for proposal in islice(proposals(batch), MOST_PROPOSALS if size < JUDGES and not batch.started else 1):
        theta = np.zeros((size, len(free.curve.free)))
        joint = Joint(batch, proposal.values, theta, np.zeros(size), np.full(size, np.inf))
        joint.turn(proposal.templates, searching=proposal.is_near)
        if any(np.allclose(joint.costs, other.costs, rtol=SAME_COSTS, atol=0) for other in entrants):
            continue
        for _ in range(0 if proposal.is_near or not free.holding(joint.values).needs_starts else LATER_TURNS):
            if not joint.turn(proposal.templates, searching=True):
                break
        entrants.append(joint)
    joint = min(entrants, key=lambda entrant: entrant.standing)
    if not joint.pieces:
        raise InputError(
            f"{free.curve.model.text} is not finite on any curve. Give starts where it is defined."
        )
    _enter(joint, free.holding(joint.values), joint.status)


def _enter(joint: Joint, held: StackedProblem, status: int) -> None:
    batch, output = joint.batch, joint.batch.output

    @np.errstate(all="ignore")
    def sums(rows: slice) -> Sums:
        return sums_of(joint.refit(held, rows))

    @np.errstate(all="ignore")
    def enter(rows: slice) -> None:
        points = output.admit(joint.stack(rows), held.fewest_points)
        output.counts[points.rows] = points.counts
        if np.isfinite(joint.costs[rows]).any():
            solved = joint.refit(held, rows)
            solved.status[solved.converged] = status
            output.enter(solved)

    is_known = held.loss.noise_is_known(batch.curves.sigma is not None)
    errors = JointErrors.of(in_order(sums, joint.pieces, batch.threads), is_known)
    output.joint_covariance = errors.covariance
    output.blank(np.arange(batch.curves.size), lm.UNDEFINED)
    list(in_order(enter, list(batch.pieces(0, batch.curves.size)), batch.threads))
