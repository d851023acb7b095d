"""A finished fit and what follows from it. Each part is computed when it is first read."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.points import Dataset, Points, new_x
from gradfit.data.sums import dot
from gradfit.errors import InputError, unknown
from gradfit.inference import diagnostics
from gradfit.inference.bands import band
from gradfit.inference.bootstrap import bootstrap
from gradfit.inference.estimate import Estimate, Interval, Peak
from gradfit.inference.intervals import estimate, interval
from gradfit.inference.profile import profile
from gradfit.inference.propagation import covariance, written
from gradfit.inference.quality import Quality, Statistics, rmse
from gradfit.inference.uncertainty import Uncertainty
from gradfit.inference.validation import Validation, cross_validate
from gradfit.lazy import lazy
from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.models.graph import parameter
from gradfit.problem.curve import Curve
from gradfit.search.given import Caution
from gradfit.search.ranking import Rival
from gradfit.solvers.scales import leverages
from gradfit.solvers.solution import Solution


class Remarks(NamedTuple):
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    held_by_search: tuple[str, ...]


@dataclass(eq=False)  # Freezing it would cost a small fit a twentieth of its time.
class Fit:
    solution: Solution  # Its problem holds the training points.
    data: Dataset  # All the points, with their labels.
    is_test: np.ndarray | None = None  # Which of those were held out.
    search_notes: tuple[str, ...] = ()
    rank: Callable[[], list[Rival]] = list
    constraints: Constraints | None = (
        None  # What the user said, where a search may have added limits of its own.
    )
    # These are computed from the solution, unless a saved fit or a fit in chunks gives them.
    given_uncertainty: Uncertainty | None = None
    given_statistics: Statistics | None = None
    given_remarks: Remarks | None = None

    def __getstate__(self) -> dict[str, Any]:
        # Read-only mappings cannot be pickled, and are quickly made again.
        state = vars(self) | {"rank": self.ranking.copy}
        return {name: value for name, value in state.items() if name not in ("params", "derived", "peaks")}

    @lazy
    def ranking(self) -> list[Rival]:
        """The models that a search considered, its choice first."""
        return self.rank()

    @property
    def curve(self) -> Curve:
        return self.solution.problem.curve

    @property
    def model(self) -> str:
        return self.curve.model.text

    @property
    def train(self) -> Points:
        return self.solution.problem.points

    @lazy
    def test(self) -> Points | None:
        return None if self.is_test is None else self.data.points.take(self.is_test)

    @property
    def n_train(self) -> int:
        return self.given_statistics.n_train if self.given_statistics else len(self.train)

    @property
    def n_test(self) -> int:
        return self.given_statistics.n_test if self.given_statistics else len(self.data.points) - self.n_train

    @property
    def relative_sigma(self) -> bool:
        return self.solution.problem.loss.relative_sigma

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def history(self) -> np.ndarray:
        """The mean loss after each iteration or epoch."""
        return self.solution.trace[1:, 0] / self.n_train

    @property
    def path(self) -> dict[str, np.ndarray]:
        """Each free parameter after each iteration or epoch."""
        steps = self.curve.to_user(self.solution.trace[1:, 1:].copy())
        return dict(zip(self.curve.free, steps.T, strict=True))

    @lazy
    def rss(self) -> float:
        """The sum of the squared residuals, each divided by its sigma where there is one."""
        if self.given_statistics:
            return self.given_statistics.rss
        if self.solution.problem.cost_is_rss:
            return float(self.solution.cost)
        residuals = self.solution.problem.residuals(self.solution.theta)
        return dot(residuals, residuals)

    @lazy
    def rmse(self) -> float:
        if self.given_statistics:
            return self.given_statistics.rmse
        if self.train.weights is None:
            return math.sqrt(self.rss / self.n_train)
        return rmse(self.solution, self.train)

    @lazy
    def test_rmse(self) -> float | None:
        if self.given_statistics:
            return self.given_statistics.test_rmse
        return None if self.test is None else rmse(self.solution, self.test)

    @lazy
    def quality(self) -> Quality:
        return (
            self.given_statistics.quality if self.given_statistics else Quality.of(self.uncertainty, self.rss)
        )

    @property
    def r_squared(self) -> float:
        return self.quality.r_squared

    @property
    def aic(self) -> float:
        return self.quality.aic

    @property
    def bic(self) -> float:
        return self.quality.bic

    @property
    def reduced_chi2(self) -> float | None:
        """None without sigma."""
        loss = self.solution.problem.loss
        is_stated = loss.takes_trials if loss.derives_weights else self.data.points.weights is not None
        return self.quality.reduced_chi2 if is_stated else None

    @property
    def outliers(self) -> np.ndarray | None:
        """A mask over the training points. None unless the loss is robust."""
        problem = self.solution.problem
        if not problem.loss.is_robust:
            return None
        return problem.loss.outliers(problem.residuals(self.solution.theta), problem.scale)

    @lazy
    def uncertainty(self) -> Uncertainty:
        return self.given_uncertainty or Uncertainty(self.solution)

    @lazy
    def notes(self) -> tuple[str, ...]:
        """How the data was read, how the fit was found, and what its errors assume."""
        if self.given_remarks:
            return self.given_remarks.notes
        found = [*self.data.notes, *(note for note in self.search_notes if not isinstance(note, Caution))]
        loss = self.solution.problem.loss
        if self.data.points.weights is not None and not loss.derives_weights:
            found.append(
                diagnostics.ABSOLUTE_SIGMA if self.uncertainty.absolute else diagnostics.RELATIVE_SIGMA
            )
        if self.outliers is not None:
            found.append(
                f"The {loss.name} loss found outliers at {self.outliers.sum():,} of {self.n_train:,} points."
            )
        return (*found, *(text for text in self._diagnosis if not isinstance(text, Caution)))

    @lazy
    def _diagnosis(self) -> list[str]:
        if not math.isfinite(self.solution.cost):
            return []
        on_parameters = diagnostics.on_parameters(self.uncertainty, self.held_by_search)
        return [*on_parameters, *self._of_problem, *diagnostics.on_noise(self.uncertainty)]

    @property
    def _of_problem(self) -> Iterator[str]:
        problem, theta = self.solution.problem, self.solution.theta
        for block in problem.blocks:
            absorbed = leverages(block.rows(self.curve, theta) * problem.noise, self.uncertainty.factor.root)
            notes, warnings = block.remarks(self.curve, theta, absorbed)
            yield from (*notes, *map(Caution, warnings))
        if problem.loss.derives_weights:
            yield from map(
                Caution, problem.loss.doubts(problem.points, problem.predict(theta), problem.series)
            )

    @lazy
    def held_by_search(self) -> tuple[str, ...]:
        """The parameters that lie on a bound which neither the user nor their shape has set."""
        if self.given_remarks:
            return self.given_remarks.held_by_search
        theta, free = self.solution.theta, self.curve.free
        touching = np.flatnonzero((theta == self.solution.problem.bounds).any(axis=0))
        if self.constraints is None or not touching.size or not self.curve.model.peaks:
            return ()
        stated = self.constraints.resolve(self.curve.model).bounds
        return tuple(free[k] for k in touching if theta[k] not in stated.get(free[k], UNBOUNDED))

    @lazy
    def warnings(self) -> list[str]:
        """Reasons to doubt the fit or its errors, in plain words."""
        if self.given_remarks:
            return list(self.given_remarks.warnings)
        cautions = (str(text) for text in (*self.search_notes, *self._diagnosis) if isinstance(text, Caution))
        return [*filter(None, [self.solution.failure]), *cautions]

    @lazy
    def params(self) -> Mapping[str, Estimate]:
        uncertainty, curve = self.uncertainty, self.solution.problem.curve
        values, errors = uncertainty.free_values, uncertainty.errors.stderr
        found = {}
        for k, name in enumerate(curve.layout.free):
            found[name] = Estimate(values[k], errors[k], partial(interval, uncertainty, name, None, None))
        if len(found) < len(names := curve.layout.model.parameters):
            fixed = zip(curve.layout.fixed, curve.constants.tolist(), strict=False)
            found |= {name: Estimate(value, 0.0, (value, value)) for name, value in fixed}
            found = {name: found.get(name) or estimate(uncertainty, parameter(name), name) for name in names}
        return MappingProxyType(found)

    @lazy
    def derived(self) -> Mapping[str, Estimate]:
        """The values that the model's shapes define, such as areas and half-lives."""
        nodes = self.curve.model.derived
        return MappingProxyType(
            {name: estimate(self.uncertainty, node, name) for name, node in nodes.items()}
        )

    @lazy
    def peaks(self) -> tuple[Peak, ...]:
        found = (
            Peak(
                peak.kind,
                area=estimate(self.uncertainty, peak.derived["area"], f"area{peak.number}"),
                **{role: self.params[peak.names[role]] for role in ("center", "height", "fwhm")},
            )
            for peak in self.curve.model.peaks
        )
        return tuple(sorted(found, key=lambda peak: peak.center.value))

    def derive(self, formula: str) -> Estimate:
        """Any formula of the parameters and the derived values, such as "area1/area2", with its errors."""
        return estimate(self.uncertainty, written(formula, self.curve.model), formula)

    @property
    def covariance(self) -> np.ndarray:
        """The conventional one, in the order of `params`. An undetermined parameter has an infinite
        variance and NaN for its covariances."""
        return covariance(self.uncertainty)

    @property
    def correlation(self) -> np.ndarray:
        """In the order of `params`. A fixed parameter is correlated with no other."""
        matrix = covariance(self.uncertainty, scaled=False)
        errors = np.sqrt(matrix.diagonal())
        errors = np.where(errors > 0, errors, 1.0)
        with np.errstate(invalid="ignore"):
            found = (matrix / errors / errors[:, None]).clip(-1, 1)
        np.fill_diagonal(found, 1.0)
        return found

    def predict(self, x: Any) -> np.ndarray:
        rows, shape = new_x(x, self.data.variables, self.data.clocks)
        return self.curve.predict(self.solution.theta, rows).reshape(shape)[()]

    def band(self, x: Any, kind: str = "confidence") -> tuple[np.ndarray, np.ndarray]:
        """(low, high), 95 % at each x: for the curve itself, or with "prediction" for a new measurement."""
        if kind not in ("confidence", "prediction"):
            raise unknown("kind of band", kind, ["confidence", "prediction"])
        rows, shape = new_x(x, self.data.variables, self.data.clocks)
        low, high = band(self.uncertainty, rows, kind == "prediction")
        return low.reshape(shape)[()], high.reshape(shape)[()]

    def components(self, x: Any) -> dict[str, np.ndarray]:
        """Each peak, decay or background term by itself."""
        rows, shape = new_x(x, self.data.variables, self.data.clocks)
        found = self.curve.model.parts(self.uncertainty.values, rows)
        return {label: values.reshape(shape) for label, values in found.items()}

    def profile(self) -> dict[str, Interval]:
        """95 % intervals from the profile likelihood, which follow a model's nonlinearity."""
        return profile(self._refittable())

    def bootstrap(self, n: int = 1000, seed: int = 0) -> dict[str, Interval]:
        """95 % intervals from `n` refits to resampled residuals."""
        return bootstrap(self._refittable(), n, seed)

    def cross_validate(self, folds: int = 5, seed: int = 0) -> Validation:
        """The error of prediction, with each fold of the training points left out of the fit in turn."""
        return cross_validate(self._refittable().solution, folds, seed)

    def _refittable(self) -> Uncertainty:
        if len(self.train) < self.n_train:
            raise InputError(
                f"This fit kept only {len(self.train):,} of its {self.n_train:,} points, and refitting "
                "needs them all. Fit the data again, as arrays in memory."
            )
        if not math.isfinite(self.solution.cost):
            raise InputError(
                "The model is not finite at this fit, so there is nothing to refit. Fit it again."
            )
        return self.uncertainty
