"""Odd shapes against an ordinary one, through every interface, at two sizes.

python benchmarks/cliffs.py [--million-cells 2 20] [--only PATTERN]
"""

import argparse
import os
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import xarray
from pipelines import NFZ
from rasterio.windows import Window
from tables import markdown
from timing import timed

import nfcodec

PLACE = {"crs": "EPSG:32631", "transform": rasterio.Affine(2, 0, 400_000, 0, -2, 5e6)}
OPTIONS = {"effort": 0, "max_error": 1}
MAX_PNG_SIDE = 10**6  # libpng's.
SHORT_SECONDS = 0.5  # A job that takes less is timed three times.


def shapes(cells):
    side = int((cells / 200) ** 0.5)
    return {
        "square": (1, int(cells**0.5), int(cells**0.5)),
        "70,000 wide": (1, cells // 70_000, 70_000),
        "16 wide": (1, cells // 16, 16),
        "200 bands": (200, side, side),
        "a series of 40 x 50": (cells // 2000, 40, 50),
    }


def made_up(shape):
    bands, rows, columns = np.ogrid[tuple(map(slice, shape))]
    noise = np.random.default_rng(0).integers(0, 9, shape)
    return (999 + 300 * np.sin(rows / 50 + bands / 9) * np.cos(columns / 70) + noise).astype("uint16")


def jobs(cells):
    count, height, width = cells.shape
    profile = {"count": count, "height": height, "width": width, "dtype": cells.dtype, **PLACE}
    places = np.random.default_rng(0).random((2, max(cells.size // count // 100, 1))) * [[width], [height]]

    def export(name, **options):
        return partial(nfcodec.decompress, "a.nfz", name, overwrite=True, **options)

    def opened(use):
        def job():
            with nfcodec.open("a.nfz") as reader:
                use(reader)

        return job

    def in_strips(reader):
        rows = max(2**20 // (width * count), 1)
        for top in range(0, height, rows):
            reader.read(window=Window(0, top, width, min(rows, height - top)))

    def write():
        with nfcodec.open("b.nfz", "w", overwrite=True, **profile, **OPTIONS) as dataset:
            dataset.write(cells)

    def through_opener():
        with rasterio.open("a.nfz", opener=nfcodec.opener) as dataset:
            dataset.read()

    def run(*arguments):
        return partial(subprocess.run, [NFZ, *arguments], check=True, capture_output=True)

    with rasterio.open("source.tif", "w", driver="GTiff", interleave="band", **profile) as dataset:
        dataset.write(cells)
    return {
        "`encode`": lambda: Path("a.nfz").write_bytes(nfcodec.encode(cells, **OPTIONS, **PLACE)),
        "`compress`": partial(nfcodec.compress, "source.tif", "b.nfz", overwrite=True, **OPTIONS),
        "the writer": write,
        "`read`": opened(lambda reader: reader.read()),
        "`read`, in strips": opened(in_strips),
        "`read`, a third of each side": opened(lambda reader: reader.read(out_shape=(height // 3, width // 3))),
        "`interpolate`": opened(lambda reader: reader.interpolate(*(reader.transform @ tuple(places)))),
        "the opener": through_opener,
        "xarray": lambda: xarray.load_dataset("a.nfz"),
        "`verify`": partial(nfcodec.verify, "a.nfz"),
        "`compare`": partial(nfcodec.compare, "source.tif", "a.nfz"),
        "to GeoTIFF": export("a.tif"),
        "to strips": export("a.tif", co={"tiled": "no"}),
        "to COG": export("a.tif", driver="COG"),
        "to PNG": export("a.png") if count == 1 and max(height, width) < MAX_PNG_SIDE else None,
        "to another CRS": export("a.tif", crs="EPSG:32731"),
        "`nfz decompress`": run("decompress", "a.nfz", "--overwrite"),
        "`nfz exec`": run("exec", "--", "gdal_translate", "-co", "INTERLEAVE=BAND", "a.nfz", "c.tif"),
    }


def nanoseconds(cells, only):
    """For each cell, in each job."""
    found = {}
    for name, job in jobs(cells).items():
        if job and (name == "`encode`" or re.search(only, name)):
            seconds = timed(job)[1]
            found[name] = min(seconds, timed(job, 2)[1] if seconds < SHORT_SECONDS else seconds) / cells.size * 1e9
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million-cells", type=float, nargs="+", default=[2, 20])
    parser.add_argument("--only", default="", help="a pattern for the jobs' names")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        nanoseconds(made_up((2, 600, 600)), arguments.only)  # This loads the kernels.
        sizes = [
            {title: nanoseconds(made_up(shape), arguments.only) for title, shape in shapes(int(millions * 1e6)).items()}
            for millions in arguments.million_cells
        ]
    _, *odd = sizes[0]
    rows = [
        [
            job,
            ", ".join(f"{size['square'][job]:.0f}" for size in sizes),
            *(
                ", ".join(f"{size[title][job] / size['square'][job]:.1f}" for size in sizes if job in size[title])
                for title in odd
            ),
        ]
        for job in sizes[0]["square"]
    ]
    print(markdown(["job", "square, ns a cell", *odd], rows))


if __name__ == "__main__":
    main()
