"""Data to try the page on, generated from formulas."""

import io

import numpy as np


def example(name: str) -> tuple[str, io.BytesIO]:
    noise, x = np.random.default_rng(1).normal, np.linspace(0, 10, 600)
    if name == "peaks":
        peaks = [(1.0, 1.9, 0.5), (0.55, 2.6, 0.7), (0.8, 5.2, 1.2), (0.35, 8.0, 0.6)]
        y = sum(height * np.exp(-np.log(16) * ((x - center) / fwhm) ** 2) for height, center, fwhm in peaks)
        columns = {"time (min)": x, "absorbance": y + noise(0.1 + 0.02 * x, 0.02)}
    elif name == "decay":
        decays = {f"sample {k}": noise(0.4 + 5 * np.exp(-x[::8] / (1 + k / 2)), 0.08) for k in (1, 2, 3)}
        columns = {"time (s)": x[::8], **decays}
    else:
        dose, compound = np.tile(np.geomspace(1e-3, 100, 11), 4), np.repeat([1, 2], 22)
        response = noise(5 + 95 / (1 + (dose / (0.05 * compound**4)) ** 1.2), 2)
        columns = {"dose (µM)": dose, "response": response, "compound": compound}
    text = io.BytesIO(f"{','.join(columns)}\n".encode())
    text.seek(0, io.SEEK_END)
    np.savetxt(text, np.column_stack(list(columns.values())), "%.5g", ",")
    text.seek(0)
    return f"{name}.csv", text
