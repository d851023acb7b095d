"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GALLERY = [path.name for path in sorted((ROOT / "examples").glob("*.py")) if path.stem != "generate"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run(command, folder):
    done = subprocess.run(command, cwd=folder, shell=isinstance(command, str), capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout


def run_gradfit(line, folder):
    return run(re.sub(r"(^|\| )gradfit ", rf'\1"{sys.executable}" -m gradfit ', line), folder)


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_exist(page, folder):
    if code := blocks(page, "python"):
        (folder / "page.py").write_text("\n".join(code))
        run([sys.executable, "page.py"], folder)
    for block in blocks(page, "console"):
        for line in re.findall(r"^\$ (.*)", block.replace("\\\n", " "), re.MULTILINE):
            run_gradfit(line, folder)
    links = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readmes_first_command_prints_what_it_shows(folder):
    readme = ROOT / "README.md"
    command = re.search(r"\.venv/bin/(gradfit fit .*)", readme.read_text())[1]
    output = run_gradfit(command, folder)
    assert all(line in output for line in blocks(readme, "text")[0].splitlines() if line.strip() != "…")
    assert (folder / "fit.png").stat().st_size > 10_000


@pytest.mark.parametrize("name", GALLERY)
def test_the_gallery_runs(name, folder):
    assert run([sys.executable, f"examples/{name}"], folder)
