"""Print the dtype, the shape and the SHA-256 of a file's cells (little-endian, row by row)."""

import argparse
import hashlib
import sys
from pathlib import Path

import numpy as np

from . import InvalidFile, decode


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m spec.reference_decoder", description=__doc__)
    parser.add_argument("file", type=Path, help="a .nfz file")
    path = parser.parse_args().file
    try:
        cells = np.ma.getdata(decode(path.read_bytes()))
    except (InvalidFile, OSError) as error:
        sys.exit(f"{path}: {error}")
    little_endian = cells.astype(cells.dtype.newbyteorder("<"))
    print(cells.dtype, cells.shape, hashlib.sha256(little_endian.tobytes()).hexdigest())


if __name__ == "__main__":
    main()
