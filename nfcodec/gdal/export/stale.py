"""Finds the old sidecars that would give a new raster another raster's place, masks or overviews."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np

from nfcodec.errors import NfzError
from nfcodec.gdal.environment import open_dataset
from nfcodec.names import is_nfz_name

# After the raster's whole name. They can belong to nothing else.
PRIVATE_SUFFIXES = (
    ".aux.xml",
    ".aux",
    ".msk",
    ".msk.aux.xml",
    ".msk.ovr",
    ".ovr",
    ".ovr.aux.xml",
    ".vat.dbf",
    ".vat.cpg",
    ".hdr",
)
# After its stem, which it may share with other datasets.
SHARED_SUFFIXES = (".prj", ".wld", ".tab", ".hdr", ".clr", ".stx", ".sta", ".aux", ".rrd", ".rpb", "_rpc.txt", ".imd")
RAW_DRIVERS = ("ENVI", "EHdr")
MAX_RAW_HEADER_BYTES = 2**12
MAX_SIDECAR_BYTES = 2**22  # Larger ones hold overviews, and are not copied for a trial.


def _files_read_by(raster: Path) -> set[str]:
    with suppress(NfzError, IndexError, TypeError), open_dataset(raster) as dataset:
        # With a header of its name, any file opens as raw cells, so its size has to fit.
        cell_bytes = dataset.width * dataset.height * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
        if dataset.driver in RAW_DRIVERS and not 0 <= raster.stat().st_size - cell_bytes < MAX_RAW_HEADER_BYTES:
            return set()
        return {Path(name).name.casefold() for name in dataset.files}
    return set()


def _would_apply(sidecar: Path, draft: Path) -> bool:
    if sidecar.stat().st_size > MAX_SIDECAR_BYTES:
        return False
    trial = Path(shutil.copyfile(sidecar, draft.with_name(sidecar.name)))
    try:
        return sidecar.name.casefold() in _files_read_by(draft)
    finally:
        trial.unlink()


def _check_unshared(sidecar: Path, output: Path, siblings: list[Path]) -> None:
    for other in siblings:
        if other.name.casefold() == output.name.casefold() or other == sidecar or is_nfz_name(other):
            continue
        shapefile = other.suffix.lower() == ".shp" and sidecar.suffix.lower() == ".prj"
        is_sidecar = other.name.casefold().endswith(SHARED_SUFFIXES + PRIVATE_SUFFIXES)
        if shapefile or (not is_sidecar and sidecar.name.casefold() in _files_read_by(other)):
            raise NfzError(
                f"{sidecar} belongs to {other.name}, and would apply to {output.name} too; choose another name"
            )


def stale_sidecars(draft: Path, output: Path) -> list[Path]:
    """Refuses to remove or change one that another dataset needs."""
    stem = output.stem.casefold()
    suffix = output.suffix.casefold()
    siblings = [output.with_name(name) for name in os.listdir(output.parent) if name.casefold().startswith(stem)]  # noqa: PTH208
    new = {path.name for path in draft.parent.iterdir()}
    private = {output.name.casefold() + ending for ending in PRIVATE_SUFFIXES}
    world_files = {f"{stem}{suffix[:2]}{suffix[-1:]}w", f"{stem}{suffix}w"} if len(suffix) > 2 else set()
    shared = {stem + ending for ending in SHARED_SUFFIXES} | world_files
    namesakes = [path for path in siblings if path.stem.casefold() == stem and path.is_file()]
    stale = [path for path in siblings if path.name.casefold() in private and path.name not in new]
    for path in siblings:
        name = path.name.casefold()
        if name not in shared or path.name == output.name or not path.is_file():
            continue
        if path.name in new:
            if path.read_bytes() != draft.with_name(path.name).read_bytes():
                _check_unshared(path, output, namesakes)
        elif name in world_files or name in _files_read_by(output) or _would_apply(path, draft):
            _check_unshared(path, output, namesakes)
            stale.append(path)
    return stale
