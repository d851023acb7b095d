import io
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import gradfit
from gradfit.cli.app import run
from gradfit.models.language import KEYWORDS

X = np.linspace(-10, 10, 101)
NOISE = np.random.default_rng(1).normal(0, 0.02, X.size)
LINE = 2 * X + 1 + NOISE
PROGRAM = [sys.executable, "-m", "gradfit"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def values(self):
        return {name: entry["value"] for name, entry in self.json["parameters"].items()}

    @property
    def table(self):
        assert self.status == 0, self.err
        return np.genfromtxt(io.StringIO(self.out), delimiter=",", names=True)


def write(name, header, *columns):
    np.savetxt(name, np.column_stack(columns), delimiter=",", header=header, comments="", encoding="utf-8")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write("line.csv", "Time (s),Signal (mV)", X, LINE)
    return lambda text, *more: Outcome(run([*text.split(), *more]), *capsys.readouterr())


def test_the_main_job(command, shared):
    options = "--model gaussians --test 0.2 --plot fit.png --plot-range 0:1 --json"
    found = command(f"fit {options}", str(shared / "four_peaks.csv")).json
    assert [peak["center"]["value"] for peak in found["peaks"]] == pytest.approx([0.3, 0.5, 1, 5])
    assert found["test_rmse"] < 1e-10 and (found["n_train"], found["n_test"]) == (800, 200)
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_and_the_library_agree(command):
    found = command("fit line.csv --model line --test 0.3 --seed 4 --json").json
    expected = gradfit.fit(X, LINE, "line", test=0.3, seed=4).to_dict()
    assert found | {"notes": []} == expected | {"notes": []}


def test_the_report_and_the_plot_name_the_columns(command):
    outcome = command("fit line.csv --range -5:5 --plot fit.svg --plot-range -8:-2 --report fit.html")
    assert (outcome.status, outcome.err) == (0, "")
    for text in ("Model: line", "on 51 points", "lines 2–102", "'Time (s)'", "chosen"):
        assert text in outcome.out
    assert "Signal (mV)" in Path("fit.svg").read_text() and "Signal (mV)" in Path("fit.html").read_text()


def test_what_the_user_knows(command):
    write("peaks.csv", "x,y", X, np.exp(-((X + 2) ** 2)) + 2 * np.exp(-((X - 3) ** 2)) + NOISE)
    options = "--start center1=-2,height1=1 --bound height2=:1.9 --fix offset=0 --share fwhm --json"
    found = command(
        f"fit peaks.csv {options}",
        "--model",
        "gaussians(2) + constant",
        "--tie",
        "center2 = center1 + max(5, 1)",
    ).values
    assert (found["height2"], found["offset"], found["fwhm1"]) == (1.9, 0, found["fwhm2"])
    assert found["center2"] == found["center1"] + 5 == pytest.approx(3, abs=0.05)


def test_columns_rows_and_sigma(command):
    write("many.csv", "run,u,v,z,error", np.arange(101) % 2, X, X**2, LINE + 3 * X**2, np.full(101, 0.2))
    named = command("fit many.csv --y z --where run=1 --json --model a+b*u+c*v")
    numbered = command("fit many.csv --x 2,v --y 4 --where run=1 --json --model a+b*x1+c*x2")
    assert named.values == numbered.values == pytest.approx({"a": 1, "b": 2, "c": 3}, abs=0.02)
    assert named.json["n_train"] == 50
    absolute, relative = (
        command(f"fit many.csv --x u --y z --sigma error --model poly(2) --json {flag}").json
        for flag in ("", "--relative-sigma")
    )
    ratio = relative["parameters"]["c1"]["stderr"] / absolute["parameters"]["c1"]["stderr"]
    assert ratio == pytest.approx(absolute["reduced_chi2"] ** 0.5)


def test_one_sigma_for_all_points(command):
    slope = command("fit line.csv --model line --sigma 0.5 --json").json["parameters"]["slope"]
    assert slope["stderr"] == pytest.approx(0.5 / np.linalg.norm(X))


def test_tables_of_the_parameters_peaks_and_components(command):
    left, right = np.exp(-((X + 2) ** 2)), 2 * np.exp(-((X - 3) ** 2))
    write("peaks.csv", "x,y", X, left + right + 0.5)
    outputs = "--out-parameters values.tsv --out-peaks table.csv --out-components points.csv"
    command(f"fit peaks.csv --model gaussians(2)+constant --derive ratio=area2/area1 {outputs}")
    peaks, points = (np.genfromtxt(name, delimiter=",", names=True) for name in ("table.csv", "points.csv"))
    assert peaks["area"] == pytest.approx(np.sqrt(np.pi) * np.array([1, 2]))
    for name, truth in {"gaussian_1": left, "gaussian_2": right, "constant": 0.5, "residual": 0}.items():
        np.testing.assert_allclose(points[name], truth, atol=1e-9)
    name, value, *_ = Path("values.tsv").read_text().splitlines()[-1].split("\t")
    assert (name, float(value)) == ("ratio", pytest.approx(2))


def test_labels_replace_the_headers(command):
    command("fit line.csv --model line --plot fit.svg --report fit.html --x-label Delay --y-label Voltage")
    picture = Path("fit.svg").read_text()
    assert "Delay" in picture and "Voltage" in picture and "Signal" not in picture
    assert "<h1>Voltage against Delay</h1>" in Path("fit.html").read_text()


@pytest.mark.skipif(os.name == "nt", reason="there it is a path like any other")
def test_a_windows_path_does_not_become_the_name_of_a_file(command):
    assert "Windows path" in command(r"fit line.csv --plot C:\Users\me\fit.png").err


def test_a_column_named_like_a_model_does_not_capture_it(command):
    write("named.csv", "t,line", X, LINE)
    assert command("fit named.csv --model line --json").values["slope"] == pytest.approx(2, abs=0.01)


def test_dates_need_their_option_and_state_their_origin(command):
    Path("log.csv").write_text("day,level\n" + "".join(f"0{d}/02/2024,{2 * d}\n" for d in range(1, 9)))
    assert "--dayfirst" in command("fit log.csv --model line").err
    assert "days since 2024-02-01" in command("fit log.csv --model line --dayfirst --save fit.json").out
    assert command("predict fit.json --at 2024-02-11 --json").json["y"] == pytest.approx([22])
    assert (
        command("predict fit.json log.csv --dayfirst").out.splitlines()[1].startswith("2024-02-01T00:00:00,")
    )


def test_errors_on_request(command):
    options = "--derive root=-intercept/slope --profile --bootstrap 200 --cross-validate 4"
    found = command(f"fit line.csv --model line --json {options}").json
    slope = found["parameters"]["slope"]
    assert found["derived"]["root"]["value"] == pytest.approx(-0.5, abs=0.01)
    assert slope["profile"] == pytest.approx(slope["interval"], abs=slope["stderr"] / 20)
    assert slope["bootstrap"] == pytest.approx(slope["interval"], abs=slope["stderr"])
    assert found["rmse"] < found["cross_validation"]["rmse"] < 0.03


def test_descent_takes_the_textbook_steps(command):
    slope = intercept = 0.1
    for x, y in [*zip(X, LINE, strict=True)] * 3:
        error = y - (slope * x + intercept)
        slope, intercept = slope + 2 * 0.001 * error * x, intercept + 2 * 0.01 * error
    outcome = command(
        "fit line.csv --model line --json --solver sgd --start slope=0.1,intercept=0.1"
        " --no-shuffle --epochs 3 --rate slope=0.001 --rate intercept=0.01"
        " --log-every 2 --history h.csv --loss-plot h.png --animate h.gif"
    )
    found = json.loads(outcome.out)["parameters"]
    assert [found["slope"]["value"], found["intercept"]["value"]] == pytest.approx([slope, intercept], 1e-11)
    assert re.findall(r"epoch +(\d)", outcome.err) == ["1", "2", "3"]
    assert np.genfromtxt("h.csv", delimiter=",", names=True)["slope"][-1] == pytest.approx(slope)
    assert Path("h.png").read_bytes()[:4] == b"\x89PNG" and Path("h.gif").read_bytes()[:3] == b"GIF"


def test_every_setting_reaches_the_descent(command):
    settings = {
        "rate": 0.002,
        "epochs": 50,
        "batch_size": 8,
        "momentum": 0.5,
        "schedule": "cosine",
        "target": 0.01,
    }
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in settings.items())
    found = command(
        f"fit line.csv --model line --start slope=0,intercept=0 --json --solver minibatch {flags}"
    )
    solver = gradfit.Descent("minibatch", **settings)
    expected = gradfit.fit(X, LINE, "line", start={"slope": 0, "intercept": 0}, solver=solver)
    assert json.loads(found.out)["parameters"] == expected.to_dict()["parameters"]


def test_a_fit_that_does_not_converge_is_still_reported(command):
    outcome = command("fit line.csv --model line --solver gd --rate 5 --json --plot fit.png")
    found = json.loads(outcome.out, parse_constant=pytest.fail)
    assert (outcome.status, found["converged"]) == (1, False) and "diverged" in found["warnings"][0]
    assert "did not converge" in outcome.err and Path("fit.png").exists()


def test_predict(command):
    command("fit line.csv --model line --save fit.json")
    result, x = gradfit.fit(X, LINE, "line"), np.array([30.0, -2.5, 0.1])
    write("headed.csv", "other,time (s)", 7 * x, x)
    write("bare.csv", "", x)
    for source in ("headed.csv", "bare.csv", "--at 30,-2.5 --at 0.1"):
        found = command(f"predict fit.json {source} --band both").table
        np.testing.assert_array_equal([found["x"], found["y"]], [x, result.predict(x)])
        np.testing.assert_allclose(found["prediction_low"], result.band(x, "prediction")[0])
        np.testing.assert_allclose(found["confidence_high"], result.band(x)[1])
    assert command("predict fit.json bare.csv --out new.csv").out == ""
    assert Path("new.csv").read_text() == command("predict fit.json bare.csv").out


def test_predict_finds_several_variables_by_name(command):
    write("plane.csv", "u,v,y", X, X**2, LINE + 3 * X**2)
    write("new.csv", "v,u", [1, 0], [0, 1])
    for options in ("--model a+b*u+c*v", "--model a+b*x1+c*x2 --x u --x v"):
        command(f"fit plane.csv {options} --save fit.json")
        assert command("predict fit.json new.csv --json").json["y"] == pytest.approx([4, 3], abs=0.02)
    assert "needs the columns u, v" in command("predict fit.json line.csv").err


def test_models_lists_every_term(command):
    assert {*KEYWORDS, "erf", "cauchy"} <= set(re.findall(r"\w+", command("models").out))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fit absent.csv", "absent.csv"),
        ("fit line.csv --model gausians", "Did you mean 'gaussians'"),
        ("fit line.csv --y signl", "Choose from"),
        ("fit line.csv --solver sdg", "Choose from: lm, local, gd"),
        ("fit line.csv --model line --start slop=1", "Did you mean 'slope'"),
        ("fit line.csv --start slope", "a name and a value"),
        ("fit line.csv --fix slope=one", "not a number"),
        ("fit line.csv --fix a=1 --fix a=2", "twice"),
        ("fit line.csv --bound slope=0", "LO:HI"),
        ("fit line.csv --test 20", "fraction"),
        ("fit line.csv --test many", "--test"),
        ("fit line.csv --rate 0.1", "--solver"),
        ("fit line.csv --solver gd --rate 0.1 --rate a=1", "one number"),
        ("fit line.csv --band both", "--plot"),
        ("fit line.csv --plot a.png --plot-range 1:1", "different"),
        ("fit line.csv --derive a/(", "a/("),
        ("fit absent.csv --plot fit.jpg", ".png, .svg or .pdf"),
        ("fit absent.csv --report fit.pdf", ".html"),
        ("fit absent.csv --out-peaks peaks.doc", ".csv"),
        ("fit line.csv --out-components line.csv", "overwrite the input"),
        ("fit line.csv --model a*x + b", "in quotes"),
        ("fit line.csv --sigma 0.0", "positive"),
        ("predict fit.json 2.5", "--at 2.5"),
        ("fit absent.csv --animate fit.avi", ".gif"),
        ("fit absent.csv --save nowhere/fit.json", "does not exist"),
        ("fit absent.csv --report .", "gradfit: --report: . is a folder"),
        ("fit line.csv --save --json", "name of a file"),
        ("fit line.csv --history ./line.csv", "overwrite the input"),
        ("fit line.csv --save a.out --report ./a.out", "overwrite the file of --report"),
        ("predict line.csv line.csv", "not a saved fit"),
        ("predict fit.json", "--at"),
        ("predict fit.json line.csv --out line.csv", "overwrite the input"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(command, text, message):
    before = Path("line.csv").read_bytes()
    outcome = command(text)
    assert (outcome.status, outcome.out) == (2, "") and message in outcome.err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_link_to_the_input_is_the_input(command):
    Path("soft").symlink_to("line.csv")
    Path("hard").hardlink_to("line.csv")
    assert all("overwrite" in command(f"fit line.csv --save {name}").err for name in ("soft", "hard"))


def imported(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_commands_load_only_what_they_need(command):
    text, modules = imported("fit", "--help")
    assert "Usage" in text and "typer" in modules and not modules & {"numpy", "numba", "matplotlib"}
    heavy = {"matplotlib", "polars", "pandas", "plotly", "jinja2", "rich", "scipy.optimize", "scipy.stats"}
    assert not imported("fit", "line.csv", "--model", "line", "--json")[1] & heavy
    assert re.fullmatch(r"gradfit \d+\.\d+\S*\n", command("--version").out)


def test_standard_input_and_an_ascii_terminal(command):
    done = subprocess.run(
        [*PROGRAM, "fit", "-", "--model", "α*x + β"],
        input=Path("line.csv").read_bytes(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert (done.returncode, done.stderr) == (0, b"") and rb"\u03b1" in done.stdout


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and signals")
class TestEndingEarly:
    def test_a_closed_pipe_still_leaves_the_files(self, command):
        reader, writer = os.pipe()
        os.close(reader)
        arguments = [*PROGRAM, "fit", "line.csv", "--model", "line", "--save", "fit.json"]
        done = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        assert (done.returncode, done.stderr) == (0, b"") and gradfit.load("fit.json").model == "line"

    def test_ctrl_c(self, command):
        options = (
            "--model line --solver sgd --rate 1e-9 --epochs 10000000 --log-every 10000000 --save fit.json"
        )
        with subprocess.Popen(
            [*PROGRAM, "fit", "line.csv", *options.split()],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
        ) as process:
            while (line := process.stderr.readline()) and not line.startswith(b"epoch"):
                pass
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), process.stderr.read().strip()) == (130, b"")
        assert [path.name for path in Path().iterdir()] == ["line.csv"]


def test_several_windows_and_a_net_area(command):
    write("peak.csv", "x,y", X, LINE + 9 * np.exp(-(X**2)))
    outcome = command(
        "fit peak.csv -m line --range :-3.9 --range 3.9: --exclude 8.9:10 --net-area -4:4 --json"
    )
    assert outcome.json["n_train"] == 56
    assert outcome.json["derived"]["net_area(-4:4)"]["value"] == pytest.approx(9 * np.pi**0.5, rel=0.01)


def test_windows_and_net_areas_of_dates(command):
    Path("days.csv").write_text("day,y\n" + "".join(f"2024-01-{d:02},{1 + (d == 9)}\n" for d in range(1, 21)))
    options = "--exclude 2024-01-08:2024-01-10 --net-area 2024-01-05:2024-01-15 --json"
    [area] = command(f"fit days.csv -m constant {options}").json["derived"].values()
    assert area["value"] == pytest.approx(1)


@pytest.mark.parametrize("left", ["log(rate)", "log10(`rate`)/log10(exp(1))", "other"])
def test_the_left_side_names_a_column(command, left):
    write("rates.csv", "T,noise,other,rate (1/s)", X, NOISE, LINE, np.exp(LINE))
    assert command(f"fit rates.csv -m {left}=a*T+b --json").values == pytest.approx(
        {"a": 2, "b": 1}, abs=0.01
    )
    assert "--y" in command(f"fit rates.csv -m {left}=a*T+b --y noise").err


@pytest.mark.parametrize("header", ["t (s),U (V),e (mV)", "t / s,U / V,e / mV", "t_s,U_V,e_mV"])
def test_columns_in_other_units_are_converted(command, header):
    write("volts.csv", header, X, LINE, np.full(101, 20))
    write("new.csv", "t [ms]", [2000, 3000])
    assert command("fit volts.csv -m line --sigma 3 --save fit.json --json").json[
        "reduced_chi2"
    ] == pytest.approx(1, abs=0.4)
    assert command("predict fit.json new.csv").table["y"] == pytest.approx([5, 7], abs=0.01)
    assert command("batch volts.csv -m line --y 2 --sigma 3").table["rss"] == pytest.approx(100, abs=40)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("labels", [(1234567890123456789, 1234567890123456790), ("7", "007")])
def test_where_tells_labels_apart_that_are_equal_as_numbers(command, kind, labels):
    import polars

    frame = polars.DataFrame({"id": np.repeat(labels, 101), "x": [*X, *X], "y": [*LINE, *-LINE]})
    getattr(frame, f"write_{kind}")(f"runs.{kind}")
    for label, slope in zip(labels, (2, -2), strict=True):
        found = command(f"fit runs.{kind} -m line --where id={label} --json").values
        assert found["slope"] == pytest.approx(slope, abs=0.01)
    assert command(f"fit runs.{kind} -m line --where id=1234567890123456791").status == 2
