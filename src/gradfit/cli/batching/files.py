"""The curves in several files, of which some may be unusable."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from gradfit.batch.fits import unused
from gradfit.cli.batching.columns import FileCurve, Gathered, Wanted, curves_in
from gradfit.errors import InputError
from gradfit.io import Table
from gradfit.progress import progress


def gather(files: Sequence[str], read: Callable[[str], Table], wanted: Wanted) -> Gathered:
    """Of several files, one that cannot be used becomes a curve with a fault."""
    each: list[Gathered | InputError] = []
    with progress("Reading", len(files)) as report:
        for done, file in enumerate(files):
            report(done)
            try:
                each.append(curves_in(read(file), wanted))
            except InputError as error:
                each.append(error)
    good = [found for found in each if isinstance(found, Gathered)]
    if not good:
        raise InputError(f"{each[0]}{' None of the other files can be used either.' * (len(files) > 1)}")
    if len(files) == 1:
        return good[0]
    [(usual, _)] = Counter(map(_roles, good)).most_common(1)
    example = next(found for found in good if _roles(found) == usual)
    curves, one_each = [], all(len(found.curves) == 1 for found in good) and not wanted.group
    for file, found in zip(files, each, strict=True):
        if isinstance(found, Gathered) and _roles(found) == usual:
            name = unused("file", found.curves[0].labels)
            curves += [c._replace(labels={name: file} | ({} if one_each else c.labels)) for c in found.curves]
        else:
            fault = (
                f"{file}: it has {_roles(found)}, but the others have {usual}."
                if isinstance(found, Gathered)
                else str(found)
            )
            curves.append(
                FileCurve({unused("file", example.curves[0].labels): file}, {}, np.empty(0), fault=fault)
            )
    return Gathered(
        curves, [*example.notes, "The other files were read by the same rules."], example.axis_labels
    )


def _roles(found: Gathered) -> str:
    curve, kinds = found.curves[0], {"f": "", "m": " as times", "M": " as dates"}
    variables = (name + kinds[values.dtype.kind] for name, values in curve.x.items())
    return ", ".join([*variables, "y", *([] if curve.sigma is None else ["sigma"])])
