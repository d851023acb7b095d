"""Fit curves from Zarr to Zarr on worker processes whose memory is capped, and check them against memory.

Usage: python benchmarks/many_cluster.py [CURVES]

10,000,000 curves need 5 GB of temporary disk. A worker that passes its share of the cap is ended by Dask,
which would show as a restart.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from distributed import Client, LocalCluster
from many import PEAK

import gradfit

WORKERS, CAP = 2, 2e9
CHUNK = 100_000


def chunk_of_curves(block_info):
    return PEAK.curves(block_info[None]["chunk-shape"][0], seed=block_info[None]["chunk-location"][0])[0]


def state():
    """A worker's process, and the most memory that it has held, in bytes on Linux."""
    return os.getpid(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main(count, folder):
    source, target = folder / "curves.zarr", folder / "fits.zarr"
    chunks = da.core.normalize_chunks((CHUNK, -1), (count, PEAK.x.size))
    curves = da.map_blocks(chunk_of_curves, chunks=chunks, meta=np.empty((0, 0)))
    signal = xr.Dataset({"signal": (("curve", "x"), curves)}, {"x": PEAK.x})
    signal.to_zarr(source, consolidated=False, encoding={"signal": {"compressors": None}})
    signal = xr.open_zarr(source, consolidated=False).signal

    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(folder)}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, memory_limit=CAP / WORKERS, **local) as cluster,
        Client(cluster) as client,
    ):
        before, began = dict(client.run(state).values()), time.perf_counter()
        gradfit.fit_many("x", signal, PEAK.model).to_zarr(target, consolidated=False)
        seconds, after = time.perf_counter() - began, dict(client.run(state).values())
    fits = xr.open_zarr(target, consolidated=False)
    print(f"{count:,} curves with no starts in {seconds:.0f} s, {int(fits.converged.sum()):,} converged")
    print(f"Peak memory of the workers: {sum(after.values()) / 1e9:.2f} GB in all")
    print(f"Workers restarted: {len(before.keys() - after.keys())}")

    rows = slice(None, None, max(1, count // 100_000))
    wanted, found = gradfit.fit_many(PEAK.x, signal[rows].values, PEAK.model), fits.isel(curve=rows).compute()
    apart = max(np.abs((found[n].values - v) / wanted.stderr[n]).max() for n, v in wanted.values.items())
    print(f"On {wanted.rss.size:,} curves, values differ from those in memory by at most {apart:.1e} errors")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 10_000_000, Path(temporary))
