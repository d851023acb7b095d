"""The table that `gradfit batch` writes, and what it says about it."""

import io
import re
from pathlib import Path

import numpy as np
import polars as pl

from gradfit.batch.fits import Fits, unused
from gradfit.cli.batching.columns import Gathered
from gradfit.errors import InputError, printable
from gradfit.io.output import replacing

FORMATS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".parquet": None, ".pq": None}
MOST_LISTED = 10
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def table_format(path: Path | None) -> str | None:
    """The separator, or None for Parquet."""
    suffix = path.suffix.lower() if path else ""
    if suffix not in FORMATS:
        raise InputError(f"Cannot tell what kind of table {path} is. End its name in .csv, .tsv or .parquet.")
    return FORMATS[suffix]


def warnings_for(fits: Fits, found: Gathered) -> list[str]:
    """For each curve, why its numbers cannot be taken as they are. Empty where they can."""
    texts = [curve.fault for curve in found.curves]
    kinds = {"undetermined": fits.undetermined, "on a bound": fits.on_bound}
    flagged = np.any([flags for kind in kinds.values() for flags in kind.values()], axis=0)
    for row in np.flatnonzero(flagged | ~fits.converged):
        parts = [] if fits.converged[row] else [str(fits.status[row])]
        for label, kind in kinds.items():
            if names := [name for name, flags in kind.items() if flags[row]]:
                parts.append(f"{label}: {', '.join(names)}")
        texts[row] = texts[row] or "; ".join(parts)
    return texts


def results(fits: Fits, found: Gathered, warnings: list[str], intervals: bool) -> pl.DataFrame:
    columns = fits.columns(intervals=intervals)
    status = list(columns)[-1]
    columns[status] = np.where([bool(curve.fault) for curve in found.curves], "unreadable", columns[status])
    columns[unused("warnings", columns)] = np.array(warnings)
    labels: dict[str, list[str]] = {}
    for name, texts in found.labels.items():
        labels[unused(name, labels | columns)] = texts
    # A file's name may hold bytes that are no text.
    text = {
        k: [printable(t) for t in v]
        for k, v in (labels | columns).items()
        if k in labels or columns[k].dtype.kind == "U"
    }
    return pl.DataFrame(labels | columns | text).fill_nan(None)


def _inert(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def as_text(rows: pl.DataFrame, separator: str = ",") -> str:
    texts = [name for name, kind in rows.schema.items() if kind == pl.String]
    safe = rows.with_columns(pl.Series(n, [_inert(t) or None for t in rows[n]], pl.String) for n in texts)
    header = pl.DataFrame([[_inert(printable(name)) for name in rows.columns]], orient="row")
    parts = (part.write_csv(separator=separator, include_header=False) for part in (header, safe))
    return "".join(parts).removesuffix("\n")


def write(rows: pl.DataFrame, path: Path, separator: str | None) -> None:
    content = io.BytesIO()  # Polars would report a full disk as an error of its own.
    if separator is None:
        rows.write_parquet(content)
    else:
        content.write(f"{as_text(rows, separator)}\n".encode())
    with replacing(path) as draft:
        draft.write_bytes(content.getvalue())


def summary(fits: Fits, found: Gathered, warnings: list[str]) -> str:
    flagged = [(curve, text) for curve, text in zip(found.curves, warnings, strict=True) if text]
    lines = [text if c.fault else f"{c.name}: {text}" for c, text in flagged[:MOST_LISTED]]
    if len(flagged) > MOST_LISTED:
        lines.append(f"{len(flagged) - MOST_LISTED:,} more curves have a warning in the table.")
    return "\n".join([fits.describe(unreadable=sum(bool(c.fault) for c in found.curves)), *lines])
