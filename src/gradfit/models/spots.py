"""A Gaussian spot in the first two variables, and where to look for one."""

from collections.abc import Iterator

import numpy as np

from gradfit.models.graph import substitute, variable
from gradfit.models.model import Component, Piece
from gradfit.models.parser import parse_formula

_U, _V = "((x - center_x)/abs(fwhm_x))", "((y - center_y)/abs(fwhm_y))"
_MEAN = "(fwhm_x^2 + fwhm_y^2)/2"
_ACROSS = "correlation*abs(fwhm_x*fwhm_y)"
_SPREAD = f"hypot((fwhm_x^2 - fwhm_y^2)/2, {_ACROSS})"
# The ellipse has no angle among its parameters, since a round one would leave that undetermined.
SPOTS = {
    "spot": (
        "height*exp(-log(16)*((x - center_x)^2 + (y - center_y)^2)/fwhm^2)",
        {"volume": "height*fwhm^2*pi/log(16)", "sigma": "abs(fwhm)/sqrt(log(256))"},
    ),
    "elliptical_spot": (
        f"height*exp(-log(16)*({_U}^2 + {_V}^2 - 2*correlation*{_U}*{_V})/(1 - correlation^2))",
        {
            "volume": "height*abs(fwhm_x*fwhm_y)*sqrt(1 - correlation^2)*pi/log(16)",
            "fwhm_major": f"sqrt({_MEAN} + {_SPREAD})",
            "fwhm_minor": f"sqrt({_MEAN} - {_SPREAD})",
            "angle": f"degrees(arctan2(2*{_ACROSS}, fwhm_x^2 - fwhm_y^2))/2",
        },
    ),
}
ROLES = "height", "center_x", "center_y", "fwhm", "fwhm_x", "fwhm_y", "correlation"
# In cells. Blurs of 1 and 2 tell a spot of 3.3 best, but one that starts too wide may sink its background.
FIRST_WIDTH = 2.4
HEIGHT_PER_CONTRAST = 3  # For the difference of the two blurs.
FEWEST_CELLS = 3  # Along the longer side of the coarsest picture.


def spot_component(kind: str, variables: tuple[str, ...]) -> Component:
    formula, derived = SPOTS[kind]
    node = substitute(parse_formula(formula, ()), dict(zip("xy", map(variable, variables), strict=False)))
    roles = [role for role in ROLES if role in node.parameters]
    nodes = {name: parse_formula(text, ()) for name, text in derived.items()}
    return Component(kind, (Piece(node),), {role: role for role in roles}, nodes)


def spot_starts(x: np.ndarray, y: np.ndarray, is_robust: bool) -> dict[str, np.ndarray]:
    """For each image, the place and the width of what stands out most at each scale, from the clearest on.

    x is (images or 1, variables, points) and y is (images, points), with NaN for no point. The starts are
    (scales, images).
    """
    pictures, lows, steps = _binned(x[:, :2], y)
    if is_robust:
        from scipy.ndimage import median_filter

        pictures = median_filter(pictures, (1, 3, 3))
    found = np.array(list(_blobs(pictures)))
    ranked = np.take_along_axis(found, np.argsort(-found[:, :1], axis=0), axis=0)
    score, row, column, cells = ranked.swapaxes(0, 1)
    widths = FIRST_WIDTH * cells * steps.T[:, None]
    starts = {"center_x": lows[:, 0] + column * steps[:, 0], "center_y": lows[:, 1] + row * steps[:, 1]}
    return starts | {
        "height": HEIGHT_PER_CONTRAST * score / cells,  # Its sign is left for the fit to find.
        "fwhm": widths.max(axis=0),
        "fwhm_x": widths[0],
        "fwhm_y": widths[1],
        "correlation": 0 * row,
    }


def _binned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The images less their means, in their own pixels if they have any; the first cell; the steps."""
    known = np.isfinite(y) & np.isfinite(x).all(axis=1)
    own = x[min(len(x) - 1, int(known.sum(axis=1).argmax()))]
    sides = np.array([np.unique(row[np.isfinite(row)]).size for row in own])
    sides = np.maximum(sides if sides.prod() <= 4 * y.shape[1] else [int(y.shape[1] ** 0.5)] * 2, 2)
    lows = np.fmin.reduce(x, axis=2)
    steps = (np.fmax.reduce(x, axis=2) - lows) / (sides - 1)
    column, row = np.nan_to_num((x - lows[..., None]) / steps[..., None]).round().astype(int).swapaxes(0, 1)
    cells = (np.arange(len(y))[:, None] * sides[1] + row) * sides[0] + column
    values = np.where(known, y - np.mean(y, axis=1, where=known, keepdims=True), 0.0)
    sums = np.bincount(cells.ravel(), values.ravel(), len(y) * sides.prod())
    return sums.reshape(len(y), sides[1], sides[0]), lows, steps


def _blobs(pictures: np.ndarray) -> Iterator[np.ndarray]:
    """At each octave: the score, the row, the column and the size of a cell (differences of Gaussians)."""
    from scipy.ndimage import gaussian_filter

    cell = 1
    while cell == 1 or max(pictures.shape[1:]) >= FEWEST_CELLS:
        fine, coarse = (gaussian_filter(pictures, (0, s, s), mode="constant", truncate=2.5) for s in (1, 2))
        scores = np.abs(fine - coarse).reshape(len(fine), -1)
        row, column = np.divmod(scores.argmax(axis=1), fine.shape[2])
        yield cell * np.array([scores.max(axis=1), row, column, np.ones(len(fine))])
        pictures, cell = fine[:, ::2, ::2], 2 * cell
