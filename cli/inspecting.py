"""nfz info and nfz verify, for one file or for many."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click

import nfcodec

from . import terminal
from .summaries import describe, figure


def _is_one_file(sources: Sequence[str]) -> bool:
    return len(sources) == 1 and not os.path.isdir(sources[0]) and not sources[0].endswith("/")


def _each(paths: Sequence[str], work: Callable[[str], Any], threads: int | None, quiet: bool) -> dict[str, Any]:
    """Each file's result or error."""

    def attempt(path: str) -> Any:
        try:
            return work(path)
        except nfcodec.NfzError as error:
            return error

    results = {}
    pool = ThreadPoolExecutor(max(threads or os.cpu_count() or 1, 1))
    try:
        with terminal.progress_bar(quiet) as progress:
            for path, result in zip(paths, pool.map(attempt, paths), strict=True):
                results[path] = result
                progress("reading", len(results), len(paths))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def _present_all(results: dict[str, Any], line: Callable[[Any], str], total: str, as_json: bool, quiet: bool) -> None:
    data = []
    lines = []
    failures = []
    for path, result in results.items():
        if isinstance(result, nfcodec.NfzError):
            failures.append(result)
            data.append({"path": nfcodec.redact(path), "ok": False, "error": str(result)})
            lines.append(f"{nfcodec.redact(path)}: FAILED")
        else:
            data.append(result.to_dict())
            lines.append(line(result))
    summary = f"{len(results)} files: {len(results) - len(failures)} OK, {len(failures)} failed{total}"
    terminal.present(data, [*lines, summary], as_json, quiet)
    for failure in failures:
        terminal.complain(str(failure))
    if failures:
        raise click.exceptions.Exit(1)


def _report_line(report: Any) -> str:
    error = "lossless" if report.lossless else f"maximum error {figure(report.max_error)}"
    shape = f"{report.width} x {report.height} x {report.count} {report.dtype}"
    return f"{report.path}: {shape}, {report.bytes:,} bytes, ratio {report.ratio:.2f}, {error}"


@click.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@terminal.as_json
def info(sources: tuple[str, ...], as_json: bool) -> None:
    """Show the size, place, error and model of .nfz files, or of those in folders."""
    if _is_one_file(sources):
        report = nfcodec.info(sources[0])
        return terminal.present(report.to_dict(), describe(report), as_json)
    results = _each(nfcodec.find_files(sources), nfcodec.info, None, quiet=False)
    reports = [report for report in results.values() if not isinstance(report, nfcodec.NfzError)]
    size = sum(report.bytes for report in reports)
    total = f"; {size:,} bytes, ratio {sum(report.source_bytes for report in reports) / size:.2f}" if size else ""
    _present_all(results, _report_line, total, as_json, quiet=False)


def _verified_line(result: Any) -> str:
    line = f"{result.path}: OK; {result.tiles} of {result.tiles} tiles decode"
    if result.max_error is None:
        return line
    return f"{line}, and it matches {result.source} (maximum error {figure(result.max_error)})"


@click.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.option("--source", metavar="RASTER", help="Also check every cell of one file against the original.")
@terminal.variable
@terminal.threads
@terminal.as_json
@terminal.quiet
def verify(sources: tuple[str, ...], as_json: bool, quiet: bool, threads: int | None, **options: Any) -> None:
    """Decode every tile of files, or of those in folders, and exit with 1 if any is damaged."""
    if not _is_one_file(sources):
        if any(options.values()):
            raise click.UsageError("--source and --variable take one file")
        paths = nfcodec.find_files(sources)
        # With few files, each gets several cores.
        own_threads = threads if len(paths) < (threads or os.cpu_count() or 1) else 1
        results = _each(paths, lambda path: nfcodec.verify(path, threads=own_threads), threads, quiet)
        return _present_all(results, _verified_line, "", as_json, quiet)
    try:
        with terminal.progress_bar(quiet) as progress:
            result = nfcodec.verify(sources[0], progress=progress, threads=threads, **options)
    except nfcodec.FormatError as error:
        terminal.present(
            {"path": nfcodec.redact(sources[0]), "ok": False, "error": str(error)}, [], as_json, quiet=True
        )
        raise
    terminal.present(result.to_dict(), [_verified_line(result)], as_json, quiet)


COMMANDS = [info, verify]
