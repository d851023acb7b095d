"""Seeded spectra with known peaks, drawn with NumPy and SciPy alone."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import voigt_profile

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


def profile(shape, u, fraction):
    """A peak of height 1 and width 1; a Voigt's width is that to within 0.02 %."""
    if shape == "gaussian":
        return np.exp(-np.log(16) * u**2)
    if shape == "lorentzian":
        return 1 / (1 + 4 * u**2)
    sigma = np.sqrt((1 - 0.5346 * fraction) ** 2 - 0.2166 * fraction**2) / FWHM_PER_SIGMA
    return voigt_profile(u, sigma, fraction / 2) / voigt_profile(0, sigma, fraction / 2)


class Spectrum(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    count: int
    truth: dict


def spectrum(seed, counts=(1, 8), shape="gaussian", noise="white", points=None, units=True, gaps=(0.9, 3)):
    """Peaks on a sloped line. Heights and widths spread fivefold, neighbours lie `gaps` summed sigmas apart,
    and the noise is 0.1 to 1 % of the tallest peak. A third are dips."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(counts[0], counts[1] + 1))
    heights, sigmas = 5 ** rng.random((2, count))
    centers = np.concatenate([[0], np.cumsum(rng.uniform(*gaps, count - 1) * (sigmas[1:] + sigmas[:-1]))])
    low, high = (centers - 4 * sigmas).min(), (centers + 4 * sigmas).max()
    low, high = low - rng.uniform(2, 12), high + rng.uniform(2, 12)
    x = np.linspace(low, high, points or int((high - low) * rng.uniform(4, 10)))
    fractions = rng.uniform(0.2, 0.8, count)
    heights *= -1 if noise != "counts" and rng.random() < 1 / 3 else 1
    slope = rng.uniform(-1.5, 1.5) / (high - low)
    intercept = rng.uniform(1, 3) - slope * (low + high) / 2
    y = slope * x + intercept
    for height, center, sigma, fraction in zip(heights, centers, sigmas, fractions, strict=True):
        y += height * profile(shape, (x - center) / (sigma * FWHM_PER_SIGMA), fraction)
    level = rng.uniform(0.001, 0.01) * np.abs(heights).max()
    x_unit, y_unit = 10 ** (rng.uniform(-9, 9, 2) * units)
    x_shift, y_shift = rng.uniform(-1, 1, 2) * (3000, 50) * units
    if noise == "counts":
        y_unit, y_shift = heights.max() / level**2, 0.0
        y = rng.poisson(y * y_unit) / y_unit
    else:
        memory = 0.8 if noise == "correlated" else 0.0
        y += level * np.sqrt(1 - memory**2) * lfilter([1], [1, -memory], rng.normal(size=x.size))
    truth = {"slope": slope * y_unit / x_unit, "intercept": (intercept + y_shift - slope * x_shift) * y_unit}
    for k in range(count):
        number = str(k + 1) if count > 1 else ""
        truth[f"height{number}"] = heights[k] * y_unit
        truth[f"center{number}"] = (centers[k] + x_shift) * x_unit
        truth[f"fwhm{number}"] = sigmas[k] * FWHM_PER_SIGMA * x_unit
        if shape == "voigt":
            truth[f"fraction{number}"] = fractions[k]
    return Spectrum((x + x_shift) * x_unit, (y + y_shift) * y_unit, count, truth)
