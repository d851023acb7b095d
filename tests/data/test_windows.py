"""`range` and `exclude`, and the net area."""

import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr
from scipy import integrate, signal

import gradfit

X = np.linspace(0, 10, 201)
PEAK = 5 * np.exp(-2 * (X - 5) ** 2)
Y = PEAK + 1 + 0.3 * X + np.random.default_rng(0).normal(0, 0.1, X.size)
SIDES = (X <= 3) | (X >= 7)


@pytest.mark.parametrize(
    ("windows", "kept"),
    [
        ({"range": (0, 3)}, X <= 3),
        ({"range": [3, 0]}, X <= 3),
        ({"range": [(None, 3), (7, None)]}, SIDES),
        ({"range": np.array([[0, 2], [1, 3], [7, 99]])}, SIDES),
        ({"exclude": (3.01, 6.99)}, SIDES),
        (
            {"range": (1, 9), "exclude": [(2, 3), (4, 6)]},
            (X >= 1) & (X < 2) | (X > 3) & (X < 4) | (X > 6) & (X <= 9),
        ),
    ],
)
@pytest.mark.parametrize("model", ["spline(5)", lambda x, a, b: float(a) * x + b])
def test_windows_fit_as_the_rows_inside_them(windows, kept, model):
    expected, y = gradfit.fit(X[kept], Y[kept], model), np.where(kept, Y, np.inf)
    result = gradfit.fit(X, y, model, **windows)
    assert (result.rss, result.n_train, result.data.dropped) == (pytest.approx(expected.rss), kept.sum(), 0)
    cube = xr.DataArray([y, y], {"t": X}, ("well", "t"))
    for x, curves in ((X, [y, y]), ([X[:-1], X], [y[:-1], y]), ("t", cube), ("t", cube.chunk(well=1))):
        assert float(gradfit.fit_many(x, curves, model, **windows).rss[1]) == pytest.approx(expected.rss)


def test_ends_may_be_dates_durations_or_quantities():
    def count(x, **windows):
        return gradfit.fit(x, Y, "line", **windows).n_train

    hours = pd.date_range("2024-01-30", periods=X.size, freq="h")
    assert count(hours, range=("2024-01-31", "2024-02-01")) == 48
    assert count(hours, range=(hours[3].date(), hours[30]), exclude=(None, "2024-01-30T01:00")) == 29
    assert count(hours, exclude=("2024-02", "2024-02")) == 48
    assert count(hours - hours[0], range=(3600, pd.Timedelta("5h"))) == 5
    units = pint.get_application_registry()
    assert count(X * units.s, range=(1, 2010 * units.ms)) == 21
    assert count(np.float32(X), range=(0.1, 0.3)) == 5
    assert "since 2024-02-01" in gradfit.fit(hours, Y, "line", range=("2024-02", None)).notes[0]


@pytest.mark.parametrize(
    "window",
    [3, (1, 2, 3), "1:2", (np.nan, 1), ("a", "b"), [(1, 2), 3], (20, 30), (np.datetime64("2024"), None)],
)
def test_bad_windows_are_refused(window):
    with pytest.raises(gradfit.InputError, match=r"range|windows"):
        gradfit.fit(X, Y, "line", range=window)


def test_the_points_in_a_gap_are_drawn_and_saved(tmp_path):
    (result := gradfit.fit(X, Y, "line", range=[(1, 3), (7, 9)], sigma=0.1)).save(tmp_path / "fit.json")
    loaded = gradfit.load(tmp_path / "fit.json")
    assert loaded.net_area(3, 7) == result.net_area(3, 7)
    axes = loaded.plot().axes[0]
    assert "left out" in [text.get_text() for text in axes.get_legend().get_texts()]
    assert axes.get_ylim()[1] > Y.max()


def test_net_area_is_the_integral_above_the_background():
    inside = (X >= 3) & (X <= 7)
    for model, windows in (("gaussian + line", {}), ("line", {"exclude": (3, 7)})):
        result = gradfit.fit(X, Y, model, **windows)
        above = Y - result.components(X)["line"]
        assert result.net_area(7, 3).value == pytest.approx(integrate.trapezoid(above[inside], X[inside]))
    assert result.net_area(3, 4.321).value + result.net_area(4.321).value == pytest.approx(
        result.net_area(3).value
    )


@pytest.mark.parametrize("model", ["gaussian", "a*exp(-(x - m)^2/w) + b*x + c"])
def test_net_area_takes_a_local_baseline_where_the_model_names_none(model):
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(X.size), 2))
    result = gradfit.fit(X[rows], (PEAK + 0.1 + 0.03 * X)[rows], model)
    assert result.net_area(2.02, 8).value == pytest.approx(5 * np.sqrt(np.pi / 2))


def test_net_area_refuses_ends_beyond_the_data():
    with pytest.raises(gradfit.InputError, match="beyond"):
        gradfit.fit(X, Y, "gaussian + line", range=(2, 8)).net_area(1, 7)


def white(rng, curve):
    return curve + rng.normal(0, 0.1, X.size)


def correlated(rng, curve):
    return curve + signal.lfilter([0.07], [1, -0.7], rng.normal(size=X.size + 50))[50:]


def lopsided(rng, curve):
    """With a peak of the same area, which no Gaussian fits."""
    return white(rng, curve + PEAK * np.tanh(3 * (X - 5)) / 2)


def counts(rng, curve):
    return rng.poisson(curve)


@pytest.mark.parametrize(
    ("noise", "model", "options"),
    [
        (white, "gaussian + line", {}),
        (white, "line", {"exclude": (3, 7), "test": 0.2}),
        (white, "gaussian", {}),
        (lopsided, "gaussian + line", {}),
        (correlated, "gaussian + line", {}),
        (counts, "gaussian + line", {"loss": "poisson"}),
    ],
)
def test_net_area_covers_the_truth(noise, model, options):
    rng, curve = np.random.default_rng(1), PEAK + (1 + 0.3 * X) * ("line" in model)
    start = {"height": 5, "center": 5, "fwhm": 1} if "gaussian" in model else {}
    areas = [
        gradfit.fit(X, noise(rng, curve), model, start=start, **options).net_area(3, 7) for _ in range(300)
    ]
    covered = [low < 5 * np.sqrt(np.pi / 2) < high for low, high in (area.interval for area in areas)]
    assert 0.91 < np.mean(covered) < 0.985
    if noise is not correlated:
        scatter = np.std([area.value for area in areas])
        assert np.mean([area.stderr for area in areas]) == pytest.approx(scatter, rel=0.12)
