"""What the noise of many short curves has in common, which none of them could show alone."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from gradfit.noise.correlation import AR1Likelihood
from gradfit.noise.detection import squares_of
from gradfit.noise.pattern import Character
from gradfit.noise.series import Series
from gradfit.noise.unevenness import level_gains, shape_of

EVIDENCE = 12.0  # Twice the gain in log likelihood of all the curves together.
_RHOS = np.tanh(np.linspace(0, 2, 41))


def _commonest(gains: list[np.ndarray]) -> int:
    """The best candidate, if most of the curves agree that it beats the first. Each has a row of gains."""
    if not (usable := [row - row[0] for row in gains if np.isfinite(row).all()]):
        return 0
    table = np.array(usable)
    best = int(table.sum(axis=0).argmax())
    return best if table[:, best].sum() > EVIDENCE and np.median(table[:, best]) > 0 else 0


@np.errstate(all="ignore")
def character_of(sample: Sequence[Series]) -> Character:
    law, gains = _commonest([level_gains(one.fitted, *squares_of(one, one.residuals)) for one in sample]), []
    for one in sample:
        with suppress(np.linalg.LinAlgError):
            gains.append(AR1Likelihood(one, one.scores, np.sqrt(shape_of(law, one.fitted))).at(_RHOS)[0])
    return Character(law, float(_RHOS[_commonest(gains)]))
