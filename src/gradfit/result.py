"""What `fit` returns: a fit that can also show and save itself.

Each view is imported when it is asked for, since a fit needs none of them and some are slow to load.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.data.points import new_x
from gradfit.data.series import for_each_curve
from gradfit.inference.estimate import Estimate
from gradfit.inference.fit import Fit
from gradfit.inference.net_area import net_area
from gradfit.inference.uncertainty import Uncertainty
from gradfit.models.calling import anchor, check_unchanged, recording
from gradfit.models.left_side import with_left_side
from gradfit.report.extras import NO_EXTRAS, Extras
from gradfit.request import own_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from gradfit.assays.levels import Limits, Standard
    from gradfit.assays.significance import Significance
    from gradfit.io.output import FilePath
    from gradfit.report.tables import Summary

Range = tuple[float | None, float | None] | None


@dataclass(eq=False, repr=False)
class Result(Fit):
    _extras: Extras = NO_EXTRAS
    _traced: Callable[..., Any] | None = None  # The Python function that the graph was traced from.

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_traced": None}  # Its graph can be pickled, even if it cannot.

    def anchored(self) -> Result:
        """Called as the fit of an untraced function ends, since what that captures may change afterwards."""
        if math.isfinite(self.solution.cost):
            grid = (self.data.points.source or [self.data.points.x])[0]
            anchor(self.curve.model, grid, self.curve.arguments(self.solution.theta))
            with recording(self.curve.model):  # All that the errors will ask of it.
                self.solution.problem.on(self.train).table(self.solution.theta)
                _ = self.uncertainty.stderr, self.uncertainty.covariance
        return self

    def _refittable(self) -> Uncertainty:
        check_unchanged(self.curve.model, self.rmse)
        return super()._refittable()

    @property
    def model(self) -> str:
        return with_left_side(self.data.left_side, super().model)

    @property
    def groups(self) -> tuple[str, ...]:
        """The labels, as the parameters' names have them."""
        return self.data.groups

    @property
    def responses(self) -> tuple[str, ...]:
        """The columns of y that equations describe."""
        return tuple(self.data.responses)

    def predict(self, x: Any, group: Any = None) -> Any:
        """The curve at x. For a formula with a left side, such as log(y), it is that side.

        With groups, `group` is a label or one for each x; without it, the answer is a dict by label. With
        named responses, it is a dict by response.
        """
        for irf in self.curve.model.irfs:
            irf.check_same(self.data.variables[0], x)
        return for_each_curve(self.data, self._predict, x, group)

    def _predict(self, x: Any) -> np.ndarray:
        found = super().predict(x)
        if self._traced is None or not np.size(found):
            return found
        rows, shape = new_x(x, self.data.variables, self.data.clocks)
        own = own_values(self.solution, self._traced, self.data, rows)
        return found if own is None else own.reshape(shape)[()]

    def band(self, x: Any, kind: str = "confidence", group: Any = None) -> Any:
        """(low, high), 95 % at each x, for the curve or for a "prediction". `group` is as for `predict`."""
        check_unchanged(self.curve.model, self.rmse)
        return for_each_curve(self.data, partial(super().band, kind=kind), x, group)

    def components(self, x: Any, group: Any = None) -> Any:
        """Each peak, decay or background term by itself. `group` is as for `predict`."""
        return for_each_curve(self.data, super().components, x, group)

    def net_area(self, low: Any = None, high: Any = None) -> Estimate:
        """The integral of the data above the fitted background, or else above a local straight baseline."""
        return net_area(self, low, high)

    def invert(self, y: Any, replicates: Any = 1, *, group: Any = None, range: Any = None) -> Any:
        """The x of a new reading, like a parameter and with a `status`. For a row of readings, a list.

        Args:
            y: The reading, or the mean of several.
            replicates: How many that mean is of. With `math.inf`, only the curve is uncertain.
            group: The label of the curve to read it off.
            range: The stretch of the standards to use, as (low, high), where the curve turns.
        """
        from gradfit.assays.inversion import invert

        return invert(self, y, replicates, group, range)

    def effective_dose(self, percent: float, group: Any = None) -> Estimate:
        """The x at which the curve has gone so far from its level at no dose to its plateau: 10 for EC10."""
        from gradfit.assays import levels

        return levels.effective_dose(levels.StandardCurve(self, group), percent)

    def limits(self, group: Any = None) -> Limits:
        """The limits of `detection` and `quantification`, in x."""
        from gradfit.assays import levels

        return levels.limits(levels.StandardCurve(self, group))

    def standards(self, group: Any = None) -> list[Standard]:
        """For each x, what its readings give when they are read off the curve."""
        from gradfit.assays import levels

        return levels.back_calculated(levels.StandardCurve(self, group))

    @property
    def lack_of_fit(self) -> Significance | None:
        """The test of the curve against the scatter of replicates. None where there are none."""
        from gradfit.assays.significance import lack_of_fit

        return lack_of_fit(self)

    def including(
        self,
        *,
        derive: str | Iterable[str] = (),
        profile: bool = False,
        bootstrap: int = 0,
        folds: int = 0,
        seed: int = 0,
        net_area: Any = None,
        ec: float | Iterable[float] = (),
        calibration: bool = False,
    ) -> Result:
        """The same result, whose text, page, JSON and data frame also hold these.

        Args:
            derive: Formulas of the parameters, each with a name or without: "ratio = area2/area1".
            profile: Profile-likelihood intervals.
            bootstrap: Intervals from this many refits.
            folds: The error of cross-validation with this many folds.
            seed: Decides the resamples and the folds.
            net_area: (low, high), or a list of them, as for the method of that name.
            ec: Effective doses, at these percentages.
            calibration: The `limits` and the `standards`.
        """
        from gradfit.assays.sections import with_assays

        extras = Extras.of(self, derive, profile, bootstrap, folds, seed, net_area)
        extras = with_assays(self, extras, ec, calibration)
        return replace(self, _extras=extras, rank=self.ranking.copy, given_uncertainty=self.uncertainty)

    def plot(
        self,
        path: FilePath | None = None,
        *,
        range: Range = None,
        band: str | None = None,
        log_x: bool | None = None,
        log_y: bool | None = None,
        title: str | None = None,
        x_label: str | None = None,
        y_label: str | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The points, the curve, its components and the residuals. No display is needed.

        Args:
            path: A .png, .svg or .pdf file to write.
            range: The ends of the x axis. They may lie beyond the data, or descend.
            band: "confidence", "prediction" or "both".
            log_x: By default, x is logarithmic where it steps by factors, as doses do.
            log_y: By default, y is logarithmic too for a power law over decades. Zeros are shown apart.
            title: The default is the model, and "" is none.
            x_label, y_label: In place of the columns' headers.
            ax: Matplotlib axes of your own to draw in, without the residuals.
        """
        from gradfit.report.plot import plot
        from gradfit.report.view import View

        texts = {"title": title, "x_label": x_label, "y_label": y_label}
        return plot(
            self,
            View.checked(
                range,
                log_x,
                log_y,
                band,
                **texts,
            ),
            path,
            ax,
        )

    def report(
        self,
        path: FilePath,
        *,
        range: Range = None,
        band: str | None = None,
        log_x: bool | None = None,
        log_y: bool | None = None,
        title: str | None = None,
        x_label: str | None = None,
        y_label: str | None = None,
    ) -> None:
        """Write one offline HTML page with a zoomable plot. The options are those of `plot`."""
        from gradfit.report.html import write_page
        from gradfit.report.view import View

        texts = {"title": title, "x_label": x_label, "y_label": y_label}
        view = View.checked(range, log_x, log_y, band, **texts)
        write_page(self, self._summary(), view, path)

    def plot_history(self, path: FilePath | None = None) -> Figure:
        """The loss after each iteration or epoch."""
        from gradfit.report.descent import plot_history

        return plot_history(self, path)

    def write_history(self, path: FilePath) -> None:
        """Write the loss and the parameters after each iteration or epoch, as CSV."""
        from gradfit.report.record import write_history

        write_history(self, path)

    def animate(self, path: FilePath) -> None:
        """Write an animation of the curve settling on the points."""
        from gradfit.report.descent import animate

        animate(self, path)

    def save(self, path: FilePath) -> None:
        """Write JSON from which `gradfit.load` restores this fit."""
        from gradfit.saving import storage

        storage.save(self, path)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. A number that is not finite is None."""
        from gradfit.assays.sections import sections_of
        from gradfit.report.record import as_dict

        return as_dict(self, self._extras) | {own.key: own.entry for own in sections_of(self, self._extras)}

    def to_json(self) -> str:
        import json

        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_frame(self, table: str = "parameters", *, library: str | None = None) -> Any:
        """The "parameters", "peaks", "points" or "components": for pandas if it is there, else Polars."""
        from gradfit.report.record import as_frame

        return as_frame(self, self._extras, table, library)

    def _summary(self) -> Summary:
        from gradfit.assays.sections import sections_of
        from gradfit.report.tables import summarise

        summary = summarise(self, self._extras)
        summary.tables.extend(own.table for own in sections_of(self, self._extras) if own.table.rows)
        return summary

    def __str__(self) -> str:
        from gradfit.report.text import render

        return render(self._summary())

    def __repr__(self) -> str:
        from gradfit.report.text import one_line

        return one_line(self)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from gradfit.report.html import fragment

        return fragment(self._summary())


def load(path: FilePath) -> Result:
    """A fit that `Result.save` or `gradfit fit --save` wrote."""
    from gradfit.saving import storage

    return storage.load(path, Result)
