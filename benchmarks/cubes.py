"""A lazy cube that is larger than the memory it may take, and reading it through xarray.

python benchmarks/cubes.py [--steps 1000]
"""

import argparse
import resource
import tempfile
from pathlib import Path

import dask.array
import numpy as np
import xarray
from tables import markdown
from timing import timed

import nfcodec

SIDE = 1024
STEPS_PER_CHUNK = 10
READ_STEPS = 40


def waves(block_id):
    steps, rows, columns = np.ogrid[:STEPS_PER_CHUNK, :SIDE, :SIDE]
    phase = (steps + block_id[0] * STEPS_PER_CHUNK) / 9
    noise = np.random.default_rng(block_id[0]).random((STEPS_PER_CHUNK, SIDE, SIDE), "float32")
    return noise + np.float32(20 * np.sin(rows / 70 + phase)) * np.float32(np.cos(columns / 90))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    chunks = ((STEPS_PER_CHUNK,) * (parser.parse_args().steps // STEPS_PER_CHUNK), (SIDE,), (SIDE,))
    cells = dask.array.map_blocks(waves, chunks=chunks, meta=np.empty((0, 0, 0), "float32"))
    cube = xarray.DataArray(cells, dims=("time", "y", "x"), name="t", attrs={"_FillValue": np.float32(-999)})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cube.nfz")
        seconds = timed(lambda: nfcodec.compress(cube, path, max_error=0.5))[1]
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        nfcodec.compress(cube[:READ_STEPS], path, max_error=0.5, effort=0, overwrite=True)
        plain = timed(lambda: nfcodec.open(path).read(), 3)[1]
        one_cell = timed(lambda: nfcodec.open(path).read(9, window=((99, 100), (99, 100))), 3)[1]
        through_xarray = timed(lambda: xarray.open_dataset(path).t.values, 3)[1]
    rows = [
        (f"compress a lazy cube of {cube.nbytes / 1e9:.1f} GB", f"{seconds:.0f} s, {megabytes:.0f} MB"),
        (f"read {READ_STEPS} steps through xarray, against `read`", f"{through_xarray / plain:.2f} times as long"),
        ("open it, and read one cell", f"{one_cell * 1000:.0f} ms"),
    ]
    print(markdown(["job", "result"], rows))


if __name__ == "__main__":
    main()
