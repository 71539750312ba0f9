"""Odd shapes against an ordinary one, in microseconds for a hundred cells.

python benchmarks/cliffs.py [--million-cells 8]
"""

import argparse
import os
import tempfile

import numpy as np
import rasterio
from run import timed
from tables import markdown

import nfcodec

PLACE = {"crs": "EPSG:32631", "transform": rasterio.Affine(2, 0, 400_000, 0, -2, 5e6)}


def shapes(cells):
    side = int((cells / 200) ** 0.5)
    return {
        "square": (1, int(cells**0.5), int(cells**0.5)),
        "70,000 wide": (1, cells // 70_000, 70_000),
        "16 wide": (1, cells // 16, 16),
        "200 bands": (200, side, side),
        "a series of 40 x 50": (cells // 2000, 40, 50),
    }


def jobs(cells):
    def export(name, **options):
        return lambda: nfcodec.decompress("a.nfz", name, overwrite=True, **options)

    def encode():
        with open("a.nfz", "wb") as file:  # noqa: PTH123
            file.write(nfcodec.encode(cells, effort=0, max_error=1, **PLACE))

    return {
        "encode": encode,
        "read": lambda: nfcodec.open("a.nfz").read(),
        "GeoTIFF": export("a.tif"),
        "striped": export("a.tif", co={"tiled": "no"}),
        "COG": export("a.tif", driver="COG"),
        "PNG": export("a.png") if len(cells) == 1 and cells.shape[1] < 10**6 else None,
        "`--crs`": export("a.tif", crs="EPSG:32731"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million-cells", type=float, default=8)
    count = int(parser.parse_args().million_cells * 1e6)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for title, shape in [("", (1, 600, 600)), *shapes(count).items()]:  # The first loads the kernels.
            bands, ys, xs = np.ogrid[tuple(map(slice, shape))]
            noise = np.random.default_rng(0).integers(0, 9, shape)
            cells = (999 + 300 * np.sin(ys / 50 + bands / 9) * np.cos(xs / 70) + noise).astype("uint16")
            times = {name: job and timed(job)[1] for name, job in jobs(cells).items()}
            rows.append([title, *(f"{took / cells.size * 1e8:.1f}" if took else "" for took in times.values())])
    print(markdown(["shape", *times], rows[1:]))


if __name__ == "__main__":
    main()
