"""Size at equal RMSE against SPERR, and what --rmse and --size cost and reach.

python benchmarks/rate_distortion.py FOLDER [--held-out KEPT]
"""

import argparse
from pathlib import Path

import imagecodecs
import numpy as np
import rasterio
from cases import Case, listed
from held_out import HeldOut
from peers import filled
from tables import markdown, mean
from timing import timed

import nfcodec

BITS = (0.1, 0.3, 1.0, 3.0)


def sperr_at(bits, case):
    """The bytes and the RMSE. SPERR's output is rounded and clamped as ours is."""
    cells, mask_bytes = filled(case)
    data = imagecodecs.sperr_encode(cells[0].astype("float64"), bits, "bpp")
    decoded = imagecodecs.sperr_decode(data).clip(cells.min(), cells.max())
    errors = ((np.rint(decoded) if case.integers else decoded) - cells[0])[case.valid[0]]
    return len(data) + mask_bytes, float(np.sqrt(np.mean(errors**2)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--held-out", type=Path, help="use held-out starting weights, from the folder that sizes.py keeps"
    )
    arguments = parser.parse_args()
    rasters, lines, shares, costs = sorted(listed(arguments.folder, "rasters")), [], [], []
    weights = arguments.held_out and HeldOut(rasters, arguments.held_out / "rasters")
    for path in rasters:
        with rasterio.open(path) as dataset:
            cells, nodata, valid = dataset.read(), dataset.nodata, dataset.read_masks() > 0
        if cells.dtype == "uint8" or len(cells) > 1:
            continue
        if weights:
            weights.use_for(path)
        line = [path.stem]
        for bits in BITS:
            size, rmse = sperr_at(bits, Case(cells, valid, {}, 0))
            data, seconds = timed(lambda: nfcodec.encode(cells, nodata=nodata, rmse=rmse))  # noqa: B023
            assert np.sqrt(np.mean((nfcodec.decode(data) - cells.astype(float))[valid] ** 2)) <= rmse
            if bits == 1 and rmse:
                costs.append(seconds / timed(lambda: nfcodec.encode(cells, nodata=nodata, max_error=2 * rmse))[1])  # noqa: B023
            # At such a rate SPERR spends bits on an integer raster that it already has exactly.
            shares += [len(data) / size] if rmse > 0.1 or cells.dtype.kind == "f" else []
            line.append(f"{len(data) / size:.2f}" if rmse > 0.1 or cells.dtype.kind == "f" else "")
        lines.append(line)
    print(markdown(["size / SPERR's", *(f"{bits:g} bits a cell" for bits in BITS)], lines))
    print(f"\nGeometric mean {mean(shares):.3f}, worst {max(shares):.2f}.")
    print(f"An RMSE target takes {mean(costs):.2f} times as long as a bound, and at worst {max(costs):.2f} times.")


if __name__ == "__main__":
    main()
