"""The command on groups and on several responses gives what the library gives."""

import json

import numpy as np
import pytest

import gradfit
from gradfit.cli.app import run

X = np.tile(np.geomspace(0.05, 20, 9), 2)
Y = np.repeat([100, 60], 9) * X / (1.5 + X) + np.random.default_rng(0).normal(size=18)
HOSTILE = "=1+1 <b>$a$, b=c"


def written(path, header, *columns):
    rows = (
        ",".join(f'"{cell}"' if isinstance(cell, str) else repr(float(cell)) for cell in row)
        for row in zip(*columns, strict=True)
    )
    path.write_text("\n".join([header, *rows]).replace("nan", "") + "\n")
    return str(path)


def values(capsys, *arguments):
    assert run(["fit", *arguments, "--json"]) == 0
    return {name: entry["value"] for name, entry in json.loads(capsys.readouterr().out)["parameters"].items()}


def of(result):
    return pytest.approx({name: estimate.value for name, estimate in result.params.items()})


def test_long_and_wide_tables_give_the_same_groups(tmp_path, capsys):
    labels, model = np.repeat(["007", "7"], 9).tolist(), ["--model", "michaelis_menten", "--share", "km"]
    expected = of(gradfit.fit(X, Y, "michaelis_menten", group=labels, share="km"))
    long = written(tmp_path / "long.csv", "sample,conc,rate", labels, X, Y)
    assert values(capsys, long, "--group", "sample", *model) == expected
    wide = written(tmp_path / "wide.csv", "conc,p,q", X[:9], Y[:9], Y[9:])
    renamed = values(capsys, wide, "--y", "q,p", *model)
    assert {name.replace("[p]", "[007]").replace("[q]", "[7]"): v for name, v in renamed.items()} == expected


def test_labels_stay_text_in_every_output(tmp_path, capsys):
    file = written(tmp_path / "in.csv", "x,y,kind", X, Y, np.repeat([HOSTILE, "b"], 9).tolist())
    files = {"--report": "r.html", "--plot": "p.svg", "--out-components": "c.csv", "--save": "f.json"}
    outputs = [part for flag, name in files.items() for part in (flag, str(tmp_path / name))]
    found = values(
        capsys,
        file,
        "-m",
        "michaelis_menten",
        "--group",
        "kind",
        "--fix",
        f"km[{HOSTILE}]=2,km[b]=1",
        *outputs,
    )
    assert (found[f"km[{HOSTILE}]"], found["km[b]"]) == (2, 1)
    assert "<b>$a$" not in (tmp_path / "r.html").read_text()
    assert ',"=1+1' not in (tmp_path / "c.csv").read_text()
    assert run(["predict", str(tmp_path / "f.json"), "--at", "2"]) == 0
    assert float(capsys.readouterr().out.split(",")[-1]) == pytest.approx(found["vmax[b]"] * 2 / 3)


def test_equations_pick_their_columns_and_keep_each_others_rows(tmp_path, capsys):
    a, b, model = np.where(X > 10, np.nan, Y), 3 * X + np.sin(9 * X), "A = v*x/(k + x); B = s*x"
    file = written(tmp_path / "in.csv", "t,B,spare,A", X, b, X * X, a)
    assert values(capsys, file, "-m", model) == of(gradfit.fit(X, {"A": a, "B": b}, model))
    assert run(["fit", file, "-m", model, "--y", "A,spare"]) == 2
    assert "no equation explains column 3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("time", "model", "options"),
    [
        ("Time", "dconc/dt = -k*conc; conc(0) = a*dose", []),
        ("hr", "conc' = -k*conc; conc(0) = a*dose", ["--group", "dose", "--share", "k,a"]),
        ("hr", "a*exp(-k*x)", ["--group", "dose", "--share", "k"]),
    ],
)
def test_a_subjects_weight_and_dose_are_not_taken_for_the_time(time, model, options, tmp_path, capsys):
    weight, dose, t = np.repeat([80, 62, 71], 5), np.repeat([4, 5, 6], 5), np.tile(range(5), 3)
    path = written(tmp_path / "pk.csv", f"weight,dose,{time},conc", weight, dose, t, dose * np.exp(-0.3 * t))
    assert values(capsys, path, "-m", model, *options)["k"] == pytest.approx(0.3)


def test_differs_tests_the_rate_that_the_report_calls_so(tmp_path, capsys):
    t, fast = np.tile(np.geomspace(0.1, 12, 9), 2), np.repeat([1.5, 4], 9)
    y = np.exp(-fast * t) + 0.4 * np.exp(-0.2 * t) + 0.002 * np.random.default_rng(0).normal(size=18)
    path, model = written(tmp_path / "two.csv", "x,y,g", t, y, fast), "a*exp(-k*x) + b*exp(-q*x)"
    assert run(["fit", path, "-m", model, "--group", "g", "--differs", "k,q", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    for name in "kq":
        is_fast = report["parameters"][f"{name}[4]"]["value"] > 1
        assert (report["differs"][name]["p_value"] < 1e-3) == is_fast
