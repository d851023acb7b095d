"""Fits from a given start, beside SciPy's from the same start, and the published problems."""

import json
import warnings
from typing import NamedTuple

import numpy as np
from formulas import draw, function_of
from scipy import optimize

import gradfit


class Published(NamedTuple):
    model: str
    x: dict
    y: np.ndarray
    start: dict
    best_rss: float

    def is_solved(self, rss):
        return rss <= self.best_rss * (1 + 1e-6) + 1e-20 * (self.y @ self.y)

    def scipy_solves_it(self):
        x = np.squeeze(list(self.x.values()))
        function = function_of(self.model, self.start, self.x)
        return self.is_solved(rss_of(optimize.curve_fit, function, x, self.y, list(self.start.values())))


def published(shared):
    found = {}
    for case in json.loads((shared / "problems" / "cases.json").read_text()):
        table = np.genfromtxt(shared / "problems" / f"{case['name']}.csv", delimiter=",", names=True)
        x = {name: table[name] for name in case["x"]}
        found[case["name"]] = Published(case["model"], x, table["y"], case["start"], case["best_rss"])
    return found


def rss_of(curve_fit, function, x, y, start):
    """Infinite where the fit gives up."""
    with warnings.catch_warnings(action="ignore"):
        try:
            rss = np.sum((y - function(x, *curve_fit(function, x, y, start)[0])) ** 2)
        except (RuntimeError, ValueError):
            return np.inf
    return rss if np.isfinite(rss) else np.inf


def beside_scipy(entry, seed):
    """The rss of gradfit's and of SciPy's `curve_fit`, from the truth times random factors."""
    formula, x, y, truth = draw(entry, seed)
    if seed % 4 > 1:  # With few points, a wrong minimum is hard to tell from noise.
        rows = np.linspace(0, x.size - 1, 4 * len(truth)).astype(int)
        x, y = x[rows], y[rows]
    spread = (0.1, 0.3, 1.0)[seed % 3]
    start = np.array([*truth.values()]) * np.random.default_rng(seed).lognormal(0, spread, len(truth))
    function = function_of(formula, truth)
    return [rss_of(module.curve_fit, function, x, y, start) for module in (gradfit, optimize)]
