"""The page in Chromium with no graphics card: from a gesture to the frame that shows its outcome.

There is no peer to time. In its place stands the time that the page may take.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Case, Timed

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "page"))
from browsing import CHROMIUM, Visitor, chromium, serving

REFIT, FRAME = 0.2, 1 / 30
# The page's own clock, from the release of the button until the frame after the drawing has been painted.
STOPWATCH = """() => {
    const once = (name) => new Promise((done) => plot.addEventListener(name, done, { once: true }));
    window.elapsed = once("pointerup").then(async ({ timeStamp }) => {
        await once("drawn");
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        return (performance.now() - timeStamp) / 1000;
    });
}"""
# A sideways turn of the wheel in every frame.
PANNING = """async () => {
    const began = performance.now();
    for (let k = 0; k < 60; k++) {
        plot.dispatchEvent(new WheelEvent("wheel", { deltaX: k < 30 ? 4 : -4 }));
        await new Promise(requestAnimationFrame);
    }
    return (performance.now() - began) / 60_000;
}"""


def spectrum(count):
    x, peaks = (
        np.linspace(0, 10, count),
        [(1.0, 1.5, 0.5), (0.55, 2.2, 0.7), (0.8, 5.0, 1.2), (0.35, 8.0, 0.6)],
    )
    y = sum(height * np.exp(-np.log(16) * ((x - center) / fwhm) ** 2) for height, center, fwhm in peaks)
    return np.column_stack([x, np.random.default_rng(0).normal(y + 0.02 * x, 0.015)])


def refit(user, key, gesture):
    """The answer is whether the fit changed. No two gestures are alike, so that no fit is remembered."""
    before = user.ask("state.fit.values")
    user.page.keyboard.press(key)
    user.page.evaluate(STOPWATCH)
    gesture()
    found = Timed(user.page.evaluate("elapsed"), user.ask("state.fit.values") != before)
    user.press("↶ Undo")
    return found


def cases(scale):
    if not CHROMIUM:
        return
    random, points = np.random.default_rng(0), spectrum(2000 * scale)
    case = partial(Case, peer_name="its limit", agree=lambda ours, _: ours, goal=1)
    with tempfile.TemporaryDirectory() as folder, serving() as address, chromium() as browser:
        np.save(few := Path(folder, "few.npy"), points)
        np.save(many := Path(folder, "many.npy"), spectrum(1_000_000))
        user = Visitor(browser, address)
        user.page.locator("#welcome").wait_for()
        user.choose(few)
        gestures = {
            "leave out a point": ("v", lambda: user.click(*random.choice(points[1200 * scale :]))),
            "add a peak": ("p", lambda: user.click(random.uniform(5.2, 5.5), 0.8)),
            "choose a range, and with it the model": (
                "r",
                lambda: user.drag(user.pixels(0.1, 0.5), user.pixels(random.uniform(9, 10), 0.5)),
            ),
        }
        for name, gesture in gestures.items():
            ours = partial(refit, user, *gesture)
            yield case(f"page: {name}, {len(points):,} points", ours, peer=lambda: Timed(REFIT, None))
        if scale > 1:
            return
        user.choose(many)
        yield case(
            "page: a frame of panning, 1,000,000 points",
            lambda: Timed(user.page.evaluate(PANNING), "1,000,000" in user.text("#status")),
            peer=lambda: Timed(FRAME, None),
        )
