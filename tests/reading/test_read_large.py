"""Large files, whose plain rows Polars parses, must read as they do line by line."""

import io
import os
import random
import subprocess
import sys

import numpy as np
import pytest

from gradfit.errors import InputError
from gradfit.io import bulk, cells, frame, grid, read, text

FORMS = [
    "{0},{0}.5\n",
    "{0};{0},5;\r\n",
    "{0},{0}.5 \r",
    "  {0}     {0}.5 \n",
    '"{0}","{0}.5"\n',
    '{0},{0}.5,"a, b",2024-01-01\n',
    "µ,{0},{0}.5\n",
    "{0};{0},5;a\n",
    "{0} {0}.5 3\n",
    "{0}.25\n",
    "{0},,{0}.5\n",
]
INTRUDERS = ["", "overload", "7,NA", "7,1,2", "7,1.5x", "7;1.234;a", "7 3", "7 NA 3", "NA,NA", "x,y", "7"]
INTRUDERS += ["#µ,7,7.5", "# paused", '7,"open', "7,−1.5", "7,1.5 # checked", "\0\0", "7,inf", "\n\nScan 2"]


def numbered(start, stop, form="{0},{0}.5\n"):
    return "".join(map(form.format, range(start, stop)))


def outcome(data, **options):
    try:
        found = read(io.BytesIO(data), **options)
    except InputError as error:
        return str(error)
    lines = [found.line(row) for row in range(len(found))]
    columns = [(column.doubt, list(map(str, column.values))) for column in found.columns]
    return found.names, found.notes, found.broken, lines, columns


@pytest.fixture
def both_ways(monkeypatch):
    """Gives what is read line by line, what in bulk, and the most lines that were then searched."""
    searched = []
    find_grid = text.find_grid

    def counting(lines, *arguments, **keywords):
        searched.append(len(lines))
        return find_grid(lines, *arguments, **keywords)

    monkeypatch.setattr(text, "find_grid", counting)
    monkeypatch.setattr(bulk, "END_BYTES", 400)
    monkeypatch.setattr(bulk, "CHUNK_BYTES", 5000)

    def run(data, **options):
        monkeypatch.setattr(text, "SMALLEST_IN_BULK", np.inf)
        by_line = outcome(data, **options)
        searched.clear()
        monkeypatch.setattr(text, "SMALLEST_IN_BULK", 0)
        return by_line, outcome(data, **options), max(searched)

    return run


@pytest.mark.parametrize("form", FORMS)
def test_a_stray_line_costs_only_its_neighbours(form, both_ways):
    for intruder in INTRUDERS:
        data = form[-1].join(
            ["Title", "", numbered(0, 400, form) + intruder, numbered(400, 800, form) + "End"]
        )
        by_line, in_bulk, searched = both_ways(data.encode())
        assert in_bulk == by_line, intruder
        assert searched < 300, intruder


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "utf-8-sig", "cp1252"])
def test_every_encoding_is_parsed_in_bulk(encoding, both_ways):
    data = "t,µ,note\n" + numbered(0, 2000, "{0},{0}.5,é\n")
    by_line, in_bulk, searched = both_ways(data.encode(encoding))
    assert in_bulk == by_line
    assert (in_bulk[0], in_bulk[-1][2][1], searched < 400) == (["t", "µ", "note"], ["é"] * 2000, True)


@pytest.mark.parametrize("options", [{}, {"table": 1}, {"table": 2}, {"table": 3}])
@pytest.mark.parametrize("second", [50, 900])
def test_several_tables_are_told_apart_in_bulk(options, second, both_ways):
    data = f"t,v\n{numbered(0, 1000)}\nt,w\n{numbered(0, second)}".encode()
    by_line, in_bulk, searched = both_ways(data, **options)
    assert (in_bulk, searched < 300) == (by_line, True)


def in_random_disorder(rng):
    form, rows = rng.choice(FORMS), rng.randint(200, 1200)
    lines = [form.format(row) for row in range(rows)]
    for _ in range(rng.choice([0, 1, 3, 30])):
        other = numbered(0, rng.choice([1, 5, 300]), form)
        stray = rng.choice(INTRUDERS).replace('"', "") + "\n"
        lines.insert(rng.randrange(rows), other if rng.random() < 0.1 else stray)
    return (rng.choice(["", "t,v\n", "Gain: 5\n" * 70]) + "".join(lines)).encode()


def test_random_disorder_is_read_alike_both_ways(both_ways):
    for seed in range(30):
        by_line, in_bulk, _ = both_ways(in_random_disorder(random.Random(seed)))
        assert in_bulk == by_line, seed


def test_labels_in_a_large_file_keep_their_spelling():
    labels = ["007", "7"] * 50_000
    numbers = ["1"] * 50_000 + ["ctrl"] + ["1"] * 49_999
    rows = (
        f"{label},{number},{row}.5\n" for row, (label, number) in enumerate(zip(labels, numbers, strict=True))
    )
    found = read(io.StringIO("id,dose,y\n" + "".join(rows)))
    assert [column.texts().tolist() for column in found.columns[:2]] == [labels, numbers]


def test_a_wide_empty_margin_is_never_split_into_cells(monkeypatch):
    looked_at = []
    monkeypatch.setattr(grid, "kind_of", lambda cell: looked_at.append(cell) or cells.kind_of(cell))
    found = read(io.StringIO(("t,v\n" + numbered(0, 200)).replace("\n", "," * 16_000 + "\n")))
    assert (found.names, found.y[-1], len(looked_at) < 1000) == (["t", "v"], 199.5, True)


def test_headers_are_indexed_once(monkeypatch):
    names = [f"Well {number} (mV)" for number in range(2000)]
    found = read(io.StringIO(",".join(names) + "\n" + ("1.5," * 1999 + "2.5\n") * 3))
    calls = []
    monkeypatch.setattr(frame, "folded", lambda name: calls.append(name) or name.casefold())
    assert [found.number(f"well {number}") for number in range(2000)] == list(range(1, 2001))
    assert len(calls) < 10 * len(names)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("before", ["gradfit.read(path)", "import polars; polars.read_csv(path)"])
def test_a_forked_worker_does_not_wait_for_the_threads_of_polars(before, tmp_path):
    path = tmp_path / "large.csv"
    path.write_text(numbered(0, 100_000))
    code = f"""
import multiprocessing, sys, gradfit
def rows(path): return len(gradfit.read(path))
path = sys.argv[1]
{before}
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(rows, [path]).get(60))
"""
    assert subprocess.run([sys.executable, "-c", code, path], capture_output=True).stdout.strip() == b"100000"


FORK_AND_READ = """
import os, signal, sys, gradfit, polars
polars.DataFrame({"a": range(100_000)}).write_csv("a.csv")
if not os.fork():
    signal.alarm(20)
    os._exit(len(gradfit.read("long.csv")) != 100_000)
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_reads_a_long_file_after_its_parent_used_polars(tmp_path):
    (tmp_path / "long.csv").write_text("x,y\n" + "".join(f"{i}.25,{2 * i}.125\n" for i in range(100_000)))
    assert subprocess.run([sys.executable, "-c", FORK_AND_READ], cwd=tmp_path, timeout=60).returncode == 0
