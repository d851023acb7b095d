"""A fit as a Matplotlib figure: the points, the curve and its components, and the residuals below."""

import math
from itertools import cycle
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.patheffects import withStroke

from gradfit.errors import InputError
from gradfit.inference.fit import Fit
from gradfit.io.output import FilePath
from gradfit.report import style
from gradfit.report.complex import pictures_of
from gradfit.report.curves import Curves, Part
from gradfit.report.figures import headed, literal, new_figure, save_figure, tidy
from gradfit.report.images import draw_images, images_of
from gradfit.report.rulers import set_ruler, widest_number
from gradfit.report.scene import Detail, Dots, PlotData
from gradfit.report.view import View

WIDTH, HEIGHT = 7.5, 5.2  # Inches.
SMALL_WIDTH, SMALL_HEIGHT = 4.4, 3.7  # Of each of several responses.
# A cell is smaller than the smallest marker, so that thinning leaves no holes.
DETAIL = Detail(whole=20_000, cells=(800, 400))
MOST_AS_VECTORS = 5_000  # More markers than these go into an SVG or a PDF as one image.
HALO = [withStroke(linewidth=2, foreground="white")]  # Keeps a number legible among the points.

Legend = dict[str, Any]  # An artist for each name, or a tuple of them.


def plot(fit: Fit, view: View, path: FilePath | None, axes: Axes | None = None) -> Figure:
    """Given axes get the upper panel only."""
    if path is not None:
        style.picture_format(path)
    images = images_of(fit, view) if axes is None else None
    scene, *others = pictures_of(fit, view, DETAIL)
    others = [] if scene.is_plane and axes is not None else others
    if others and axes is not None:
        raise InputError("Each response is drawn in a panel of its own, so one ax is too few. Leave it out.")
    if images:
        figure = headed(new_figure(2.5 * SMALL_WIDTH, SMALL_WIDTH, path is not None), scene.title)
        draw_images(figure, images)
    elif others:
        figure = _grid([scene, *others], for_file=path is not None)
    elif axes is None:
        figure = _both_panels(scene, for_file=path is not None)
    else:
        figure = axes.figure.figure
        _show(_main_panel(axes, scene), axes, scene.in_range, ncols=1)
        axes.set_title("").set(**literal(view.title or ""))
    if path is not None:
        save_figure(figure, path)
    if axes is None:
        figure.set_layout_engine("constrained")  # From here on the figure is the caller's, and may change.
    return figure


def _both_panels(scene: PlotData, for_file: bool) -> Figure:
    figure = new_figure(WIDTH, HEIGHT, for_file, layout="none")
    legend = _pair(figure, scene)
    _show(
        legend, figure.axes[0], scene.in_range, loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=0.2
    )
    _make_room(figure, above=0.3 * bool(scene.title) + 0.19 * _rows(legend))
    middle = (figure.subplotpars.left + figure.subplotpars.right) / 2
    # A long title needs the whole width.
    return (
        headed(figure, scene.title, middle=middle if len(scene.title) < 50 else 0.5)
        if scene.title
        else figure
    )


def _grid(scenes: list[PlotData], for_file: bool) -> Figure:
    """A pair of panels for each response, under one legend."""
    columns = len(scenes) if len(scenes) <= 3 else math.ceil(len(scenes) ** 0.5)
    rows, legend = math.ceil(len(scenes) / columns), Legend()
    figure = new_figure(SMALL_WIDTH * columns, SMALL_HEIGHT * rows + 0.6, for_file)
    for cell, scene in zip(figure.subfigures(rows, columns, squeeze=False).flat, scenes, strict=False):
        legend |= _pair(cell, scene)
    _show(legend, figure, scenes[0].in_range, loc="outside lower center")
    return headed(figure, scenes[0].title, most=50 * columns) if scenes[0].title else figure


def _pair(figure: FigureBase, scene: PlotData) -> Legend:
    """The fit, and the residuals below it."""
    if scene.is_plane:
        tidy(plane := figure.subplots())
        return _main_panel(plane, scene)
    main, below = figure.subplots(2, sharex=True, height_ratios=(3.2, 1))
    for panel in (main, below):
        tidy(panel)
    set_ruler(below, "y", scene.residuals.axis)
    below.axhline(0, color=style.CURVE if len(scene.curves) == 1 else style.INK, linewidth=0.9, zorder=4)
    legend = _main_panel(main, scene)
    set_ruler(below, "x", scene.across)
    for dots in scene.residuals.dots:
        _dots(below, dots, scene.in_range)
    main.xaxis.label.set_visible(False)
    figure.align_ylabels()
    return legend


def _make_room(figure: Figure, above: float) -> None:
    """Margins from the sizes of the texts, in inches. A layout engine would draw the figure twice more."""
    main, below = figure.axes
    if below.get_xscale() == "linear" and widest_number(below.xaxis) > WIDTH / 12:
        below.locator_params("x", nbins=5)  # Long numbers would touch.
    label = 0.2 + 1.2 * below.xaxis.label.get_fontproperties().get_size_in_points() / 72
    left = label + max(widest_number(main.yaxis), widest_number(below.yaxis))
    figure.subplots_adjust(
        left=left / WIDTH,
        right=1 - (0.05 + widest_number(below.xaxis) / 2) / WIDTH,
        bottom=(label + 0.15) / HEIGHT,
        top=1 - (above + 0.1) / HEIGHT,
        hspace=0.13 if below.yaxis.get_major_formatter().get_offset() else 0.08,
    )


def _main_panel(axes: Axes, scene: PlotData) -> Legend:
    set_ruler(axes, "x", scene.across)
    set_ruler(axes, "y", scene.main.axis)
    if scene.is_plane:
        axes.set_aspect("equal")
    marks = {dots.name: _dots(axes, dots, scene.in_range) for dots in scene.main.dots}
    legend, are_many = Legend(marks), len(scene.curves) > style.MOST_IN_LEGEND
    for curves in scene.curves:
        legend |= _curves(axes, curves, are_many) | _parts(axes, curves.parts)
        if curves.name in marks:  # A group's points and its curve have one entry.
            legend[curves.name] = marks[curves.name], legend[curves.name]
    return {name: legend[name] for name in style.for_legend(list(legend))}


def _show(legend: Legend, place: Axes | Figure, count: int, **where: Any) -> None:
    box = place.legend(
        list(legend.values()),
        ["label"] * len(legend),
        frameon=False,
        fontsize=8.5,
        columnspacing=1.4,
        handlelength=1.6,
        handletextpad=0.5,
        markerscale=max(1, 4 / style.marker_size(count)),
        **({"ncols": -(-len(legend) // _rows(legend))} | where),
    )
    for text, name in zip(box.get_texts(), legend, strict=True):
        text.set(**literal(name, 26))


def _rows(legend: Legend) -> int:
    return 1 + sum(min(len(name), 26) + 8 for name in legend) // 110


def _dots(axes: Axes, dots: Dots, count: int) -> Artist:
    size = style.marker_size(count)
    look: dict[str, Any] = {"marker": "o", "markersize": size, "markeredgewidth": 0, "alpha": 0.85}
    if dots.colour == style.OUTLIER:
        look = {"marker": "x", "markersize": max(size + 1, 3), "markeredgewidth": max(size / 4, 0.6)}
    elif dots.colour == style.TEST:
        look |= {"marker": "D", "markersize": 0.95 * size}
    if dots.sigma is not None:
        look["markersize"] = min(look["markersize"], 4)  # Or the marker would hide a short bar.
        bars: dict[str, Any] = {"elinewidth": 0.8, "capsize": size / 2.5, "capthick": 0.8}
        axes.errorbar(
            dots.x, dots.y, dots.sigma, dots.sigma_x, fmt="none", color=dots.colour, zorder=3, **bars
        )
    many = dots.x.size > MOST_AS_VECTORS
    return axes.plot(dots.x, dots.y, linestyle="", color=dots.colour, zorder=3, rasterized=many, **look)[0]


def _curves(axes: Axes, curves: Curves, are_many: bool) -> Legend:
    width = 0.5 if are_many or len(curves.parts) > style.MOST_NUMBERED_PEAKS else 1.3
    legend: Legend = {
        curves.name: axes.plot(curves.x, curves.y, color=curves.colour, linewidth=width, zorder=4)[0]
    }
    for kind, (low, high) in curves.bands.items():
        look: dict[str, Any] = {"color": curves.colour, "alpha": style.BAND_OPACITY[kind], "linewidth": 0}
        legend[f"95 % {kind} band"] = axes.fill_between(curves.x, low, high, zorder=1, **look)
    if curves.background is not None:
        [line] = axes.plot(
            curves.x, curves.background, "--", color=style.BACKGROUND, linewidth=0.9, zorder=3.5
        )
        legend["background"] = line
    return legend


def _parts(axes: Axes, parts: list[Part]) -> Legend:
    """Peaks carry their numbers, so one line of the legend serves them all."""
    legend: Legend = {}
    for part, colour in zip(parts, cycle(style.PARTS)):
        [line] = axes.plot(part.x, part.y, color=colour, linewidth=0.8, zorder=2)
        if part.is_peak:
            axes.fill_between(part.x, part.base, part.y, color=colour, alpha=0.16, linewidth=0, zorder=1.5)
        legend.setdefault(style.part_name(part.label, part.is_peak, len(parts)), line)
        if part.apex:
            number, x, y, sign = part.apex
            look: dict[str, Any] = {
                "color": colour,
                "fontsize": 8,
                "weight": "bold",
                "ha": "center",
                "va": "center",
            }
            axes.annotate(
                number, (x, y), (0, 9 * sign), textcoords="offset points", zorder=5, path_effects=HALO, **look
            )
    return legend
