"""Masks, labels, units and dates mean the same to every way of fitting."""

import datetime

import astropy.units
import numpy as np
import pandas as pd
import pint
import polars as pl
import pytest
import xarray as xr
from astropy.table import MaskedColumn
from astropy.time import Time
from astropy.utils.masked import Masked

import gradfit
from gradfit.data.columns import as_array
from gradfit.data.units import Quantity
from gradfit.sklearn import CurveRegressor

X = np.linspace(0, 10, 60)
Y = 3 * np.exp(-X / 2) + np.random.default_rng(0).normal(0, 0.02, 60)
BAD = (X > 1.6) & (X < 2.4)
HOURS = pd.date_range("2024-03-30", periods=60, freq="h")
PINT = pint.get_application_registry()


def decay(x, a, tau):
    return a * np.exp(-x / tau)


def by_fit(x, y, sigma=None):
    tau = gradfit.fit(x, y, decay, sigma=sigma).params["tau"]
    return tau.value, tau.stderr


def by_curve_fit(x, y, sigma=None):
    values, covariance = gradfit.curve_fit(decay, x, y, sigma=sigma, absolute_sigma=sigma is not None)
    return values[1], covariance[1, 1] ** 0.5


def by_fit_many(x, y, sigma=None):
    fits = gradfit.fit_many(x, y, decay, sigma=sigma)
    return (fits.tau, fits.tau_stderr) if hasattr(y, "dims") else (fits.values["tau"], fits.stderr["tau"])


def by_list_of_curves(x, y, sigma=None):
    fits = gradfit.fit_many(x, [y, y], decay, sigma=sigma)
    return fits.values["tau"][1], fits.stderr["tau"][1]


def by_ragged_curves(x, y, sigma=None):
    sigma = None if sigma is None else [sigma[:30], sigma]
    fits = gradfit.fit_many([x[:30], x], [y[:30], y], decay, sigma=sigma)
    return fits.values["tau"][1], fits.stderr["tau"][1]


def by_estimator(x, y):
    return (CurveRegressor(decay).fit(x.to_frame() if hasattr(x, "iloc") else x[:, None], y).params_["tau"],)


WAYS = [by_fit, by_curve_fit, by_fit_many, by_list_of_curves, by_ragged_curves]


@pytest.mark.parametrize("way", [*WAYS, by_estimator])
@pytest.mark.parametrize(
    "masked",
    [np.ma.array, MaskedColumn, Masked, lambda y, mask: PINT.Quantity(np.ma.array(y, mask=mask), "V")],
)
def test_masked_points_are_left_out(way, masked):
    expected = by_fit(X[~BAD], Y[~BAD])[0]
    assert way(X, masked(np.where(BAD, 999, Y), mask=BAD))[0] == pytest.approx(expected)
    assert way(masked(np.where(BAD, 999, X), mask=BAD), Y)[0] == pytest.approx(expected)


@pytest.mark.parametrize("way", [*WAYS, by_estimator])
def test_pandas_rows_in_another_order_are_refused(way):
    x, y = pd.Series(X), pd.Series(Y)
    assert way(x, y)[0] == pytest.approx(by_fit(X, Y)[0])
    with pytest.raises(gradfit.InputError, match="different indexes"):
        way(x, y.sample(frac=1, random_state=0))


@pytest.mark.parametrize("way", WAYS[:4])
def test_xarray_points_in_another_order_are_refused(way):
    x, y, sigma = (xr.DataArray(v, {"shot": np.arange(60)}, "shot") for v in (X, Y, 0.02 + X / 100))
    assert way(x, y, sigma) == pytest.approx(by_fit(X, Y, sigma.values))
    for data in ((x, y[::-1]), (x, y, sigma[::-1])):
        with pytest.raises(gradfit.InputError, match=r"different (coordinates|indexes)"):
            way(*data)


def test_curve_fit_pairs_dimensions_by_name():
    u = xr.DataArray(np.arange(8.0)[:, None] * np.ones(8), dims=("row", "column"))
    v = u.copy(data=u.values.T)
    z = (2 * u + 3 * v).transpose("column", "row")
    assert gradfit.curve_fit(lambda x, a, b: a * x[0] + b * x[1], (u, v), z)[0] == pytest.approx([2, 3])
    assert gradfit.curve_fit(lambda x, a, b: a * x + b, u, (2 * u + 1).T)[0] == pytest.approx([2, 1])


def test_a_frame_of_curves_is_paired_by_its_labels():
    curves = pd.DataFrame([Y, 2 * Y, 3 * Y], index=["A1", "A2", "A3"], columns=X.round(2))
    own = pd.Series({"A1": 3.0, "A2": 6.0, "A3": 9.0})
    fits = gradfit.fit_many(pd.Series(X), curves, decay, fixed={"a": own}, sigma=own / 150)
    assert fits.stderr["tau"] == pytest.approx(fits.stderr["tau"][0])
    for options in ({"fixed": {"a": own[::-1]}}, {"sigma": own[::-1]}, {"sigma": curves[::-1].abs()}):
        with pytest.raises(gradfit.InputError, match="different indexes"):
            gradfit.fit_many(X, curves, decay, **options)


def test_a_list_of_curves_is_paired_by_its_labels():
    y = pd.Series(Y)
    assert gradfit.fit_many(pd.Series(X), [y, y.set_axis(y.index + 60)], decay).converged.all()
    with pytest.raises(gradfit.InputError, match="different indexes"):
        gradfit.fit_many(X, [y, y[::-1]], decay)


def test_a_table_of_variables_keeps_its_unit():
    x = PINT.Quantity(np.column_stack([X, X**2]), "s")
    result = gradfit.fit(x, Y, "a*x1 + b*x2")
    assert result.predict(x.to("ms")) == pytest.approx(result.predict(x.magnitude))


def test_the_estimator_pairs_a_renumbered_frame_by_position():
    y = pd.Series(Y, np.random.default_rng(0).permutation(100)[:60])
    assert by_estimator(pd.Series(X), y)[0] == pytest.approx(by_fit(X, Y)[0])


def labelled(values, unit):
    return xr.DataArray(values, dims="shot", attrs={"units": unit})


QUANTITIES = [PINT.Quantity, astropy.units.Quantity, labelled]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("quantity", QUANTITIES)
def test_sigma_is_converted_to_the_unit_of_y(way, quantity):
    y = quantity(Y, "V")
    assert way(X, y, quantity(np.full(60, 20.0), "mV")) == pytest.approx(by_fit(X, Y, 0.02))
    with pytest.raises(gradfit.InputError, match="cannot be converted"):
        way(X, y, quantity(np.full(60, 20.0), "s"))


@pytest.mark.parametrize("quantity", QUANTITIES[:2])
def test_one_sigma_or_a_covariance_with_a_unit(quantity):
    expected, y = by_fit(X, Y, 0.02), quantity(Y, "V")
    for way in WAYS[:4]:
        assert way(X, y, quantity(20, "mV")) == pytest.approx(expected)
    assert by_fit_many(X, labelled(Y, "V"), quantity(20, "mV")) == pytest.approx(expected)
    assert by_curve_fit(X, y, quantity(400 * np.eye(60), "mV**2")) == pytest.approx(expected, rel=1e-4)
    curves = [y, quantity(1000 * Y, "mV")]
    assert gradfit.fit_many(X, curves, decay).values["a"] == pytest.approx([3, 3], rel=0.01)


def test_an_error_has_no_offset_but_a_temperature_has():
    result = gradfit.fit(PINT.Quantity(X, "degC"), PINT.Quantity(Y, "degC"), decay, sigma=20 * PINT.mK)
    assert result.params["tau"].stderr == pytest.approx(by_fit(X, Y, 0.02)[1])
    assert result.predict(275.15 * PINT.K) == pytest.approx(result.predict(2))


def test_lazy_arrays_keep_their_units():
    y, sigma = labelled(Y, "V").chunk(), labelled(np.full(60, 20.0), "mV").chunk()
    assert np.array(by_fit_many(X, y, sigma)) == pytest.approx(by_fit(X, Y, 0.02))
    x = np.linspace(0, 1, 300_000)
    y, sigma = labelled(x + np.cos(x * 1e5), "V").chunk(100_000), labelled(x + 1, "mV").chunk(100_000)
    found, expected = (gradfit.fit(x, v, "line", sigma=s) for v, s in ((y, sigma), (y.values, (x + 1) / 1e3)))
    assert found.rss == pytest.approx(expected.rss)


@pytest.mark.parametrize("quantity", QUANTITIES)
def test_predictions_convert_x(quantity, tmp_path):
    x, new = quantity(X, "s"), quantity(np.array([2000.0]), "ms")
    (result := gradfit.fit(x, Y, decay)).save(tmp_path / "fit.json")
    for fitted in (result, gradfit.load(tmp_path / "fit.json"), gradfit.fit_many(x, Y, decay)):
        assert fitted.predict(new) == pytest.approx(result.predict([2.0]))
        assert fitted.predict(np.timedelta64(2000, "ms")) == pytest.approx(result.predict(2.0))
        with pytest.raises(gradfit.InputError, match="cannot be converted"):
            fitted.predict(quantity(np.ones(1), "V"))
    if quantity is not labelled:
        estimator = CurveRegressor(decay).fit(x[:, None], Y)
        assert estimator.predict(new[:, None]) == pytest.approx(result.predict([2.0]))


@pytest.mark.parametrize(
    ("own", "other", "factor"),
    [
        ("mV", "V", 1e-3),
        ("µg/mL", "mg/L", 1),
        ("cm⁻¹", "m-1", 100),
        ("mm^2", "m^2", 1e-6),
        ("min", "s", 60),
        ("mM", "µM", 1e3),
        ("mK", "°C", 1e-3),
        ("SD", "counts", 1),
        ("1σ, mV", "V", 1e-3),
        ("mV", "", 1),
        ("%", "V", None),
        ("%", "", None),
        ("ppb", "ppm", None),
    ],
)
def test_an_error_whose_unit_is_text(own, other, factor):
    if factor is None:
        with pytest.raises(gradfit.InputError, match=own):
            as_array(Quantity(np.ones(1), own), "sigma", other, True)
    else:
        assert as_array(Quantity(np.ones(1), own), "sigma", other, True) == pytest.approx(factor)


@pytest.mark.parametrize(
    ("dates", "days"),
    [
        (months := np.datetime64("2019-01") + np.arange(60), months.astype("M8[D]")),
        (years := np.datetime64("1970") + np.arange(60), years.astype("M8[D]")),
        (quarters := pd.period_range("2001", periods=60, freq="Q"), quarters.to_timestamp()),
        (pd.Series(quarters), quarters.to_timestamp()),
        (np.arange(60).astype("m8[Y]"), np.arange(60) * 365.2425 * 86400),
        (Time(HOURS.to_numpy()), HOURS),
        (zoned := HOURS.tz_localize("UTC").tz_convert("Europe/Berlin"), HOURS),
        (pl.Series(zoned.to_pydatetime().tolist()), HOURS),
    ],
)
def test_kinds_of_dates(dates, days):
    expected = gradfit.fit(days, Y, "line")
    assert gradfit.fit(dates, Y, "line").predict(dates) == pytest.approx(expected.predict(days))
    slope = gradfit.fit_many(dates, [Y], "line").values["slope"]
    assert slope == pytest.approx(expected.params["slope"].value)


@pytest.mark.filterwarnings("ignore:.*drops timezone")
def test_a_coordinate_with_a_time_zone():
    curves = xr.DataArray([Y], {"time": zoned}, ("well", "time"))
    expected = gradfit.fit(HOURS, Y, "line").params["slope"].value
    assert gradfit.fit_many("time", curves, "line").slope.item() == pytest.approx(expected)


def test_times_with_and_without_a_zone_are_not_mixed():
    noon = datetime.datetime(2024, 3, 31, 12)
    for dates, new in ((zoned, noon), (HOURS, noon.replace(tzinfo=datetime.UTC))):
        with pytest.raises(gradfit.InputError, match="time zone"):
            gradfit.fit(dates, Y, "line").predict([new])
        with pytest.raises(gradfit.InputError, match="time zone"):
            gradfit.fit(dates, Y, "line", range=(new, None))
