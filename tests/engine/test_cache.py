"""A cached kernel is used only while nothing that its machine code depends on has changed."""

import os
import subprocess
import sys

import pytest

FILES = {
    "constants.py": "FACTOR, OFFSET = 2, 0\n",
    "inner.py": """
import constants
from gradfit.engine import jit

@jit.inline
def shifted(n):
    return n + constants.OFFSET + 0
""",
    "outer.py": """
from gradfit.engine import jit
from inner import shifted

@jit.inline
def passed_on(n):
    return shifted(n)
""",
    "main.py": """
from constants import FACTOR
from gradfit.engine import jit
from outer import passed_on

@jit.kernel(jit.INT(jit.INT))
def scaled(n):
    return FACTOR * passed_on(n)

print(scaled.run(10))
""",
}


@pytest.fixture
def run(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(file=None, old="", new="", **settings):
        """The answer, whether it was compiled, and how many builds the cache then holds."""
        if file:
            (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
        environment = os.environ | settings | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "main.py"]
        done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
        return int(done.stdout), "compiling" in done.stderr, len([*tmp_path.rglob("*.nbc")])

    assert run() == (20, True, 1)
    return run


def test_distant_changes_take_effect_and_old_builds_go(run):
    assert run() == (20, False, 1)
    assert run("constants.py", "2, 0", "3, 0") == (30, True, 1)
    assert run("constants.py", "3, 0", "3, 1") == (33, True, 1)
    assert run("inner.py", "+ 0", "+ 1") == (36, True, 1)
    assert run("main.py", "scaled", "renamed") == (36, True, 1)


def test_each_processor_keeps_a_build_under_a_name_of_its_own(run, tmp_path):
    assert run(NUMBA_CPU_NAME="generic") == (20, True, 2)
    assert len([*tmp_path.rglob("*.nbi")]) == 2
    assert run() == (20, False, 2)
