"""Whole commands, large rasters, points, the opener, xarray and batches, from one SRTM-sized tile.

python benchmarks/pipelines.py TILE [--side 16384]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
import xarray
from cases import Case
from peers import jpegxl
from rasterio.windows import Window
from scipy.ndimage import map_coordinates
from tables import markdown
from timing import timed

import nfcodec

NFZ = Path(sys.executable).with_name("nfz")
# A child's peak memory starts from its parent's, so a fresh, small process starts each command.
LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def command(*arguments, repeats=1, **environment):
    """The best seconds, and that run's peak megabytes."""
    call = [sys.executable, "-c", LAUNCH, NFZ, *map(str, arguments)]
    return min(
        tuple(map(float, subprocess.check_output(call, env=os.environ | environment).split())) for _ in range(repeats)
    )


def filled_tile(path):
    with rasterio.open(path) as dataset:
        tile = dataset.read(1, masked=True)
    return tile.filled(tile.mean())


def mirrored(tile, rows, columns):
    """The tile, mirrored out to any size, with a little noise so that no part repeats."""
    folded = [
        np.abs((np.array(span) + side - 1) % (2 * side - 2) - (side - 1))
        for span, side in zip((rows, columns), tile.shape, strict=True)
    ]
    return tile[np.ix_(*folded)] + np.random.default_rng(rows[0]).random((len(rows), len(columns)), "float32")


def write_large(path, tile, side):
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(30, 0, 0, 0, -30, 5e6)}
    with rasterio.open(
        path, "w", driver="GTiff", width=side, height=side, count=1, dtype="float32", **place
    ) as dataset:
        for top in range(0, side, 512):
            cells = mirrored(tile, range(top, min(top + 512, side)), range(side))
            dataset.write(cells, 1, window=Window(0, top, side, len(cells)))


def commands(source):
    with tempfile.TemporaryDirectory() as cache:
        seconds, _ = command(
            "compress", source, "-o", "first.nfz", "--effort=0", "--max-error=10", NUMBA_CACHE_DIR=cache
        )
    yield "first `nfz compress --effort 0`, compiling kernels", f"{seconds:.1f} s"
    with tempfile.TemporaryDirectory() as cache:
        seconds, _ = command("decompress", "first.nfz", NUMBA_CACHE_DIR=cache)
    yield "first `nfz decompress`, compiling kernels", f"{seconds:.1f} s"
    for title, arguments in {
        "`nfz compress --effort 0`": ["compress", source, "-o", "tile.nfz", "--overwrite", "--effort=0"],
        "`nfz compress`": ["compress", source, "-o", "tile.nfz", "--overwrite"],
        "`nfz decompress`": ["decompress", "tile.nfz", "--overwrite"],
        "`nfz decompress --grid 360`": ["decompress", "tile.nfz", "--overwrite", "--grid=360", "-o", "small.tif"],
        "`nfz info`": ["info", "tile.nfz"],
        "`nfz --help`": ["--help"],
    }.items():
        yield title, f"{command(*arguments, repeats=3)[0]:.2f} s"
    yield "`nfz sweep`", f"{command('sweep', source)[0]:.1f} s"
    tiles = [shutil.copy("tile.decoded.tif", f"batch{number}.tif") for number in range(100)]
    yield (
        "100 tiles in one `nfz compress --effort 0`",
        f"{command('compress', *tiles, '-o', 'batch', '--effort=0')[0]:.1f} s",
    )


def reading():
    def opened(use):
        with nfcodec.open("tile.nfz") as reader:
            return use(reader)

    def through_opener():
        with rasterio.open("tile.nfz", opener=nfcodec.opener) as dataset:
            return dataset.read()

    left, bottom, right, top = opened(lambda reader: reader.bounds)
    xs, ys = np.random.default_rng(0).uniform((left, bottom), (right, top), (10**6, 2)).T
    yield (
        "open, and read one point",
        f"{timed(lambda: opened(lambda reader: reader.interpolate(*reader.xy(200, 200))), 9)[1] * 1000:.0f} ms",
    )
    ours = timed(lambda: opened(lambda reader: reader.interpolate(xs, ys)), 5)[1]

    def read_and_interpolate():
        with rasterio.open("tile.decoded.tif") as dataset:
            columns, rows = ~dataset.transform @ (xs, ys)
            return map_coordinates(dataset.read(1, out_dtype="float64"), [rows - 0.5, columns - 0.5], order=3)

    theirs = timed(read_and_interpolate, 5)[1]
    yield (
        "open, and interpolate a million points",
        f"{ours:.2f} s, {theirs / ours:.1f} times as fast as a GeoTIFF and SciPy's cubic spline",
    )
    plain = timed(lambda: opened(lambda reader: reader.read()), 15)[1]
    yield "open, and `read` everything", f"{plain * 1000:.0f} ms"
    for title, call in (
        ("the opener", through_opener),
        ("xarray", lambda: xarray.open_dataset("tile.nfz").band_data.values),
    ):
        yield f"the same through {title}", f"{timed(call, 15)[1] / plain:.2f} times as long"


def large(tile, side):
    jobs = {
        "compress --max-error 1": ["compress", "large.tif", "--max-error=1"],
        "decompress": ["decompress", "large.nfz"],
        "decompress --grid 360": ["decompress", "large.nfz", "--grid=360"],
    }
    results = []
    for own in (round(side / 10**0.5), side):
        write_large("large.tif", tile, own)
        results.append([command(*arguments, "--overwrite") for arguments in jobs.values()])
    for title, (tenth, _), (seconds, megabytes) in zip(jobs, *results, strict=True):
        yield (
            f"`nfz {title}`, {side} x {side} float32",
            f"{seconds:.1f} s, {megabytes:.0f} MB, {seconds / tenth:.1f} times the time for a tenth of the area",
        )


def threads(tile):
    cells = np.rint(mirrored(tile, range(7200), range(7200))).astype("int16")
    data, seconds = nfcodec.encode(cells, max_error=1, effort=0), {}
    for count in (1, 2):
        seconds["encode", count] = timed(lambda: nfcodec.encode(cells, max_error=1, effort=0, threads=count), 2)[1]  # noqa: B023
        seconds["decode", count] = timed(lambda: nfcodec.decode(data, threads=count), 3)[1]  # noqa: B023
    for job in ("encode", "decode"):
        yield (
            f"{job} 52 million cells, two threads against one",
            f"{seconds[job, 1] / seconds[job, 2]:.2f} times as fast",
        )
    peer = timed(jpegxl(Case(cells[None], np.ones((1, *cells.shape), bool), {}, 1, 2), effort=3).encode, 2)[1]
    start = time.perf_counter()
    nfcodec.encode(cells, max_error=1, threads=2)
    trained = time.perf_counter() - start
    yield (
        "encode them at effort 0, against JPEG XL at effort 3, two threads",
        f"{peer / seconds['encode', 2]:.2f} times as fast",
    )
    yield "the same at the default effort, with importing torch and training", f"{peer / trained:.2f} times as fast"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tile", type=Path)
    parser.add_argument("--side", type=int, default=16384)
    arguments = parser.parse_args()
    source = arguments.tile.absolute()
    tile = filled_tile(source).astype("float32")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rows = [*commands(source), *reading(), *threads(tile), *large(tile, arguments.side)]
    print(markdown(["job", "result"], rows))


if __name__ == "__main__":
    main()
