"""Lossless floats that went through arithmetic, and repeated cells, against the plain raster and pcodec.

python benchmarks/floats.py CENTIMETRE_DEM [--effort N]
"""

import argparse

import numpy as np
import rasterio
from pcodec import ChunkConfig, standalone
from tables import markdown

import nfcodec


def variants(cells):
    rng = np.random.default_rng(0)
    packed = np.rint((cells - cells.min().astype(float)) * 100)
    edits = (rng.random(cells.shape) < 0.01) * rng.normal(0, 0.3, cells.shape)
    return {
        "as it is": cells,
        "plus a datum shift": cells + np.float32(47.13),
        "divided by 0.3048": cells / np.float32(0.3048),
        "unpacked to float32": packed.astype("float32") * np.float32(0.0100137) + np.float32(-211.731),
        "unpacked to float64": packed * 0.0100137 - 211.731,
        "widened to float64": cells.astype("float64"),
        "1% of cells edited": (cells + edits).astype("float32"),
        "enlarged 4 times by nearest": cells.repeat(4, 0).repeat(4, 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dem")
    parser.add_argument("--effort", type=int, default=1)
    arguments = parser.parse_args()
    with rasterio.open(arguments.dem) as dataset:
        cases = variants(dataset.read(1))
    rows, plain = [], None
    for title, cells in cases.items():
        data = nfcodec.encode(cells, effort=arguments.effort)
        assert nfcodec.decode(data).tobytes() == cells.tobytes()
        plain = plain or len(data)
        peer = len(standalone.simple_compress(cells.ravel(), ChunkConfig()))
        rows.append((title, f"{len(data):,}", f"{len(data) / plain:.2f}", f"{peer:,}"))
    print(markdown(["the same cells", "nfcodec", "against the plain raster", "pcodec"], rows))


if __name__ == "__main__":
    main()
