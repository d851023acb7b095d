"""Everyday `curve_fit` calls with only the import changed, a function's first call, and the first command."""

import itertools
import json
import os
import runpy
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Case
from scipy import optimize

import gradfit

ROOT = Path(__file__).resolve().parent.parent
CALLS = ROOT.parent / "shared" / "peers" / "curve_fit_calls.py"
FIRST_COMMANDS = {
    "peaks.csv": [],
    "decay.csv": ["--model", "a*exp(-x/tau) + c"],
    "kinetics.csv": ["--model", "A' = -k*A; B' = k*A - q*B; A(0) = A0; B(0) = 0"],
}


def agree(ours, theirs):
    return bool((np.abs(ours[0] - theirs[0]) < 0.1 * np.sqrt(theirs[1].diagonal())).all())


def beside_scipy(name, call, goal):
    ours, theirs = (partial(call, module.curve_fit) for module in (gradfit, optimize))
    return Case(f"gradfit.curve_fit, {name}", ours, "curve_fit", theirs, agree, goal)


def calls():
    for name, (f, x, y, keywords) in runpy.run_path(CALLS)["calls"]().items() if CALLS.exists() else ():
        yield beside_scipy(name, lambda fit, data=(f, x, y), own=keywords: fit(*data, **own), 0.8)
    x, factors = np.linspace(0.1, 10, 100), itertools.count(1 + 1e-12, 1e-12)
    y = 3 * np.exp(-x / 2) + 0.5 + np.random.default_rng(0).normal(0, 0.05, x.size)

    def untraced(x, a, tau, c):
        return float(a) * np.exp(-x / tau) + c

    def first(fit):
        factor = next(factors)  # Another constant makes another graph.
        return fit(lambda x, a, tau, c: a * np.exp(-factor * x / tau) + c, x, y, [2.7, 2.2, 0.45])

    yield beside_scipy("a cheap untraced decay, 100", lambda fit: fit(untraced, x, y, [2.7, 2.2, 0.45]), 0.8)
    yield beside_scipy("a function's first call, 100", first, 0.8)


def python(*arguments):
    with tempfile.TemporaryDirectory() as empty:
        settings = os.environ | {"NUMBA_CACHE_DIR": empty}
        return subprocess.run(
            [sys.executable, *arguments], capture_output=True, check=True, env=settings
        ).stdout


def cases(scale):
    if scale > 1:
        return
    yield from calls()
    for file, options in FIRST_COMMANDS.items():
        yield Case(
            f"first command, nothing compiled: {file}",
            partial(python, "-m", "gradfit", "fit", ROOT / "examples" / file, *options, "--json"),
            "import lmfit",
            partial(python, "-c", "import lmfit"),
            lambda ours, _: json.loads(ours)["converged"],
            goal=1 / 4,
        )
