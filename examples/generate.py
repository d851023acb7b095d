"""Writes the example files from formulas. Run it with no arguments."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def write(name, header, *columns):
    np.savetxt(HERE / name, np.column_stack(columns), fmt="%.6g", delimiter=",", header=header, comments="")


rng = np.random.default_rng(1)

x = np.linspace(0, 10, 500)
peaks = [(1.0, 1.5, 0.5), (0.55, 2.2, 0.7), (0.8, 5.0, 1.2), (0.35, 8.0, 0.6)]
y = sum(height * np.exp(-np.log(16) * ((x - center) / fwhm) ** 2) for height, center, fwhm in peaks)
write("peaks.csv", "x,y", x, y + rng.normal(0, 0.015, x.size))

time = np.linspace(0, 20, 120)
write("decay.csv", "time,signal", time, 5 * np.exp(-time / 3.2) + 0.4 + rng.normal(0, 0.06, time.size))
