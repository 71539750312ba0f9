"""`compress` and `encode`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Unpack, cast

from affine import Affine
from numpy.typing import ArrayLike

from nfcodec.api.mosaic_source import MosaicSource
from nfcodec.api.sources import RasterSource, ReaderSource, SourceRecipe, is_data_array, open_source
from nfcodec.encoder.cluster_job import ClusterJob
from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.options import Options, changed_options, check_options, describes_options, is_lossy
from nfcodec.encoder.pipeline import encode_to_bytes, write_file
from nfcodec.encoder.repacking import repack
from nfcodec.encoder.source import ArraySource, Source
from nfcodec.errors import NfzError, OptionError
from nfcodec.format.header import Raster
from nfcodec.gdal.sources.trees import expand_folders
from nfcodec.io.destinations import Destination, Output, choose_destination
from nfcodec.names import display_name, is_nfz_name
from nfcodec.raster.crs import CrsLike, parse_crs
from nfcodec.raster.georeferencing import check_transform, wrap_period
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.reader.reader import Reader
from nfcodec.reader.report import Report, info
from nfcodec.runtime.cluster import executor_for, remote_call
from nfcodec.runtime.progress import Progress, no_progress


def _is_nfz(src: object) -> bool:
    return (isinstance(src, Reader) and not src.is_mosaic) or is_nfz_name(src)


def _with_other_overviews(
    src: Any, dst: Output | None, overwrite: bool, progress: Progress, options: Options
) -> Report:
    with nullcontext(src) if isinstance(src, Reader) else Reader(src, threads=1) as reader:
        source = ReaderSource(reader)
        destination = choose_destination(dst, source.name, overwrite)
        with destination.staged(source.files) as draft, draft.open("w+b") as file:
            job = EncodingJob(source, options, progress, str(draft.parent))
            repack(job, FileTiles(reader.file, reader.cache)).write(file, job.threads, progress)
            return replace(info(file), path=destination.name)


def write_source(
    source: Source, destination: Destination, options: Options, progress: Progress, executor: Executor | None = None
) -> Report:
    with destination.staged(source.files) as draft, draft.open("w+b") as file:
        if executor is None:
            write_file(EncodingJob(source, options, progress, str(draft.parent)), file)
        else:
            write_file(ClusterJob(source, options, progress, str(draft.parent), executor), file, ClusterJob.plan)
        source.check_unchanged()
        return replace(info(file), path=destination.name)


@contextmanager
def _source_for(
    src: Any, options: Options, mosaic: bool, recursive: bool, executor: Executor | None
) -> Iterator[Source]:
    if mosaic:
        names = list(map(os.fspath, src if isinstance(src, list | tuple) else [src]))
        if not names:
            raise OptionError("a mosaic needs at least one tile")
        yield MosaicSource(
            [SourceRecipe.of(name, options, executor is not None) for name, _ in expand_folders(names, recursive)]
        )
    elif isinstance(src, list | tuple) or recursive:
        raise OptionError("several sources need `mosaic` for one file, or compress_many for a file each")
    elif executor is not None:
        is_lazy = is_data_array(src) and not src.variable._in_memory
        if not (is_lazy or isinstance(src, str | os.PathLike)):
            raise OptionError("workers read their own windows, so the source must be a path or a lazy DataArray")
        recipe = SourceRecipe.of(src, options, for_workers=True)
        yield remote_call(executor, SourceRecipe.portable, (recipe,), "the array" if is_lazy else display_name(src))
    else:
        with open_source(src, *SourceRecipe.of(src, options)[1:]) as source:
            yield source


@describes_options
def compress(
    src: RasterSource | Sequence[str | os.PathLike[str]],
    dst: Output | None = None,
    *,
    mosaic: bool = False,
    recursive: bool = False,
    executor: Executor | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> Report:
    """Compress a raster into a .nfz file. With no target, every bit comes back.

    The file gets its name only after it has been decoded and checked. Errors are in the raster's stored values.

    Args:
        src: A path or URL that GDAL reads, a DataArray, an open rasterio dataset, or an open .nfz. Given a .nfz and
            only `overviews`, it adds or removes those and leaves the tiles as they are.
        dst: The file to write or its folder, as a path or an fsspec URL, or a binary file object. By default
            it is `src` with the suffix .nfz.
        mosaic: Whether `src` is a list of tiles on one grid, to make one file from. Overlaps must agree.
        recursive: Whether that list may hold folders.
        executor: Any `concurrent.futures` executor, to spread the chunks over. Its workers must see the same paths.
        scheduler: The address of a Dask scheduler, to use in place of `executor`.
        overwrite: Whether to replace an existing output. An input is never replaced.
        progress: Called with a stage's name, the work done and the work in all.

    Keyword Args:
        **options
    """
    options = check_options(options)
    if (
        options["overviews"] != "auto"
        and not mosaic
        and _is_nfz(src)
        and not changed_options(options) - {"overviews", "threads", "effort"}
    ):
        return _with_other_overviews(src, dst, overwrite, progress, options)
    if dst is None and is_data_array(src):
        raise OptionError("give `dst`; no name follows from an array")
    with executor_for(executor, scheduler) as workers, _source_for(src, options, mosaic, recursive, workers) as source:
        if source.rounded_members and not is_lossy(options):
            problem = f"{source.rounded_members[0]} has more digits than GDAL reads through a VRT"
            raise NfzError(f"{problem}; compress it by itself, or give `max_error`")
        report = write_source(source, choose_destination(dst, source.name, overwrite), options, progress, workers)
    if 0 < source.stored_bytes < report.bytes:
        growth = f"it is larger than its source, which takes {source.stored_bytes:,} bytes"
        return replace(report, advice="; ".join(filter(None, [report.advice, growth])))
    return report


@describes_options
def encode(
    array: ArrayLike,
    *,
    crs: CrsLike | None = None,
    transform: Affine | None = None,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> bytes:
    """The bytes of a .nfz for an array. With no target, every bit comes back.

    Args:
        array: Of any number of dimensions, with rows and columns last. A masked array keeps its mask. A DataArray
            keeps its coordinates, attributes, CRS and nodata.
        crs: The raster's CRS.
        transform: From columns and rows to that CRS. A DataArray's follows from its coordinates.
        progress: Called with a stage's name, the work done and the work in all.

    Keyword Args:
        **options
    """
    options = check_options(options if crs is None else options | {"assign_crs": crs})
    if options["variable"] is not None:
        raise OptionError("an array has no variables")
    wkt = options["assign_crs"]
    source: Source
    if is_data_array(array):
        from nfcodec.cf.data_arrays import data_array_source

        if transform is not None:
            raise OptionError("a DataArray's transform follows from its coordinates; leave out `transform`")
        parsed = parse_crs(wkt) if wkt else None
        source = data_array_source(cast(Any, array), options["nodata"], parsed, packs=False, lossy=is_lossy(options))
    else:
        source = ArraySource(array, options["nodata"])
        _place(source.raster, wkt, transform)
    return encode_to_bytes(EncodingJob(source, options, progress))


def _place(raster: Raster, crs: str | None, transform: Affine | None) -> None:
    if transform is not None:
        if not isinstance(transform, Affine):  # Six numbers could be in GDAL's order or in Affine's.
            raise OptionError("`transform` must be an Affine; for GDAL's six numbers, use Affine.from_gdal")
        check_transform(transform, (raster.height, raster.width), "the array")
        raster.transform = tuple(map(float, transform[:6]))  # type: ignore[assignment]
    raster.crs = crs
    raster.wrap = wrap_period(raster)
