"""Matplotlib figures that need no display, and writing them to files."""

import io
import sys
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradfit.errors import printable
from gradfit.io.output import FilePath, replacing
from gradfit.report.style import GRID, INK, picture_format, shortened

DOTS_PER_INCH, TICK_SIZE = 200, 9
WIDE_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS", "WenQuanYi Zen Hei")


class NotebookFigure(Figure):
    """Jupyter shows a plain figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=110)
        return picture.getvalue()


def new_figure(width: float, height: float, for_file: bool = True, layout: Any = "constrained") -> Figure:
    """In a script that uses pyplot, a figure that is not meant for a file is one that `show` will open."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    make = pyplot.figure if pyplot and not for_file and "ipykernel" not in sys.modules else NotebookFigure
    return make(figsize=(width, height), layout=layout)


def literal(text: str, most: int = 80) -> dict[str, Any]:
    """The properties of a label that shows users' text as it is, dollar signs and all."""
    families = list(rcParams["font.family"])
    if not text.isascii():
        families += [name for name in WIDE_FONTS if name in font_manager.get_font_names()]
    return {
        "text": shortened(printable(text), most),
        "parse_math": False,
        "usetex": False,
        "family": families,
    }


def headed(figure: Figure, title: str, most: int = 80, middle: float = 0.5) -> Figure:
    figure.suptitle("", x=middle, fontsize=11, color=INK).set(**literal(title, most))
    return figure


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(INK)
    axes.tick_params(which="both", color=INK, labelsize=TICK_SIZE)
    axes.grid(color=GRID, linewidth=0.6)
    axes.set_axisbelow(True)


def save_figure(figure: Figure, path: FilePath) -> None:
    kind = picture_format(path)
    picture = io.BytesIO()  # On a full disk, the PDF writer hides the cause behind a fault of its own.
    # The default level takes much longer, for a file that is little smaller.
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
    figure.savefig(picture, format=kind, dpi=DOTS_PER_INCH, **options)
    with replacing(path) as draft:
        draft.write_bytes(picture.getvalue())
