"""The peaks of a whole spectrum, short or long, for one shape and one background."""

import math
from dataclasses import replace

import numpy as np

from gradfit.data.points import Points
from gradfit.search.features import smoothed
from gradfit.search.peaks.noise import Judge, white_variance
from gradfit.search.peaks.refine import Outcome, Refiner
from gradfit.search.peaks.sites import Site, clear_sites
from gradfit.search.peaks.spectrum import FWHM, HEIGHT, SETTLE, Scene, Spectrum
from gradfit.search.peaks.windows import refit_long, swept, with_sites
from gradfit.search.trials import find_start
from gradfit.solvers.minimise import minimise_each

MOST_AT_ONCE = 9  # With more bumps than this, a spectrum is long.
MOST_CHECKED_WHOLE = 26
POINTS_PER_PEAK = 8


def likely_signs(points: Points) -> list[int]:
    """Peaks or dips, the likelier first. Both, unless the data's skew and its ends agree."""
    x, y = points.x[0], points.y
    edge = max(1, y.size // 30)
    chord = np.interp(x, x[[0, -1]], [np.median(y[:edge]), np.median(y[-edge:])])
    detail = smoothed(y, y.size // 200) - smoothed(y, max(2, y.size // 8))
    skew, above = float((detail * detail * detail).sum()), float((y - chord).sum())
    sign = 1 if skew >= 0 else -1
    clear = skew * above > 0 and abs(above) > 0.5 * np.abs(y - chord).sum()
    return [sign] if clear else [sign, -sign]


def binned(points: Points, sign: int) -> Points:
    """Means of neighbouring points, where even the narrowest peak would still span many of them."""
    if len(points) < 600:
        return points
    sites = clear_sites(points, points.y, sign)
    size = int(min(min((site.rows for site in sites), default=math.inf) / POINTS_PER_PEAK, len(points) / 300))
    if size < 2:
        return points
    if white_variance(points.weigh(points.y)) < 1e-8 * points.power / len(points):
        return points.take(slice(None, None, size))  # Averaging bends the shape more than such noise does.
    starts = np.arange(0, len(points) - size + 1, size)
    masses = np.ones(len(points)) if points.weights is None else points.weights**2
    total, x, y = (np.add.reduceat(masses * values, starts) for values in (1.0, points.x[0], points.y))
    return Points((x / total)[None], y / total, None if points.weights is None else np.sqrt(total))


def baseline(spectrum: Spectrum, sign: int, target: np.ndarray | None = None) -> np.ndarray:
    """The background's `theta` for a target or, with none, for the data with its peaks shaved off."""
    if not spectrum.background:
        return np.empty(0)
    problem, points = spectrum.base_problem, spectrum.points
    y = smoothed(points.y, 2) if target is None else target
    theta = np.zeros(len(problem.curve.free))
    for turn in range(12 if target is None else 1):
        shaved = problem.on(replace(points, y=y))
        if not problem.curve.layout.is_linear and turn in (0, 6):
            found = find_start(shaved, spectrum.known.start, 0, rounds=2)
            theta = theta if found is None else found
        theta = minimise_each(shaved, theta[None], SETTLE._replace(damping=1e-9, evaluations=20)).theta[0]
        y = sign * np.fmin(sign * y, sign * problem.predict(theta))
    return theta


def bare(spectrum: Spectrum, base: np.ndarray) -> Scene:
    """The background alone, as it is."""
    residuals = spectrum.points.y - (spectrum.base_problem.predict(base) if spectrum.background else 0.0)
    weighted = spectrum.points.weigh(residuals)
    return Scene(np.empty((0, len(spectrum.roles))), base, residuals, float(weighted @ weighted), np.empty(0))


def first_scene(spectrum: Spectrum, sign: int, sites: list[Site]) -> Scene:
    """A long spectrum starts with a peak at every clear bump; a short one with none."""
    scene = bare(spectrum, baseline(spectrum, sign))
    if len(sites) <= MOST_AT_ONCE:
        return spectrum.refit(scene.peaks, scene.base)
    return refit_long(spectrum, with_sites(spectrum, scene, sites), scene.base)


def refined(spectrum: Spectrum, scene: Scene, sign: int) -> Outcome:
    refiner = Refiner(Judge.of(spectrum), sign, most=2 * MOST_AT_ONCE)
    if len(scene) <= MOST_AT_ONCE:
        outcome = refiner.refined(scene)
        if len(outcome.scene) < refiner.most:
            return outcome
        scene = outcome.scene
    outcome = swept(spectrum, scene, sign)
    if len(outcome.scene) > MOST_CHECKED_WHOLE or not outcome.exact:
        return outcome
    # The windows' edges are the weak places, and this few peaks can be checked all at once.
    scene, further = refiner.grown(
        spectrum.refit(outcome.scene.peaks, outcome.scene.base), False, len(outcome.scene) + 2
    )
    left = further[0].exact if further else 0.0
    return Outcome(scene, True, left) if left <= refiner.judge.penalty else outcome


def counted(spectrum: Spectrum, scene: Scene, sign: int, count: int, rng: np.random.Generator) -> Scene:
    """The best scene with exactly this many peaks."""
    refiner = Refiner(Judge.of(spectrum), sign)
    if count <= MOST_AT_ONCE + 3:
        if len(scene) > count:
            tallest = np.argsort(-np.abs(scene.peaks[:, HEIGHT]) * np.sqrt(scene.peaks[:, FWHM]))
            scene = spectrum.refit(scene.peaks[tallest[:count]], scene.base)
        return refiner.counted(scene, count, rng)
    scene = refined(spectrum, scene, sign).scene
    while len(scene) > count:
        with np.errstate(all="ignore"):
            surest = np.argsort(-np.nan_to_num(scene.peaks[:, HEIGHT] ** 2 / scene.height_variances))
        scene = refit_long(spectrum, scene.peaks[surest[: (len(scene) + count) // 2]], scene.base)
    while len(scene) < count:
        scene = refiner.forced(scene)
    return scene
