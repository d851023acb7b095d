"""Fitting every curve: in pieces across threads, with the doubtful fits then given another chance."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from gradfit.batch import local
from gradfit.batch.canonical import canonicalise_stack
from gradfit.batch.curves import SAMPLE, Curves
from gradfit.batch.judge import HINT, Usual, alarm_for, judge, unclear
from gradfit.batch.learning import learn, templates_from_starts
from gradfit.batch.output import BatchOutput
from gradfit.batch.rescue import Rescue
from gradfit.batch.templates import Templates
from gradfit.data.stack import Rows
from gradfit.engine.evaluate import CHUNK
from gradfit.problem.stack import StackedProblem
from gradfit.solvers.stack import StackedSolution
from gradfit.threads import cores, in_order, spans

SMALL_BATCH = 1 << 16  # Up to so many points, a sample of the curves may be the whole batch.
# In points. A wave's doubtful curves are held together; a piece is one thread's turn.
WAVE, LARGEST_PIECE, SMALLEST_PIECE = 1 << 23, 1 << 20, 1 << 16
# How many times as long as a hasty fit it takes: to examine a fit too, to fit from Python, and to refit
# until a scale settles.
EXAMINING, FROM_PYTHON, RESCALING = 4, 512, 8
USUAL_PARAMETERS = 4  # With more, the time of a fit grows as their square.
JUDGED_LATER = 1 / 32  # A piece with a smaller share of unclear fits leaves them to the whole wave's judging.

Entry = Callable[[StackedSolution], None]


@dataclass(eq=False)
class Batch:
    """Nothing here depends on `workers` but who does the work."""

    curves: Curves
    problem: StackedProblem  # Without curves.
    output: BatchOutput
    seed: int
    workers: int | None
    report: Callable[[float], None]
    hasty: bool = False  # Whether fits whose cost is plausible go unexamined.
    searching: bool = True  # Whether a doubtful fit may get the full search.
    templates: Templates | None = None
    mirrors: Sequence[int] = ()  # The parameters whose other sign every curve must try.
    done: int = 0
    passed_over: int = 0  # The curves that keep the minimum at the user's start, though another is lower.

    @property
    def started(self) -> bool:
        """Whether the user gave a start for every parameter that needs one."""
        given, layout = {*self.problem.constraints.start, *self.curves.start}, self.problem.curve.layout
        return given.issuperset(compress(layout.free, self.problem.moving & (layout.linear == 0)))

    @property
    def is_small(self) -> bool:
        return self.curves.size <= SAMPLE and self.curves.size * self.curves.n <= SMALL_BATCH

    @property
    def threads(self) -> int | None:
        """Python gains nothing from threads."""
        return self.workers if local.is_compiled(self.problem) else 1

    @property
    def notes(self) -> tuple[str, ...]:
        return (
            f"{self.passed_over:,} or more curves keep the minimum at the given start, though another "
            "fits much better. Leave the start out to get that one.",
        ) * bool(self.passed_over)

    def tick(self) -> None:
        self.report(self.done)

    def admitted(self, rows: Rows) -> StackedProblem:
        """The problem of those of the curves that can be fitted."""
        return self.problem.on(self.output.admit(self.curves.stack(rows), self.problem.fewest_points))

    def pieces(self, begin: int, end: int) -> Iterator[slice]:
        """They shrink towards the end, so that the threads finish together."""
        weight = self.curves.n * max(1, len(self.problem.curve.free) ** 2 // USUAL_PARAMETERS**2)
        if not self.hasty:
            weight *= EXAMINING if local.is_compiled(self.problem) else FROM_PYTHON
        if self.problem.estimates_scale:
            weight *= RESCALING
        while begin < end:
            share = max((end - begin) // (cores() + 1), SMALLEST_PIECE // weight)
            # The engine would hand more than CHUNK to the threads that wait for it.
            size = max(1, min(share, LARGEST_PIECE // weight, CHUNK))
            yield slice(begin, min(begin + size, end))
            begin += size

    def _learn(self, enter: Entry) -> bool:
        """Make templates from a sample. Where that is the whole batch, enter it and return True."""
        if whole := self.is_small:
            problem = self.admitted(slice(0, self.curves.size))
        else:
            problem = self.problem.on(self.curves.sample(self.problem.fewest_points))
        if len(problem):
            learnt = learn(problem, self.seed, self.started, self.tick, whole)
            self.templates, self.mirrors = learnt.templates, learnt.mirrors
            if whole:
                self.passed_over += int(learnt.passed_over.sum())
                enter(canonicalise_stack(learnt.solved))
        return whole

    def run(self, enter: Entry) -> None:
        learns = (self.is_small or not self.started) and not self.problem.curve.layout.shows_its_starts
        if self.templates is None and learns and self._learn(enter):
            return
        for begin, end in spans(self.curves.size, max(1, WAVE // self.curves.n)):
            pieces, doubts = list(self.pieces(begin, end)), []
            outcomes = in_order(lambda rows: self._first_fit(rows, enter), pieces, self.threads)
            for rows, doubt in zip(pieces, outcomes, strict=True):
                doubts += [doubt] if doubt else []
                self.done = rows.stop
                self.tick()
            if doubts:
                self._rescue(doubts, enter)

    @np.errstate(all="ignore")
    def _first_fit(self, rows: slice, enter: Entry) -> tuple[StackedSolution, Usual] | None:
        """Enters every fit, and returns those that are doubtful."""
        if not len(problem := self.admitted(rows)):
            return None
        starts, layout = problem.given_starts(), problem.curve.layout
        if not self.started and self.templates is not None:
            [learnt] = self.templates.starts(problem, 1)
            starts = np.where(np.isnan(starts) | (layout.linear != 0), learnt, starts)
        given = {*problem.starts, *problem.shared}
        solved = local.solve_stack(problem, starts, project=not given.issuperset(layout.free))
        for k in self.mirrors:
            Rescue(solved, Usual(), self.alarm, self.seed, self.started).mirror(k)
        enter(canonicalise_stack(solved))
        if not problem.needs_starts:
            return None
        usual = Usual.of(solved)
        doubtful = solved[unclear(solved, usual)] if self.hasty else solved
        if len(doubtful) > JUDGED_LATER * len(solved):
            doubtful = self._doubtful(doubtful, usual)
        return (doubtful, usual) if len(doubtful) else None

    def _doubtful(self, solved: StackedSolution, usual: Usual) -> StackedSolution:
        verdict = judge(solved, usual)
        return solved[verdict.failed | (verdict.misfit > (self.alarm if self.hasty else HINT))]

    @property
    def alarm(self) -> float:
        return alarm_for(self.curves.size)

    def _rescue(self, doubts: list[tuple[StackedSolution, Usual]], enter: Entry) -> None:
        each = ((part.table, part.problem.points.rows, part.problem.scale) for part, _ in doubts)
        table, rows, scale = map(np.concatenate, zip(*each, strict=True))
        problem = replace(self.problem.on(self.curves.stack(rows)), scale=scale)
        solved = StackedSolution(table, len(problem.curve.free), problem)
        usual = Usual(*np.median([usual for _, usual in doubts], axis=0))
        if self.hasty and not len(solved := self._doubtful(solved, usual)):
            return
        if self.templates is None:
            self.templates = templates_from_starts(self.problem, self.curves)
        rescue = Rescue(
            solved, usual, self.alarm, self.seed, self.started, self.templates, self.threads, self.tick
        )
        costs, statuses = solved.cost.copy(), solved.status.copy()
        rescue.retry_doubtful(np.arange(len(solved)))
        if self.searching:
            rescue.search_doubtful(np.arange(len(solved)))
        self.templates = rescue.templates
        self.passed_over += int(rescue.passed_over.sum())
        if (changed := (solved.cost != costs) | (solved.status != statuses)).any():
            enter(canonicalise_stack(solved[changed]))
