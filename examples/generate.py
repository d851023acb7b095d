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
write("peaks.csv", "time (min),signal (mV)", x, y + rng.normal(0, 0.015, x.size))

time = np.linspace(0, 20, 120)
write("decay.csv", "time,signal", time, 5 * np.exp(-time / 3.2) + 0.4 + rng.normal(0, 0.06, time.size))

length, error = np.array([0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.2]), np.repeat([0.02, 0.03], 4)
period = 2 * np.pi * np.sqrt(length / 9.81) + rng.normal(0, error)
write("pendulum.csv", "L (m),T (s),dT (s)", length, period.round(2), error)

# Files for `gradfit batch`: a wide one and a long one.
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

# An immunoassay's plate, with a row for each well, and a test of toxicity.
rng = np.random.default_rng(3)

contents = [("standard", f"S{k}", conc) for k, conc in enumerate([0, *(1000 / 3.0 ** np.arange(6, -1, -1))])]
contents += [("unknown", f"P{k}", conc) for k, conc in enumerate([12, 85, 410, 0.5, 2500], 1)]
lines = ["well,type,sample,conc,od"]
for k, (kind, name, conc) in enumerate(entry for entry in contents for _ in range(3)):
    od = 2.6 - 2.55 / (1 + (conc / 120) ** 1.1) + rng.normal(0, 0.02)
    known = f"{conc:.4g}" if kind == "standard" else ""
    lines.append(f"{'ABCDEFGH'[k // 3 % 8]}{k // 24 * 3 + k % 3 + 1},{kind},{name},{known},{od:.3f}")
(HERE / "elisa.csv").write_text("\n".join(lines) + "\n")

dose, exposed = np.array([0, 1, 2, 4, 8, 16, 32]), rng.integers(38, 43, 7)
write("toxicity.csv", "dose,dead,exposed", dose, rng.binomial(exposed, dose**2 / (dose**2 + 25)), exposed)

# Two consecutive reactions, A → B → C. Some readings of B are missing.
rng = np.random.default_rng(4)

time = np.arange(0, 31, 1.5)
first, second = 2 * np.exp(-0.3 * time), 3 * (np.exp(-0.1 * time) - np.exp(-0.3 * time))
rows = zip(time, rng.normal(first, 0.04), rng.normal(second, 0.015), strict=True)
lines = [f"{t:g},{a:.3f},{'' if t in (9, 21) else f'{b:.3f}'}" for t, a, b in rows]
(HERE / "kinetics.csv").write_text("\n".join(["time,A,B", *lines]) + "\n")

# Photon counts from two lifetimes, seen through an instrument's response.
rng = np.random.default_rng(5)

time = np.arange(400) * 0.05
irf = rng.poisson(2e4 * np.exp(-0.5 * ((time - 2) / 0.12) ** 2))
decay = 6000 * np.exp(-time / 0.5) + 4000 * np.exp(-time / 3)
counts = rng.poisson(np.convolve(irf / irf.sum(), decay)[: time.size] + 5)
write("lifetime.csv", "time (ns),counts,irf", time, counts, irf)

# The impedance of a resistor in series with a resistor and a constant-phase element in parallel.
hertz = np.logspace(-1, 5, 49)
ohms = 20 + 1 / (1 / 500 + 3e-5 * (2j * np.pi * hertz) ** 0.85)
ohms *= 1 + 0.005 * (rng.normal(size=hertz.size) + 1j * rng.normal(size=hertz.size))
write("impedance.csv", "f (Hz),Re Z (ohm),Im Z (ohm)", hertz, ohms.real, ohms.imag)

# Twenty samples, each measured by two methods that both have errors.
truth = np.linspace(1, 10, 20)
old_error, new_error = (0.3 + 0.04 * truth).round(2), (0.2 + 0.03 * truth).round(2)
old, new = rng.normal(truth, old_error).round(2), rng.normal(1.2 * truth, new_error).round(2)
write("two_methods.csv", "old,new,sd_old,sd_new", old, new, old_error, new_error)
