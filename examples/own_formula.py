"""Fit a formula of your own in awkward units, with no starting values, and use the saved fit later."""

import numpy as np

import gradfit

hertz = np.linspace(7.2139e9, 7.2141e9, 400)
dip = 1 - 0.6 / (1 + ((hertz - 7.21403e9) / 4e3) ** 2)
transmission = dip + np.random.default_rng(0).normal(0, 0.01, hertz.size)

result = gradfit.fit(hertz, transmission, "level - depth/(1 + ((x - f0)/width)^2)")
print(result)
print("quality factor:", result.derive("f0/(2*width)").interval)

result.save("resonance.json")
print(gradfit.load("resonance.json").band([7.21403e9]))
