"""Saving, loading and copying results."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import signal, special

import gradfit
from gradfit.problem.problem import Problem
from gradfit.saving import document, storage

FIXTURES = Path(__file__).parents[1] / "fixtures"
X = np.linspace(0, 10, 60)
DAYS = np.datetime64("2024-01-01") + np.arange(60)
NOISE = np.random.default_rng(0).standard_normal(60)
PEAK = 5 * np.exp(-((X - 4) ** 2)) + 0.2 * X + 1
Y = PEAK + 0.1 * NOISE


def traced(x, a, m, s, slope, c):
    return a * np.exp(-((x - m) ** 2) / s) + np.where(x > -np.inf, slope * x, special.erf(x)) + c


def untraced(x, a, b):
    return a * np.array(list(x)) + b


CASES = {
    "held out": (X, Y, "gaussian + line", {"test": 0.2, "sigma": 0.1 + X / 100}),
    "known": (
        X,
        Y,
        "voigts(2) + line",
        {"ties": {"center2": "center1 + 3"}, "share": ["fwhm"], "fixed": {"fraction": 0.1}},
    ),
    "correlated": (
        X,
        PEAK * (1 + signal.lfilter([0.03], [1, -0.8], NOISE)),
        traced,
        {"bounds": {"a": (0, None)}},
    ),
    "far polynomial": (X + 2000, Y, "poly(9)", {}),
    "spline": (X, Y, "spline(8)", {"sigma": 0.3, "relative_sigma": True}),
    "chosen": (X, Y, "auto", {}),
    "counts": (X, np.round(3 * Y), "gaussian + constant", {"loss": "poisson"}),
    "robust": (X, Y + 9 * (NOISE > 1.5), "gaussian + line", {"loss": "cauchy"}),
    "undetermined": (X, X + NOISE, "y = -a*x*b + -c", {}),
    "step": (X, 9 * (X > 5) + NOISE, "a + b*(x > x0)", {}),
    "dates": (DAYS, Y, "line", {"solver": "adam"}),
    "variables": ({"t": X, "my µ": NOISE}, Y, "a*t + b*`my µ`", {}),
    "all fixed": (X, Y, "constant", {"fixed": {"offset": 2}}),
    "no freedom": (X[:2], Y[:2], "line", {}),
}


def fitted(name):
    x, y, model, options = CASES[name]
    return x, gradfit.fit(x, y, model, **options)


def everything(result, x):
    estimates = [*result.params.values(), *result.derived.values(), *(peak.area for peak in result.peaks)]
    names = (
        "model rss rmse test_rmse n_train n_test converged warnings notes history r_squared aic reduced_chi2"
    )
    return [
        [(p.value, p.stderr, p.interval) for p in estimates],
        [getattr(result, name) for name in [*names.split(), "covariance", "outliers"]],
        [result.predict(x), result.band(x), result.band(x, "prediction"), result.components(x)],
        [list(result.params), list(result.ranking), str(result)],
    ]


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_result_is_the_same_and_fits_nothing(name, tmp_path, monkeypatch):
    x, result = fitted(name)
    result.save(tmp_path / "fit.json")
    expected = everything(result, x)
    for method in ("gram", "table"):
        monkeypatch.setattr(Problem, method, None)
    loaded = gradfit.load(tmp_path / "fit.json")
    np.testing.assert_equal(everything(loaded, x), expected)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "fit.json").read_text()
    json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize("name", CASES)
def test_copies_are_the_same(name):
    x, result = fitted(name)
    fresh = pickle.loads(pickle.dumps(result))
    expected = everything(result, x)
    for other in (fresh, pickle.loads(pickle.dumps(result)), copy.copy(result), copy.deepcopy(result)):
        np.testing.assert_equal(everything(other, x), expected)


def test_an_estimate_is_pickled_without_the_data():
    estimate = fitted("held out")[1].params["center"]
    assert len(packed := pickle.dumps(estimate)) < 200 and pickle.loads(packed).interval == estimate.interval


def test_a_traced_function_predicts_in_a_new_process(tmp_path):
    result = fitted("correlated")[1]
    result.save(tmp_path / "fit.json")
    code = (
        "import gradfit; r = gradfit.load('fit.json'); print(r.predict(4.2), *r.band(4.2), *r.profile()['m'])"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    ).stdout
    expected = [result.predict(4.2), *result.band(4.2), *result.profile()["m"]]
    assert list(map(float, printed.split())) == expected


def test_an_untraced_function_can_be_pickled_but_not_saved(tmp_path):
    result, path = gradfit.fit(X, Y, untraced), tmp_path / "fit.json"
    path.write_text("earlier")
    with pytest.raises(gradfit.InputError, match="untraced cannot be saved"):
        result.save(path)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]
    np.testing.assert_equal(everything(pickle.loads(pickle.dumps(result)), X), everything(result, X))


def test_of_large_data_a_sample_is_kept(tmp_path):
    x = np.linspace(0, 10, 3 * storage.MOST_POINTS)
    result = gradfit.fit(x, x + (1 + x) * np.random.default_rng(0).standard_normal(x.size), "line", test=0.1)
    result.save(tmp_path / "fit.json")
    loaded = pickle.loads(pickle.dumps(gradfit.load(tmp_path / "fit.json")))
    assert (tmp_path / "fit.json").stat().st_size < 600_000
    np.testing.assert_equal(everything(loaded, X), everything(result, X))
    with pytest.raises(gradfit.InputError, match="kept only"):
        loaded.bootstrap()


@pytest.mark.parametrize("name", ["text", "function"])
def test_files_of_format_1_still_load(name):
    """The files and the numbers beside them were written by version 0.1.0, and must never be made anew."""
    result = gradfit.load(FIXTURES / f"format1_{name}.json")
    expected = json.loads((FIXTURES / "format1_expected.json").read_text())[name]
    x = expected["x"]
    found = [result.predict(x), *result.band(x), *result.band(x, "prediction")]
    np.testing.assert_allclose(found, expected["curves"], rtol=1e-9)
    found = [(p.value, p.stderr, *p.interval) for p in result.params.values()]
    np.testing.assert_allclose(found, expected["params"], rtol=1e-9)


def write(path, content):
    """With a right checksum, so that what lies behind it is tested."""
    content["checksum"] = document.checksum(document.compact(content["fit"]))
    path.write_text(json.dumps(content, indent=1))
    return path


def test_unreadable_files(tmp_path):
    text, path = (FIXTURES / "format1_text.json").read_text(), tmp_path / "fit.json"
    for content, message in [
        ("", "not valid JSON"),
        (text[: len(text) // 2], "not valid JSON"),
        ('{"a":' * 100_000, "not valid JSON"),
        ("[1]", "not a saved fit"),
        ('{"model": "line"}', "not a saved fit"),
        (text.replace('"format":1', '"format":3'), "newer"),
        (text.replace('"format":1', '"format":true'), "damaged"),
        (text.replace("7", "8"), "checksum"),
    ]:
        path.write_text(content)
        with pytest.raises(gradfit.InputError, match=message):
            gradfit.load(path)
    for other in (tmp_path, tmp_path / "absent.json", None):
        with pytest.raises(gradfit.InputError):
            gradfit.load(other)


@pytest.mark.parametrize("op", ["add", "mul"])
def test_a_function_that_would_unfold_without_end_is_refused(op, tmp_path):
    content = json.loads((FIXTURES / "format1_function.json").read_text())
    content["fit"]["model"]["function"] = [["parameter", "a"], *([op, k, k] for k in range(80))]
    with pytest.raises(gradfit.InputError, match="terms"):
        gradfit.load(write(tmp_path / "fit.json", content))


def places(value):
    """Each container with each of its keys, but only the first items of lists of numbers."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in list(keys)[: 1 if keys and isinstance(value, list) and isinstance(value[0], float) else None]:
        yield value, key
        yield from places(value[key])


ODD = [
    None,
    True,
    -1,
    0,
    3,
    10**400,
    1e308,
    -0.5,
    "nan",
    "inf",
    "-inf",
    "",
    "x",
    "\ud800",
    [],
    [[]],
    [0],
    {},
    {"a": 1},
]


@pytest.mark.parametrize("name", ["text", "function"])
def test_a_changed_file_is_refused_or_works(name, tmp_path):
    text, rng, refused = (FIXTURES / f"format1_{name}.json").read_text(), np.random.default_rng(0), 0
    for _ in range(250):
        content = json.loads(text)
        found = list(places(content["fit"]))
        container, key = found[rng.integers(len(found))]
        if rng.random() < 0.1:
            del container[key]
        else:
            container[key] = ODD[rng.integers(len(ODD))]
        try:
            loaded = gradfit.load(write(tmp_path / "fit.json", content))
        except gradfit.InputError:
            refused += 1
        else:
            everything(loaded, X)
    assert 125 < refused < 250
