"""Fitting every curve: in pieces across threads, with the doubtful fits then given another chance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gradfit.engine.evaluate import CHUNK
from gradfit.many.alike import make_alike
from gradfit.many.block import Block, evenly
from gradfit.many.curves import Curves
from gradfit.many.fitted import Fitted, joined
from gradfit.many.fitter import Fitter
from gradfit.many.judge import Usual, judge, unclear
from gradfit.many.ledger import Ledger
from gradfit.many.rescue import HINT, Rescue, alarm_for, learn
from gradfit.many.templates import Templates
from gradfit.threads import cores, in_order, spans

SAMPLE, SMALL_BATCH = 256, 1 << 16  # Up to so many curves and points, the sample is the whole batch.
# In points. A wave's doubtful curves are held together; a piece is one thread's turn.
WAVE, LARGEST_PIECE, SMALLEST_PIECE, LARGEST_SAMPLE = 1 << 23, 1 << 20, 1 << 16, 1 << 20

Entry = Callable[[Block, Fitted], None]


def sample_of(curves: Curves, needed: int) -> Block:
    """Curves from all over the batch that have enough points, however few of them there are."""
    wanted = max(8, min(SAMPLE, LARGEST_SAMPLE // curves.n))
    rows = evenly(curves.size, wanted)
    found = rows[curves.block(rows).has(needed)]
    if 2 * found.size < rows.size < curves.size:
        blocks = (
            curves.block(slice(*span)) for span in spans(curves.size, max(1, LARGEST_PIECE // curves.n))
        )
        found = np.concatenate([block.rows[block.has(needed)] for block in blocks])
        found = found[evenly(found.size, wanted)]
    return curves.block(found if found.size else rows[:1]).take(slice(found.size))


@dataclass(eq=False)
class Batch:
    """Nothing here depends on `workers` but who does the work."""

    curves: Curves
    fitter: Fitter
    ledger: Ledger
    workers: int | None
    report: Callable[[float], None]
    hasty: bool = False  # Whether fits whose cost is plausible go unexamined.
    searching: bool = True  # Whether a doubtful fit may get the full search.
    templates: Templates | None = None
    done: int = 0

    @property
    def started(self) -> bool:
        given = {*self.fitter.known.start, *self.curves.start}
        needed = self.fitter.moving & (self.fitter.layout.linear == 0)
        return all(
            name in given for name, needs in zip(self.fitter.layout.free, needed, strict=True) if needs
        )

    @property
    def is_small(self) -> bool:
        return self.curves.size <= SAMPLE and self.curves.y.size <= SMALL_BATCH

    @property
    def threads(self) -> int | None:
        """Python gains nothing from threads."""
        return self.workers if self.fitter.is_compiled else 1

    def tick(self) -> None:
        self.report(self.done)

    def pieces(self, begin: int, end: int) -> Iterator[slice]:
        """They shrink towards the end, so that the threads finish together."""
        weight = self.curves.n * max(1, len(self.fitter.layout.free) ** 2 // 16)
        if not self.hasty:
            weight *= 4 if self.fitter.is_compiled else 512
        if self.fitter.loss.tuning:  # Each curve is fitted again until its scale settles.
            weight *= 8
        while begin < end:
            size = max(
                1,
                min(
                    max((end - begin) // (cores() + 1), SMALLEST_PIECE // weight),
                    LARGEST_PIECE // weight,
                ),
            )
            size = min(size, CHUNK)  # The engine would hand more than that to the threads that wait for it.
            yield slice(begin, min(begin + size, end))
            begin += size

    def learn(self, enter: Entry) -> bool:
        """Make templates from a sample. Where that is the whole batch, enter it and return True."""
        whole = self.is_small
        if whole:
            block = self.ledger.admit(self.fitter, self.curves.block(slice(0, self.curves.size)))
        else:
            block = sample_of(self.curves, self.fitter.fewest_points)
        if len(block):
            learnt = learn(self.fitter, block, self.started, self.tick, whole)
            self.templates = learnt.templates
            if whole:
                self._finish(block, learnt.fitted, enter)
        return whole

    def run(self, enter: Entry) -> None:
        if self.templates is None and (self.is_small or not self.started) and self.learn(enter):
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

    def _finish(self, block: Block, fitted: Fitted, enter: Entry) -> None:
        make_alike(self.fitter, block, fitted)
        enter(block, fitted)

    @np.errstate(all="ignore")
    def _first_fit(self, rows: slice, enter: Entry) -> tuple[np.ndarray, Fitted, Usual] | None:
        """Enters every fit, and returns those that are doubtful."""
        fitter, block = self.fitter, self.ledger.admit(self.fitter, self.curves.block(rows))
        if not len(block):
            return None
        starts, given = fitter.given(block), {*fitter.known.start, *block.start, *fitter.shared}
        if not self.started and self.templates is not None:
            [learnt] = self.templates.starts(fitter, block, 1)
            starts = np.where(np.isnan(starts) | (fitter.layout.linear != 0), learnt, starts)
        fitted = fitter.solve(block, starts, project=not given.issuperset(fitter.layout.free))
        self._finish(block, fitted, enter)
        if not fitter.needs_starts:
            return None
        usual = Usual.of(fitter, block, fitted)
        doubtful = (
            np.flatnonzero(unclear(fitter, block, fitted, usual)) if self.hasty else np.arange(len(block))
        )
        if not self.hasty or 32 * doubtful.size > len(
            block
        ):  # A few are judged later, with the whole wave's.
            doubtful = doubtful[self._are_doubtful(block.take(doubtful), fitted[doubtful], usual)]
        return (block.rows[doubtful], fitted[doubtful], usual) if doubtful.size else None

    def _are_doubtful(self, block: Block, fitted: Fitted, usual: Usual) -> np.ndarray:
        verdict = judge(self.fitter, block, fitted, usual)
        return verdict.failed | (verdict.misfit > (self.alarm if self.hasty else HINT))

    @property
    def alarm(self) -> float:
        return alarm_for(self.curves.size)

    def _rescue(self, doubts: list[tuple[np.ndarray, Fitted, Usual]], enter: Entry) -> None:
        rows, parts, usuals = zip(*doubts, strict=True)
        block, fitted = self.curves.block(np.concatenate(rows)), joined(parts)
        usual = Usual(*np.median(usuals, axis=0))
        if self.hasty:
            if not (doubtful := self._are_doubtful(block, fitted, usual)).any():
                return
            block, fitted = block.take(doubtful), fitted[doubtful]
        if self.templates is None:
            self.templates = templates_from_starts(self.fitter, self.curves)
        rescue = Rescue(
            self.fitter, block, fitted, usual, self.alarm, self.templates, self.threads, self.tick
        )
        before = rescue.fitted.outcomes.table[:, :2].copy()
        rescue.retry_doubtful(np.arange(len(block)))
        if self.searching:
            rescue.search_doubtful(np.arange(len(block)))
        self.templates = rescue.templates
        changed = np.flatnonzero((rescue.fitted.outcomes.table[:, :2] != before).any(axis=1))
        if changed.size:
            self._finish(block.take(changed), rescue.fitted[changed], enter)


def templates_from_starts(fitter: Fitter, curves: Curves) -> Templates | None:
    block = sample_of(curves, fitter.fewest_points)
    block = block.take(evenly(len(block), SAMPLE if fitter.is_compiled else 16))
    fitted = fitter.solve(block, fitter.given(block))
    verdict = judge(fitter, block, fitted, Usual.of(fitter, block, fitted))
    good = ~verdict.failed & (verdict.misfit <= HINT)
    return Templates.of(fitter, block.take(good), fitted.theta[good]) if good.any() else None
