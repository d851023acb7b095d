"""Write the example files for `gradfit batch`, from formulas and seeded noise."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
rng = np.random.default_rng(0)

time = np.arange(0, 60, 4.0)
wells = [f"{row}{column}" for row in "ABCD" for column in range(1, 9)]
taus = np.add.outer([8, 11, 14, 17], np.arange(8) / 2).ravel()
signals = 0.1 + np.exp(-time[:, None] / taus) + rng.normal(0, 0.01, (time.size, len(wells)))
table = np.column_stack([time, 25 + rng.normal(0, 0.1, time.size).round(1), signals])
header = ",".join(["time", "temperature", *wells])
np.savetxt(HERE / "plate.csv", table, "%.4g", ",", header=header, comments="")

lines = ["compound,dose,response"]
for compound, ec50 in {"first": 0.03, "second": 0.4, "third": 2.0}.items():
    for dose in np.geomspace(1e-3, 100, 11).repeat(2):
        lines.append(f"{compound},{dose:.3g},{5 + 95 / (1 + (dose / ec50) ** 1.2) + rng.normal(0, 2):.1f}")
(HERE / "doses.csv").write_text("\n".join(lines) + "\n")
