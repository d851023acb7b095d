"""Adding, splitting, dropping and swapping peaks, while the evidence asks for it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gradfit.search.peaks.noise import Judge
from gradfit.search.peaks.sites import Site, find_sites
from gradfit.search.peaks.spectrum import CENTER, EXTRA, FWHM, GLANCE, HEIGHT, Scene, Spectrum

NESTED = 0.25  # Of the summed widths: 0.6 of two Gaussians' summed standard deviations.
# The ways to split a peak: the height, shift and width of each part, relative to the whole.
SPLITS = np.array(
    [
        [(0.68, -0.22, 0.75), (0.68, 0.22, 0.75)],
        [(0.92, -0.06, 0.88), (0.3, 0.5, 0.55)],
        [(0.92, 0.06, 0.88), (0.3, -0.5, 0.55)],
        [(0.4, 0.0, 1.6), (0.65, 0.0, 0.7)],
    ]
)


class Step(NamedTuple):
    scene: Scene
    tolerant: float  # Its gain, if shapes are only roughly right.
    exact: float


class Outcome(NamedTuple):
    scene: Scene
    exact: bool  # Whether the peaks leave nothing but noise.
    next_gain: float  # What one more peak would gain.


@dataclass(eq=False)
class Refiner:
    judge: Judge
    sign: int
    most: int = 30

    @property
    def spectrum(self) -> Spectrum:
        return self.judge.spectrum

    def sites(
        self, scene: Scene, sign: int, count: int, tolerant: bool = True, flanks: bool = True
    ) -> list[Site]:
        points = self.spectrum.points
        variances = self.judge.variance(scene) + (
            self.judge.shape_errors(scene.peaks) if tolerant else np.zeros(len(points))
        )
        if points.weights is not None:
            variances = variances / points.weights**2
        return find_sites(self.spectrum.x, scene.residuals, variances, sign, count, flanks=flanks)

    def _added(self, scene: Scene, sites: list[Site]) -> list[np.ndarray]:
        return [np.vstack([scene.peaks, new]) for site in sites for new in self.spectrum.new_peaks(*site[:3])]

    def _split(self, scene: Scene, index: int, ways: np.ndarray = SPLITS) -> Iterator[np.ndarray]:
        peak, others = scene.peaks[index], np.delete(scene.peaks, index, axis=0)
        for way in ways:
            parts = np.tile(peak, (2, 1))
            parts[:, :EXTRA] = way * peak[[HEIGHT, FWHM, FWHM]] + (0, peak[CENTER], 0)
            parts[:, EXTRA:] = (
                parts[:, EXTRA:]
                + self.spectrum.new_peaks(0.0, 0.0, 0.0)[0][EXTRA:] * np.sign(parts[:, EXTRA:] + 1e-9)
            ) / 2
            yield np.vstack([others, parts])

    def _settled(self, scene: Scene, sets: list[np.ndarray], keep: int) -> list[Scene]:
        """A glance at each set of peaks, and a full fit of the most promising."""
        if not sets:
            return []
        glanced = self.spectrum.fit(np.array(sets), scene.base, GLANCE, keep)
        return [self.spectrum.refit(found.peaks, found.base) for found in glanced if np.isfinite(found.cost)]

    def richer(self, scene: Scene, thorough: bool) -> list[Step]:
        """Scenes with one more peak, the best first."""
        if scene.peaks.size + scene.base.size + len(self.spectrum.roles) > len(self.spectrum.points):
            return []
        sites = self.sites(scene, self.sign, 3 if thorough else 1)
        if thorough or not len(scene):
            sites += self.sites(scene, self.sign, 2, tolerant=False, flanks=False) + self.sites(
                scene, -self.sign, int(thorough)
            )
        found = self._settled(scene, self._added(scene, sites), 3) if thorough else []
        if thorough:
            sets = [
                peaks
                for index in range(len(scene))
                for peaks in self._split(scene, index, self._likely_splits(scene, index))
            ]
        else:
            sets = self._added(scene, sites)
            for site in sites[: len(scene)][:1]:
                distance = np.abs(scene.peaks[:, CENTER] - site.center) / scene.peaks[:, FWHM]
                sets += (
                    list(self._split(scene, int(np.argmin(distance)), SPLITS[:1]))
                    if distance.min() < 1.2
                    else []
                )
        found += self._settled(scene, sets, 3 if thorough else 1)
        faults = self.spectrum.faults(scene)
        steps = [
            Step(new, *self.judge.gains(scene, new)) for new in found if self.spectrum.faults(new) <= faults
        ]
        return sorted(steps, key=lambda step: -step.exact)

    def _likely_splits(self, scene: Scene, index: int) -> np.ndarray:
        """No split can gain more than the residuals around the peak hold beyond their noise."""
        _, center, fwhm = scene.peaks[index, :EXTRA]
        low, high = np.searchsorted(self.spectrum.x, (center - 1.5 * fwhm, center + 1.5 * fwhm))
        if high - low < 24:
            return SPLITS
        u = (self.spectrum.x[low:high] - center) / fwhm * 3
        basis = np.linalg.qr(np.vander(u, 8) * np.exp(-u * u / 2)[:, None])[0]
        smooth = self.spectrum.points.weigh(scene.residuals)[low:high] @ basis
        return (
            SPLITS if smooth @ smooth > 0.3 * self.judge.penalty * self.judge.variance(scene) else SPLITS[:0]
        )

    def poorer(self, scene: Scene, every: bool = False) -> list[Step]:
        """Scenes with one peak fewer, the least missed first. Peaks whose height is beyond doubt are skipped."""
        errors = np.interp(scene.peaks[:, CENTER], self.spectrum.x, self.judge.shape_errors(scene.peaks))
        with np.errstate(all="ignore"):
            certainty = scene.peaks[:, HEIGHT] ** 2 / (
                scene.height_variances * (self.judge.variance(scene) + errors)
            )
        doubtful = [
            k for k in range(len(scene)) if every or not 6 * self.judge.penalty < certainty[k] < np.inf
        ]
        sets = [peaks for index in doubtful for peaks in _without(scene.peaks, index)]
        steps = [Step(new, *self.judge.gains(new, scene)) for new in self._settled(scene, sets, 3)]
        return sorted(steps, key=lambda step: step.exact)

    def pruned(self, scene: Scene, tolerant: bool) -> Scene:
        while len(scene):
            steps = self.poorer(scene, every=bool(self.spectrum.faults(scene)))
            faults = self.spectrum.faults(scene)
            idle = [
                s
                for s in steps
                if (s.tolerant if tolerant else s.exact) < self.judge.penalty
                and self.spectrum.faults(s.scene) <= faults
            ]
            mended = [s for s in steps if self.spectrum.faults(s.scene) < faults]
            if not (idle or mended):
                break
            scene = (idle or mended)[0].scene
        return scene

    def swapped(self, scene: Scene, richer: list[Step]) -> Scene:
        """Going by way of one more peak can lead to a better place for the same number."""
        faults = self.spectrum.faults(scene)
        for step in richer[:2]:
            for back in self.poorer(step.scene, every=not self.judge.is_plain(scene))[:1]:
                if back.scene.cost < scene.cost * (1 - 1e-4) and self.spectrum.faults(back.scene) <= faults:
                    return back.scene
        return scene

    def _grown(self, scene: Scene, tolerant: bool, most: int) -> tuple[Scene, list[Step]]:
        """Returns also the best scenes with one more peak, which were not taken."""
        penalty, seen = self.judge.penalty, set()

        def worthwhile(steps: list[Step]) -> list[Step]:
            return [s for s in steps if (s.tolerant if tolerant else s.exact) > penalty and len(scene) < most]

        while not self.judge.is_perfect(scene):
            steps = worthwhile(self.richer(scene, False)) if len(scene) < most else []
            if steps and steps[0].exact > 4 * penalty and len(seen) < 6:
                scene = steps[0].scene
                continue
            if (smaller := self.pruned(scene, tolerant)) is not scene and _mark(smaller) not in seen:
                seen.add(_mark(scene := smaller))
                continue
            steps = self.richer(scene, True)
            better = worthwhile(steps)[0].scene if worthwhile(steps) else self.swapped(scene, steps)
            if better is scene or _mark(better) in seen or len(seen) > 8 + len(scene):
                return (smaller, []) if smaller is not scene else (scene, steps)
            seen.add(_mark(scene := better))
        return self.pruned(scene, False), []

    def _beyond(self, step: Step, most: int) -> Step:
        """Go on adding peaks while anything is left, past a poor step or two. Returns the last good step."""
        scene, patience = step.scene, 2
        while len(scene) < most and not self.judge.is_perfect(scene):
            further = self.richer(scene, False)
            if not further or further[0].exact < 4 * self.judge.penalty:
                further = self.richer(scene, True)
            if further and further[0].exact > self.judge.penalty:
                step = further[0]
            elif not further or self.judge.is_plain(scene) or (patience := patience - 1) < 0:
                break
            scene = further[0].scene
        return step

    def refined(self, scene: Scene) -> Outcome:
        """The peaks that an imperfect shape cannot explain and, where the shape proves exact, the weak ones.

        It proves exact if a few more peaks, none of which merely pads out another, leave only noise.
        """
        judge = self.judge
        firm, steps = self._grown(scene, True, self.most)
        if judge.is_perfect(firm) or not (steps := steps or self.richer(firm, True)):
            return Outcome(firm, True, 0.0)
        if steps[0].exact <= judge.penalty and (judge.is_plain(firm) or not len(firm)):
            return Outcome(firm, True, steps[0].exact)
        most = min(self.most, 2 * len(firm) + 2)
        full, _, last = self._beyond(steps[0], most)
        if judge.is_plain(full) or len(full) < most:
            ended, further = self._grown(full, False, most)
            left = further[0].exact if further else 0.0
            sudden = judge.is_perfect(ended) or (last > 10 * judge.penalty and judge.is_plain(ended))
            padding = _nested(ended.peaks) - _nested(firm.peaks) - (len(ended) == len(firm) + 1)
            if left <= judge.penalty and (sudden or padding <= 0):
                return Outcome(ended, True, left)
        # The rich scene has shown how small the noise is, so some of its peaks may stand after all.
        kept = replace(self, judge=judge._replace(ceiling=judge.variance(full))).pruned(full, True)
        better = len(kept) >= len(firm) and kept.cost < firm.cost
        return Outcome(kept if better else firm, False, 0.0 if better else steps[0].tolerant)

    def counted(self, scene: Scene, count: int, rng: np.random.Generator) -> Scene:
        """The best scene with exactly this many peaks."""
        while len(scene) > count:
            scene = self.poorer(scene, every=True)[0].scene
        while len(scene) < count:
            steps = self.richer(scene, False)
            if not steps or steps[0].exact < 4 * self.judge.penalty:
                steps = self.richer(scene, True) or steps
            scene = steps[0].scene if steps else self.forced(scene)
        for _ in range(2 * count):
            if self.judge.is_perfect(scene):
                return scene
            if (better := self.swapped(scene, self.richer(scene, True))) is scene:
                break
            scene = better
        return scene if self.judge.is_plain(scene) else self._shaken(scene, rng)

    def forced(self, scene: Scene) -> Scene:
        """One more peak, though nothing calls for it."""
        x = self.spectrum.x
        sites = self.sites(scene, self.sign, 1, flanks=False) or [
            Site(0.0, x[x.size // 2], (x[-1] - x[0]) / 4, 0, 0)
        ]
        return self.spectrum.refit(self._added(scene, sites)[0], scene.base)

    def _shaken(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """Where no model is exact there are many minima, so try random changes until they stop paying."""
        idle = 0
        while idle < 4 and len(scene) <= 12:
            sets = []
            for _ in range(16):
                peaks = scene.peaks
                if len(scene) > 1 and rng.random() < 0.7:
                    gone, halved = rng.choice(len(scene), 2, replace=False)
                    split = next(self._split(scene, halved, SPLITS[[rng.integers(len(SPLITS))]]))
                    peaks = np.delete(split, gone - (gone > halved), axis=0)
                peaks = peaks.copy()
                peaks[:, CENTER] += peaks[:, FWHM] * rng.normal(0, 0.1, len(peaks))
                peaks[:, FWHM] *= np.exp(rng.normal(0, 0.15, len(peaks)))
                usual = np.array(self.spectrum.new_peaks(0.0, 0.0, 0.0))[:, EXTRA:]
                peaks[:, EXTRA:] = np.where(
                    rng.random((len(peaks), 1)) < 0.3, rng.choice(usual, len(peaks)), peaks[:, EXTRA:]
                )
                sets.append(peaks)
            found = self.spectrum.fit(
                np.array(sets), scene.base, GLANCE._replace(evaluations=25, tolerance=1e-4), 3
            )
            ends = [self.spectrum.refit(new.peaks, new.base) for new in found]
            best = min(
                (new for new in ends if self.spectrum.faults(new) <= self.spectrum.faults(scene)),
                key=lambda new: new.cost,
                default=scene,
            )
            idle, scene = (0, best) if best.cost < scene.cost * (1 - 1e-4) else (idle + 1, scene)
        return scene


def _nested(peaks: np.ndarray) -> int:
    """How many peaks have their apex so close to another's that the two look like one of another shape."""
    center, fwhm = peaks[:, CENTER], peaks[:, FWHM]
    return int(
        np.triu(np.abs(center - center[:, None]) < NESTED * (fwhm + fwhm[:, None]), 1).any(axis=0).sum()
    )


def _mark(scene: Scene) -> tuple[int, str]:
    return len(scene), f"{scene.cost:.3g}"


def _without(peaks: np.ndarray, index: int) -> Iterator[np.ndarray]:
    """The other peaks as they are and, if one of them overlaps this one, with the two merged."""
    gone, others = peaks[index], np.delete(peaks, index, axis=0)
    yield others
    distance = np.abs(others[:, CENTER] - gone[CENTER]) / (others[:, FWHM] + gone[FWHM])
    if (
        len(others)
        and distance.min() < 0.6
        and (near := others[np.argmin(distance)])[HEIGHT] * gone[HEIGHT] > 0
    ):
        pair = np.array([near, gone])
        areas = pair[:, HEIGHT] * pair[:, FWHM]
        merged = np.average(pair, axis=0, weights=areas)
        merged[FWHM] = np.sqrt(
            np.average(pair[:, FWHM] ** 2 + 5.5 * (pair[:, CENTER] - merged[CENTER]) ** 2, weights=areas)
        )
        merged[HEIGHT] = areas.sum() / merged[FWHM]
        yield np.vstack([np.delete(others, np.argmin(distance), axis=0), merged])
