"""The curves in several files, of which some may be unusable."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradfit.batch.fits import unused
from gradfit.cli.batching.columns import FileCurve, Gathered, Wanted, curves_in
from gradfit.errors import InputError
from gradfit.io.candidates import choose, main_sheets
from gradfit.io.options import Options
from gradfit.io.reader import tables_of
from gradfit.io.source import naming
from gradfit.progress import progress

MOST_NOTES = 10


class Part(NamedTuple):
    """The curves of one table, or why it has none."""

    file: str
    labels: dict[str, str]  # Its sheet and number, where the file has several tables.
    found: Gathered | InputError


def gather(files: Sequence[str], options: Options, wanted: Wanted) -> Gathered:
    """Of several files or tables, one that cannot be used becomes a curve with a fault."""
    parts: list[Part] = []
    with progress("Reading", len(files)) as report:
        for done, file in enumerate(files):
            report(done)
            try:
                parts += _parts(file, options, wanted)
            except InputError as error:
                parts.append(Part(file, {}, error))
    good = [part.found for part in parts if isinstance(part.found, Gathered)]
    others = "files" if len(files) > 1 else "tables"
    if not good:
        raise InputError(
            f"{parts[0].found}{f' None of the other {others} can be used either.' * (len(parts) > 1)}"
        )
    if len(parts) == 1:
        return good[0]
    [(usual, _)] = Counter(map(_roles, good)).most_common(1)
    example = next(found for found in good if _roles(found) == usual)
    curves, one_each = [], all(len(found.curves) == 1 for found in good) and not wanted.group
    for file, labels, found in parts:
        is_usable = isinstance(found, Gathered) and _roles(found) == usual
        taken = (found if isinstance(found, Gathered) and is_usable else example).curves[0].labels
        labels = {"file": file} | labels if len(files) > 1 else labels
        place = {unused(name, taken): text for name, text in labels.items()}
        if isinstance(found, InputError):
            curves.append(FileCurve(place, {}, np.empty(0), fault=str(found)))
        elif is_usable:
            curves += [c._replace(labels=place | ({} if one_each else c.labels)) for c in found.curves]
        else:
            fault = f"{file}: it has {_roles(found)}, but the others have {usual}."
            curves.append(FileCurve(place, {}, np.empty(0), fault=fault))
    notes = [*example.notes, f"The other {others} were read by the same rules."]
    # What was dropped from the others must not go unmentioned.
    losses = [
        f"{'/'.join([part.file, *part.labels.values()])}: {note}"
        for part in parts
        if isinstance(part.found, Gathered) and part.found is not example
        for note in part.found.notes
        if note.startswith(("Dropped", "Column", "Other rows")) and note not in example.notes
    ]
    notes += losses[:MOST_NOTES] + [f"There are {len(losses) - MOST_NOTES:,} more such notes."] * (
        len(losses) > MOST_NOTES
    )
    return Gathered(curves, notes, example.axis_labels)


def _parts(file: str, options: Options, wanted: Wanted) -> list[Part]:
    """The chosen table, or else every one that is not small beside the others."""
    parts = []
    with tables_of(file, options) as candidates:
        with naming(file):
            chosen = [choose(candidates, options.table)] if options.table else candidates
        for sheet, tables in (sheets := main_sheets(chosen)).items():
            main = [(number, table) for number, table in enumerate(tables, start=1) if table.is_main]
            for number, table in main or [(1, tables[0])]:
                labels = {"sheet": sheet} if len(sheets) > 1 else {}
                labels |= {"table": str(number)} if len(main) > 1 else {}
                try:
                    parts.append(Part(file, labels, curves_in(table.load(), wanted)))
                except InputError as error:
                    parts.append(Part(file, labels, error))
    return parts


def _roles(found: Gathered) -> str:
    curve, kinds = found.curves[0], {"f": "", "m": " as times", "M": " as dates"}
    variables = (name + kinds[values.dtype.kind] for name, values in curve.x.items())
    return ", ".join([*variables, *(curve.y.dtype.names or "y"), *([] if curve.sigma is None else ["sigma"])])
