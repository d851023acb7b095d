"""`gradfit open` in a process of its own, and its page in Chromium, for the tests and the benchmark."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
LAPTOP = {"width": 1366, "height": 768}


@contextmanager
def serving(*arguments, **how):
    """Yields the address."""
    command = [sys.executable, "-m", "gradfit", "open", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **how) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as browser,
    ):
        yield browser


class Visitor:
    """Does what a user does, and waits for the page to settle."""

    def __init__(self, browser, address, **options):
        self.page, self.faults = browser.new_page(**{"viewport": LAPTOP} | options), []
        self.page.set_default_timeout(90_000)  # The first fit on a machine compiles.
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        self.page.goto(address)

    def ask(self, code):
        """An expression of the page's own modules."""
        modules = "const {state} = await import('./store.js'), {scale, drawn} = await import('./plot.js');"
        return self.page.evaluate(f"async () => {{ {modules} return {code}; }}")

    def settle(self):
        self.page.locator("body[aria-busy=false] #results:not([aria-busy=true])").wait_for()
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    @contextmanager
    def refitting(self, job="fit"):
        with self.page.expect_response(f"**/{job}") as answer:
            yield
        answer.value.finished()
        self.settle()

    def choose(self, *paths):
        with self.refitting():
            self.page.set_input_files("#chooser", paths)

    def press(self, name):
        with self.refitting():
            self.page.get_by_label(name, exact=True).or_(self.button(name)).first.click()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def pick(self, name, value):
        with self.refitting():
            self.page.locator(f'select[aria-label="{name}"]').select_option(value)

    def enter(self, name, text):
        with self.refitting():
            self.page.get_by_role("textbox", name=name, exact=True).select_text()
            self.page.keyboard.type(text)  # Key by key, since `fill` passes by the page's handlers.
            self.page.keyboard.press("Enter")

    def pixels(self, x, y, axis="y"):
        box = self.page.locator("#plot").bounding_box()
        left, top = self.ask(f"[scale('x').pixel({x}), scale('{axis}').pixel({y})]")
        return box["x"] + left, box["y"] + top

    def click(self, *place):
        with self.refitting():
            self.page.mouse.click(*self.pixels(*place))

    def drag(self, start, end, job="fit"):
        with self.refitting(job):
            self.page.mouse.move(*start)
            self.page.mouse.down()
            self.page.mouse.move(*end, steps=3)
            self.page.mouse.up()

    def text(self, selector):
        return self.page.locator(selector).inner_text()
