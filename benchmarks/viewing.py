"""Previews, screens, web tiles and GDAL's programs on a large DEM and on ten times its cells, beside a LERC COG.

python benchmarks/viewing.py DEM [--max-error 3]
"""

import argparse
import itertools
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from pipelines import NFZ, command, mirrored
from rasterio.enums import Resampling
from rasterio.windows import Window
from rio_tiler.io import Reader
from tables import markdown
from timing import race, timed

import nfcodec

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from serving import Server

LATENCY_SECONDS = 0.03
SCREEN = (1080, 1920)
TILES_PER_ZOOM = 5
RIO_CONVERT = [NFZ.with_name("rio"), "convert", "--overwrite", "cog.tif", "gdal.tif"]
# As tile servers set GDAL up.
TILE_SERVER = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_INGESTED_BYTES_AT_OPEN": "32768",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    "GDAL_NUM_THREADS": "ALL_CPUS",
}
_visits = itertools.count()


def enlarged(source, path):
    with rasterio.open(source) as dataset:
        cells, profile = dataset.read(1), dataset.profile
    height, width = (round(side * 10**0.5) for side in cells.shape)
    layout = {"height": height, "width": width, "compress": None, "tiled": True, "blockxsize": 512, "blockysize": 512}
    with rasterio.open(path, "w", **profile | layout) as dataset:
        for top in range(0, height, 512):
            rows = mirrored(cells, range(top, min(top + 512, height)), range(width))
            dataset.write(np.floor(rows).astype(cells.dtype), 1, window=Window(0, top, width, len(rows)))
    return path


class RequestCounter:
    def __init__(self):
        self.count = multiprocessing.Value("i")

    def append(self, path):
        with self.count.get_lock():
            self.count.value += 1


@contextmanager
def web_server():
    """Gives its URL and its count of requests."""
    with Server({name: Path(name).read_bytes() for name in ("dem.nfz", "cog.tif")}) as server:
        server.delay, server.validators, server.paths = LATENCY_SECONDS, False, RequestCounter()
        child = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        child.start()
        yield server.root, server.paths.count
        child.kill()


def screens(opened):
    """Seconds for a preview, and for the slowest zoom of a screen. The file is opened each time."""

    def seconds(window, shape):
        def read():
            with opened() as dataset:
                dataset.read(1, window=window, out_shape=shape, resampling=Resampling.average)

        return timed(read, 3)[1]

    with opened() as dataset:
        height, width = dataset.shape
    views = []
    for scale in np.arange(-2, 2 * np.log2(width / SCREEN[1]) + 1) / 2:
        rows, columns = (
            min(side * 2**scale * 0.99, limit) for side, limit in zip(SCREEN, (height, width), strict=True)
        )
        window = Window((width - columns) / 2, (height - rows) / 2, columns, rows)
        views.append(seconds(window, (round(rows / 2**scale), round(columns / 2**scale))))
    return seconds(None, (360, round(360 * width / height))), max(views)


def web_tile(location, tile):
    opener = nfcodec.opener if location.endswith(".nfz") else None
    # A new query keeps GDAL from using what it has cached of a URL.
    location += f"?visit={next(_visits)}" * ("://" in location)
    with rasterio.Env(**TILE_SERVER), rasterio.open(location, opener=opener) as dataset:
        return Reader(None, dataset=dataset).tile(*tile)


def web_tiles(root, requests=None):
    """At the zoom where nfcodec is furthest behind: the zoom, each side's median seconds, and our most requests."""
    with Reader("cog.tif") as cog:
        west, south, east, north = cog.get_geographic_bounds("EPSG:4326")
        places = np.random.default_rng(0).uniform((west, south), (east, north), (TILES_PER_ZOOM, 2))
        zooms = {zoom: [cog.tms.tile(*at, zoom) for at in places] for zoom in range(cog.minzoom, cog.maxzoom + 2)}
    results, most_requests = [], 0
    for zoom, tiles in zooms.items():
        seconds = {"cog.tif": [], "dem.nfz": []}
        for tile, name in itertools.product(tiles, seconds):
            before, start = requests.value if requests else 0, time.perf_counter()
            web_tile(root + name, tile)
            seconds[name].append(time.perf_counter() - start)
            if requests and name == "dem.nfz":
                most_requests = max(most_requests, requests.value - before)
        theirs, ours = map(statistics.median, seconds.values())
        results.append((ours / theirs, zoom, ours, theirs))
    ratio, zoom, ours, theirs = max(results)
    text = f"{ours * 1000:.0f} ms against {theirs * 1000:.0f} at zoom {zoom}: {ratio:.1f} times"
    return text + f"; at most {most_requests} requests" * bool(requests)


def measure(source, max_error):
    report = nfcodec.compress(source, "dem.nfz", max_error=max_error, overwrite=True)
    options = {"compress": "lerc_zstd", "max_z_error": max_error, "resampling": "average", "num_threads": "all_cpus"}
    rasterio.shutil.copy(source, "cog.tif", driver="COG", **options)
    cog_bytes = Path("cog.tif").stat().st_size
    yield "size", f"{report.bytes / 1e6:.1f} MB against {cog_bytes / 1e6:.1f}"
    yield "the overviews' share of the file", f"{report.overviews_bytes / report.bytes:.1%}"
    with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"):
        pairs = zip(screens(lambda: nfcodec.open("dem.nfz")), screens(lambda: rasterio.open("cog.tif")), strict=True)
    for title, (ours, theirs) in zip(("a 360-row preview", "a 1920 x 1080 view, worst zoom"), pairs, strict=True):
        yield title, f"{ours * 1000:.0f} ms against {theirs * 1000:.0f}"
    yield "a rio-tiler tile, worst zoom", web_tiles("")
    with web_server() as (root, requests):
        yield "the same over HTTP, 30 ms of latency", web_tiles(root + "/", requests)
    layout = [
        "TILED=YES",
        "BLOCKXSIZE=512",
        "BLOCKYSIZE=512",
        "COMPRESS=DEFLATE",
        "PREDICTOR=2",
        "ZLEVEL=3",
        "NUM_THREADS=ALL_CPUS",
    ]
    translate = ["gdal_translate", "-q", *itertools.chain(*(("-co", option) for option in layout))]
    through_exec = command("exec", "--", *translate, "dem.nfz", "gdal.tif", repeats=2)[0]
    with_threads = {"env": os.environ | {"GDAL_NUM_THREADS": "ALL_CPUS"}, "check": True}
    calls = {
        "nfz": partial(subprocess.run, [NFZ, "decompress", "-q", "dem.nfz", "--overwrite"], check=True),
        "`gdal_translate`": partial(subprocess.run, [*translate, "cog.tif", "gdal.tif"], **with_threads),
        "`rio convert`": partial(
            subprocess.run, [*RIO_CONVERT, *(f"--co={option}" for option in layout)], **with_threads
        ),
    }
    times = race(calls, 3)
    direct = times.pop("nfz")
    for program, seconds in times.items():
        yield (
            f"`nfz decompress`, against {program} from the COG",
            f"{direct:.2f} s against {seconds:.2f}: {direct / seconds:.2f} times",
        )
    yield "`gdal_translate` through `nfz exec`, against `nfz decompress`", f"{through_exec:.1f} s against {direct:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dem", type=Path)
    parser.add_argument("--max-error", type=float, default=3)
    parser.add_argument("--skip-enlarged", action="store_true")
    arguments = parser.parse_args()
    source = arguments.dem.absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        columns = {"the DEM": dict(measure(source, arguments.max_error))}
        if not arguments.skip_enlarged:
            columns["ten times its cells"] = dict(measure(enlarged(source, "large.tif"), arguments.max_error))
    rows = [(title, *(column[title] for column in columns.values())) for title in columns["the DEM"]]
    print(markdown(["nfcodec against the COG", *columns], rows))


if __name__ == "__main__":
    main()
