"""SciPy's keywords, checked with its exceptions."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gradfit.errors import InputError, unknown
from gradfit.models.constraints import UNBOUNDED
from gradfit.problem.likelihoods import SQUARES, Likelihood
from gradfit.problem.likelihoods.robust import CAUCHY, HUBER, SOFT_L1

# These tune how SciPy gets to a minimum. gradfit scales itself and converges past any of the tolerances.
NEEDLESS = frozenset(
    {"ftol", "xtol", "gtol", "x_scale", "diag", "factor", "epsfcn", "diff_step", "col_deriv"}
)
# These would change the answer or the output, so only their defaults are accepted.
DEFAULT_ONLY = {
    **dict.fromkeys(("tr_solver", "tr_options", "jac_sparsity", "callback", "workers")),
    "verbose": 0,
}
# Unlike gradfit's own robust losses, these keep the scale that they are given.
LOSSES = {loss.name: Likelihood(loss.name, loss.cost, loss.irls_weight) for loss in (HUBER, SOFT_L1, CAUCHY)}
LOSSES["arctan"] = Likelihood("arctan", "scale^2*arctan((r/scale)^2)", "1/(1 + (r/scale)^4)")
LOSSES["linear"] = SQUARES


def loss_of(options: dict[str, Any]) -> tuple[Likelihood, float]:
    name, scale = options.get("loss", "linear"), options.get("f_scale", 1.0)
    if name not in LOSSES:
        raise unknown("loss", name, LOSSES)
    if not (isinstance(scale, Real) and 0 < abs(float(scale)) < math.inf):
        raise InputError(f"f_scale is {scale!r}, but must be a positive number.")
    return LOSSES[name], abs(float(scale))


def check_options(method: str | None, nan_policy: str | None, options: dict[str, Any]) -> float:
    """Returns the most evaluations allowed."""
    if method not in (None, "lm", "trf", "dogbox"):
        raise InputError(f"`method` must be 'trf', 'dogbox' or 'lm', not {method!r}.")
    if nan_policy not in (None, "raise", "omit"):
        raise InputError(f"nan_policy must be None, 'raise' or 'omit', not {nan_policy!r}.")
    for name, value in options.items():
        if name == "args":
            raise InputError("'args' is not a supported keyword argument.")
        if name in DEFAULT_ONLY and value != DEFAULT_ONLY[name]:
            raise InputError(
                f"gradfit.curve_fit cannot honour {name}={value!r}. Leave it out, or use gradfit.fit."
            )
        if (
            name not in NEEDLESS
            and name not in DEFAULT_ONLY
            and name not in ("maxfev", "max_nfev", "loss", "f_scale")
        ):
            raise TypeError(f"curve_fit() got an unexpected keyword argument {name!r}")
    return options.get("maxfev") or options.get("max_nfev") or math.inf


def bounds_by_name(
    bounds: Any, names: tuple[str, ...], start: list[float] | None, method: str | None
) -> dict[str, tuple[float, float]]:
    if bounds is UNBOUNDED:
        return {}
    try:
        ends = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
        lower, upper = (np.broadcast_to(np.asarray(end, float), len(names)) for end in ends)
    except (TypeError, ValueError):
        raise InputError(f"`bounds` must be (lower, upper), each one number or {len(names)}.") from None
    if not (lower < upper).all():
        raise InputError("Each lower bound must be strictly less than each upper bound.")
    if start and not ((lower <= start) & (upper >= start)).all():
        raise InputError("Initial guess is outside of provided bounds")
    pairs = zip(names, zip(lower.tolist(), upper.tolist(), strict=True), strict=True)
    found = {name: pair for name, pair in pairs if pair != UNBOUNDED}
    if found and method == "lm":
        raise InputError("Method 'lm' only works for unconstrained problems. Use 'trf' or 'dogbox' instead.")
    return found
