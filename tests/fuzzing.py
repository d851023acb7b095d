"""Generated files and formulas, to which the reader and the model parser may answer only with InputError.

`python tests/fuzzing.py SECONDS [FIRST_SEED]` runs them for that long, and prints each failure's seed.
"""

import io
import random
import resource
import shlex
import sys
import time
import traceback
import warnings
from contextlib import contextmanager, nullcontext, suppress
from unittest.mock import patch

import numpy as np
import polars  # noqa: F401 (so that no input is charged with the time of this import)

from gradfit.cli.batching.columns import Wanted, curves_in
from gradfit.errors import InputError
from gradfit.io import read, select
from gradfit.io.account import account
from gradfit.io.options import LAYOUTS, Options
from gradfit.models.language import KEYWORDS, parse_model
from gradfit.models.left_side import sides_of

MOST_SECONDS = 2  # of CPU time, for an input of up to 100 kB
MOST_MEMORY = 1 << 30

CELLS = shlex.split(r"""
    0 -0 1 -999 -99.99 9.9e37 1e999 1e-999 1e308 -1e308 inf -inf nan NA - 1,5 1.234 1,234 (3) 3- 1D3 007 1_0
    12:30 99:59:59 1.02:00:00 2024-01-01 01/02/2024 Jan-2019 Jan-19 2019Q9 31.02.2024 0000-00-00 5mV 3% ٣ ²
    x y X1 Y1 Time index Cycle sigma Sample [s] (nm) K A1 A2 '"' '""' '#' % ! ; , | '\' µ 1.0-2.0 '' '' *****
    'Time (s)' '2 days 01:00:00' '# missing = -1' '1 234,5' 'Scan 2' １２
""")
CELLS += ["\0", "\r", "9" * 30, "9" * 400]
FORMATS = [
    "##TITLE=a\n##JCAMP-DX=4.24\n##XUNITS=1/CM\n##XFACTOR=1\n##YFACTOR=0.5\n##FIRSTX=1\n##LASTX=8\n##NPOINTS=8\n"
    "##XYDATA=(X++(Y..Y))\n1A0KU\n4A6j%Tj\n8A4\n##END=\n",
    "##TITLE=a\n##JCAMP-DX=5\n##NPOINTS=3\n##PEAK TABLE=(XY..XY)\n1,2; 3,4\n5,?\n##END=\n",
    "##TITLE=a\n##JCAMP-DX=5\n##NTUPLES=NMR\n##VAR_NAME=TIME,RE,IM\n##SYMBOL=X,R,I\n##VAR_DIM=3,3,3\n"
    "##UNITS=S,V,V\n##FIRST=0,1,1\n##LAST=2,3,3\n##FACTOR=1,2,2\n##PAGE=N=1\n"
    "##DATA TABLE=(X++(R..R)),XYDATA\n"
    "0 1 2 3\n##PAGE=N=2\n##DATA TABLE=(X++(I..I)),XYDATA\n0+1-2+3\n##END NTUPLES=NMR\n##END=\n",
    "! a\n# GHz S MA R 50\n1 .5 10 .4 20 .4 20 .5 30\n2 .6 10 .4 20 .4 20 .5 30\n1 2 .5 40 .2\n",
    "[Version] 2.0\n# MHz Z RI\n[Number of Ports] 2\n[Matrix Format] Lower\n"
    "[Network Data]\n1 1 2 3 4\n5 6\n[End]\n",
    "Title\nBANK 1 4 1 CONST 1000 5 0 0 STD\n     498 2   502     508     497\n",
    "Title\nBANK 1 2 1 CONST 1000 5 0 0 ESD\n    498.     22.    502.     23.\n"
    "BANK 2 1 1 SLOG 1 2 .1 0 FXYE\n1 2 3\n",
    "#F a\n\n#S 1 ascan th 1 2\n#N 2\n#L th  I\n1 2\n@A 1 2\\\n3 4\n2 3\n\n#S 2 a\n#L a b  c\n1 2\n3 4\n",
]
WORDS = shlex.split(r"""
    + + - - * * / ** ^ ( ( ) ) , = == < > [ ] . ! | ; : "'" '"' '\' x x x y a b t x1 pi e
    0 1 2 2.5 1e999 1e-999 99999999999999999999 1e 0x1 ² √ π − × ٣
    exp( log( sqrt( sin( abs( max( where( erf( gamma( np. lambda if else
""")
WORDS += ["\0", "\n", *sorted(KEYWORDS)]


def some_table(rng):
    separator, width = (
        rng.choice([",", ";", "\t", " ", "  ", "|", ""]),
        rng.choice([1, 2, 2, 3, 4, 6, 10, 30]),
    )
    form = rng.choice(["{:g}", "{:.0f}", "{:.3f}", "{:9.4f}", "{:12.4E}"])
    scale, odd = 10.0 ** rng.choice([0, 0, 2, -3, 300]), rng.choice([0, 0, 0.02, 0.3])
    kinds = [rng.choice(["count", "ramp", "noise", "noise", rng.choice(CELLS)]) for _ in range(width)]
    height = rng.choice([1, 2, 3, 5, 12, 40, 40, 150])

    def cell(kind, row):
        if rng.random() < odd:
            return rng.choice(CELLS)
        numbers = {"count": row + 1, "ramp": scale * (row % 20) / 2, "noise": scale * rng.gauss(0, 9)}
        return form.format(numbers[kind]) if kind in numbers else kind

    rows = [[rng.choice(CELLS) for _ in kinds] for _ in range(rng.choice([0, 1, 1, 2, 3]))]
    rows += [[cell(kind, row) for kind in kinds] for row in range(height)]
    return "".join(
        separator.join(row) + "\n" for row in (zip(*rows, strict=True) if rng.random() < 0.1 else rows)
    )


def damaged(text, rng, pieces):
    for _ in range(rng.choice([0, 1, 1, 2, 8])):
        start = rng.randrange(len(text) + 1)
        stop = start + rng.choice([0, 1, 1, 4, 60])
        repeated = rng.choice([text[start:stop], rng.choice(pieces)]) * rng.choice([2, 9, 9, 3000])
        text = text[:start] + rng.choice(["", "\n", " ", *rng.sample(pieces, 3), repeated]) + text[stop:]
    return text[:100_000]


def some_file(rng):
    parts = (
        [rng.choice(FORMATS)]
        if rng.random() < 0.3
        else [some_table(rng) for _ in range(rng.choice([1, 1, 2]))]
    )
    text = damaged(rng.choice(["", "\n", "# next\n"]).join(parts), rng, CELLS)
    return text.encode(rng.choice(["utf-8"] * 8 + ["utf-16", "cp1252"]), "replace")


def some_formula(rng, depth=0):
    if rng.random() < 0.15 * (depth + 1):
        return rng.choice(["x", "x", "a", "b", "2", "0", "1e308", rng.choice(WORDS)])
    form = rng.choice(
        ["{}+{}", "{} - {}", "{}*{}", "{}/{}", "{}^{}", "({}) {}", "-exp({})*{}", "max({}, {})"]
    )
    return form.format(some_formula(rng, depth + 1), some_formula(rng, depth + 1))


@contextmanager
def in_bulk():
    """Small files take the path of large ones."""
    limits = {"SMALLEST_IN_BULK": 0, "FEWEST_ROWS_IN_BULK": 0}
    with patch.multiple("gradfit.io.text", **limits), patch("gradfit.io.bulk.END_BYTES", 50):
        yield


def try_file(rng):
    choices = {"decimal": [".", ","], "dayfirst": [True, False], "table": [1, 2], "layout": LAYOUTS}
    options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.15}
    data = some_file(rng)
    with in_bulk() if rng.random() < 0.1 else nullcontext():
        if rng.random() < 0.5:
            account(io.BytesIO(data), Options(**options))
        table = read(io.BytesIO(data), **options)
    repr(table)
    with suppress(InputError):
        curves_in(
            table, Wanted([], [], [], [], None, rng.choice([[], ["1:9"]]), [], [], rng.random() < 0.2, "y")
        )
    points = select(table, y=rng.choice([None, None, 2, 4]))
    assert np.isfinite(points.y).all() and len(points.x["x"]) == len(points.y) > 0


def try_formula(rng):
    text = damaged(rng.choice(["", "", "y = ", "log(y) = "]) + some_formula(rng), rng, WORDS)
    parse_model(sides_of(text).right)


def outcome(attempt, seed):
    """Whether the input of this seed was taken. Any failure but a refusal is raised."""
    taken, began = False, time.process_time()
    with warnings.catch_warnings(), suppress(InputError):
        warnings.simplefilter("error")
        attempt(random.Random(seed))
        taken = True
    assert time.process_time() - began < MOST_SECONDS, "too slow"
    return taken


def main(seconds, seed=0):
    first, failures, end = seed, 0, time.monotonic() + seconds
    while time.monotonic() < end:
        for attempt in (try_file, try_formula):
            try:
                outcome(attempt, seed)
            except Exception as error:
                failures += 1
                place = traceback.extract_tb(error.__traceback__)[-1]
                print(f"{attempt.__name__} {seed}: {error!r:.100} in {place.name}:{place.lineno}", flush=True)
        seed += 1
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    print(
        f"{seed - first:,} seeds, {failures} failures, {time.process_time():.0f} s of CPU, {peak >> 20} MiB"
    )
    return bool(failures or peak > MOST_MEMORY)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
