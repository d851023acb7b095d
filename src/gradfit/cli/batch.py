"""`gradfit batch`: from files of many curves to one table."""

from pathlib import Path
from typing import Annotated

import typer

from gradfit.cli import assays, options
from gradfit.cli.options import DATA, MODEL, OUTPUT, Texts, option
from gradfit.cli.outputs import check_outputs, emit, tell
from gradfit.errors import unknown
from gradfit.report.style import picture_format

PLOT_KINDS = ("auto", "curves", "parameters")

Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Wide or long tables, or a file for each curve.")
]
Group = Annotated[
    Texts, option("--group", "COL", DATA, "A column that tells the curves of a long file apart.")
]
YColumns = Annotated[
    Texts, option("--y", "COL", DATA, "A column, a range FIRST:LAST or a pattern such as 'A*'.")
]
Replicates = Annotated[
    bool, option("--replicates", None, DATA, "Columns with the same header are one curve.")
]
Share = Annotated[Texts, option("--share", "NAME", MODEL, "A parameter with one value for all curves.")]
Relative = Annotated[bool, option("--relative-sigma", None, MODEL, "Take sigma as weights of unknown scale.")]
Workers = Annotated[
    int | None, option("--workers", "N", MODEL, "The number of threads; all cores by default.")
]
Out = Annotated[
    Path | None, option("--out -o", "FILE", OUTPUT, "A .csv, .tsv or .parquet; else CSV is printed.")
]
Intervals = Annotated[bool, option("--intervals", None, OUTPUT, "Add the ends of each 95 % interval.")]
Plot = Annotated[Path | None, option("--plot", "FILE", OUTPUT, "An overview, as .png, .svg or .pdf.")]
PlotKind = Annotated[
    str, option("--plot-kind", "KIND", OUTPUT, "curves (a panel each) or parameters (maps).")
]


def batch(
    files: Files,
    model: options.ModelText = "auto",
    start: options.Start = None,
    bound: options.Bound = None,
    fix: options.Fix = None,
    tie: options.Tie = None,
    share: Share = None,
    prior: options.Prior = None,
    loss: options.LossName = "squares",
    relative_sigma: Relative = False,
    seed: options.Seed = 0,
    workers: Workers = None,
    group: Group = None,
    replicates: Replicates = False,
    x: options.XColumns = None,
    y: YColumns = None,
    polar: options.Polar = None,
    sigma: options.SigmaColumn = None,
    trials: assays.Trials = None,
    ranges: options.Ranges = None,
    excluded: options.Excluded = None,
    where: options.Where = None,
    out: Out = None,
    intervals: Intervals = False,
    plot: Plot = None,
    plot_kind: PlotKind = "auto",
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    dayfirst: options.DayFirst = None,
    table: options.TableNumber = None,
    layout: options.Layout = None,
    missing: options.Missing = None,
) -> None:
    """Fit one model to many curves, and write a row for each."""
    check_outputs({"--out": out, "--plot": plot}, files)
    if plot:
        picture_format(plot)
    if plot_kind not in PLOT_KINDS:
        raise unknown("kind of plot", plot_kind, PLOT_KINDS)
    constraints = options.constraints(start, bound, fix, tie, prior)

    from gradfit.batch.fitting import fit_tables
    from gradfit.batch.job import Job
    from gradfit.cli.batching import sheet as batch_sheet
    from gradfit.cli.batching.columns import Wanted
    from gradfit.cli.batching.files import gather
    from gradfit.cli.instruments import check_polar
    from gradfit.cli.roles import variables_in
    from gradfit.models.left_side import sides_of
    from gradfit.models.system import defined_in
    from gradfit.problem.likelihoods.intake import read_for
    from gradfit.problem.spec import FitSpec
    from gradfit.request import reading_for

    kind = batch_sheet.table_format(out)
    shared = tuple(options.names(share))
    right, reading = reading_for(model)
    check_polar(polar, reading)
    job = Job(FitSpec.checked(right, constraints, loss, relative_sigma, seed), {}, shared, workers)
    wanted = Wanted(
        variables_in(model),
        group or [],
        x or [],
        y or [],
        read_for(job.spec.loss, sigma, trials, lambda key: key),
        ranges or [],
        excluded or [],
        where or [],
        replicates,
        "" if reading.has_equations else sides_of(model).response,
        reading.irfs,
        reading.is_complex,
        polar,
        list(defined_in(model)) if reading.has_equations else [],
    )
    found = gather(files, options.reading(sheet, decimal, dayfirst, table, layout, missing), wanted)
    for note in found.notes:
        tell(assays.naming(note, trials))
    fits, curves, problem = fit_tables(job, reading, *found.arrays())
    if reading.left_side:
        found.axis_labels = found.axis_labels[0], reading.left_side.text
    warnings = batch_sheet.warnings_for(fits, found)
    rows = batch_sheet.results(fits, found, warnings, intervals)
    if out:
        batch_sheet.write(rows, out, kind)
    else:
        emit(batch_sheet.as_text(rows))
    tell(batch_sheet.summary(fits, found, warnings))
    if plot:
        from gradfit.cli.batching.picture import overview
        from gradfit.report.figures import save_figure

        save_figure(overview(fits, found, warnings, curves, problem, plot_kind), plot)
    raise typer.Exit(0 if fits.converged.all() else 1)
