"""A disk that fills up, and a cache that a crash has damaged."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

import gradfit
from gradfit.cli.batching import sheet

KERNEL = """
from gradfit.engine import jit

@jit.kernel(jit.INT(jit.INT))
def doubled(n):
    return 2 * n

print(doubled.run(21))
"""


@contextmanager
def full_disk():
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("suffix", ["json", "png", "pdf", "svg", "csv", "parquet"])
def test_a_full_disk_is_named_and_leaves_the_old_file(suffix, tmp_path):
    result, rows = gradfit.fit([1, 2, 3, 4], [2, 4, 7, 8], "line"), pl.DataFrame({"a": np.arange(9999) / 7})
    write = {
        "json": result.save,
        "csv": lambda path: sheet.write(rows, path, ","),
        "parquet": lambda path: sheet.write(rows, path, None),
    }.get(suffix, result.plot)
    write(path := tmp_path / f"out.{suffix}")
    before = path.read_bytes()
    with pytest.raises(gradfit.InputError, match="Cannot write"), full_disk():
        write(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_compiled_again_once(pattern, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (script := tmp_path / "doubling.py").write_text(KERNEL)

    def compiles():
        done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
        assert done.stdout == "42\n"
        return "compiling" in done.stderr

    assert compiles()
    [file] = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[:40])
    assert compiles() and not compiles()


def test_a_cache_that_cannot_be_written_is_mentioned(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (script := tmp_path / "doubling.py").write_text(KERNEL)
    with full_disk():
        done = subprocess.run([sys.executable, "-B", script], capture_output=True, text=True, check=True)
    assert done.stdout == "42\n" and "NUMBA_CACHE_DIR" in done.stderr


def test_switching_numba_off_is_refused_in_plain_words(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    done = subprocess.run(
        [sys.executable, "-m", "gradfit", "fit", "-"], input="1,2\n2,4\n3,7\n", capture_output=True, text=True
    )
    assert done.returncode == 2 and "Unset NUMBA_DISABLE_JIT" in done.stderr
