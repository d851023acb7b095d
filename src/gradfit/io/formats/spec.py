"""SPEC: scans that begin with #S and name their columns after #L, motor first and detector last."""

import re
from functools import partial
from itertools import pairwise

import numpy as np

from gradfit.errors import InputError
from gradfit.io.candidates import Candidate
from gradfit.io.cells import to_floats
from gradfit.io.formats.common import numbers
from gradfit.io.frame import Column, misfits
from gradfit.io.table import Table

KIND = "SPEC"
SIGNATURE = re.compile(
    r"#(?<=\n#)(?:S +\d+\b[^\n]*+\n(?:#[^S\n][^\n]*+\n|\n){0,500}?(?:#L |@A)|F [^\n]*+\n#E \d+\n)"
)

Rows = dict[int, list[str]]  # by line


def tables(lines: list[str]) -> list[Candidate]:
    """A scan with no points keeps its place, so that the tables are numbered as the scans are."""
    starts = [row for row, line in enumerate(lines) if line.startswith("#S ")]
    if not starts:
        raise InputError(f"this {KIND} file holds no scan.")
    found = []
    for start, stop in pairwise([*starts, len(lines)]):
        names, rows, spectra = _parts(lines, start, stop)
        load = partial(_spectra, spectra) if spectra and not rows else partial(_scan, names, rows)
        found.append(Candidate(" ".join(lines[start].split())[:50], load, bool(rows or spectra)))
    return found


def _parts(lines: list[str], start: int, stop: int) -> tuple[str, Rows, dict[int, list[str]]]:
    """A scan's line of names, its rows, and the lines of each spectrum of a multichannel analyser."""
    names, rows, spectra = "", {}, {}
    spectrum: list[str] = []
    for number, line in enumerate(map(str.strip, lines[start:stop]), start=start + 1):
        if line.startswith("@"):
            spectra[number] = spectrum = [line]
        elif spectrum and spectrum[-1].endswith("\\"):
            spectrum.append(line)
        elif line.startswith("#L"):
            names = line[2:].strip()
        elif line and not line.startswith("#"):
            rows[number] = line.split()
    return names, rows, spectra


def _scan(header: str, rows: Rows) -> Table:
    if not rows:
        raise InputError(f"this {KIND} scan has no points. Choose another with --table N.")
    widths = [len(row) for row in rows.values()]
    # Two spaces part the names, since one may be inside a name. Not every program keeps to that.
    splits = (re.split(r"\s{2,}|\t", header), header.split(), [""] * max(widths))
    names = next(names for names in splits if len(names) in widths)
    whole = {line: row for line, row in rows.items() if len(row) == len(names)}
    cells = zip(*whole.values(), strict=True)
    columns = [Column(to_floats(own), name) for name, own in zip(names, cells, strict=True)]
    broken = [line for line in rows if line not in whole]
    notes = [f"The file is {KIND}."] + [f"{misfits(broken)}."] * bool(broken)
    return Table(columns, list(whole), notes, response=len(columns), broken=len(broken))


def _spectra(spectra: dict[int, list[str]]) -> Table:
    words = {line: " ".join(own).replace("\\", " ").split()[1:] for line, own in spectra.items()}
    counts = [numbers(KIND, own, f"the spectrum on line {line}") for line, own in words.items()]
    if len(set(map(len, counts))) > 1 or not counts[0]:
        raise InputError(f"the spectra of this {KIND} scan are empty or differ in length.")
    columns = [Column(np.arange(len(counts[0]), dtype=float), "channel")]
    columns += [Column(np.array(own), f"counts {index}") for index, own in enumerate(counts, start=1)]
    return Table(columns, [min(spectra)] * len(counts[0]), [f"The file is {KIND}; channels count from 0."])
