"""`decompress`: a .nfz to a raster file, on any grid."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace as replace_field
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import DTypeLike

from nfcodec.container.header import Header, Raster
from nfcodec.container.origins import Location, is_nfz_name
from nfcodec.container.report import Report, report_of
from nfcodec.container.tiling import Box
from nfcodec.errors import OptionError, explained
from nfcodec.export.geotiff import plan_validity, storable
from nfcodec.export.grids import Grid, GridSize, axes_of, choose_grid
from nfcodec.export.warp import warper
from nfcodec.export.writing import CellSource, Output, choose_driver
from nfcodec.parallel import Progress, no_progress
from nfcodec.rasters.dataset_source import local_files
from nfcodec.rasters.gdal import ERRORS, open_dataset, streaming
from nfcodec.rasters.metadata import crs_text
from nfcodec.reading.reader import Reader
from nfcodec.reading.render import Rendered, natural_dtype, parse_dtype, parse_resampling, render
from nfcodec.reading.sampler import Axis
from nfcodec.staging import choose_output, staged


def _moved_rpcs(rpcs: dict[str, str], axes: tuple[Axis, Axis]) -> dict[str, str]:
    """RPCs count from the first cell's centre."""
    moved = dict(rpcs)
    for prefix, axis in zip(("LINE", "SAMP"), axes, strict=True):
        offset, scale = (float(rpcs[f"{prefix}_{name}"].split()[0]) for name in ("OFF", "SCALE"))
        moved[f"{prefix}_OFF"], moved[f"{prefix}_SCALE"] = (
            repr((offset + 0.5 - axis.origin) / axis.scale - 0.5),
            repr(scale / axis.scale),
        )
    return moved


def _on_grid(raster: Raster, grid: Grid, axes: tuple[Axis, Axis] | None, dtype: np.dtype) -> Raster:
    """The raster's description, with whatever counts in cells moved to the new grid."""
    if axes == (Axis(0, 1, raster.height), Axis(0, 1, raster.width)):
        return replace(raster, dtype=dtype.name)
    changes = {"width": grid.width, "height": grid.height, "dtype": dtype.name, "wrap": 0, "dimensions": 3}
    transform, tags = (tuple(grid.transform[:6]), {name: own for name, own in raster.tags.items() if name != "RPC"})
    if axes is None:
        return replace(raster, **changes, transform=transform, crs=crs_text(grid.crs), gcps=[], tags=tags)
    rows, columns = axes
    gcps = [
        replace(p, row=(p.row - rows.origin) / rows.scale, col=(p.col - columns.origin) / columns.scale)
        for p in raster.gcps
    ]
    if {"LINE_OFF", "SAMP_OFF", "LINE_SCALE", "SAMP_SCALE"} <= set(rpcs := raster.tags.get("RPC", {})):
        tags["RPC"] = _moved_rpcs(rpcs, axes)
    return replace(
        raster,
        **changes,
        transform=None if raster.transform is None and (gcps or rpcs) else transform,
        gcps=gcps,
        tags=tags,
    )


def _check_range(header: Header, dtype: np.dtype) -> None:
    limits = np.finfo(dtype) if dtype.kind in "fc" else np.iinfo(dtype)
    for plane in header.planes[: header.raster.data_planes]:
        if (
            plane.range
            and not header.raster.bit_coded
            and not (float(limits.min) - 0.5 <= plane.range[0] and plane.range[1] <= float(limits.max) + 0.5)
        ):
            raise OptionError(
                f"{dtype} cannot hold values from {plane.range[0]:g} to {plane.range[1]:g}; choose another --dtype"
            )


def _overhangs(raster: Raster, axes: tuple[Axis, Axis]) -> bool:
    sides = list(zip(axes, (raster.height, raster.width), strict=True))[: 1 if raster.wrap else 2]
    return any(
        axis.origin + axis.scale / 2 < 0 or axis.origin + (axis.count - 0.5) * axis.scale >= size
        for axis, size in sides
    )


def _opened(like: Any) -> AbstractContextManager[Any]:
    if isinstance(like, str | os.PathLike):
        return Reader(like) if is_nfz_name(like) else open_dataset(like)
    if like is not None and not hasattr(like, "transform"):
        raise OptionError(f"like must be a path or an open raster, not {type(like).__name__}")
    return nullcontext(like)


@contextmanager
def _sampler(reader: Reader, axes: tuple[Axis, Axis], resampling: str | None, dtype: np.dtype) -> Iterator[CellSource]:
    """The counterpart of `warper`, for a grid along the raster's own axes."""
    method = parse_resampling(resampling)

    def cells(bands: range, box: Box) -> Rendered:
        parts = axes[0].part(slice(box.top, box.bottom)), axes[1].part(slice(box.left, box.right))
        return render(
            reader.tiles,
            bands,
            *parts,
            threads=reader.threads,
            resampling=method,
            dtype=dtype,
            validity=True,
            wrap=True,
        )

    yield cells


def decompress(
    src: Location,
    dst: str | os.PathLike[str] | None = None,
    *,
    grid: GridSize | None = None,
    res: float | None = None,
    like: str | os.PathLike[str] | Any = None,
    bounds: Sequence[float] | None = None,
    crs: Any = None,
    resampling: Any = None,
    dtype: DTypeLike | None = None,
    driver: str | None = None,
    co: Mapping[str, Any] | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Report:
    """Write a .nfz as a raster: a tiled, compressed GeoTIFF unless `driver` or the suffix of `dst` says otherwise.

    `grid` is a number of rows, or (width, height), over the same outer bounds. `co` holds GDAL creation options.
    Returns the file's report, with `output` describing what was written.
    """
    if dst is None and not isinstance(src, str | os.PathLike):
        raise OptionError("give dst; no name follows from bytes or a file object")
    with streaming(GDAL_TIFF_INTERNAL_MASK=True), Reader(src, threads=threads) as reader, _opened(like) as template:
        header, path = reader.tiles.header, choose_output(dst, reader.name, ".decoded.tif")
        raster, target = header.raster, choose_grid(reader, grid, res, template, bounds, crs)
        axes, method = axes_of(target, reader), getattr(resampling, "name", resampling)
        native = axes is not None and axes[0].native and axes[1].native
        natural = natural_dtype(raster, range(reader.count), native, method)
        cell_type = storable(natural if dtype is None else parse_dtype(dtype, raster))
        _check_range(header, cell_type)
        computed, overhangs = not native or cell_type != raster.dtype, axes is None or _overhangs(raster, axes)
        validity = plan_validity(header, cell_type, computed, overhangs)
        inputs = [Path(reader.name), *(local_files(template) if template else ())]
        with (
            staged(path, inputs, overwrite) as draft,
            explained(f"cannot write {path}", *ERRORS),
            _sampler(reader, axes, method, cell_type) if axes else warper(reader, target, method, cell_type) as cells,
        ):
            driver = choose_driver(path, driver)
            output = Output(_on_grid(raster, target, axes, cell_type), validity, cells, reader.threads, progress)
            output.write(draft, driver, co or {})
        report = report_of(reader.tiles.decoder.container)
    shape = {"width": target.width, "height": target.height, "dtype": cell_type.name}
    return replace_field(report, output={"path": str(path), "driver": driver, **shape, "bytes": path.stat().st_size})
