"""Gestures change the specification as they should, and its fit, its command and its Python agree."""

import json
import shlex
from concurrent.futures import CancelledError
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import gradfit
from gradfit.cli.app import run
from gradfit.cli.page import jobs
from gradfit.cli.page.examples import example
from gradfit.cli.page.worker import File
from gradfit.threads import abandon_when

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def request(name, spec=None, *edits, **more):
    if name in ("peaks", "decay", "doses"):
        name, content = example(name)
        Path(name).write_bytes(content.read())
    return jobs.Request([File(Path(name).resolve(), name)], len, 0, spec, list(edits), **more)


def fitted(*arguments):
    answer = jobs.fit(request(*arguments))
    assert "error" not in answer, answer["error"]
    answer |= jobs.report(request(arguments[0], answer["steps"][-1]))
    json.dumps(answer, allow_nan=False)
    return answer


def values(answer):
    return {name: own["value"] for name, own in answer["result"]["parameters"].items()}


def assert_all_agree(answer, capsys):
    capsys.readouterr()
    run([*shlex.split(answer["command"])[1:], "--json"])
    by_command, names = json.loads(capsys.readouterr().out), {}
    exec(answer["python"], names)
    for other in (by_command, names["result"].to_dict()):
        for key in ("model", "parameters", "rss", "n_train"):
            assert other[key] == answer["result"][key], answer["python"]


def constrain(name, option, text):
    return {"do": "constrain", "name": name, "option": option, "text": text}


def window(option, *ends):
    return {"do": "window", "option": option, "ends": ends}


def point(x, y, out=False):
    return {"do": "point", "x": x, "y": y, "out": out}


@pytest.fixture
def lab():
    """Dates, labels that are equal as numbers, errors in another unit, and a gap in the first row."""
    noise, lines = np.random.default_rng(0).normal, ["day,t,A (V),B (V),error (mV),cell,n"]
    for k in range(40):
        t = k // 2 / 4
        a, b = noise([np.exp(-t), 1 - np.exp(-t)], 0.01)
        day = np.datetime64("2024-01-01") + np.timedelta64(k // 2, "D")
        lines.append(f"{day},{t},{a if k else ''},{b},{10 + k % 3},{'007' if k % 2 else '7'},{30 + k}")
    Path("-it's lab.csv").write_text("\n".join(lines))
    return "-it's lab.csv"


DECAY = {"x": ["t"], "y": ["A"], "model": "a*exp(-k*x)"}
COMPLEX = {"x": ["t"], "y": ["A", "B"], "model": "(1 - 1j)*a*exp(-k*x) + 1j*b"}


@pytest.mark.parametrize(
    ("spec", "edits"),
    [
        (DECAY | {"sigma": "error", "relative_sigma": True}, [constrain("k", "bound", ":0.9")]),
        (DECAY | {"sigma": "0.01", "prior": ["k=1.1:0.01"], "loss": "huber"}, [point(1, 0.37)]),
        (DECAY | {"where": ["cell=007"]}, [window("exclude", 2.1, 0.9), constrain("a", "tie", "k^2")]),
        (DECAY | {"group": "cell"}, [constrain("k", "share", ""), constrain("a[007]", "fix", "1")]),
        (DECAY | {"y": ["B", "A"], "model": "exponential + constant"}, [point(1, 0.63)]),
        (DECAY | {"x": ["day"], "where": ["cell=7"]}, [window("range", -1, 12.3)]),
        ({"model": "A = exp(-k*t); B = b - A"}, [point(2, 0.86)]),
        (DECAY | {"sigma": "error", "sigma_x": "0.02"}, [point(1, 0.37)]),
        (COMPLEX, [point(1, 0.63)]),
        ({"model": "A = a*exp(-k*t) + c*n"}, []),
        ({"x": ["t"], "y": ["B"], "model": "log(y + 1) = a*x/(b + x)"}, [point(1, 0.49)]),
    ],
)
def test_the_fit_the_command_and_the_python_agree(spec, edits, lab, capsys):
    assert_all_agree(fitted(lab, spec, *edits), capsys)


@pytest.mark.skipif(not SHARED.exists(), reason="the reference data are absent")
@pytest.mark.parametrize("name", ["xps_au4f.csv", "fluor_emission_perkinelmer.txt"])
def test_they_agree_on_a_corrected_measurement(name, capsys):
    name = str(SHARED / "instruments" / name)
    peak = fitted(name)["handles"][0]
    assert_all_agree(fitted(name, {}, point(peak["x"], peak["y"]), {"do": "shape", "shape": "voigt"}), capsys)


def test_the_python_can_leave_out_a_point_of_a_large_file(capsys):
    x = np.linspace(0, 1, 25_000)
    np.savetxt("large.csv", np.column_stack([x, np.cos(x)]), delimiter=",")
    assert_all_agree(fitted("large.csv", {"model": "line"}, point(0, 1)), capsys)


def test_counts_out_of_trials_are_pointed_at_as_shares(capsys):
    Path("dead.csv").write_text("dose,dead,n\n1,1,20\n2,9,40\n4,6,10\n4,20,50\n8,17,20\n16,39,40\n")
    spec = {"model": "1/(1 + (d/x)^b)", "loss": "binomial", "trials": "n"}
    answer = fitted("dead.csv", spec, point(4, 0.4))
    assert answer["steps"][-1]["omit"] == ["dead=4"]
    assert_all_agree(answer, capsys)


def test_a_removed_peak_stays_away_where_a_search_would_bring_it_back():
    answer = fitted("peaks", {}, {"do": "remove", "center": 1.9}, {"do": "remove", "center": 5.2})
    assert values(answer)["center2"] == pytest.approx(8, abs=0.2)
    searched = fitted("peaks", {"model": answer["model"]})
    assert values(searched)["center2"] == pytest.approx(5.2, abs=0.2)


def test_peaks_go_with_the_range_that_is_excluded():
    answer = fitted("peaks", {}, window("exclude", 7, 9))
    assert [handle["x"] for handle in answer["handles"]] == pytest.approx([1.9, 2.6, 5.2], abs=0.01)


def test_a_range_around_peaks_counts_them_anew_and_one_beside_them_stays_automatic():
    around, beside = (fitted("peaks", {}, window("range", *ends)) for ends in ((4, 10), (9.2, 10)))
    assert around["steps"][-1]["model"] == "peaks" and len(around["handles"]) == 2
    assert "model" not in beside["steps"][-1] and not beside["handles"]


def test_what_is_said_of_groups_goes_with_them():
    spec = {
        "model": "dose_response",
        "group": "compound",
        "share": ["hill"],
        "fix": ["top[1]=99", "bottom=5"],
    }
    changed = fitted("doses", spec, {"do": "set", "group": None})
    assert changed["steps"][-1] == {"model": "dose_response", "fix": ["bottom=5"]}


@pytest.mark.parametrize("name", ["function", "later_terms", "text"])
def test_a_fit_of_format_1_opens(name):
    path, names = str(Path(__file__).parents[1] / "fixtures" / f"format1_{name}.json"), {}
    exec((answer := fitted(path))["python"], names)
    assert answer["result"] == names["result"].to_dict() == gradfit.load(path).to_dict()


def test_a_click_leaves_out_one_replicate_and_another_takes_it_back():
    before = fitted("doses", {"model": "dose_response"})
    x, y = gradfit.read("doses.csv").x, gradfit.read("doses.csv").y
    after = fitted("doses", before["steps"][0], point(x[15], y[15]))
    expected = gradfit.fit(np.delete(x, 15), np.delete(y, 15), "dose_response")
    assert after["steps"][-1]["omit"] == ["response=16"]
    assert after["result"]["parameters"] == expected.to_dict()["parameters"]
    assert fitted("doses", after["steps"][-1], point(x[15], y[15], out=True))["result"] == before["result"]


@pytest.mark.parametrize("text", ["3", "response=0", "response=45", "response=5-2", "response=a", "none=1"])
def test_omit_refuses_what_is_no_row_of_a_column(text, capsys):
    assert run(["fit", request("doses").files[0].name, "--omit", text]) == 2
    assert ("Unknown column" if "none" in text else "rows from 1 to 44") in capsys.readouterr().err


def test_constraints_follow_their_peaks_through_a_change_of_numbers(capsys):
    known = [constrain("fwhm4", "fix", "0.6"), constrain("center4", "tie", "center3 + 2.8")]
    edits = [*known, constrain("height2", "bound", "0:"), {"do": "remove", "center": 2.6}]
    spec = (fewer := fitted("peaks", {}, *edits))["steps"][-1]
    assert fewer["model"] == "gaussians(3) + line" and "bound" not in spec
    assert (spec["fix"], spec["tie"]) == (["fwhm3=0.6"], ["center3=center2 + 2.8"])
    again = fitted("peaks", spec, {"do": "add", "x": 2.7, "y": 0.7})
    assert again["steps"][-1]["tie"] == ["center4=center3 + 2.8"]
    assert [values(again)[f"center{k}"] for k in range(1, 5)] == pytest.approx([1.9, 2.6, 5.2, 8], abs=0.01)
    assert_all_agree(again, capsys)


def test_a_bound_on_a_shared_width_moves_the_start_of_all():
    answer = fitted("peaks", {}, constrain("fwhm", "share", ""), constrain("fwhm3", "bound", "0.3:0.4"))
    assert {values(answer)[f"fwhm{k}"] for k in range(1, 5)} == {0.4}


def test_the_local_solver_searches_only_for_what_has_no_start():
    x = np.linspace(0, 10, 200)
    y = np.random.default_rng(0).normal(5 * np.exp(-((x - 3) ** 2)) + 100 * np.exp(-x / 4), 0.01)
    start = {"height": 4, "center": 3.2, "fwhm": 1.5}
    found = gradfit.fit(x, y, "gaussian + exponential", start=start, solver="local")
    assert found.rss == pytest.approx(gradfit.fit(x, y, "gaussian + exponential").rss)
    astray = gradfit.fit(
        x, y, "gaussian + exponential", start=start | {"center": 9, "fwhm": 0.3}, solver="local"
    )
    assert 8.4 <= astray.params["center"].value <= 9.6


def test_intervals_that_were_abandoned_are_the_same_when_they_are_asked_for_again(capsys):
    spec, checks = {"model": "exponentials(2) + constant", "y": ["sample 3"], "range": ["0:3"]}, count()
    jobs.fit(request("decay", spec))
    abandon_when(lambda: next(checks) == 1)
    try:
        with pytest.raises(CancelledError):
            jobs.report(request("decay", spec))
    finally:
        abandon_when(bool)
    assert_all_agree(fitted("decay", spec), capsys)


def test_a_formula_keeps_only_what_is_known_of_its_own_parameters():
    spec = {"model": "a*exp(-x/tau) + c", "fix": ["c=0.4"], "bound": ["tau=1:9"]}
    changed = fitted("decay", spec, {"do": "model", "text": "a*exp(-k*x) + c"})
    assert changed["steps"][-1] == {"model": "a*exp(-k*x) + c", "fix": ["c=0.4"]}


@pytest.mark.parametrize(
    "spec",
    [
        DECAY | {"sigma": "error", "exclude": ["1:2"], "fix": ["a=1"]},
        DECAY | {"group": "cell", "share": ["k"]},
        DECAY | {"x": ["day"]},
        {"model": "A = exp(-k*t); B = b - A"},
        {"model": "B' = c*n(t)/k^t; B(0) = 0", "group": "cell", "range": ["1:9"], "sigma": "error"},
        DECAY | {"sigma": "error", "sigma_x": "0.02"},
        COMPLEX,
    ],
)
def test_a_saved_fit_opens_with_its_numbers_and_can_be_corrected(spec, lab, capsys):
    Path("kept.json").write_bytes(jobs.export(request(lab, spec, kind="json")))
    before, opened = fitted(lab, spec), fitted("kept.json")
    assert opened["result"] == before["result"]
    refitted = fitted("kept.json", opened["steps"][0], window("exclude", 90, 99))
    assert values(refitted) == pytest.approx(values(before), rel=1e-5)
    Path(refitted["name"]).write_bytes(jobs.export(request("kept.json", kind="data")))
    assert_all_agree(refitted, capsys)


def test_a_saved_binomial_fit_keeps_its_trials_when_it_is_corrected():
    model = "1/(1 + (ld50/x)^hill)"
    before = gradfit.fit([1, 2, 4, 8, 16], [1, 4, 9, 15, 19], model, loss="binomial", trials=20)
    before.save("kept.json")
    refitted = fitted("kept.json", None, window("exclude", 90, 99))["result"]["parameters"]
    assert refitted["ld50"]["stderr"] == pytest.approx(before.params["ld50"].stderr, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ("x;y\n1;1,234\n2;2,345\n3;4,567\n4;4,999\n", 2),
        ("day,y\n01/02/2024,1\n02/02/2024,2\n03/02/2024,4\n04/03/2024,5\n", 2),
        ("Scan 1\nx,y\n1,2\n2,3\n3,5\n\nScan 2\nx,y\n1,4\n2,6\n3,9\n", 2),
        ("x,y\n1,word\n", 0),
    ],
)
def test_each_answer_to_a_question_gives_its_own_fit(text, answers):
    Path("unclear.csv").write_text(text)
    choices = jobs.fit(request("unclear.csv"))["error"]["choices"].values()
    assert len({values(fitted("unclear.csv", c | {"model": "line"}))["slope"] for c in choices}) == answers
