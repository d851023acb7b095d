"""Time and peak memory of reading a large CSV, against polars.read_csv on the clean file.

Usage: python benchmarks/reading.py [ROWS]

The targets, at 10⁷ rows, are 1.5 times the time of Polars and four times the file's size in memory.
Each reading runs in a fresh process. Imports are left out of the time, but not of the memory.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from sys import platform
from typing import Any

import numpy as np
import polars as pl

from gradfit.data.files import read

PREAMBLE = b"Spectrum export\nOperator: A. Person\n1024\n0.5\n\n"
FOOTER = b"\nEnd of data\nChecksum: 12345\n"


def write_files(clean: Path, wrapped: Path, rows: int) -> None:
    x = np.linspace(0, 1000, rows)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, rows)
    pl.DataFrame({"x": x, "y": y}).write_csv(clean, float_precision=6)
    with clean.open("rb") as source, wrapped.open("wb") as target:
        target.write(PREAMBLE)
        shutil.copyfileobj(source, target)
        target.write(FOOTER)


def measure(path: Path, with_polars: bool, rows: int) -> tuple[float, int]:
    """Seconds, and the peak resident bytes of this process."""
    start = time.perf_counter()
    table = pl.read_csv(path) if with_polars else read(path)
    seconds = time.perf_counter() - start
    assert len(table) == rows
    return seconds, getrusage(RUSAGE_SELF).ru_maxrss * (1 if platform == "darwin" else 1024)


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=lambda text: int(float(text)), default=10**7)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        clean, wrapped = Path(folder, "clean.csv"), Path(folder, "wrapped.csv")
        in_fresh_process(write_files, clean, wrapped, arguments.rows)
        size = clean.stat().st_size
        print(f"{arguments.rows:,} rows, {size / 1e6:.0f} MB, best of {arguments.repeats}")
        baseline = 0.0
        for name, path, with_polars in [
            ("polars.read_csv, clean", clean, True),
            ("gradfit.read, clean", clean, False),
            ("gradfit.read, preamble and footer", wrapped, False),
        ]:
            task = (measure, path, with_polars, arguments.rows)
            times, peaks = zip(*(in_fresh_process(*task) for _ in range(arguments.repeats)), strict=True)
            baseline = baseline or min(times)
            print(
                f"{name:34} {min(times):6.3f} s {min(times) / baseline:5.2f}x Polars"
                f" {max(peaks) / 1e6:6.0f} MB {max(peaks) / size:5.2f}x the file"
            )


if __name__ == "__main__":
    main()
