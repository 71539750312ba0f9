"""`compress_many`: a batch of files, on this machine's cores or on any executor."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, Unpack

from nfcodec.container.file import Container
from nfcodec.container.header import Header, brief
from nfcodec.container.report import Report, report_of
from nfcodec.encoding.api import compress
from nfcodec.encoding.settings import Options, Settings, check_options
from nfcodec.errors import NfzError, OptionError, explained, import_extra
from nfcodec.names import display_name, is_nfz_name
from nfcodec.parallel import Progress, no_progress
from nfcodec.rasters.source import nodata_text
from nfcodec.reports.pairing import open_matching
from nfcodec.reports.verification import verify
from nfcodec.staging import default_output, discard_drafts, make_folder

CONNECT_SECONDS = 10


class Outcome(NamedTuple):
    """One of `report` and `error` is set. A skipped file has the existing output's report."""

    source: str
    output: Path
    report: Report | None = None
    error: NfzError | None = None
    skipped: bool = False


class _Stopped(Exception):
    pass


def _shortfall(header: Header, size: int, settings: Settings) -> str | None:
    """How an existing file differs from the one that these settings ask for. One with less error will do."""
    notes = header.notes
    if settings.variable != notes.variable:
        return f"it holds the variable {notes.variable}" if notes.variable else "it was made without --variable"
    if settings.preset != notes.preset:
        return f"it has the preset {notes.preset}"
    if (settings.nodata is not None) != notes.declared_nodata or (
        notes.declared_nodata and nodata_text(settings.nodata) != header.raster.bands[0].nodata
    ):
        return "it was made with another --nodata"
    if (budget := settings.byte_budget(header.raster.raw_bytes)) is not None and size > budget:
        return f"it takes {size:,} bytes"
    if notes.lossless:
        return None
    if not settings.is_lossy:
        return "it is not lossless"
    if settings.max_error is not None and (notes.bound is None or notes.bound > settings.max_error):
        return "it has no bound" if notes.bound is None else f"its bound is {notes.bound:g}"
    if settings.rmse is not None and notes.rmse > brief(settings.rmse):
        return f"its RMSE is {notes.rmse:g}"
    if settings.sea_level not in (None, notes.sea_level):
        return "it was made with another --sea-level"
    return None


def _existing_report(source: str, output: Path, settings: Settings) -> Report:
    """The report of an output that is already there, if it is what was asked for."""
    with closing(Container(output)) as container:
        report = report_of(container)
        shortfall = _shortfall(container.header, report.bytes, settings)
        if not shortfall:
            with open_matching(source, container, None) as original:
                made = output.stat().st_mtime_ns
                # Only cells can tell whether a source that is newer, or was moved here, is the same.
                doubtful = any(
                    max(status.st_mtime_ns, status.st_ctime_ns) >= made for status in map(Path.stat, original.files)
                )
                places = [(raster.transform, raster.crs) for raster in (original.raster, container.header.raster)]
            if doubtful or places[0] != places[1]:
                verify(output, source, threads=1)
    if shortfall:
        raise NfzError(f"{output} exists, but {shortfall}; remove it, or use --overwrite")
    return report


def _compress_one(
    source: str, output: Path, overwrite: bool, progress: Progress, options: Options, may_exist: bool
) -> Report:
    """An output `may_exist` if it is to be skipped, or if a worker may have died after writing it."""
    if may_exist and not overwrite and os.path.lexists(output):
        return _existing_report(source, output, check_options(options))
    return compress(source, output, overwrite=overwrite, progress=progress, **options)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed = import_extra("distributed", "dask")
    with explained(f"cannot reach the scheduler at {address}", ValueError):
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    with client:
        yield client.get_executor(pure=False)


def _outputs(sources: list[str], folder: Path | None) -> list[Path]:
    outputs = [default_output(source, ".nfz") for source in sources]
    outputs = [folder / output.name for output in outputs] if folder else outputs
    # Some file systems ignore case.
    keys = [str(output.resolve()).casefold() for output in outputs]
    if shared := [key for key, count in Counter(keys).items() if count > 1]:
        first, second = [at for at, key in enumerate(keys) if key == shared[0]][:2]
        raise OptionError(
            f"{sources[first]} and {sources[second]} would both become {outputs[second]}; nothing was written"
        )
    return outputs


def compress_many(
    sources: Iterable[str | os.PathLike[str]],
    folder: str | os.PathLike[str] | None = None,
    *,
    skip_existing: bool = False,
    overwrite: bool = False,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> list[Outcome]:
    """Compress each source into `folder`, or beside itself. A bad file does not stop the others.

    With one source, `folder` may be the output's own name.

    `executor` is any `concurrent.futures` executor, and `scheduler` the address of a Dask scheduler; their
    workers must see the same paths. Returns an Outcome for each source, in order.
    """
    threads = check_options(options).threads
    if isinstance(sources, str | os.PathLike) or (skip_existing and overwrite):
        raise OptionError(
            "--skip-existing and --overwrite cannot be combined" if overwrite else "sources must be a list of paths"
        )
    names = [os.fspath(source) for source in sources]
    if len(names) == 1 and is_nfz_name(folder) and not os.path.isdir(folder or ""):
        outputs = [Path(folder or "")]
    else:
        outputs = _outputs(names, None if folder is None else Path(folder))
        if folder is not None:
            make_folder(folder)
    shown = [display_name(name) for name in names]
    existing = {at for at, path in enumerate(outputs) if os.path.lexists(path) and not overwrite}
    advice = "add --overwrite to replace it, or --skip-existing"
    outcomes = {
        at: Outcome(shown[at], outputs[at], error=NfzError(f"{outputs[at]} exists; {advice}"))
        for at in (() if skip_existing else existing)
    }
    waiting, stopping = [at for at in range(len(names)) if at not in outcomes], threading.Event()

    def watch(stage: str, done: int, total: int) -> None:
        if stopping.is_set():
            raise _Stopped

    with ExitStack() as stack:
        if local := executor is None and scheduler is None:
            options["threads"] = max(threads // max(len(set(waiting) - existing), 1), 1)
            executor = stack.enter_context(ThreadPoolExecutor(threads))
        else:
            options["threads"] = options.get("threads") or 1
            executor = executor or stack.enter_context(_cluster(str(scheduler)))
        assert executor is not None
        futures = {}
        for at in waiting:
            source, output = names[at], outputs[at]
            if not local:  # A worker has its own working folder.
                source, output = str(Path(source).absolute()) if Path(source).exists() else source, output.absolute()
            may_exist = at in existing or not local
            job = partial(_compress_one, source, output, overwrite, watch if local else no_progress, options, may_exist)
            futures[executor.submit(job)] = at
        try:
            progress("compressing", len(outcomes), len(names))
            for future in as_completed(futures):
                at = futures[future]
                try:
                    outcomes[at] = Outcome(shown[at], outputs[at], future.result(), skipped=at in existing)
                except Exception as error:  # A dead worker, too, fails only its own file.
                    known = (
                        error
                        if isinstance(error, NfzError)
                        else NfzError(f"{names[at]}: {type(error).__name__}: {error}")
                    )
                    outcomes[at] = Outcome(shown[at], outputs[at], error=known)
                progress("compressing", len(outcomes), len(names))
        finally:
            stopping.set()
            for future in futures:
                future.cancel()
    if not local:
        discard_drafts([outputs[at] for at in waiting])
    return [outcomes[at] for at in range(len(names))]
