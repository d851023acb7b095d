"""A long spectrum, a few peaks at a time, so that its cost grows with its length."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradfit.models.constraints import Constraints
from gradfit.models.language import COUNTS, Term
from gradfit.models.shapes import SHAPES
from gradfit.progress import progress
from gradfit.search.peaks.noise import Judge
from gradfit.search.peaks.refine import Outcome, Refiner
from gradfit.search.peaks.sites import Site, clear_sites
from gradfit.search.peaks.spectrum import CENTER, FWHM, GLANCE, HEIGHT, Scene, Spectrum

GROUP = 4  # Peaks to a window, besides a neighbour on each side.
MOST_PEAKS = COUNTS["peaks"][1]
FIRST_CUTS = (3, 1, 2, 0)  # Each sweep cuts in other places.


def refit_long(spectrum: Spectrum, peaks: np.ndarray, base: np.ndarray) -> Scene:
    """In order from left to right, the normal equations are a narrow band."""
    peaks = peaks[peaks[:, HEIGHT] != 0]
    return spectrum.refit(
        peaks[np.argsort(peaks[:, CENTER])],
        base,
        GLANCE._replace(evaluations=10, tolerance=1e-4, damping=0.03),
    )


def with_sites(spectrum: Spectrum, scene: Scene, sites: Sequence[Site]) -> np.ndarray:
    room = min(MOST_PEAKS, (len(spectrum.points) - scene.base.size) // (len(spectrum.roles) + 1)) - len(scene)
    new = []
    for height, center, fwhm, _ in (site for site in sites if site.fwhm < spectrum.widest):
        # Among close neighbours, a peak is taller than it stands above its flanks.
        above_base = 0.7 * np.interp(center, spectrum.x, scene.residuals)
        new.append(spectrum.new_peaks(height * max(1, above_base / height), center, fwhm)[0])
    return np.vstack([scene.peaks, *new[: max(room, 0)]])


def stretches(peaks: np.ndarray, sweep: int) -> list[tuple[float, float]]:
    """Ranges of x with a few peaks each."""
    centers = np.sort(peaks[:, CENTER])
    ends = [-math.inf, *((centers[1:] + centers[:-1]) / 2)[FIRST_CUTS[sweep] :: GROUP].tolist(), math.inf]
    return list(zip(ends, ends[1:], strict=False))


class Window(NamedTuple):
    judge: Judge  # Its spectrum has the window's points, less the background and the peaks outside.
    rows: slice
    near: np.ndarray  # Which of the peaks are its own.

    @classmethod
    def of(
        cls,
        judge: Judge,
        peaks: np.ndarray,
        residuals: np.ndarray,
        stretch: tuple[float, float],
        tilting: bool,
    ) -> "Window":
        """With `tilting`, the window has a line of its own, for what the background has got wrong."""
        spectrum, order = judge.spectrum, np.argsort(peaks[:, CENTER])
        first, last = np.searchsorted(peaks[order, CENTER], stretch)
        left, right = (peaks[:, CENTER] + side * peaks[:, FWHM] for side in (-2, 2))
        low, high = (
            left[order[first:last]].min(initial=stretch[0]),
            right[order[first:last]].max(initial=stretch[1]),
        )
        near = (
            np.isin(np.arange(len(peaks)), order[max(first - 1, 0) : last + 1])
            & (right > low)
            & (left < high)
        )
        begin, end = np.searchsorted(spectrum.x, (left[near].min(initial=low), right[near].max(initial=high)))
        rows = slice(max(0, begin - 2), end + 2)
        points = spectrum.points.take(rows)
        span, known = np.ptp(points.x), spectrum.known
        known = Constraints(
            bounds={r: ends for r, ends in known.bounds.items() if r in spectrum.roles}, share=known.share
        )
        widest = min(spectrum.widest, max(0.5 * span, 1.5 * peaks[near, FWHM].max(initial=0)))
        own = Spectrum(points, spectrum.shape, (Term("line"),) * tilting, known, spectrum.variable, widest)
        points.y = residuals[rows] + own.drawn(peaks[near])
        local = judge._replace(spectrum=own)
        outside = peaks[~near & (right > points.x[0, 0] - span) & (left < points.x[0, -1] + span)]
        return cls(local._replace(outside=local.shape_errors(outside)), rows, near)

    def start(self, peaks: np.ndarray) -> Scene | None:
        spectrum = self.judge.spectrum
        roomy = len(spectrum.points) >= peaks[self.near].size + 8
        return spectrum.refit(peaks[self.near], np.zeros(2 * len(spectrum.background))) if roomy else None


def swept(spectrum: Spectrum, scene: Scene, sign: int) -> Outcome:
    judge, unsettled = Judge.of(spectrum), scene.peaks[:, CENTER]
    supple = spectrum.is_supple
    verdicts: list[bool] = []

    def genuine(peaks: np.ndarray) -> np.ndarray:
        """What presses against the width that the spline allows, or has collapsed, is no peak."""
        return peaks[~(spectrum.faulty(peaks) | (supple & (peaks[:, FWHM] >= 0.999 * spectrum.widest)))]

    with progress("Finding peaks", 1) as update:
        for sweep in range(len(FIRST_CUTS)):
            peaks, residuals, changed = scene.peaks, scene.residuals.copy(), []
            for done, (low, high) in enumerate(ranges := stretches(peaks, sweep)):
                update(1 - 0.5 ** (sweep + done / len(ranges)))
                # Where the shape keeps proving inexact, looking for weak shoulders is time lost.
                hopeful = len(verdicts) < 3 or np.mean(verdicts) > 0.4
                if sweep > hopeful and not ((low <= unsettled) & (unsettled <= high)).any():
                    continue
                window = Window.of(
                    judge, peaks, residuals, (low, high), bool(spectrum.background) and (supple or not sweep)
                )
                if (start := window.start(peaks)) is None:
                    continue
                most = len(start) + min(6, MOST_PEAKS - len(peaks))
                (found, exact, _), own = (
                    Refiner(window.judge, sign, most).refined(start, hopeful),
                    window.judge.spectrum,
                )
                peaks = np.vstack([peaks[~window.near], found.peaks])
                residuals[window.rows] = own.points.y - own.drawn(found.peaks)
                changed += found.peaks[:, CENTER].tolist() if len(found) != len(start) else []
                verdicts.append(exact and window.judge.is_plain(found))
            scene = refit_long(spectrum, genuine(peaks), scene.base)
            errors = judge.shape_errors(scene.peaks) + judge.background_errors(scene)
            sites = clear_sites(spectrum.points, scene.residuals, sign, errors) if sweep < 1 + hopeful else []
            if len(more := with_sites(spectrum, scene, sites)) > len(scene):
                scene = refit_long(spectrum, more, scene.base)
            unsettled = np.array([site.center for site in sites] + changed * bool(hopeful))
            if not len(scene) or (sweep >= hopeful and not unsettled.size):
                break
    if len(peaks := genuine(scene.peaks)) < len(scene):
        scene = refit_long(spectrum, peaks, scene.base)
    return Outcome(scene, bool(np.mean(verdicts or [True]) > 0.7))


def likeliest_shape(
    spectrum: Spectrum, peaks: np.ndarray, residuals: np.ndarray, shapes: Sequence[str]
) -> str:
    """By the windows with the clearest peaks, since fitting every shape to the whole would be slow."""
    judge, scores = Judge.of(spectrum), np.zeros(len(shapes))
    clarity = np.abs(peaks[:, HEIGHT]) * np.interp(
        peaks[:, CENTER], spectrum.x, spectrum.points.weigh(np.ones(residuals.size))
    )
    centers = peaks[:, CENTER]
    ranges = sorted(
        stretches(peaks, 0), key=lambda ends: -clarity[(ends[0] <= centers) & (centers < ends[1])].sum()
    )
    for stretch in ranges[:5]:
        window = Window.of(judge, peaks, residuals, stretch, True)
        if (start := window.start(peaks)) is None:
            continue
        own = window.judge.spectrum
        others = [own.shaped(shape) for shape in shapes]
        scenes = [
            other.fit(other.converted(start.peaks), start.base, GLANCE._replace(evaluations=20))[0]
            for other in others
        ]
        costs = np.array([scene.cost for scene in scenes]) + judge.floor
        # An unresolved shoulder spoils a window for every shape, so no window counts for many points.
        independent = min(len(own.points), 12 * len(start))
        own_scores = independent * np.log(costs) + [2 * scene.peaks.size for scene in scenes]
        # Nor does one odd peak decide for all, and a lopsided shape must earn its place in most windows.
        scores += np.minimum(own_scores - own_scores.min(), 20) + [
            4 * SHAPES[shape].is_lopsided for shape in shapes
        ]
    return shapes[int(np.argmin(scores))]
