"""Choosing shape, background and count together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradfit.data.points import Points
from gradfit.models.constraints import Constraints
from gradfit.models.language import Terms, text_of
from gradfit.search.peaks import whole
from gradfit.search.peaks.noise import Judge
from gradfit.search.peaks.refine import Outcome, Refiner
from gradfit.search.peaks.spectrum import CENTER, FWHM, GLANCE, Scene, Spectrum
from gradfit.search.ranking import Rival

# The other shapes lie close to one of these, and are reached by converting its peaks.
SEARCHED_AFRESH = ("gaussian", "pseudo_voigt", "skew_normal")


class Candidate(NamedTuple):
    spectrum: Spectrum
    sign: int
    outcome: Outcome
    refined: bool = True

    @property
    def scene(self) -> Scene:
        return self.outcome.scene

    @property
    def terms(self) -> Terms:
        return self.spectrum.terms(len(self.scene))


class Contest:
    """Candidates for one set of points."""

    def __init__(
        self, points: Points, known: Constraints, variable: str, count: int | None, seed: int
    ) -> None:
        self.points, self.known, self.variable, self.count = points, known, variable, count
        self.rng = np.random.default_rng(seed)
        self.candidates: list[Candidate] = []

    def spectrum(self, shape: str, background: Terms) -> Spectrum:
        return Spectrum.of(self.points, shape, background, self.known, self.variable)

    def finish(self, spectrum: Spectrum, scene: Scene, sign: int) -> None:
        if self.count is None:
            outcome = whole.refined(spectrum, scene, sign)
        else:
            scene = whole.counted(spectrum, scene, sign, self.count, self.rng)
            outcome = Outcome(scene, Judge.of(spectrum).is_plain(scene), 0.0)
        self.candidates.append(Candidate(spectrum, sign, outcome))

    def scores(self) -> np.ndarray:
        """χ² plus a price for each parameter, with one idea of the noise for all."""
        usable = [c for c in self.candidates if np.isfinite(c.scene.cost)] or self.candidates
        closest = min(
            [c for c in usable if c.outcome.exact and c.refined] or usable, key=lambda c: c.scene.cost
        )
        closest = (
            closest
            if closest.scene.cost < 2 * min(c.scene.cost for c in usable)
            else min(usable, key=lambda c: c.scene.cost)
        )
        judge = Judge.of(closest.spectrum)
        variances = np.full(len(self.points), judge.variance(closest.scene))
        if not closest.outcome.exact:
            variances += judge.shape_errors(closest.scene.peaks) + judge.background_errors(closest.scene)
        per_parameter, scores = math.log(len(self.points)), []
        for spectrum, _, (scene, *_), _ in self.candidates:
            # A peak that runs into the search's limits is really a part of the background.
            stretched = (scene.peaks[:, FWHM] >= 0.999 * min(spectrum.widest, np.ptp(spectrum.x))) | np.isin(
                scene.peaks[:, CENTER], spectrum.x[[0, -1]]
            )
            supple = sum(term.number or 0 for term in spectrum.background if term.kind == "spline")
            price = (2 * per_parameter + 10.5) * (
                len(scene) + 2 * stretched.sum() + 2 * spectrum.faults(scene)
            )
            price += per_parameter * (
                scene.peaks[:, 3:].size + scene.base.size + supple * (len(scene) <= whole.MOST_AT_ONCE)
            )
            scores.append(price + (self.points.weigh(scene.residuals) ** 2 / variances).sum())
        return np.nan_to_num(scores, nan=np.inf)

    def best(self) -> Candidate:
        return self.candidates[int(np.argmin(self.scores())) if len(self.candidates) > 1 else 0]

    def convert(self, source: Candidate, shape: str, background: Terms) -> None:
        """Enter the same peaks with another shape or background, less those that it makes needless."""
        spectrum, scene = self.spectrum(shape, background), source.scene
        if len(self.points) <= len(scene) * len(spectrum.roles) + (
            len(spectrum.base_problem.curve.free) if background else 0
        ):
            return
        base = scene.base
        if background != source.spectrum.background:
            base = whole.baseline(spectrum, source.sign, self.points.y - source.spectrum.drawn(scene.peaks))
        sets = scene.peaks[None] if shape == source.spectrum.shape else spectrum.converted(scene.peaks)
        if len(scene) > whole.MOST_AT_ONCE + 3:
            scene = whole.refit_long(spectrum, sets[0], base)
        else:
            scene = spectrum.fit(sets, base, GLANCE._replace(evaluations=40, tolerance=1e-5))[0]
            if self.count is None and np.isfinite(scene.cost):
                scene = Refiner(Judge.of(spectrum), source.sign).pruned(scene, not source.outcome.exact)
        self.candidates.append(
            Candidate(spectrum, source.sign, Outcome(scene, source.outcome.exact, 0.0), False)
        )

    def improve(self, shapes: Sequence[str], backgrounds: Sequence[Terms], turns: int) -> None:
        """Try every other shape and every other background on the best so far, and refine a new leader."""
        tried = {(c.spectrum.shape, c.spectrum.background, len(c.scene)) for c in self.candidates}
        for _ in range(turns):
            for changing_shape in (False, True):
                source = self.best()
                own_shape, own_background = source.spectrum.shape, source.spectrum.background
                options = (
                    [(s, own_background) for s in shapes if len(source.scene)]
                    if changing_shape
                    else [(own_shape, b) for b in backgrounds]
                )
                for option in options:
                    if (*option, len(source.scene)) not in tried:
                        tried.add((*option, len(source.scene)))
                        self.convert(source, *option)
            if (leader := self.best()).refined:
                return
            self.candidates = [c for c in self.candidates if c is not leader]
            self.finish(leader.spectrum, leader.scene, leader.sign)

    def run(self, shapes: Sequence[str], backgrounds: Sequence[Terms], signs: Sequence[int]) -> Candidate:
        """The first of the backgrounds is the one to begin with."""
        spectrum = self.spectrum(shapes[0], backgrounds[0])
        starts = [(sign, whole.first_scene(spectrum, sign)) for sign in signs]
        if any(len(scene) for _, scene in starts):  # Long: one refinement is dear, so choose before it.
            self.candidates = [
                Candidate(spectrum, sign, Outcome(scene, False, 0.0), False) for sign, scene in starts
            ]
            self.improve(shapes, backgrounds, 1)
            self.candidates = [c for c in self.candidates if c.refined]
            self.improve(shapes, backgrounds, 1)
            return self.best()
        for sign, scene in starts:
            self.finish(spectrum, scene, sign)
        first = self.best()
        for shape in (shape for shape in shapes[1:] if shape in SEARCHED_AFRESH):
            if len(first.scene) > 1 and not Judge.of(spectrum).is_perfect(first.scene):
                other = self.spectrum(shape, backgrounds[0])
                self.finish(other, whole.first_scene(other, first.sign), first.sign)
        self.improve(shapes, backgrounds, 3)
        return self.best()

    def ranking(self, best: Candidate) -> list[Rival]:
        scores = self.scores()
        entries = [(c.terms, score - scores.min()) for c, score in zip(self.candidates, scores, strict=True)]
        count, judge = len(best.scene), Judge.of(best.spectrum)
        if self.count is None and count <= 2 * whole.MOST_AT_ONCE:
            refiner, kind = Refiner(judge, best.sign), 2 if best.outcome.exact else 1
            if not judge.is_perfect(best.scene):
                gain = best.outcome.next_gain or max(
                    (step[kind] for step in refiner.richer(best.scene, False)), default=0.0
                )
                entries.append((best.spectrum.terms(count + 1), max(judge.penalty - gain, 0.0)))
            for step in refiner.poorer(best.scene, every=True)[:1] if count else ():
                entries.append((best.spectrum.terms(count - 1), max(step[kind] - judge.penalty, 0.0)))
        entries.sort(key=lambda entry: (entry[0] != best.terms, entry[1]))
        behind: dict[str, float] = {}
        for terms, margin in entries:
            behind.setdefault(text_of(terms), float(margin))
        return [Rival(text, margin) for text, margin in behind.items() if text and math.isfinite(margin)]
