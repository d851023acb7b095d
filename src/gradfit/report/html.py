"""The report as HTML: one page that needs no network, and a fragment for notebooks."""

import os
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from gradfit.inference.fit import Fit
from gradfit.output import replacing
from gradfit.report.interactive import DETAIL, figure_of
from gradfit.report.scene import scene_of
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


def write_page(
    fit: Fit, summary: Summary, view: View, title: str | None, path: str | os.PathLike[str]
) -> None:
    from plotly.offline import get_plotlyjs

    scene = scene_of(fit, view, DETAIL)
    page = (
        _templates()
        .get_template("page.html")
        .render(
            title=title or f"{fit.data.y_label} against {fit.data.x_label}",
            summary=summary,
            figure=figure_of(scene),
            count=scene.in_range,
            drawn=sum(dots.x.size for dots in scene.main.dots),
            plotly=get_plotlyjs(),
        )
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
