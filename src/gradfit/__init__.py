"""Fit curves to measured data: no starting guesses, errors you can trust."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gradfit import forks  # noqa: F401  (It must be watching before any fork.)
from gradfit.errors import InputError

if TYPE_CHECKING:
    from gradfit.assays.comparison import compare
    from gradfit.batch.fits import Fits
    from gradfit.batch.fitting import fit_many
    from gradfit.compat import curve_fit
    from gradfit.fitting import fit
    from gradfit.io import read
    from gradfit.result import Result, load
    from gradfit.solvers.descent import Descent

# Each name is imported when it is first used, so that `gradfit --help` does not wait for Numba.
_HOMES = {
    "Descent": "solvers.descent",
    "compare": "assays.comparison",
    "curve_fit": "compat",
    "fit": "fitting",
    "fit_many": "batch.fitting",
    "Fits": "batch.fits",
    "load": "result",
    "read": "io",
    "Result": "result",
}
__all__ = [
    "Descent",
    "Fits",
    "InputError",
    "Result",
    "compare",
    "curve_fit",
    "fit",
    "fit_many",
    "load",
    "read",
]


def __getattr__(name: str) -> Any:
    if name == "sklearn":  # An extra, and so not among the names that are always there.
        return import_module("gradfit.sklearn")
    if name not in _HOMES:
        raise AttributeError(f"module 'gradfit' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"gradfit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
