"""The report as HTML: one page that needs no network, and a fragment for notebooks."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from gradfit.inference.fit import Fit
from gradfit.io.output import FilePath, replacing
from gradfit.report.complex import pictures_of
from gradfit.report.images import images_of
from gradfit.report.interactive import DETAIL, figure_of, with_images
from gradfit.report.style import check_page_path
from gradfit.report.tables import Summary
from gradfit.report.view import View


@cache
def _templates() -> Environment:
    loader = PackageLoader("gradfit.report")
    return Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def fragment(summary: Summary) -> str:
    return _templates().get_template("notebook.html").render(summary=summary)


@cache
def _plotly() -> bytes:
    from plotly.offline import get_plotlyjs

    return get_plotlyjs().encode()


def write_page(fit: Fit, summary: Summary, view: View, path: FilePath) -> None:
    check_page_path(path)
    scenes, data = pictures_of(fit, view, DETAIL), fit.data
    figure, images = figure_of(scenes), images_of(fit, view)
    page = _templates().get_template("page.html")
    text = page.render(
        title=view.title or f"{view.y_label or data.y_label} against {view.x_label or data.x_label}",
        summary=summary,
        figure=with_images(images, figure) if images else figure,
        height=max(600, 400 * len(scenes)),
        count=sum(scene.in_range for scene in scenes),
        drawn=sum(dots.x.size for scene in scenes for dots in scene.main.dots),
    )
    # The library goes straight to the file: the template would copy its five megabytes several times.
    before, opening, after = text.encode(errors="backslashreplace").partition(b'<script id="plotly">')
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines([before, opening, _plotly(), after])
