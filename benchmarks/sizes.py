"""Sizes against a table of the peers' sizes, on the bare cells as rasterio reads them. Every decode is checked.

python benchmarks/sizes.py FOLDER PEERS.tsv [--effort N] [--held-out WEIGHTS] [--only TEXT]
"""

import argparse
import csv
import multiprocessing
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from run import timed
from tables import markdown

import nfcodec

PEERS = ("geotiff", "jpegxl", "jpeg2000", "sz3", "sperr", "pcodec")
MANY_BANDS = 12


def read_cells(folder, name):
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    file, _, variable = name.partition(":")
    with rasterio.open(f'NETCDF:"{folder / file}":{variable}' if variable else folder / file) as dataset:
        return dataset.read(), dataset.nodata


def measure(arguments, weights, row):
    if weights:
        weights.use_for(arguments.folder / row["raster"])
    cells, nodata = read_cells(arguments.folder, row["raster"])
    bound = float(row["max_error"])
    options = {"nodata": nodata, "max_error": bound, "effort": arguments.effort, "threads": 1}
    data, encode_seconds = timed(lambda: nfcodec.encode(cells, **options))
    decoded, decode_seconds = timed(lambda: nfcodec.decode(data, threads=1), 2)
    assert not (np.abs(decoded.astype(float) - cells) > bound).any()
    peer = min((name for name in PEERS if row.get(name)), key=lambda name: int(row[name]))
    speeds = [cells.size / seconds / 1e6 for seconds in (encode_seconds, decode_seconds)]
    return row["raster"], len(cells), bound, peer, int(row[peer]), len(data), len(data) / int(row[peer]), *speeds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("peers", type=Path, help=f"with the columns raster, max_error and any of {', '.join(PEERS)}")
    parser.add_argument("--effort", type=int, default=1)
    parser.add_argument("--held-out", type=Path, help="keep starting weights that never saw each raster in this folder")
    parser.add_argument("--only-chained", action="store_true", help="the weights for single planes never saw these")
    parser.add_argument("--only", default="", help="a pattern for the rows' raster and bound")
    arguments = parser.parse_args()
    rows = list(csv.DictReader(arguments.peers.read_text().splitlines(), delimiter="\t"))
    weights = None
    if arguments.held_out:
        from held_out import HeldOut

        rasters = sorted({arguments.folder / row["raster"] for row in rows})
        weights = HeldOut(rasters, arguments.held_out, only_chained=arguments.only_chained)
    rows = [row for row in rows if re.search(arguments.only, f"{row['raster']} {row['max_error']}")]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(partial(measure, arguments, weights), rows))
    titles = ["raster", "bands", "bound", "smallest peer", "its bytes", "nfcodec", "share", "encoding", "decoding"]
    lines = [
        (
            name,
            str(bands),
            f"{bound:g}",
            peer,
            f"{theirs:,}",
            f"{ours:,}",
            f"{share:.3f}",
            f"{encode:.1f}",
            f"{decode:.0f}",
        )
        for name, bands, bound, peer, theirs, ours, share, encode, decode in results
    ]
    print(markdown(titles, lines))
    for title, belongs in {
        f"lossy, {MANY_BANDS} bands or more": lambda bands, bound: bound and bands >= MANY_BANDS,
        "all others": lambda bands, bound: not bound or bands < MANY_BANDS,
        "all lossy": lambda bands, bound: bound,
    }.items():
        if shares := [result[6] for result in results if belongs(*result[1:3])]:
            print(f"{title}: {np.exp(np.mean(np.log(shares))):.3f}, at worst {max(shares):.3f}")


if __name__ == "__main__":
    main()
