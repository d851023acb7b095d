"""A fit as a Matplotlib figure: the points, the curve and its components, and the residuals below."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import LogFormatterSciNotation, LogLocator

from gradfit.inference.fit import Fit
from gradfit.report import style
from gradfit.report.curves import Curves, Part
from gradfit.report.figures import literal, new_figure, tidy
from gradfit.report.scene import Detail, Dots, Scene, scene_of
from gradfit.report.view import Axis, View

# A cell is smaller than the smallest marker, so that thinning leaves no holes.
DETAIL = Detail(whole=20_000, cells=(800, 400))
MOST_AS_VECTORS = 5_000  # More markers than these go into an SVG or a PDF as one image.
MOST_NUMBERED_PEAKS = 30
HALO = [withStroke(linewidth=2, foreground="white")]  # Keeps a number legible among the points.

Legend = dict[str, Artist]


def draw(fit: Fit, view: View, title: str | None, for_file: bool, axes: Axes | None = None) -> Figure:
    """Given axes get the upper panel only."""
    scene = scene_of(fit, view, DETAIL)
    if axes is not None:
        _main_panel(axes, scene)
        axes.set_title("").set(**literal(title or ""))
        return axes.figure.figure
    figure = new_figure(7.5, 5.2, for_file)
    main, below = figure.subplots(2, sharex=True, height_ratios=(3.2, 1))
    for panel in (main, below):
        tidy(panel)
    below.axhline(0, color=style.CURVE, linewidth=0.9, zorder=4)
    for dots in scene.residuals.dots:
        _dots(below, dots, scene.in_range)
    _scale(below, "y", scene.residuals.axis)
    _main_panel(main, scene, outside=True)
    _scale(below, "x", scene.across)
    main.xaxis.label.set_visible(False)
    if title != "":
        figure.suptitle("", fontsize=11, color=style.INK).set(**literal(title or scene.title))
    figure.align_ylabels()
    return figure


def _main_panel(axes: Axes, scene: Scene, outside: bool = False) -> None:
    _scale(axes, "x", scene.across)
    _scale(axes, "y", scene.main.axis)
    legend = {dots.name: _dots(axes, dots, scene.in_range) for dots in scene.main.dots}
    legend |= _curves(axes, scene.curves) | _parts(axes, scene.curves.parts)
    above: dict[str, Any] = {
        "loc": "lower center",
        "bbox_to_anchor": (0.5, 1),
        "ncols": _columns(legend),
        "borderaxespad": 0.2,
    }
    box = axes.legend(
        legend.values(),
        ["label"] * len(legend),
        frameon=False,
        fontsize=8.5,
        columnspacing=1.4,
        handlelength=1.6,
        handletextpad=0.5,
        markerscale=max(1, 4 / style.marker_size(scene.in_range)),
        **(above if outside else {}),
    )
    for text, name in zip(box.get_texts(), legend, strict=True):
        text.set(**literal(name, 26))


def _columns(legend: Legend) -> int:
    rows = 1 + sum(min(len(name), 26) + 7 for name in legend) // 105
    return -(-len(legend) // rows)


def _scale(axes: Axes, name: str, axis: Axis) -> None:
    axes.set(**{f"{name}scale": "log" if axis.log else "linear", f"{name}lim": axis.limits})
    ruler = getattr(axes, f"{name}axis")
    ruler.label.set(**literal(axis.label, 80 if name == "x" else 48))
    if not axis.log:
        axes.ticklabel_format(axis=name, scilimits=(-4, 6), useMathText=True)  # type: ignore[arg-type]
        ruler.get_offset_text().set_fontsize(9)
    if axis.floor:
        ticks, write = axis.ticks(), LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf))
        ruler.set_major_formatter(write)
        ruler.set_ticks([axis.floor, *ticks], [axis.floor_label, *map(write, ticks)])
        minor = LogLocator(subs="auto").tick_values(axis.gap[1], max(axis.limits))
        ruler.set_ticks([t for t in minor if axis.gap[1] < t < max(axis.limits)], [], minor=True)
        _break(axes, name, axis)


def _break(axes: Axes, name: str, axis: Axis) -> None:
    """Two strokes across the axis, which show that zero is not to scale."""
    middle = np.sqrt(axis.gap[0]) * np.sqrt(axis.gap[1])
    x, y = (middle, 0) if name == "x" else (0, middle)
    axes.text(
        x,
        y,
        "//",
        transform=getattr(axes, f"get_{name}axis_transform")(),
        rotation=0 if name == "x" else 90,
        color=style.INK,
        ha="center",
        va="center",
        bbox={"facecolor": "white", "edgecolor": "none", "pad": 0},
        in_layout=False,
    )


def _dots(axes: Axes, dots: Dots, count: int) -> Artist:
    size = style.marker_size(count)
    look: dict[str, Any] = {"marker": "o", "markersize": size, "markeredgewidth": 0, "alpha": 0.85}
    if dots.colour == style.OUTLIER:
        look = {"marker": "x", "markersize": max(size + 1, 3), "markeredgewidth": max(size / 4, 0.6)}
    elif dots.colour == style.TEST:
        look |= {"marker": "D", "markersize": 0.95 * size}
    if dots.sigma is not None:
        axes.vlines(dots.x, dots.y - dots.sigma, dots.y + dots.sigma, dots.colour, linewidth=0.7, zorder=3)
    many = dots.x.size > MOST_AS_VECTORS
    return axes.plot(dots.x, dots.y, linestyle="", color=dots.colour, zorder=3, rasterized=many, **look)[0]


def _curves(axes: Axes, curves: Curves) -> Legend:
    width = 1.3 if len(curves.parts) <= MOST_NUMBERED_PEAKS else 0.5
    legend: Legend = {
        curves.name: axes.plot(curves.x, curves.y, color=style.CURVE, linewidth=width, zorder=4)[0]
    }
    for kind, (low, high) in curves.bands.items():
        look: dict[str, Any] = {"color": style.CURVE, "alpha": style.BAND_OPACITY[kind], "linewidth": 0}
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
        if part.apex and len(parts) <= MOST_NUMBERED_PEAKS:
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
