"""A fit to an image: the data, the fit and the residuals side by side."""

from typing import Any, NamedTuple

import numpy as np

from gradfit.inference.fit import Fit
from gradfit.report.view import View

FEWEST_PIXELS, SPARSEST = 4, 2  # Along each side; and pixels to each point, beyond which there is no image.
LONGEST = 5  # The ratio of the sides.
MOST_PIXELS = 600  # Along each side. Of a larger image, blocks are averaged.


class Picture(NamedTuple):
    name: str
    values: np.ndarray  # A row for each y.
    limits: tuple[float, float]
    colours: str


class Images(NamedTuple):
    labels: list[str]
    x: np.ndarray
    y: np.ndarray
    pictures: list[Picture]

    @property
    def is_to_scale(self) -> bool:
        """Sides that differ more are hardly in one unit."""
        return bool(1 / LONGEST < np.ptp(self.x) / np.ptp(self.y) < LONGEST)


@np.errstate(all="ignore")
def images_of(fit: Fit, view: View) -> Images | None:
    """None unless the points are pixels in two variables."""
    data, points, problem = fit.data, fit.data.points, fit.solution.problem
    if len(data.variables) != 2 or len(data.own_variables) != 2 or view.bands or any(view.range):
        return None
    axes = [np.unique(along, return_inverse=True) for along in points.x]
    sides = [levels.size for levels, _ in axes]
    if min(sides) < FEWEST_PIXELS or sides[0] * sides[1] > SPARSEST * len(points):
        return None
    block = -(-max(sides) // MOST_PIXELS)
    x, y = (np.bincount(places := np.arange(own.size) // block, own) / np.bincount(places) for own, _ in axes)
    cells = axes[1][1] // block * x.size + axes[0][1] // block
    fitted = problem.on(points).predict(fit.solution.theta)
    each = points.y, fitted, problem.loss.pearson(points, fitted, problem.scale)
    counts, *sums = (np.bincount(cells, own, x.size * y.size).reshape(y.size, -1) for own in (None, *each))
    measured, modelled, left = sums / counts
    limits, most = (np.nanmin(measured), np.nanmax(measured)), float(np.nanmax(np.abs(left), initial=1e-300))
    labels = [view.x_label or data.variables[0], view.y_label or data.variables[1]]
    pictures = [Picture("data", measured, limits, "viridis"), Picture("fit", modelled, limits, "viridis")]
    residuals = Picture(problem.loss.residual_label(points), left, (-most, most), "RdBu_r")
    return Images(labels, x, y, [*pictures, residuals])


def draw_images(figure: Any, images: Images) -> None:
    from gradfit.report.figures import literal

    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    for axes, (name, values, (low, high), colours) in zip(panels, images.pictures, strict=True):
        mesh = axes.pcolormesh(images.x, images.y, values, vmin=low, vmax=high, cmap=colours, rasterized=True)
        figure.colorbar(mesh, ax=axes, location="bottom", shrink=0.8)
        axes.set(title=name, aspect="equal" if images.is_to_scale else "auto")
        axes.set_xlabel("").set(**literal(images.labels[0]))
    panels[0].set_ylabel("").set(**literal(images.labels[1]))
