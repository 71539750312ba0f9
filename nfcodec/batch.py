"""`compress_many`: a batch of files, on this machine's cores or on any executor."""

from __future__ import annotations

import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from nfcodec.analysis.verification import verify
from nfcodec.api.compression import compress
from nfcodec.api.sources import variables_of
from nfcodec.encoder.options import Options, byte_budget, check_options, describes_options, is_lossy
from nfcodec.encoder.source import nodata_text
from nfcodec.errors import NfzError, OptionError
from nfcodec.format.header import round_to_digits
from nfcodec.gdal.sources.trees import expand_folders
from nfcodec.io.outputs import default_output, discard_drafts, make_folder
from nfcodec.names import display_name, is_nfz_name
from nfcodec.raster.crs import parse_crs
from nfcodec.reader.file import NfzFile
from nfcodec.reader.report import Report, report_of
from nfcodec.runtime.cluster import as_nfz_error, executor_for
from nfcodec.runtime.progress import Progress, no_progress
from nfcodec.runtime.threads import thread_count


class Outcome(NamedTuple):
    """What became of one source in a batch.

    Attributes:
        source: Its name.
        output: The .nfz that it was to become.
        report: That file's report, unless there is an `error`.
        error: Why it failed.
        skipped: Whether the file was there already.
    """

    source: str
    output: Path
    report: Report | None = None
    error: NfzError | None = None
    skipped: bool = False


class _Stopped(Exception):
    pass


def _shortfall(file: NfzFile, options: Options) -> str | None:
    """How an existing file differs from the one that these settings ask for. One with less error will do."""
    header = file.header
    notes = header.notes
    size = file.size
    has_overviews = bool(file.overview_factors)
    if options["variable"] != notes.variable:
        return f"it holds the variable {notes.variable}" if notes.variable else "it was made without `variable`"
    if options["preset"] != notes.preset:
        return f"it has the preset {notes.preset}"
    if (options["nodata"] is not None) != notes.declared_nodata or (
        notes.declared_nodata and nodata_text(options["nodata"]) != header.raster.bands[0].nodata
    ):
        return "it was made with another `nodata`"
    assigned = (header.raster.crs or header.raster.gcp_crs) if notes.assigned_crs else None
    if (assigned and parse_crs(assigned)) != (options["assign_crs"] and parse_crs(options["assign_crs"])):
        return "it was made with another `assign_crs`"
    if options["overviews"] != "auto" and has_overviews != (options["overviews"] == "yes"):
        return "it has overviews" if has_overviews else "it has no overviews"
    if (budget := byte_budget(options, header.raster.raw_bytes)) is not None and size > budget:
        return f"it takes {size:,} bytes"
    if notes.lossless:
        return None
    if not is_lossy(options):
        return "it is not lossless"
    if options["max_error"] is not None and (notes.bound is None or notes.bound > options["max_error"]):
        return "it has no bound" if notes.bound is None else f"its bound is {notes.bound:g}"
    if options["rmse"] is not None and notes.rmse > round_to_digits(options["rmse"]):
        return f"its RMSE is {notes.rmse:g}"
    if options["sea_level"] not in (None, notes.sea_level):
        return "it was made with another `sea_level`"
    return None


def _existing_report(source: str, output: Path, options: Options) -> Report:
    """The report of an output that is already there, if it is what was asked for."""
    with NfzFile(output) as file:
        if shortfall := _shortfall(file, options):
            raise NfzError(f"{output} exists, but {shortfall}; remove it, or use `overwrite`")
        report = report_of(file)
    # Only the cells can tell one source from another of the same name.
    verify(output, source, threads=1)
    return report


def _compress_one(
    source: str, output: Path, overwrite: bool, progress: Progress, options: Options, may_exist: bool
) -> Report:
    """An output `may_exist` if it is to be skipped, or if a worker may have died after writing it."""
    if may_exist and not overwrite and os.path.lexists(output):
        return _existing_report(source, output, check_options(options))
    return compress(source, output, overwrite=overwrite, progress=progress, **options)


def _each_variable(sources: list[str]) -> Iterator[tuple[str, str | None]]:
    for source in sources:
        variables: list[Any] = []
        with suppress(NfzError):  # It fails again, as an outcome of its own.
            variables = variables_of(source)
        yield from ((source, variable) for variable in variables or [None])


def _outputs(
    sources: list[str], variables: list[str | None], folder: Path | None, places: dict[str, Path]
) -> list[Path]:
    suffixes = [".nfz" if name is None else "." + re.sub(r"[^\w+-]", "_", name) + ".nfz" for name in variables]
    outputs = list(map(default_output, sources, suffixes))
    outputs = (
        [folder / places[source] / output.name for source, output in zip(sources, outputs, strict=True)]
        if folder
        else outputs
    )
    # Some file systems ignore case.
    keys = [str(output.resolve()).casefold() for output in outputs]
    if shared := [key for key, count in Counter(keys).items() if count > 1]:
        first, second = [at for at, key in enumerate(keys) if key == shared[0]][:2]
        raise OptionError(
            f"{sources[first]} and {sources[second]} would both become {outputs[second]}; nothing was written"
        )
    return outputs


@describes_options
def compress_many(
    sources: Iterable[str | os.PathLike[str]],
    folder: str | os.PathLike[str] | None = None,
    *,
    recursive: bool = False,
    all_variables: bool = False,
    skip_existing: bool = False,
    overwrite: bool = False,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> list[Outcome]:
    """Compress each source into `folder`, or beside itself. A bad file does not stop the others.

    Args:
        sources: Paths or URLs that GDAL reads.
        folder: Where the outputs go. With one source, it may be the output's own name.
        recursive: Whether to take the rasters in folders. `folder` then gets the same tree.
        all_variables: Whether to write NAME.VARIABLE.nfz for each gridded variable of each source.
        skip_existing: Whether to leave out a source whose output exists and meets the target.
        overwrite: Whether to replace existing outputs.
        executor: Any `concurrent.futures` executor whose workers see the same paths.
        scheduler: The address of a Dask scheduler, to use in place of `executor`.
        progress: Called with a stage's name, the work done and the work in all.

    Keyword Args:
        **options

    Returns:
        An Outcome for each source, or for each variable, in order.
    """
    threads = thread_count(check_options(options)["threads"])
    if isinstance(sources, str | os.PathLike) or (skip_existing and overwrite):
        raise OptionError(
            "`skip_existing` and `overwrite` cannot be combined" if overwrite else "sources must be a list of paths"
        )
    found = expand_folders([os.fspath(source) for source in sources], recursive)
    names = [name for name, _ in found]
    places = dict(found)
    variables: list[str | None] = [None] * len(names)
    if all_variables:
        if options.get("variable") or is_nfz_name(folder):
            raise OptionError("`all_variables` writes several files; leave out `variable`, and give a folder")
        pairs = list(_each_variable(names))
        names = [name for name, _ in pairs]
        variables = [variable for _, variable in pairs]
    if len(names) == 1 and is_nfz_name(folder) and not os.path.isdir(folder or ""):
        outputs = [Path(folder or "")]
    else:
        outputs = _outputs(names, variables, None if folder is None else Path(folder), places)
        if folder is not None:
            for parent in {Path(folder), *(output.parent for output in outputs)}:
                make_folder(parent)
    shown = [display_name(name) for name in names]
    existing = {at for at, path in enumerate(outputs) if os.path.lexists(path) and not overwrite}
    advice = "use `overwrite` to replace it, or `skip_existing`"
    outcomes = {
        at: Outcome(shown[at], outputs[at], error=NfzError(f"{outputs[at]} exists; {advice}"))
        for at in (() if skip_existing else existing)
    }
    waiting = [at for at in range(len(names)) if at not in outcomes]
    stopping = threading.Event()

    def watch(stage: str, done: int, total: int) -> None:
        if stopping.is_set():
            raise _Stopped

    with ExitStack() as stack:
        if local := executor is None and scheduler is None:
            options["threads"] = max(threads // max(len(set(waiting) - existing), 1), 1)
            executor = stack.enter_context(ThreadPoolExecutor(threads))
        else:
            options["threads"] = options.get("threads") or 1
            executor = stack.enter_context(executor_for(executor, scheduler))
        assert executor is not None
        futures = {}
        for at in waiting:
            source = names[at]
            output = outputs[at]
            if not local:  # A worker has its own working folder.
                source = str(Path(source).absolute()) if Path(source).exists() else source
                output = output.absolute()
            may_exist = at in existing or not local
            chosen = options | {"variable": variables[at] or options.get("variable")}
            job = partial(_compress_one, source, output, overwrite, watch if local else no_progress, chosen, may_exist)
            try:
                futures[executor.submit(job)] = at
            except Exception as error:  # The scheduler has gone.
                outcomes[at] = Outcome(shown[at], outputs[at], error=as_nfz_error(error, shown[at]))
        try:
            progress("compressing", len(outcomes), len(names))
            for future in as_completed(futures):
                at = futures[future]
                try:
                    outcomes[at] = Outcome(shown[at], outputs[at], future.result(), skipped=at in existing)
                except Exception as error:  # A dead worker, too, fails only its own file.
                    outcomes[at] = Outcome(shown[at], outputs[at], error=as_nfz_error(error, shown[at]))
                progress("compressing", len(outcomes), len(names))
        finally:
            stopping.set()
            for future in futures:
                future.cancel()
    if not local:
        discard_drafts([outputs[at] for at in waiting])
    return [outcomes[at] for at in range(len(names))]
