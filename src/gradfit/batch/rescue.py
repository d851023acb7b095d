"""Second chances for doubtful fits: other curves' solutions as starts, then the full search."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gradfit.batch import local
from gradfit.batch.judge import HINT, Usual, Verdict, judge
from gradfit.batch.starts import searched_start
from gradfit.batch.templates import Templates
from gradfit.batch.waves import tuned_starts
from gradfit.problem.stack import StackedProblem
from gradfit.search.given import is_much_better, preferred
from gradfit.search.symmetries import symmetries
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.stack import StackedSolution
from gradfit.threads import in_order, spans

RETRIES = 6  # The templates that a doubtful curve starts from.
MOST_MIRRORED = 3  # Signs. With more, changing one at a time seldom finds the right ones.
PAYING_SHARE = 0.05  # Fewer gains than this are what chance gives on noise.
RETRIED_AT_ONCE, SEARCHED_AT_ONCE = 256, 8  # Curves, after which it is judged whether that has paid.
# Searching stops after this many rounds in a row that find nothing, unless few curves are left.
PATIENCE, FEW = 2, 32
_SHORT = Settings(tolerance=1e-4, evaluations=10, project=1)
SUSPICION = 1.5  # The misfit from which the one worst fit is worth a search.
PROMISING = 1.5  # A short fit may not have arrived, so it is followed up to this multiple of the old cost.
REAL_GAIN = 10.0  # In χ². A new minimum that gains less is no sign that others have been missed.
SAME_COST, SAME_ROBUST_COST = 1e-9, 1e-2  # As shares. A robust cost moves with its scale.
SLACK = 10  # Two fits that stopped at one minimum may differ by so many tolerances.
POINTS_PER_TURN, MOST_RETRIED_AT_ONCE = 1 << 14, 8192  # A thread's turn, and the limit as rounds double.


def free_signs(problem: StackedProblem) -> list[int]:
    """Those to try with the other sign. No step leads from a decay to a growth, by way of infinity."""
    lower, upper = problem.bounds
    signed = [k for k in symmetries(problem.curve.layout).signed if lower[k] < 0 < upper[k]]
    return signed if len(signed) <= MOST_MIRRORED else []


def _mirrored(starts: np.ndarray, k: int) -> np.ndarray:
    """Each with the other sign, and with the size that is usual on that side, where there are such."""
    mirrored, own = starts.copy(), starts[:, k]
    for side in (own < 0, own > 0):
        others = own[~side & np.isfinite(own)]
        mirrored[side, k] = np.median(others) if others.size else -own[side]
    return mirrored


def _race(old: StackedSolution, tables: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Where the best of a few short fits has got to, and whether that is worth following."""
    problem = old.problem
    if not (finite := np.isfinite(old.cost)).all():
        scale = np.where(finite, problem.scale, local.scaled(problem, tables[0]).scale)
        problem = replace(problem, scale=scale)
    ends = [local.run(problem, starts, _SHORT) for starts in tables]
    costs = np.array([end.cost for end in ends])
    starts = np.array([end.theta for end in ends])[costs.argmin(axis=0), np.arange(len(old))]
    # A short fit cannot move a step at all.
    return starts, (costs.min(axis=0) < PROMISING * old.cost) | (not local.is_compiled(problem))


@dataclass(eq=False)
class Rescue:
    """Improves `solved` in place. The worst fits go first, and each step ends once it no longer pays, so
    that curves of pure noise, or a model that suits none of the curves, cost a bounded time."""

    solved: StackedSolution
    usual: Usual
    alarm: float
    seed: int
    started: bool  # Whether the fits come from the user's starts, which say which minimum is wanted.
    templates: Templates | None = None
    workers: int | None = 1
    tick: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self.stated = self.started & self.solved.converged
        self.passed_over = np.zeros(len(self.solved), bool)
        self.mirrors: list[int] = []  # The signs whose change has paid.

    def verdict(self, rows: np.ndarray) -> Verdict:
        return judge(self.solved[rows], self.usual)

    def _queues(self, rows: np.ndarray, alarm: float) -> list[np.ndarray]:
        """The misfits by what they miss, and the other failures by the signal in their data."""
        if not rows.size:
            return [rows, rows]
        verdict, points = self.verdict(rows), self.solved.problem.points
        misfit, signal = verdict.misfit > alarm, (points.total_ss / points.roughness)[rows]
        kinds = (misfit, verdict.missed), (verdict.failed & ~misfit, signal)
        return [rows[chosen][np.argsort(-rank[chosen], kind="stable")] for chosen, rank in kinds]

    def offer(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Fit from these starts and keep what is better. Returns where a signal was found that was missed."""
        old = self.solved[rows]
        problem, new = old.problem, local.solve_stack(old.problem, starts)
        margin = SAME_ROBUST_COST if problem.estimates_scale else max(SAME_COST, SLACK * problem.tolerance)
        better = new.cost < old.cost * (1 + np.where(new.converged & ~old.converged, margin, -margin))
        for k in np.flatnonzero(better & self.stated[rows]).tolist():
            if preferred(stated := old.row(k), other := new.row(k)) is stated:
                better[k] = False
                self.passed_over[rows[k]] |= is_much_better(other, stated)
        self.solved[rows[better]], self.stated[rows[better]] = new[better], False
        gain = problem.dof * np.log(old.cost / new.cost)
        return better & new.has_signal & (gain > REAL_GAIN)

    def retry(self, rows: np.ndarray, templates: Templates, count: int = RETRIES) -> int:
        """Returns how many curves gained."""

        @np.errstate(all="ignore")
        def attempt(span: tuple[int, int]) -> int:
            old = self.solved[part := rows[slice(*span)]]
            tables = templates.starts(old.problem, count)
            if count == RETRIES:
                tables += [_mirrored(tables[0], k) for k in free_signs(old.problem)]
                tables += tuned_starts(old, templates.theta)
            starts, promising = _race(old, tables)
            return int(self.offer(part[promising], starts[promising]).sum()) if promising.any() else 0

        gained, size = 0, max(1, POINTS_PER_TURN // self.solved.problem.points.y.shape[1])
        for gain in in_order(attempt, spans(rows.size, size), self.workers):
            gained += gain
            self.tick()
        return gained

    def mirror(self, k: int) -> bool:
        """Try every fit with one sign changed. Returns whether a curve with a signal gained.

        A sigmoid run backwards may fit nearly as well as the right one, and then its residuals tell nothing.
        """
        solved, costs = self.solved, self.solved.cost.copy()
        ends = local.run(solved.problem, _mirrored(solved.theta, k), _SHORT)
        is_rival = (ends.cost < PROMISING * costs) & (np.abs(ends.cost / costs - 1) > _SHORT.tolerance)
        if (rows := np.flatnonzero(is_rival & solved.has_signal)).size:
            self.offer(rows, ends.theta[rows])
        return bool((solved.cost < (1 - _SHORT.tolerance) * costs).any())

    def _retry_while_it_pays(self, queue: np.ndarray, templates: Templates, count: int) -> np.ndarray:
        """Returns the rows that were tried."""
        done, size = 0, RETRIED_AT_ONCE if local.is_compiled(self.solved.problem) else SEARCHED_AT_ONCE
        # No order of the queue brings a faint wave before the blank curves, so each must get its periodogram.
        has_waves = count == RETRIES and symmetries(self.solved.problem.curve.layout).waves
        least_share = 0.0 if has_waves else PAYING_SHARE
        while done < queue.size:
            rows, done, size = queue[done : done + size], done + size, min(2 * size, MOST_RETRIED_AT_ONCE)
            if self.retry(rows, templates, count) < least_share * rows.size:
                break
        return queue[:done]

    def search(self, rows: np.ndarray) -> np.ndarray:
        """Returns the rows that gained."""
        starts = []
        for row in rows:
            starts.append(searched_start(self.solved.problem, row, self.seed))
            self.tick()
        return rows[self.offer(rows, np.array(starts))]

    def remember(self, rows: np.ndarray) -> Templates:
        new = Templates.of(self.solved[rows])
        self.templates = new if self.templates is None else self.templates + new
        return new

    def retry_doubtful(self, rows: np.ndarray) -> None:
        if self.templates is not None:
            for queue in self._queues(rows, HINT):
                self._retry_while_it_pays(queue, self.templates, RETRIES)

    def search_doubtful(self, rows: np.ndarray, few: int = FEW) -> None:
        for queue in self._queues(rows, self.alarm):
            idle, patience = 0, PATIENCE if queue.size > few else queue.size
            while queue.size and idle < patience:
                gained, queue = self.search(queue[:SEARCHED_AT_ONCE]), queue[SEARCHED_AT_ONCE:]
                idle = 0 if gained.size else idle + 1
                if gained.size:  # What helped these may help others.
                    tried = self._retry_while_it_pays(queue, self.remember(gained), 2)
                    doubtful = np.isin(tried, np.concatenate(self._queues(tried, self.alarm)))
                    queue = np.append(tried[doubtful], queue[tried.size :])

    def search_worst(self, rows: np.ndarray) -> None:
        """The fit that misses most, on a slight doubt and for as long as that pays.

        A short curve's residuals may hide a wrong minimum, which then leads its neighbours astray.
        """
        while rows.size:
            verdict = self.verdict(rows)
            rows = rows[np.argsort(-verdict.missed, kind="stable")]
            if verdict.misfit[verdict.missed.argmax()] < SUSPICION:
                break
            gained, rows = self.search(rows[:1]), rows[1:]
            if not gained.size:
                break
            self.retry(rows, self.remember(gained), 1)
