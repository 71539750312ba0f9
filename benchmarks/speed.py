"""Decoding and encoding in memory, beside the classical codecs.

python benchmarks/speed.py FOLDER [--threads N] [--avx2] [--only-jpegxl] [RASTER:BOUND...]
"""

import argparse
import os
from functools import partial
from pathlib import Path

from tables import markdown, mean
from timing import race

# Rough ground and flat ground, as integers and as floats.
CASES = [
    "N42E001.hgt:0",
    "N42E001.hgt:3",
    "N52E008.hgt:0",
    "N52E008.hgt:2",
    "N52E008.hgt:5",
    "slovenia_lidar1m_dtm.tif:0.02",
    "nrw_dom1_urban_dsm1m.tif:0.1",
]
RIVAL = "JPEG XL, effort 3"
DECODING_ROUNDS = 25
ENCODING_ROUNDS = 9
AVX2 = "+avx,+avx2,+bmi,+bmi2,+fma,+lzcnt,+popcnt,+sse4.2"


def codecs_for(case, only_jpegxl):
    import peers

    codecs = {
        "nfcodec": peers.ours(case),
        "nfcodec, effort 0": peers.ours(case, effort=0),
        RIVAL: peers.jpegxl(case, effort=3),
    }
    if not only_jpegxl:
        others = {
            "JPEG XL, effort 7": peers.jpegxl,
            "JPEG 2000": peers.jpeg2000,
            "SZ3": peers.sz3,
            "SPERR": peers.sperr,
        }
        others |= {"pcodec": peers.pcodec, "GeoTIFF, LERC_ZSTD": peers.lerc, "GeoTIFF, ZSTD": peers.zstd}
        codecs |= {name: codec for name, make in others.items() if (codec := make(case))}
    return codecs


def measure(path, bound, arguments):
    """For each codec: its bytes, and the million cells that it decodes and encodes in a second."""
    from cases import Case
    from peers import checked

    case = Case.read(path, bound, arguments.threads)
    codecs = codecs_for(case, arguments.only_jpegxl)
    files = {name: checked(case, codec) for name, codec in codecs.items()}
    decoding = race({name: partial(codec.decode, files[name]) for name, codec in codecs.items()}, DECODING_ROUNDS)
    encoders = {name: codec.encode for name, codec in codecs.items()}
    encoding = race(encoders, 1) | race(
        {name: encoders[name] for name in ("nfcodec, effort 0", RIVAL)}, ENCODING_ROUNDS
    )
    millions = case.cells.size / 1e6
    return {
        name: {
            "size": len(files[name]) + codec.extra,
            "decode": millions / decoding[name],
            "encode": millions / encoding[name],
        }
        for name, codec in codecs.items()
    }


def by_case(results):
    def against(own, name, job):
        return f"{own[name][job]:.0f}", f"{own[name][job] / own[RIVAL][job]:.2f}"

    lines = [
        [title.replace(":", ", "), *against(own, "nfcodec", "decode"), *against(own, "nfcodec, effort 0", "encode")]
        for title, own in results.items()
    ]
    return markdown(["raster, bound", "decoding", "/ JPEG XL", "encoding at effort 0", "/ JPEG XL"], lines)


def by_codec(results):
    lines = []
    for name in dict.fromkeys(name for own in results for name in own):
        both = [own for own in results if name in own]
        ratios = [
            mean(own[name][figure] / own[RIVAL][figure] for own in both) for figure in ("decode", "encode", "size")
        ]
        lines.append(
            [name, len(both), f"{mean(own[name]['decode'] for own in both):.0f}", *(f"{ratio:.2f}" for ratio in ratios)]
        )
    return markdown(["codec", "cases", "decoding", "/ JPEG XL", "encoding / JPEG XL", "size / JPEG XL"], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--avx2", action="store_true", help="compile nfcodec's kernels without AVX-512")
    parser.add_argument("--only-jpegxl", action="store_true")
    arguments = parser.parse_intermixed_args()
    if arguments.avx2:  # numba reads these as it is imported, which is why the other imports wait.
        os.environ |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": AVX2}
    results = {}
    for title in arguments.cases:
        name, bound = title.rsplit(":", 1)
        results[title] = measure(arguments.folder / "rasters" / name, float(bound), arguments)
    print(by_case(results), by_codec(list(results.values())), sep="\n\n")


if __name__ == "__main__":
    main()
