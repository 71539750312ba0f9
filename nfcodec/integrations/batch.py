"""`compress_many`: a batch of files, on this machine's cores or on any executor."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, Unpack

from nfcodec.container.report import Report, info
from nfcodec.encoding.api import compress
from nfcodec.encoding.settings import Options, check_options
from nfcodec.errors import NfzError, OptionError, explained, import_extra
from nfcodec.parallel import Progress, no_progress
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


def _compress_one(
    source: str, output: Path, overwrite: bool, progress: Progress, options: Options, may_be_retry: bool
) -> Report:
    if overwrite or not output.exists():
        return compress(source, output, overwrite=overwrite, progress=progress, **options)
    # The output was free when the batch began. It counts only if it is ours, from a worker that then died.
    report, settings = info(output), check_options(options)
    if (
        not may_be_retry
        or (report.bound, report.preset) != (settings.max_error, settings.preset)
        or not (report.lossless or settings.is_lossy)
    ):
        raise NfzError(f"{output} exists; something else wrote it during this batch")
    verify(output, source, threads=1)
    return report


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


def _already_there(source: str, output: Path, skip_existing: bool) -> Outcome:
    try:
        if not skip_existing:
            raise NfzError(f"{output} exists; add --overwrite to replace it, or --skip-existing")
        return Outcome(source, output, info(output), skipped=True)
    except NfzError as error:
        return Outcome(source, output, error=error)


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

    `executor` is any `concurrent.futures` executor, and `scheduler` the address of a Dask scheduler; their
    workers must see the same paths. Returns an Outcome for each source, in order.
    """
    threads = check_options(options).threads
    if isinstance(sources, str | os.PathLike) or (skip_existing and overwrite):
        raise OptionError(
            "--skip-existing and --overwrite cannot be combined" if overwrite else "sources must be a list of paths"
        )
    names = [os.fspath(source) for source in sources]
    outputs = _outputs(names, None if folder is None else Path(folder))
    if folder is not None:
        make_folder(folder)
    outcomes = {
        at: _already_there(names[at], path, skip_existing)
        for at, path in enumerate(outputs)
        if os.path.lexists(path) and not overwrite
    }
    waiting, stopping = [at for at in range(len(names)) if at not in outcomes], threading.Event()

    def watch(stage: str, done: int, total: int) -> None:
        if stopping.is_set():
            raise _Stopped

    with ExitStack() as stack:
        if local := executor is None and scheduler is None:
            options["threads"] = max(threads // max(len(waiting), 1), 1)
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
            job = partial(_compress_one, source, output, overwrite, watch if local else no_progress, options, not local)
            futures[executor.submit(job)] = at
        try:
            progress("compressing", len(outcomes), len(names))
            for future in as_completed(futures):
                at = futures[future]
                try:
                    outcomes[at] = Outcome(names[at], outputs[at], future.result())
                except Exception as error:  # A dead worker, too, fails only its own file.
                    known = (
                        error
                        if isinstance(error, NfzError)
                        else NfzError(f"{names[at]}: {type(error).__name__}: {error}")
                    )
                    outcomes[at] = Outcome(names[at], outputs[at], error=known)
                progress("compressing", len(outcomes), len(names))
        finally:
            stopping.set()
            for future in futures:
                future.cancel()
    if not local:
        discard_drafts([outputs[at] for at in waiting])
    return [outcomes[at] for at in range(len(names))]
