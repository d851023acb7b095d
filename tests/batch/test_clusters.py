"""Labelled and chunked arrays, memory maps, and a cluster of worker processes on this machine."""

import os
import time
import tracemalloc

import numpy as np
import polars as pl
import pytest
from test_many import PEAK, X, peak, peaks, untraceable

import gradfit
from gradfit import InputError, fit_many

xr, dask = pytest.importorskip("xarray"), pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
LONG = 400_000


def cube(rows=6, columns=5):
    y = peaks(rows * columns)[0].reshape(rows, columns, 64)
    coords = {"time": X, "row": np.arange(rows) * 0.5, "column": np.arange(columns), "run": "first"}
    return xr.DataArray(y, coords, ("row", "column", "time"))


def refuse(*_, **__):
    raise AssertionError("something was computed")


def assert_same(dataset, fits, rel=1e-7):
    for name, column in fits.columns(codes=True).items():
        wanted = column if column.dtype.kind != "f" else pytest.approx(column, rel=rel, nan_ok=True)
        assert np.all(dataset[name].values == wanted), name


@pytest.mark.parametrize("x", ["time", X, None, {"x": "time"}, cube().time])
def test_a_data_array_gives_a_dataset_with_its_coordinates(x):
    y = cube()
    found = fit_many(x, y, PEAK)
    assert found.m.dims == ("row", "column") and found.row.equals(y.row) and "time" not in found.coords
    assert_same(found, fit_many(X, y.values, PEAK))


@pytest.mark.parametrize("model", [PEAK, PEAK.replace("(x", "(time"), peak])
def test_chunks_are_fitted_only_on_demand(model):
    y = cube()
    y[0, 0] = np.nan
    with dask.config.set(scheduler=refuse):
        lazy = fit_many("time", y.transpose("time", ...).chunk(row=3, time=20), model)
    assert all(variable.chunks for variable in lazy.data_vars.values())
    assert_same(lazy.compute(), fit_many(X, y.values, PEAK))


@pytest.mark.parametrize("chunked", [False, True])
def test_options_are_matched_by_dimension(chunked):
    y = cube(5, 5)
    sigma, level, x = 1 + y.row, 10 + y.column / 10, y.row + y.time
    found = fit_many(x, y.chunk(row=2) if chunked else y, PEAK, sigma=sigma, fixed={"c": level})
    wanted = fit_many(
        x.values[:, None], y.values, PEAK, sigma=sigma.values[:, None, None], fixed={"c": level.values}
    )
    assert_same(found.compute(), wanted)


def test_open_models_and_shared_parameters_span_all_chunks():
    y = cube()
    lazy = fit_many("time", y.chunk(row=2), "gaussians + constant")
    assert lazy.area.chunks and lazy.attrs["model"] == "gaussians(1) + constant"
    assert_same(lazy.compute(), fit_many(X, y.values, "gaussian + constant"))
    assert_same(
        fit_many("time", y.chunk(row=2), "line", share="slope"), fit_many(X, y.values, "line", share="slope")
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": "tme"}, "Did you mean 'time'"),
        ({"x": X[1:]}, "does not match"),
        ({"sigma": cube().assign_coords(time=X + 1)}, "Align"),
        ({"model": "row*x"}, "both a coordinate"),
        ({"start": {"b": 1}}, "Unknown parameter"),
    ],
)
def test_a_bad_request_fails_at_once(change, message):
    with pytest.raises(InputError, match=message), dask.config.set(scheduler=refuse):
        fit_many(**{"x": "time", "Y": cube().chunk(row=2), "model": PEAK} | change)


def test_the_result_has_the_chunks_of_y_less_the_empty_ones():
    y = cube()
    lazy = fit_many("time", y.chunk(row=(3, 0, 3)), PEAK, sigma=(0 * y + 3).chunk(row=2, time=7))
    assert lazy.m.chunks == ((3, 3), (5,))
    assert_same(lazy.compute(), fit_many(X, y.values, PEAK, sigma=3))


def test_a_bad_sigma_marks_its_curve_even_in_a_chunk_of_one():
    y = cube(2, 1)
    assert fit_many("time", y.chunk(row=1), PEAK, sigma=y.row).converged.values.tolist() == [[False], [True]]


def test_a_lazy_fit_keeps_the_options_that_it_was_given():
    bounds = {"s": [0, 20]}
    lazy = fit_many("time", cube().chunk(row=3), PEAK, bounds=bounds)
    bounds["s"][1] = 1
    assert (lazy.s.values > 1).all()


def test_a_mostly_masked_map_still_chooses_its_model():
    y = cube(40, 5)
    lazy = fit_many("time", y.where((y.row == 1.5) & (y.column < 2)).chunk(row=10), "gaussians + constant")
    assert lazy.attrs["model"] == "gaussians(1) + constant" and lazy.converged.sum() == 2


def test_what_is_too_large_to_load_is_refused_unread():
    y = xr.DataArray(da.zeros((10**8, 64), chunks=(10**6, 64)), {"time": X}, ("curve", "time"))
    with dask.config.set(scheduler=refuse):
        with pytest.raises(InputError, match="share needs all the curves at once"):
            fit_many("time", y, PEAK, share="s")
        with pytest.raises(InputError, match="Wrap it in a chunked DataArray"):
            fit_many(X, y.data, PEAK)


def test_a_chunked_curve_takes_a_polars_x():
    x, y = long_curve()
    assert_same_result(
        gradfit.fit(pl.Series(x), da.from_array(y, 100_000), "line"), gradfit.fit(x, y, "line")
    )


def long_curve(size=LONG):
    x = np.linspace(0, 64, size)
    return x, peak(x, 100, 30, 4, 10) + np.random.default_rng(0).normal(0, 3, size)


def mapped(path, values):
    np.save(path, values)
    return np.load(path, mmap_mode="r")


def assert_same_result(found, wanted, within=1e-5):
    assert found.converged and (found.n_train, found.n_test) == (wanted.n_train, 0)
    for name in ("rss", "rmse", "r_squared", "bic"):
        assert getattr(found, name) == pytest.approx(getattr(wanted, name), rel=within / 10), name
    for name, estimate in wanted.params.items():
        assert found.params[name].value == pytest.approx(estimate.value, abs=within * estimate.stderr)
        assert found.params[name].stderr == pytest.approx(estimate.stderr, rel=within)


@pytest.mark.parametrize("model", ["gaussian + line", "poly(5)", "a*b*exp(-((x-m)/s)^2)", untraceable])
def test_one_chunked_curve_gives_what_memory_gives(model):
    x, y = long_curve()
    y[1000:110_000], sigma = np.nan, 3 + x / 64
    options = {"sigma": sigma, "start": {"a": 90, "m": 31, "s": 4, "c": 9} if callable(model) else None}
    found = gradfit.fit(da.from_array(x, 70_000), da.from_array(y, 50_000), model, **options)
    wanted = gradfit.fit(x, y, model, **options)
    assert found.curve.layout.evaluator.is_compiled == isinstance(model, str)
    if "b" in wanted.params:
        assert found.params["a"].stderr == np.inf
        assert found.params["s"].stderr == pytest.approx(wanted.params["s"].stderr, rel=1e-6)
    else:
        assert_same_result(found, wanted)


@pytest.mark.parametrize(("loss", "within"), [("poisson", 1e-5), ("huber", 0.05)])
def test_losses_in_chunks(tmp_path, loss, within):
    x, y = long_curve()
    y = np.random.default_rng(1).poisson(peak(x, 100, 30, 4, 10)) if loss == "poisson" else y
    found = gradfit.fit(x, mapped(tmp_path / "y.npy", y), PEAK, loss=loss)
    assert_same_result(found, gradfit.fit(x, y, PEAK, loss=loss), within)


@pytest.mark.parametrize("kind", ["uneven", "correlated"])
def test_intervals_in_chunks_allow_for_the_noise(tmp_path, kind):
    x = np.linspace(0, 100, 600_000)
    clean, white = peak(x, 100, 30, 4, 10), np.random.default_rng(0).normal(size=x.size)
    y = clean + (0.05 * clean * white if kind == "uneven" else np.convolve(white, np.ones(4), "same"))
    found, wanted = (gradfit.fit(x, own, PEAK).params["a"] for own in (mapped(tmp_path / "y.npy", y), y))
    assert np.ptp(found.interval) > 1.5 * 3.92 * found.stderr
    assert np.ptp(found.interval) == pytest.approx(np.ptp(wanted.interval), rel=0.3)


def test_a_memory_map_is_never_copied_whole(tmp_path):
    x, y = long_curve(5_000_000)
    wanted, stored = gradfit.fit(x, y, PEAK), (mapped(tmp_path / "x.npy", x), mapped(tmp_path / "y.npy", y))
    tracemalloc.start()
    found = gradfit.fit(*stored, PEAK, start={"a": 90, "m": 31, "s": 4, "c": 9})
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < y.nbytes / 2
    assert_same_result(found, wanted)
    found.save(tmp_path / "fit.json")
    assert_same_result(gradfit.load(tmp_path / "fit.json"), wanted)
    assert "5,000,000 points" in str(found)
    assert np.ptp(found.band(0.0)) == pytest.approx(2 * 1.96 * wanted.params["c"].stderr, rel=1e-3)
    for refit in (found.profile, found.bootstrap, found.cross_validate):
        with pytest.raises(InputError, match="kept only"):
            refit()


def test_faults_in_a_chunk_are_located():
    x, y = long_curve()
    y[300_005] = np.inf
    with pytest.raises(InputError, match="from index 300,000: y is infinite at index 5"):
        gradfit.fit(x, da.from_array(y, 100_000), PEAK)
    with pytest.raises(InputError, match="length"):
        gradfit.fit(x[1:], da.from_array(y, 100_000), PEAK)


def _end_the_first_worker_here(chunk, marker):
    try:
        os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return chunk
    time.sleep(0.2)
    os._exit(1)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_cluster_finishes_from_zarr_to_zarr_though_a_worker_ends(tmp_path):
    distributed = pytest.importorskip("distributed")
    pytest.importorskip("zarr")
    y, marker, end = cube(60, 50), str(tmp_path / "ended"), _end_the_first_worker_here
    wanted = fit_many(X, y.values, PEAK)
    y.chunk(row=10).to_dataset(name="signal").to_zarr(tmp_path / "in.zarr")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Its status page, on any free port.
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        before, signal = set(client.run(os.getpid).values()), xr.open_zarr(tmp_path / "in.zarr").signal
        doomed = signal.data.blocks[3].map_blocks(end, marker, meta=signal.data._meta)
        signal = signal.copy(data=da.concatenate([signal.data.blocks[:3], doomed, signal.data.blocks[4:]]))
        fit_many("time", signal, PEAK).to_zarr(tmp_path / "out.zarr")
        assert before - set(client.run(os.getpid).values())
        assert_same(xr.open_zarr(tmp_path / "out.zarr").compute(), wanted, rel=1e-5)

        x, curve = long_curve()
        assert_same_result(gradfit.fit(x, da.from_array(curve, 100_000), PEAK), gradfit.fit(x, curve, PEAK))
