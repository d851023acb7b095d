"""A batch of complex curves. Each row holds the real parts and then the imaginary parts."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.batch.curves import Curves, tables_of
from gradfit.batch.fits import Fits
from gradfit.batch.job import Job
from gradfit.batch.responses import Joined
from gradfit.data.complex import split
from gradfit.data.intake import Reading
from gradfit.problem.modulus import BY_MODULUS, for_complex
from gradfit.problem.stack import StackedProblem


def fit_complex(
    job: Job, reading: Reading, x: Any, y: Any, sigma: Any
) -> tuple[Fits, Curves, StackedProblem]:
    pairs = zip(split(y), split(sigma), strict=True)
    rows = Joined([tables_of(x, *own, reading, job.spec.model) for own in pairs])
    if (spec := for_complex(job.spec)) is job.spec:
        return rows.fit(job, [part.sigma for part in rows.parts])
    return rows.fit(replace(job, spec=spec), [np.hypot(*(part.y[:] for part in rows.parts))] * 2, BY_MODULUS)
