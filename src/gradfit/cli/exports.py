"""What `gradfit fit` writes besides its report."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from gradfit.cli.options import OUTPUT, option
from gradfit.cli.outputs import check_outputs
from gradfit.errors import InputError
from gradfit.report.style import check_animation_path, check_page_path, picture_format

if TYPE_CHECKING:
    from gradfit.result import Result

PLOTS = "Plot and page"

Save = Annotated[Path | None, option("--save", "FILE", OUTPUT, "Keep the fit, for `gradfit predict`.")]
Parameters = Annotated[
    Path | None, option("--out-parameters", "FILE", OUTPUT, "A table of the parameters and derived values.")
]
Peaks = Annotated[Path | None, option("--out-peaks", "FILE", OUTPUT, "A table of the peaks.")]
Components = Annotated[
    Path | None,
    option("--out-components", "FILE", OUTPUT, "A table of points, fit, residuals and components."),
]
Plot = Annotated[Path | None, option("--plot", "FILE", PLOTS, "Write a .png, .svg or .pdf.")]
Report = Annotated[Path | None, option("--report", "FILE", PLOTS, "Write an HTML page with a zoomable plot.")]
PlotRange = Annotated[
    str | None, option("--plot-range", "LO:HI", PLOTS, "The x to show; the fit is the same.")
]
Band = Annotated[str | None, option("--band", "KIND", PLOTS, "confidence, prediction or both.")]
LogX = Annotated[bool | None, option("--log-x/--linear-x", None, PLOTS, "By default, as x is spaced.")]
LogY = Annotated[bool | None, option("--log-y/--linear-y", None, PLOTS, "By default, for a power law.")]
Title = Annotated[str | None, option("--title", "TEXT", PLOTS, "The heading; '' is none.")]
XLabel = Annotated[str | None, option("--x-label", "TEXT", PLOTS, "In place of the header of x.")]
YLabel = Annotated[str | None, option("--y-label", "TEXT", PLOTS, "In place of the header of y.")]


@dataclass
class Exports:
    """Each path is named for its option."""

    view: dict[str, Any]  # The options of the plot and the page.
    plot: Path | None
    loss_plot: Path | None
    report: Path | None
    save: Path | None
    out_parameters: Path | None
    out_peaks: Path | None
    out_components: Path | None
    history: Path | None
    animate: Path | None

    @property
    def _tables(self) -> dict[str, Path]:
        paths = {
            "parameters": self.out_parameters,
            "peaks": self.out_peaks,
            "components": self.out_components,
        }
        return {table: path for table, path in paths.items() if path}

    def check(self, *sources: str) -> None:
        """Before the work starts."""
        paths = {f"--{name.replace('_', '-')}": path for name, path in vars(self).items() if name != "view"}
        check_outputs(paths, sources)
        for path in filter(None, [self.plot, self.loss_plot]):
            picture_format(path)
        if self.report:
            check_page_path(self.report)
        if self.animate:
            check_animation_path(self.animate)
        for path in self._tables.values():
            from gradfit.cli.batching.sheet import table_format

            table_format(path)
        if not (self.plot or self.report) and any(self.view.values()):
            raise InputError(
                "The options for a plot need a file to draw in. Add --plot FILE or --report FILE."
            )

    def write(self, result: Result) -> None:
        """The numbers come first, so that a full disk does not cost the fit."""
        if self.save:
            result.save(self.save)
        for table, path in self._tables.items():
            from gradfit.cli.batching.sheet import table_format, write

            write(result.to_frame(table, library="polars"), path, table_format(path))
        if self.history:
            result.write_history(self.history)
        if self.plot:
            result.plot(self.plot, **self.view)
        if self.report:
            result.report(self.report, **self.view)
        if self.loss_plot:
            result.plot_history(self.loss_plot)
        if self.animate:
            result.animate(self.animate)
