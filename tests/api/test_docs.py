"""The manual's examples print what it shows, and it leaves out nothing that the product has."""

import inspect
import json
import re
import runpy

import numpy as np
import pytest
import typer
from manual import PAGES, PICTURES, ROOT, SCREENSHOT, excerpt, pictures_of, refreshed

import gradfit
from gradfit.cli.app import app
from gradfit.models.functions import PUBLIC
from gradfit.models.named import NAMED
from gradfit.models.shapes import SHAPES
from gradfit.problem.likelihoods import LOSSES

SCRIPTS = [path for path in sorted((ROOT / "examples").glob("*.py")) if path.stem != "generate"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_what_its_examples_print_and_draw(page, tmp_path):
    assert refreshed(page, tmp_path) == page.read_text(encoding="utf-8"), "Run python tests/manual.py"
    assert pictures_of(page) <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_an_example_script_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    assert capsys.readouterr().out


def test_an_excerpt_keeps_the_chosen_parts_of_the_new_output():
    printed = "Model: line\n\nParameters\n  a 1.3\n  b 2.0\n\nQuality\n  R² 1\n\nNotes\n  none\n"
    assert excerpt(printed, "…\n\nParameters\n  a 1.2\n  …\n") == "…\n\nParameters\n  a 1.3\n  …\n"
    assert excerpt(printed, "Model: line\n") == printed


def test_an_outdated_output_is_noticed(tmp_path):
    (page := tmp_path / "page.md").write_text("```python\nprint(1.25)\n```\n\n```text\n1.24\n```\n")
    assert refreshed(page, tmp_path) == page.read_text().replace("1.24", "1.25")


def test_the_pictures_are_small_and_all_in_use():
    assert {path.name for path in PICTURES.iterdir()} == {SCREENSHOT}.union(*map(pictures_of, PAGES))
    assert [path.name for path in PICTURES.iterdir() if path.stat().st_size > 60_000] == []


def test_the_links_lead_to_files():
    """The site's build checks the places within the pages."""
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)[#)]", text_of(page))]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def text_of(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def missing(names, *pages):
    """The names that no `code` in the pages' prose and tables holds."""
    prose = re.sub(r"```.*?```", "", "".join(map(text_of, pages)), flags=re.DOTALL)
    return set(names) - set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", prose))))


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def test_every_command_option_and_keyword_is_in_the_reference():
    commands = typer.main.get_command(app).commands
    spellings = (own.opts + own.secondary_opts for command in commands.values() for own in command.params)
    options = [name for names in spellings for name in names if name.startswith("-")]
    functions = gradfit.fit, gradfit.fit_many, gradfit.read, gradfit.Result.including, gradfit.Result.plot
    keywords = [name for own in (*functions, gradfit.Descent) for name in inspect.signature(own).parameters]
    assert missing([*commands, *options, *keywords], "command-line.md") == {"self"}


def test_every_term_function_and_loss_is_in_the_reference():
    assert missing([*NAMED, *PUBLIC], "models.md") == set()
    assert missing(SHAPES, "peaks.md") == set()
    assert missing(LOSSES, "noise.md") == set()


def test_every_key_of_the_json_and_of_a_saved_fit_is_in_the_reference(tmp_path):
    x = np.tile(np.arange(30.0), 2)
    y = 1 + 2 * x + (1 + x) ** 2 * np.random.default_rng(0).normal(0, 0.01, x.size)
    result = gradfit.fit(x, y, "a*x + b", group=np.repeat([1, 2], 30), share=["a"], priors={"a": (2, 1)})
    result.save(tmp_path / "fit.json")
    report = result.including(profile=True, bootstrap=50, folds=2, calibration=True).to_dict()
    saved = json.loads((tmp_path / "fit.json").read_text())
    assert saved["fit"]["errors"]["noise"]
    assert missing(keys_in(report) - set(result.params), "results.md") == set()
    assert missing(keys_in(saved) - set(result.params), "saving.md") == set()
