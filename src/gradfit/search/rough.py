"""Rough starts for descent. They are read off the data or picked from draws, and never fitted."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gradfit.data.points import Points
from gradfit.models.shapes import SHAPES
from gradfit.problem.likelihoods import SQUARES
from gradfit.problem.problem import Problem
from gradfit.search import features
from gradfit.search.peaks.series import Series, prepared
from gradfit.search.peaks.sites import readings, strongest_bumps
from gradfit.search.peaks.table import CENTER, EXTRAS, FWHM, split
from gradfit.search.trials import draws_for
from gradfit.solvers.descent.survey import level_of, plain_jacobian, sample

# The numbers are empirical. Check a change with benchmarks/descent_accuracy.py.
DRAWS, ROUNDS, LEADERS = 200, 3, 5  # Each round draws parts of the few best again.
JUDGED_POINTS, POINTS_PER_PARAMETER = 512, 40
REDRAWN = 0.2  # The least share of a leader's parameters that is drawn again.
APART = 0.2  # In widths. Descent takes peaks that begin nearer than this to the same place.
SHUFFLES = 8  # Ways in which the peaks that are seen are dealt out to the model's, which may differ.
MOVED, BUMPS = 2, 3  # So many of the least needed peaks are tried elsewhere, at so many bumps.
EVENED = 1 / 8  # The share of the points, to each side, over which their spacing is averaged.
RIDGE = 1e-3  # Keeps two like terms from cancelling each other with huge amplitudes.
ROLES = "height", "center", "fwhm"  # The columns of a table of peaks.


def flat_start(problem: Problem, given: Mapping[str, float]) -> np.ndarray:
    """For a model that is linear in its parameters: a level line through the data, or zeros."""
    few, theta = problem.on(sample(problem)), np.zeros(len(problem.curve.free))
    if not problem.loss.models_variance:
        return _with_given(problem, _levelled(few, theta), given)
    jacobian = plain_jacobian(few, theta)
    theta[(jacobian >= 0).all(axis=1)] = 1.0  # Counts need a curve above zero.
    return _with_given(problem, theta * few.points.y.mean() / ((theta @ jacobian).mean() or np.inf), given)


def _levelled(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """With the model's level, if it has one, raised from 0 to the middle of the data."""
    if (level := level_of(problem, theta)) is not None and not theta[level]:
        rise = np.median(problem.points.y - problem.predict(theta))
        theta[level] = rise / plain_jacobian(problem, theta)[level, 0]
    return theta


def _with_given(problem: Problem, theta: np.ndarray, given: Mapping[str, float]) -> np.ndarray:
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
        terms = len(self.draws.groups)
        # Most starts mend the best descent. One in every few begins afresh.
        mended = best if self.count % (max(2, terms * (not self.peaks)) + 1) else None
        if self.peaks:
            tables = self._read() if mended is None else self._moved(mended)
            kept = np.array([row for table in tables for row in self._rows(table)])
            kept = np.where(np.isnan(users), kept, users)
        else:
            kept = np.tile(users, (DRAWS, 1))
        leaders = self._ranked(self._completed(kept, None if self.peaks else mended))
        # What cannot be read off the data is drawn again, part by part, around the best draws.
        unread = np.isnan(kept).all(axis=0) & (self.draws.linear == 0) & (mended is None or terms < 2)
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
        return _with_given(self.problem, start, given)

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

    @np.errstate(all="ignore")
    def _ranked(self, starts: np.ndarray) -> np.ndarray:
        """The starts by their loss, once each curve is stretched to the data's height."""
        if not (self.problem.evaluator.is_compiled and len(starts)):
            return self.draws.screen(starts, len(starts), self.draws.problem)
        linear, starts = np.flatnonzero(self.draws.linear), np.where(self.draws.linear, 0.0, starts)
        # The ridge pulls towards these values, which draw only the data's level.
        starts[:, linear] = base = np.nan_to_num(_levelled(self.judge, starts[0].copy())[linear])
        wanted = np.ix_([*linear, -1], [*linear, -1])
        grams = np.array([self.judge.gram(theta)[wanted] for theta in starts])
        usable = np.isfinite(grams).all(axis=(1, 2))
        starts, grams = starts[usable], grams[usable]
        products, jtr = grams[:, :-1, :-1], grams[:, :-1, -1]
        cosines, sizes = _ridged(products)
        change = np.linalg.solve(cosines, (jtr / sizes)[..., None])[..., 0] / sizes
        starts[:, linear] = (base + change).clip(*self.problem.bounds[:, linear])
        change = starts[:, linear] - base
        costs = grams[:, -1, -1] + np.vecdot(change, (products @ change[..., None])[..., 0] - 2 * jtr)
        return starts[np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]]

    def _is_new(self, theta: np.ndarray) -> bool:
        """Whether some peak stands clearly apart from where each earlier start had its own."""
        if not self.peaks:
            return True
        peaks = _left_to_right(self._table(theta))
        earlier = (np.sort(self._table(other)[:, CENTER]) for other in self.tried)
        return all((np.abs(peaks[:, CENTER] - others) > APART * peaks[:, FWHM]).any() for others in earlier)

    def _table(self, theta: np.ndarray) -> np.ndarray:
        named = self.curve.named(theta)
        table = np.array([[named[peak.names[role]] for role in ROLES] for peak in self.peaks])
        table[:, FWHM] = np.abs(table[:, FWHM])
        return table

    def _rows(self, table: np.ndarray) -> Iterator[np.ndarray]:
        """Starts with these peaks, in several orders and leaning either way. All else is NaN."""
        for turn in range(SHUFFLES):
            values: dict[str, float] = {}
            for peak, own in zip(self.peaks, table.tolist(), strict=True):
                roles = dict(zip(ROLES, own, strict=True)) | SHAPES[peak.kind].usual_extras(turn)
                values |= {name: roles[role] for role, name in peak.names.items()}
            yield np.array([values.get(name, np.nan) for name in self.curve.free])
            table = self.rng.permutation(table)

    def _read(self) -> Iterator[np.ndarray]:
        """Tables of the peaks that can be seen, split where they are too few."""
        series, count = self._evened(self.problem.points.y), len(self.peaks)
        crowds = [way for signs in ([1], [-1]) for way in readings(series, signs, as_crowded=True)]
        ways = readings(series, [1, -1]) + crowds
        for sites in filter(None, ways):
            table = np.array(sorted(sites, key=lambda site: -site.score))[:count, :EXTRAS]
            for index in range(len(table) if len(table) < count else 1):
                yield _left_to_right(_filled(table, index, count))
        if self.count or not any(ways):  # Draws may find what is not seen, as a peak at the edge is not.
            yield np.full((count, EXTRAS), np.nan)

    def _evened(self, y: np.ndarray) -> Series:
        """On a grid that keeps the density of the points but not their jitter, which would pass for bends."""
        series = prepared(Points(self.problem.points.x[:1], y))
        x = series.points.x[0]
        steps = np.append(0, features.smoothed(np.diff(x), int(EVENED * x.size)).cumsum())
        grid = x[0] + steps * ((x[-1] - x[0]) / steps[-1])
        return series._replace(
            points=replace(series.points, x=grid[None], y=np.interp(grid, x, series.points.y))
        )

    def _moved(self, best: np.ndarray) -> Iterator[np.ndarray]:
        """The peaks of an earlier descent, with one of the least needed taken to where the misfit is."""
        table, linear = self._table(best), self.draws.linear != 0
        left = self._evened(np.nan_to_num(self.problem.points.y - self.problem.predict(best))).points
        bumps = strongest_bumps(left.x[0], left.y, np.ones(len(left)), 0, BUMPS, 0.0)
        with np.errstate(all="ignore"):
            cosines, sizes = _ridged(self.problem.gram(best)[:-1, :-1][np.ix_(linear, linear)])
            losses = (best[linear] * sizes) ** 2 / np.linalg.inv(np.nan_to_num(cosines)).diagonal()
        needs = dict(zip(np.array(self.curve.free)[linear], losses, strict=True))
        yield table
        for k in np.argsort([needs.get(peak.names["height"], np.inf) for peak in self.peaks])[:MOVED]:
            rest = np.delete(table, k, axis=0)
            yield from (np.insert(rest, k, bump[:EXTRAS], axis=0) for bump in bumps)
            for other in range(len(rest)):
                yield from split(rest, other)


def _filled(table: np.ndarray, index: int, count: int) -> np.ndarray:
    while len(table) < count:
        table = next(split(table, index))
        index = int(table[:, FWHM].argmax())
    return table


def _left_to_right(table: np.ndarray) -> np.ndarray:
    return table[table[:, CENTER].argsort()]


def _ridged(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From JᵀJ, the cosines between the columns of J with the ridge added, and their norms."""
    sizes = np.sqrt(np.einsum("...ii->...i", products))
    sizes[sizes**2 < np.finfo(float).tiny] = np.inf
    return products / sizes[..., None, :] / sizes[..., None] + RIDGE * np.eye(sizes.shape[-1]), sizes
