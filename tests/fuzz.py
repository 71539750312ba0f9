"""Fuzzes the parser and the tile decoder behind their checksums. Anything but cells or an NfzError is a fault.

PYTHONPATH=. NUMBA_BOUNDSCHECK=1 python tests/fuzz.py [EXAMPLES [SEED [FIRST_VERSION]]]
"""

import copy
import re
import sys
import warnings
from collections import Counter
from pathlib import Path

import numba
import numpy as np
import pytest
import xarray
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from surgery import Parts

import nfcodec
from spec import reference_decoder

FILES = sorted(Path(__file__).parents[1].glob("spec/conformance/valid/*.nfz"))
SEEDS = [Parts.of(path.read_bytes()) for path in FILES]
# The reference decoder is slow.
SMALL_SEEDS = [parts for parts in SEEDS if nfcodec.info(bytes(parts)).source_bytes < 3000 and not parts.overviews]
# What decoding does not use, the reference decoder need not check.
UNUSED_KEYS = (
    r"`\$\.(notes|raster\.(crs|gcp|tags|transform|wrap|bands\[\d+\]\.(?!mask|nodata))|.*\.(range|holes))|wrap is larger"
)
VALUES = [0, 1, 2, 3, -1, 33, 600, 2**31, 2**64, 0.5, 1e-320, 1e308, -1e308]
VALUES += ["", "x", "nan", "uint8", "int64", "float64", "complex64", "sine", "float16", [], {}, None, True]


def slots(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list) and key != "palette":
            yield from slots(child)


def mutated(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 8])):
        # A record's structure is at its two ends.
        at = random.choice(
            [random.randrange(30), random.randrange(len(data) + 1), max(len(data) - random.randrange(30), 0)]
        )
        length = random.choice([1, 1, 1, 2, 9])
        fill = random.choice([random.randbytes(length), b"\xff" * length, bytes(length), b"\x01", b"\x7f"])
        data[at : at + random.choice([len(fill)] * 8 + [0, 3])] = fill
    return bytes(data)


def mutant(random, seeds=SEEDS):
    whole = copy.deepcopy(random.choice(seeds))
    parts = random.choice([whole, *whole.overviews])
    target = random.choice(["header", "section", "chunk", "chunk"])
    if parts.attachments and random.random() < 0.3:
        at = random.randrange(len(parts.attachments))
        parts.attachments[at] = mutated(parts.attachments[at], random)
        parts.header["raster"]["variable"]["attachments"][at] = len(parts.attachments[at]) + 4
    elif target == "header":
        node, key = random.choice(list(slots(parts.header)))
        node[key] = random.choice(VALUES)
    elif target == "section" and parts.sections:
        kind, data = parts.sections[at := random.randrange(len(parts.sections))]
        parts.sections[at] = kind, mutated(data, random)
    else:
        at = random.randrange(len(parts.chunks))
        parts.chunks[at] = mutated(parts.chunks[at], random)
    return bytes(whole)


def compare_decoders(data):
    """Both refuse the file, or both give the same bits."""
    try:
        found = nfcodec.decode(data, threads=1)
    except nfcodec.NfzError as error:
        if re.search(UNUSED_KEYS, str(error)):
            return "unused"
        with pytest.raises(reference_decoder.InvalidFile):
            reference_decoder.decode(data)
        return "refused"
    expected = reference_decoder.decode(data)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert np.ma.getdata(found).tobytes() == np.ma.getdata(expected).tobytes()
    assert np.array_equal(np.ma.getmaskarray(found), np.ma.getmaskarray(expected))
    return "decoded"


def main(examples, start=0, first_version=1):
    assert numba.config.BOUNDSCHECK, "set NUMBA_BOUNDSCHECK=1"
    warnings.simplefilter("error", RuntimeWarning)
    outcomes = Counter()
    seeds = [parts for parts in SEEDS if parts.version >= first_version]

    @seed(start)
    @settings(max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.randoms(use_true_random=True))
    def attempt(random):
        data = mutant(random, seeds)
        try:
            nfcodec.info(data)
            with nfcodec.open(data, threads=1) as reader:
                reader.read(masked=True)
                reader.read(out_shape=(50, 20))
                reader.read(out_shape=(3, 4))
                reader.interpolate([1.5], [0.5])
                is_variable = reader.tiles.raster.variable is not None
            if is_variable:
                xarray.load_dataset(data, engine="nfcodec", decode_times=False)
            outcomes["decoded"] += 1
        except nfcodec.NfzError:
            outcomes["refused"] += 1

    attempt()
    print(outcomes["decoded"], "decoded,", outcomes["refused"], "refused")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:] or [100_000]))
