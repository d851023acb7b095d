"""One fit of a plate of groups, beside SciPy's sparse solver and lmfit."""

from functools import partial

import lmfit
import numpy as np
from harness import Case
from many import DOSES
from scipy import optimize, sparse

import gradfit

WELLS = 96
START = {"bottom": 0.0, "top": 1.0, "ec50": 1.0, "hill": 1.0}  # What a user would guess for every well.


def plate(count, seed=0):
    """Doses, responses and each one's group, with one Hill slope for all."""
    rng = np.random.default_rng(seed)
    own = (rng.uniform(*DOSES.ranges[name], (count, 1)) for name in ("bottom", "top", "ec50"))
    y = DOSES.function(DOSES.x, *own, 1.3) + DOSES.noise * rng.normal(size=(count, DOSES.x.size))
    return np.tile(DOSES.x, count), y.ravel(), np.repeat(range(count), DOSES.x.size)


def by_gradfit(x, y, labels, start):
    result = gradfit.fit(x, y, DOSES.model, group=labels, share=["hill"], start=start)
    return result.rss, result.params["hill"].stderr


def by_scipy(x, y, group, exact=True):
    """With the exact sparse Jacobian or only its pattern, and the errors from it."""
    count = group.max() + 1
    columns = np.column_stack([group, count + group, 2 * count + group, np.full(x.size, 3 * count)])

    def jacobian(p):
        bottom, top, ec50, hill = p[columns].T
        share = 1 / (1 + (x / ec50) ** hill)
        bend = (top - bottom) * share * (1 - share)
        values = np.column_stack([1 - share, share, bend * hill / ec50, -bend * np.log(x / ec50)])
        return sparse.csr_array((values.ravel(), columns.ravel(), np.arange(0, values.size + 1, 4)))

    start = np.repeat(list(START.values()), [count, count, count, 1])
    derivatives = (
        {"jac": jacobian} if exact else {"jac_sparsity": jacobian(np.linspace(1.1, 1.9, start.size)) != 0}
    )
    with np.errstate(invalid="ignore"):
        found = optimize.least_squares(
            lambda p: DOSES.function(x, *p[columns].T) - y, start, x_scale="jac", **derivatives
        )
    variances = np.linalg.inv((found.jac.T @ found.jac).toarray()).diagonal()
    return 2 * found.cost, np.sqrt(variances[-1] * 2 * found.cost / (x.size - start.size))


def by_lmfit(x, y, group):
    parameters, names = lmfit.create_params(hill=START["hill"]), ("bottom", "top", "ec50")
    for name in names:
        for k in range(group.max() + 1):
            parameters.add(f"{name}_{k}", START[name], min=0 if name == "ec50" else -np.inf)

    def residuals(given):
        hill, *own = given.valuesdict().values()
        return DOSES.function(x, *np.reshape(own, (3, -1))[:, group], hill) - y

    found = lmfit.minimize(residuals, parameters)
    return found.chisqr, found.params["hill"].stderr


def agree(ours, theirs):
    return ours[0] <= theirs[0] * (1 + 1e-6) and abs(ours[1] / theirs[1] - 1) < 0.01


def cases(scale):
    x, y, group = plate(count := WELLS * scale)
    labels = np.array([f"well {k}" for k in group])
    peers = {"SciPy, sparse exact Jacobian": by_scipy, "SciPy, jac_sparsity": partial(by_scipy, exact=False)}
    peers |= {"lmfit": by_lmfit} if scale == 1 else {}
    for start, words in ((START, "from one start"), (None, "no starts")):
        for name, peer in peers.items():
            yield Case(
                f"{count} groups that share a Hill slope, {words}",
                lambda start=start: by_gradfit(x, y, labels, start),
                name,
                lambda peer=peer: peer(x, y, group),
                agree,
                goal=20,
            )
