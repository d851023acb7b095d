"""Reading the NIST Statistical Reference Datasets."""

import json
import re
from typing import NamedTuple

import numpy as np

NONLINEAR = [
    "Bennett5",
    "BoxBOD",
    "Chwirut1",
    "Chwirut2",
    "DanWood",
    "ENSO",
    "Eckerle4",
    "Gauss1",
    "Gauss2",
    "Gauss3",
    "Hahn1",
    "Kirby2",
    "Lanczos1",
    "Lanczos2",
    "Lanczos3",
    "MGH09",
    "MGH10",
    "MGH17",
    "Misra1a",
    "Misra1b",
    "Misra1c",
    "Misra1d",
    "Nelson",
    "Rat42",
    "Rat43",
    "Roszman1",
    "Thurber",
]
LINEAR = {
    "Norris": "poly(1)",
    "Pontius": "poly(2)",
    "NoInt1": "b1*x",
    "NoInt2": "b1*x",
    "Filip": "poly(10)",
    "Longley": "b0 + " + " + ".join(f"b{k}*x{k}" for k in range(1, 7)),
    **{f"Wampler{k}": "poly(5)" for k in range(1, 6)},
}


class Certified(NamedTuple):
    formula: str
    x: object
    y: np.ndarray
    values: dict
    stderr: dict
    starts: tuple = ()
    rss: float = 0.0


def _points(text):
    first = int(re.search(r"Data\s+\(lines\s+(\d+)", text)[1])
    y, *x = np.loadtxt(text.splitlines()[first - 1 :], ndmin=2).T
    return x[0] if len(x) == 1 else {f"x{k}": column for k, column in enumerate(x, 1)}, y


def nonlinear(shared, name):
    folder = shared / "nist" / "nonlinear"
    text = (folder / f"{name}.dat").read_text()
    rows = re.findall(r"^\s*(b\d+)\s*=\s*(\S+)\s+(\S+)\s+(\S+)\s+(\S+)", text, re.MULTILINE)
    first, second, values, stderr = ({row[0]: float(row[k]) for row in rows} for k in range(1, 5))
    x, y = _points(text)
    formula = json.loads((folder / "formulas.json").read_text())[name]
    rss = float(re.search(r"Residual Sum of Squares:\s*(\S+)", text)[1])
    return Certified(formula, x, np.log(y) if name == "Nelson" else y, values, stderr, (first, second), rss)


def linear(shared, name):
    text = (shared / "nist" / "linear" / f"{name}.dat").read_text()
    rows = re.findall(r"^\s*B(\d+)\s+(\S+)\s+(\S+)\s*$", text, re.MULTILINE)
    letter = "c" if LINEAR[name].startswith("poly") else "b"
    values, stderr = ({letter + row[0]: float(row[k]) for row in rows} for k in (1, 2))
    return Certified(LINEAR[name], *_points(text), values, stderr)


def digits(found, certified, most=11):
    """The fewest correct digits among the values. The certificates give `most`."""
    errors = [abs(found[name] - value) / (abs(value) or 1) for name, value in certified.items()]
    return min(most, -np.log10(max(*errors, 1e-99)))


def reaches(rss, problem):
    """Lanczos1's certified rss is at the rounding of its data, where only two digits mean anything."""
    return rss <= problem.rss * (1 + 1e-7) + 1e-27
