"""The cases of cases.toml, and their cells."""

import tomllib
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio

LISTED = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())


@dataclass
class Case:
    cells: np.ndarray  # (bands, rows, columns)
    valid: np.ndarray
    profile: dict
    bound: float
    threads: int = 1

    @classmethod
    def read(cls, path, bound, threads=1):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        file, _, variable = str(path).partition(":")
        with rasterio.open(f'NETCDF:"{file}":{variable}' if variable else file) as dataset:
            cells = dataset.read()
            profile = {key: value for key, value in dataset.meta.items() if key != "driver"}
            return cls(cells, (dataset.read_masks() > 0) & np.isfinite(cells), profile, bound, threads)

    @property
    def integers(self):
        return self.cells.dtype.kind in "iu"


def listed(folder, kind):
    """Each raster's path and bounds. `kind` is rasters or stacks."""
    return {Path(folder, kind, name): entry["bounds"] for name, entry in LISTED[kind].items()}
