import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

import gradfit
from gradfit.cli.app import run

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        assert run(list(map(str, arguments))) == status
        return capsys.readouterr()[bool(status)]

    return command


def test_a_plate_file_becomes_a_table_of_concentrations(command):
    plate = EXAMPLES / "elisa.csv"
    standards = "--where", "type=standard", "--x", "conc", "--y", "od", "-m", "dose_response"
    report = json.loads(
        command("fit", plate, *standards, "--calibration", "--ec", "10", "--json", "--save", "a")
    )
    curve = gradfit.load("a")
    assert report["limits"] == [pytest.approx(curve.limits()._asdict())]
    assert report["derived"]["ec10"]["value"] == pytest.approx(curve.effective_dose(10).value)
    assert len(report["standards"]) == 8
    text = command(
        "invert", "a", plate, "--where", "type=unknown", "--sample", "sample", "--report", "r.html"
    )
    rows = list(csv.DictReader(io.StringIO(text)))
    expected = curve.invert(float(rows[1]["y"]), replicates=3)
    assert [float(rows[1][key]) for key in ("x", "low", "high")] == pytest.approx(
        [expected.value, *expected.interval]
    )
    assert [row["status"] for row in rows[2:]] == ["ok", "below the detection limit", "above the standards"]
    assert "below the detection limit" in Path("r.html").read_text()


def test_a_samples_label_stays_text_and_a_gap_is_no_replicate(command):
    gradfit.fit(np.arange(5.0), [0.1, 1, 2.1, 2.9, 4], "line").save("a")
    Path("u.csv").write_text("well,name,reading\n1,=A1,2.5\n2,=A1,\n3,007,3\n")
    lines = command("invert", "a", "u.csv", "--sample", "name", "--y", "reading").splitlines()
    assert [line.split(",")[:3] for line in lines[1:]] == [["'=A1", "1", "2.5"], ["007", "1", "3.0"]]
    assert "overwrite" in command("invert", "a", "u.csv", "--out", "u.csv", status=2)


def test_one_call_tells_whether_a_parameter_differs_as_two_saved_fits_do(command):
    fit = "fit", EXAMPLES / "doses.csv", "--group", "compound", "-m", "dose_response"
    tests = json.loads(command(*fit, "--differs", "ec50,hill", "--json", "--save", "own"))["differs"]
    assert tests["ec50"]["p_value"] < 1e-9 < 0.05 < tests["hill"]["p_value"]
    command(*fit, "--share", "hill", "--save", "shared")
    assert json.loads(command("compare", "shared", "own", "--json"))["tests"][1]["f"] == pytest.approx(
        tests["hill"]["f"]
    )
    assert "'slope'" in command(*fit, "--differs", "slope", status=2)


def test_trials_are_a_column_or_a_count(command):
    Path("d.csv").write_text("dose,n,dead\n1,20,2\n2,20,7\n4,20,12\n8,20,18\n")
    options = "d.csv", "-m", "1/(1 + (ld50/x)^b)", "--loss", "binomial", "--y", "dead", "--trials"
    by_column, by_count = (json.loads(command("fit", *options, key, "--json")) for key in ("n", "20"))
    assert by_column["parameters"] == by_count["parameters"]
    [row] = csv.DictReader(io.StringIO(command("batch", *options, "n")))
    assert float(row["ld50"]) == pytest.approx(by_count["parameters"]["ld50"]["value"])
    assert "12 successes in 10 trials" in command("fit", *options, "10", status=2)


def test_more_successes_than_trials_are_named_by_their_line(command):
    Path("t.csv").write_text("dose,dead,trials\n1,,20\n2,4,20\n4,25,20\n8,19,20\n")
    assert "line 4 has 25 successes in 20 trials" in command("fit", "t.csv", "--loss", "binomial", status=2)
