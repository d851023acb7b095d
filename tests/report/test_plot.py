import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

import gradfit
from gradfit import InputError

X = np.linspace(0, 10, 200)
NOISE = np.random.default_rng(1).normal(0, 0.02, X.size)
MARKUP = '$a_$ </script><img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def peaks():
    y = np.exp(-((X - 3) ** 2)) + 0.5 * np.exp(-((X - 7) ** 2)) + 0.1 * X + NOISE
    return gradfit.fit(pd.Series(X, name=MARKUP), y, "gaussians(2) + line", test=0.2)


@pytest.fixture(scope="module")
def line():
    return gradfit.fit(X, 2 * X - 30 + NOISE, "line")


def drawn(axes):
    """The points of each line, by its marker or, if it has none, by its colour."""
    return {
        line.get_color() if line.get_marker() == "None" else line.get_marker(): line.get_xydata()
        for line in axes.lines
    }


def curve(axes):
    return drawn(axes)[gradfit.report.style.CURVE]


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_the_plot_shows_points_curve_components_and_residuals(peaks):
    figure = peaks.plot(band="confidence")
    main, below = figure.axes
    assert legend(figure) == [
        "training points",
        "test points",
        "fit",
        "95 % confidence band",
        "background",
        "peaks",
    ]
    np.testing.assert_array_equal(drawn(main)["D"].T, [peaks.test.x[0], peaks.test.y])
    x, y = curve(main).T
    np.testing.assert_allclose(y, peaks.predict(x))
    np.testing.assert_allclose(drawn(below)["o"][:, 1], peaks.train.y - peaks.predict(peaks.train.x[0]))
    x, y = drawn(main)[gradfit.report.style.PARTS[1]].T
    parts = peaks.components(x)
    np.testing.assert_allclose(y, parts["gaussian 2"] + parts["line"])


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")])
def test_formats(peaks, tmp_path, suffix, start):
    peaks.plot(tmp_path / f"fit.{suffix}")  # As mathematics, the label of x would not parse.
    assert [path.read_bytes()[: len(start)] for path in tmp_path.iterdir()] == [start]


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        (-2e4 * X, -8e4 * X + NOISE, {"range": (0, -2e5), "title": ""}),
        (7.2139e9 + 2e4 * X, 1e-9 * (X + NOISE), {"band": "both"}),
        (X, 300 + X + NOISE, {"log_y": True}),
    ],
)
def test_no_text_runs_off_the_picture(tmp_path, x, y, options):
    gradfit.fit(x, y, "line", test=0.2).plot(tmp_path / "fit.png", **options)
    picture = imread(tmp_path / "fit.png")
    assert picture.min() < 0.1 and picture[[0, -1]].min() == picture[:, [0, -1]].min() == 1


def test_the_range_may_descend_and_reach_beyond_the_data(line):
    main = line.plot(range=(30, 5)).axes[0]
    assert main.get_xlim() == (30, 5)
    assert drawn(main)["o"][:, 0].min() >= 5
    assert main.get_ylim()[1] > line.predict(30)


def test_a_pole_does_not_flatten_the_data():
    result = gradfit.fit(X, 1 / (X - 10.5) + NOISE, "a/(x - b)", start={"a": 1, "b": 10.5})
    assert np.abs(result.plot(range=(0, 15)).axes[0].get_ylim()).max() < 10


def test_thinning_keeps_a_lone_outlier_and_a_narrow_peak():
    x = np.linspace(0, 1e4, 10**6)
    y = 5 * np.exp(-(((x - 3333.3) / 0.1) ** 2)) + np.random.default_rng(0).normal(0, 0.1, x.size)
    y[765_432] = -3
    result = gradfit.fit(x, y, "a*exp(-((x - 3000 - m)/s)^2)", start={"a": 5, "m": 333.3, "s": 0.1})
    main, below = result.plot().axes
    dots = drawn(main)["o"]
    assert len(dots) < 100_000
    assert dots[:, 1].min() == -3 and dots[:, 1].max() > 4.8 and drawn(below)["o"][:, 1].min() == -3
    assert curve(main)[:, 1].max() == pytest.approx(result.params["a"].value, rel=0.005)


def test_two_hundred_peaks_share_one_line_of_the_legend():
    x, centers = np.linspace(0, 2000, 6000), np.arange(5, 2000, 10.0)
    y = np.exp(-((x[:, None] - centers) ** 2)).sum(axis=1)
    fixed = {f"center{k}": center for k, center in enumerate(centers, 1)} | {"fwhm": 1.665}
    figure = gradfit.fit(x, y, "gaussians(200)", fixed=fixed, start={"height": 1}).plot()
    assert legend(figure) == ["data", "fit", "peaks"]
    assert len(figure.axes[0].collections) == 200


def test_a_dose_of_zero_has_its_place_on_a_logarithmic_axis():
    dose = np.repeat([0, *np.geomspace(1e-9, 1e-4, 9)], 3)
    result = gradfit.fit(dose, 100 / (1 + dose / 3e-7) + 100 * NOISE[:30], "dose_response")
    main, below = result.plot().axes
    x = drawn(main)["o"][:, 0]
    assert main.get_xscale() == "log" and len(x) == 30 and x.min() > main.get_xlim()[0] > 0
    assert (below.get_xticks()[0], below.get_xticklabels()[0].get_text()) == (x.min(), "0")
    assert result.plot(log_x=False).axes[0].get_xscale() == "linear"


def test_outliers_are_marked():
    y = 2 * X + NOISE
    y[[20, 90]] += 5
    marked = drawn(gradfit.fit(X, y, "line", loss="cauchy").plot().axes[0])["x"][:, 0]
    assert {*X[[20, 90]]} <= {*marked} and len(marked) < 5


def test_several_variables_are_drawn_against_the_fit():
    x = {"x1": X, "x2": np.sin(X)}
    result = gradfit.fit(x, X - 3 * np.sin(X) + NOISE, "a*x1 + b*x2")
    main, below = result.plot().axes
    np.testing.assert_allclose(drawn(main)["o"][:, 0], result.predict(x))
    assert below.get_xlabel() == "fitted y"
    with pytest.raises(InputError, match="one variable"):
        result.plot(band="confidence")


def test_a_convolution_is_drawn_at_the_data():
    def blurred(x, a, tau):
        return np.convolve(a * np.exp(-x / tau), np.ones(9) / 9)[: len(x)]

    result = gradfit.fit(X, blurred(X, 3, 2), blurred, start={"a": 2, "tau": 1})
    np.testing.assert_allclose(curve(result.plot().axes[0]).T, [X, blurred(X, 3, 2)], atol=1e-6)


def test_dates_name_their_unit_and_origin():
    result = gradfit.fit(np.datetime64("2024-03-01") + np.arange(200), X + NOISE, "line")
    assert result.plot().axes[1].get_xlabel() == "x (days since 2024-03-01)"


def test_drawing_into_given_axes(line):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert line.plot(ax=right) is figure
    assert len(figure.axes) == 2 and not left.lines and len(drawn(right)["o"]) == 200


@pytest.mark.parametrize(("x", "y", "model"), [([1], [2], "constant"), ([3, 3, 3], [0, 0, 0], "line")])
def test_degenerate_fits_can_still_be_shown(tmp_path, x, y, model):
    result = gradfit.fit(x, y, model)
    low, high = result.plot(tmp_path / "fit.png", band="both").axes[0].get_ylim()
    assert low < y[0] < high
    result.report(tmp_path / "fit.html", band="both")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "fit.bmp"}, r"\.png, \.svg or \.pdf"),
        ({"path": "missing/fit.png"}, "Cannot write"),
        ({"range": (1, 1)}, "different"),
        ({"range": 5}, "two numbers"),
        ({"range": (20, None)}, "no points"),
        ({"band": "confidance"}, "Did you mean 'confidence'"),
        ({"log_y": True}, "no value above 0"),
    ],
)
def test_bad_options(line, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        line.plot(**options)
    assert not list(tmp_path.iterdir())


# Zooms as a reader's drag would, then writes what the page holds into an attribute.
PROBE = """<script>
const blocked = [];
document.addEventListener("securitypolicyviolation", event => blocked.push(event.blockedURI));
addEventListener("load", async () => {
  const ticks = () => [...document.querySelectorAll(".xtick text")].map(tick => tick.textContent);
  const before = ticks().at(-1);
  await Plotly.relayout("plot", {"xaxis.range": [2, 4]});
  document.body.dataset.found = [
    document.title, document.querySelector(".xtitle").textContent, before, ticks().at(-1),
    document.querySelector(".annotation-text").textContent,
    document.querySelectorAll(".scatterlayer .point").length > 0, document.querySelectorAll("img").length,
    performance.getEntriesByType("resource").length + blocked.length,
  ].join("|");
});
</script>"""


def test_the_page_works_offline_in_a_browser(peaks, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not on PATH")
    page = tmp_path / "fit.html"
    peaks.report(page, band="both")
    written = page.read_text(encoding="utf-8")
    assert "default-src 'none'" in written
    page.write_text(written.replace("<title>", PROBE + "<title>", 1), encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --virtual-time-budget=5000 --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    found = re.search(r'<body [^>]*?data-found="([^"]*)"', dom)
    assert found, "the plot was not drawn"
    assert unescape(found[1]).split("|") == [f"y against {MARKUP}", MARKUP, "10", "4", "1", "true", "0", "0"]
    assert all(f"<td>{name}</td>" in dom for name in peaks.params)


def test_a_power_law_over_decades_is_drawn_on_two_logarithmic_axes():
    x = np.geomspace(0.01, 1000, 30)
    result = gradfit.fit(x, 3 * x**0.8 * (1 + NOISE[:30]), "power_law")
    assert result.plot().axes[0].get_yscale() == "log"
    assert result.plot(log_y=False).axes[0].get_yscale() == "linear"
    assert gradfit.fit(x, 3 * x**0.2, "power_law").plot().axes[0].get_yscale() == "linear"
