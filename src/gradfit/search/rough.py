"""Rough starts for descent. They are read off the data or picked from draws, and never fitted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gradfit.lazy import lazy
from gradfit.models.shapes import SHAPES
from gradfit.problem.likelihoods import SQUARES
from gradfit.problem.problem import Problem
from gradfit.search import features, maxima
from gradfit.search.maxima import Bump
from gradfit.search.trials import draws_for
from gradfit.solvers.descent.survey import level_of, plain_jacobian, sample

# The numbers are empirical. Check a change with benchmarks/descent_accuracy.py.
DRAWS, ROUNDS, LEADERS = 200, 3, 5  # Each round draws parts of the few best again.
JUDGED_POINTS, POINTS_PER_PARAMETER = 512, 40
REDRAWN = 0.2  # The least share of a leader's parameters that is drawn again.
APART = 0.2  # In widths. Descent takes peaks that begin nearer than this to the same place.
SLIGHT_SIDE = 0.2  # Data that goes less far to one side of zero than this share has no peak there.
SHUFFLES = 6  # Ways in which the maxima are dealt out to unlike peaks. Three peaks have no more.
RIDGE = 1e-3  # Keeps two like terms from cancelling each other with huge amplitudes.


def flat_start(problem: Problem, given: Mapping[str, float]) -> np.ndarray:
    """For a model that is linear in its parameters: a level line through the data, or zeros."""
    curve, few = problem.curve, problem.on(sample(problem))
    theta = np.zeros(len(curve.free))
    jacobian = plain_jacobian(few, theta)
    if problem.loss.models_variance:  # Counts need a curve above zero.
        theta[(jacobian >= 0).all(axis=1)] = 1.0
        theta *= few.points.y.mean() / ((theta @ jacobian).mean() or np.inf)
    elif (level := level_of(few, theta)) is not None:
        theta[level] = np.median(few.points.y - few.predict(theta)) / jacobian[level, 0]
    return with_given(problem, theta, given)


def with_given(problem: Problem, theta: np.ndarray, given: Mapping[str, float]) -> np.ndarray:
    if given:
        theta = problem.curve.from_user(problem.curve.named(theta) | dict(given))
    return theta.clip(*problem.bounds)


class RoughStarts:
    """One start after another for a model that is not linear in its parameters."""

    def __init__(self, problem: Problem, seed: int) -> None:
        points = features.for_search(problem.points, problem.loss)
        self.problem = problem = replace(problem, points=points, loss=SQUARES)
        self.curve, self.rng = problem.curve, np.random.default_rng(seed)
        self.draws = draws_for(problem, self.rng)
        self.peaks = self.curve.model.peaks
        self.index = self.curve.layout.index
        self.outline = features.Outline(points.y)
        count = max(JUDGED_POINTS, POINTS_PER_PARAMETER * len(self.index))
        self.judge = problem.on(points.take(features.sample_rows(self.outline.shares, count, self.rng)))
        # Draws place several terms less surely than the eye places peaks, so each term gets a second chance.
        terms = len(self.draws.groups)
        self.count, self.fewest = 0, 1 if self.peaks or terms < 2 else 2 + terms
        self.tried: list[np.ndarray] = []

    def next(self, given: Mapping[str, float], best: np.ndarray | None) -> np.ndarray | None:
        """None if the model is nowhere finite. `best` is where the best descent so far has ended."""
        users = np.array([given.get(name, np.nan) for name in self.curve.free])
        users[self.draws.linear != 0] = np.nan
        renewing = (
            best is not None and self.count % (max(2, len(self.draws.groups) * (not self.peaks)) + 1) > 0
        )
        if self.peaks:
            kept = np.array(list(self._moved(best) if best is not None and renewing else self._read(given)))
            kept = np.where(np.isnan(users), kept, users)
        else:
            kept = np.tile(users, (DRAWS, 1))
        leaders = self._ranked(self._completed(kept, best if renewing and not self.peaks else None))
        # What cannot be read off the data is drawn again, part by part, around the best draws.
        unread = (
            np.isnan(kept).all(axis=0)
            & (self.draws.linear == 0)
            & (not renewing or len(self.draws.groups) < 2)
        )
        for _ in range(ROUNDS if unread.sum() > 1 and len(leaders) else 0):
            parents = leaders[self.rng.integers(min(LEADERS, len(leaders)), size=DRAWS)]
            redrawn = unread & (self.rng.random(parents.shape) < max(REDRAWN, 1 / unread.sum()))
            children = self._completed(np.where(redrawn, np.nan, parents)[redrawn.any(axis=1)], None)
            leaders = self._ranked(np.vstack([leaders[:1], children]))
        if not len(leaders):
            return None
        self.tried += [] if best is None else [best]
        start = next((theta for theta in leaders if self._is_new(theta)), leaders[0])
        self.tried.append(start)
        self.count += 1
        return with_given(self.problem, start, given)

    def _completed(self, kept: np.ndarray, best: np.ndarray | None) -> np.ndarray:
        """Rows with draws in place of their NaNs. With `best`, one term of it is drawn where it misfits."""
        outline = self.outline
        if np.isnan(kept[:, self.draws.linear == 0]).any():
            if best is not None and len(self.draws.groups) > 1:
                outline = features.Outline(np.nan_to_num(outline.values - self.problem.predict(best)))
                kept = np.where(self.draws.groups[self.count % len(self.draws.groups)], kept, best)
            kept = np.repeat(kept, max(1, DRAWS // len(kept)), axis=0)
            kept = self.draws.draw(outline, kept)
        starts = np.where(self.draws.linear == 0, kept, 0.0).clip(*self.problem.bounds)
        return starts[np.isfinite(starts).all(axis=1)]

    def _ranked(self, starts: np.ndarray) -> np.ndarray:
        """The starts by their loss, once each curve is stretched to the data's height."""
        if not (self.problem.evaluator.is_compiled and len(starts)):
            return self.draws.screen(starts, len(starts), self.draws.problem)
        linear, starts = np.flatnonzero(self.draws.linear), starts.copy()
        starts[:, linear] = self._base[linear]
        costs, wanted = np.full(len(starts), np.inf), np.ix_([*linear, -1], [*linear, -1])
        with np.errstate(all="ignore"):
            grams = np.array([self.judge.gram(theta)[wanted] for theta in starts])
            usable = np.isfinite(grams).all(axis=(1, 2))
            starts, grams = starts[usable], grams[usable]
            products, jtr = grams[:, :-1, :-1], grams[:, :-1, -1]
            sizes = np.sqrt(np.einsum("kii->ki", products))
            sizes[sizes**2 < np.finfo(float).tiny] = np.inf
            cosines = products / sizes[:, None] / sizes[..., None] + RIDGE * np.eye(linear.size)
            change = np.linalg.solve(cosines, (jtr / sizes)[..., None])[..., 0] / sizes
            starts[:, linear] = (starts[:, linear] + change).clip(*self.problem.bounds[:, linear])
            change = starts[:, linear] - self._base[linear]
            costs = grams[:, -1, -1] + np.einsum(
                "ki,ki->k", change, (products @ change[..., None])[..., 0] - 2 * jtr
            )
        return starts[np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]]

    @lazy
    def _base(self) -> np.ndarray:
        """Linear parameters that draw only the data's level, so that the ridge jtr towards no other."""
        base = np.zeros(len(self.index))
        for theta in self._completed(np.full((1, base.size), np.nan), None)[:LEADERS]:
            if (level := level_of(self.judge, theta)) is not None and self.draws.linear[level]:
                base[level] = (
                    np.median(self.judge.points.y) / self.curve.jacobian(theta, self.judge.points.x)[level, 0]
                )
                break
        return base

    def _is_new(self, theta: np.ndarray) -> bool:
        """Whether some peak stands clearly apart from where each earlier start had its own."""
        if not self.peaks:
            return True
        _, centers, widths = np.array(sorted(self._bumps(theta), key=lambda bump: bump.center)).T
        earlier = (np.sort([bump.center for bump in self._bumps(other)]) for other in self.tried)
        return all((np.abs(centers - others) > APART * widths).any() for others in earlier)

    def _bumps(self, theta: np.ndarray) -> list[Bump]:
        named = self.curve.named(theta)
        found = (Bump(*(named[peak.names[role]] for role in Bump._fields)) for peak in self.peaks)
        return [bump._replace(fwhm=abs(bump.fwhm)) for bump in found]

    def _row(self, bumps: Sequence[Bump], lean: int = 0) -> np.ndarray:
        row = np.full(len(self.index), np.nan)
        for peak, bump in zip(self.peaks, bumps, strict=True):
            values = bump._asdict() | SHAPES[peak.kind].usual_extras(lean)
            for role, name in peak.names.items():
                if name in self.index:
                    row[self.index[name]] = values[role]
        return row

    def _read(self, given: Mapping[str, float]) -> Iterator[np.ndarray]:
        """The peaks as they look upright and upside down, over several backgrounds and smoothings."""
        x, y = maxima.binned(self.problem.points.x[0], self.problem.points.y)
        stated = dict(
            zip(self.curve.layout.values[len(self.index) :], self.curve.constants, strict=True)
        ) | dict(given)
        windows, kinds = {}, [peak.kind for peak in self.peaks]
        for k, name in enumerate(peak.names["center"] for peak in self.peaks):
            if name in stated:
                windows[k] = (stated[name], stated[name])
            elif name in self.index and np.isfinite(ends := self.problem.bounds[:, self.index[name]]).any():
                windows[k] = (ends[0], ends[1])
        alone = len(self.peaks) == len(self.curve.model.components)
        # Where peaks differ in shape or are tied, it matters which of them gets which maximum.
        unlike = (len(set(kinds)) > 1 or self.curve.layout.ties or self.curve.layout.fixed) and len(kinds) > 1
        loose = [k for k in range(len(kinds)) if k not in windows]
        for sign in (1, -1):
            if alone and (sign * y).max() < SLIGHT_SIDE * np.abs(y).max():
                continue
            for signal in [sign * y] if alone else maxima.above_background(sign * y):
                for radius in maxima.radii(x.size):
                    readings = {
                        tuple(maxima.read_bumps(x, signal, kinds, windows, radius, s)): 0
                        for s in (False, True)
                    }
                    for bumps in readings:
                        order = np.arange(len(bumps))
                        order[loose] = sorted(loose, key=lambda k: bumps[k].center)
                        for turn in range(SHUFFLES if unlike else 2 if "skew_normal" in kinds else 1):
                            yield self._row(
                                [bumps[k]._replace(height=sign * bumps[k].height) for k in order], turn
                            )
                            order[loose] = self.rng.permutation(loose) if unlike else order[loose]

    def _moved(self, best: np.ndarray) -> Iterator[np.ndarray]:
        """The peaks of an earlier descent, with one of the least needed taken to where the misfit is."""
        x, left = maxima.binned(
            self.problem.points.x[0], np.nan_to_num(self.problem.points.y - self.problem.predict(best))
        )
        bumps, factor = self._bumps(best), self.problem.table(best)[:-1][self.draws.linear != 0]
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(factor, axis=1) + np.finfo(float).tiny
            cosines = np.nan_to_num((factor / lengths[:, None]) @ (factor / lengths[:, None]).T)
            own = (best[self.draws.linear != 0] * lengths) ** 2 / np.linalg.inv(
                cosines + RIDGE * np.eye(len(factor))
            ).diagonal()
        needs = dict(zip(np.array(self.curve.free)[self.draws.linear != 0], own, strict=True))
        spare = sorted(range(len(bumps)), key=lambda k: needs.get(self.peaks[k].names["height"], np.inf))
        for k in spare[:2]:
            for radius in maxima.radii(x.size):
                level = features.smoothed(left, radius)
                apex = int(np.argmax(np.abs(level)))
                yield self._row(
                    [*bumps[:k], maxima.bump_at(x, level * np.sign(level[apex]), apex), *bumps[k + 1 :]]
                )
            for other in set(range(len(bumps))) - {k}:
                moved = list(bumps)
                moved[k], moved[other] = bumps[other].halves()
                yield self._row(moved)
