"""Sizes beside the classical codecs, on the bare cells as rasterio reads them. Every decode is checked.

python benchmarks/sizes.py FOLDER rasters|stacks [--keep FOLDER] [--held-out] [--effort N] [--only PATTERN]
"""

import argparse
import json
import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cases import Case, listed
from peers import PEERS, checked, ours
from tables import markdown, mean

MANY_BANDS = 12


class Result(NamedTuple):
    name: str
    bands: int
    bound: float
    peers: dict
    size: int

    @property
    def best_peer(self):
        return min(self.peers, key=self.peers.get)

    @property
    def share(self):
        return self.size / self.peers[self.best_peer]


def peer_sizes(case):
    # A lossless peer may do better with the holes left as they are.
    versions = [case] if case.bound or case.valid.all() else [case, replace(case, valid=np.ones_like(case.valid))]
    sizes = {}
    for name, ways in PEERS.items():
        if codecs := [codec for way in ways for version in versions if (codec := way(version))]:
            sizes[name] = min(len(checked(case, codec)) + codec.extra for codec in codecs)
    return sizes


def measure(effort, weights, kept, path, bound):
    if weights:
        weights.use_for(path)
    case = Case.read(path, bound)
    if not (known := kept / f"{path.name.replace(':', ' ')} {bound}.json").exists():
        known.write_text(json.dumps(peer_sizes(case)))
    size = len(checked(case, ours(case, effort=effort)))
    return Result(path.name, len(case.cells), bound, json.loads(known.read_text()), size)


def every_case(results):
    lines = [
        [
            one.name,
            one.bands,
            f"{one.bound:g}",
            one.best_peer,
            f"{one.peers[one.best_peer]:,}",
            f"{one.size:,}",
            f"{one.share:.3f}",
        ]
        for one in results
    ]
    return markdown(["raster", "bands", "bound", "smallest peer", "its bytes", "nfcodec", "share"], lines)


def summary(results):
    groups = {
        f"lossy, {MANY_BANDS} bands or more": [one for one in results if one.bound and one.bands >= MANY_BANDS],
        "lossy, fewer bands": [one for one in results if one.bound and one.bands < MANY_BANDS],
        "lossless": [one for one in results if not one.bound],
    }
    lines = [
        [
            title,
            len(own),
            f"{mean(one.share for one in own):.3f}",
            f"{max(one.share for one in own):.3f}",
            f"{mean(one.peers['GeoTIFF'] / one.size for one in own):.2f}",
        ]
        for title, own in groups.items()
        if own
    ]
    return markdown(["cases", "count", "size / smallest peer", "worst case", "times smaller than GeoTIFF"], lines)


def lattices(results):
    """Lossless floats that are whole multiples of something."""
    peers = ("GeoTIFF", "JPEG XL", "pcodec", "JPEG XL, scaled")
    lines = [
        [one.name, *(f"{one.size / one.peers[name]:.2f}" if name in one.peers else "" for name in peers)]
        for one in results
        if peers[-1] in one.peers
    ]
    return markdown(["size / that of", *peers], lines) if lines else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kind", choices=["rasters", "stacks"])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the peers' sizes and the held-out weights")
    parser.add_argument("--held-out", action="store_true", help="use starting weights that never saw each raster")
    parser.add_argument("--effort", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern for the raster's name, a space and the bound")
    arguments = parser.parse_args()
    rasters = listed(arguments.folder, arguments.kind)
    cases = [(path, bound) for path, bounds in rasters.items() for bound in bounds]
    cases = [(path, bound) for path, bound in cases if re.search(arguments.only, f"{path.name} {bound}")]
    with tempfile.TemporaryDirectory() as temporary:
        kept = (arguments.keep or Path(temporary)) / arguments.kind
        kept.mkdir(parents=True, exist_ok=True)
        weights = None
        if arguments.held_out:
            from held_out import HeldOut

            weights = HeldOut(sorted(rasters), kept, only_chained=arguments.kind == "stacks")
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            results = list(pool.map(partial(measure, arguments.effort, weights, kept), *zip(*cases, strict=True)))
    print(every_case(results), summary(results), lattices(results), sep="\n\n")


if __name__ == "__main__":
    main()
