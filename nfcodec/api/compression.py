"""`compress` and `encode`."""

from __future__ import annotations

import os
from contextlib import nullcontext
from dataclasses import replace
from typing import Unpack

from numpy.typing import ArrayLike

from nfcodec.api.sources import RasterSource, ReaderSource, open_source
from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.options import Options, changed_options, check_options, describes_options, is_lossy
from nfcodec.encoder.pipeline import encode_to_bytes, write_file
from nfcodec.encoder.repacking import repack
from nfcodec.encoder.source import ArraySource
from nfcodec.errors import NfzError, OptionError
from nfcodec.io.outputs import choose_output, staged
from nfcodec.names import is_nfz_name
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.reader.reader import Reader
from nfcodec.reader.report import Report, info
from nfcodec.runtime.progress import Progress, no_progress


def _is_nfz(src: RasterSource) -> bool:
    return isinstance(src, Reader) or is_nfz_name(src)


def _with_other_overviews(
    src: RasterSource, dst: str | os.PathLike[str] | None, overwrite: bool, progress: Progress, options: Options
) -> Report:
    with nullcontext(src) if isinstance(src, Reader) else Reader(src, threads=1) as reader:
        source = ReaderSource(reader)
        output = choose_output(dst, source.name, ".nfz")
        with staged(output, source.files, overwrite) as draft, draft.open("w+b") as file:
            job = EncodingJob(source, options, progress, str(draft.parent))
            repack(job, FileTiles(reader.file, reader.cache)).write(file, job.threads, progress)
            return replace(info(file), path=str(output))


@describes_options
def compress(
    src: RasterSource,
    dst: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> Report:
    """Compress a raster into a .nfz file. With no target, every bit comes back.

    The file gets its name only after it has been decoded and checked. Errors are in the raster's stored values.

    Args:
        src: A path or URL that GDAL reads, an open rasterio dataset, or an open .nfz. Given a .nfz and only
            `overviews`, it adds or removes those and leaves the tiles as they are.
        dst: The file to write, or its folder. By default it is `src` with the suffix .nfz.
        overwrite: Whether to replace an existing output. An input is never replaced.
        progress: Called with a stage's name, the work done and the work in all.

    Keyword Args:
        **options
    """
    options = check_options(options)
    if (
        options["overviews"] != "auto"
        and _is_nfz(src)
        and not changed_options(options) - {"overviews", "threads", "effort"}
    ):
        return _with_other_overviews(src, dst, overwrite, progress, options)
    with open_source(src, options["variable"], options["nodata"]) as source:
        if source.rounded_members and not is_lossy(options):
            problem = f"{source.rounded_members[0]} has more digits than GDAL reads through a VRT"
            raise NfzError(f"{problem}; compress it by itself, or give `max_error`")
        output = choose_output(dst, source.name, ".nfz")
        with staged(output, source.files, overwrite) as draft, draft.open("w+b") as file:
            write_file(EncodingJob(source, options, progress, str(draft.parent)), file)
            source.check_unchanged()
            report = replace(info(file), path=str(output))
    if 0 < source.stored_bytes < report.bytes:
        growth = f"it is larger than its source, which takes {source.stored_bytes:,} bytes"
        return replace(report, advice="; ".join(filter(None, [report.advice, growth])))
    return report


@describes_options
def encode(array: ArrayLike, *, progress: Progress = no_progress, **options: Unpack[Options]) -> bytes:
    """The bytes of a .nfz for an array. With no target, every bit comes back.

    Args:
        array: 1-D, 2-D, or 3-D with bands first. A masked array keeps its mask.
        progress: Called with a stage's name, the work done and the work in all.

    Keyword Args:
        **options
    """
    options = check_options(options)
    if options["variable"] is not None:
        raise OptionError("an array has no variables")
    return encode_to_bytes(EncodingJob(ArraySource(array, options["nodata"]), options, progress))
