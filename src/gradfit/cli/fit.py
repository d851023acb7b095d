"""`gradfit fit`: from a file to a report."""

from typing import Annotated, Any

import typer

from gradfit.cli import assays, descent, exports, options, stated
from gradfit.cli.options import DATA, Texts, option
from gradfit.cli.outputs import emit, tell
from gradfit.cli.specification import Specification
from gradfit.errors import InputError

ERRORS = "Errors"

File = Annotated[
    str, typer.Argument(metavar="FILE", help="Text, .xlsx, Parquet or .npy; - is standard input.")
]
Sigma = Annotated[
    str | None,
    option("--sigma", "COL", DATA, "The standard deviation of each y, or one for all, as 0.5 or 2.0."),
]
Omit = Annotated[Texts, option("--omit", "COL=ROWS", DATA, "Leave out single points, as in y=3,8-12.")]
Test = Annotated[float, option("--test", "FRACTION", DATA, "Hold out this share of the points, such as 0.2.")]

Relative = Annotated[
    bool, option("--relative-sigma", None, ERRORS, "Take sigma as weights of unknown scale.")
]
Derive = Annotated[Texts, option("--derive", "NAME=FORMULA", ERRORS, "A formula of the parameters.")]
NetArea = Annotated[
    Texts, option("--net-area", "LO:HI", ERRORS, "The area of the data above the background.")
]
Profile = Annotated[bool, option("--profile", None, ERRORS, "Add profile-likelihood intervals.")]
Refits = Annotated[int | None, option("--bootstrap", "N", ERRORS, "Add intervals from N refits.", min=1)]
Folds = Annotated[int | None, option("--cross-validate", "FOLDS", ERRORS, "Add the k-fold RMSE.", min=2)]


def fit(
    context: typer.Context,
    file: File,
    model: options.ModelText = "auto",
    start: options.Start = None,
    bound: options.Bound = None,
    fix: options.Fix = None,
    tie: options.Tie = None,
    share: options.Share = None,
    prior: options.Prior = None,
    loss: options.LossName = "squares",
    solver: descent.Solver = "lm",
    seed: options.Seed = 0,
    x: options.XColumns = None,
    y: options.YColumns = None,
    group: options.GroupColumn = None,
    sigma: Sigma = None,
    sigma_x: stated.SigmaX = None,
    covariance: stated.Covariance = None,
    trials: assays.Trials = None,
    polar: options.Polar = None,
    ranges: options.Ranges = None,
    excluded: options.Excluded = None,
    where: options.Where = None,
    omit: Omit = None,
    test: Test = 0.0,
    json: options.Json = False,
    save: exports.Save = None,
    out_parameters: exports.Parameters = None,
    out_peaks: exports.Peaks = None,
    out_components: exports.Components = None,
    plot: exports.Plot = None,
    report: exports.Report = None,
    plot_range: exports.PlotRange = None,
    band: exports.Band = None,
    log_x: exports.LogX = None,
    log_y: exports.LogY = None,
    title: exports.Title = None,
    x_label: exports.XLabel = None,
    y_label: exports.YLabel = None,
    relative_sigma: Relative = False,
    derive: Derive = None,
    net_area: NetArea = None,
    profile: Profile = False,
    bootstrap: Refits = None,
    folds: Folds = None,
    differs: assays.Differs = None,
    ec: assays.Levels = None,
    calibration: assays.Calibration = False,
    rate: descent.Rate = None,
    epochs: descent.Epochs = None,
    batch_size: descent.BatchSize = None,
    momentum: descent.Momentum = None,
    schedule: descent.Schedule = None,
    no_shuffle: descent.NoShuffle = False,
    target: descent.Target = None,
    log_every: descent.LogEvery = None,
    history: descent.History = None,
    loss_plot: descent.LossPlot = None,
    animate: descent.Animation = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    dayfirst: options.DayFirst = None,
    table: options.TableNumber = None,
    layout: options.Layout = None,
    missing: options.Missing = None,
) -> None:
    """Fit a model to the points in a file."""
    if context.args:
        raise InputError(
            f"fit takes one FILE, but was also given {' '.join(context.args)!r:.80}. "
            'Put a model in quotes after --model, as in --model "a*x + b". For several files, use batch.'
        )
    ends = None if plot_range is None else options.ends("--plot-range", plot_range)
    view: dict[str, Any] = {"range": ends, "band": band, "log_x": log_x, "log_y": log_y}
    view |= {"title": title, "x_label": x_label, "y_label": y_label}
    files = exports.Exports(
        view, plot, loss_plot, report, save, out_parameters, out_peaks, out_components, history, animate
    )
    files.check(file, *filter(None, [covariance]))
    _check_formulas(derive)
    spec = Specification.among(locals() | {"range": ranges, "exclude": excluded})
    spec.constraints()  # A slip in them is found before a large file is read.
    steps = {"epochs": epochs, "batch_size": batch_size, "momentum": momentum, "schedule": schedule}
    method = descent.solver_of(solver, rate, no_shuffle, log_every, target=target, **steps)
    data = spec.dataset(options.read_table(file, spec.reading()), covariance)
    areas = options.stretches("--net-area", net_area, data)
    if plot or report:
        from gradfit.report.view import View

        View.checked(**view).check_bands(data)
    result = spec.fit(data, seed, method, test)
    if log_every:
        descent.finish_log(result, log_every)
    result = result.including(
        derive=derive or (),
        profile=profile,
        bootstrap=bootstrap or 0,
        folds=folds or 0,
        seed=seed,
        net_area=areas,
        ec=[options.number("--ec", text) for text in options.names(ec)],
        calibration=calibration,
    )
    result = (
        assays.with_differences(result, data, spec.request(seed, method, test), differs)
        if differs
        else result
    )
    emit(result.to_json() if json else str(result))
    files.write(result)
    if not result.converged:
        tell("gradfit: The fit did not converge. Its warnings say why.")
        raise typer.Exit(1)


def _check_formulas(derive: Texts) -> None:
    """A slip of the pen should not be found only after a long search."""
    from gradfit.models.parser import parse_formula
    from gradfit.report.extras import named_formulas

    for formula in named_formulas(derive or ()).values():
        parse_formula(formula, ())
