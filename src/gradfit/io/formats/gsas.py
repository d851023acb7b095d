"""GSAS powder patterns: banks of counts, whose BANK line gives the angles unless each point has its own."""

import re
from functools import partial
from itertools import pairwise

import numpy as np

from gradfit.io.candidates import Candidate
from gradfit.io.formats.common import damaged, numbers
from gradfit.io.frame import Column
from gradfit.io.table import Table

KIND = "GSAS"
SIGNATURE = re.compile(r"BANK(?<=\nBANK)(?:[ \t]+\d+){3}[ \t]+[A-Za-z]{3}")
FIELD = 8  # characters
VALUES_A_POINT = {"STD": 1, "ESD": 2, "FXY": 2, "FXYE": 3}
CENTIDEGREES = 100


def tables(lines: list[str]) -> list[Candidate]:
    starts = [row for row, line in enumerate(lines) if line.startswith(("BANK ", "BANK\t"))]
    return [
        Candidate(" ".join(lines[start].split()[:2]), partial(_bank, lines, start, stop))
        for start, stop in pairwise([*starts, len(lines)])
    ]


def _bank(lines: list[str], start: int, stop: int) -> Table:
    words, place = lines[start].upper().replace(",", " ").split(), f"the BANK line ({start + 1})"
    if len(words) < 7:
        raise damaged(KIND, f"{place} is incomplete")
    binning, form = words[4], words[-1] if words[-1].isalpha() else "STD"
    has_x, is_angle = form.startswith("FXY"), binning.startswith("CONS")
    if form not in VALUES_A_POINT or not (has_x or is_angle):
        raise damaged(
            KIND, f"{place} asks for {binning[:9]} steps in {form[:9]} form, which is not supported"
        )
    count, first, step = numbers(KIND, [words[2], *words[5:7]], place)
    size = VALUES_A_POINT[form]
    values: list[float] = []
    places: list[int] = []
    for number, line in enumerate(lines[start + 1 : stop], start=start + 2):
        if len(values) < size * count and not line.startswith("#"):
            values += (own := numbers(KIND, _fields(line.rstrip(), form), f"line {number}"))
            places += [number] * len(own)
    if not 0 < size * count <= len(values) or count % 1:
        raise damaged(KIND, f"{place} announces {count:,.0f} points, but {len(values) // size:,} follow")
    data = list(np.reshape(values[: size * int(count)], (-1, size)).T)
    with np.errstate(all="ignore"):
        x = data.pop(0) if has_x else first + step * np.arange(count)
    if is_angle:
        axis = Column(x / CENTIDEGREES, "2theta", "°")
    else:
        axis = Column(x, "x") if binning.startswith(("CON", "EDS", "LPSD")) else Column(x, "tof", "µs")
    columns = [axis, *map(Column, data, ["intensity", "esd"])]
    return Table(columns, places[::size], [f"The file is {KIND}, in {form} form."], response=2)


def _fields(line: str, form: str) -> list[str]:
    if form.startswith("FXY"):
        return line.split()
    # In the STD form, two characters of each field count the detectors.
    skipped = 2 if form == "STD" else 0
    fields = [line[start + skipped : start + FIELD] for start in range(0, len(line), FIELD)]
    if len(line) % FIELD or any(" " in field.strip() for field in fields):  # It was written in free format.
        return line.split()
    return [field.strip() or "0" for field in fields]
