"""A scene as the JSON that plotly.js draws."""

import math
from base64 import b64encode
from collections.abc import Iterator
from html import escape
from itertools import cycle
from typing import Any

import numpy as np

from gradfit.errors import printable
from gradfit.report import style
from gradfit.report.curves import Curves
from gradfit.report.images import Images
from gradfit.report.rounding import significant
from gradfit.report.scene import Detail, Dots, PlotData
from gradfit.report.view import Axis

# Many points are kept whole, since the reader may zoom in.
DETAIL = Detail(whole=100_000, cells=(600, 250))

Json = dict[str, Any]


def figure_of(scenes: list[PlotData]) -> Json:
    """The responses stand one above the other, each over its residuals, along one x."""
    if scenes[0].is_plane:
        return _beside_plane(scenes[0], figure_of(scenes[1:]))
    data, axes, share = [], {}, 1 / len(scenes)
    for k, scene in enumerate(scenes):
        upper, lower, bottom = 2 * k + 1 if k else "", 2 * k + 2, 1 - (k + 1) * share
        top = 1 if k == 0 else 0.93  # The gap between two responses.
        data += [trace | {"yaxis": f"y{upper}"} for trace in _main(scene)]
        below = {"yaxis": f"y{lower}", "showlegend": False}
        data += [_dots(dots, scene.in_range) | below for dots in scene.residuals.dots]
        axes[f"yaxis{upper}"] = _axis(scene.main.axis) | {
            "domain": [bottom + 0.28 * share, bottom + top * share]
        }
        axes[f"yaxis{lower}"] = _axis(scene.residuals.axis) | {
            "domain": [max(bottom, 0), bottom + 0.23 * share],
            "zeroline": True,
        }
    unlisted = set(style.for_legend([*dict.fromkeys(t["name"] for t in data if t.get("showlegend", True))]))
    for trace in (trace for trace in data if trace.get("showlegend", True)):
        trace["showlegend"] = trace["name"] in unlisted
        unlisted.discard(trace["name"])
    ends = [end for scene in scenes for end in _axis(scene.across)["range"]]
    whole = sorted([min(ends), max(ends)], reverse=ends[0] > ends[1])
    layout = {
        "xaxis": _axis(scenes[0].across) | {"anchor": f"y{2 * len(scenes)}", "range": whole},
        **axes,
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.01,
            "yanchor": "bottom",
            "traceorder": "normal",
            "tracegroupgap": 0,
        },
        "margin": {"l": 70, "r": 10, "t": 50, "b": 50},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": style.INK},
        "hovermode": "closest",
        "annotations": [*_peak_numbers(scenes[0])],
    }
    config = {
        "responsive": True,
        "displaylogo": False,
        "showSendToCloud": False,
        "typesetMath": False,
        "modeBarButtonsToRemove": ["select2d", "lasso2d", "autoScale2d"],
        "doubleClick": "reset",
    }
    return {"data": data, "layout": layout, "config": config}


def _beside_plane(plane: PlotData, figure: Json) -> Json:
    figure["data"] += [trace | {"xaxis": "x9", "yaxis": "y9", "showlegend": False} for trace in _main(plane)]
    figure["layout"]["xaxis"]["domain"] = [0.54, 1]
    figure["layout"]["xaxis9"] = _axis(plane.across) | {
        "domain": [0, 0.44],
        "anchor": "y9",
        "constrain": "domain",
    }
    figure["layout"]["yaxis9"] = _axis(plane.main.axis) | {
        "anchor": "x9",
        "scaleanchor": "x9",
        "constrain": "domain",
    }
    return figure


def with_images(images: Images, figure: Json) -> Json:
    """In place of the figure's own traces and axes."""
    layout = {key: value for key, value in figure["layout"].items() if "axis" not in key}
    layout["yaxis"], data = {"title": {"text": _text(images.labels[1])}}, []
    layout["yaxis"] |= {"scaleanchor": "x", "constrain": "domain"} if images.is_to_scale else {}
    for k, (name, values, (low, high), colours) in enumerate(images.pictures):
        own = {"domain": [k / 3, k / 3 + 0.3], "title": {"text": _text(f"{images.labels[0]} ({name})")}}
        layout[f"xaxis{k + 1 if k else ''}"] = own | ({"matches": "x"} if k else {})
        bar = {"orientation": "h", "x": k / 3 + 0.15, "len": 0.3, "thickness": 12}
        look = {
            "zmin": low,
            "zmax": high,
            "colorscale": "RdBu" if "RdBu" in colours else "Viridis",
            "colorbar": bar,
        }
        z = _array(values) | {"shape": "{}, {}".format(*values.shape)}
        data.append(
            _trace(name, images.x, images.y, z=z, type="heatmap", xaxis=f"x{k + 1 if k else ''}", **look)
        )
    return figure | {"data": data, "layout": layout}


def _main(scene: PlotData) -> Iterator[Json]:
    for curves in scene.curves:
        yield from (*_bands(curves), *_parts(curves))
    yield from (_dots(dots, scene.in_range) for dots in scene.main.dots)
    yield from (_line(own.name, own.x, own.y, color=own.colour, width=2) for own in scene.curves)


def _text(text: str) -> str:
    """Plotly reads a little HTML in its labels, links included."""
    return escape(style.shortened(printable(text), 100), quote=False)


def _array(values: np.ndarray) -> Json:
    """Binary, which is exact and compact, and unlike JSON can hold NaN."""
    return {"dtype": "f8", "bdata": b64encode(values.astype("<f8").tobytes()).decode()}


def _axis(axis: Axis) -> Json:
    look: Json = {
        "title": {"text": _text(axis.label)},
        "type": "log" if axis.log else "linear",
        "range": [math.log10(end) if axis.log else end for end in axis.limits],
        "exponentformat": "power",
        "minexponent": 5,
        "hoverformat": ".8~g",
        "automargin": True,
        "ticks": "outside",
        "showline": True,
        "zeroline": False,
        "zerolinecolor": style.CURVE,
        "linecolor": style.INK,
        "gridcolor": style.GRID,
    }
    if axis.floor:
        ticks = axis.ticks()
        labels = [axis.floor_label, "//", *map(significant, ticks)]
        look |= {"tickvals": [axis.floor, axis.gap[0], *ticks], "ticktext": labels}
    return look


def _trace(name: str, x: np.ndarray, y: np.ndarray, **look: Any) -> Json:
    return {
        "type": "scatter",
        "name": _text(name),
        "legendgroup": _text(name),
        "x": _array(x),
        "y": _array(y),
    } | look


def _line(name: str, x: np.ndarray, y: np.ndarray, **look: Any) -> Json:
    return _trace(name, x, y, mode="lines", line=look)


def _area(name: str, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str, opacity: float) -> Json:
    keep = np.isfinite([x, low, high]).all(axis=0)
    outline = np.append(x[keep], x[keep][::-1]), np.append(high[keep], low[keep][::-1])
    look = {"fill": "toself", "fillcolor": f"{colour}{round(255 * opacity):02x}", "hoverinfo": "skip"}
    return _line(name, *outline, width=0) | look


def _dots(dots: Dots, count: int) -> Json:
    symbol = {style.OUTLIER: "x", style.TEST: "diamond"}.get(dots.colour, "circle")
    size = 1.7 * style.marker_size(count) + 2 * (dots.colour == style.OUTLIER)
    trace = _trace(
        dots.name,
        dots.x,
        dots.y,
        mode="markers",
        marker={"color": dots.colour, "size": size, "symbol": symbol},
    )
    for key, sigma in (("error_y", dots.sigma), ("error_x", dots.sigma_x)):
        if sigma is not None:
            trace[key] = {"array": _array(sigma), "color": dots.colour, "thickness": 1, "width": 0}
    return trace


def _bands(curves: Curves) -> Iterator[Json]:
    for kind, (low, high) in curves.bands.items():
        yield _area(f"95 % {kind} band", curves.x, low, high, curves.colour, style.BAND_OPACITY[kind])


def _peak_numbers(scene: PlotData) -> Iterator[Json]:
    for part, colour in zip(scene.curves[0].parts, cycle(style.PARTS)):
        if part.apex:
            number, x, y, sign = part.apex
            # An annotation on a logarithmic axis is placed by its logarithm.
            place = [
                axis.even(axis.place(np.array(v))) for axis, v in ((scene.across, x), (scene.main.axis, y))
            ]
            if np.isfinite(place).all():
                look = {"showarrow": False, "yshift": 14 * sign, "font": {"color": colour, "weight": "bold"}}
                yield {"text": number, "x": float(place[0]), "y": float(place[1])} | look


def _parts(curves: Curves) -> Iterator[Json]:
    for part, colour in zip(curves.parts, cycle(style.PARTS)):
        name = style.part_name(part.label, part.is_peak, len(curves.parts))
        if part.is_peak:
            yield _area(name, part.x, part.base, part.y, colour, 0.16) | {"showlegend": False}
        look = {"text": _text(part.label), "hoverinfo": "x+y+text"}
        yield _line(name, part.x, part.y, color=colour, width=1.2) | look
    if curves.background is not None:
        yield _line("background", curves.x, curves.background, color=style.BACKGROUND, width=1.2, dash="dash")
