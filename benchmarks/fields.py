"""The field presets with their default settings, and size targets of the default preset beside them.

python benchmarks/fields.py RASTER
"""

import argparse
import tempfile
from pathlib import Path

from tables import markdown
from timing import timed

import nfcodec

RUNS = [
    *(
        {"preset": preset, "weights": weights}
        for preset in ("siren", "fourier")
        for weights in ("float32", "float16", "int8")
    ),
    *({"size": size} for size in ("20KB", "70KB", "300KB")),
]


def measure(raster, options):
    with tempfile.TemporaryDirectory() as folder:
        report, seconds = timed(lambda: nfcodec.compress(raster, Path(folder, "out.nfz"), **options))
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    errors = (f"{error:.1f}" if error else "" for error in (report.rmse, report.weighted_rmse))
    return [f"`{flags}`", f"{report.bytes:,}", f"{report.ratio:.1f}", *errors, f"{seconds:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raster", type=Path)
    rows = [measure(parser.parse_args().raster, options) for options in RUNS]
    print(markdown(["flags", "bytes", "ratio", "RMSE", "RMSE by area", "seconds"], rows))
