"""Gaussian spots on images and on stacks of them."""

import numpy as np
import pytest

import gradfit
from gradfit import InputError
from gradfit.cli.specification import Specification
from gradfit.io import read

COLUMNS, ROWS = np.meshgrid(np.arange(24.0), np.arange(18.0))


def spot(x0, y0, major, minor=None, angle=0.0, x=COLUMNS, y=ROWS):
    turned = (x - x0 + 1j * (y - y0)) * np.exp(-1j * np.radians(angle))
    return 16 ** -((turned.real / major) ** 2 + (turned.imag / (major if minor is None else minor)) ** 2)


def values(result):
    return {name: own.value for name, own in {**result.params, **result.derived}.items()}


@pytest.mark.parametrize(("height", "angle"), [(50, 30), (-50, -70)])
def test_an_ellipse_has_its_axes_angle_and_volume(height, angle):
    image = height * spot(12.3, 8.6, 5, 2.5, angle)
    found = values(gradfit.fit(None, 70 + image, "elliptical_spot"))
    names = "center_x", "center_y", "fwhm_major", "fwhm_minor", "angle", "offset", "volume"
    assert [found[name] for name in names] == pytest.approx(
        [12.3, 8.6, 5, 2.5, angle, 70, image.sum()], rel=1e-4
    )


def test_coordinates_come_as_axes_grids_or_scattered_points():
    x, y, image = 1e-6 * COLUMNS - 3e-5, -1e-6 * ROWS, 3 + 9 * spot(5.2, 11, 3)
    image[4, 7], some = np.nan, np.random.default_rng(0).permutation(image.size)[:300]
    scattered = {"u": x.flat[some], "v": y.flat[some]}
    for own, z in (((x[0], y[:, 0]), image), ({"y": y, "x": x}, image), (scattered, image.flat[some])):
        found = values(gradfit.fit(own, z, "spot"))
        assert [found["center_x"], found["center_y"], found["fwhm"]] == pytest.approx(
            [-24.8e-6, -11e-6, 3e-6]
        )


def test_a_faint_spot_on_a_large_sloping_image():
    x, y = np.meshgrid(np.arange(300.0), np.arange(200.0))
    image = 4 * spot(251, 40, 4, x=x, y=y) + 0.004 * x + np.random.default_rng(0).normal(size=x.shape)
    found = values(gradfit.fit(None, image, "spot + a*x + b*y + c"))
    assert [found["center_x"], found["center_y"]] == pytest.approx([251, 40], abs=0.7)


def test_a_robust_loss_passes_over_hot_pixels():
    image = 30 * spot(15, 6, 4) + np.random.default_rng(0).normal(size=ROWS.shape)
    image[[2, 14], [3, 5]] = 5000
    assert gradfit.fit(None, image, "spot", loss="cauchy").params["center_x"].value == pytest.approx(
        15, abs=0.2
    )


def test_a_stack_has_honest_errors():
    rng = np.random.default_rng(1)
    x0, y0, fwhm = rng.uniform([3, 3, 2], [20, 14, 5], (20, 20, 3)).T
    stack = rng.poisson(3 + 60 * spot(*(own[..., None, None] for own in (x0, y0, fwhm))))
    fits = gradfit.fit_many(None, stack, "spot", loss="poisson")
    assert fits.converged.all()
    assert fits.predict({"x": COLUMNS, "y": ROWS}).sum(axis=(2, 3)) == pytest.approx(stack.sum(axis=(2, 3)))
    assert np.std((fits.values["center_y"] - y0) / fits.stderr["center_y"]) == pytest.approx(1, abs=0.12)


def test_groups_of_pixels_share_a_width():
    x = {"x": np.tile(COLUMNS.ravel(), 2), "y": np.tile(ROWS.ravel(), 2)}
    z, group = np.append(spot(5, 5, 3), 2 * spot(17, 9, 3)), np.repeat([1, 2], ROWS.size)
    found = values(gradfit.fit(x, z, "spot", group=group, share=["fwhm"]))
    assert [found["center_x[1]"], found["center_x[2]"], found["fwhm"]] == pytest.approx([5, 17, 3])


@pytest.mark.parametrize("is_matrix", [True, False])
def test_the_command_reads_a_matrix_or_a_row_for_each_pixel(is_matrix, tmp_path):
    image, spec = 2 + spot(10.5, 8, 4), Specification("spot")
    rows = np.column_stack([COLUMNS.ravel(), ROWS.ravel(), image.ravel()])
    np.savetxt(tmp_path / "image.txt", image if is_matrix else rows)
    assert values(spec.fit(spec.dataset(read(tmp_path / "image.txt"))))["center_x"] == pytest.approx(10.5)


def test_a_saved_fit_is_drawn_as_images(tmp_path):
    image = 9 * spot(10, 8, 4) + np.random.default_rng(0).normal(size=ROWS.shape)
    gradfit.fit(None, image, "spot", sigma=np.ones_like(image)).save(tmp_path / "fit.json")
    loaded = gradfit.load(tmp_path / "fit.json")
    data, fit, residuals = (axes.collections[0].get_array() for axes in loaded.plot().axes[:3])
    assert np.array_equal(data, image) and np.allclose(fit + residuals, image)
    low, high = loaded.band({"x": COLUMNS, "y": ROWS})
    assert (low < fit).all() and (fit < high).all()


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [(ROWS[:, 0], ROWS[:, 0], "in two variables"), ((ROWS[:, 0], COLUMNS[0]), ROWS, "Give 24 values")],
)
def test_refusals_name_the_cause(x, y, cause):
    with pytest.raises(InputError, match=cause):
        gradfit.fit(x, y, "spot")
