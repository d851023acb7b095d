"""A series, a peak shape and a background, on which any table of peaks can be fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gradfit.data.points import Points
from gradfit.lazy import lazy
from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.models.functions import compute
from gradfit.models.language import Doublet, Term, Terms
from gradfit.models.model import Model, build_model
from gradfit.models.shapes import SHAPES
from gradfit.problem.curve import Curve
from gradfit.problem.problem import Problem
from gradfit.search.peaks.residuals import Residuals
from gradfit.search.peaks.series import Series
from gradfit.search.peaks.sites import Site, strongest_bumps
from gradfit.search.peaks.table import CENTER, EXTRAS, FWHM, HEIGHT, cancelling
from gradfit.search.trials import find_start
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise, minimise_each

GLANCE = Settings(tolerance=1e-3, evaluations=8, damping=3e-3)  # Enough to tell good starts from bad.
SETTLE = Settings(tolerance=1e-5, evaluations=40, damping=0.01, project=1)  # Good to a small part of a χ².
ROUGH = SETTLE._replace(tolerance=1e-2)  # Where only the size of the cost matters.
CLOSE_ENOUGH = 0.3  # In χ², for a choice among forms.
NARROWEST = 0.8  # In spacings of x. Anything narrower touches one point only.
SPIKE = 1.2  # Likewise. Noise at a single point can make a peak this narrow.
WIDEST = 0.75  # Of the range of x. Anything wider cannot be told from a background.
SHIFT, STRETCH = 0.75, 4.0  # A peak stays itself within this many widths, and this factor of its width.
LEAST_HEIGHT = 0.2  # Of a site's bend. A peak that was seen may not fade into a neighbour's wing.


class _Plan(NamedTuple):
    curve: Curve
    free: np.ndarray  # Where each entry of `theta` lies among the peaks' and the background's values.
    source: np.ndarray  # Which entry of `theta` each of those values is.


@lru_cache(maxsize=512)
def _tied(
    terms: Terms, variable: str, shared: tuple[str, ...]
) -> tuple[Model, dict[str, str], np.ndarray, np.ndarray]:
    """The model, its ties, and the `free` and `source` of a plan."""
    model = build_model(terms, (variable,))
    ties = {p.names[role]: model.peaks[0].names[role] for p in model.leaders[1:] for role in shared}
    names = [name for name in model.parameters if name not in model.ties]
    index = {name: k for k, name in enumerate(name for name in names if name not in ties)}
    source = [index[ties.get(name, name)] for name in names]
    return model, ties | model.ties, np.flatnonzero([name in index for name in names]), np.array(source)


@dataclass(eq=False)
class Spectrum:
    series: Series
    shape: str
    background: Terms
    constraints: Constraints  # Bounds by role or by the background's names, and the roles that peaks share.
    variable: str
    doublet: Doublet | None  # With one, a table of peaks holds only the stronger line of each pair.
    _plans: dict[int, _Plan] = field(default_factory=dict, init=False)

    @property
    def points(self) -> Points:
        return self.series.points

    @property
    def x(self) -> np.ndarray:
        return self.series.points.x[0]

    @property
    def roles(self) -> tuple[str, ...]:
        return SHAPES[self.shape].parameters

    def terms(self, count: int) -> Terms:
        return (Term(self.shape, count, doublet=self.doublet),) * bool(count) + self.background

    @property
    def room(self) -> int:
        """How many peaks leave a point to spare."""
        return (len(self.points) - 1 - self.base_bounds.shape[1]) // len(self.roles)

    @property
    def to_compare(self) -> Settings:
        """A wrong form creeps towards its minimum, and its last digits decide nothing."""
        tolerance = min(CLOSE_ENOUGH / len(self.points), GLANCE.tolerance)
        return SETTLE._replace(tolerance=max(tolerance, SETTLE.tolerance))

    def _plan(self, count: int) -> _Plan:
        if count not in self._plans:
            shared = tuple(role for role in self.constraints.share if role in self.roles)
            model, ties, free, source = _tied(self.terms(count), self.variable, shared)
            curve = Curve.of(model, Constraints(bounds=self.constraints.bounds, ties=ties), self.points)
            self._plans[count] = _Plan(curve, free, source)
        return self._plans[count]

    @property
    def base_curve(self) -> Curve:
        return self._plan(0).curve

    @lazy
    def base_bounds(self) -> np.ndarray:
        names = self.base_curve.free if self.background else ()
        bounds = [self.constraints.bounds.get(name, UNBOUNDED) for name in names]
        return np.array(bounds).reshape(-1, 2).T.copy()

    def base_under(self, target: Callable[[], np.ndarray]) -> np.ndarray:
        """A start for the background's `theta`. The values are asked for only where one is needed."""
        theta = np.zeros(self.base_bounds.shape[1])
        if not self.background or self.base_curve.layout.is_linear:
            return theta  # The first step of any fit solves it.
        problem = Problem(self.base_curve, replace(self.points, y=target()), self.base_bounds)
        found = find_start(problem, self.constraints.start, 0, rounds=1)
        return minimise(problem, theta if found is None else found, SETTLE)[0].theta

    @lazy
    def _spacing(self) -> tuple[np.ndarray, np.ndarray]:
        return (self.x[1:] + self.x[:-1]) / 2, self.x[1:] - self.x[:-1]

    @lazy
    def own_range(self) -> np.ndarray:
        """The search's lowest and highest value for each role."""
        span = self.x[-1] - self.x[0]
        own = [UNBOUNDED, (self.x[0], self.x[-1]), (0.0, span * (WIDEST if self.background else STRETCH))]
        own += [extra.searched or (extra.low, extra.high) for extra in SHAPES[self.shape].extras]
        return np.array(own).T

    @lazy
    def _range(self) -> tuple[np.ndarray, ...]:
        """The same, within the user's bounds."""
        if not (bounds := self.constraints.bounds):
            return tuple(self.own_range)
        return tuple(self.own_range.clip(*np.array([bounds.get(role, UNBOUNDED) for role in self.roles]).T))

    def spacing_at(self, centers: np.ndarray | float) -> np.ndarray:
        return np.interp(centers, *self._spacing)

    def limits(self, anchors: np.ndarray, least_height: float = 0.0) -> np.ndarray:
        """The lower and upper limits within which each peak keeps its sign, its place and its breadth."""
        height, center, fwhm = anchors[..., HEIGHT], anchors[..., CENTER], anchors[..., FWHM]
        lower, upper = limits = np.empty((2, *fwhm.shape, len(self.roles)))
        lower[..., EXTRAS:], upper[..., EXTRAS:] = UNBOUNDED
        least, most, shift = least_height * height, np.copysign(np.inf, height), SHIFT * fwhm
        lower[..., HEIGHT], upper[..., HEIGHT] = np.minimum(least, most), np.maximum(least, most)
        lower[..., CENTER], upper[..., CENTER] = center - shift, center + shift
        lower[..., FWHM] = np.maximum(fwhm / STRETCH, NARROWEST * self.spacing_at(center))
        upper[..., FWHM] = np.maximum(fwhm * STRETCH, lower[..., FWHM])
        return np.minimum(np.maximum(limits, self._range[0], out=limits), self._range[1], out=limits)

    def limits_at(self, sites: Sequence[Site]) -> np.ndarray:
        return self.limits(np.array(sites), LEAST_HEIGHT)

    def fit(
        self, sets: np.ndarray, base: np.ndarray, sites: Sequence[Site] = (), settings: Settings = SETTLE
    ) -> "PeakFit":
        """The best fit from the sets of peaks along the first axis. Each peak stays near its site or,
        with no sites, near its start."""
        starts, count, width = sets.shape
        if not count and not self.background:
            left = Residuals(self.points.y, self.series, 0)
            return PeakFit(self, sets[0], base, left, self.points.power, np.empty(0))
        plan, own = self._plan(count), count * width
        table = np.empty((3, starts, own + base.size))  # The starts, the lower limits and the upper.
        table[0, :, :own], table[0, :, own:] = sets.reshape(starts, own), base
        limits = self.limits_at(sites)[:, None] if sites else self.limits(sets)
        table[1:, :, :own] = limits.reshape(*limits.shape[:2], own)
        table[1:, :, own:] = self.base_bounds[:, None]
        table = table[:, :, plan.free] if self.constraints.share else table
        problem = Problem(plan.curve, self.points, table[1:, 0])
        ends = minimise_each(problem, table[0], settings, table[1:].swapaxes(0, 1))
        end = ends[int(ends.cost.argmin())]
        values, variances = end.theta[plan.source], end.variances[plan.source[:own:width]]
        left = Residuals(self.points.y - problem.predict(end.theta), self.series, plan.free.size)
        peaks = values[:own].reshape(count, width)
        fit = PeakFit(self, peaks, values[own:], left, float(end.cost), variances, sites)
        if sites:
            fit.limits = limits[:, 0]
        return fit

    def best_of(self, sets: Sequence[np.ndarray], base: np.ndarray) -> "PeakFit":
        """A glance at each set of peaks, and a full fit of the most promising."""
        glanced = self.fit(np.array(sets), base, settings=GLANCE)
        return glanced.refitted(glanced.peaks)

    def drawn(self, peaks: np.ndarray) -> np.ndarray:
        """The sum of these peaks at the points."""
        if not len(peaks):
            return np.zeros(len(self.points))
        bare = replace(self, background=(), constraints=Constraints())
        return bare._plan(len(peaks)).curve.predict(peaks.ravel(), self.points.x)

    def starts(self, peaks: np.ndarray | Sequence[Site]) -> np.ndarray:
        """Sites, or peaks of another shape, as a set of peaks for each usual start of the shape's extras."""
        shape = SHAPES[self.shape]
        table = np.array(peaks)[:, :EXTRAS] if len(peaks) else np.empty((0, EXTRAS))
        turns = max((len(extra.starts) for extra in shape.extras), default=1)
        sets = np.empty((turns, len(table), len(self.roles)))
        sets[..., :EXTRAS] = table
        for turn in range(turns):
            sets[turn, :, EXTRAS:] = list(shape.usual_extras(turn).values())
        return sets

    def sized(self, site: Site) -> Site:
        """A site of `as_peaks`, in the units of y."""
        rows = site.fwhm / float(self.spacing_at(site.center))
        return site._replace(height=site.height / rows) if SHAPES[self.shape].is_derivative else site

    def as_peaks(self, y: np.ndarray) -> np.ndarray:
        """Values in which this shape looks like a peak: a derivative line has to be integrated."""
        return (y - y.mean()).cumsum() if SHAPES[self.shape].is_derivative else y


@dataclass(eq=False)
class PeakFit:
    spectrum: Spectrum
    peaks: np.ndarray
    base: np.ndarray  # The background's `theta`.
    residuals: Residuals
    cost: float
    height_variances: np.ndarray  # For unit noise.
    sites: Sequence[Site] = ()  # One for each peak, where the peaks are held to what was seen.
    rivals: Sequence["PeakFit"] = ()  # The same peaks in the other forms that were tried.
    supplest: dict[str, "PeakFit"] = field(default_factory=dict, init=False)  # By shape, once asked for.

    def __len__(self) -> int:
        return len(self.peaks)

    def __bool__(self) -> bool:
        return True  # Even with no peaks.

    @property
    def form(self) -> tuple[str, Terms]:
        return self.spectrum.shape, self.spectrum.background

    @property
    def terms(self) -> Terms:
        return self.spectrum.terms(len(self))

    @lazy
    def limits(self) -> np.ndarray:
        return self.spectrum.limits_at(self.sites) if self.sites else self.spectrum.limits(self.peaks)

    @lazy
    def areas(self) -> np.ndarray:
        area = SHAPES[self.spectrum.shape].graphs[1]["area"]
        return compute(area, dict(zip(self.spectrum.roles, self.peaks.T, strict=True)))

    @lazy
    def faulty(self) -> np.ndarray:
        """Which peaks have vanished, touch one point only, stand in for the background or cancel another."""
        (low, high), (height, center, fwhm) = self.spectrum.own_range, self.peaks[:, :EXTRAS].T
        astray = (center <= low[CENTER]) | (center >= high[CENTER]) | (fwhm >= high[FWHM])
        is_spike = fwhm <= SPIKE * self.spectrum.spacing_at(center)
        return (height == 0) | is_spike | astray | cancelling(self.peaks)

    def linearised(self) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the peaks at the points, and a weighted row for its derivative by each parameter."""
        spectrum, plan = self.spectrum, self.spectrum._plan(len(self))
        theta = np.append(self.peaks, self.base)[plan.free]
        table = Problem(plan.curve, spectrum.points, np.empty((2, theta.size))).table(theta)
        base = spectrum.base_curve.predict(self.base, spectrum.points.x) if spectrum.background else 0.0
        return spectrum.points.y - self.residuals.values - base, table[:-1][plan.free < self.peaks.size]

    def refitted(self, peaks: np.ndarray) -> "PeakFit":
        """From these peaks, which are held to no sites."""
        return self.spectrum.fit(peaks[None], self.base)

    def bumps(self, sign: int, count: int, least_score: float) -> list[Site]:
        spectrum, left = self.spectrum, self.residuals
        variances = spectrum.series.variances * (left.variance / (1 - left.correlation**2))
        found = strongest_bumps(
            spectrum.x, spectrum.as_peaks(left.values), variances, sign, count, least_score
        )
        return [spectrum.sized(site) for site in found]
