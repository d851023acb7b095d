"""Whether Shirley's background is worth a fit. That is dear, so one Gauss-Newton step tells first."""

from dataclasses import replace

import numpy as np

from gradfit.models.language import Terms
from gradfit.search.peaks.backgrounds import SHIRLEY
from gradfit.search.peaks.scores import scores
from gradfit.search.peaks.spectrum import PeakFit

RIDGE = 1e-12  # Above the rounding in a Gram matrix, for parameters that have no effect.
NEAR = 4.0  # In the score. The step is not exact, and so close a rival belongs in the ranking.


def promising_steps(fit: PeakFit, best: PeakFit) -> list[tuple[str, Terms]]:
    """The forms of `fit`'s shape on Shirley's background that may rival the best."""
    points, x, (peaks, jacobian) = fit.spectrum.points, fit.spectrum.x, fit.linearised()
    area = np.append(0, np.cumsum((peaks[1:] + peaks[:-1]) * np.diff(x)))
    rows = np.vstack([jacobian, points.weigh(np.array([x**0, area, x - x[0], points.y - points.y.mean()]))])
    gram = rows @ rows.T
    if not np.isfinite(gram).all():
        return []
    sizes = np.sqrt(gram.diagonal()) + 1e-150
    # The last row of Cholesky's factor holds what each row takes from y, and then what is left.
    left = np.linalg.cholesky(gram / sizes / sizes[:, None] + RIDGE * np.eye(len(gram)))[-1] * sizes[-1]
    hopes = [  # With the areas of the best, since those of a fit that is yet to be made are not known.
        replace(best, cost=float(left[-k:] @ left[-k:]), base=np.zeros(4 - k), spectrum=spectrum)
        for k, spectrum in zip((2, 1), (replace(best.spectrum, background=b) for b in SHIRLEY), strict=True)
    ]
    now, alone, sloped = scores([best, *hopes])
    verdicts = alone < now + NEAR, sloped < min(alone, now + NEAR)
    return [(fit.form[0], option) for option, is_near in zip(SHIRLEY, verdicts, strict=True) if is_near]
