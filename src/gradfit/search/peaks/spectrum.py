"""Points, a peak shape and a background, on which any set of peaks can be fitted."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradfit.data.points import Points
from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.models.language import Term, Terms
from gradfit.models.model import build_model
from gradfit.models.shapes import SHAPES
from gradfit.solvers.curve import Curve
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise_each
from gradfit.solvers.problem import Problem

HEIGHT, CENTER, FWHM, EXTRA = range(4)
GLANCE = Settings(tolerance=1e-3, evaluations=7, damping=3e-3)
SETTLE = Settings(tolerance=1e-5, evaluations=40)
NESTED = 0.25  # Of the summed widths: 0.6 of two Gaussians' summed standard deviations.
NARROWEST = 1.2  # In spacings of x. Anything narrower touches one point only.
WIDEST = 0.75  # As a share of the range of x. Anything wider cannot be told from a background.


@dataclass(eq=False)
class Scene:
    peaks: np.ndarray  # A row for each: height, center, fwhm and the shape's own parameter.
    base: np.ndarray  # The background's `theta`.
    residuals: np.ndarray  # In y's units.
    cost: float
    height_variances: np.ndarray

    # What has been worked out about the residuals, since a scene is judged many times.
    memo: dict[str, float] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.peaks)


def nested(peaks: np.ndarray, widths_within: float = np.inf) -> int:
    """How many peaks have their apex so close to another's that the two look like one of another shape."""
    center, fwhm = peaks[:, CENTER], peaks[:, FWHM]
    close = np.abs(center - center[:, None]) < NESTED * (fwhm + fwhm[:, None])
    close &= np.maximum(fwhm, fwhm[:, None]) / widths_within < np.minimum(fwhm, fwhm[:, None])
    return int(np.triu(close, 1).any(axis=0).sum())


class _Plan(NamedTuple):
    curve: Curve
    free: np.ndarray  # Where each entry of `theta` lies among the peaks' and the background's values.
    source: np.ndarray  # Which entry of `theta` each of those values is.


@dataclass(eq=False)
class Spectrum:
    points: Points  # In order.
    shape: str
    background: Terms
    # Bounds by role or by the background's names, and the roles that peaks share.
    known: Constraints
    variable: str
    widest: float
    _plans: dict[int, _Plan] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, points: Points, shape: str, background: Terms, known: Constraints, variable: str
    ) -> "Spectrum":
        low, high = points.extent
        knots = max((term.number or 0 for term in background if term.kind == "spline"), default=0)
        share = min(WIDEST, 0.75 / (knots - 3)) if knots else WIDEST if background else 4
        return cls(points, shape, background, known, variable, share * (high - low))

    def terms(self, count: int) -> Terms:
        return (Term(self.shape, count),) * bool(count) + self.background

    @property
    def x(self) -> np.ndarray:
        return self.points.x[0]

    @property
    def is_supple(self) -> bool:
        return any(term.kind == "spline" for term in self.background)

    @property
    def roles(self) -> tuple[str, ...]:
        return SHAPES[self.shape].parameters

    @cached_property
    def spacing(self) -> np.ndarray:
        """The distance between distinct x, at each point."""
        distinct = np.unique(self.x)
        return (
            np.interp(self.x, distinct, np.gradient(distinct)) if distinct.size > 1 else np.ones(self.x.size)
        )

    def _plan(self, count: int) -> _Plan:
        if count not in self._plans:
            model = build_model(self.terms(count), (self.variable,))
            ties = {
                p.names[role]: model.peaks[0].names[role]
                for p in model.peaks[1:]
                for role in self.known.share
            }
            curve = Curve.of(model, Constraints(bounds=self.known.bounds, ties=ties), self.points)
            place, entry = (
                {name: k for k, name in enumerate(names)} for names in (model.parameters, curve.free)
            )
            source = [entry[ties.get(name, name)] for name in model.parameters]
            self._plans[count] = _Plan(
                curve, np.array([place[name] for name in curve.free]), np.array(source)
            )
        return self._plans[count]

    @cached_property
    def base_problem(self) -> Problem:
        """The background alone."""
        curve = self._plan(0).curve
        ends = [self.known.bounds.get(name) or self.spline_fences.get(name, UNBOUNDED) for name in curve.free]
        return Problem(curve, self.points, np.array(ends).T.copy())

    @cached_property
    def spline_fences(self) -> dict[str, tuple[float, float]]:
        """A spline that left the data's range would only be cancelling peaks. Its end values lie beyond x's
        range, and need more room."""
        if [term.kind for term in self.background] != ["spline"]:
            return {}
        low, lower, upper, high = np.quantile(self.points.y, (0, 0.1, 0.9, 1))
        margin, knots = 0.5 * (upper - lower), self.background[0].number or 0
        return {f"s{k}": (low - margin, high + margin) for k in range(1, knots - 1)}

    def limits(self, peaks: np.ndarray, near: bool) -> tuple[np.ndarray, np.ndarray]:
        """For peaks along the last two axes. Each keeps its sign and stays a peak within the data.

        With `near`, it also stays like itself: the first steps from a rough start can fling a peak away.
        """
        lower, upper = np.empty_like(peaks), np.empty_like(peaks)
        rising = ~np.signbit(peaks[..., HEIGHT])  # A dip that has faded to -0.0 is still a dip.
        lower[..., HEIGHT], upper[..., HEIGHT] = np.where(rising, 0, -np.inf), np.where(rising, np.inf, -0.0)
        lower[..., CENTER], upper[..., CENTER] = self.x[0], self.x[-1]
        lower[..., FWHM] = NARROWEST * np.interp(peaks[..., CENTER], self.x, self.spacing)
        upper[..., FWHM] = np.maximum(self.widest, lower[..., FWHM])
        if near:
            center, fwhm = peaks[..., CENTER], peaks[..., FWHM]
            for column, ends in ((CENTER, [center - fwhm, center + fwhm]), (FWHM, [fwhm / 3, fwhm * 4])):
                lower[..., column], upper[..., column] = np.clip(ends, lower[..., column], upper[..., column])
        if extra := SHAPES[self.shape].extra:
            lower[..., EXTRA], upper[..., EXTRA] = extra.searched or (extra.low, extra.high)
        for column, role in enumerate(self.roles):
            if role in self.known.bounds:
                for side in (lower, upper):
                    side[..., column] = side[..., column].clip(*self.known.bounds[role])
        return lower, upper

    def fit(
        self, peaks: np.ndarray, base: np.ndarray, settings: Settings = SETTLE, keep: int = 1
    ) -> list[Scene]:
        """Fit each set of peaks along the first axis, and return the `keep` best, the best first."""
        sets, count, width = peaks.shape
        if not count and not self.background:
            return [Scene(peaks[0], base, self.points.y, self.points.power, np.empty(0))]
        plan = self._plan(count)
        table = np.empty((3, sets, count * width + base.size))
        limits = self.limits(peaks, near=settings.evaluations <= 10)
        table[:, :, : count * width] = np.reshape([peaks, *limits], (3, sets, -1))
        if self.background:
            table[0, :, count * width :], table[1:, :, count * width :] = (
                base,
                self.base_problem.bounds[:, None],
            )
        table = table[:, :, plan.free]
        bounds = np.ascontiguousarray(table[1:].transpose(1, 0, 2))
        problem = Problem(plan.curve, self.points, bounds[0])
        ends, scenes = minimise_each(problem, table[0], settings, bounds), []
        for row in np.argsort(ends.cost, kind="stable")[:keep]:
            values, cost = ends.theta[row, plan.source], float(ends.cost[row])
            residuals = self.points.y - problem.predict(ends.theta[row])
            variances = ends.variances[row, plan.source[: count * width : width]]
            scenes.append(
                Scene(
                    values[: count * width].reshape(count, width),
                    values[count * width :],
                    residuals,
                    cost,
                    variances,
                )
            )
        return scenes

    def refit(self, peaks: np.ndarray, base: np.ndarray, settings: Settings = SETTLE) -> Scene:
        return self.fit(peaks[None], base, settings)[0]

    def drawn(self, peaks: np.ndarray) -> np.ndarray:
        """The sum of these peaks at the points."""
        if not len(peaks):
            return np.zeros(len(self.points))
        curve = Curve.of(
            build_model((Term(self.shape, len(peaks)),), (self.variable,)), Constraints(), self.points
        )
        return curve.predict(peaks.ravel(), self.points.x)

    @cached_property
    def usual_extras(self) -> np.ndarray:
        """A row for each usual start of the shape's own parameter, or one empty row."""
        extra = SHAPES[self.shape].extra
        return np.array(extra.starts)[:, None] if extra else np.empty((1, 0))

    def new_peaks(self, height: float, center: float, fwhm: float) -> list[list[float]]:
        return [[height, center, fwhm, *extra] for extra in self.usual_extras.tolist()]

    def converted(self, peaks: np.ndarray) -> np.ndarray:
        """Peaks of another shape as sets of this one, a set for each usual start."""
        return np.array(
            [np.hstack([peaks[:, :EXTRA], np.tile(e, (len(peaks), 1))]) for e in self.usual_extras]
        )

    def shaped(self, shape: str) -> "Spectrum":
        return replace(self, shape=shape)

    def faulty(self, peaks: np.ndarray) -> np.ndarray:
        """Which peaks have vanished, touch one point only, or cancel against another."""
        height, center, fwhm = peaks[:, :EXTRA].T
        faulty = height == 0
        if "fwhm" not in self.known.bounds:
            faulty |= fwhm <= 1.001 * NARROWEST * np.interp(center, self.x, self.spacing)
        if height.min(initial=0) < 0 < height.max(initial=0):
            close = np.abs(center - center[:, None]) < 0.75 * (fwhm + fwhm[:, None])
            faulty |= (close & (height * height[:, None] < 0)).any(axis=1)
        return faulty

    def faults(self, scene: Scene) -> int:
        return int(self.faulty(scene.peaks).sum())
