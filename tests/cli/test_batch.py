"""`gradfit batch` on wide files, long files and many files."""

import csv
import io
import json

import numpy as np
import polars as pl
import pytest

import gradfit
from gradfit.cli.app import run

X = np.arange(10.0)
WELLS = [f"{row}{column}" for row in "ABCDEF" for column in range(1, 7)]


@pytest.fixture
def batch(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        code, (out, err) = run(["batch", *map(str, arguments)]), capsys.readouterr()
        assert code == status, err
        return list(csv.DictReader(io.StringIO(out))), err

    return call


def write(path, columns):
    with open(path, "w", newline="") as file:  # noqa: PTH123
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def line(slope, x=X):
    return slope * x + 1 + 0.001 * np.cos(2.5 * np.arange(x.size))


def column(rows, name, kind=float):
    return [kind(row[name]) for row in rows]


def test_a_plate_leaves_out_what_is_no_well(batch):
    wells = {well: line(k) for k, well in enumerate(WELLS)}
    write(
        "plate.csv", {"t": X, "Temp": line(0.1), **wells, "B3": [""] * 10, "Mean": line(2), "Lamp": X + 9000}
    )
    rows, err = batch("plate.csv", "-m", "line", "--plot", "plate.png", status=1)
    assert column(rows, "curve", str) == WELLS and "'Temp'" in err and "'Mean'" in err and "'Lamp'" in err
    assert (rows[8]["status"], rows[8]["slope"]) == ("empty", "")
    assert column(rows[9:], "slope") == pytest.approx(range(9, 36), abs=1e-3)
    for choice, names in (
        ("Temp", ["Temp"]),
        ("c2:C4", ["C2", "C3", "C4"]),
        ("?6", WELLS[5::6]),
        ("3,5", ["A1", "A3"]),
    ):
        assert column(batch("plate.csv", "-m", "line", "--y", choice)[0], "curve", str) == names


@pytest.mark.parametrize(
    "names", [["wild type", "mutant", "blank"], ["s1", "s2", "s3", "s4", "s5", "control"]]
)
def test_samples_with_names_of_their_own_are_all_curves(batch, names):
    write("wide.csv", {"t": X} | {name: line(k) for k, name in enumerate(names)})
    assert column(batch("wide.csv", "-m", "line")[0], "curve", str) == names


def test_a_long_file_with_sigma_a_window_and_a_condition(batch):
    x = np.concatenate([X, X[:7] + 0.5, X])
    labels, slopes = np.repeat(["007", "1.10", "9"], [10, 7, 10]), np.repeat([1, 2, 3], [10, 7, 10])
    order = np.argsort(x, kind="stable")
    columns = {
        "lot": labels,
        "x": x,
        "y": line(slopes, x),
        "sigma": x * 0 + 0.5,
        "use": np.where(slopes < 3, "y", "n"),
    }
    write("long.csv", {name: values[order] for name, values in columns.items()})
    rows, _ = batch("long.csv", "-m", "line", "--group", "lot", "--range", "1:8", "--where", "use=y")
    assert column(rows, "lot", str) == ["007", "1.10"] and column(rows, "n_points") == [8, 6]
    assert column(rows, "slope") == pytest.approx([1, 2], abs=1e-3)
    assert float(rows[0]["slope_stderr"]) == pytest.approx(0.5 / np.sqrt(8 * X[1:9].var()))


def test_labels_that_a_spreadsheet_would_run_stay_text(batch):
    labels = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "-20", "plain", "$x^$"]
    write("long.csv", {"=g": np.repeat(labels, 10), "x": np.tile(X, 7), "y": np.tile(line(-1), 7)})
    rows, _ = batch("long.csv", "-m", "line", "--group", "=g", "--plot", "panels.svg")
    assert column(rows, "'=g", str) == ["'=1+1", "'+SUM(A1)", "'-2+3", "'@cmd", "-20", "plain", "$x^$"]
    assert rows[0]["slope"].startswith("-")
    batch("long.csv", "-m", "line", "--group", "=g", "--out", "table.parquet")
    assert pl.read_parquet("table.parquet")["=g"].to_list() == labels


def test_an_unreadable_file_among_many_gets_a_row(batch, tmp_path):
    write("a.csv", {"t": X, "v": line(1)})
    write("b.csv", {"time": X[:6], "volts": line(2)[:6]})
    (tmp_path / "junk.csv").write_bytes(bytes(range(256)))
    _, err = batch(
        "a.csv", "junk.csv", "b.csv", "gone.csv", "-m", "line", "-o", "out.tsv", "--plot", "p.png", status=1
    )
    table = pl.read_csv("out.tsv", separator="\t")
    assert table["file"].to_list() == ["a.csv", "junk.csv", "b.csv", "gone.csv"]
    assert table["status"].to_list() == ["converged", "unreadable"] * 2 and "2 unreadable" in err
    assert "gone.csv" in table["warnings"][3] and table["slope"][2] == pytest.approx(2, abs=1e-3)


def test_shared_parameters_and_the_maps_of_a_grid(batch, tmp_path):
    across, down = (np.repeat(axis.ravel(), 10) for axis in np.mgrid[:6, :5])
    x = np.tile(X, 30)
    write("map.csv", {"X": across, "Y": down, "t": x, "v": line(2, x) + across * down})
    rows, err = batch("map.csv", "-m", "line", "--group", "X,Y", "--share", "slope", "--plot", "map.svg")
    assert len(set(column(rows, "slope"))) == 1 and "shared" in err
    assert column(rows, "intercept") == pytest.approx(1 + (across * down)[::10], abs=1e-2)
    assert "<image" in (tmp_path / "map.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.csv"], "gone.csv"),
        (["a.csv", "--out", "a.csv"], "overwrite"),
        (["a.csv", "--out", "a.doc"], ".parquet"),
        (["a.csv", "--group", "lot"], "Unknown column"),
        (["a.csv", "--range", "50:60"], "none of"),
        (["a.csv", "--model", "lnie"], "line"),
        (["a.csv", "--workers", "0"], "workers"),
    ],
)
def test_bad_input(batch, arguments, message):
    write("a.csv", {"t": X, "v": line(1)})
    assert message in batch(*arguments, status=2)[1]


def test_measured_dose_responses(batch, shared):
    known = json.loads((shared / "measured/references.json").read_text())
    known = known["dose_response_long"]
    rows, _ = batch(
        shared / "measured/dose_response_long.csv",
        "-m",
        known["model"],
        "--group",
        "serum",
        "--group",
        "virus",
    )
    found = {f"{row['serum']}/{row['virus']}": row for row in rows}
    assert {name: float(row["rss"]) for name, row in found.items()} == pytest.approx(
        known["best_rss"], rel=1e-6
    )
    assert {name: row["warnings"] for name, row in found.items() if row["warnings"]} == {
        "H17-L19/V135T": "undetermined: ec50, hill"
    }


def test_a_measured_plate(batch, shared):
    rows, _ = batch(shared / "instruments/kinetics_plate_utf16.txt", "-m", "line")
    assert column(rows, "curve", str) == [f"{row}{k}" for row in "ABCDEFGH" for k in range(1, 13)]


@pytest.mark.parametrize("header", ["t,a,a,b,b", "t,a,,b,"])
def test_replicates_side_by_side(batch, header):
    np.savetxt(
        "wide.csv", np.transpose([X, *map(line, (1, 2, 5, 6))]), delimiter=",", header=header, comments=""
    )
    rows, _ = batch("wide.csv", "-m", "line", "--replicates", "--intervals")
    assert column(rows, "curve", str) == ["a", "b"] and column(rows, "n_points") == [20, 20]
    both = gradfit.fit(np.tile(X, 2), np.append(line(5), line(6)), "line")
    ends = float(rows[1]["slope_low"]), float(rows[1]["slope_high"])
    assert ends == pytest.approx(both.params["slope"].interval)
    assert column(batch("wide.csv", "-m", "line")[0], "curve", str) in (
        ["a (2)", "a (3)", "b (4)", "b (5)"],
        ["a", "3", "b", "5"],
    )


def test_an_empty_column_keeps_its_row_and_a_bound_is_named(batch):
    write("wide.csv", {"t": X, "wild": line(1), "lost": [""] * 10, "mutant": line(3)})
    rows, _ = batch("wide.csv", "-m", "line", "--bound", "slope=:2", status=1)
    assert column(rows, "warnings", str) == ["", "empty", "on a bound: slope"]


def test_labels_that_were_not_used_are_pointed_out(batch):
    write("long.csv", {"lot": ["a", "b"] * 5, "x": X, "y": line(1)})
    assert "--group" in batch("long.csv", "-m", "line")[1]
    assert "--group" not in batch("long.csv", "-m", "line", "--group", "lot")[1]


def test_a_zero_dose_keeps_the_axis_logarithmic(batch, monkeypatch):
    dose, figures = np.append(0, np.geomspace(1e-9, 1e-5, 9)), []
    write("doses.csv", {"dose": dose, "a": 1 / (1 + dose / 1e-7), "b": 1 / (1 + dose / 1e-6)})
    monkeypatch.setattr("gradfit.report.figures.save_figure", lambda figure, _: figures.append(figure))
    batch("doses.csv", "-m", "dose_response", "--plot", "doses.png")
    axes = figures[0].axes[0]
    assert axes.get_xscale() == "log" and "0 drawn at 1e-10" in figures[0].get_supxlabel()
    assert axes.lines[0].get_xdata() == pytest.approx([1e-10, *dose[1:]], rel=1e-9, abs=0)


def test_windows_and_a_left_side(batch):
    write("growth.csv", {"t": X, "A": np.where(X == 4, -1, np.exp(line(0.5))), "B": np.exp(line(0.2))})
    options = "--range", "0:5", "--range", "8:", "--exclude", "4:4", "--plot", "growth.png"
    rows, _ = batch("growth.csv", "-m", "log(y) = line", *options)
    assert column(rows, "slope") == pytest.approx([0.5, 0.2], abs=1e-3)
    assert column(rows, "n_points") == [7, 7]


@pytest.mark.parametrize("model", ["A' = -k*A; B' = k*A; A(0) = a; B(0) = 0", "A = a*exp(-k*x); B = a - A"])
def test_columns_named_like_equations_are_the_responses_of_one_curve(batch, model):
    rng, expected = np.random.default_rng(0), []
    for run_number, (rate, x) in enumerate([(0.2, X), (0.5, X[:8])]):
        y = {
            "B": 3 - 3 * np.exp(-rate * x) + rng.normal(0, 0.1, x.size),
            "A": 3 * np.exp(-rate * x) + rng.normal(0, 0.01, x.size),
        }
        write(f"{run_number}.csv", {"time": x, **y})
        expected.append(gradfit.fit(x, y, model).params["k"])
    rows, _ = batch("0.csv", "1.csv", "missing.csv", "--model", model, "--plot", "all.png", status=1)
    assert column(rows[:2], "k") == pytest.approx([k.value for k in expected], rel=1e-4)
    assert column(rows[:2], "k_stderr") == pytest.approx([k.stderr for k in expected], rel=0.01)
    assert rows[2]["status"] == "unreadable"
