"""The benchmark's tables and its plot."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from peers import PEERS
from tabulate import tabulate

from nfcodec.encoder.multiscale.lattice import float_lattice

NAMES = {
    "nfcodec": "nfcodec",
    "effort 0": "nfcodec, effort 0",
    "linear": "nfcodec, linear part alone",
    "lerc": "GeoTIFF, LERC_ZSTD",
    "zstd": "GeoTIFF, ZSTD",
    "jpegxl": "JPEG XL, effort 7",
    "jpegxl3": "JPEG XL, effort 3",
    "pcodec": "pcodec",
    "jpeg2000": "JPEG 2000",
    "sz3": "SZ3",
    "sperr": "SPERR",
}


def kind_of(case):
    if case.bound:
        return "lossy"
    if case.integers:
        return "lossless, " + ("pictures and classes" if case.cells.dtype == "uint8" else "integer elevations")
    return "lossless, floats on " + (
        "a lattice" if float_lattice(case.cells[case.valid][:: case.cells.size // 2**15 + 1]) else "no lattice"
    )


def markdown(headers, rows):
    align = ["left", *["right"] * (len(headers) - 1)]
    return tabulate(rows, headers, "pipe", disable_numparse=True, colalign=align)


def mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def size(row, *names):
    return min((row["results"][name]["bytes"] for name in names if name in row["results"]), default=None)


def share(row, name="nfcodec"):
    return size(row, name) / size(row, *PEERS)


def summary(rows):
    kinds = {
        kind: [row for row in rows if row["kind"] == kind]
        for kind in sorted({row["kind"] for row in rows}, reverse=True)
    }
    lines = [
        [
            kind,
            str(len(own)),
            f"{mean(map(share, own)):.3f}",
            f"{max(map(share, own)):.3f}",
            *(f"{mean(share(row, name) for row in own):.3f}" for name in ("effort 0", "linear")),
            f"{mean(size(row, 'lerc', 'zstd') / size(row, 'nfcodec') for row in own):.2f}",
        ]
        for kind, own in kinds.items()
    ]
    headers = [
        "cases",
        "count",
        "size / smallest peer",
        "worst case",
        "effort 0",
        "linear part alone",
        "times smaller than GeoTIFF",
    ]
    text = markdown(headers, lines)
    if coarsest := [row for row in rows if "effort 3" in row["results"]]:
        figures = [mean(share(row, name) for row in coarsest) for name in ("nfcodec", "effort 3")]
        text += "\n\nAt each raster's coarsest bound: {:.3f} at the default effort, and {:.3f} at effort 3.".format(
            *figures
        )
    return text


def speeds(rows):
    lines = []
    for name, title in NAMES.items():
        both = [row["results"] for row in rows if {name, "jpegxl3"} <= set(row["results"])]
        line = [title]
        for job in ("decode", "encode") if both else ():
            line += [
                f"{mean(own[name][job] for own in both):.1f}",
                f"{mean(own[name][job] / own['jpegxl3'][job] for own in both):.2f}",
            ]
        lines += [line] * bool(both)
    against = "times JPEG XL at effort 3"
    return markdown(["codec", "decoding, million cells/s", against, "encoding, million cells/s", against], lines)


def cases(rows):
    columns = [("lerc", "zstd"), ("jpeg2000",), ("jpegxl",), ("sz3",), ("sperr",), ("nfcodec",)]
    lines = [
        [
            Path(row["raster"]).stem,
            f"{row['bound']:g}",
            *(f"{found:,}" if (found := size(row, *names)) else "" for names in columns),
            f"{share(row):.3f}",
            f"{row['results']['nfcodec']['decode'] / row['results']['jpegxl']['decode']:.2f}"
            if "jpegxl" in row["results"]
            else "",
        ]
        for row in rows
    ]
    headers = [
        "raster",
        "bound",
        "GeoTIFF",
        "JPEG 2000",
        "JPEG XL",
        "SZ3",
        "SPERR",
        "nfcodec",
        "/ smallest peer",
        "decoding / JPEG XL",
    ]
    return markdown(headers, lines)


def report(rows):
    return "\n\n".join([summary(rows), speeds(rows), cases(rows)])


def plot(rows, path):
    rasters = list(dict.fromkeys(row["raster"] for row in rows if row["bound"]))
    down = -(-len(rasters) // 4)
    figure = Figure(figsize=(13, 2.7 * down + 0.6), layout="constrained", dpi=80)
    for place, raster in enumerate(rasters, 1):
        axes, own = (
            figure.add_subplot(down, 4, place),
            [row for row in rows if row["raster"] == raster and row["bound"]],
        )
        for at, name in enumerate(("lerc", "jpeg2000", "jpegxl", "sz3", "sperr", "nfcodec")):
            points = [(row["bound"], 8 * size(row, name) / row["cells"]) for row in own if size(row, name)]
            style = {"color": "black", "linewidth": 2} if name == "nfcodec" else {"color": f"C{at}", "linewidth": 1}
            axes.loglog(*zip(*points, strict=True), marker=".", label=NAMES[name] if place == 1 else None, **style)
        axes.set_xticks([row["bound"] for row in own], [f"{row['bound']:g}" for row in own])
        axes.yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=FuncFormatter(lambda bits, _: f"{bits:g}")
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_minor_formatter(NullFormatter())
        axes.set_title(Path(raster).stem, size=10, parse_math=False)
    figure.supxlabel("maximum error")
    figure.supylabel("bits a cell")
    figure.legend(loc="outside upper center", ncols=6)
    figure.savefig(path)
