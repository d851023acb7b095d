"""What `fit_many` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.batch.fitted import FittedCurves
from gradfit.data.complex import joined
from gradfit.data.points import RESPONSE, new_x
from gradfit.inference.estimate import Estimate
from gradfit.lazy import lazy
from gradfit.models.system import System
from gradfit.solvers import marquardt as lm

if TYPE_CHECKING:
    import polars as pl

EMPTY, TOO_FEW, INVALID = range(lm.UNDEFINED + 1, lm.UNDEFINED + 4)
STATUSES = {
    lm.CONVERGED: "converged",
    lm.STALLED: "stalled",
    lm.EXHAUSTED: "still moving",
    lm.UNDEFINED: "model not finite",
    EMPTY: "empty",
    TOO_FEW: "too few points",
    INVALID: "invalid data",
}


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """Every array has the leading shape of Y. A curve that could not be fitted has NaN, and a status."""

    model: str  # With every choice made.
    values: Mapping[str, np.ndarray]
    stderr: Mapping[str, np.ndarray]  # Infinite where the curve says nothing about the parameter.
    derived: Mapping[str, np.ndarray]  # Such as the peaks' areas.
    derived_stderr: Mapping[str, np.ndarray]
    rss: np.ndarray
    n_points: np.ndarray
    codes: np.ndarray  # The statuses, as keys of STATUSES.
    notes: tuple[str, ...]
    _fitted: FittedCurves

    def predict(self, x: Any) -> Any:
        """Every curve at x, which is one row for all curves or one for each. The points come last.

        With several responses it is a dict by response.
        """
        model, clocks = self._fitted.problem.curve.model, self._fitted.curves.clocks
        if RESPONSE not in model.variables:
            return self._fitted.predict(x)
        rows, shape = new_x(x, model.variables[:-1], clocks)
        columns = dict(zip(model.variables, rows.reshape(-1, *shape), strict=False))
        if not isinstance(model, System):
            return joined(*(self._fitted.predict(columns | {RESPONSE: k}) for k in (0, 1)))
        return {name: self._fitted.predict(columns | {RESPONSE: k}) for k, name in enumerate(model.responses)}

    @lazy
    def converged(self) -> np.ndarray:
        return self.codes == lm.CONVERGED

    @lazy
    def status(self) -> np.ndarray:
        return np.array([STATUSES.get(code, "") for code in range(max(STATUSES) + 1)])[self.codes]

    @lazy
    def undetermined(self) -> dict[str, np.ndarray]:
        """For each parameter, the curves whose data do not pin it down. Its error is infinite there."""
        return {name: np.isinf(errors) for name, errors in self.stderr.items()}

    @property
    def _bounds(self) -> dict[str, np.ndarray]:
        problem = self._fitted.problem
        return dict(zip(problem.curve.free, problem.limits.T, strict=True))

    @lazy
    def on_bound(self) -> dict[str, np.ndarray]:
        """For each free parameter, the curves where one of its bounds holds it back."""
        return {name: np.isin(self.values[name], ends) for name, ends in self._bounds.items()}

    @lazy
    def intervals(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """(low, high), 95 %, for each parameter and derived value. They end at the bounds."""
        return {name: (low, high) for name, (low, high) in self._fitted.intervals().items()}

    @lazy
    def shared(self) -> dict[str, Estimate]:
        """The parameters that have one value for all curves."""
        found = {}
        for name in self._fitted.problem.shared if self.rss.size else ():
            first = int(np.isfinite(self.rss).argmax())
            value, stderr = (float(np.ravel(table[name])[first]) for table in (self.values, self.stderr))
            found[name] = Estimate(value, stderr, partial(self._interval, name, first))
        return found

    def _interval(self, name: str, row: int) -> tuple[float, float]:
        low, high = (float(np.ravel(end)[row]) for end in self.intervals[name])
        return low, high

    def columns(self, codes: bool = False, intervals: bool = False) -> dict[str, np.ndarray]:
        """Each value beside its error, then the rest. A parameter keeps its name even if it is `rss`."""
        values, errors = {**self.values, **self.derived}, {**self.stderr, **self.derived_stderr}
        found = {}
        for name, value in values.items():
            found[name] = value
            found[unused(f"{name}_stderr", values)] = errors[name]
            for end, column in zip(("low", "high"), self.intervals[name], strict=True) if intervals else ():
                found[unused(f"{name}_{end}", values)] = column
        rest = {
            "rss": self.rss,
            "n_points": self.n_points,
            "converged": self.converged,
            "status": self.codes if codes else self.status,
        }
        return found | {unused(name, found): column for name, column in rest.items()}

    def table(self, intervals: bool = False) -> "pl.DataFrame":
        """A row for each curve, in the order of `Y.reshape(-1, points)`."""
        import polars as pl

        return pl.DataFrame(
            {name: np.ravel(column) for name, column in self.columns(intervals=intervals).items()}
        )

    def __repr__(self) -> str:
        return self.describe()

    def describe(self, unreadable: int = 0) -> str:
        """A few lines on the outcome. `unreadable` is how many of the empty curves stand for bad files."""
        counts = np.bincount(np.ravel(self.codes), minlength=INVALID + 1)
        counts[EMPTY] -= unreadable
        kinds = [*((counts[code], text) for code, text in STATUSES.items()), (unreadable, "unreadable")]
        tally = ", ".join(f"{count:,} {text}" for count, text in kinds if count)
        lines = [
            f"{self.model} on {self.codes.size:,} curve{'s' * (self.codes.size != 1)}: {tally or 'none'}"
        ]
        width = max(map(len, self.values))
        for name, values in self.values.items() if self.converged.any() else ():
            if name in self.shared:
                text = f"{self.shared[name].value:.6g} ± {self.shared[name].stderr:.2g}, shared"
            elif not (sound := self.converged & ~self.undetermined[name]).any():
                text = "undetermined"
            else:
                low, middle, high = np.quantile(values[sound], [0.05, 0.5, 0.95])
                text = f"median {middle:.6g}, 90 % from {low:.4g} to {high:.4g}"
            lines.append(f"  {name:{width}}  {text}")
        return "\n".join([*lines, *self.notes])


def unused(name: str, taken: Mapping[str, object]) -> str:
    while name in taken:
        name += "_"
    return name
