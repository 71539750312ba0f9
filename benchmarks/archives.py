"""Mosaics of many files, one file from many tiles, and one raster on a cluster.

python benchmarks/archives.py SRTM_TILE
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
from distributed import LocalCluster
from pipelines import command, filled_tile, mirrored
from tables import markdown
from timing import timed

import nfcodec
from nfcodec.format.container import front_length, pack_front, parse_front

MANY_SIDE = 100
OPEN_MANY = """
import resource, time, nfcodec
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
start = time.perf_counter()
nfcodec.open("many").read(1, window=((1590, 1610), (1590, 1610)))
memory = next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]
print(f"{time.perf_counter() - start:.1f} s, {int(memory) / 1024:.0f} MB")
"""


def place(top, left):
    return {"crs": "EPSG:32631", "transform": rasterio.Affine(30, 0, 30 * left, 0, -30, 5e6 - 30 * top)}


def many_files(tile):
    """Copies of one small file, with only its place changed."""
    data = nfcodec.encode(tile[:32, :32], effort=0, **place(0, 0))
    front = parse_front(data)
    Path("many").mkdir()
    for row, column in np.ndindex(MANY_SIDE, MANY_SIDE):
        front.header.raster.transform = tuple(place(32 * row, 32 * column)["transform"][:6])
        Path(f"many/{row}-{column}.nfz").write_bytes(pack_front(front) + data[front_length(data) :])
    found = subprocess.check_output([sys.executable, "-c", OPEN_MANY], text=True).strip()
    yield f"open a mosaic of {MANY_SIDE**2:,} files and read across four, with 256 descriptors", found


def write_tiles(tile, count):
    """`count` by `count` tiles that share their edges."""
    step = len(tile) - 1
    side = range(count * step + 1)
    whole = np.vstack([np.floor(mirrored(tile, side[top : top + step], side)).astype("int16") for top in side[::step]])
    profile = {"driver": "GTiff", "count": 1, "dtype": "int16"}
    Path("tiles").mkdir()
    for row, column in np.ndindex(count, count):
        top, left = row * step, column * step
        with rasterio.open(
            f"tiles/{row}-{column}.tif", "w", width=step + 1, height=step + 1, **profile, **place(top, left)
        ) as out:
            out.write(whole[top : top + step + 1, left : left + step + 1], 1)
    with rasterio.open(
        "whole.tif", "w", width=len(whole), height=len(whole), tiled=True, **profile, **place(0, 0)
    ) as out:
        out.write(whole, 1)


def tiles():
    yield "100 SRTM-sized tiles with `--mosaic`", f"{command('compress', 'tiles', '--recursive', '--mosaic')[0]:.1f} s"
    some = [f"tiles/{row}-{column}.tif" for row, column in np.ndindex(4, 4)]
    files = [outcome.output for outcome in nfcodec.compress_many(some, "packed", effort=0)]
    nfcodec.compress(some, "one.nfz", mosaic=True, effort=0)
    many, one = (timed(lambda source=source: nfcodec.open(source).read(), 3)[1] for source in (files, "one.nfz"))
    yield "a full read of a mosaic of 16 of them, against one file", f"{many / one:.2f} times as long"


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def cluster():
    options = {"max_error": 1, "overwrite": True}
    nfcodec.compress("tiles/0-0.tif", steps=1)
    before = cpu_seconds()
    local = timed(lambda: nfcodec.compress("whole.tif", "local.nfz", threads=2, **options))[1]
    local_cpu = cpu_seconds() - before
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as workers:
        options["scheduler"] = workers.scheduler_address
        with workers.get_client() as client:  # Like this process, each worker has done its imports.
            for address in client.scheduler_info()["workers"]:
                nfcodec.compress(
                    "tiles/0-0.tif", steps=1, overwrite=True, executor=client.get_executor(workers=[address])
                )
        before, start = cpu_seconds(), time.perf_counter()
        nfcodec.compress("whole.tif", "far.nfz", **options)
        seconds, share = time.perf_counter() - start, (cpu_seconds() - before) / local_cpu
    assert Path("far.nfz").read_bytes() == Path("local.nfz").read_bytes()
    yield (
        "144 million cells on two one-thread Dask workers",
        f"{seconds:.1f} s, {seconds / local:.2f} times two local threads",
    )
    yield "the CPU time of the client and the scheduler, against the local run's", f"{share:.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tile", type=Path)
    tile = filled_tile(parser.parse_args().tile)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_tiles(tile, 10)
        print(markdown(["job", "result"], [*many_files(tile), *tiles(), *cluster()]))


if __name__ == "__main__":
    main()
