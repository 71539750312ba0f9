"""`nfcodec.open`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from nfcodec.errors import OptionError
from nfcodec.io.byte_sources import Location
from nfcodec.reader.reader import Reader
from nfcodec.runtime.progress import Progress, no_progress

if TYPE_CHECKING:
    from nfcodec.api.writer import Writer


@overload
def open(src: Location | Sequence[Location], mode: Literal["r"] = "r", **keywords: Any) -> Reader: ...
@overload
def open(src: Location, mode: Literal["w"], **keywords: Any) -> Writer: ...
def open(
    src: Location | Sequence[Location],
    mode: str = "r",
    *,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **keywords: object,
) -> Reader | Writer:
    """Open a .nfz to read windows, other grids and points from it, or to write one window by window.

    Args:
        src: A path, a URL or a binary file object. For reading, also bytes; or a list or a folder, as one mosaic.
        mode: r or w.
        overwrite: In writing: whether to replace an existing output.
        progress: In writing: called with a stage's name, the work done and the work in all.
        keywords: In reading: `cache_bytes`, `threads` and `use_overviews`, as `Reader` describes them. In writing: a
            rasterio profile, and the options of `compress`.
    """
    if mode in ("r", "rb"):
        return Reader(src, **cast(Any, keywords))
    if mode not in ("w", "w+", "wb"):
        raise OptionError(f"the mode must be r or w, not {mode!r}; a .nfz cannot be changed in place")
    from nfcodec.api.writer import Writer

    return Writer(cast(Any, src), overwrite, progress, keywords)
