"""The peaks of a whole spectrum. A long one is worked through in windows, so its cost grows with its length."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradfit.data.points import Points
from gradfit.models.constraints import Constraints
from gradfit.models.language import COUNTS, Term
from gradfit.progress import progress
from gradfit.search.features import smoothed
from gradfit.search.peaks.noise import Judge, slow_variance
from gradfit.search.peaks.refine import Outcome, Refiner
from gradfit.search.peaks.sites import Site, find_sites
from gradfit.search.peaks.spectrum import CENTER, FWHM, GLANCE, HEIGHT, SETTLE, Scene, Spectrum
from gradfit.search.trials import find_start
from gradfit.solvers.minimise import minimise_each

MOST_AT_ONCE = 9  # With more bumps than this, a spectrum is long.
GROUP = 4  # Peaks to a window, besides one neighbour on each side.
MOST_PEAKS = COUNTS["peaks"][1]
POINTS_PER_PEAK = 10


def clear_sites(
    points: Points, residuals: np.ndarray, sign: int, errors: np.ndarray | float = 0.0
) -> list[Site]:
    """Bumps that stand well out of the noise."""
    variances = (
        np.full(
            len(points),
            max(slow_variance(points.weigh(residuals)), 1e-8 * points.power / len(points), 1e-300),
        )
        + errors
    )
    variances = variances if points.weights is None else variances / points.weights**2
    return find_sites(
        points.x[0], residuals, variances, sign, MOST_PEAKS, least=math.sqrt(2 * math.log(len(points)) + 16)
    )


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
    if len(points) < 1200:
        return points
    sites = clear_sites(points, points.y, sign)
    size = int(min(min((site.rows for site in sites), default=math.inf) / POINTS_PER_PEAK, len(points) / 500))
    if size < 2:
        return points
    if slow_variance(points.weigh(points.y)) < 1e-8 * points.power / len(points):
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


def first_scene(spectrum: Spectrum, sign: int) -> Scene:
    """A long spectrum starts with a peak at every clear bump; a short one with none."""
    scene = bare(spectrum, baseline(spectrum, sign))
    sites = clear_sites(spectrum.points, scene.residuals, sign)
    if len(sites) <= MOST_AT_ONCE:
        return spectrum.refit(scene.peaks, scene.base)
    return seeded(spectrum, scene, sites)


def seeded(spectrum: Spectrum, scene: Scene, sites: list[Site]) -> Scene:
    room = min(MOST_PEAKS, (len(spectrum.points) - scene.base.size) // (len(spectrum.roles) + 1)) - len(scene)
    peaks = np.vstack([scene.peaks, *(spectrum.new_peaks(*site[:3])[0] for site in sites[: max(room, 0)])])
    return refit_long(spectrum, peaks, scene.base)


def refit_long(spectrum: Spectrum, peaks: np.ndarray, base: np.ndarray) -> Scene:
    """In order from left to right, the normal equations are a narrow band."""
    return spectrum.refit(
        peaks[np.argsort(peaks[:, CENTER])], base, GLANCE._replace(evaluations=15, tolerance=1e-4)
    )


def refined(spectrum: Spectrum, scene: Scene, sign: int) -> Outcome:
    judge = Judge.of(spectrum)
    if len(scene) <= MOST_AT_ONCE:
        outcome = Refiner(judge, sign, most=2 * MOST_AT_ONCE).refined(scene)
        if len(outcome.scene) < 2 * MOST_AT_ONCE:
            return outcome
        scene = outcome.scene
    unsettled, exact = scene.peaks[:, CENTER], True
    with progress("Finding peaks", 1) as update:
        for sweep in range(4):
            peaks, residuals, changed, verdicts = scene.peaks, scene.residuals.copy(), [], []
            for done, (low, high) in _stretches(scene.peaks, sweep):
                if sweep < 2 or ((low <= unsettled) & (unsettled <= high)).any():
                    peaks, moved, verdict = _refine_window(judge, peaks, residuals, (low, high), sign, sweep)
                    changed += moved
                    verdicts.append(verdict)
                update(1 - 0.5 ** (sweep + done))
            exact = np.mean(verdicts) > 0.7 if sweep < 2 else exact
            scene = refit_long(spectrum, peaks[peaks[:, HEIGHT] != 0], scene.base)
            errors = judge.shape_errors(scene.peaks) + judge.background_errors(scene)
            sites = clear_sites(spectrum.points, scene.residuals, sign, errors) if sweep < 2 else []
            scene = seeded(spectrum, scene, sites) if sites else scene
            unsettled = np.array(changed + [site.center for site in sites])
            if not len(scene) or (sweep and not unsettled.size) or (sweep and not exact and not sites):
                break
    return Outcome(scene, bool(exact), 0.0)


def _stretches(peaks: np.ndarray, sweep: int) -> Iterator[tuple[float, tuple[float, float]]]:
    """Ranges of x with a few peaks each, and the share done. Each sweep cuts in other places."""
    centers = np.sort(peaks[:, CENTER])
    cuts = ((centers[1:] + centers[:-1]) / 2)[(GROUP - 1, 1, 2, 0)[sweep] :: GROUP]
    ends = [-math.inf, *cuts.tolist(), math.inf]
    for k in range(len(ends) - 1):
        yield (k + 1) / (len(ends) - 1), (ends[k], ends[k + 1])


def _refine_window(
    judge: Judge,
    peaks: np.ndarray,
    residuals: np.ndarray,
    stretch: tuple[float, float],
    sign: int,
    sweep: int,
) -> tuple[np.ndarray, list[float], bool]:
    """Refine the peaks of one stretch, and update the residuals there. Returns all the peaks, the centres
    near which the count changed, and whether the window came out exact."""
    spectrum, peaks = judge.spectrum, peaks[np.argsort(peaks[:, CENTER])]
    first, last = np.searchsorted(peaks[:, CENTER], stretch)
    near = np.zeros(len(peaks), bool)
    near[max(first - 1, 0) : last + 1] = True
    left, right = peaks[:, CENTER] - 1.5 * peaks[:, FWHM], peaks[:, CENTER] + 1.5 * peaks[:, FWHM]
    low, high = (
        min(stretch[0], left[first:last].min(initial=np.inf)),
        max(stretch[1], right[first:last].max(initial=-np.inf)),
    )
    near &= (right > low) & (left < high)  # A neighbour that does not reach the stretch can stay as it is.
    rows = slice(
        *np.searchsorted(spectrum.x, (left[near].min(initial=low), right[near].max(initial=high)))
        + np.array([0, 1])
    )
    points = spectrum.points.take(rows)
    if len(points) < peaks[near].size + 8:
        return peaks, [], True
    # Until the background is known, and wherever it is supple, a line of the window's own stands in for it.
    supple = spectrum.background and (
        sweep == 0 or any(term.kind == "spline" for term in spectrum.background)
    )
    known = Constraints(
        bounds={role: ends for role, ends in spectrum.known.bounds.items() if role in spectrum.roles},
        share=spectrum.known.share,
    )
    widest = min(spectrum.widest, max(0.5 * np.ptp(points.x), peaks[near, FWHM].max(initial=0) * 1.5))
    window = Spectrum(
        points, spectrum.shape, (Term("line"),) if supple else (), known, spectrum.variable, widest
    )
    points.y = residuals[rows] + window.drawn(peaks[near])
    local = judge._replace(spectrum=window, outside=0.0)
    local = local._replace(
        outside=local.shape_errors(
            peaks[~near & (right > low - np.ptp(points.x)) & (left < high + np.ptp(points.x))]
        )
    )
    start = window.refit(peaks[near], np.zeros(2 if supple else 0))
    outcome = Refiner(local, sign, most=min(len(start) + 5, MOST_PEAKS - len(peaks) + len(start))).refined(
        start
    )
    found = outcome.scene.peaks
    residuals[rows] = points.y - window.drawn(found)
    return (
        np.vstack([peaks[~near], found]),
        found[:, CENTER].tolist() if len(found) != len(start) else [],
        outcome.exact,
    )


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
        steps = refiner.richer(scene, count <= 30)
        scene = steps[0].scene if steps else refiner.forced(scene)
    return scene
