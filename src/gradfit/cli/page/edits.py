"""What a gesture does to a specification."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from gradfit.cli import options
from gradfit.cli.page.picture import table_points
from gradfit.cli.specification import Specification
from gradfit.errors import InputError
from gradfit.io import Table
from gradfit.models.constraints import UNBOUNDED
from gradfit.models.language import parse_model
from gradfit.models.model import build_model
from gradfit.models.parser import names_in
from gradfit.report.traces import traces_of
from gradfit.result import Result

CONSTRAINTS = ("fix", "bound", "tie", "share", "prior", "start")
CONTRARY = {"fix": ["tie", "prior"], "tie": ["fix", "bound", "prior"], "share": []}
CONTRARY |= {"bound": ["fix", "tie"], "prior": ["fix", "tie"]}
DATE_STEPS: dict[str, Any] = {"days": (1440, "m"), "hours": (3600, "s"), "seconds": (1000, "ms")}
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(\[[^][]*\])?")


def digits(value: float, error: float) -> str:
    """Enough of them to place the value within a hundredth of this error."""
    count = 3 + math.log10(abs(value) / error) if value and 0 < error < math.inf else 6
    return f"{value:.{min(max(int(count), 4), 15)}g}"


def starts_of(fit: Result) -> list[str]:
    """Rounded, for the sake of the command, except where that would cross a bound."""
    starts = []
    for name, (low, high) in zip(fit.curve.free, fit.solution.problem.bounds.T, strict=True):
        value = float(fit.params[name].value)
        text = digits(value, fit.params[name].stderr)
        starts.append(f"{name}={text if low <= float(text) <= high else value}")
    return starts


def settled(spec: Specification, fit: Result) -> Specification:
    """With the model that is on show. Peaks also go on from where they are, or a search would undo edits."""
    starts = starts_of(fit) if fit.peaks else []
    return replace(spec, model=fit.model, start=starts, solver="local" if starts else "lm")


def _parts(setting: str) -> tuple[str, str]:
    """The name, in which a group's label may hold a "=", and the rest."""
    end = match.end() if (match := _NAME.match(setting)) else 0
    return setting[:end], setting[end:]


def renamed(spec: Specification, rename: Callable[[str], str | None]) -> Specification:
    """What is said about a parameter follows it to its new name, or goes if it has none."""

    def kept(option: str) -> Iterable[str]:
        for name, value in map(_parts, getattr(spec, option) or ()):
            if all(map(rename, [name, *(names_in(value) if option == "tie" else ())])):
                yield f"{rename(name)}{_NAME.sub(lambda word: rename(word[0]) or word[0], value)}"

    changed: dict[str, Any] = {option: list(kept(option)) for option in CONSTRAINTS}
    return replace(spec, **changed)


def with_options(spec: Specification, **changes: Any) -> Specification:
    """Other curves need other starts, and have other groups."""
    if changes.keys() & {"x", "y", "group", "where"}:
        share = None if "group" in changes or len(spec.y or ()) > 1 else spec.share
        spec = renamed(replace(spec, start=None, solver="lm", share=share), lambda n: None if "[" in n else n)
    return replace(spec, **changes)


def with_model(spec: Specification, text: str) -> Specification:
    names: Collection[str] = names_in(text)
    with suppress(InputError):
        if not any(term.is_open for term in parse_model(text)):
            model = build_model(parse_model(text))
            roles = (role for peak in model.peaks for role in peak.names)
            names = {*model.parameters, *model.areas, *roles}
    return renamed(
        replace(spec, model=text, start=None, solver="lm"), lambda n: n if n.split("[")[0] in names else None
    )


def constrained(spec: Specification, fit: Result, name: str, option: str, text: str | None) -> Specification:
    """Fix, bound, tie or share a parameter, or give it a prior. With no text, take that back."""
    spec, changed = settled(spec, fit), dict[str, Any]()
    for own in [option, *(CONTRARY[option] if text else ())]:
        changed[own] = [said for said in getattr(spec, own) or () if _parts(said)[0] != name]
    changed[option] += [] if text is None else [name if option == "share" else f"{name}={text}"]
    known = replace(spec, **changed, start=None).constraints()
    starts = options.numbers("--start", spec.start)
    if starts and name in fit.params:  # It starts where it is, as far as it may, and so does what it shares.
        for own in {name, fit.curve.layout.ties.get(name, name)} & {name, *starts}:
            starts[own] = float(np.clip(fit.params[own].value, *known.bounds.get(name, UNBOUNDED)))
    kept = [f"{own}={value!r}" for own, value in starts.items() if own not in {*known.fixed, *known.ties}]
    return replace(spec, **changed, start=kept)


def with_window(spec: Specification, fit: Result, option: str, ends: list[float]) -> Specification:
    """A range of fitted points replaces the earlier ones. One among other points is added to them."""
    if traces_of(fit.data) is None:
        raise InputError("With several variables the plot has no x, so a range cannot be chosen in it.")
    low, high = sorted(ends)
    clock, kept = fit.data.clocks.get(fit.data.variables[0]), getattr(spec, option) or []
    texts = [digits(end, (high - low) / 10) for end in (low, high)]
    if clock and clock.origin:
        unit = np.timedelta64(*DATE_STEPS[clock.unit])
        texts = [str(np.datetime64(clock.origin) + end * unit) for end in (low, high)]
    if option == "range" and ((fit.train.x[0] >= low) & (fit.train.x[0] <= high)).any():
        kept = []
    return replace(spec, **{option: [*kept, ":".join(texts)]})  # type: ignore[arg-type]


def omitting(key: str, rows: Iterable[int]) -> list[str]:
    runs = [[row + 1 for _, row in run] for _, run in groupby(enumerate(sorted(rows)), lambda p: p[1] - p[0])]
    texts = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return [f"{key}={','.join(texts)}"] if texts else []


def toggled(spec: Specification, fit: Result, table: Table, x: float, y: float, out: bool) -> Specification:
    """Leave out the point that is drawn here, or take it back if it is `out`."""
    omitted, nearest = spec.omitted(table), []
    for points in table_points(spec, table, fit.data):
        distance = np.abs(points.y - y) / (np.nanmax(np.abs(points.y)) or 1)
        if traces_of(fit.data):
            distance += np.abs(points.x - x) / (np.nanmax(np.abs(points.x)) or 1)
        distance[np.isnan(distance) | (points.is_used == out)] = np.inf
        nearest.append((distance.min(), points.column, int(distance.argmin())))
    _, column, row = min(nearest)
    if out and row not in omitted.get(column, ()):
        raise InputError("That point lies outside the ranges that are fitted. Change those to take it in.")
    omitted[column] = omitted.get(column, set()) ^ {row}
    texts = [text for number, rows in omitted.items() for text in omitting(table.keys()[number - 1], rows)]
    return replace(settled(spec, fit) if fit.peaks else spec, omit=texts)
