"""The options that choose and watch a solver."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from gradfit.cli.options import MODEL, Texts, number, numbers, option
from gradfit.cli.outputs import tell
from gradfit.errors import InputError, unknown

if TYPE_CHECKING:
    from gradfit.result import Result
    from gradfit.solvers.descent import Descent

DESCENT = "Gradient descent"
_SCHEDULES = "constant, inverse, inverse_sqrt, exponential, step, linear or cosine."

Solver = Annotated[
    str, option("--solver", "NAME", MODEL, "lm, local, or the descents gd, sgd, minibatch, adam.")
]
Rate = Annotated[Texts, option("--rate", "RATE", DESCENT, "A number, or NAME=RATE for each parameter.")]
Epochs = Annotated[int | None, option("--epochs", "N", DESCENT, "Passes over the points.")]
BatchSize = Annotated[int | None, option("--batch-size", "N", DESCENT, "Points a step.")]
Momentum = Annotated[float | None, option("--momentum", "SHARE", DESCENT, "From 0 to below 1.")]
Schedule = Annotated[str | None, option("--schedule", "NAME", DESCENT, _SCHEDULES)]
NoShuffle = Annotated[bool, option("--no-shuffle", None, DESCENT, "Take the points in the file's order.")]
Target = Annotated[float | None, option("--target", "LOSS", DESCENT, "Stop at this mean loss.")]
LogEvery = Annotated[int | None, option("--log-every", "N", DESCENT, "Print every Nth epoch's loss.", min=1)]
History = Annotated[Path | None, option("--history", "FILE", DESCENT, "Write each epoch's values as CSV.")]
LossPlot = Annotated[Path | None, option("--loss-plot", "FILE", DESCENT, "Plot the loss against the epoch.")]
Animation = Annotated[Path | None, option("--animate", "FILE", DESCENT, "A GIF of the curve settling.")]


def solver_of(
    name: str, rate: Texts, no_shuffle: bool, log_every: int | None, **settings: Any
) -> Descent | str:
    """`settings` are those that `Descent` takes as they are."""
    given = {"rate": _rate(rate), "no_shuffle": no_shuffle or None, **settings}
    flags = [f"--{key.replace('_', '-')}" for key, value in given.items() if value is not None]
    if name in ("lm", "local"):
        if flags:
            raise InputError(f"{flags[0]} is for gradient descent. Add --solver gd, sgd, minibatch or adam.")
        return name
    from gradfit.solvers.descent import METHODS, Descent

    if name not in METHODS:
        raise unknown("solver", name, ["lm", "local", *METHODS])
    log = (lambda step: _log("epoch", step.epoch, step.loss, log_every)) if log_every else None
    return Descent(name, rate=given["rate"], shuffle=not no_shuffle, callback=log, **settings)


def _rate(texts: Texts) -> float | dict[str, float] | None:
    if not texts or all("=" in text for text in texts):
        return numbers("--rate", texts) or None
    if len(texts) > 1:
        raise InputError(
            "--rate takes one number, or NAME=RATE for each parameter, as in --rate a=0.1,b=0.5."
        )
    return number("--rate", texts[0])


def _log(unit: str, count: int, loss: float, every: int) -> None:
    if count == 1 or count % every == 0:
        tell(f"{unit} {count:>6}   loss {loss:.9g}")


def finish_log(result: Result, every: int) -> None:
    """Levenberg-Marquardt is too quick to watch, so its log comes afterwards. Any log ends with the end."""
    from gradfit.report.record import step_name

    unit, last = step_name(result), len(result.history)
    for count, loss in enumerate(result.history if unit == "iteration" else (), 1):
        _log(unit, count, loss, every)
    if last > 1 and last % every:
        _log(unit, last, result.history[-1], last)
