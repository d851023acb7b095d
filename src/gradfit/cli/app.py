"""The commands, and how their failures become messages and an exit status."""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from gradfit.cli.assays import compare
from gradfit.cli.batch import batch
from gradfit.cli.fit import fit
from gradfit.cli.invert import invert
from gradfit.cli.models import models
from gradfit.cli.open import open_page
from gradfit.cli.outputs import emit, tell
from gradfit.cli.predict import predict
from gradfit.cli.show import show
from gradfit.errors import InputError

BAD_INPUT = 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(context_settings={"allow_extra_args": True})(fit)  # It explains them itself.
app.command("open")(open_page)
for command in (batch, predict, invert, compare, show, models):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        emit(f"gradfit {version('gradfit')}")
        raise typer.Exit


@app.callback()
def _gradfit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fit curves to measured data: no starting guesses, errors you can trust.

    Start with: gradfit fit FILE --plot fit.png

    The exit status is 0 for a fit, 1 if it did not converge and 2 for bad input.
    """


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"gradfit: {message}")


def run(arguments: Sequence[str]) -> int:
    """Carry out a command, and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("ignore", DeprecationWarning)  # They concern the libraries' authors.
            app(list(arguments), prog_name="gradfit")
    except SystemExit as stop:
        return int(stop.code or 0)
    except InputError as error:
        tell(f"gradfit: {error}")
    except MemoryError:
        tell(
            "gradfit: There is not enough memory. Keep fewer points with --range, or choose a smaller model."
        )
    return BAD_INPUT
