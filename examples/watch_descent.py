"""Learn a line by gradient descent, and watch it settle on the points."""

import numpy as np

import gradfit

x = np.random.default_rng(0).random(200)
solver = gradfit.Descent("gd", rate=0.5, epochs=300)
result = gradfit.fit(x, 125.6 * x + 10.3, "line", start={"slope": 0.1, "intercept": 0.1}, solver=solver)

print({name: round(estimate.value, 4) for name, estimate in result.params.items()})
result.plot_history("loss.png")
result.animate("descent.gif")
