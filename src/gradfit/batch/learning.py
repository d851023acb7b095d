"""The first templates, from careful fits of a sample of the curves."""

from collections.abc import Callable

import numpy as np

from gradfit.batch import local
from gradfit.batch.curves import SAMPLE, Curves
from gradfit.batch.judge import HINT, Usual, alarm_for, judge
from gradfit.batch.rescue import Rescue, free_signs
from gradfit.batch.stacking import evenly
from gradfit.batch.templates import Templates
from gradfit.problem.stack import StackedProblem

FIRST_SEARCHES = 4  # The clear curves whose full search gives the first templates.
ALL_SEARCHED = 16  # In a batch of so few curves, every one is searched.
RACED = 3  # The templates that each curve of the sample starts from.
FEW_FROM_PYTHON = 16  # The size of the sample where each fit is slow.
FEW_OF_WHOLE = 100  # Of a small batch, so many doubtful curves are searched even if none gains.
CLEAR = 10  # From this ratio of signal to noise variance, a wrong minimum shows, and half as many will do.
FEW_SOUND = 0.25  # Of the significant fits. Where fewer are sound, the model is only roughly right.


def learn(
    problem: StackedProblem, seed: int, started: bool, tick: Callable[[], None], whole: bool = False
) -> Rescue:
    """Fit a few hundred curves with care, and make templates of the good fits.

    They are a sample, unless they are the `whole` batch.
    """
    everyone = np.arange(len(problem))
    solved = local.solve_stack(problem, problem.given_starts(), project=not started)
    rescue = Rescue(solved, Usual(), alarm_for(len(problem)), seed, started, tick=tick)
    if not problem.needs_starts:
        return rescue
    searched = everyone[:0]
    if not started:
        clarity = problem.points.clarity
        count = FIRST_SEARCHES // 2 if np.median(clarity) > CLEAR else FIRST_SEARCHES
        chosen = np.argsort(-clarity, kind="stable")[evenly(len(problem) // 2, count)]
        searched = everyone if len(problem) <= ALL_SEARCHED else chosen
        rescue.search(searched)
        if (found := searched[np.isfinite(solved.cost[searched])]).size:
            rescue.retry(everyone, rescue.remember(found), RACED if local.is_compiled(problem) else 1)
    rescue.usual = Usual.of(solved)
    _remember_the_good(rescue, everyone)
    if not started and rescue.templates is not None and local.is_compiled(problem):
        rescue.retry(everyone, rescue.templates, RACED)
    rescue.retry_doubtful(everyone)
    rescue.usual = Usual.of(solved)  # The fits that were mended had hidden the remaining ones.
    unsearched = np.setdiff1d(everyone, searched)
    rescue.search_doubtful(unsearched, FEW_OF_WHOLE if whole else 0)
    if not started:
        rescue.search_worst(unsearched)
        signs = free_signs(problem) if local.is_compiled(problem) else []
        rescue.mirrors = [k for k in signs if rescue.mirror(k)]
    if not whole:  # Otherwise no curve is left to use the templates.
        rescue.usual = Usual.of(solved)
        _remember_the_good(rescue, everyone)
    return rescue


def _remember_the_good(rescue: Rescue, rows: np.ndarray) -> None:
    """Where few fits are sound, as with a model that is only roughly right, the best half will do."""
    verdict = rescue.verdict(rows)
    good = ~verdict.failed & (verdict.misfit <= rescue.alarm)
    if good.sum() < FEW_SOUND * (~verdict.weak).sum() or not good.any():
        usable = np.isfinite(rescue.solved.cost) & (~verdict.weak | verdict.weak.all())
        if usable.any():
            good |= usable & (verdict.missed <= np.median(verdict.missed[usable]))
    if good.any():
        rescue.templates = None
        rescue.remember(rows[good])


def templates_from_starts(problem: StackedProblem, curves: Curves) -> Templates | None:
    """Where the user gave starts, so that nothing was learnt before the first doubt."""
    sample = curves.sample(problem.fewest_points)
    count = SAMPLE if local.is_compiled(problem) else FEW_FROM_PYTHON
    problem = problem.on(sample.take(evenly(len(sample), count)))
    solved = local.solve_stack(problem, problem.given_starts())
    verdict = judge(solved, Usual.of(solved))
    good = ~verdict.failed & (verdict.misfit <= HINT)
    return Templates.of(solved[good]) if good.any() else None
