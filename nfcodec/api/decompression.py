"""`decompress`: a .nfz to a raster file, on any grid."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace as replace_field
from enum import Enum
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
from msgspec.structs import replace
from numpy.typing import DTypeLike

from nfcodec.api.sources import RasterSource, local_paths, netcdf_module
from nfcodec.errors import OptionError, explained
from nfcodec.format.header import Header, Raster
from nfcodec.format.tiling import Box
from nfcodec.gdal.environment import ERRORS, open_dataset, streaming
from nfcodec.gdal.export.drivers import Driver
from nfcodec.gdal.export.grids import GridSize, OutputGrid, axes_of, choose_grid, turn_shifts, was_cut
from nfcodec.gdal.export.stale import stale_sidecars
from nfcodec.gdal.export.warp import warper
from nfcodec.gdal.export.writing import CellSource, RasterWriter
from nfcodec.gdal.geotiff import plan_validity, storable
from nfcodec.gdal.sources.files import local_files, member_names
from nfcodec.io.byte_sources import Location
from nfcodec.io.outputs import choose_output, staged
from nfcodec.names import is_nfz_name
from nfcodec.raster.crs import CrsLike, crs_text, height_reference
from nfcodec.raster.georeferencing import check_regular, parse_rpcs
from nfcodec.reader.axes import Axis
from nfcodec.reader.reader import Reader
from nfcodec.reader.render import Rendered, ResamplingLike, natural_dtype, parse_dtype, parse_resampling, render
from nfcodec.reader.report import OutputReport, Report, mosaic_report, report_of
from nfcodec.reader.variables import with_variable_tags
from nfcodec.runtime.progress import Progress, no_progress


def _moved_rpcs(tags: dict[str, str], axes: tuple[Axis, Axis], name: str) -> dict[str, str]:
    """RPCs count from the first cell's centre."""
    rpcs = parse_rpcs(tags, name).to_dict()
    moved = dict(tags)
    for prefix, axis in zip(("line", "samp"), axes, strict=True):
        moved[f"{prefix}_off".upper()] = repr((rpcs[f"{prefix}_off"] + 0.5 - axis.origin) / axis.scale - 0.5)
        moved[f"{prefix}_scale".upper()] = repr(rpcs[f"{prefix}_scale"] / axis.scale)
    return moved


def _on_grid(
    reader: Reader, grid: OutputGrid, axes: tuple[Axis, Axis] | None, dtype: np.dtype, added_error: float
) -> Raster:
    """The raster's description, with whatever counts in cells moved to the new grid."""
    raster = replace(with_variable_tags(reader.file, reader.tiles.header.decoded_raster(added_error)), dtype=dtype.name)
    if grid.crs != reader.crs:
        raster.crs = crs_text(grid.crs)
        heights = reader.crs and height_reference(reader.crs)
        if heights and not height_reference(grid.crs):
            # The heights are as they were, though the new CRS does not say so.
            raster.tags = raster.tags | {"": raster.tags.get("", {}) | {"VERTICAL_DATUM": heights}}
    if axes == (Axis(0, 1, raster.height), Axis(0, 1, raster.width)):
        return raster
    tags = dict(raster.tags)
    rpcs = tags.pop("RPC", None)
    transform: Any = tuple(grid.transform[:6])
    gcps = []
    if axes is not None:
        rows, columns = axes
        gcps = [
            replace(point, row=(point.row - rows.origin) / rows.scale, col=(point.col - columns.origin) / columns.scale)
            for point in raster.gcps
        ]
        if rpcs:
            tags["RPC"] = _moved_rpcs(rpcs, axes, reader.name)
        if raster.transform is None and (gcps or rpcs):
            transform = None
    shape: dict[str, Any] = {"width": grid.width, "height": grid.height, "wrap": 0, "dimensions": 3}
    return replace(raster, **shape, transform=transform, gcps=gcps, tags=tags)


def _check_range(header: Header, dtype: np.dtype) -> None:
    limits = np.finfo(dtype) if dtype.kind in "fc" else np.iinfo(dtype)
    for plane in header.planes[: header.raster.data_planes]:
        if (
            plane.range
            and not header.raster.bit_coded
            and not (float(limits.min) - 0.5 <= plane.range[0] and plane.range[1] <= float(limits.max) + 0.5)
        ):
            raise OptionError(
                f"{dtype} cannot hold values from {plane.range[0]:g} to {plane.range[1]:g}; choose another `dtype`"
            )


def _overhangs(raster: Raster, axes: tuple[Axis, Axis]) -> bool:
    sides = list(zip(axes, (raster.height, raster.width), strict=True))[: 1 if raster.wrap else 2]
    return any(
        axis.origin + axis.scale / 2 < 0 or axis.origin + (axis.count - 0.5) * axis.scale >= size
        for axis, size in sides
    )


def _opened(like: RasterSource | None) -> AbstractContextManager[Any]:
    if isinstance(like, str | os.PathLike):
        return Reader(like) if is_nfz_name(like) else open_dataset(like)
    if like is not None and not hasattr(like, "transform"):
        raise OptionError(f"`like` must be a path or an open raster, not {type(like).__name__}")
    return nullcontext(like)


def _turned_axes(reader: Reader, columns: Axis) -> list[Axis]:
    """The grid's columns, counted from each of the raster's places that they reach."""
    shifts = turn_shifts(reader, np.array([columns.origin, columns.origin + columns.scale * columns.count]))
    return [columns._replace(origin=columns.origin - shift) for shift in shifts]


@contextmanager
def _sampler(reader: Reader, axes: tuple[Axis, Axis], resampling: str | None, dtype: np.dtype) -> Iterator[CellSource]:
    """The counterpart of `warper`, for a grid along the raster's own axes."""
    options: dict[str, Any] = {"threads": reader.threads, "resampling": parse_resampling(resampling), "dtype": dtype}
    options["use_overviews"] = bool(reader.overviews(1))
    main_columns, *other_columns = _turned_axes(reader, axes[1])

    def cells(bands: range, box: Box) -> Rendered:
        rows = axes[0].part(slice(box.top, box.bottom))
        span = slice(box.left, box.right)
        found = render(reader.tiles, bands, rows, main_columns.part(span), **options, validity=True, wrap=True)
        for columns in other_columns:
            centres = columns.part(span).centres()
            if (inside := (centres >= 0) & (centres < reader.width)).any():
                other = render(reader.tiles, bands, rows, columns.part(span), **options, validity=True)
                for target, source in zip(found, other, strict=True):
                    np.copyto(target, source, where=inside)  # type: ignore[arg-type]
        return found

    yield cells


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def decompress(
    src: Location | Sequence[Location],
    dst: str | os.PathLike[str] | None = None,
    *,
    grid: GridSize | None = None,
    res: float | None = None,
    align: bool = False,
    band: int | Sequence[int] | None = None,
    like: RasterSource | None = None,
    bounds: Sequence[float] | None = None,
    crs: CrsLike | None = None,
    resampling: ResamplingLike | None = None,
    dtype: DTypeLike | None = None,
    driver: str | None = None,
    co: Mapping[str, str | float] | None = None,
    use_overviews: bool = False,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Report:
    """Write a .nfz as a raster: a tiled, compressed GeoTIFF unless `driver` or the suffix of `dst` says otherwise.

    Args:
        src: A path, a URL, a binary file object or bytes. A list of those, or a folder, is one mosaic.
        dst: The file to write, or its folder. By default it is `src` with the suffix .decoded.tif.
        grid: Another grid over the same outer bounds: a number of rows, or (width, height).
        res: Another cell size, as near as the bounds allow.
        align: Whether cells are exactly `res`, with their edges on multiples of it.
        band: One band or several, counted from 1. By default it is all.
        like: A raster, or the path of one, whose grid and CRS the output gets.
        bounds: A part, as (left, bottom, right, top) in the output's CRS.
        crs: The CRS to reproject to.
        resampling: cubic (the default), bilinear, average or nearest. Coarser grids are area means.
        dtype: The cells' type. By default it is the source's on its own grid, and a float on others.
        driver: A GDAL format, such as COG.
        co: GDAL's creation options for that format.
        use_overviews: Whether a coarser grid may come from the file's overviews, which is quicker and less exact.
        threads: Cores to use. By default it is all.
        overwrite: Whether to replace an existing output. An input is never replaced.
        progress: Called with a stage's name, the work done and the work in all.

    Returns:
        The report of the .nfz, whose `output` describes what was written.
    """
    if dst is None and not isinstance(src, str | os.PathLike | list | tuple):
        raise OptionError("give `dst`; no name follows from bytes or a file object")
    with (
        streaming(GDAL_TIFF_INTERNAL_MASK=True),
        Reader(src, threads=threads, use_overviews=use_overviews) as reader,
        _opened(like) as template,
    ):
        header = reader.tiles.header
        report = mosaic_report(reader.name, header, reader.nfz_files) if reader.is_mosaic else report_of(reader.file)
        path = choose_output(dst, reader.name, ".decoded.tif")
        chosen = Driver.choose(path, driver, co or {})
        if indexes := [band] if isinstance(band, int | np.integer) else band:
            check_regular(header.raster, reader.name)
            variable = header.raster.variable
            if chosen.name == "netCDF" and variable and variable.name and variable.step_axes:
                raise OptionError("with `band`, a netCDF would lose its times and levels; use GTiff, or xarray's isel")
            reader._keep_bands(indexes)
            header = reader.tiles.header
        raster = header.raster
        target = choose_grid(reader, grid, res, template, bounds, crs, align)
        if bounds is not None and was_cut(target, bounds):
            cut = "`bounds` reach past the raster, and were cut to it; with `res` or `grid`, the rest becomes nodata"
            report = replace_field(report, advice="; ".join(filter(None, [report.advice, cut])))
        as_variable = chosen.name == "netCDF" and raster.variable is not None and raster.variable.name is not None
        if not as_variable:
            check_regular(raster, reader.name)
        elif co:
            raise OptionError("a variable is written as netCDF-4 with Deflate; leave out `co`")
        axes = axes_of(target, reader)
        method = resampling.name if isinstance(resampling, Enum) else resampling
        turned = _turned_axes(reader, axes[1]) if axes else []
        native = axes is not None and all(axis.native for axis in (axes[0], *turned))
        natural = natural_dtype(raster, range(reader.count), native or chosen.is_picture, method)
        cell_type = storable(natural if dtype is None else parse_dtype(dtype, raster))
        _check_range(header, cell_type)
        computed = not native or cell_type != raster.dtype
        overhangs = axes is None or _overhangs(raster, (axes[0], turned[0]))
        validity = chosen.adapt(plan_validity(header, cell_type, computed, overhangs), raster)
        inputs = [*local_paths(reader), *(local_files(member_names(template)) if template else ())]
        with (
            staged(path, inputs, overwrite, stale_sidecars) as draft,
            explained(f"cannot write {path}", ParseError, *ERRORS),
            _sampler(reader, axes, method, cell_type) if axes else warper(reader, target, method, cell_type) as cells,
        ):
            rounded = raster.plane_type(0).kind == "f" and cell_type.kind in "iu"
            described = _on_grid(reader, target, axes, cell_type, chosen.added_error + 0.5 * rounded)
            described.bands = described.bands[: chosen.band_count(raster)]
            if as_variable:
                netcdf_module("export").NetcdfWriter(reader.file, described, cells, progress).write(draft)
            else:
                RasterWriter(described, validity, cells, reader.threads, progress).write(draft, chosen)
    written = OutputReport(
        path=str(path),
        driver=chosen.name,
        width=target.width,
        height=target.height,
        dtype=cell_type.name,
        bytes=_size(path),
    )
    return replace_field(report, output=written)
