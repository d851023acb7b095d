"""Levenberg-Marquardt where Gauss-Newton converges slowly."""

import pytest

import gradfit


@pytest.mark.parametrize("rate", [-0.999, -0.995, -0.9, 0.9, 0.98, 0.99])
def test_large_residuals_end_converged_at_the_minimum(rate):
    """Each step multiplies the distance from t = 1 by `rate`."""
    result = gradfit.fit([0, 1], [-1, 1], f"t - 1 + x*({rate})*(t - 1)^2", start={"t": 1.02})
    assert result.converged and result.params["t"].value == pytest.approx(1, abs=1e-4)


def test_a_roughly_fitted_spectrum_converges(shared):
    table = gradfit.read(shared / "spectra" / "uvvis_vibronic.csv")
    assert gradfit.fit(table.x, table.y, "gaussians(2) + line").converged
