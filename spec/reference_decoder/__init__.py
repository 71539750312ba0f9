"""A slow decoder for .nfz files, to be read beside FORMAT.md. It shares no code with nfcodec.

Section 1  conventions.py
Section 2  container.py, and raster.py, which puts everything together: start there
Section 3  header.py, json_values.py
Section 4  networks.py
Section 5  adaptive.py, labels.py
Section 6  records.py, chunk.py, zones.py, repeats.py
Section 7  multiscale.py, scaling.py, near_lattice.py, seams.py, walk.py, grid.py, inputs.py
Section 8  corrections.py
Section 9  field.py

Short names such as `w` and `r` are those of the text. Arrays are float32 wherever the text says f32; NumPy 2 rounds a
Python number to float32 when it meets one, which is the text's rule for constants.
"""

from .conventions import InvalidFile
from .raster import decode, decode_overviews

__all__ = ["InvalidFile", "decode", "decode_overviews"]
