"""`compress` and `encode`."""

import io
import os
from dataclasses import replace
from typing import Any, Unpack

from numpy.typing import ArrayLike

from nfcodec.container.file import header_text
from nfcodec.container.report import Report, info
from nfcodec.encoding.draft import Context, Draft
from nfcodec.encoding.multiscale_file import encode_multiscale
from nfcodec.encoding.settings import Options, Settings, check_options
from nfcodec.errors import NfzError, OptionError, explained
from nfcodec.parallel import Progress, no_progress
from nfcodec.rasters.source import ArraySource, Source
from nfcodec.reading.reader_source import open_source
from nfcodec.staging import choose_output, staged


def _draft(context: Context) -> Draft:
    header_text(context.source.raster)  # Refuses too much metadata before any work.
    if context.settings.is_field:
        from nfcodec.encoding.field_file import encode_field

        return encode_field(context)
    return encode_multiscale(context)


def compress(
    src: str | os.PathLike[str] | Any,
    dst: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> Report:
    """Compress a raster, given as a path, an open rasterio dataset or a Reader, into a .nfz file.

    With no target the result is lossless. `dst` defaults to `src` with the suffix .nfz, and gets its name only
    after it has been decoded and checked. `progress` is called with a stage, the work done and the work in all.
    """
    settings = check_options(options)
    with open_source(src, settings.variable, settings.nodata) as source:
        if source.rounded_members and not settings.is_lossy:
            problem = f"{source.rounded_members[0]} has more digits than GDAL reads through a VRT"
            raise NfzError(f"{problem}; compress it by itself, or give --max-error")
        output = choose_output(dst, source.name, ".nfz")
        with staged(output, source.files, overwrite) as path, path.open("w+b") as file:
            _draft(Context(source, settings, progress, str(path.parent))).write(file)
            source.check_unchanged()
            report = replace(info(file), path=str(output))
            source_bytes = sum(path.stat().st_size for path in source.files)
    if 0 < source_bytes < report.bytes:
        growth = f"it is larger than its source, which takes {source_bytes:,} bytes"
        return replace(report, advice="; ".join(filter(None, [report.advice, growth])))
    return report


def encode(array: ArrayLike, *, progress: Progress = no_progress, **options: Unpack[Options]) -> bytes:
    """The bytes of a .nfz for an array: 1-D, 2-D, or bands first. A masked array keeps its mask."""
    settings = check_options(options)
    if settings.variable is not None:
        raise OptionError("an array has no variables")
    return encode_source(ArraySource(array, settings.nodata), settings, progress)


def encode_source(source: Source, settings: Settings, progress: Progress = no_progress) -> bytes:
    file = io.BytesIO()
    with explained("cannot use the temporary folder"):
        _draft(Context(source, settings, progress)).write(file)
    return file.getvalue()
