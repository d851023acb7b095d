"""Fit a dose-response curve to each well of a plate."""

import numpy as np

import gradfit

rng = np.random.default_rng(0)
dose = np.geomspace(1e-10, 1e-5, 16)
ec50 = 10 ** rng.uniform(-8.5, -6.5, (8, 12, 1))
response = 5 + 95 / (1 + dose / ec50) + rng.normal(0, 2, (8, 12, dose.size))

fits = gradfit.fit_many(dose, response, "dose_response")
print(f"{fits.converged.sum()} of {fits.converged.size} wells converged")
print("row A, in nM:", np.round(fits.values["ec50"][0] * 1e9, 1))
