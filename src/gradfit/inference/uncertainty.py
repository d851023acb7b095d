"""From a solution to the error of anything that depends on its parameters."""

import math

import numpy as np

from gradfit.data.sums import dot
from gradfit.inference.covariance import Spread, influence_of
from gradfit.inference.diagnostics import ALIKE, VAGUE, rests_on, suspects, vague
from gradfit.inference.noise import Noise, Pattern, find_pattern
from gradfit.inference.series import Series
from gradfit.inference.student import NORMAL_95, student_95, student_95_of
from gradfit.lazy import lazy
from gradfit.search.breaks import breaks_of
from gradfit.solvers.solution import Solution
from gradfit.solvers.steps import inverse_root

EXACT = 1e-12  # Noise below this share of the data is rounding, which determines nothing.
MOST_KNOTS = 1024
MOST_PROBES = 4096


class Uncertainty:
    def __init__(self, solution: Solution, relative_sigma: bool = False) -> None:
        self.solution, problem = solution, solution.problem
        self.absolute = problem.loss.noise_is_known(problem.points.weights is not None, relative_sigma)

    @lazy
    def values(self) -> dict[str, float]:
        return self.solution.problem.curve.named(self.solution.theta)

    @lazy
    def free_values(self) -> list[float]:
        return self.solution.problem.curve.to_user(self.solution.theta).tolist()

    @lazy
    def spread(self) -> Spread:
        return Spread.of(self.solution)

    @lazy
    def steps(self) -> list[int]:
        """The parameters that place a jump. They have no slope, but were fitted all the same."""
        if self.solution.variances is not None:
            return []
        moved = np.count_nonzero(self.spread.root, axis=1)
        return [index for index, _ in breaks_of(self.solution.problem.curve.layout) if not moved[index]]

    @lazy
    def freedom(self) -> int:
        solution = self.solution
        used = solution.theta.size if solution.variances is not None else self.spread.rank + len(self.steps)
        return solution.problem.points.y.size - used

    @lazy
    def variance(self) -> float:
        """The factor on (JᵀJ)⁻¹."""
        if self.absolute:
            return 1.0
        cost, freedom = self.solution.cost, self.freedom
        if self.solution.problem.loss.is_robust and math.isfinite(cost):
            residuals, weight, _ = influence_of(self.solution)
            cost = weight * dot(residuals, residuals)
        return float(cost / freedom) if freedom > 0 and cost < math.inf else math.inf

    @lazy
    def directions(self) -> np.ndarray:
        """The gradient in `theta` of each of the user's free parameters, a row each."""
        return self.solution.problem.curve.to_user(np.eye(self.solution.theta.size)).T.copy()

    @np.errstate(all="ignore")
    def _propagated(self, gradients: np.ndarray, variance: float | None = None) -> np.ndarray:
        used = np.nonzero(gradients.any(axis=0))[0]  # A peak's area rests on three of hundreds.
        parts = gradients.take(used, 1).dot(self.spread.root.take(used, 0))
        lengths = np.sqrt(np.vecdot(parts, parts))
        errors = lengths * math.sqrt(variance or self.variance)
        if self.spread.blind.size or not math.isfinite(errors.dot(errors)):
            errors[lengths == 0] = 0.0
            errors[self.spread.is_blind(gradients) | np.isnan(errors)] = np.inf
        return errors

    @lazy
    def _plain_stderr(self) -> list[float] | None:
        """The free parameters' errors where the solver has left all that they need and none is in doubt."""
        solution, layout = self.solution, self.solution.problem.curve.layout
        if solution.variances is None or solution.gram is None:
            return None
        if layout.polynomial:
            root = solution.problem.curve.to_user(inverse_root(solution.gram)[0].T)
            lengths = np.hypot.reduce(root).tolist()
        else:
            lengths = list(map(math.sqrt, solution.variances.tolist()))
        noise = math.sqrt(self.variance)
        errors = [length * noise for length in lengths]
        for k, value in enumerate(self.free_values):
            if errors[k] <= EXACT * abs(value) or not (errors[k] <= VAGUE * abs(value) or layout.linear[k]):
                return None
        return errors if noise < math.inf else None

    @lazy
    def stderr(self) -> list[float]:
        """Of each free parameter."""
        return self._plain_stderr or np.where(self.vague, np.inf, self._propagated(self.directions)).tolist()

    @lazy
    def vague(self) -> np.ndarray:
        """Which free parameters are determined in arithmetic only."""
        problem, theta = self.solution.problem, self.solution.theta
        errors = self._propagated(self.directions)
        size = 10 * EXACT / math.sqrt(len(problem.points))
        # The parameters' sizes bound the data's, so that only an exact fit has to look at the data.
        if not self.absolute and math.sqrt(self.variance) < size * np.abs(self.spread.lengths * theta).sum():
            errors = np.maximum(errors, self._propagated(self.directions, size**2 * problem.points.power))
        if not suspects(theta, errors, problem.curve.layout).any():
            return np.zeros(theta.size, bool)
        stride = len(problem.points) // MOST_PROBES + 1
        probed = problem.on(problem.points.take(slice(None, None, stride)))

        def curves(_: np.ndarray, thetas: np.ndarray) -> np.ndarray:
            return probed.predict(thetas[0])[None]

        found = vague(theta[None], errors[None], problem.curve.layout, curves, rounding=0.0)[0]
        # A linear parameter that only makes up for a vague one is no better known.
        with np.errstate(all="ignore"):
            unit = self.directions @ self.spread.root
            unit /= np.linalg.norm(unit, axis=1, keepdims=True)
            follows = (np.abs(unit @ unit[found].T) > ALIKE).any(axis=1)
        return found | (follows & (errors > VAGUE * np.abs(problem.curve.to_user(theta))))

    def stderr_of(self, slopes: np.ndarray) -> np.ndarray:
        """For quantities with these slopes in the user's free parameters, a row each."""
        used = np.nonzero(slopes.any(axis=0))[0]
        errors = self._propagated(slopes.take(used, 1).dot(self.directions.take(used, 0)))
        if self._plain_stderr:
            return errors
        return np.where(rests_on(self.vague, slopes != 0, self.solution.problem.curve.layout), np.inf, errors)

    def examine(self) -> tuple[Series, Pattern]:
        """The residuals along x and what they show. These are as long as the data, so they are not kept."""
        with np.errstate(all="ignore"):
            series = Series.of(self.solution, self.spread)
            return series, find_pattern(series, self.absolute)

    @lazy
    def _examined(self) -> tuple[Noise | None, np.ndarray, np.ndarray]:
        series, pattern = self.examine()
        with np.errstate(all="ignore"):
            usual = (
                self.variance / series.gain
                if pattern.shape is None
                else pattern.shape * pattern.process.variance
            )
            if self.solution.problem.loss.models_variance:  # Relative to the expected count.
                variances = np.broadcast_to(usual, len(series))
            else:
                variances = usual * series.sizes / series.points.weigh(np.ones(len(series))) ** 2
            # With several variables there is no line along which to follow the noise.
            x = series.points.x
            along_x = len(x) == 1 and (x[0, 1:] > x[0, :-1]).all()
            stride = -(-len(series) // MOST_KNOTS) if along_x else len(series)
            firsts = np.arange(0, len(series), stride)
            knots = np.array([np.add.reduceat(row, firsts) for row in (x[0], variances)])
            counts = self.solution.problem.loss.models_variance
            leans = series.leans(self.directions) if counts else np.zeros(series.theta.size)
            return pattern.noise(series), knots / np.diff(firsts, append=len(series)), leans

    @lazy
    def noise(self) -> Noise | None:
        """None where the residuals look like white noise of the stated size."""
        return self._examined[0]

    @lazy
    def scatter(self) -> np.ndarray:
        """A row of x, and a row of the variance of one measurement there."""
        return self._examined[1]

    @lazy
    def leans(self) -> np.ndarray:
        """By how much each free parameter's variance grows with its value. Zero but for counts."""
        return self._examined[2]

    @property
    def student(self) -> float:
        """The half-width of the conventional interval, in standard errors."""
        return NORMAL_95 if self.absolute else student_95_of(self.freedom)

    def half_widths(self, gradients: np.ndarray) -> np.ndarray:
        """Of the 95 % intervals of quantities with these gradients in `theta`, a row each."""
        errors = self._propagated(gradients)
        if self.noise is None:
            return self.student * errors
        with np.errstate(all="ignore"):
            variances, freedom = self.noise.variances(gradients @ self.spread.root)
            return np.where(errors < np.inf, student_95(freedom) * np.sqrt(variances), np.inf)
