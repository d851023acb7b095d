"""Watching a solver: its loss as a plot, and its curve as an animation."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from gradfit.inference.fit import Fit
from gradfit.io.output import FilePath, replacing
from gradfit.report import style
from gradfit.report.figures import headed, new_figure, save_figure, tidy
from gradfit.report.record import step_name
from gradfit.report.rulers import set_ruler
from gradfit.report.sampling import EVEN_SAMPLES, thinned
from gradfit.report.scene import heading
from gradfit.report.view import Axis, is_geometric

FRAMES, FRAME_MILLISECONDS, PAUSE_MILLISECONDS = 40, 120, 1200
FRAME_DOTS_PER_INCH = 90
MOST_MARKED, MOST_ON_A_PLAIN_AXIS = 60, 1000  # Epochs.


def _losses(fit: Fit) -> np.ndarray:
    """The history, after the loss at the start."""
    return fit.solution.trace[:, 0] / fit.n_train


def plot_history(fit: Fit, path: FilePath | None = None) -> Figure:
    figure = new_figure(6.5, 4, for_file=path is not None)
    _draw_losses(figure.subplots(), fit)
    headed(figure, f"{fit.solution.solver}: {heading(fit)}")
    if path is not None:
        save_figure(figure, path)
    return figure


def _draw_losses(axes: Axes, fit: Fit) -> None:
    losses, loss = _losses(fit), fit.solution.problem.loss
    tidy(axes)
    axes.plot(losses, color=style.TEST, linewidth=1.3, marker="o" if losses.size <= MOST_MARKED else "", ms=3)
    positive = losses[(losses > 0) & np.isfinite(losses)]
    if positive.size and positive.max() > 10 * positive.min():
        axes.set_yscale("log")
    if losses.size > MOST_ON_A_PLAIN_AXIS:  # Or the first epochs, where most happens, would be one stroke.
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        axes.set_xlim(left=-0.2)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    weighted = "mean of (residual / σ)²" if fit.train.weights is not None else "mean squared error"
    axes.set(xlabel=step_name(fit), ylabel=weighted if loss.is_quadratic else f"mean {loss.name} loss")


def animate(fit: Fit, path: FilePath) -> None:
    """The curve on the points beside the loss, at epochs that thin out as the changes get smaller.

    With several variables, the points move instead: each is drawn at its fitted value.
    """
    style.check_animation_path(path)
    figure = new_figure(9, 4)
    figure.set_dpi(FRAME_DOTS_PER_INCH)
    canvas, (left, right) = FigureCanvasAgg(figure), figure.subplots(1, 2, width_ratios=(3, 2))
    stage, losses = _Stage(left, fit), _losses(fit)
    _draw_losses(right, fit)
    [marker] = right.plot([], [], "o", color=style.CURVE, animated=True)
    caption = left.set_title("0", loc="left", fontsize=10, family="monospace", animated=True)
    canvas.draw()
    background, frames = canvas.copy_from_bbox(figure.bbox), []
    for epoch in np.unique(np.geomspace(1, losses.size, FRAMES).round().astype(int) - 1).tolist():
        stage.show(fit.solution.trace[epoch, 1:])
        marker.set_data([epoch], [losses[epoch]])
        caption.set_text(f"{fit.solution.solver}   {step_name(fit)} {epoch:<6} loss {losses[epoch]:.4g}")
        canvas.restore_region(background)
        for artist in (stage.moving, marker, caption):
            figure.draw_artist(artist)
        picture = Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB")
        frames.append(picture.quantize(method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE))
    durations = [FRAME_MILLISECONDS] * len(frames)
    durations[0] = durations[-1] = PAUSE_MILLISECONDS
    with replacing(path) as draft:
        frames[0].save(draft, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)


class _Stage:
    """The points and what moves among them."""

    def __init__(self, axes: Axes, fit: Fit) -> None:
        points, self.single = fit.train, len(fit.data.variables) == 1
        x = points.x[0] if self.single else points.y
        label = fit.data.x_label if self.single else f"fitted {fit.data.y_label}"
        across = Axis.around(label, [x], self.single and x.min() > 0 and is_geometric(x))
        up = Axis.around(fit.data.y_label, [points.y], False)
        rows = thinned(x, points.y, across, up, (500, 300) if self.single else (4000, 1))
        self.problem = fit.solution.problem.on(points.take(rows[np.argsort(x[rows])]))
        shown = self.problem.points
        self.grid = np.union1d(shown.x[0], np.linspace(*points.extent, EVEN_SAMPLES))
        dots: dict[str, Any] = {
            "linestyle": "",
            "marker": "o",
            "markersize": style.marker_size(rows.size),
            "mew": 0,
        }
        tidy(axes)
        set_ruler(axes, "x", across)
        set_ruler(axes, "y", up)
        if self.single:
            axes.plot(shown.x[0], shown.y, color=style.TRAINING, **dots)
            [self.moving] = axes.plot([], [], color=style.CURVE, linewidth=1.6, animated=True)
        else:
            axes.plot(up.limits, up.limits, color=style.CURVE, linewidth=1.3)
            [self.moving] = axes.plot([], [], color=style.TRAINING, animated=True, **dots)

    def show(self, theta: np.ndarray) -> None:
        problem = self.problem
        if not self.single:
            self.moving.set_data(problem.predict(theta), problem.points.y)
        elif not problem.evaluator.is_pointwise:  # It may need the data's own x, as a convolution does.
            self.moving.set_data(problem.points.x[0], problem.predict(theta))
        else:
            self.moving.set_data(self.grid, problem.curve.predict(theta, self.grid[np.newaxis]))
