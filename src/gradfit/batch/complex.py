"""A batch of complex curves. Each row holds the real parts and then the imaginary parts."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.batch.curves import Curves, tables_of
from gradfit.batch.fits import Fits
from gradfit.batch.job import Job
from gradfit.batch.responses import side_by_side
from gradfit.data.complex import split
from gradfit.data.intake import Reading
from gradfit.data.points import RESPONSE
from gradfit.problem.modulus import BY_MODULUS, for_complex


def fit_complex(job: Job, reading: Reading, x: Any, y: Any, sigma: Any) -> Fits:
    spec, notes = for_complex(job.spec), tuple[str, ...]()
    each = [tables_of(x, *own, reading, spec.model) for own in zip(split(y), split(sigma), strict=True)]
    first, _ = parts = [Curves(own.x, own.y, own.sigma, tuple(own.x)) for own in each]
    variables = {name: side_by_side([table, table], first) for name, table in first.x.items()}
    sigmas = [part.sigma for part in parts]
    if spec is not job.spec:
        sigmas, notes = [np.hypot(*(part.y[:] for part in parts))] * 2, (BY_MODULUS,)
    job = replace(job, spec=spec)
    curves, problem, chosen = job.prepare(
        variables | {RESPONSE: np.repeat([0, 1], first.n)},
        side_by_side([part.y for part in parts], first),
        None if sigmas[0] is None else side_by_side(sigmas, first),
    )
    curves.clocks = {name: clock for name, clock in each[0].clocks.items() if name in curves.x}
    return job.fit(curves, problem, (*each[0].notes, *notes, *chosen))
