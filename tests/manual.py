"""Runs the manual's examples. As a script, it writes their outputs and pictures into the manual:

    python tests/manual.py [PAGE...]

A page's `python` blocks and gradfit commands run in order, in a folder that holds the examples. A `text`
block is the output of the last example above it, and `pictures/NAME.png` is the NAME.png that one of them
wrote. A line of "…" in an output stands for paragraphs that are left out, and an indented one for the rest of
its own paragraph. Examples should round what they print, since the last digits depend on the processor.
"""

import io
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from PIL import Image

from gradfit.cli.app import run

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PICTURES = ROOT / "docs" / "pictures"
SCREENSHOT = "page.png"
CUT = "…"

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^\$ |\.venv/bin/)gradfit (.*)", re.MULTILINE)
COMPILING = re.compile(r"^gradfit: compiling.*\n", re.MULTILINE)


def refreshed(page, folder):
    """The page's text, with the outputs that its examples give now."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    names, printed = {"__name__": "example"}, ""

    def visit(block):
        nonlocal printed
        language, text = block.groups()
        if language == "text":
            assert printed, f"{page.name} shows an output that no example prints:\n{text}"
            now, printed = excerpt(printed, text), ""
            return f"```text\n{now}```"
        if language == "python":
            with redirect_stdout(io.StringIO()) as stream:
                exec(compile(text, page.name, "exec"), names)
            printed = stream.getvalue()
        elif commands := COMMAND.findall(text.replace("\\\n", " ")):
            printed = "".join(map(on_the_terminal, commands))
        return block[0]

    with chdir(folder):
        return BLOCK.sub(visit, page.read_text(encoding="utf-8"))


def on_the_terminal(arguments):
    with redirect_stdout(io.StringIO()) as stream, redirect_stderr(stream):
        status = run(shlex.split(arguments))
    assert status == 0, f"gradfit {arguments}\n{stream.getvalue()}"
    return COMPILING.sub("", stream.getvalue())


def excerpt(printed, shown):
    """The parts of an output that the page has chosen. A paragraph is known by its first word."""
    paragraphs, wanted = (text.strip("\n").split("\n\n") for text in (printed, shown))
    chosen = {own.split()[0]: own.splitlines() for own in wanted if own.strip()}
    kept = []
    for paragraph in paragraphs:
        lines = chosen.get(paragraph.split()[0])
        if lines is None and CUT in chosen:
            kept += [] if kept and kept[-1].endswith(CUT) else [CUT]
        elif lines and lines[-1].strip() == CUT:
            kept.append("\n".join([*paragraph.splitlines()[: len(lines) - 1], lines[-1]]))
        else:
            kept.append(paragraph)
    return "\n\n".join(kept) + "\n"


def pictures_of(page):
    return set(re.findall(r"pictures/([\w-]+\.png)", page.read_text(encoding="utf-8"))) - {SCREENSHOT}


def keep(source, shrink):
    """A palette of few colours makes a plot a fifth of the size."""
    with Image.open(source) as image:
        small = image.convert("RGB").resize([round(shrink * n) for n in image.size], Image.Resampling.BOX)
    small.quantize(128, Image.Quantize.FASTOCTREE).save(PICTURES / source.name, optimize=True)


def take_screenshot(folder):
    sys.path.append(str(ROOT / "tests" / "page"))
    from browsing import CHROMIUM, Visitor, chromium, serving

    if not CHROMIUM:
        print("Chromium is not on PATH, so the screenshot stays as it is.")
        return
    with serving(ROOT / "examples" / "peaks.csv") as address, chromium() as browser:
        visitor = Visitor(browser, address, viewport={"width": 1280, "height": 720})
        visitor.page.get_by_label("Peak 4", exact=True).wait_for()
        visitor.settle()
        visitor.page.screenshot(path=folder / SCREENSHOT)
    keep(folder / SCREENSHOT, 1)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as name:
            page.write_text(refreshed(page, Path(name)), encoding="utf-8")
            for picture in pictures_of(page):
                keep(Path(name, picture), 0.5)
            if page.name == "page.md":
                take_screenshot(Path(name))
