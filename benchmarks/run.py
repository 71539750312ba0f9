"""Size and speed of nfcodec beside the classical codecs, on every raster in a folder. Every decode is checked.

    python benchmarks/run.py FOLDER [--cases TSV] [--held-out FOLDER] [--threads N] [--plot PNG]

Prints Markdown tables.
"""

import argparse
import csv
import json
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
import tables
from peers import PEERS, Case, Codec
from rasterio.io import MemoryFile

import nfcodec
from nfcodec.analysis.sweep import bounds_for
from nfcodec.api.sources import open_source

DECODE_REPEATS = 5
VARIANTS = {"nfcodec": {}, "effort 0": {"effort": 0}, "linear": {"layers": 0}}


def timed(call, repeats=1):
    seconds = []
    for _ in range(repeats):
        start, result = time.perf_counter(), call()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def ours(case, path, options):
    """The size is that of the file with all its metadata. Like the peers, the encoder is timed from memory."""

    def encode():
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "out.nfz")
            nfcodec.compress(dataset, output, max_error=case.bound, threads=case.threads, **options)
            return output.read_bytes()

    memory = MemoryFile()
    rasterio.shutil.copy(path, memory.name, driver="GTiff")
    dataset = memory.open()
    return Codec(
        encode,
        lambda data, _keep=memory: nfcodec.decode(data, threads=case.threads),
        lambda cells: cells.reshape(case.cells.shape),
    )


def measure(case, name, codec):
    data, encode_seconds = timed(codec.encode, 3 if name == "effort 0" else 1)
    found, decode_seconds = timed(lambda: codec.decode(data), DECODE_REPEATS)
    errors = np.abs(codec.finish(np.ma.getdata(found)).astype("float64") - case.cells)[case.valid]
    # The peers round in float32, so they are allowed a few last places. nfcodec is not.
    slack = (
        0
        if name not in PEERS or case.integers or not case.bound
        else 4 * float(np.spacing(np.abs(case.cells[case.valid]).max()))
    )
    assert errors.max() <= case.bound + slack, f"{name} is off by {errors.max()} on {case.name} at {case.bound}"
    speeds = {"encode": case.cells.size / encode_seconds / 1e6, "decode": case.cells.size / decode_seconds / 1e6}
    return {"bytes": len(data) + codec.extra, "rmse": float(np.sqrt(np.mean(errors**2))), **speeds}


def rasters_in(folder):
    found = []
    for path in sorted(folder.iterdir()):
        try:
            with open_source(path):
                found.append(path)
        except nfcodec.NfzError as error:
            print(f"skipped: {error}")
    return found


def bounds_of(path, listed):
    if listed is not None:
        return [float(row["max_error"]) for row in listed if row["raster"] == path.name]
    with open_source(path) as source:
        bounds = bounds_for(source)
    return bounds[:1] + bounds[1:6:2]


def run_raster(path, bounds, arguments):
    with rasterio.open(path) as dataset:
        cells, profile = dataset.read(), {key: value for key, value in dataset.meta.items() if key != "driver"}
        valid = (dataset.read_masks() > 0) & np.isfinite(cells)
    for bound in bounds:
        case = Case(path.name, cells, valid, profile, bound, arguments.threads)
        variants = VARIANTS | ({"effort 3": {"effort": 3}} if arguments.effort_3 and bound == max(bounds) > 0 else {})
        codecs = {name: make(case) for name, make in PEERS.items()} | {
            name: ours(case, path, own) for name, own in variants.items()
        }
        results = {name: measure(case, name, codec) for name, codec in codecs.items() if codec}
        yield {
            "raster": path.name,
            "bound": bound,
            "cells": cells.size,
            "kind": tables.kind_of(case),
            "results": results,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--cases",
        type=Path,
        help="a table with the columns raster and max_error; default: four bounds that suit each raster",
    )
    parser.add_argument(
        "--held-out", type=Path, help="train starting weights without the measured raster, and keep them in this folder"
    )
    parser.add_argument("--also-train-on", type=Path, nargs="+", default=[], help="more rasters for those weights")
    parser.add_argument("--effort-3", action="store_true", help="add --effort 3 at each raster's coarsest bound")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--json", type=Path, help="write every measurement here")
    parser.add_argument("--plot", type=Path, help="draw size against error here")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    listed = arguments.cases and list(csv.DictReader(arguments.cases.read_text().splitlines(), delimiter="\t"))
    rasters, rows, weights = rasters_in(arguments.folder), [], None
    if arguments.held_out:
        from held_out import HeldOut

        weights = HeldOut(rasters, arguments.held_out, arguments.also_train_on)
    # Imports and kernels load before anything is timed.
    nfcodec.decode(nfcodec.encode(np.random.default_rng(0).normal(size=(99, 99)).cumsum(0), steps=5))
    for path in rasters:
        if weights:
            weights.use_for(path)
        rows += run_raster(path, bounds_of(path, listed), arguments)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows))
    if arguments.plot:
        tables.plot(rows, arguments.plot)
    print(tables.report(rows))


if __name__ == "__main__":
    main()
