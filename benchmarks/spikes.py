"""Spikes at coarse bounds, and the slope's error on even rows and columns and at tile edges.

python benchmarks/spikes.py DEM:BOUND... [--plot PNG]
"""

import argparse

import numpy as np
import rasterio
from matplotlib.colors import LightSource
from matplotlib.figure import Figure
from tables import markdown

import nfcodec
from nfcodec.analysis.terrain import pits, spikes

SHOWN = np.s_[412:612, 362:662]  # Around the corner of four tiles.


def draw(panels, source, decoded, bound):
    for at, heights in enumerate((source[SHOWN], decoded[SHOWN])):
        exaggeration = 0.5 / np.nanmean(np.abs(np.diff(source[SHOWN])))
        panels[at].imshow(LightSource().hillshade(heights, exaggeration), cmap="gray")
        curvature = np.diff(heights, 2, 0)[:, 1:-1] + np.diff(heights, 2, 1)[1:-1]
        panels[at + 2].imshow(curvature, cmap="RdBu", vmin=-4 * bound, vmax=4 * bound)
    for panel, title in zip(panels, ("source", "decoded", "source's curvature", "decoded curvature"), strict=True):
        panel.set(title=title, xticks=[], yticks=[])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    figure = Figure((16, 3 * len(arguments.cases)), layout="constrained")
    rows = []
    for case, panels in zip(arguments.cases, figure.subplots(len(arguments.cases), 4, squeeze=False), strict=True):
        path, _, bound = case.rpartition(":")
        with rasterio.open(path) as dataset:
            data = nfcodec.encode(cells := dataset.read(1), nodata=dataset.nodata, max_error=float(bound))
        source, decoded = cells.astype(float), nfcodec.decode(data).astype(float)
        source[cells == dataset.nodata] = decoded[cells == dataset.nodata] = np.nan
        counts = [f"{spikes(heights, float(bound) / 2).sum():,}" for heights in (source, decoded)]
        sinks = pits(decoded)
        slope_errors = np.nanmean(np.abs(np.diff(decoded - source, axis=1)), axis=0)
        shares = (
            f"{sinks[1::2, 1::2].sum() / sinks.sum():.0%}",
            f"{slope_errors[511:513].max() / slope_errors.mean():.2f}",
        )
        rows.append((f"{path.rpartition('/')[2]}, {bound}", f"{len(data):,}", *counts, *shares))
        draw(panels, source, decoded, float(bound))
    titles = [
        "bytes",
        "the source's spikes",
        "decoded spikes",
        "pits on even rows and columns",
        "slope error at an edge",
    ]
    print(markdown(["raster, bound", *titles], rows))
    if arguments.plot:
        figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
