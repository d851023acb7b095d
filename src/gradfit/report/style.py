"""What every kind of view has in common, and needs no plotting library to know."""

from __future__ import annotations

from colorsys import hls_to_rgb
from pathlib import Path
from typing import TYPE_CHECKING

from gradfit.errors import InputError

if TYPE_CHECKING:  # The reader's package loads NumPy, which `gradfit --help` must not wait for.
    from gradfit.io.output import FilePath

PICTURE_FORMATS = ("png", "svg", "pdf")
MOST_NUMBERED_PEAKS = 30

INK, GRID = "#444b54", "#eceef1"
# Okabe and Ito's colours, which the colour-blind can tell apart.
TRAINING, TEST, CURVE, OUTLIER, BACKGROUND = "#737c87", "#0072b2", "#d55e00", "#b0005a", "#444b54"
LEFT_OUT = "#c3c9d1"
PARTS = ("#009e73", "#e69f00", "#56b4e9", "#cc79a7", "#7b61b8", "#8c6d31")
# From Paul Tol's schemes, which are made for the colour-blind too.
GROUPS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#332288", "#ee7733", "#44aa99")
MOST_IN_LEGEND = 16
BAND_OPACITY = {"confidence": 0.3, "prediction": 0.13}


def picture_format(path: FilePath) -> str:
    kind = Path(path).suffix[1:].lower()
    if kind not in PICTURE_FORMATS:
        raise InputError(f"Cannot tell what kind of picture {path} is. End its name in .png, .svg or .pdf.")
    return kind


def check_animation_path(path: FilePath) -> None:
    if Path(path).suffix.lower() != ".gif":
        raise InputError(f"An animation is a GIF, but {path} is not. End its name in .gif.")


def check_page_path(path: FilePath) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"The page is HTML, but {path} is not. End its name in .html.")


def shortened(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"


def marker_size(count: int) -> float:
    """In points: smaller as the points get more."""
    return min(max(11 / max(count, 1) ** 0.2, 1.9), 5.5)


def group_colours(count: int) -> list[str]:
    """More than the palette has go round the hues, in the order of their labels."""
    if count <= len(GROUPS):
        return list(GROUPS[:count])
    shades = (hls_to_rgb(0.8 * k / count, 0.42, 0.6) for k in range(count))
    return ["#" + bytes(round(255 * part) for part in shade).hex() for shade in shades]


def for_legend(names: list[str]) -> list[str]:
    """Of many groups, enough to show which way the colours run."""
    step = -(-len(names) // MOST_IN_LEGEND)
    return names[:-1:step] + names[-1:] if len(names) > 2 * MOST_IN_LEGEND else names


def part_name(label: str, is_peak: bool, count: int) -> str:
    """A component's entry in the legend, which many share."""
    if is_peak:
        return "peaks" if count > 1 else "peak"
    return label if count <= len(PARTS) else "components"
