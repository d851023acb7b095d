"""One fit of all the curves, in which some parameters have a single value."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.inference.estimate import Estimate
from gradfit.inference.uncertainty import student_95
from gradfit.many.alike import make_alike
from gradfit.many.batch import Batch, sample_of
from gradfit.many.block import Block, evenly
from gradfit.many.errors import Pooled, noise_squares
from gradfit.many.fitted import Fitted
from gradfit.many.fitter import Fitter
from gradfit.many.judge import least_gain
from gradfit.many.rescue import learn
from gradfit.many.templates import Templates
from gradfit.search.choose import search
from gradfit.solvers import marquardt as lm
from gradfit.solvers.minimise import iterate
from gradfit.solvers.shared import Swept
from gradfit.threads import in_order

CANDIDATES, JUDGES, POOLED_POINTS = 6, 48, 1 << 14
MOST_ROUNDS = 30
_OUTER = lm.Settings(tolerance=1e-16, evaluations=200, damping=1e-6)


def _pooled_start(fitter: Fitter, block: Block) -> np.ndarray:
    """From the points of many curves taken as one, which works however short the curves are."""
    each = [block.points(row) for row in evenly(len(block), max(1, POOLED_POINTS // block.y.shape[1]))]
    points = Points.joined(each)
    try:
        found = search(fitter.model, fitter.model.variables, points, fitter.known, fitter.loss, fitter.seed)[
            0
        ]
    except InputError:
        return np.full(len(fitter.layout.free), np.nan)
    values = found.problem.curve.named(found.theta)
    return np.array([values[name] for name in fitter.layout.free])


def _first_values(batch: Batch) -> np.ndarray:
    """Of the user's start and what the curves say one by one, the shared values that suit a sample best."""
    free, places = batch.fitter, batch.fitter.shared_places
    block = sample_of(batch.curves, max(1, len(free.layout.free) - places.size))
    if not len(block):
        raise InputError("No curve has enough points for its own parameters. Fix or share more of them.")
    alone = block.has(free.fewest_points + 1)  # The curves that can be fitted with nothing shared.
    one_by_one = 2 * alone.sum() >= len(block)
    block = block.take(alone) if one_by_one else block
    block = block.take(evenly(len(block), JUDGES))
    starts = [free.given(block)]
    candidates = [np.median(starts[0][:, places], axis=0)]
    if one_by_one:
        fitted = learn(free, block, batch.started, batch.tick).fitted
        make_alike(free, block, fitted)
        surest = np.argsort(fitted.cost / block.spread * fitted.outcomes.inflation**0.5, kind="stable")
        theta = fitted.theta[surest[: len(block) // 2 + 1]]
        candidates += [np.median(theta[:, places], axis=0), *theta[:CANDIDATES, places]]
        starts += [fitted.theta, np.tile(theta[0], (len(block), 1))]
    if not (one_by_one and batch.started):
        pooled = _pooled_start(free, block)
        candidates.append(pooled[places])
        starts.append(np.tile(pooled, (len(block), 1)))
    held = [
        replace(free, held=v.clip(*free.bounds[:, places]), tolerance=1e-6)
        for v in candidates
        if np.isfinite(v).all()
    ]
    if not held:
        raise InputError(f"{free.model.text} is not finite on these curves. Give starts where it is defined.")
    tried = [[fitter.solve(block, s) for s in starts] for fitter in held]
    costs = np.array([[fitted.cost for fitted in each] for each in tried])
    # Logarithms, so that one loud curve does not decide.
    best = np.log(costs.min(axis=1).clip(1e-300, 1e300)).sum(axis=1).argmin()
    theta = np.array([fitted.theta for fitted in tried[best]])[
        costs[best].argmin(axis=0), np.arange(len(block))
    ]
    if (finite := np.isfinite(costs[best].min(axis=0))).any():
        batch.templates = Templates.of(free, block.take(finite), theta[finite])
    return held[best].bounds[0, places]


@dataclass(eq=False)
class Joint:
    """For given shared values, each curve is fitted by itself. The shared values then move by
    Levenberg-Marquardt on the sum of the Schur complements: variable projection, once more."""

    batch: Batch
    theta: np.ndarray  # Of each curve, at the best shared values so far.
    scale: np.ndarray
    costs: np.ndarray  # Infinite for a curve that takes no part.

    def offer(self, block: Block, fitted: Fitted) -> None:
        """Keep the fits that are clearly better than those so far."""
        better = fitted.cost < self.costs[block.rows] * (
            1 - (0.05 if self.batch.fitter.loss.tuning else 1e-6)
        )
        better &= fitted.cost < self.costs[block.rows] - 1e-20 * block.spread
        rows = block.rows[better]
        self.theta[rows], self.scale[rows] = fitted.theta[better], fitted.scale[better]
        self.costs[rows] = fitted.cost[better]

    def refit(self, fitter: Fitter, rows: slice) -> tuple[Block, Fitted]:
        block = self.batch.curves.block(rows).take(np.isfinite(self.costs[rows]))
        start, scale = self.theta[block.rows].clip(*fitter.bounds), self.scale[block.rows]
        fitted = fitter.descend(block, start, scale, project=True)
        # A fit to noise may have run off to the brink of overflow. It must not hold back the others.
        blank = self.costs[block.rows] * least_gain(fitter, block) >= block.spread
        kept = np.isfinite(fitted.cost) | ~blank
        return (block, fitted) if kept.all() else (block.take(kept), fitted[kept])

    @property
    def pieces(self) -> list[slice]:
        pieces = self.batch.pieces(0, self.batch.curves.size)
        return [rows for rows in pieces if np.isfinite(self.costs[rows]).any()]

    def descend(self, free: Fitter, start: np.ndarray) -> tuple[np.ndarray, int]:
        """The shared values at the minimum, and the status."""
        places, lowest = free.shared_places, np.inf

        def gram_at(values: np.ndarray) -> np.ndarray:
            nonlocal lowest
            fitter, theta, costs = replace(free, held=values), self.theta.copy(), self.costs.copy()

            @np.errstate(all="ignore")
            def part(rows: slice) -> np.ndarray:
                block, fitted = self.refit(fitter, rows)
                theta[block.rows], costs[block.rows] = fitted.theta, fitted.cost
                inside = (fitter.bounds[0] < fitted.theta) & (fitted.theta < fitter.bounds[1])
                gram = Swept.of(fitted.outcomes.gram, inside).reduced(places)
                gram[-1, -1] = costs[rows].sum(where=np.isfinite(self.costs[rows]))
                return gram

            gram = np.sum(list(in_order(part, self.pieces, self.batch.threads)), axis=0)
            if gram[-1, -1] < lowest:
                lowest, self.theta, self.costs = gram[-1, -1], theta, costs
            self.batch.tick()
            return gram

        signal = sum(float(np.nansum(self.batch.curves.block(rows).spread)) for rows in self.pieces[:4])
        outcome, _ = iterate(gram_at, start, free.bounds[:, places], np.zeros(places.size), _OUTER, signal)
        return outcome.theta, int(outcome.status)

    def rescale(self, fitter: Fitter) -> bool:
        """Estimate each curve's scale of a robust loss again. Returns whether any has moved."""
        before = self.scale.copy()
        for rows in self.pieces if fitter.loss.tuning else ():
            block = self.batch.curves.block(rows).take(np.isfinite(self.costs[rows]))
            self.scale[block.rows] = fitter.scale(block, self.theta[block.rows])
        return bool(np.abs(self.scale - before).sum() > 1e-4 * before.sum())


def fit_jointly(batch: Batch) -> dict[str, Estimate]:
    """Enters every curve in the ledger, and returns the shared values."""
    free, size, values = batch.fitter, batch.curves.size, _first_values(batch)
    joint = Joint(batch, np.zeros((size, len(free.layout.free))), np.zeros(size), np.full(size, np.inf))
    for turn in range(3):  # At the new shared values, a curve may find a better minimum of its own.
        fitter, before = replace(free, held=values), joint.costs.copy()
        if turn and not fitter.needs_starts:
            break
        replace(batch, fitter=fitter, searching=turn > 0).run(joint.offer)
        if not joint.pieces:
            raise InputError(
                f"{free.model.text} is not finite on any curve. Give starts where it is defined."
            )
        if (joint.costs == before).all():
            break
        for _ in range(MOST_ROUNDS):
            values, status = joint.descend(free, values)
            if not joint.rescale(fitter):
                break
    return _enter(joint, replace(free, held=values), status)


def _enter(joint: Joint, fitter: Fitter, status: int) -> dict[str, Estimate]:
    batch, places, ledger = joint.batch, fitter.shared_places, joint.batch.ledger

    @np.errstate(all="ignore")
    def sums(rows: slice) -> tuple[np.ndarray, float, int]:
        block, fitted = joint.refit(fitter, rows)
        swept = Swept.of(fitted.outcomes.gram, fitter.moving)
        freedom = (block.counts - swept.eliminated.sum(axis=0)).sum()
        return swept.reduced(places), noise_squares(fitter, block, fitted).sum(), freedom

    @np.errstate(all="ignore")
    def enter(rows: slice) -> None:
        block = ledger.admit(fitter, batch.curves.block(rows))
        ledger.counts[block.rows] = block.counts
        if np.isfinite(joint.costs[rows]).any():
            block, fitted = joint.refit(fitter, rows)
            fitted.outcomes.status[fitted.converged] = status
            ledger.enter(block, fitted)

    parts = zip(*in_order(sums, joint.pieces, batch.threads), strict=True)
    gram, squares, freedom = (np.sum(part, axis=0) for part in parts)
    swept, absolute = Swept.of(gram[None], np.ones(places.size, bool)), ledger.errors.absolute
    freedom = np.inf if absolute else freedom - swept.eliminated.sum()
    noise = 1.0 if absolute else squares / freedom if freedom > 0 else np.inf
    ledger.errors = replace(ledger.errors, fitter=fitter, pooled=Pooled(swept, noise))
    ledger.blank(np.arange(batch.curves.size), lm.UNDEFINED)
    list(in_order(enter, list(batch.pieces(0, batch.curves.size)), batch.threads))
    first, names = np.isfinite(ledger.rss).argmax(), list(ledger.nodes)
    found = {
        name: (ledger.values[names.index(name), first], ledger.stderr[names.index(name), first])
        for name in fitter.shared
    }
    return {
        name: Estimate(float(v), float(e), partial(_interval, v, e, freedom))
        for name, (v, e) in found.items()
    }


def _interval(value: float, stderr: float, freedom: float) -> tuple[float, float]:
    reach = stderr * student_95(freedom)
    return float(value - reach), float(value + reach)
