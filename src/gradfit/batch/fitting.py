"""`gradfit.fit_many`: from a table of curves and a model to a table of values."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.batch.curves import Curves, tables_of
from gradfit.batch.fits import Fits
from gradfit.batch.job import Job, Role
from gradfit.data.complex import is_complex
from gradfit.data.images import flattened, is_image
from gradfit.data.intake import Reading
from gradfit.data.labels import paired
from gradfit.data.units import unit_of
from gradfit.data.windows import Windows
from gradfit.errors import InputError
from gradfit.models.calling import anchor
from gradfit.models.constraints import Constraints
from gradfit.models.left_side import with_left_side
from gradfit.problem.likelihoods.intake import read_for
from gradfit.problem.spec import FitSpec, ModelLike
from gradfit.problem.stack import StackedProblem
from gradfit.request import reading_for


def fit_many(
    x: Any,
    Y: Any,
    model: ModelLike = "auto",
    start: Mapping[str, Any] | None = None,
    workers: int | None = None,
    *,
    sigma: Any = None,
    trials: Any = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, Any] | None = None,
    ties: Mapping[str, str] | None = None,
    share: Iterable[str] | None = None,
    priors: Mapping[str, tuple[float, float]] | None = None,
    loss: str = "squares",
    relative_sigma: bool = False,
    seed: int = 0,
    range: Any = None,
    exclude: Any = None,
) -> Any:
    """Fit one model to many curves. No starting values are needed.

    Returns `Fits`, whose arrays have the shape `Y.shape[:-1]`. For an xarray `DataArray` it returns a
    `Dataset`, which is lazy if the array is chunked.

    Args:
        x: One row for all curves or one for each, or a mapping of several such variables. With a
            `DataArray`, the name of the dimension or coordinate to fit along.
        Y: The curves, with the points along the last axis, or a list of curves. NaN is a missing point.
            For equations with several responses, a dict of such tables.
        model: As for `fit`. What it leaves open is chosen once, for all curves.
        start: Values to start from, each one number or an array with one for each curve.
        workers: The number of threads; all cores by default. It changes no result.
        sigma: The standard deviation of y: one number, or one for each point, each curve, or both.
        trials: For the binomial loss, where Y counts successes. They are laid out as sigma is.
        bounds: (low, high) by name; None is no limit.
        fixed: Values that are not fitted, each one number or an array with one for each curve.
        ties: Parameters as formulas of others of the same curve.
        share: Parameters that have one value for all curves.
        priors: Earlier measurements, as (mean, standard deviation) by name, for each curve.
        loss: "squares", "poisson", "binomial", "relative", "huber", "soft_l1" or "cauchy".
        relative_sigma: Take sigma as relative weights, and the size of the noise from the residuals.
        seed: Decides every random choice.
        range, exclude: The windows of x to fit and to leave out, as for `fit`.
    """
    shared = (share,) if isinstance(share, str) else tuple(share or ())
    model, reading = reading_for(model, Windows.of(range, exclude))
    per_curve: dict[Role, Any] = {}
    start, fixed = (
        _numbers_of(option, given, Y, per_curve) for option, given in (("start", start), ("fixed", fixed))
    )
    constraints = Constraints.checked(start, bounds, fixed, ties, priors=priors)
    job = Job(FitSpec.checked(model, constraints, loss, relative_sigma, seed), per_curve, shared, workers)
    if (reading.has_spot or (x is None and not hasattr(Y, "dims"))) and is_image(x, Y, axes=3):
        x, Y, sigma, trials = flattened(x, Y, sigma, trials)
    return read_for(job.spec.loss, sigma, trials, partial(_fit_any, job, reading, x, Y))


def _fit_any(job: Job, reading: Reading, x: Any, Y: Any, sigma: Any) -> Any:
    if "xarray" in sys.modules and isinstance(Y, sys.modules["xarray"].DataArray) and not is_complex(Y):
        from gradfit.batch.labelled import fit_labelled

        return fit_labelled(x, Y, sigma, job, reading)
    if hasattr(sigma, "iloc") and hasattr(Y, "iloc") and sigma.ndim < Y.ndim and _is_for_curves(sigma, Y):
        sigma = paired(sigma, Y, ("sigma", "Y"), axis=0).to_numpy()[:, None]
    return fit_tables(job, reading, x, Y, sigma)[0]


def _numbers_of(option: str, given: Any, y: Any, arrays: dict[Role, Any]) -> Any:
    """The option's single numbers, left for `Constraints` to check. The rest go into `arrays`."""
    if not hasattr(given, "items"):
        return given
    for name, own in given.items():
        if unit_of(own) and not hasattr(own, "dims"):
            raise InputError(f"The {option} for {name} has a unit. Give numbers, in the data's units.")
        paired(own, y, (f"{option} for {name}", "Y"), axis=0)
        if np.ndim(own):
            arrays[option, str(name)] = own
    return {name: own for name, own in given.items() if (option, str(name)) not in arrays}


def _is_for_curves(series: Any, frame: Any) -> bool:
    """By its length or, where the frame is square, by its labels."""
    if len(frame) != frame.shape[1]:
        return len(series) == len(frame)
    return series.index.isin(frame.index).all() and not series.index.isin(frame.columns).all()


def fit_tables(job: Job, reading: Reading, x: Any, y: Any, sigma: Any) -> tuple[Fits, Curves, StackedProblem]:
    if is_complex(y):
        from gradfit.batch.complex import fit_complex

        return fit_complex(job, reading, x, y, sigma)
    if reading.has_equations and isinstance(y, Mapping):
        from gradfit.batch.responses import fit_responses

        return fit_responses(job, reading, x, y, sigma)
    left_side = reading.left_side.text if reading.left_side else ""
    job.spec.check_left_side(left_side)
    columns = tables_of(x, y, sigma, reading, job.spec.model)
    curves, problem, notes = job.prepare(columns.x, columns.y, columns.sigma)
    curves.clocks = {name: clock for name, clock in columns.clocks.items() if name in curves.x}
    fits = job.fit_readings(curves, problem, (*columns.notes, *notes))
    model = problem.curve.model
    if (
        not problem.evaluator.is_pointwise
        and fits.converged.any()
        and all(table.ndim == 1 for table in curves.x.values())
    ):
        grid, row = np.array(list(curves.x.values()), float), fits.converged.argmax()
        values = np.array([np.ravel(fits.values[name])[row] for name in model.parameters])
        anchor(model, grid[:, np.isfinite(grid).all(axis=0)], values)
    return replace(fits, model=with_left_side(left_side, fits.model)), curves, problem
