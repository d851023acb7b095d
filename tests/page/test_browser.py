"""The page in Chromium, used as people use it. What it shows is compared with the library's own fits."""

import csv
import io
import json

import numpy as np
import pytest
import xlsxwriter
from browsing import CHROMIUM, Visitor, chromium, serving

import gradfit
from gradfit.cli.page.examples import example

pytest.importorskip("playwright")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
PEAKS, DECAY, DOSES = (gradfit.read(example(name)[1]) for name in ("peaks", "decay", "doses"))


@pytest.fixture(scope="module")
def visitor():
    with serving() as address, chromium() as browser:
        yield Visitor(browser, address)


@pytest.fixture
def user(visitor):
    yield visitor
    faults, visitor.faults[:] = list(visitor.faults), []
    assert faults == []


@pytest.fixture
def opening(user, tmp_path):
    def opened(name, content=None):
        path = tmp_path / (name if content else f"{name}.csv")
        path.write_bytes(content or example(name)[1].read())
        user.choose(path)
        return path

    user.page.locator("#welcome, #chosen").locator("visible=true").wait_for()
    if user.page.locator("#chosen").is_visible():
        user.page.keyboard.press("Escape")
        user.page.get_by_role("tab", name="Plot").click()
    return opened


def assert_shows(user, expected):
    """The model, and each value and interval in the table, to the digits that it has."""
    assert user.text("#chosen") == expected.model
    rows = user.page.locator("#parameters tbody tr:not(.more)").evaluate_all(
        "rows => rows.map(({cells}) => [cells[0].innerText, cells[1].firstChild.value, cells[3].innerText])"
    )
    assert [row[0].split("\n")[0] for row in rows] == list(expected.params)
    assert any(" to " in interval for *_, interval in rows)
    for (_, value, interval), own in zip(rows, expected.params.values(), strict=True):
        shown = [float(text) for text in [value, *interval.split(" to ") * (" to " in interval)]]
        close = max(0.06 * own.stderr if " to " in interval else 0, 1e-5 * abs(own.value))
        assert shown == pytest.approx([own.value, *own.interval][: len(shown)], abs=close)


def test_an_example_is_fitted_with_no_further_click_and_its_runners_up_are_one_away(user, opening):
    if user.page.locator("#welcome").is_visible():
        user.press("Decays")
    else:
        user.pick("File", "example/decay")
    automatic = gradfit.fit(DECAY.x, DECAY.y)
    assert_shows(user, automatic)
    assert "confidence band" in user.page.text_content(".legend")
    assert user.ask("drawn.series.map((own) => own.x.length)") == [len(DECAY)] * 2
    for rival in automatic.ranking[1], automatic.ranking[0]:
        user.press(f"Use {rival.model}")
        assert_shows(user, gradfit.fit(DECAY.x, DECAY.y, rival.model))


def test_ranges_and_points_are_left_out_by_pointing_and_all_of_it_is_undone(user, opening):
    opening("decay")
    x, y, model, keys = DECAY.x, DECAY.y, "a*exp(-x/tau) + c", user.page.keyboard
    user.enter("Model", model)
    user.page.get_by_text("Choose range").click()
    user.drag(user.pixels(0.47, 3), user.pixels(8.07, 3))
    keys.press("e")
    user.drag(user.pixels(4.07, 3), user.pixels(3.13, 3))
    keys.press("v")
    user.click(x[6], y[6])
    windows = {"range": (0.47, 8.07), "exclude": (3.13, 4.07)}
    last = gradfit.fit(np.delete(x, 6), np.delete(y, 6), model, **windows)
    assert_shows(user, last)
    user.page.fill("#model", "half typed")
    with user.refitting():
        user.page.reload()
    assert_shows(user, last)
    assert user.page.input_value("#model") == "half typed"
    for kept in windows, {"range": windows["range"]}, {}:
        with user.refitting():
            keys.press("Control+z")
        assert_shows(user, gradfit.fit(x, y, model, **kept))
    for _ in range(3):
        user.press("↷ Redo")
    assert_shows(user, last)
    user.click(x[6], y[6])
    user.press("Remove: Range 1")
    assert_shows(user, gradfit.fit(x, y, model, exclude=windows["exclude"]))


def test_peaks_are_removed_added_moved_and_reshaped(user, opening):
    opening("peaks")
    x, y, page = PEAKS.x, PEAKS.y, user.page
    page.get_by_label("Peak 4", exact=True).hover()
    user.press("Remove peak 4")
    assert user.text("#chosen") == "gaussians(3) + line"
    page.keyboard.press("p")
    user.click(7.85, 0.6)
    assert_shows(user, gradfit.fit(x, y, "gaussians(4) + line"))
    box = page.get_by_label("Peak 2", exact=True).bounding_box()
    page.keyboard.down("Shift")
    user.drag((box["x"] + 10, box["y"] + 10), user.pixels(2.7, 0.7))
    page.keyboard.up("Shift")
    center = float(page.get_by_label("Value of center2").input_value())
    assert center == pytest.approx(2.7, abs=0.02)
    assert_shows(user, gradfit.fit(x, y, "gaussians(4) + line", fixed={"center2": center}))
    user.press("Fix center2")
    user.pick("Background", "poly(2)")
    user.pick("Shape", "skew_normal")
    assert_shows(user, gradfit.fit(x, y, "skew_normals(4) + poly(2)"))


def test_groups_are_picked_and_parameters_fixed_bounded_tied_and_shared(user, opening):
    opening("doses")
    user.pick("Group", "compound")
    user.pick("Curve", "dose_response")
    user.page.get_by_label("Bound, tie or share hill[1]").click()
    user.press("Share hill")
    user.enter("Value of bottom[1]", "5")
    user.enter("Value of top[2]", "=top[1]")
    user.page.get_by_label("Bound, tie or share ec50[2]").click()
    user.enter("Upper bound of ec50[2]", "2")
    user.enter("Prior of ec50[2]", "0.8 +- 0.01")
    user.pick("Loss", "huber")
    known = {"fixed": {"bottom[1]": 5}, "ties": {"top[2]": "top[1]"}, "bounds": {"ec50[2]": (None, 2)}}
    how = {"group": DOSES["compound"], "share": ["hill"], "loss": "huber", "priors": {"ec50[2]": (0.8, 0.01)}}
    assert_shows(user, gradfit.fit(DOSES.x, DOSES.y, "dose_response", **how, **known))
    assert "to 2" in user.text("#parameters")


def test_pasted_cells_take_rate_equations_and_a_slip_is_shown_at_its_place(user, opening):
    t, noise = np.arange(20) / 4, np.random.default_rng(0).normal
    a, b = noise([np.exp(-t), 1 - np.exp(-t)], 0.01).round(4)
    cells = "\n".join(["t\tA\tB", *("\t".join(map(str, row)) for row in zip(t, a, b, strict=True))])
    with user.refitting():
        user.page.evaluate(
            """(text) => { const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            document.dispatchEvent(new ClipboardEvent("paste", {clipboardData})); }""",
            cells,
        )
    model = "A' = -k*A; B' = k*A; A(0) = A0; B(0) = 0"
    user.enter("Model", model.replace("= k*A", "= k*)A"))
    assert user.text("#model-problem mark") == ")"
    assert user.page.evaluate("document.activeElement.selectionStart") == model.index("= k*A") + 4
    assert_shows(user, gradfit.fit(t, a))
    user.enter("Model", model)
    assert_shows(user, gradfit.fit(t, {"A": a, "B": b}, model))
    user.click(t[5], b[5], "y3")
    assert_shows(user, gradfit.fit(t, {"A": a, "B": np.where(t == t[5], np.nan, b)}, model))


def test_a_workbook_asks_for_its_sheet_and_names_stay_text(user, opening):
    opening("decay")
    opening("broken.xlsx", b"PK\x03\x04 and no more")
    assert "broken.xlsx" in user.text("#notice")
    assert_shows(user, gradfit.fit(DECAY.x, DECAY.y))
    name, content, sigma = "<img src=x onerror=alert(1)>", io.BytesIO(), 0.1 + DECAY.x / 50
    with xlsxwriter.Workbook(content) as book:
        for sheet in map(book.add_worksheet, ["first", "<b>second"]):
            for k, column in enumerate([["t", *DECAY.x], ["a", *DECAY[2]], [name, *DECAY[3]], ["s", *sigma]]):
                sheet.write_column(0, k, column)
    with user.refitting():
        user.page.evaluate(
            """(bytes) => { const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], "<i>.xlsx"));
            document.dispatchEvent(new DragEvent("drop", {dataTransfer})); }""",
            list(content.getvalue()),
        )
    with user.refitting():
        user.page.locator("#notice button", has_text="<b>second").click()
    user.pick("y", name)
    user.pick("Errors", "s")
    assert_shows(user, gradfit.fit(DECAY.x, DECAY[3], sigma=sigma))
    assert user.page.text_content(".ytitle") == name
    user.page.get_by_role("tab", name="Table").click()
    assert name in user.text("#table-tab thead") and str(DECAY[3][7]) in user.text("#table-tab tbody")
    assert user.page.locator("img, i, #notice b").count() == 0


def test_the_fit_is_taken_away_and_opened_again(user, opening):
    opening("decay")
    expected, page = gradfit.fit(DECAY.x, DECAY.y), user.page

    def download(name):
        with page.expect_download() as started:
            user.button(name).click()
        return started.value.path().read_bytes()

    page.get_by_role("tab", name="Other curves").click()
    others = list(csv.DictReader(io.StringIO(download("Download CSV").decode())))
    for k in range(3):
        own = (gradfit.fit(DECAY.x, DECAY[k + 2], expected.model) if k else expected).params["tau"]
        assert (others[k]["curve"], float(others[k]["tau"])) == (f"sample {k + 1}", own.value)
    page.get_by_role("tab", name="Export").click()
    assert user.text("#command") == "gradfit fit decay.csv"
    for name, mark in {"PNG": b"\x89PNG", "SVG": b"<svg", "PDF": b"%PDF", "HTML report": b"<html"}.items():
        assert mark in download(name)[:500]
    assert repr(expected.params["tau"].value).encode() in download("Parameters")
    saved = download("Saved fit")
    opening("doses")
    assert gradfit.load(opening("kept.json", saved)).params["tau"].value == expected.params["tau"].value
    assert_shows(user, expected)


def test_the_keyboard_alone_leaves_out_a_point_and_removes_a_peak(user, opening):
    opening("peaks")
    keys = user.page.keyboard
    keys.press("v")
    user.page.focus("#plot")
    keys.press("Shift+ArrowRight")
    with user.refitting():
        keys.press("Enter")
    assert user.page.get_by_label("Left out 1", exact=True).input_value() == "absorbance=10"
    keys.press("Tab")
    with user.refitting():
        keys.press("Delete")
    assert user.text("#chosen") == "gaussians(3) + line"


def test_a_late_answer_does_not_replace_a_newer_one(user, opening):
    opening("decay")
    held, page = [], user.page
    page.route("**/fit", lambda route: held.append((route, route.fetch())), times=1)
    page.get_by_label("Curve", exact=True).first.select_option("line")
    while not held:
        page.wait_for_timeout(20)
    user.enter("Model", "poly(2)")
    with user.refitting():
        held[0][0].fulfill(response=held[0][1])
    assert json.loads(held[0][1].body())["model"] == "line"
    assert_shows(user, gradfit.fit(DECAY.x, DECAY.y, "poly(2)"))


def test_many_points_are_thinned_and_long_work_on_them_can_be_cancelled(user, opening):
    x, content, page = np.linspace(0, 10, 200_000), io.BytesIO(), user.page
    y = np.random.default_rng(0).normal(2 * x, 0.5)
    np.save(content, np.column_stack([x, y]))
    opening("many.npy", content.getvalue())
    assert user.ask("drawn.series[0].x.length") < 20_000
    page.mouse.move(*user.pixels(5, 10))
    with user.refitting("picture"):
        page.mouse.wheel(0, -300)
    before = user.ask("state.view.range")
    user.drag(user.pixels(5, 17), user.pixels(4, 17), "picture")
    assert user.ask("state.view.range") == pytest.approx(np.add(before, 1), abs=0.03)
    page.fill("#model", "voigts(150) + spline(100)")
    page.keyboard.press("Enter")
    page.get_by_text("Fitting voigts(150)").wait_for()
    user.button("Cancel").click()
    user.enter("Model", "poly(2)")
    assert_shows(user, gradfit.fit(x, y, "poly(2)"))


def test_a_column_that_was_taken_for_x_can_be_picked_as_the_group(user, opening):
    rows = (f"{curve},{dose},{curve * dose + (-1) ** dose / 10}" for curve in (1, 2, 3) for dose in range(8))
    opening("curves.csv", "\n".join(["curve,dose,effect", *rows]).encode())
    user.enter("Model", "a*x")
    user.pick("Group", "curve")
    assert float(user.ask("state.fit.values['a[3]'][0]")) == pytest.approx(3, abs=0.01)
