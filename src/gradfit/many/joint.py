"""One fit of all the curves, in which some parameters have a single value."""

from dataclasses import dataclass, replace

import numpy as np

from gradfit.data.points import Points
from gradfit.engine.threads import in_order
from gradfit.errors import InputError
from gradfit.inference.fit import Estimate
from gradfit.many.alike import make_alike
from gradfit.many.batch import Batch, sample_of
from gradfit.many.block import Block, evenly
from gradfit.many.fitter import Fitted, Fitter
from gradfit.many.ledger import noise_sums, usable
from gradfit.many.rescue import learn
from gradfit.search.choose import search
from gradfit.solvers import marquardt as lm
from gradfit.solvers.minimise import iterate
from gradfit.solvers.shared import Swept

CANDIDATES, JUDGES, POOLED_POINTS = 6, 48, 1 << 14
MOST_ROUNDS = 30
_OUTER = lm.Settings(tolerance=1e-16, evaluations=200, damping=1e-6)


def _pooled_start(fitter: Fitter, block: Block) -> np.ndarray:
    """From the points of many curves taken as one, which works however short the curves are."""
    each = [block.points(row) for row in evenly(len(block), max(1, POOLED_POINTS // block.y.shape[1]))]
    weights = None if block.weights is None else np.concatenate([p.weights for p in each])
    points = Points(np.hstack([p.x for p in each]), np.concatenate([p.y for p in each]), weights)
    try:
        found = search(fitter.model, fitter.model.variables, points, fitter.known, fitter.loss, fitter.seed)[
            0
        ]
    except InputError:
        return np.full(len(fitter.layout.free), np.nan)
    values = found.problem.curve.named(found.theta)
    return np.array([values[name] for name in fitter.layout.free])


def _first_values(batch: Batch, needed: int) -> np.ndarray:
    """Of the user's start and what the curves say one by one, the values that suit a sample best."""
    free, block = batch.fitter, sample_of(batch.curves, needed)
    if not len(block):
        raise InputError("No curve has enough points for its own parameters. Fix or share more of them.")
    block, places = block.take(evenly(len(block), JUDGES)), free.shared_places
    given = free.given(block)
    candidates, alone = (
        [np.median(given[:, places], axis=0)],
        usable(free, block) & (block.counts > given.shape[1]),
    )
    starts = [given]
    if 2 * alone.sum() >= len(block):
        block, starts = block.take(alone), [given[alone]]
        fitted = learn(free, block, batch.started, batch.tick).fitted
        make_alike(free, block, fitted)
        surest = np.argsort((fitted.cost / block.spread * fitted.outcomes.inflation**0.5), kind="stable")
        theta = fitted.theta[surest[: len(block) // 2 + 1]]
        candidates += [np.nanmedian(theta[:, places], axis=0), *theta[:CANDIDATES, places]]
        starts += [fitted.theta, np.tile(theta[0], (len(block), 1))]
    if len(starts) == 1 or not free.model.opaque:
        pooled = _pooled_start(free, block) if len(starts) == 1 or not batch.started else given[0]
        candidates.append(pooled[places])
        starts.append(np.tile(pooled, (len(block), 1)))
    candidates = [values for values in candidates if np.isfinite(values).all()]
    if not candidates:
        raise InputError(f"{free.model.text} is not finite on these curves. Give starts where it is defined.")
    held = (replace(free, held=values, tolerance=1e-6) for values in candidates)
    costs = np.array([np.min([fitter.solve(block, s).cost for s in starts], axis=0) for fitter in held])
    # Logarithms, so that one loud curve does not decide.
    return candidates[np.log(costs.clip(1e-300, 1e300)).sum(axis=1).argmin()]


@dataclass(eq=False)
class Joint:
    """For given shared values, each curve is fitted by itself. The shared values then move by
    Levenberg-Marquardt on the sum of the Schur complements: variable projection, once more."""

    batch: Batch
    theta: np.ndarray  # Of each curve, at the best shared values so far.
    scale: np.ndarray
    costs: np.ndarray  # Infinite for a curve that takes no part.

    def offer(self, block: Block, fitted: Fitted) -> int:
        """Keep the fits that are clearly better than those so far, and count them."""
        better = fitted.cost < self.costs[block.rows] * (
            1 - (0.05 if self.batch.fitter.loss.tuning else 1e-6)
        )
        better &= fitted.cost < self.costs[block.rows] - 1e-20 * block.spread
        rows = block.rows[better]
        self.theta[rows], self.scale[rows] = fitted.theta[better], fitted.scale[better]
        self.costs[rows] = fitted.cost[better]
        return rows.size

    def refit(self, fitter: Fitter, rows: slice) -> tuple[Block, Fitted]:
        block = self.batch.curves.block(rows).take(np.isfinite(self.costs[rows]))
        start, scale = self.theta[block.rows], self.scale[block.rows]
        return block, fitter.run(block, start, scale, fitter.settings(True))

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
                gram[-1, -1] = fitted.cost.sum()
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
    free, ledger, size = batch.fitter, batch.ledger, batch.curves.size
    values = _first_values(batch, max(1, len(free.layout.free) - len(free.shared)))
    joint = Joint(batch, np.zeros((size, len(free.layout.free))), np.zeros(size), np.full(size, np.inf))
    status = lm.EXHAUSTED
    for turn in range(3):  # At the new shared values, a curve may find a better minimum of its own.
        ledger.fitter, gains = replace(free, held=values), []
        replace(batch, fitter=ledger.fitter).run(lambda b, f, gains=gains: gains.append(joint.offer(b, f)))  # type: ignore[misc]
        if not joint.pieces:
            raise InputError(
                f"{free.model.text} is not finite on any curve. Give starts where it is defined."
            )
        if turn and not any(gains):
            break
        for _ in range(MOST_ROUNDS):
            values, status = joint.descend(free, values)
            if not joint.rescale(ledger.fitter):
                break
    ledger.fitter = replace(free, held=values)
    return _enter(joint, ledger.fitter, status)


def _enter(joint: Joint, fitter: Fitter, status: int) -> dict[str, Estimate]:
    batch, places, ledger = joint.batch, fitter.shared_places, joint.batch.ledger

    @np.errstate(all="ignore")
    def sums(rows: slice) -> tuple[np.ndarray, float, int]:
        block, fitted = joint.refit(fitter, rows)
        swept = Swept.of(fitted.outcomes.gram, fitter.moving)
        freedom = (block.counts - swept.eliminated.sum(axis=0)).sum()
        return swept.reduced(places), noise_sums(fitter, block, fitted)[1].sum(), freedom

    gram, squares, freedom = map(sum, zip(*in_order(sums, joint.pieces, batch.threads), strict=True))
    swept = Swept.of(gram[None], np.ones(places.size, bool))
    freedom -= swept.eliminated.sum()
    known = ledger.knows_noise(batch.curves.block(slice(0, 1)))
    noise = 1.0 if known else squares / freedom if freedom > 0 else np.inf

    @np.errstate(all="ignore")
    def enter(rows: slice) -> None:
        block, fitted = joint.refit(fitter, rows)
        fitted.outcomes.status[fitted.converged] = status
        ledger.enter(block, fitted, swept, noise)

    for rows in batch.pieces(0, batch.curves.size):
        if not np.isfinite(joint.costs[rows]).all():
            block = ledger.admit(batch.curves.block(rows))
            ledger.counts[block.rows] = block.counts
            ledger.blank(block.rows, lm.UNDEFINED)
    list(in_order(enter, joint.pieces, batch.threads))
    first, names = np.isfinite(joint.costs).argmax(), list(ledger.nodes)
    rows_of = {name: names.index(name) for name in fitter.shared}
    dof = np.inf if known else freedom
    return {
        name: _estimate(ledger.values[k, first], ledger.stderr[k, first], dof) for name, k in rows_of.items()
    }


def _estimate(value: float, stderr: float, freedom: float) -> Estimate:
    def interval() -> tuple[float, float]:
        from scipy.special import stdtrit

        reach = stderr * stdtrit(max(freedom, 1), 0.975)
        return float(value - reach), float(value + reach)

    return Estimate(float(value), float(stderr), interval)
