"""`gradfit open`: the page on which a fit is corrected by pointing."""

from typing import Annotated

import typer


def open_page(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="Data, or a saved fit.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """See the fit on a local page, and correct it by pointing."""
    from gradfit.cli.page.server import serve

    serve(file, port, opens_browser=not no_browser)
